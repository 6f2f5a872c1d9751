"""The partition of presorted samples, which keeps every feature's list in order.

A node's samples are first renumbered by their place in the list of its split's feature. The left child's then come
first, so a sample's number tells its side, and a node's tags and weights stay together in memory. Each other list
is then divided by that number, keeping its order.
"""

from typing import NamedTuple

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.ops.random import draw
from gpuclf.ops.trees.chunks import Chunks, chunk_places, cut_nodes, running_total
from gpuclf.ops.trees.lanes import NO_LIST, count_missing
from gpuclf.ops.trees.records import Children, Level, Samples, Spare, Splits, SplitSearch
from gpuclf.ops.trees.words import sample_of, with_sample

_ABSENT = (1 << 31) - 1  # the number of a row of weight zero, which is above every boundary
_SIGN_BIT = 63


class _Moves(NamedTuple):
    """How each node's segment is divided, each field ``[N]``."""

    start: Array
    size: Array  # 0 if nothing is to move
    left_size: Array
    boundary: Array  # samples with a lower new number go left
    rotation: Array  # how many missing values go left
    settled: Array  # a list that renumbering leaves divided already, or `NO_LIST`


def list_roots(search: SplitSearch, present: Array, start: Array, size: Array) -> tuple[Array, Array]:
    """``[d, T · n]`` lists in which each tree's ``size[T]`` rows that are ``present`` come first, and a spare."""
    xp, trees, (_, features, rows) = namespace(start), start.shape[0], search.columns.ranks.shape
    column = search.limits.data_set * features + xp.arange(features, dtype=xp.int64)[:, None]
    lists = xp.take(xp.reshape(search.columns.ranks, (-1, rows)), column, axis=0)
    if trees > 1:
        lists += start[:, None]  # from rows to samples' numbers
    lists = xp.reshape(lists, (features, trees * rows))
    spare = xp.empty_like(lists)
    if bool(xp.all(present)):
        return lists, spare
    # A split of all rows, with the absent ones on the right, where nothing looks at them again.
    numbers = xp.arange(trees * rows, dtype=xp.int32) | (xp.astype(~present, xp.int32) * _ABSENT)
    moves = _Moves(
        start, xp.full_like(start, rows), size, start + rows, xp.zeros_like(start), xp.full_like(start, NO_LIST)
    )
    _divide_lists(moves, cut_nodes(moves.size, search.chunk_length), numbers, lists, spare)
    return spare, lists


def partition_presorted(
    search: SplitSearch, samples: Samples, nodes: Level, splits: Splits, *, final: bool
) -> tuple[Samples, Children]:
    """Give each node two children. The samples of two pure children stay behind, for nothing reads them."""
    xp, (count, width) = namespace(nodes.size), nodes.totals.shape
    tree, key, start, size, parent, branch = [xp.empty(2 * count, dtype=xp.int64) for _ in range(6)]
    totals, mixed = xp.empty((2 * count, width), dtype=xp.int64), xp.empty(2 * count, dtype=xp.bool)
    children = Children(Level(tree, key, start, size, totals, mixed), parent, branch, xp.empty(count, dtype=xp.int32))
    moving, boundary, rotation, settled = [xp.empty(count, dtype=xp.int64) for _ in range(4)]
    moves = _Moves(nodes.start, moving, splits.left_size, boundary, rotation, settled)
    _make_children(count, search, samples, nodes, splits, children, moves, steps=20)
    return samples if final else _move_samples(search, samples, splits, moves), children


def _move_samples(search: SplitSearch, samples: Samples, splits: Splits, moves: _Moves) -> Samples:
    chunks, spare = cut_nodes(moves.size, search.chunk_length), samples.spare
    assert spare is not None
    _renumber(chunks.n_chunks, search, samples, splits, moves, chunks, spare, sizes=chunks.size)
    _divide_lists(moves, chunks, spare.numbers, samples.lists, spare.lists)
    vacated = Spare(samples.lists, samples.tags, samples.weights, spare.numbers)
    return Samples(spare.lists, spare.tags, spare.weights, amounts=spare.weights, spare=vacated)


def _divide_lists(moves: _Moves, chunks: Chunks, numbers: Array, lists: Array, out: Array) -> None:
    """Write each list to ``out`` with its samples' new ``numbers``, the left child's first."""
    xp, items = namespace(lists), chunks.n_chunks * lists.shape[0]
    if chunks.are_whole_nodes:
        lefts = xp.empty((1, 1), dtype=xp.int64)  # not read for a node's first chunk
    else:
        lefts = xp.empty((lists.shape[0], chunks.n_chunks), dtype=xp.int64)
        _count_left(items, moves, chunks, numbers, lists, lefts, sizes=chunks.size)
        lefts = running_total(lefts)
    _divide(items, moves, chunks, numbers, lists, lefts, out, sizes=chunks.size)


@kernel
def _make_children(
    first: int,
    last: int,
    search: SplitSearch,
    samples: Samples,
    nodes: Level,
    splits: Splits,
    children: Children,
    moves: _Moves,
) -> None:
    """One item is one node's two children, and how its samples are to move."""
    for node in range(first + thread(), last, threads()):  # by itself, this loop is vectorised
        key = nodes.key[node]
        children.nodes.key[2 * node] = draw(key, 0)
        children.nodes.key[2 * node + 1] = draw(key, 1)
    for node in range(first + thread(), last, threads()):
        children.count[node] = 2
        for side in range(2):
            children.parent[2 * node + side] = node
            children.branch[2 * node + side] = side
        _share_out(nodes, splits, node, children.nodes)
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
def _plan_move(
    search: SplitSearch, samples: Samples, splits: Splits, node: int, children: Level, moves: _Moves
) -> None:
    left = 2 * node
    right = left + 1
    size = children.size[left] + children.size[right]
    rotation = 0
    if search.columns.has_missing and splits.missing_left[node]:
        rotation = count_missing(samples.lists, splits.feature[node], children.start[left], size)
    moves.size[node] = size * int64(search.regression | children.mixed[left] | children.mixed[right])
    moves.boundary[node] = children.start[right]
    moves.rotation[node] = rotation
    moves.settled[node] = splits.feature[node] if rotation == 0 else NO_LIST


@kernel
def _renumber(
    first: int,
    last: int,
    search: SplitSearch,
    samples: Samples,
    splits: Splits,
    moves: _Moves,
    chunks: Chunks,
    spare: Spare,
) -> None:
    """One item numbers one chunk's samples by their place in the lane of the node's split."""
    for chunk in range(first + thread(), last, threads()):
        node, begin, end = chunk_places(chunks, chunk)
        which = splits.feature[node]
        start = moves.start[node]
        missing = moves.rotation[node]
        if begin < missing:  # the first numbers go to the end of the list
            ahead = moves.size[node] - missing
            _renumber_run(search, samples, which, start + begin, start + min(end, missing), ahead, spare)
        _renumber_run(search, samples, which, start + max(begin, missing), start + end, -missing, spare)


@helper
def _renumber_run(
    search: SplitSearch, samples: Samples, which: int, begin: int, end: int, ahead: int, spare: Spare
) -> None:
    """Give each of the numbers ``begin:end`` to the sample that lies so many places ``ahead`` of it in a list."""
    for number in range(begin, end):
        entry = samples.lists[which, number + ahead]
        sample = sample_of(entry)
        weight = samples.weights[sample]
        if not search.packed:
            spare.tags[number] = samples.tags[sample]
        spare.numbers[sample] = number
        spare.weights[number] = weight
        spare.lists[which, number] = with_sample(entry, number)


@kernel
def _count_left(
    first: int, last: int, moves: _Moves, chunks: Chunks, numbers: Array, lists: Array, lefts: Array
) -> None:
    """One item counts the samples that go left in one chunk of one list."""
    for item in range(first + thread(), last, threads()):
        chunk = item // lists.shape[0]
        which = item - chunk * lists.shape[0]
        node, begin, end = chunk_places(chunks, chunk)
        count = 0
        if end < moves.size[node]:  # nothing comes after a node's last chunk
            for place in range(moves.start[node] + begin, moves.start[node] + end):
                count += 1 if numbers[sample_of(lists[which, place])] < moves.boundary[node] else 0
        lefts[which, chunk] = count


@kernel
def _divide(
    first: int, last: int, moves: _Moves, chunks: Chunks, numbers: Array, lists: Array, lefts: Array, out: Array
) -> None:
    """One item moves one chunk of one list. ``lefts`` is the running total of `_count_left`."""
    for item in range(first + thread(), last, threads()):
        chunk = item // lists.shape[0]
        which = item - chunk * lists.shape[0]
        node, begin, end = chunk_places(chunks, chunk)
        if which == moves.settled[node]:
            continue
        start = moves.start[node]
        boundary = moves.boundary[node]
        middle = start + moves.left_size[node]
        left = start  # the next free place on the left
        if begin > 0:
            left += lefts[which, chunk] - lefts[which, chunks.first[node]]
        for place in range(start + begin, start + end):
            entry = lists[which, place]
            number = int64(numbers[sample_of(entry)])
            goes_left = (number - boundary) >> _SIGN_BIT  # all ones or none, so there is no branch to mispredict
            right = middle + place - left
            out[which, right + ((left - right) & goes_left)] = with_sample(entry, number)
            left -= goes_left
