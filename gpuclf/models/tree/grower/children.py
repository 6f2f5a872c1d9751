"""The children of two-way splits whose left sides are counted already."""

from typing import Any

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.models.tree.grower.records import NO_FEATURE, Children, Level, PickedNodes, Splits, SplitSearch
from gpuclf.ops.random import draw

CPU_NODES = 512  # in one item of a kernel that goes over its nodes twice


def make_children(search: SplitSearch, nodes: PickedNodes, splits: Splits) -> tuple[Children, Array]:
    """Two children for each node, and how many of its samples must move; see `set_children`."""
    xp = namespace(nodes.size)
    children = empty_children(nodes)
    n_moving = xp.empty(nodes.n_nodes, dtype=xp.int64)
    _make_children[spans(xp, nodes.n_nodes, cpu=CPU_NODES)](search, nodes, splits, children, n_moving, steps=20)
    return Children(children), n_moving


def empty_children(nodes: PickedNodes) -> Level:
    xp = namespace(nodes.size)
    count = 2 * nodes.n_nodes
    tree, key, start, size = [xp.empty(count, dtype=xp.int64) for _ in range(4)]
    totals = xp.empty((count, nodes.totals.shape[1]), dtype=xp.int64)
    return Level(tree, key, start, size, totals, mixed=xp.empty(count, dtype=xp.bool))


@kernel
def _make_children(
    span: range, /, search: SplitSearch, nodes: PickedNodes, splits: Splits, children: Level, n_moving: Array
) -> None:
    """One item is a span of nodes."""
    set_children(span, search, nodes, splits, children, n_moving)


@helper
def set_children(
    span: range, search: SplitSearch, nodes: PickedNodes, splits: Splits, children: Level, n_moving: Array
) -> None:
    """Fill in the children of some nodes, which are vacant where there is no split.

    ``n_moving`` gets the node's size, or 0 if its samples will not be read again, as those of two pure children.
    """
    for node in span:  # by itself, this loop is vectorised
        key = nodes.key[node]
        children.key[2 * node] = draw(key, 0)
        children.key[2 * node + 1] = draw(key, 1)
    for node in span:
        is_split = splits.feature[node] != NO_FEATURE
        start = nodes.start[node]
        left_size = splits.left_size[node]
        size = nodes.size[node] if is_split else 0  # without a split, the left size is 0 too
        left_mixed, right_mixed = _share_totals(nodes, splits, node, children)
        right_mixed &= is_split
        _place_child(children, 2 * node, nodes.tree[node], start, left_size, left_mixed)
        _place_child(children, 2 * node + 1, nodes.tree[node], start + left_size, size - left_size, right_mixed)
        n_moving[node] = size * int64(search.regression | left_mixed | right_mixed)


@helper
def _place_child(children: Level, child: int, tree: int, start: int, size: int, mixed: bool) -> None:
    children.tree[child] = tree
    children.start[child] = start
    children.size[child] = size
    children.mixed[child] = mixed


@helper
def _share_totals(nodes: PickedNodes, splits: Splits, node: int, children: Level) -> Any:
    """Divide a node's totals between its children. Returns whether each of them is mixed."""
    labels = nodes.totals.shape[1] - 1
    most_left = 0
    most_right = 0
    label = 0
    while label < labels:
        left, right = _share_total(nodes, splits, node, label, children)
        most_left = max(most_left, left)
        most_right = max(most_right, right)
        label += 1
    left_weight, right_weight = _share_total(nodes, splits, node, labels, children)
    return most_left < left_weight, most_right < right_weight


@helper
def _share_total(nodes: PickedNodes, splits: Splits, node: int, column: int, children: Level) -> Any:
    left = splits.left_totals[node, column]
    right = nodes.totals[node, column] - left
    children.totals[2 * node, column] = left
    children.totals[2 * node + 1, column] = right
    return left, right
