"""The level loop: all nodes of one depth, in all trees of a block, are picked, split and pushed together."""

import math
from itertools import count
from typing import NamedTuple

from gpuclf.backend import Array, batch_size, namespace, slices
from gpuclf.models.tree.grower.columns import Columns
from gpuclf.models.tree.grower.drawing import shuffle_features
from gpuclf.models.tree.grower.joining import concat_records
from gpuclf.models.tree.grower.layouts.base import Layout
from gpuclf.models.tree.grower.picking import Picker
from gpuclf.models.tree.grower.records import NO_FEATURE, Level, PickedNodes, Splits, SplitSearch
from gpuclf.models.tree.grower.residuals import NodeTargets, centre_targets
from gpuclf.models.tree.grower.roots import TreeRows
from gpuclf.models.tree.grower.storing import GrownLevel, store_levels
from gpuclf.models.tree.nodes import Nodes, class_fractions, impurity_of
from gpuclf.models.tree.settings import TreeSettings
from gpuclf.models.tree.splitters import Splitter
from gpuclf.models.tree.splitters.multiway import prefer_multiway
from gpuclf.models.tree.stopping import Stops, at_nodes, gains_too_little, is_pure_enough
from gpuclf.models.tree.weights import IntegerWeights
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.scatter import put

_DRAW_BYTES = 128  # for each feature that a node draws: its share of the shuffle, and the split that it offers
_FEW_DRAWS = 1 << 20  # which fit in any budget


class TreeData(NamedTuple):
    """What T trees are fitted on."""

    columns: Columns
    targets: Array  # [G, n] class codes or float64 targets
    member: Array  # [T] each tree's line of the targets
    weights: IntegerWeights  # whose counts growing overwrites
    seeds: Array  # [T]
    n_classes: int  # 1 for regression


def grow(
    settings: TreeSettings, search: SplitSearch, layouts: tuple[type[Layout], ...], data: TreeData, stops: Stops
) -> Nodes:
    """Grow trees until their nodes are pure or ``stops``, each ``[T|1]``, ends them."""
    deepest = math.inf if stops.max_depth is None else int(namespace(data.seeds).max(stops.max_depth))
    splitter = settings.splitter.for_roots(search, data.columns, data.weights.counts)
    layout, level = _start(search, layouts, data)
    picker = Picker(namespace(data.seeds), layout.search.chunk_length, stops.max_depth, stops.min_rows)
    grown: list[GrownLevel] = []
    for depth in count():
        targets = None
        if search.regression:
            level, targets = centre_targets(layout, level, data.targets, data.member)
        if depth == deepest:
            break

        # Pick
        level = _without_pure_enough(level, targets, stops, settings.criterion, data.weights.total)
        nodes = picker.pick(level, depth)
        if nodes.n_nodes == 0:
            break

        # Split
        splitter = splitter.for_nodes(nodes.place)
        splits = _find_splits(splitter, layout, nodes, settings.n_drawn)

        # Push. In regression, even the last level reads its samples, for the leaves' means.
        children = layout.partition(nodes, splits, final=depth + 1 == deepest and not search.regression)
        grown.append(GrownLevel.of(level, targets, nodes, splits, children))
        splitter = splitter.for_children(search, splits, children)
        level = children.level
    grown.append(GrownLevel.of_leaves(level, targets))
    del layout, picker, nodes  # the largest arrays, which need not add to the peak
    return splitter.finish(store_levels(search, grown, data.weights.unit))


def _start(search: SplitSearch, layouts: tuple[type[Layout], ...], data: TreeData) -> tuple[Layout, Level]:
    """The roots, in the first of the layouts that accepts the trees."""
    xp = namespace(data.seeds)
    labels = xp.zeros(data.targets.shape, dtype=xp.int64) if search.regression else data.targets
    rows = TreeRows(labels, data.member, data.weights.counts, data.seeds, data.n_classes)
    kind = next(kind for kind in layouts if kind.accepts(search, data.columns, rows, data.weights.total))
    return kind.roots(search, data.columns, rows)


def _without_pure_enough(
    level: Level, targets: NodeTargets | None, stops: Stops, criterion: str, root_weight: Array
) -> Level:
    """The level, in which a node that the limits on impurity stop no longer counts as mixed."""
    if stops.min_impurity is None and stops.min_decrease is None:
        return level
    xp = namespace(level.size)
    mixed = level.mixed
    impurity = impurity_of(class_fractions(level.totals), criterion) if targets is None else targets.variance
    if stops.min_impurity is not None:
        mixed = mixed & ~is_pure_enough(impurity, at_nodes(stops.min_impurity, level.tree))
    if stops.min_decrease is not None:
        share = safe_divide(xp.astype(level.totals[:, -1], xp.float64), xp.astype(root_weight[level.tree], xp.float64))
        risk = share * impurity  # which is the most that a split can take off
        mixed = mixed & ~gains_too_little(risk, risk, at_nodes(stops.min_decrease, level.tree))
    return level._replace(mixed=mixed)


def _find_splits(splitter: Splitter, layout: Layout, nodes: PickedNodes, n_drawn: int) -> Splits:
    """Each node's split, if it has one.

    A node that finds none among its drawn features tries twice as many more, until none are left.
    """
    xp = namespace(nodes.key)
    features = layout.search.n_features
    tried = n_drawn
    splits = _draw_and_split(splitter, layout, nodes, slice(0, tried))
    while tried < features and (failed := xp.nonzero(splits.feature == NO_FEATURE)[0]).shape[0]:
        wanted = min(3 * tried, features)
        again = _draw_and_split(splitter.for_nodes(failed), layout, nodes.subset(failed), slice(tried, wanted))
        splits = Splits(*(put(old, failed, new) for old, new in zip(splits, again, strict=True)))
        tried = wanted
    return splits


def _draw_and_split(splitter: Splitter, layout: Layout, nodes: PickedNodes, slots: slice) -> Splits:
    """Among some slots of each node's order of the features. Very many are drawn for a few nodes at a time."""
    xp = namespace(nodes.key)
    draws = nodes.n_nodes * slots.stop
    if nodes.n_nodes > 1 and draws > _FEW_DRAWS and nodes.n_nodes > (most := batch_size(xp, _DRAW_BYTES * slots.stop)):
        groups = (xp.arange(group.start, group.stop, dtype=xp.int64) for group in slices(nodes.n_nodes, most))
        return concat_records([_draw_and_split(splitter.for_nodes(g), layout, nodes.subset(g), slots) for g in groups])
    drawn = shuffle_features(nodes.key, layout.search.n_features, slots.stop)
    return _split_among(splitter, layout, nodes, xp.contiguous(drawn[:, slots]) if slots.start else drawn)


def _split_among(splitter: Splitter, layout: Layout, nodes: PickedNodes, drawn: Array) -> Splits:
    if not layout.search.has_multiway:
        return splitter.propose(layout, nodes, drawn)
    numeric = namespace(drawn).where(layout.search.multiway[drawn], NO_FEATURE, drawn)
    return prefer_multiway(layout, nodes, drawn, splitter.propose(layout, nodes, numeric))
