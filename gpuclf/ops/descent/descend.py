"""Sending rows down fitted trees."""

import math
from typing import Any, NamedTuple

from numpy import float64, int64

from gpuclf.backend import Array, Spans, helper, kernel, namespace
from gpuclf.ops.descent.packed_nodes import (
    MISSING,
    OTHERS,
    UNSEEN,
    CategoryOrders,
    PackedNodes,
    feature_of,
    first_child_of,
    is_multiway,
    missing_side_of,
    unpack_nodes,
)
from gpuclf.ops.segments import gather

_STAYS = 0  # in place of a child, since node 0 is a root
_SPAN = 256  # rows that take each step together on a CPU, so that their cache misses overlap
_PLAIN_STEPS = 4  # between two looks at which of them are done
_STUMP_NODES = 3
# The lines of scratch, which lists the rows of a span that are still on their way.
_NODES = 0
_ROWS = 1


class _Descent(NamedTuple):
    X: Array  # [G, q, d]
    table: Array  # [T] which table of X each tree takes
    roots: Array  # [T]
    nodes: PackedNodes
    orders: CategoryOrders | None  # with positions [T, slots]
    multiway: bool | None  # None if no split is, so that the step is compiled without them


def descend(
    X: Array, table: Array, roots: Array, nodes: PackedNodes, multiway: bool, orders: CategoryOrders | None = None
) -> Array:
    """``[T, q]`` int32: where each row of ``X[table[t]]``, of ``X[G, q, d]``, ends in the tree at ``roots[t]``.

    That is a leaf, or a multiway split with no branch for the row. Without ``multiway`` there must be no such split.
    With ``orders``, each tree reads a category as its position.
    """
    xp = namespace(X)
    descent = _Descent(X, table, roots, nodes, orders, multiway or None)
    if not xp.compiled:
        return _portable_descent(descent)
    trees = roots.shape[0]
    rows = X.shape[1]
    leaves = xp.empty((trees, rows), dtype=xp.int32)
    if xp.gpu_shapes:
        _descend_rows[trees, rows](descent, leaves, steps=10)
    elif multiway or orders is not None or xp.any(xp.isnan(X)):
        _descend_spans[trees, Spans(rows, _SPAN)](descent, leaves, steps=10, scratch=(2, _SPAN))
    else:
        stride = max(1, min(_PLAIN_STEPS, nodes.link.shape[0] // trees // _STUMP_NODES))  # a stump takes one step
        _descend_plain_spans[trees, Spans(rows, _SPAN)](descent, stride, leaves, steps=10, scratch=(2, _SPAN))
    return leaves


def _portable_descent(descent: _Descent) -> Array:
    xp = namespace(descent.X)
    splits = unpack_nodes(descent.nodes)
    _, rows, features = descent.X.shape
    offset = (descent.table[:, None] * rows + xp.arange(rows, dtype=xp.int64)) * features
    node = xp.broadcast_to(descent.roots[:, None], offset.shape)
    most_branches = int(xp.max(splits.n_children))
    while True:
        first = splits.first_child[node]
        multiway = splits.multiway[node]
        n_children = splits.n_children[node]
        value = xp.astype(gather(descent.X, offset + splits.feature[node]), xp.float64)
        if descent.orders is not None:
            value = _portable_positions(descent.orders, splits.feature[node], value)
        right = (value > splits.threshold[node]) | (xp.isnan(value) & ~splits.missing_left[node])
        child = xp.where((n_children > 0) & ~multiway, first + xp.astype(right, xp.int64), _STAYS)
        code = xp.where(xp.isnan(value), MISSING, value)
        for branch in range(most_branches):
            exists = multiway & (branch < n_children)
            option = xp.where(exists, first + branch, _STAYS)
            category = xp.astype(splits.category[option], xp.float64)
            takes = (category == code) | ((category == OTHERS) & (child == _STAYS))
            child = xp.where(exists & takes, option, child)
        if not bool(xp.any(child != _STAYS)):
            return xp.astype(node, xp.int32)
        node = xp.where(child != _STAYS, child, node)


def _portable_positions(orders: CategoryOrders, feature: Array, value: Array) -> Array:
    """``[T, q]``: the values, with each category's position in place of its code, or NaN if it has none."""
    xp = namespace(value)
    trees, slots = orders.positions.shape
    first = orders.first_slot[feature]
    last = orders.first_slot[feature + 1] - 1
    has_slot = (value >= 0) & (value < xp.astype(last - first, xp.float64))
    slot = xp.where(has_slot, first + xp.astype(xp.where(has_slot, value, 0.0), xp.int64), xp.maximum(last, 0))
    position = gather(orders.positions, xp.arange(trees, dtype=xp.int64)[:, None] * slots + slot)
    is_seen = (has_slot | xp.isnan(value)) & (position != UNSEEN)
    return xp.where(last < first, value, xp.where(is_seen, xp.astype(position, xp.float64), math.nan))


@helper
def _step(descent: _Descent, tree: int, table: int, row: int, node: int) -> Any:
    """The child that a row goes to, or `_STAYS`."""
    link = descent.nodes.link[node]
    feature = feature_of(link)
    value = float64(descent.X[table, row, feature])
    is_missing = value != value
    if descent.orders is not None and descent.orders.first_slot[feature] < descent.orders.first_slot[feature + 1]:
        value = float64(_position_of(descent.orders, tree, feature, value))
        is_missing = value == UNSEEN
    goes_right = int64(value > descent.nodes.threshold[node]) | (int64(is_missing) & missing_side_of(link))
    if descent.multiway is not None and is_multiway(link):
        return _branch_for(descent.nodes, node, value)
    return first_child_of(link) + goes_right


@helper
def _position_of(orders: CategoryOrders, tree: int, feature: int, code: Any) -> Any:
    first = orders.first_slot[feature]
    last = orders.first_slot[feature + 1] - 1
    if code != code:
        return int64(orders.positions[tree, last])
    if code >= 0 and code < last - first:
        return int64(orders.positions[tree, first + int64(code)])
    return int64(UNSEEN)


@helper
def _branch_for(nodes: PackedNodes, node: int, value: Any) -> Any:
    """The child of a multiway split that takes a category, or `_STAYS`."""
    code = int64(MISSING) if value != value else int64(value)
    child = first_child_of(nodes.link[node])
    last = child + nodes.n_children[node] - 1
    others = last - int64(nodes.category[last] == MISSING)  # where that branch is, if there is one
    while child < last:
        middle = (child + last) >> 1
        if nodes.category[middle] < code:
            child = middle + 1
        else:
            last = middle
    if nodes.category[child] == code:
        return child
    return others if nodes.category[others] == OTHERS else int64(_STAYS)


@helper
def _plain_step(descent: _Descent, table: int, row: int, node: int) -> Any:
    """`_step` with no missing values or categories. A leaf gives itself, since children come after their parents."""
    link = descent.nodes.link[node]
    goes_right = descent.X[table, row, feature_of(link)] > descent.nodes.threshold[node]
    return max(node, first_child_of(link) + int64(goes_right))


@kernel
def _descend_rows(tree: int, row: int, /, descent: _Descent, leaves: Array) -> None:
    """One item is one row in one tree."""
    table = descent.table[tree]
    node = descent.roots[tree]
    while descent.nodes.link[node] != 0:
        child = _step(descent, tree, table, row, node)
        if descent.multiway is not None and child == _STAYS:
            break
        node = child
    leaves[tree, row] = node


@helper
def _start_at_root(root: int, rows: range, scratch: Array) -> Any:
    """List all the rows in scratch, and count them."""
    count = rows.stop - rows.start
    for place in range(count):
        scratch[_NODES, place] = root
        scratch[_ROWS, place] = rows.start + place
    return count


@kernel
def _descend_spans(tree: int, rows: range, /, descent: _Descent, leaves: Array, scratch: Array) -> None:
    """One item is a span of rows in one tree."""
    table = descent.table[tree]
    count = _start_at_root(descent.roots[tree], rows, scratch)
    while count > 0:
        kept = 0
        for place in range(count):
            row = scratch[_ROWS, place]
            node = scratch[_NODES, place]
            child = _step(descent, tree, table, row, node)
            leaves[tree, row] = node
            scratch[_NODES, kept] = child
            scratch[_ROWS, kept] = row
            kept += 1 if child != _STAYS else 0
        count = kept


@kernel
def _descend_plain_spans(
    tree: int, rows: range, /, descent: _Descent, stride: int, leaves: Array, scratch: Array
) -> None:
    """One item is a span of rows in one tree. They take ``stride`` steps before those at leaves are dropped."""
    table = descent.table[tree]
    count = _start_at_root(descent.roots[tree], rows, scratch)
    steps = stride if first_child_of(descent.nodes.link[descent.roots[tree]]) != _STAYS else 0
    while count > 0:
        for _ in range(steps):
            for place in range(count):
                scratch[_NODES, place] = _plain_step(descent, table, scratch[_ROWS, place], scratch[_NODES, place])
        kept = 0
        for place in range(count):
            row = scratch[_ROWS, place]
            node = scratch[_NODES, place]
            leaves[tree, row] = node
            scratch[_NODES, kept] = node
            scratch[_ROWS, kept] = row
            kept += 1 if first_child_of(descent.nodes.link[node]) != _STAYS else 0
        count = kept
