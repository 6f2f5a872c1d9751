"""Sending rows down fitted trees, and averaging what they find."""

from typing import Any, NamedTuple

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.ops.trees.records import LOW, MISSING, gather

# A node's link holds all that a step needs but the threshold: feature << 34 | flags | first child. A leaf's is 0.
FEATURE_SHIFT = 34
MISSING_RIGHT = 1 << 32
MULTIWAY = 1 << 33

_CPU_ROWS = 256  # rows that take each step together, so that their cache misses overlap
_PLAIN_STEPS = 4  # between two looks at which of them are done
_CPU_SUM_ROWS = 1 << 14  # rows that read one tree's values while these are in the cache


class Routes(NamedTuple):
    """What decides a row's way, each field ``[N]``."""

    link: Array
    threshold: Array  # NaN at leaves and at splits by category
    n_children: Array  # int32
    category: Array  # int32, on the branch that leads to a node; ascending among siblings


@helper
def _step(node: int, link: int, value: Any, threshold: Array, n_children: Array, category: Array) -> Any:
    """The child that a value leads to, or 0 if the row stays here."""
    child = link & LOW
    if link & MULTIWAY == 0:
        right = int64(value > threshold[node]) | (int64(value != value) & (link >> 32))
        return child + right
    code = int64(MISSING) if value != value else int64(value)
    last = child + n_children[node] - 1
    while child < last:
        middle = (child + last) >> 1
        if category[middle] < code:
            child = middle + 1
        else:
            last = middle
    return child if category[child] == code else 0


@helper
def _plain_step(X: Array, table: int, row: int, node: int, links: Array, threshold: Array) -> Any:
    """`_step` with no gaps or categories to heed. A leaf stays where it is, since children come after parents."""
    link = links[node]
    return max(node, (link & LOW) + int64(X[table, row, link >> FEATURE_SHIFT] > threshold[node]))


@kernel
def _descend(
    first: int, last: int, X: Array, source: Array, roots: Array, links: Array, threshold: Array,
    n_children: Array, category: Array, block: int, plain_steps: int, leaves: Array, scratch: Array,
) -> None:  # fmt: skip
    """One item is one block of rows in one tree."""
    blocks = (X.shape[1] + block - 1) // block
    own = thread()
    for item in range(first + thread(), last, threads()):
        tree = item // blocks
        table = source[tree]
        begin = (item - tree * blocks) * block
        if block == 1:
            node = roots[tree]
            while True:
                link = links[node]
                child = _step(node, link, X[table, begin, link >> FEATURE_SHIFT], threshold, n_children, category)
                if child == 0:
                    break
                node = child
            leaves[tree, begin] = node
            continue
        # Scratch lists the nodes of the rows that are still on their way, and then those rows.
        count = min(block, X.shape[1] - begin)
        for place in range(count):
            scratch[own, place] = roots[tree]
            scratch[own, _CPU_ROWS + place] = begin + place
        while count > 0:
            for _ in range(plain_steps):
                for place in range(count):
                    row = scratch[own, _CPU_ROWS + place]
                    scratch[own, place] = _plain_step(X, table, row, scratch[own, place], links, threshold)
            kept = 0
            for place in range(count):
                row = scratch[own, _CPU_ROWS + place]
                node = scratch[own, place]
                link = links[node]
                if plain_steps > 0:
                    child = link
                else:
                    child = _step(node, link, X[table, row, link >> FEATURE_SHIFT], threshold, n_children, category)
                leaves[tree, row] = node
                scratch[own, kept] = node if plain_steps > 0 else child
                scratch[own, _CPU_ROWS + kept] = row
                kept += 1 if child != 0 else 0
            count = kept


def descend(X: Array, source: Array, roots: Array, routes: Routes, multiway: bool) -> Array:
    """``[T, q]`` int32: where each row of ``X[source[t]]``, of ``X[G, q, d]``, ends in the tree at ``roots[t]``."""
    xp = namespace(X)
    trees, rows = roots.shape[0], X.shape[1]
    if not xp.compiled:
        return _portable(X, source, roots, routes)
    block = 1 if xp.wide else _CPU_ROWS
    plain = not (xp.wide or multiway or xp.any(xp.isnan(X)))
    plain_steps = min(_PLAIN_STEPS, routes.link.shape[0] // trees // 3) if plain else 0  # a stump takes one
    items = trees * -(-rows // block)
    leaves = xp.empty((trees, rows), dtype=xp.int32)
    _descend(items, X, source, roots, *routes, block, plain_steps, leaves, steps=10 * block, scratch=2 * block)
    return leaves


def _portable(X: Array, source: Array, roots: Array, routes: Routes) -> Array:
    xp = namespace(X)
    _, rows, features = X.shape
    offset = (source[:, None] * rows + xp.arange(rows, dtype=xp.int64)) * features
    node = xp.broadcast_to(roots[:, None], offset.shape)
    widest = int(xp.max(routes.n_children))
    while True:
        link = routes.link[node]
        value = xp.astype(gather(X, offset + (link >> FEATURE_SHIFT)), xp.float64)
        right = (value > routes.threshold[node]) | (xp.isnan(value) & (link & MISSING_RIGHT != 0))
        child = xp.where(link & MULTIWAY == 0, (link & LOW) + xp.astype(right, xp.int64), 0)
        code = xp.where(xp.isnan(value), MISSING, value)
        for branch in range(widest):
            exists = (link & MULTIWAY != 0) & (branch < routes.n_children[node])
            option = xp.where(exists, (link & LOW) + branch, 0)
            child = xp.where(exists & (xp.astype(routes.category[option], xp.float64) == code), option, child)
        if not bool(xp.any(child != 0)):
            return xp.astype(node, xp.int32)
        node = xp.where(child != 0, child, node)


@kernel
def _average(
    first: int, last: int, leaves: Array, value: Array, ends: Array, cut: Array, counts: Array, block: int, out: Array
) -> None:
    """One item is one block of rows for one candidate of one member."""
    rows = leaves.shape[2]
    blocks = (rows + block - 1) // block
    for item in range(first + thread(), last, threads()):
        table = item // blocks
        member = table // cut.shape[0]
        candidate = table - member * cut.shape[0]
        begin = (item - table * blocks) * block
        end = min(begin + block, rows)
        count = counts[member, candidate]
        column = cut[candidate]
        for label in range(value.shape[1]):
            for row in range(begin, end):
                out[table, label, row] = 0.0
        for tree in range(count):
            for row in range(begin, end):
                node = int64(leaves[member, tree, row])
                if ends.shape[1] > 1:
                    node = int64(ends[node, column])
                if value.shape[1] <= 3:  # written out, for a loop this short is mostly overhead
                    out[table, 0, row] += value[node, 0]
                    if value.shape[1] > 1:
                        out[table, 1, row] += value[node, 1]
                    if value.shape[1] > 2:
                        out[table, 2, row] += value[node, 2]
                else:
                    for label in range(value.shape[1]):
                        out[table, label, row] += value[node, label]
        for label in range(value.shape[1]):
            for row in range(begin, end):
                out[table, label, row] /= count


def average(leaves: Array, value: Array, ends: Array | None, cut: Array, counts: Array) -> Array:
    """``[G, P, K, q]``: the mean ``value[N, K]`` over each member's first ``counts[G, P]`` trees, added in order.

    ``leaves`` is ``[G, B, q]``. If given, ``ends[N, C]`` says where a row ends instead, in column ``cut[P]``.
    """
    xp = namespace(leaves)
    members, trees, rows = leaves.shape
    shape = (members, cut.shape[0], value.shape[1], rows)
    if xp.compiled:
        block = 1 if xp.wide else _CPU_SUM_ROWS
        out = xp.empty((shape[0] * shape[1], *shape[2:]), dtype=xp.float64)
        ends = xp.zeros((1, 1), dtype=xp.int32) if ends is None else ends
        items = out.shape[0] * -(-rows // block)
        _average(items, leaves, value, ends, cut, counts, block, out, steps=2 * trees * min(block, rows))
        return xp.reshape(out, shape)
    total = xp.zeros(shape, dtype=xp.float64)
    for tree in range(trees):
        node = xp.astype(leaves[:, tree : tree + 1, :], xp.int64)
        if ends is not None:
            node = xp.astype(gather(ends, node * ends.shape[1] + cut[:, None]), xp.int64)
        found = gather(value, node[:, :, None, :] * shape[2] + xp.arange(shape[2], dtype=xp.int64)[:, None])
        total = total + xp.where((tree < counts)[..., None, None], found, 0.0)
    return total / xp.astype(counts, xp.float64)[..., None, None]
