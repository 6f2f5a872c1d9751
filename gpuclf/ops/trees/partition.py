"""Giving each node's samples to its children."""

from typing import NamedTuple

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.ops.random import bits, draw
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.trees.chunks import WHOLE, Chunks, count_missing, cut_nodes, running_total
from gpuclf.ops.trees.packed import is_packed, pack
from gpuclf.ops.trees.records import LOW, MISSING, Level, Rows, Splits, read_column, samples_of
from gpuclf.ops.trees.splits import Search


class Children(NamedTuple):
    """The next level. A node's children are consecutive, and in the order of their parents."""

    nodes: Level
    # Where some split has a branch per category: each child's parent, and its side or category.
    parent: Array | None = None
    branch: Array | None = None


class Spare(NamedTuple):
    """The arrays that presorted rows move into. They change places with the rows' own at every level."""

    lists: Array
    tags: Array
    weights: Array
    moved: Array


def total_by_node(rows: Rows, samples: Array, node: Array, count: int, labels: int) -> Array:
    """``[count, K + 1]``: the totals of the nodes to which the samples are assigned."""
    xp = namespace(node)
    amounts = scatter_sum(node * labels + (rows.tags[samples] >> 32), rows.amounts[samples], count * labels)
    weights = scatter_sum(node, rows.weights[samples], count)
    return xp.concat([xp.reshape(amounts, (count, labels)), weights[:, None]], axis=1)


def is_mixed(totals: Array) -> Array:
    xp = namespace(totals)
    return xp.max(totals[:, :-1], axis=1) < totals[:, -1]


def plant(search: Search, data_set: Array, labels: Array, weights: Array) -> tuple[Rows, Spare | None, Array, Array]:
    """Rows for trees with ``labels`` and ``weights``, both ``[T, n]``, and each root's start and size."""
    xp = namespace(weights)
    trees, count = weights.shape
    present = weights > 0
    size = xp.count_nonzero(present, axis=1)
    if search.packed:
        tags, weights = xp.empty(0, dtype=xp.int64), pack(labels, weights)
    else:
        tags = xp.reshape(labels << 32 | xp.arange(count, dtype=xp.int64), (-1,))
    weights, present = xp.reshape(weights, (-1,)), xp.reshape(present, (-1,))
    if not search.columns.presorted:
        rows = Rows(xp.nonzero(present)[0][None, :], tags, weights, weights)
        return rows, None, xp.cumulative_sum(size) - size, size
    start = xp.arange(trees, dtype=xp.int64) * count
    features = search.columns.ranks.shape[1]
    column = data_set * features + xp.arange(features, dtype=xp.int64)[:, None]
    lists = xp.take(xp.reshape(search.columns.ranks, (-1, count)), column, axis=0)
    if trees > 1:
        lists += start[:, None]
    lists = xp.reshape(lists, (features, trees * count))
    spare_lists = xp.empty_like(lists)
    moved = xp.empty(trees * count, dtype=xp.int32)
    if not bool(xp.all(present)):
        # A split of all rows, with the absent ones on the right, where nothing looks at them again.
        moved = xp.arange(trees * count, dtype=xp.int32) | (xp.astype(~present, xp.int32) * MISSING)
        whole = xp.full(trees, count, dtype=xp.int64)
        chunks = cut_nodes(whole, search.chunk_length)
        _move_lists(
            lists, spare_lists, moved, start, whole, size, start + count, chunks, xp.full_like(chunks.owner, -1)
        )
        lists, spare_lists = spare_lists, lists
    spare = Spare(spare_lists, xp.empty_like(tags), xp.empty_like(weights), moved)
    return Rows(lists, tags, weights, weights), spare, start, size


def partition(
    search: Search, rows: Rows, spare: Spare | None, nodes: Level, splits: Splits, *, multiway: bool, final: bool
) -> tuple[Rows, Spare | None, Children]:
    """Split every node given. With ``final``, the children's samples will not be needed."""
    if spare is None:
        rows, children = _portable(search, rows, nodes, splits, multiway)
        return rows, None, children
    xp = namespace(nodes.size)
    count, width = nodes.totals.shape
    tree, key, start, size = (xp.empty(2 * count, dtype=xp.int64) for _ in range(4))
    born = Level(
        tree,
        key,
        start,
        size,
        totals=xp.empty((2 * count, width), dtype=xp.int64),
        mixed=xp.empty(2 * count, dtype=xp.bool),
    )
    _bear(count, *nodes[:-1], splits.left_size, splits.left_totals, *born, steps=20)
    if final:
        return rows, spare, Children(born)
    # Nothing reads the samples of two pure children, unless they are to give their mean.
    needed = nodes.size if width == 2 else nodes.size * (born.mixed[0::2] | born.mixed[1::2])
    chunks = cut_nodes(needed, search.chunk_length)
    settled = xp.empty(chunks.owner.shape[0], dtype=xp.int64)
    _renumber(
        chunks.owner.shape[0], *rows[:-1], nodes.start, needed, splits.feature, splits.missing_left, *chunks[:3],
        *spare, settled, sizes=chunks.size,
    )  # fmt: skip
    boundary = nodes.start + splits.left_size
    _move_lists(rows.lists, spare.lists, spare.moved, nodes.start, needed, splits.left_size, boundary, chunks, settled)
    return Rows(*spare[:-1], spare.weights), Spare(*rows[:-1], spare.moved), Children(born)


def _portable(search: Search, rows: Rows, nodes: Level, splits: Splits, multiway: bool) -> tuple[Rows, Children]:
    xp = namespace(nodes.size)
    owner, samples, _ = samples_of(rows, nodes)
    source = search.limits.data_set[nodes.tree]
    values = read_column(search.columns.values, source, splits.feature, owner, rows.tags[samples] & LOW)
    threshold, missing = splits.threshold[owner], xp.isnan(values)
    side = xp.astype((values > threshold) | (missing & ~splits.missing_left[owner]), xp.int64)
    pairs = xp.arange(2 * nodes.size.shape[0], dtype=xp.int64)
    parent, branch, child = pairs >> 1, pairs & 1, 2 * owner + side
    if multiway:
        category = xp.astype(
            xp.where(xp.isnan(threshold), xp.where(missing, MISSING, xp.astype(values, xp.float64)), 0.0), xp.int64
        )
        wanted = owner << 32 | xp.where(xp.isnan(threshold), category, side)
        both_sides = (parent << 32 | branch)[xp.nonzero(~xp.isnan(splits.threshold[parent]))[0]]
        edges = xp.sort(xp.unique_values(xp.concat([wanted, both_sides])))
        parent, branch, child = edges >> 32, edges & LOW, xp.searchsorted(edges, wanted)
    count = parent.shape[0]
    size = scatter_sum(child, None, count)
    totals = total_by_node(rows, samples, child, count, nodes.totals.shape[1] - 1)
    keys = bits(nodes.key[parent], branch)
    born = Level(nodes.tree[parent], keys, xp.cumulative_sum(size) - size, size, totals, is_mixed(totals))
    rows = rows._replace(lists=(xp.sort(child << 32 | samples, stable=False) & LOW)[None, :])
    return rows, Children(born, parent, branch) if multiway else Children(born)


@kernel
def _bear(
    first: int, last: int, trees: Array, keys: Array, starts: Array, sizes: Array, totals: Array,
    left_size: Array, left_totals: Array,
    child_tree: Array, child_key: Array, child_start: Array, child_size: Array, child_totals: Array, mixed: Array,
) -> None:  # fmt: skip
    """One item is the two children of one node."""
    labels = totals.shape[1] - 1
    for node in range(first + thread(), last, threads()):  # by itself, this loop is vectorised
        key = keys[node]
        child_key[2 * node] = draw(key, 0)
        child_key[2 * node + 1] = draw(key, 1)
    for node in range(first + thread(), last, threads()):
        left = 2 * node
        right = left + 1
        child_tree[left] = trees[node]
        child_tree[right] = trees[node]
        child_start[left] = starts[node]
        child_start[right] = starts[node] + left_size[node]
        child_size[left] = left_size[node]
        child_size[right] = sizes[node] - left_size[node]
        child_totals[left, labels] = left_totals[node, labels]
        child_totals[right, labels] = totals[node, labels] - left_totals[node, labels]
        most_left = 0
        most_right = 0
        for label in range(labels):
            child_totals[left, label] = left_totals[node, label]
            child_totals[right, label] = totals[node, label] - left_totals[node, label]
            most_left = max(most_left, child_totals[left, label])
            most_right = max(most_right, child_totals[right, label])
        mixed[left] = most_left < child_totals[left, labels]
        mixed[right] = most_right < child_totals[right, labels]


@helper
def _renumber_run(
    lists: Array, tags: Array, weights: Array, which: int, begin: int, end: int, shift: int,
    new_lists: Array, new_tags: Array, new_weights: Array, moved: Array,
) -> None:  # fmt: skip
    for number in range(begin, end):
        entry = lists[which, number + shift]
        sample = entry & LOW
        weight = weights[sample]
        if not is_packed(tags):
            new_tags[number] = tags[sample]
        moved[sample] = number
        new_weights[number] = weight
        new_lists[which, number] = entry - sample + number


@kernel
def _renumber(
    first: int, last: int, lists: Array, tags: Array, weights: Array, starts: Array, sizes: Array,
    feature: Array, missing_left: Array, length: int, owner: Array, first_chunk: Array,
    new_lists: Array, new_tags: Array, new_weights: Array, moved: Array, settled: Array,
) -> None:  # fmt: skip
    """One item numbers one chunk's samples by their place in the list of the split's feature.

    The left child's come first, so a sample's number tells its side; and a node's samples stay together in
    memory. That list is then ``settled`` too, unless missing values went left.
    """
    for chunk in range(first + thread(), last, threads()):
        node = owner[chunk]
        start = starts[node]
        size = sizes[node]
        which = feature[node]
        if size == 0:
            settled[chunk] = which
            continue
        turn = count_missing(lists, which, start, size) if missing_left[node] else 0
        begin = start + (chunk - first_chunk[node]) * length
        end = min(begin + length, start + size)
        _renumber_run(
            lists, tags, weights, which, begin, min(end, start + turn), size - turn,
            new_lists, new_tags, new_weights, moved,
        )  # fmt: skip
        _renumber_run(
            lists, tags, weights, which, max(begin, start + turn), end, -turn, new_lists, new_tags, new_weights, moved
        )
        settled[chunk] = which if turn == 0 else -1


def _move_lists(
    lists: Array, out: Array, moved: Array, start: Array, size: Array, left_size: Array, boundary: Array,
    chunks: Chunks, settled: Array,
) -> None:  # fmt: skip
    """Partition all but each chunk's ``settled`` list: samples numbered below their node's boundary go first."""
    xp = namespace(lists)
    count = chunks.owner.shape[0]
    items = count * lists.shape[0]
    lefts = xp.empty((lists.shape[0], 1 if chunks.length == WHOLE else count), dtype=xp.int64)
    if chunks.length != WHOLE:
        _count_left(items, lists, moved, start, size, boundary, *chunks[:3], lefts, sizes=chunks.size)
        lefts = running_total(lefts)
    _move(items, lists, moved, start, size, boundary, *chunks[:3], lefts, left_size, settled, out, sizes=chunks.size)


@kernel
def _count_left(
    first: int, last: int, lists: Array, moved: Array, starts: Array, sizes: Array, boundary: Array,
    length: int, owner: Array, first_chunk: Array, lefts: Array,
) -> None:  # fmt: skip
    """One item counts the samples that go left in one chunk of one list."""
    for item in range(first + thread(), last, threads()):
        chunk = item // lists.shape[0]
        which = item - chunk * lists.shape[0]
        node = owner[chunk]
        begin = (chunk - first_chunk[node]) * length
        count = 0
        if begin + length < sizes[node]:  # nothing comes after a node's last chunk
            for place in range(starts[node] + begin, starts[node] + begin + length):
                count += 1 if moved[lists[which, place] & LOW] < boundary[node] else 0
        lefts[which, chunk] = count


@kernel
def _move(
    first: int, last: int, lists: Array, moved: Array, starts: Array, sizes: Array, boundary: Array,
    length: int, owner: Array, first_chunk: Array, lefts: Array, left_size: Array, settled: Array, out: Array,
) -> None:  # fmt: skip
    """One item moves one chunk of one list."""
    for item in range(first + thread(), last, threads()):
        chunk = item // lists.shape[0]
        which = item - chunk * lists.shape[0]
        if which == settled[chunk]:
            continue
        node = owner[chunk]
        start = starts[node]
        limit = boundary[node]
        begin = (chunk - first_chunk[node]) * length
        left = start
        if begin > 0:
            left += lefts[which, chunk] - lefts[which, first_chunk[node]]
        middle = start + left_size[node]
        for place in range(start + begin, start + min(begin + length, sizes[node])):
            entry = lists[which, place]
            sample = int64(moved[entry & LOW])
            goes_left = (sample - limit) >> 63  # all ones or none, so that there is no branch to mispredict
            right = middle + place - left
            out[which, right + ((left - right) & goes_left)] = (entry & ~LOW) | sample
            left -= goes_left
