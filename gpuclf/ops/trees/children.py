"""The children of two-way splits whose sides the scan has counted, and how their samples are to move."""

from typing import NamedTuple

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.ops.random import draw
from gpuclf.ops.trees.lanes import NO_LIST, count_missing
from gpuclf.ops.trees.records import NO_FEATURE, Children, Level, Samples, Splits, SplitSearch, empty_level


class Moves(NamedTuple):
    """How each node's segment is divided, each field ``[N]``."""

    start: Array
    size: Array  # 0 if nothing is to move
    left_size: Array
    boundary: Array  # renumbered samples with a lower number go left
    rotation: Array  # how many missing values go left, in presorted lists
    settled: Array  # a presorted list that has the left child's samples first already, or `NO_LIST`


def make_children(search: SplitSearch, samples: Samples, nodes: Level, splits: Splits) -> tuple[Children, Moves]:
    """Two children for each node, vacant if it has no split. The samples of two pure children need not move."""
    xp, (count, width) = namespace(nodes.size), nodes.totals.shape
    parent, branch = xp.empty(2 * count, dtype=xp.int64), xp.empty(2 * count, dtype=xp.int64)
    children = Children(empty_level(xp, 2 * count, width), parent, branch, xp.empty(count, dtype=xp.int32))
    moving, boundary, rotation, settled = [xp.empty(count, dtype=xp.int64) for _ in range(4)]
    moves = Moves(nodes.start, moving, splits.left_size, boundary, rotation, settled)
    _make_children(count, search, samples, nodes, splits, children, moves, steps=20)
    return children, moves


@kernel
def _make_children(
    first: int,
    last: int,
    search: SplitSearch,
    samples: Samples,
    nodes: Level,
    splits: Splits,
    children: Children,
    moves: Moves,
) -> None:
    """One item is one node's two children, and how its samples are to move."""
    for node in range(first + thread(), last, threads()):  # by itself, this loop is vectorised
        key = nodes.key[node]
        children.nodes.key[2 * node] = draw(key, 0)
        children.nodes.key[2 * node + 1] = draw(key, 1)
    for node in range(first + thread(), last, threads()):
        is_split = splits.feature[node] != NO_FEATURE
        children.count[node] = 2 if is_split else 0
        for side in range(2):
            children.parent[2 * node + side] = node
            children.branch[2 * node + side] = side
        _share_out(nodes, splits, node, children.nodes)
        if not is_split:  # the right child has been given everything
            children.nodes.size[2 * node + 1] = 0
            children.nodes.mixed[2 * node + 1] = False
        _plan_move(search, samples, splits, node, children.nodes, moves)


@helper
def _share_out(nodes: Level, splits: Splits, node: int, children: Level) -> None:
    """Divide a node's segment and totals between its children."""
    labels = nodes.totals.shape[1] - 1
    left = 2 * node
    right = left + 1
    children.tree[left] = nodes.tree[node]
    children.tree[right] = nodes.tree[node]
    children.start[left] = nodes.start[node]
    children.start[right] = nodes.start[node] + splits.left_size[node]
    children.size[left] = splits.left_size[node]
    children.size[right] = nodes.size[node] - splits.left_size[node]
    children.totals[left, labels] = splits.left_totals[node, labels]
    children.totals[right, labels] = nodes.totals[node, labels] - splits.left_totals[node, labels]
    most_left = 0
    most_right = 0
    for label in range(labels):
        children.totals[left, label] = splits.left_totals[node, label]
        children.totals[right, label] = nodes.totals[node, label] - splits.left_totals[node, label]
        most_left = max(most_left, children.totals[left, label])
        most_right = max(most_right, children.totals[right, label])
    children.mixed[left] = most_left < children.totals[left, labels]
    children.mixed[right] = most_right < children.totals[right, labels]


@helper
def _plan_move(search: SplitSearch, samples: Samples, splits: Splits, node: int, children: Level, moves: Moves) -> None:
    left = 2 * node
    right = left + 1
    size = children.size[left] + children.size[right]
    rotation = 0
    if search.columns.has_missing and search.columns.presorted and splits.missing_left[node]:
        rotation = count_missing(samples.lists, splits.feature[node], children.start[left], size)
    moves.size[node] = size * int64(search.regression | children.mixed[left] | children.mixed[right])
    moves.boundary[node] = children.start[right]
    moves.rotation[node] = rotation
    moves.settled[node] = splits.feature[node] if rotation == 0 else NO_LIST
