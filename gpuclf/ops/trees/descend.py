"""Sending rows down fitted trees, and averaging what they find."""

from typing import Any, NamedTuple

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.ops.trees.chunks import thread_rows
from gpuclf.ops.trees.records import LOW, MISSING, gather

# A node's link holds all that a step needs but the threshold: feature << 34 | flags | first child. A leaf's is 0.
FEATURE_SHIFT = 34
MISSING_RIGHT = 1 << 32
MULTIWAY = 1 << 33

_CPU_ROWS = 256  # rows that take each step together, so that their cache misses overlap


class Routes(NamedTuple):
    """What decides a row's way, each field ``[N]``."""

    link: Array
    threshold: Array
    n_children: Array  # int32
    category: Array  # int32, on the branch that leads to a node; ascending among siblings


@helper
def _step(node: int, link: int, value: Any, threshold: Array, n_children: Array, category: Array) -> Any:
    """The child that a value leads to, or 0 if the row stays here."""
    child = link & LOW
    if link & MULTIWAY == 0:
        right = int64(value > threshold[node]) | (int64(value != value) & (link >> 32))
        return child + right  # a leaf's threshold is infinite
    code = int64(MISSING) if value != value else int64(value)
    last = child + n_children[node] - 1
    while child < last:
        middle = (child + last) >> 1
        if category[middle] < code:
            child = middle + 1
        else:
            last = middle
    return child if category[child] == code else 0


@kernel
def _descend(
    first: int, last: int, X: Array, source: Array, roots: Array, links: Array, threshold: Array,
    n_children: Array, category: Array, block: int, scratch: Array, leaves: Array,
) -> None:  # fmt: skip
    """One item is one block of rows in one tree."""
    blocks = (X.shape[1] + block - 1) // block
    own = first + thread()
    for item in range(first + thread(), last, threads()):
        tree = item // blocks
        table = source[tree]
        begin = (item - tree * blocks) * block
        count = min(block, X.shape[1] - begin)
        if block == 1:
            node = roots[tree]
            child = node
            while True:
                node = child
                child = _step(
                    node, links[node], X[table, begin, links[node] >> FEATURE_SHIFT], threshold, n_children, category
                )
                if child == 0:
                    break
            leaves[tree, begin] = node
            continue
        for place in range(count):
            scratch[own, place] = (begin + place) << 32 | roots[tree]
        while count > 0:
            kept = 0
            for place in range(count):
                row = scratch[own, place] >> 32
                node = scratch[own, place] & LOW
                link = links[node]
                child = _step(node, link, X[table, row, link >> FEATURE_SHIFT], threshold, n_children, category)
                leaves[tree, row] = node
                scratch[own, kept] = row << 32 | child
                kept += 1 if child != 0 else 0
            count = kept


def descend(X: Array, source: Array, roots: Array, routes: Routes) -> Array:
    """``[T, q]`` int32: where each row of ``X[source[t]]``, of ``X[G, q, d]``, ends in the tree at ``roots[t]``."""
    xp = namespace(X)
    trees, rows = roots.shape[0], X.shape[1]
    if not xp.compiled:
        return _portable(X, source, roots, routes)
    block = 1 if xp.wide else min(_CPU_ROWS, rows)
    items = trees * -(-rows // block)
    leaves = xp.empty((trees, rows), dtype=xp.int32)
    scratch = thread_rows(xp, items if block > 1 else 1, block)
    _descend(items, X, source, roots, *routes, block, scratch, leaves, steps=10 * block)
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
        block = 1 if xp.wide else _CPU_ROWS * 4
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
