"""Truncating grown trees by each candidate's stopping rules."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import or_

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.backend.kernels.teams import lane, lanes, team_max, team_min, team_sync
from gpuclf.models.tree.nodes import Nodes
from gpuclf.models.tree.pruning import prune
from gpuclf.models.tree.stopping import Stops, at_nodes, gains_too_little, is_pure_enough
from gpuclf.ops.descent.packed_nodes import PackedNodes, first_child_of
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.segments import gather, lay_end_to_end

_CPU_NODES = 1 << 15  # in one item, roughly
_GPU_ITEMS = 4096
_TEAM = 128


def truncate(nodes: Nodes, trees: int, stops: Stops, criterion: str, max_leaves: int | None) -> Array:
    """``[N, C]`` int32: for rows that reach each layered node, the first node on their way down that stops."""
    xp = namespace(nodes.tree)
    truncations = max((rule.shape[1] for rule in stops if rule is not None), default=1)
    # Nodes are the last axis at first, since array code is slow along a short one.
    reasons = []
    if stops.max_depth is not None:
        reasons.append(nodes.depth >= at_nodes(stops.max_depth, nodes.tree).T)
    if stops.min_rows is not None:
        reasons.append(nodes.size < at_nodes(stops.min_rows, nodes.tree).T)
    if max_leaves or stops.ccp_alpha is not None or not reasons:  # otherwise nothing asks whether a leaf stops
        reasons.append(nodes.is_leaf)
    stop = xp.broadcast_to(reduce(or_, reasons), (truncations, nodes.n_nodes)).T
    if max_leaves or any(rule is not None for rule in (stops.min_impurity, stops.min_decrease, stops.ccp_alpha)):
        impurity = nodes.impurity(criterion)
        risk, decrease = nodes.risk(impurity, xp.arange(trees, dtype=xp.int64))
    if stops.min_impurity is not None:
        stop = stop | is_pure_enough(impurity[:, None], at_nodes(stops.min_impurity, nodes.tree))
    if stops.min_decrease is not None:
        least = at_nodes(stops.min_decrease, nodes.tree)
        stop = stop | (gains_too_little(decrease[:, None], risk[:, None], least) & (least > 0))
    if max_leaves:
        stop = ~_best_first(nodes, trees, xp.where(stop, -math.inf, decrease[:, None]), max_leaves)
    layers = nodes.layers()
    if stops.ccp_alpha is not None:
        alpha = xp.broadcast_to(at_nodes(stops.ccp_alpha, nodes.tree), stop.shape)
        stop = prune(stop, risk, alpha, layers, nodes.parents())
    return first_stops(stop, nodes.packed, layers)


def _best_first(nodes: Nodes, trees: int, priority: Array, max_leaves: int) -> Array:
    """``[N, C]``: the nodes that binary trees split when they always take the leaf of highest priority."""
    xp = namespace(priority)
    truncations = priority.shape[1]
    column = xp.arange(truncations, dtype=xp.int64)[:, None]
    first_child = nodes.first_child
    leaves = xp.broadcast_to(xp.arange(trees, dtype=xp.int64)[:, None, None], (trees, truncations, 1))
    taken = []
    for count in range(1, max_leaves):
        priorities = gather(priority, leaves * truncations + column)
        place = xp.argmax(priorities, axis=2, keepdims=True)
        splits = xp.take_along_axis(priorities, place, axis=2) > -math.inf
        node = xp.take_along_axis(leaves, place, axis=2)
        taken.append(xp.where(splits, node * truncations + column, nodes.n_nodes * truncations))
        if not bool(xp.any(splits)):
            break
        left = xp.where(splits, first_child[node], node)
        leaves = xp.where(xp.arange(count, dtype=xp.int64) == place, left, leaves)
        leaves = xp.concat([leaves, left + xp.astype(splits, xp.int64)], axis=2)
    return xp.reshape(scatter_sum(xp.concat(taken), None, nodes.n_nodes * truncations + 1)[:-1] > 0, priority.shape)


def first_stops(stop: Array, nodes: PackedNodes, layers: Sequence[slice]) -> Array:
    """``[N, C]`` int32: the first node on the way down to each that has ``stop[N, C]``, or else the node itself.

    ``layers`` are the nodes of each depth.
    """
    xp = namespace(stop)
    count, truncations = stop.shape
    if xp.compiled:
        ends = xp.empty((count, truncations), dtype=xp.int32)
        trees = layers[0].stop
        each = count // trees
        some_trees = spans(xp, trees, cpu=-(-_CPU_NODES // each), gpu=-(-trees // _GPU_ITEMS))
        grid = (some_trees, spans(xp, truncations, cpu=16, gpu=8))
        _hand_down[grid](xp.contiguous(stop.T), nodes, ends, steps=each, lanes=_TEAM)
        return ends
    own = xp.arange(count, dtype=xp.int32)[:, None]
    parts = [xp.broadcast_to(own[layers[0], :], (layers[0].stop, truncations))]
    for layer in layers[:-1]:
        n_children = xp.astype(nodes.n_children[layer], xp.int64)
        parent, child, _ = lay_end_to_end(first_child_of(nodes.link[layer]), n_children)
        has_stopped = xp.take(stop[layer, :] | (parts[-1] != own[layer, :]), parent, axis=0)
        parts.append(xp.where(has_stopped, xp.take(parts[-1], parent, axis=0), xp.take(own, child, axis=0)))
    return xp.concat(parts)


@kernel
def _hand_down(roots: range, truncations: range, /, stop: Array, nodes: PackedNodes, ends: Array) -> None:
    """One item is a span of trees and of the lines of ``stop[C, N]``. In each layer their nodes are consecutive."""
    begin = roots.start
    end = roots.stop
    for root in range(begin + lane(), end, lanes()):
        for truncation in truncations:
            ends[root, truncation] = root
    while begin < end:
        team_sync()
        next_begin = ends.shape[0]
        next_end = 0
        for node in range(begin + lane(), end, lanes()):
            first_child = first_child_of(nodes.link[node])
            for child in range(first_child, first_child + nodes.n_children[node]):
                _inherit_ends(stop, truncations, ends, node, child)
                next_begin = min(next_begin, child)
                next_end = child + 1
        begin = team_min(next_begin)
        end = team_max(next_end)


@helper
def _inherit_ends(stop: Array, truncations: range, ends: Array, node: int, child: int) -> None:
    truncation = truncations.start
    while truncation < truncations.stop:
        end = int64(ends[node, truncation])
        ends[child, truncation] = end if stop[truncation, node] | (end != node) else child
        truncation += 1
