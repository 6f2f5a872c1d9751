"""Stopping rules and pruning. One tree grown under the loosest rules is cut to give each candidate's tree."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuclf.backend import Array, move, namespace
from gpuclf.core.batch import Path
from gpuclf.core.rules import is_integer
from gpuclf.models.tree.nodes import Nodes
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.trees.records import gather

PATH_PARAMS = frozenset({"max_depth", "min_samples_split", "min_impurity", "min_impurity_decrease", "ccp_alpha"})

# Impurities pass through logarithms, whose last bits differ between devices.
_SLACK = 1e-12
_NO_DEPTH_LIMIT = 2**31 - 1


class Stops(NamedTuple):
    """The rules of C cuts, each ``[T|1, C]``, or None where a rule never applies."""

    max_depth: Array | None
    min_rows: Array | None  # to split
    min_impurity: Array | None
    min_decrease: Array | None
    ccp_alpha: Array | None


def _rule_row(model: Any) -> tuple[float, ...]:
    split = model.min_samples_split
    count, share = (split, 0) if is_integer(split) else (2, split)
    depth = min(model.max_depth or _NO_DEPTH_LIMIT, _NO_DEPTH_LIMIT)
    return depth, count, share, model.min_impurity, model.min_impurity_decrease, model.ccp_alpha


def distinct_cuts(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The path's different stopping rules ``[D|1, C, 6]``, and which of them each candidate has, ``[P]``."""
    table = path.table(_rule_row)[:, 0]
    if path.length == 1:
        return table, np.zeros(1, dtype=np.int64)
    table, cut = np.unique(table, axis=1, return_inverse=True)
    return table, cut.reshape(-1)


def stops_for(table: np.ndarray, data_set: Array, population: Array) -> Stops:
    """Rules from `distinct_cuts` for trees ``[T]``, whose fractions are of ``population`` rows."""
    xp = namespace(data_set)
    used = (table != (_NO_DEPTH_LIMIT, 2, 0, 0, 0, 0)).any(axis=(0, 1)).tolist()
    if not any(used):
        return Stops(None, None, None, None, None)
    rules = move(table, xp)
    if table.shape[0] > 1:
        rules = xp.take(rules, data_set, axis=0)
    depth, rows, share, *rest = (rules[:, :, column] if is_used else None for column, is_used in enumerate(used))
    if share is not None:
        rows = xp.maximum(rules[:, :, 1], xp.ceil(share * xp.astype(population, xp.float64)[:, None]))
    depth, rows = (
        None if rule is None else xp.astype(xp.minimum(rule, 2.0**31 - 1), xp.int32) for rule in (depth, rows)
    )
    return Stops(depth, rows, *rest)


def loosest(stops: Stops) -> Stops:
    """Rules, each ``[T|1]``, that stop a node only if every cut does."""

    def over_cuts(rule: Array | None, reduction: str) -> Array | None:
        return None if rule is None else getattr(namespace(rule), reduction)(rule, axis=1)

    return Stops(over_cuts(stops.max_depth, "max"), *(over_cuts(rule, "min") for rule in stops[1:]))


def at_nodes(rule: Array, tree: Array) -> Array:
    return rule if rule.shape[0] == 1 else namespace(rule).take(rule, tree, axis=0)


def is_pure_enough(impurity: Array, min_impurity: Array) -> Array:
    return (impurity <= min_impurity * (1 + _SLACK)) & (min_impurity > 0)


def gains_too_little(decrease: Array, risk: Array, min_decrease: Array) -> Array:
    return decrease + _SLACK * risk < min_decrease


def cut(nodes: Nodes, trees: int, stops: Stops, criterion: str, max_leaves: int | None) -> Array:
    """``[N, C]`` int32: for rows that reach each layered node, the first node on their way down that stops."""
    xp = namespace(nodes.tree)
    cuts = max((rule.shape[1] for rule in stops if rule is not None), default=1)
    stop = xp.broadcast_to((nodes.routes.link == 0)[:, None], (nodes.n_nodes, cuts))
    if stops.max_depth is not None:
        stop = stop | (nodes.depth[:, None] >= at_nodes(stops.max_depth, nodes.tree))
    if stops.min_rows is not None:
        stop = stop | (nodes.size[:, None] < at_nodes(stops.min_rows, nodes.tree))
    if max_leaves or any(rule is not None for rule in stops[2:]):
        impurity = nodes.impurity(criterion)
        risk, decrease = nodes.risk(impurity, xp.arange(trees, dtype=xp.int64))
    if stops.min_impurity is not None:
        stop = stop | is_pure_enough(impurity[:, None], at_nodes(stops.min_impurity, nodes.tree))
    if stops.min_decrease is not None:
        least = at_nodes(stops.min_decrease, nodes.tree)
        stop = stop | (gains_too_little(decrease[:, None], risk[:, None], least) & (least > 0))
    if max_leaves:
        stop = ~_best_first(nodes, trees, xp.where(stop, -math.inf, decrease[:, None]), max_leaves)
    layers, parents = nodes.layers(), nodes.parents()
    if stops.ccp_alpha is not None:
        alpha = xp.broadcast_to(at_nodes(stops.ccp_alpha, nodes.tree), stop.shape)
        stop = _prune(stop, risk, alpha, layers, parents)

    # Below a node that stops, `stopped` holds its number; elsewhere it holds -1.
    own = xp.arange(nodes.n_nodes, dtype=xp.int32)[:, None]
    stopped = [xp.where(stop[layers[0], :], own[layers[0], :], -1)]
    for above, layer in pairwise(layers):
        inherited = xp.take(stopped[-1], parents[layer] - above.start, axis=0)
        stopped.append(xp.where(stop[layer, :] & (inherited < 0), own[layer, :], inherited))
    ends = xp.concat(stopped)
    return xp.where(ends < 0, own, ends)


def _best_first(nodes: Nodes, trees: int, priority: Array, max_leaves: int) -> Array:
    """``[N, C]``: the nodes that binary trees split when they always take the leaf of highest priority."""
    xp = namespace(priority)
    cuts = priority.shape[1]
    column = xp.arange(cuts, dtype=xp.int64)[:, None]
    first_child = nodes.first_child
    leaves = xp.broadcast_to(xp.arange(trees, dtype=xp.int64)[:, None, None], (trees, cuts, 1))
    taken = []
    for count in range(1, max_leaves):
        offers = gather(priority, leaves * cuts + column)
        place = xp.argmax(offers, axis=2, keepdims=True)
        splits = xp.take_along_axis(offers, place, axis=2) > -math.inf
        node = xp.take_along_axis(leaves, place, axis=2)
        taken.append(xp.where(splits, node * cuts + column, nodes.n_nodes * cuts))
        if not bool(xp.any(splits)):
            break
        left = xp.where(splits, first_child[node], node)
        leaves = xp.where(xp.arange(count, dtype=xp.int64) == place, left, leaves)
        leaves = xp.concat([leaves, left + xp.astype(splits, xp.int64)], axis=2)
    return xp.reshape(scatter_sum(xp.concat(taken), None, nodes.n_nodes * cuts + 1)[:-1] > 0, priority.shape)


def _prune(stop: Array, risk: Array, alpha: Array, layers: list[slice], parents: Array) -> Array:
    """Also stop wherever a leaf costs no more than the best subtree, at ``alpha`` for each leaf."""
    xp = namespace(risk)
    cuts = stop.shape[1]
    below = xp.zeros((layers[-1].stop - layers[-1].start, cuts), dtype=xp.float64)
    pruned = []
    for layer, above in zip(reversed(layers), [*reversed(layers[:-1]), layers[0]], strict=True):
        as_leaf = risk[layer, None] + alpha[layer, :]
        pruned.append(stop[layer, :] | ((as_leaf <= below * (1 + _SLACK)) & (alpha[layer, :] > 0)))
        place = (parents[layer, None] - above.start) * cuts + xp.arange(cuts, dtype=xp.int64)
        below = scatter_sum(place, xp.where(pruned[-1], as_leaf, below), (above.stop - above.start) * cuts)
        below = xp.reshape(below, (-1, cuts))
    return xp.concat(pruned[::-1])


def pruning_path(nodes: Nodes, criterion: str) -> tuple[Array, Array]:
    """The alphas at which one tree loses a branch, from 0, and its leaves' total risk after each.

    A node's own alpha is the risk that its branch saves per extra leaf, counting only the splits that
    outlast that alpha. Newton's method finds it exactly, for all nodes of a depth at once.
    """
    xp = namespace(nodes.tree)
    risk, decrease = nodes.risk(nodes.impurity(criterion), xp.zeros(1, dtype=xp.int64))
    decrease = xp.maximum(decrease, 0.0)
    extra = xp.astype(xp.maximum(nodes.routes.n_children - 1, 0), xp.float64)
    parents = nodes.parents()
    # For each node below the current depth: its ancestor there, and the least alpha on its way up.
    ancestor, lasts, own = xp.zeros(0, dtype=xp.int64), risk[:0], risk[:0]
    for layer in reversed(nodes.layers()):
        count, deeper = layer.stop - layer.start, slice(layer.stop, nodes.n_nodes)
        ancestor = parents[ancestor]
        place = ancestor - layer.start
        alpha = decrease[layer] / xp.maximum(extra[layer], 1.0)
        while True:
            kept = lasts > alpha[place]
            saved = decrease[layer] + scatter_sum(place, xp.where(kept, decrease[deeper], 0.0), count)
            leaves = extra[layer] + scatter_sum(place, xp.where(kept, extra[deeper], 0.0), count)
            previous, alpha = alpha, xp.maximum(alpha, saved / xp.maximum(leaves, 1.0))
            if bool(xp.all(alpha <= previous * (1 + _SLACK))):
                break
        lasts = xp.concat([alpha, xp.minimum(lasts, alpha[place])])
        own = xp.concat([alpha, own])
        ancestor = xp.concat([xp.arange(layer.start, layer.stop, dtype=xp.int64), ancestor])
    # Splits go in order of `lasts`. Those that go by their own alpha, not an ancestor's, make a step.
    leads = (extra > 0) & ((own < lasts[parents] * (1 - _SLACK)) | (nodes.depth == 0))
    alphas = xp.concat([xp.zeros(1, dtype=xp.float64), xp.sort(own[xp.nonzero(leads)[0]])])
    order = xp.argsort(lasts)
    lost = xp.cumulative_sum(decrease[order], include_initial=True)
    base = xp.sum(xp.where(nodes.routes.link == 0, risk, 0.0))
    return alphas, base + lost[xp.searchsorted(lasts[order], alphas * (1 + _SLACK), side="right")]
