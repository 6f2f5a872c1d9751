"""Giving the roots their samples, and each node's samples to its children."""

from gpuclf.backend import Array, namespace
from gpuclf.ops.random import bits
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.trees.branches import branch_of
from gpuclf.ops.trees.packed import pack_weights
from gpuclf.ops.trees.presorted import list_roots, partition_presorted
from gpuclf.ops.trees.records import Children, Level, Samples, Spare, Splits, SplitSearch
from gpuclf.ops.trees.segments import read_column, samples_in, total_by_group
from gpuclf.ops.trees.words import high_half, low_half, pair


def start_trees(
    search: SplitSearch, labels: Array, weights: Array, keys: Array, n_labels: int
) -> tuple[Samples, Level]:
    """The samples and the roots of trees with ``labels`` and ``weights``, both ``[T, n]``, and ``keys[T]``.

    A row of weight zero is in no node. Growing overwrites the weights.
    """
    xp, (trees, rows) = namespace(weights), weights.shape
    tree = xp.arange(trees, dtype=xp.int64)
    cell = labels if trees == 1 else labels + (tree * n_labels)[:, None]
    amounts = xp.reshape(scatter_sum(cell, weights, trees * n_labels), (trees, -1))
    totals = xp.concat([amounts, xp.sum(amounts, axis=1, keepdims=True)], axis=1)
    present = weights > 0
    size = xp.count_nonzero(present, axis=1)
    if search.packed:
        tags, weights = xp.empty(0, dtype=xp.int64), pack_weights(labels, weights)
    else:
        tags = xp.reshape(pair(labels, xp.arange(rows, dtype=xp.int64)), (-1,))
    weights, present = xp.reshape(weights, (-1,)), xp.reshape(present, (-1,))
    if search.columns.presorted:
        start = tree * rows
        lists, spare_lists = list_roots(search, present, start, size)
        spare = Spare(spare_lists, xp.empty_like(tags), xp.empty_like(weights), xp.empty(trees * rows, dtype=xp.int32))
        samples = Samples(lists, tags, weights, amounts=weights, spare=spare)
    else:
        start = xp.cumulative_sum(size) - size
        samples = Samples(xp.nonzero(present)[0][None, :], tags, weights, amounts=weights)
    return samples, Level(tree, keys, start, size, totals, _is_mixed(totals))


def partition_samples(
    search: SplitSearch, samples: Samples, nodes: Level, splits: Splits, *, final: bool
) -> tuple[Samples, Children]:
    """Split every node given. With ``final``, the children's samples will not be read, and need not move."""
    if search.columns.presorted:
        return partition_presorted(search, samples, nodes, splits, final=final)
    return _regroup(search, samples, nodes, splits)


def _regroup(search: SplitSearch, samples: Samples, nodes: Level, splits: Splits) -> tuple[Samples, Children]:
    """The partition in array code: read each sample's value, and sort the samples by child."""
    xp, parents = namespace(nodes.size), nodes.size.shape[0]
    held = samples_in(samples, nodes)
    values = read_column(search.columns.values, search, samples, nodes, splits.feature, held)
    goes_right = (values > splits.threshold[held.node]) | (xp.isnan(values) & ~splits.missing_left[held.node])
    side = xp.astype(goes_right, xp.int64)
    each = xp.arange(2 * parents, dtype=xp.int64)
    parent, branch, child = each >> 1, each & 1, 2 * held.node + side
    count, sibling = xp.full(parents, 2, dtype=xp.int32), branch
    if search.has_multiway:
        # A two-way split has both children, even an empty one. A multiway split has those that get samples.
        multiway = search.multiway[splits.feature]
        by_category = multiway[held.node]
        category = branch_of(search, samples, nodes, held, xp.where(by_category, values, 0.0))
        wanted = pair(held.node, xp.where(by_category, category, side))
        two_way = pair(parent, branch)[xp.nonzero(~multiway[parent])[0]]
        edges = xp.sort(xp.unique_values(xp.concat([wanted, two_way])))
        parent, branch, child = high_half(edges), low_half(edges), xp.searchsorted(edges, wanted)
        count = xp.astype(scatter_sum(parent, None, parents), xp.int32)
        # A child is keyed by its place among its siblings, since codes also count categories that the tree lacks.
        sibling = xp.arange(parent.shape[0], dtype=xp.int64) - xp.searchsorted(parent, parent)
    size = scatter_sum(child, None, parent.shape[0])
    totals = total_by_group(samples, held.number, child, parent.shape[0], nodes.totals.shape[1] - 1)
    keys, start = bits(nodes.key[parent], sibling), xp.cumulative_sum(size) - size
    level = Level(nodes.tree[parent], keys, start, size, totals, _is_mixed(totals))
    lists = low_half(xp.sort(pair(child, held.number), stable=False))[None, :]
    return samples._replace(lists=lists), Children(level, parent, branch, count)


def _is_mixed(totals: Array) -> Array:
    xp = namespace(totals)
    return xp.max(totals[:, :-1], axis=1) < totals[:, -1]
