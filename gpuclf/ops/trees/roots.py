"""Giving the roots their samples."""

from gpuclf.backend import Array, kernel, namespace, thread, threads
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.trees.packed import list_packed_roots
from gpuclf.ops.trees.presorted import list_roots
from gpuclf.ops.trees.records import Level, Samples, Spare, SplitSearch, is_mixed
from gpuclf.ops.trees.words import pair

_GPU_ROWS = 256  # that one thread adds up


def start_trees(
    search: SplitSearch, labels: Array, weights: Array, keys: Array, n_labels: int
) -> tuple[Samples, Level]:
    """The samples and the roots of trees with ``labels`` and ``weights``, both ``[T, n]``, and ``keys[T]``.

    A row of weight zero is in no node. Growing overwrites the weights.
    """
    xp, (trees, rows) = namespace(weights), weights.shape
    tree = xp.arange(trees, dtype=xp.int64)
    amounts, size = _count_rows(labels, weights, n_labels)
    totals = xp.concat([amounts, xp.sum(amounts, axis=1, keepdims=True)], axis=1)
    has_all_rows = search.columns.presorted and not search.packed  # in its segment, with the absent ones last
    start = tree * rows if has_all_rows else xp.cumulative_sum(size) - size
    roots = Level(tree, keys, start, size, totals, is_mixed(totals))
    if search.packed:
        return list_packed_roots(search, labels, weights, roots), roots
    tags, weights = xp.reshape(pair(labels, xp.arange(rows, dtype=xp.int64)), (-1,)), xp.reshape(weights, (-1,))
    if not search.columns.presorted:
        return Samples(xp.nonzero(weights > 0)[0][None, :], tags, weights, amounts=weights), roots
    lists, spare_lists = list_roots(search, weights > 0, start, size)
    spare = Spare(spare_lists, xp.empty_like(tags), xp.empty_like(weights), xp.empty(trees * rows, dtype=xp.int32))
    return Samples(lists, tags, weights, amounts=weights, spare=spare), roots


def _count_rows(labels: Array, weights: Array, n_labels: int) -> tuple[Array, Array]:
    """Each tree's weight of each label, ``[T, K]``, and its number of present rows, ``[T]``."""
    xp, (trees, rows) = namespace(weights), weights.shape
    if not xp.compiled:
        cell = labels + xp.arange(trees, dtype=xp.int64)[:, None] * n_labels
        return xp.reshape(scatter_sum(cell, weights, trees * n_labels), (trees, -1)), xp.count_nonzero(weights, axis=1)
    stripes = -(-rows // _GPU_ROWS) if xp.wide else 1
    sums = xp.zeros((trees, n_labels + 1, stripes), dtype=xp.int64)
    _count_stripes(trees * stripes, labels, weights, sums, steps=rows / stripes)
    sums = xp.sum(sums, axis=2)
    return sums[:, :-1], xp.contiguous(sums[:, -1])


@kernel
def _count_stripes(first: int, last: int, labels: Array, weights: Array, sums: Array) -> None:
    """One item totals each label's weight, then the present rows, in the rows ``stripe::stripes`` of one tree."""
    stripes = sums.shape[2]
    for item in range(first + thread(), last, threads()):
        tree = item // stripes
        stripe = item - tree * stripes
        present = 0
        for row in range(stripe, weights.shape[1], stripes):
            weight = weights[tree, row]
            sums[tree, labels[tree, row], stripe] += weight
            present += 1 if weight > 0 else 0
        sums[tree, sums.shape[1] - 1, stripe] = present
