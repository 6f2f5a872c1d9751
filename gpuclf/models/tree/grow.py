"""The level loop: all nodes of one depth, in all trees of a batch, are split together."""

import math
from typing import NamedTuple

from gpuclf.backend import Array, namespace
from gpuclf.models.tree.nodes import Nodes, impurity_of, link_children
from gpuclf.models.tree.splitters import Boxes, Splitter, bounding_boxes, halve
from gpuclf.models.tree.stopping import Stops, at_nodes, gains_too_little, is_pure_enough
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.scatter import put, scatter_sum
from gpuclf.ops.trees.descend import FEATURE_SHIFT, MISSING_RIGHT, MULTIWAY, Routes
from gpuclf.ops.trees.partition import Children, is_mixed, partition, plant
from gpuclf.ops.trees.records import LOW, Level, Rows, Splits, gather, samples_of

_FIXED_POINT = 2.0**60


class Seedlings(NamedTuple):
    """T trees about to be grown."""

    targets: Array  # [T, n] class codes or float64 targets
    weights: Array  # [T, n] int64, which growing overwrites
    unit: Array  # [T] the user's weight of one count
    keys: Array  # [T]
    n_classes: int  # 0 for regression


class _Layer(NamedTuple):
    """What is kept of one depth."""

    nodes: Level
    branch: Array | None
    moments: tuple[Array, Array] | None


class _Forks(NamedTuple):
    """The nodes of one depth that were split."""

    node: Array
    splits: Splits
    n_children: Array | None  # None if all have two


def grow(seedlings: Seedlings, splitter: Splitter, stops: Stops, criterion: str, midpoint: bool) -> Nodes:
    """Grow trees until their nodes are pure or ``stops``, each ``[T|1]``, ends them."""
    xp, search = namespace(seedlings.keys), splitter.search
    regression = seedlings.n_classes == 0
    boxes: Boxes | None = None
    if midpoint:
        boxes = bounding_boxes(xp.take(search.columns.values, search.limits.data_set, axis=0), seedlings.weights > 0)
    labels = xp.zeros_like(seedlings.weights) if regression else seedlings.targets
    totals = _root_totals(labels, seedlings.weights, max(seedlings.n_classes, 1))
    rows, spare, start, size = plant(search, search.limits.data_set, labels, seedlings.weights)
    trees = xp.arange(start.shape[0], dtype=xp.int64)
    children = Children(Level(trees, seedlings.keys, start, size, totals, is_mixed(totals)))
    deepest = math.inf if stops.max_depth is None else int(xp.max(stops.max_depth))

    layers: list[_Layer] = []
    forks: list[_Forks] = []
    numbered = 0
    while True:
        depth, level, moments = len(layers), children.nodes, None
        if regression:
            rows, level, moments = _centre(rows, level, seedlings.targets)
        layers.append(_Layer(level, children.branch, moments))
        chosen = xp.nonzero(_may_split(layers[-1], depth, stops, criterion, totals[:, -1]))[0]
        if chosen.shape[0] == 0:
            break
        nodes, boxes = level.select(chosen), boxes and boxes.select(chosen)
        splits, found = splitter.split(rows, nodes, boxes)
        if found.shape[0] == 0:
            break
        if found.shape[0] < chosen.shape[0]:
            chosen, nodes, splits = chosen[found], nodes.select(found), splits.select(found)
            boxes = boxes and boxes.select(found)
        final = depth + 1 == deepest and not regression
        multiway = splitter.categorical is not None
        rows, spare, children = partition(search, rows, spare, nodes, splits, multiway=multiway, final=final)
        n_children = scatter_sum(children.parent, None, chosen.shape[0]) if multiway else None
        forks.append(_Forks(chosen + numbered, splits, n_children))
        numbered += level.size.shape[0]
        boxes = boxes and halve(boxes, splits, children)
    return _assemble(layers, forks, seedlings.unit, midpoint)


def _root_totals(labels: Array, weights: Array, n_labels: int) -> Array:
    xp = namespace(weights)
    trees = weights.shape[0]
    slots = labels + xp.arange(0, trees * n_labels, n_labels, dtype=xp.int64)[:, None]
    amounts = xp.reshape(scatter_sum(slots, weights, trees * n_labels), (trees, n_labels))
    return xp.concat([amounts, xp.sum(amounts, axis=1, keepdims=True)], axis=1)


def _fractions(totals: Array) -> Array:
    xp = namespace(totals)
    amounts = xp.astype(xp.contiguous(totals.T), xp.float64)  # a long last axis is far quicker
    return xp.contiguous((amounts[:-1, :] / xp.maximum(amounts[-1, :], 1.0)).T)


def _may_split(layer: _Layer, depth: int, stops: Stops, criterion: str, root_weight: Array) -> Array:
    level = layer.nodes
    xp, may = namespace(level.size), level.mixed
    if stops.max_depth is not None:
        may = may & (depth < at_nodes(stops.max_depth, level.tree))
    if stops.min_rows is not None:
        may = may & (level.size >= at_nodes(stops.min_rows, level.tree))
    if stops.min_impurity is None and stops.min_decrease is None:
        return may
    impurity = impurity_of(_fractions(level.totals), criterion) if layer.moments is None else layer.moments[1]
    if stops.min_impurity is not None:
        may = may & ~is_pure_enough(impurity, at_nodes(stops.min_impurity, level.tree))
    if stops.min_decrease is not None:  # a split takes off at most the node's whole risk
        share = safe_divide(xp.astype(level.totals[:, -1], xp.float64), xp.astype(root_weight[level.tree], xp.float64))
        may = may & ~gains_too_little(share * impurity, share * impurity, at_nodes(stops.min_decrease, level.tree))
    return may


def _centre(rows: Rows, level: Level, targets: Array) -> tuple[Rows, Level, tuple[Array, Array]]:
    """Each node's mean and variance, with its samples' weighted residuals as their amounts.

    Residuals are taken and scaled afresh in every node, so an outlier costs no precision once it is split off.
    """
    xp = namespace(targets)
    count = level.size.shape[0]
    owner, samples, start = samples_of(rows, level)
    if owner.shape[0] == 0:
        return rows, level, (xp.zeros(count, dtype=xp.float64),) * 2
    y = gather(targets, (level.tree * targets.shape[1])[owner] + (rows.tags[samples] & LOW))
    weight = level.totals[:, -1]
    share = xp.astype(rows.weights[samples], xp.float64) / xp.astype(weight, xp.float64)[owner]
    origin = y[xp.minimum(start, y.shape[0] - 1)]
    shifted = y - origin[owner]
    shift = scatter_sum(owner, share * shifted, count)
    residual = shifted - shift[owner]
    variance = scatter_sum(owner, share * residual**2, count)
    spread = scatter_sum(owner, share * xp.abs(residual), count)
    amounts = xp.astype(xp.round(safe_divide(share * residual, spread[owner]) * _FIXED_POINT), xp.int64)
    totals = xp.stack([scatter_sum(owner, amounts, count), weight], axis=1)
    rows = rows._replace(amounts=put(rows.weights, samples, amounts))
    return rows, level._replace(totals=totals, mixed=spread > 0), (origin + shift, variance)


def _assemble(layers: list[_Layer], forks: list[_Forks], unit: Array, may_be_empty: bool) -> Nodes:
    xp = namespace(unit)
    tree = xp.concat([layer.nodes.tree for layer in layers])
    size = xp.astype(xp.concat([layer.nodes.size for layer in layers]), xp.int32)
    totals = xp.concat([layer.nodes.totals for layer in layers])
    count, roots = tree.shape[0], unit.shape[0]
    widths = xp.asarray([layer.nodes.size.shape[0] for layer in layers[:-1]], dtype=xp.int64)
    depth = xp.cumulative_sum(scatter_sum(xp.cumulative_sum(widths), None, count), dtype=xp.int32)
    routes = _routes(forks, count, roots, [layer.branch for layer in layers[1:]], unit)

    variance = None
    if layers[0].moments is None:
        value = _fractions(totals)
    else:
        mean, variance = (xp.concat(parts) for parts in zip(*(layer.moments or () for layer in layers), strict=True))
        value = mean[:, None]
    weight = xp.astype(totals[:, -1], xp.float64) * (unit if roots == 1 else unit[tree])
    nodes = Nodes(routes, xp.astype(tree, xp.int32), depth, size, weight, value, variance)
    if may_be_empty:  # an empty leaf predicts as its parent does
        source = xp.where(size == 0, nodes.parents(), xp.arange(count, dtype=xp.int64))
        nodes = nodes._replace(value=xp.take(value, source, axis=0))
    return nodes


def _routes(forks: list[_Forks], count: int, roots: int, branches: list[Array | None], like: Array) -> Routes:
    xp = namespace(like)
    link, n_children = xp.zeros(count, dtype=xp.int64), xp.zeros(count, dtype=xp.int32)
    threshold, category = xp.full(count, math.nan, dtype=xp.float64), xp.zeros(count, dtype=xp.int32)
    if not forks:
        return Routes(link, threshold, n_children, category)
    node = xp.concat([fork.node for fork in forks])
    cuts = xp.concat([fork.splits.threshold for fork in forks])
    flags = xp.astype(~xp.concat([fork.splits.missing_left for fork in forks]), xp.int64) * MISSING_RIGHT
    if forks[0].n_children is None:
        fans = xp.full(node.shape, 2, dtype=xp.int32)
    else:
        fans = xp.astype(xp.concat([fork.n_children for fork in forks]), xp.int32)
        flags = xp.where(xp.isnan(cuts), MULTIWAY, flags)
        category = xp.concat([category[:roots], xp.astype(xp.concat(branches), xp.int32)])
    links = link_children(xp.concat([fork.splits.feature for fork in forks]) << FEATURE_SHIFT | flags, fans, roots)
    return Routes(put(link, node, links), put(threshold, node, cuts), put(n_children, node, fans), category)
