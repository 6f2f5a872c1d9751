"""Fitting a batch of trees: plan the work, grow and truncate them block by block, and collect the blocks."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, move, namespace, progress
from gpuclf.core.batch import Batch, Path, Status
from gpuclf.core.rules import is_integer
from gpuclf.input.sparse import make_dense
from gpuclf.models.tree.categories import order_categories
from gpuclf.models.tree.fitted import NO_WEIGHT, FittedTrees
from gpuclf.models.tree.grower.blocks import map_tree_blocks
from gpuclf.models.tree.grower.chunks import chunk_length
from gpuclf.models.tree.grower.columns import Columns
from gpuclf.models.tree.grower.criteria import SQUARES, entropy_table
from gpuclf.models.tree.grower.joining import TreeGroup, join
from gpuclf.models.tree.grower.layouts.base import Layout
from gpuclf.models.tree.grower.layouts.choice import layouts_for
from gpuclf.models.tree.grower.loop import TreeData, grow
from gpuclf.models.tree.grower.records import SplitSearch
from gpuclf.models.tree.memory import growing_bytes
from gpuclf.models.tree.nodes import Nodes, extract
from gpuclf.models.tree.settings import CRITERIA, TreeSettings
from gpuclf.models.tree.stopping import NO_LIMIT, Stops, loosest, stops_for
from gpuclf.models.tree.truncation import truncate
from gpuclf.models.tree.weights import IntegerWeights, as_integers
from gpuclf.ops.descent.packed_nodes import CategoryOrders
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.scatter import row_totals

_LARGEST_TARGET = 1e150  # float64 must hold its square


class Bags(NamedTuple):
    """The trees of each member."""

    counts: np.ndarray  # [D|1, 1, P] how many each candidate has
    draw: Callable[[Array, Array], tuple[Array, Array]]  # members and trees [T] to weights [T, n] and seeds [T]


class _FitPlan(NamedTuple):
    """What all blocks of one fit share."""

    batch: Batch
    settings: TreeSettings
    bags: Bags
    shape: tuple[int, int, int]  # D, M, and trees for each member
    layouts: tuple[type[Layout], ...]
    columns: Columns
    population: Array  # [D|1, M|1] rows of non-zero weight; 0 for a member that fails
    failure: str  # why one may

    @property
    def n_trees(self) -> int:
        return math.prod(self.shape)


class _GrownBlock(NamedTuple):
    """Some of the batch's trees."""

    group: TreeGroup
    seeds: Array  # [T]
    orders: CategoryOrders | None  # with positions [T, slots]


def one_tree_each(batch: Batch, path: Path) -> Bags:
    """A single tree for each member, with the member's own weights and seed."""
    weights = _weights_of(batch)

    def draw(member: Array, _: Array) -> tuple[Array, Array]:
        return batch.of_members(weights, member), batch.of_members(batch.seeds, member)

    return Bags(np.ones((1, 1, path.length), dtype=np.int64), draw)


def fit_trees(batch: Batch, settings: TreeSettings, bags: Bags) -> FittedTrees:
    """Each member's trees, truncated for each candidate."""
    if is_sparse(batch.X) and not batch.xp.compiled:
        batch = replace(batch, X=make_dense(batch.X, "A tree without kernels")[None, ...])
    plan = _plan_fit(batch, settings, bags)
    blocks = map_tree_blocks(
        batch.xp,
        progress.counted("trees", plan.n_trees, partial(_fit_block, plan)),
        plan.n_trees,
        tree_bytes=growing_bytes(batch, settings, plan.layouts, plan.columns.has_missing),
        tree_entries=batch.n_rows * settings.n_drawn,
        cpu_block_bytes=plan.layouts[-1].cpu_block_bytes,
    )
    return _collect(plan, blocks)


def _weights_of(batch: Batch) -> Array:
    xp = batch.xp
    return xp.ones((1, 1, batch.n_rows), dtype=xp.int64) if batch.weights is None else batch.weights


def _plan_fit(batch: Batch, settings: TreeSettings, bags: Bags) -> _FitPlan:
    xp = batch.xp
    layouts = layouts_for(batch, settings)
    columns_class = layouts[-1].columns_class
    columns = batch.once(columns_class, lambda: columns_class.of(batch.X))
    population = row_totals(_weights_of(batch) > 0)
    failure = NO_WEIGHT
    if batch.classes is None:
        sizes = _out_of_range_targets(batch)
        if size := float(xp.max(sizes)):
            failure = f"The largest target must lie between 1e-150 and 1e150 in size; got {size:g}. Rescale y."
            failure += f" In another fit: {NO_WEIGHT}" if bool(xp.any(population == 0)) else ""
            population = xp.where(sizes > 0, 0, population)
            bags = _emptied(bags, batch, sizes > 0)
    shape = (batch.n_sets, batch.n_members, int(bags.counts.max()))
    return _FitPlan(batch, settings, bags, shape, layouts, columns, population, failure)


def _out_of_range_targets(batch: Batch) -> Array:
    """``[D|1, M|1]``: the size of each member's largest target, where its square does not fit in float64; else 0."""
    xp = batch.xp
    sizes = xp.abs(batch.y) if batch.weights is None else xp.where(batch.weights > 0, xp.abs(batch.y), 0.0)
    largest = xp.max(sizes, axis=2)
    return xp.where((largest > 1 / _LARGEST_TARGET) & (largest < _LARGEST_TARGET), 0.0, largest)


def _emptied(bags: Bags, batch: Batch, failed: Array) -> Bags:
    """The bags, with no rows in those of the members that ``failed[D|1, M|1]``."""

    def draw(member: Array, tree: Array) -> tuple[Array, Array]:
        weights, seeds = bags.draw(member, tree)
        return batch.xp.where(batch.of_members(failed, member)[:, None], 0, weights), seeds

    return bags._replace(draw=draw)


def _fit_block(plan: _FitPlan, block: slice) -> _GrownBlock:
    batch = plan.batch
    settings = plan.settings
    xp = batch.xp
    _, members, trees_each = plan.shape
    tree = xp.arange(block.start, block.stop, dtype=xp.int64)
    member = tree // trees_each
    bag = tree % trees_each
    data_set = member // members
    population = batch.of_members(plan.population, member)
    given, seeds = plan.bags.draw(member, bag)
    if (needed := plan.bags.counts.max(axis=(1, 2))).min() < trees_each:
        # Each data set is refitted for its own winner. A tree that no candidate reads gets no rows, and stays a leaf.
        given = given * xp.astype(bag < move(needed, xp)[data_set], given.dtype)[:, None]
    weights = as_integers(given, population)

    first_member = block.start // trees_each
    targets = batch.of_members(batch.y, xp.arange(first_member, -(-block.stop // trees_each), dtype=xp.int64))
    data = TreeData(plan.columns, targets, member - first_member, weights, seeds, batch.n_classes)
    search = _split_search(plan, data_set, population, weights)
    orders = None
    if settings.orders_categories:
        own_targets = batch.of_members(batch.y, member)
        orders, own_columns = order_categories(batch, plan.columns, data_set, own_targets, weights.counts)
        data = data._replace(columns=own_columns)
        search = search._replace(data_set=tree - block.start)
    stops = stops_for(settings.stop_rules, data_set, population)
    while_growing = loosest(stops)
    if settings.max_leaf_nodes and while_growing.max_depth is None:
        deepest = min(settings.max_leaf_nodes - 1, NO_LIMIT)
        while_growing = while_growing._replace(max_depth=xp.full(1, deepest, dtype=xp.int32))
    nodes = grow(settings, search, plan.layouts, data, while_growing)
    return _GrownBlock(_truncated(nodes, tree.shape[0], stops, settings), seeds, orders)


def _split_search(plan: _FitPlan, data_set: Array, population: Array, weights: IntegerWeights) -> SplitSearch:
    batch = plan.batch
    settings = plan.settings
    xp = batch.xp
    criterion = CRITERIA[settings.criterion]
    regression = batch.classes is None
    in_integers = xp.zeros_like(weights.are_small) if regression else weights.are_small
    if is_integer(settings.min_samples_leaf):
        min_rows = xp.full(population.shape, min(int(settings.min_samples_leaf), NO_LIMIT), dtype=xp.int64)
    else:
        min_rows = xp.maximum(_share_of(population, settings.min_samples_leaf), 1)
    if criterion == SQUARES:
        table = xp.empty(1, dtype=xp.int64)  # which is never read
    else:
        table = entropy_table(xp, int(xp.max(xp.where(in_integers, weights.total, 0))))
    return SplitSearch(
        data_set=data_set,
        min_rows=min_rows,
        min_weight=_share_of(weights.total, settings.min_weight_fraction_leaf),
        in_integers=in_integers,
        criterion=criterion,
        table=table,
        regression=regression,
        multiway=xp.asarray(settings.multiway),
        has_multiway=any(settings.multiway),
        n_rows=batch.n_rows,
        chunk_length=chunk_length(xp, plan.n_trees, batch.n_rows),
    )


def _share_of(counts: Array, fraction: float) -> Array:
    """Rounded up."""
    xp = namespace(counts)
    if fraction == 0:
        return xp.zeros_like(counts)
    return xp.astype(xp.ceil(fraction * xp.astype(counts, xp.float64)), xp.int64)


def _truncated(nodes: Nodes, trees: int, stops: Stops, settings: TreeSettings) -> TreeGroup:
    """With the ends of every truncation; or, if there is only one, without the nodes that it leaves out."""
    needs_grown_tree = stops.min_decrease is not None or stops.ccp_alpha is not None or settings.max_leaf_nodes
    if settings.n_truncations == 1 and not needs_grown_tree:
        return TreeGroup(nodes, trees, ends=None)
    ends = truncate(nodes, trees, stops, settings.criterion, settings.max_leaf_nodes)
    if settings.n_truncations > 1:
        return TreeGroup(nodes, trees, ends)
    xp = namespace(ends)
    return TreeGroup(extract(nodes, xp.arange(trees, dtype=xp.int64), ends[:, 0]), trees, ends=None)


def _collect(plan: _FitPlan, blocks: list[_GrownBlock]) -> FittedTrees:
    xp = plan.batch.xp
    settings = plan.settings
    groups, seeds, each_order = map(list, zip(*blocks, strict=True))
    blocks.clear()  # so that `join` can free the nodes as it goes
    nodes, ends, roots = join(groups)
    orders = None
    if settings.orders_categories:
        positions = xp.concat([part.positions for part in each_order])
        orders = CategoryOrders(each_order[0].first_slot, xp.reshape(positions, (*plan.shape, -1)))
    status = xp.full((*plan.shape[:2], settings.truncation.shape[0]), int(Status.FAILED), dtype=xp.int64)
    if plan.columns.has_missing:
        gaps = plan.columns.features_with_missing()
    else:
        gaps = xp.zeros(plan.batch.n_features, dtype=xp.bool)
    return FittedTrees(
        nodes=nodes,
        roots=xp.reshape(roots, plan.shape),
        seeds=xp.reshape(xp.concat(seeds), plan.shape),
        ends=ends,
        cut=move(settings.truncation, xp),
        counts=move(plan.bags.counts, xp),
        status=xp.where(plan.population[..., None] == 0, status, int(Status.OK)),
        gaps=gaps,
        criterion=settings.criterion,
        multiway=any(settings.multiway),
        float32=bool(plan.batch.X.dtype == xp.float32),
        orders=orders,
        failure=plan.failure,
    )
