"""Binary splits of categories: each tree puts them in order, and then splits that order as it would numbers.

With two classes or a numeric target, the best division of categories into two sets is a split in the order of their
mean targets (Breiman et al., 1984). But an order that is fitted to the targets makes even a useless column look useful,
the more so the more categories it has. So among many categories, one is placed by its mean only if that mean holds more
signal than noise. The others keep their sorted order, which says nothing about the targets.

Beside the usual axes, c counts the categorical features and L the slots of the widest: its categories, then missing.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, kernel, move, namespace, spans
from gpuclf.backend.kernels.primitives import atomic_add
from gpuclf.core.batch import Batch
from gpuclf.models.tree.grower.columns import Columns
from gpuclf.models.tree.grower.own_categories import OwnCategories
from gpuclf.models.tree.weights import FIXED_POINT_BITS
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.descent.packed_nodes import UNSEEN, CategoryOrders
from gpuclf.ops.fixed_point import to_fixed_point
from gpuclf.ops.scatter import scatter_sum

# So few categories are always placed by their means: that fits noise about as much as choosing a threshold does.
_FEW_CATEGORIES = 8
_SCALE = 2.0**FIXED_POINT_BITS  # shares are summed as integers, so that every device finds the same order
_KEY_BITS = 36  # of a mean that count in the order, so that means which differ by rounding tie
_LAST = 2**63 - 1


class _Targets(NamedTuple):
    """The rows of T trees. Each adds its amount to the mean of its label, in its category of each feature."""

    slots: Array  # [D, c, n]
    data_set: Array  # [T]
    labels: Array  # [T, n] class codes; 0 in regression
    amounts: Array | None  # [T, n] in regression the target, scaled to lie between 0 and 1. None is all ones
    shape: tuple[int, int, int, int]  # T, c, L, K


class _Means(NamedTuple):
    share: Array  # [T, c, L] of the tree's weight
    overall: Array  # [T, c, 1, K] the tree's class shares, or its mean target
    excess: Array  # [T, c, L, K] each category's own, less the tree's


def order_categories(
    batch: Batch, columns: Columns, data_set: Array, targets: Array, weights: Array
) -> tuple[CategoryOrders, Columns]:
    """The orders of trees with ``targets`` and integer ``weights``, both ``[T, n]``, and the columns of each tree.

    Those are the columns of its ``data_set[T]``, with each category's position in place of its code.
    """
    xp = batch.xp
    counts = np.asarray(batch.categories)
    features = np.flatnonzero(counts)
    trees = weights.shape[0]
    width = int(counts.max()) + 1
    slots, sizes = batch.once(order_categories, lambda: _slots_of(batch.X, features, width))
    shape = (trees, len(features), width, batch.n_classes)
    if batch.classes is None:
        rows = _Targets(slots, data_set, xp.zeros_like(weights), _scaled(targets, weights > 0), shape)
    else:
        rows = _Targets(slots, data_set, targets, None, shape)
    positions = _category_positions(rows, weights)

    own = columns.for_trees(data_set, OwnCategories(features, slots, sizes, positions))
    in_use = (np.arange(width) < counts[features, None]) | (np.arange(width) == width - 1)
    positions = xp.take(xp.reshape(positions, (trees, -1)), move(np.flatnonzero(in_use), xp), axis=1)
    first_slot = np.cumsum([0, *(counts + (counts > 0))], dtype=np.int64)
    return CategoryOrders(move(first_slot, xp), xp.astype(positions, xp.int32)), own


def _slots_of(X: Array, features: np.ndarray, width: int) -> tuple[Array, Array]:
    """Each row's slot, ``[D, c, n]``, and the rows in each slot, ``[D, c, L]``."""
    xp = namespace(X)
    codes = xp.contiguous(xp.permute_dims(xp.take(X, move(features, xp), axis=2), (0, 2, 1)))
    slots = xp.astype(xp.where(codes >= 0, codes, width - 1), xp.int64)
    sets, count, _ = slots.shape
    cells = slots + width * xp.reshape(xp.arange(sets * count, dtype=xp.int64), (sets, count, 1))
    return slots, xp.reshape(scatter_sum(cells, None, sets * count * width), (sets, count, width))


def _tally(rows: _Targets, values: Array) -> Array:
    """``[T, c, L, K]``: the sums of the integers ``values[T, n]`` in each slot and label."""
    xp = namespace(values)
    trees, count, width, labels = rows.shape
    if not xp.compiled:
        cells = width * xp.reshape(xp.arange(trees * count, dtype=xp.int64), (trees, count, 1))
        cells = (cells + xp.take(rows.slots, rows.data_set, axis=0)) * labels + rows.labels[:, None, :]
        return xp.reshape(scatter_sum(cells, values[:, None, :], math.prod(rows.shape)), rows.shape)
    sums = xp.zeros((trees * count, width * labels), dtype=xp.int64)
    some_rows = spans(xp, values.shape[1], cpu=values.shape[1])
    _add_to_slots[trees, count, some_rows](
        rows.slots, rows.data_set, rows.labels, labels, values, some_rows.n_spans > 1, sums
    )
    return xp.reshape(sums, rows.shape)


@kernel
def _add_to_slots(
    tree: int,
    feature: int,
    span: range,
    /,
    slots: Array,
    data_set: Array,
    labels: Array,
    n_labels: int,
    values: Array,
    shares_sums: bool,
    sums: Array,
) -> None:
    """One item is a span of one tree's rows in one feature."""
    line = tree * slots.shape[1] + feature
    own = data_set[tree]
    for row in span:
        cell = slots[own, feature, row] * n_labels + labels[tree, row]
        if shares_sums:
            atomic_add(sums, line, cell, values[tree, row])
        else:
            sums[line, cell] += values[tree, row]


def _category_positions(rows: _Targets, weights: Array) -> Array:
    """``[T, c, L]``: each category's position among those that the tree has, or `UNSEEN`."""
    xp = namespace(weights)
    present = xp.astype(weights > 0, xp.int64)
    size = xp.sum(_tally(rows, present), axis=3)
    seen = xp.count_nonzero(size, axis=2, keepdims=True)
    # If categories explain the share R² of the variance, the mean of m rows has about (m - 1) R² of signal to 1 of
    # noise. Rows count once each here, since a row that weighs more, or was drawn twice, is no more evidence.
    is_reliable = xp.astype(size - 1, xp.float64) * _adjusted_r2(rows, present, seen) > 1
    keys = _sort_keys(_category_means(rows, weights), is_reliable | (seen <= _FEW_CATEGORIES))
    order = xp.argsort(xp.where(size > 0, keys, _LAST), axis=2, stable=True)
    return xp.where(size > 0, xp.argsort(order, axis=2), UNSEEN)


def _sort_keys(means: _Means, is_placed: Array) -> Array:
    """``[T, c, L]`` integers. A category that is not placed by its mean counts as average.

    Categories are grouped by the class that they favour most. The first class's go from the strongest to the weakest
    and the others' the other way, so that two classes give the order of the second's share.
    """
    xp = namespace(is_placed)
    excess = xp.where(is_placed[..., None], xp.astype(xp.round(means.excess * 2.0**_KEY_BITS), xp.int64), 0)
    if excess.shape[3] == 1:
        return excess[..., 0]
    first_class = xp.argmax(xp.astype(means.overall > 0, xp.int8), axis=3)  # of those that the tree has
    favoured = xp.argmax(excess, axis=3)
    strength = xp.max(excess, axis=3)
    key = xp.where(favoured == first_class, -strength, (favoured << (_KEY_BITS + 1)) + strength)
    return xp.where(strength > 0, key, 0)


def _adjusted_r2(rows: _Targets, present: Array, seen: Array) -> Array:
    """``[T, c, 1]``: the share of the targets' variance that ``seen`` categories explain, beyond what chance would."""
    xp = namespace(present)
    means = _category_means(rows, present)
    count = xp.astype(xp.sum(present, axis=1), xp.float64)[:, None, None]
    squares = xp.astype(present, xp.float64) * (1.0 if rows.amounts is None else rows.amounts**2)
    squares = safe_divide(squares[:, None, :], count)
    variance = _sum_shares(squares, axis=2) - _sum_shares(means.overall**2, axis=(2, 3))
    explained = _sum_shares(means.share[..., None] * means.excess**2, axis=(2, 3))
    unexplained = xp.maximum(1 - safe_divide(explained, variance), 0.0)
    return 1 - unexplained[..., None] * safe_divide(count - 1, count - xp.astype(seen, xp.float64))


def _category_means(rows: _Targets, weights: Array) -> _Means:
    xp = namespace(weights)
    total = xp.astype(xp.sum(weights, axis=1, keepdims=True), xp.float64)
    shares = safe_divide(xp.astype(weights, xp.float64), total)
    amount = _tally(rows, to_fixed_point(shares, _SCALE))
    weight = xp.astype(xp.sum(amount, axis=3), xp.float64)
    if rows.amounts is not None:
        amount = _tally(rows, to_fixed_point(shares * rows.amounts, _SCALE))
    overall = xp.astype(xp.sum(amount, axis=2, keepdims=True), xp.float64) / _SCALE
    return _Means(weight / _SCALE, overall, safe_divide(xp.astype(amount, xp.float64), weight[..., None]) - overall)


def _sum_shares(shares: Array, axis: int | tuple[int, ...]) -> Array:
    """A sum of at most about 1 that is the same in any order."""
    xp = namespace(shares)
    return xp.astype(xp.sum(to_fixed_point(shares, _SCALE), axis=axis), xp.float64) / _SCALE


def _scaled(targets: Array, present: Array) -> Array:
    """``[T, n]``: from 0 at each tree's least target to 1 at its greatest, and 0 for absent rows."""
    xp = namespace(targets)
    least = xp.min(xp.where(present, targets, math.inf), axis=1, keepdims=True)
    above = xp.where(present, targets - least, 0.0)
    return safe_divide(above, xp.max(above, axis=1, keepdims=True))
