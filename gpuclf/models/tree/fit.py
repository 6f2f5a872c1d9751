"""Fitting a batch of trees: from an estimator's parameters to the grower's."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclf.backend import Array, batch_size, map_blocks, move, namespace, thread_count
from gpuclf.core.batch import Batch, Path, Status
from gpuclf.core.rules import is_integer
from gpuclf.models.tree.fitted import FittedTrees
from gpuclf.models.tree.grow import Seedlings, grow
from gpuclf.models.tree.nodes import Nodes, extract, join
from gpuclf.models.tree.splitters import Splitter
from gpuclf.models.tree.stopping import cut, distinct_cuts, loosest, stops_for
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.trees import criteria
from gpuclf.ops.trees.chunks import chunk_length
from gpuclf.ops.trees.ordering import sort_columns
from gpuclf.ops.trees.packed import can_pack
from gpuclf.ops.trees.records import Columns, Limits
from gpuclf.ops.trees.splits import Search

_CRITERIA = {
    "gini": criteria.SQUARES,
    "squared_error": criteria.SQUARES,
    "entropy": criteria.ENTROPY,
    "log_loss": criteria.ENTROPY,
    "gain_ratio": criteria.GAIN_RATIO,
}
# Keeping a feature sorted costs about this many times less per level than sorting it when it is drawn.
_SORTING_COST = 10
_SMALL_WEIGHT = 1 << 22
_LARGEST_TARGET = 1e150  # float64 must hold its square


class Bags(NamedTuple):
    """The trees of each member of a forest."""

    counts: np.ndarray  # [D|1, 1, P] how many each candidate has
    draw: Callable[[Array, Array], tuple[Array, Array]]  # members and trees [T] to weights [T, n] and seeds [T]


class _Grown(NamedTuple):
    nodes: Nodes
    ends: Array | None
    seeds: Array


def features_per_node(max_features: Any, features: int) -> int:
    if max_features is None:
        return features
    if is_integer(max_features):
        if max_features > features:
            raise ValueError(f"max_features is {max_features}, but X has only {features} features.")
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(features) if max_features == "sqrt" else math.log2(features)))
    return max(1, int(max_features * features))


def fit_trees(batch: Batch, path: Path, bags: Bags | None = None) -> FittedTrees:
    """One tree for each member, or with ``bags`` a forest, cut for each of the path's tree estimators."""
    xp, model = batch.xp, path.models[0]
    features, rows = batch.n_features, batch.n_rows
    drawn = features_per_node(model.max_features, features)
    if model.max_leaf_nodes and batch.categories:
        raise ValueError("max_leaf_nodes needs two-way splits, so it does not work with categorical features.")
    if (
        batch.classes is None
        and (size := float(xp.max(xp.abs(batch.y))))
        and not 1 / _LARGEST_TARGET < size < _LARGEST_TARGET
    ):
        raise ValueError(f"The largest target must lie between 1e-150 and 1e150 in size; got {size:g}. Rescale y.")
    midpoint = model.splitter == "midpoint"
    presorted = xp.compiled and not midpoint and not batch.categories and features <= _SORTING_COST * drawn
    columns = batch.once(("columns", presorted), lambda: sort_columns(batch.X, presorted))
    categorical = xp.asarray([count > 0 for count in batch.categories]) if batch.categories else None
    table, column_of = distinct_cuts(path)
    counts = np.ones((1, 1, path.length), dtype=np.int64) if bags is None else bags.counts
    shape = (batch.n_sets, batch.n_members, int(counts.max()))
    weights = xp.ones((1, 1, rows), dtype=xp.int64) if batch.weights is None else batch.weights
    populations = xp.count_nonzero(weights > 0, axis=2)

    def grow_block(block: slice) -> _Grown:
        tree = xp.arange(block.start, block.stop, dtype=xp.int64)
        member = tree // shape[2]
        if bags is None:
            given, seeds = batch.of_members(weights, member), batch.of_members(batch.seeds, member)
        else:
            given, seeds = bags.draw(member, tree % shape[2])
        population, data_set = batch.of_members(populations, member), member // shape[1]
        counted, unit, total, exact = as_integers(given, population, batch.classes is not None)
        limits = Limits(data_set, _min_rows(model, population), _min_weight(model, total), exact)
        search = _search(columns, limits, _CRITERIA[model.criterion], total, batch.n_classes, math.prod(shape) * drawn)
        splitter = Splitter(search, drawn, categorical)
        stops = stops_for(table, data_set, population)
        classes = 0 if batch.classes is None else batch.n_classes
        seedlings = Seedlings(batch.of_members(batch.y, member), counted, unit, seeds, classes)
        limit = loosest(stops)
        if model.max_leaf_nodes and limit.max_depth is None:
            limit = limit._replace(max_depth=xp.full(1, min(int(model.max_leaf_nodes) - 1, 2**31 - 1), dtype=xp.int32))
        nodes = grow(seedlings, splitter, limit, model.criterion, midpoint)
        if table.shape[1] == 1 and stops.min_decrease is None and stops.ccp_alpha is None and not model.max_leaf_nodes:
            return _Grown(nodes, None, seeds)
        ends = cut(nodes, tree.shape[0], stops, model.criterion, model.max_leaf_nodes)
        if table.shape[1] > 1:
            return _Grown(nodes, ends, seeds)
        return _Grown(extract(nodes, tree - block.start, ends[:, 0]), None, seeds)

    trees = math.prod(shape)
    row_bytes = 200 + (16 * features if presorted else 64 * drawn) + 24 * batch.n_classes + 16 * table.shape[1]
    if xp.wide:  # each chunk of each drawn feature has several tables of class totals
        row_bytes += 4 * drawn * (1 + columns.has_missing) * (batch.n_classes + 1)
    if midpoint or batch.categories:  # and so has each branch
        row_bytes += 48 * drawn * batch.n_classes
    most = batch_size(xp, rows * row_bytes)
    if xp.is_numpy and trees * rows * drawn > 50_000:  # enough work to share
        most = min(most, -(-trees // thread_count()))
    parts = map_blocks(xp, grow_block, trees, most)
    nodes, ends, roots = join([part[:2] for part in parts], [part.seeds.shape[0] for part in parts])
    seeds = xp.reshape(xp.concat([part.seeds for part in parts]), shape)
    failed = xp.astype(populations == 0, xp.int64)[..., None] * int(Status.FAILED)
    status = failed + xp.zeros((*shape[:2], path.length), dtype=xp.int64)
    gaps = (
        ~xp.all(xp.isfinite(columns.values), axis=(0, 2)) if columns.has_missing else xp.zeros(features, dtype=xp.bool)
    )
    return FittedTrees(
        nodes=nodes,
        roots=xp.reshape(roots, shape),
        seeds=seeds,
        ends=ends,
        cut=move(column_of, xp),
        counts=move(counts, xp),
        status=status,
        gaps=gaps,
        criterion=model.criterion,
        multiway=bool(batch.categories),
    )


def _search(columns: Columns, limits: Limits, criterion: int, total: Array, labels: int, lists: int) -> Search:
    """How to look for the splits of trees with these total weights, of a batch that scans so many lists."""
    xp, squares = namespace(total), criterion == criteria.SQUARES
    most = 0 if squares else int(xp.max(xp.where(limits.exact, total, 0)))
    # A GPU's short chunks are quicker without the packed scan's trip through scratch.
    packed = squares and columns.presorted and not (columns.has_missing or xp.wide)
    packed = packed and bool(xp.all(limits.exact)) and can_pack(labels, int(xp.max(total)))
    length = chunk_length(xp, lists, columns.values.shape[2])
    return Search(columns, limits, criterion, criteria.entropy_table(xp, most), length, packed)


def as_integers(weights: Array, population: Array, classifies: bool) -> tuple[Array, Array, Array, Array]:
    """Weights ``[T, n]`` as integers; the weight of one; their sums; and whether they are scored exactly.

    Small whole numbers stay as they are. Others are rounded to 2⁻⁶⁰ of their sum, but never to zero.
    """
    xp = namespace(weights)
    small = xp.minimum(xp.maximum(8 * population, _SMALL_WEIGHT), criteria.MOST_EXACT_WEIGHT)
    if weights.dtype == xp.int64:
        total = xp.sum(weights, axis=1)
        return weights, xp.ones(total.shape, dtype=xp.float64), total, (total <= small) & classifies
    heaviest = xp.max(weights, axis=1, keepdims=True)
    relative = weights / xp.where(heaviest > 0, heaviest, 1.0)
    total = xp.sum(relative, axis=1, keepdims=True)
    scale = 2.0 ** (60 - xp.ceil(xp.log2(xp.maximum(total, 1.0))))
    relative *= scale
    whole = (heaviest == xp.floor(heaviest)) & (
        xp.minimum(heaviest, 2.0**62) * total <= xp.astype(small, xp.float64)[:, None] + 0.5
    )
    if bool(xp.any(whole)):
        whole = whole & xp.all(weights == xp.floor(weights), axis=1, keepdims=True)
        relative = xp.where(whole, weights, relative)
    counted = xp.astype(xp.ceil(relative), xp.int64)
    unit = xp.where(whole, 1.0, safe_divide(heaviest, scale))[:, 0]
    return counted, unit, xp.sum(counted, axis=1), whole[:, 0] & classifies


def _min_rows(model: Any, population: Array) -> Array:
    xp, least = namespace(population), model.min_samples_leaf
    if is_integer(least):
        return xp.full(population.shape, min(int(least), 2**31), dtype=xp.int64)
    return xp.maximum(xp.astype(xp.ceil(least * xp.astype(population, xp.float64)), xp.int64), 1)


def _min_weight(model: Any, total: Array) -> Array:
    xp = namespace(total)
    return xp.astype(xp.ceil(model.min_weight_fraction_leaf * xp.astype(total, xp.float64)), xp.int64)
