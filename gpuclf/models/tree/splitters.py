"""Choosing each node's split: the best threshold, the middle of its box, or a branch per category."""

import math
from typing import NamedTuple

from gpuclf.backend import Array, namespace
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.scatter import put, scatter_sum, sum_runs
from gpuclf.ops.trees.criteria import GAIN_RATIO, SQUARES, branch_scores, entropy_terms, split_information
from gpuclf.ops.trees.ordering import order_rows, shuffle_features
from gpuclf.ops.trees.partition import Children, total_by_node
from gpuclf.ops.trees.records import LOW, MISSING, Level, Rows, Splits, read_column, samples_of
from gpuclf.ops.trees.splits import Search, best_splits, prefer


class Boxes(NamedTuple):
    """The boxes that midpoint nodes own, each field ``[N, d]``."""

    low: Array
    high: Array
    cuts: Array  # how often each axis was cut on the way here

    def select(self, index: Array) -> "Boxes":
        return Boxes(*(namespace(index).take(field, index, axis=0) for field in self))


def bounding_boxes(values: Array, present: Array) -> Boxes:
    """Roots' boxes, from ``values[T, d, n]`` and ``present[T, n]``."""
    xp = namespace(values)
    values = xp.astype(values, xp.float64, copy=False)
    known = present[:, None, :] & ~xp.isnan(values)
    low = xp.min(xp.where(known, values, math.inf), axis=2)
    high = xp.max(xp.where(known, values, -math.inf), axis=2)
    return Boxes(xp.where(low > high, 0.0, low), xp.where(low > high, 0.0, high), xp.zeros(low.shape, dtype=xp.int64))


def halve(boxes: Boxes, splits: Splits, children: Children) -> Boxes:
    """The children's boxes."""
    xp = namespace(splits.feature)
    each = xp.arange(children.nodes.size.shape[0], dtype=xp.int64)
    parent, branch = children[1:] if children.parent is not None else (each >> 1, each & 1)
    assert branch is not None
    low, high, cuts = boxes.select(parent)
    threshold = splits.threshold[parent][:, None]
    axis = (splits.feature[parent][:, None] == xp.arange(low.shape[1], dtype=xp.int64)) & ~xp.isnan(threshold)
    right = branch[:, None] == 1
    low, high = xp.where(axis & right, threshold, low), xp.where(axis & ~right, threshold, high)
    return Boxes(low, high, cuts + xp.astype(axis, xp.int64))


class Splitter(NamedTuple):
    search: Search
    n_drawn: int
    categorical: Array | None  # [d] bool

    def split(self, rows: Rows, nodes: Level, boxes: Boxes | None) -> tuple[Splits, Array]:
        """Each node's split, and the nodes that have one.

        A node that finds none among its drawn features tries twice as many more, until none are left.
        """
        xp = namespace(nodes.key)
        features, tried = self.search.columns.values.shape[1], self.n_drawn
        splits = self._among(rows, nodes, boxes, shuffle_features(nodes.key, features, tried))
        found = xp.nonzero(splits.feature >= 0)[0]
        while found.shape[0] < nodes.key.shape[0] and tried < features:
            failed = xp.nonzero(splits.feature < 0)[0]
            some, more = nodes.select(failed), min(3 * tried, features)
            drawn = xp.contiguous(shuffle_features(some.key, features, more)[:, tried:])
            again = self._among(rows, some, boxes and boxes.select(failed), drawn)
            splits = Splits(*(put(old, failed, new) for old, new in zip(splits, again, strict=True)))
            found, tried = xp.nonzero(splits.feature >= 0)[0], more
        return splits, found

    def _among(self, rows: Rows, nodes: Level, boxes: Boxes | None, drawn: Array) -> Splits:
        xp, search = namespace(drawn), self.search
        numeric = drawn if self.categorical is None else xp.where(self.categorical[drawn], -1, drawn)
        if boxes is None:
            ordered = order_rows(search.columns, rows, nodes, drawn, search.limits)
            splits = best_splits(search, rows, nodes, numeric, ordered)
        else:
            splits = _midpoint_splits(search, rows, nodes, numeric, boxes)
        if self.categorical is None:
            return splits
        gains = _category_gains(search, rows, nodes, drawn, self.categorical[drawn])
        gains = xp.where(drawn == splits.feature[:, None], splits.gain[:, None], gains)
        slot = xp.argmax(gains, axis=1, keepdims=True)
        gain, feature = (xp.take_along_axis(table, slot, axis=1)[:, 0] for table in (gains, drawn))
        multiway = splits._replace(gain=gain, feature=feature, threshold=xp.full_like(gain, math.nan))
        return prefer(splits, multiway, self.categorical[feature] & (gain > -math.inf))


def _merit(search: Search, nodes: Level, score: Array, information: Array | None) -> Array:
    """Gain or gain ratio ``[S, N]`` from splits' scores. A gain within rounding of zero is zero."""
    xp, exact = namespace(score), search.limits.exact[nodes.tree]
    own = branch_scores(nodes.totals, exact, search.criterion, search.table)
    rounding = 1e-13 * (xp.abs(own) + xp.abs(score)) + (0 if search.criterion == SQUARES else 2 * nodes.totals.shape[1])
    gain = xp.where(score - own > rounding, score - own, 0.0)
    return gain if information is None else safe_divide(gain, xp.maximum(information, 0.0))


def _is_big_enough(search: Search, tree: Array, size: Array, weight: Array) -> Array:
    return (size >= search.limits.min_rows[tree]) & (weight >= search.limits.min_weight[tree])


def _category_gains(search: Search, rows: Rows, nodes: Level, drawn: Array, categorical: Array) -> Array:
    """``[N, S]``: the merit of one branch per category, missing being one too; -inf where there is no such split."""
    xp, limits = namespace(drawn), search.limits
    count, slots = drawn.shape
    pairs = xp.nonzero(xp.reshape(categorical, (-1,)))[0]  # node * S + slot
    if pairs.shape[0] == 0:
        return xp.full(drawn.shape, -math.inf, dtype=xp.float64)
    asked = nodes.select(pairs // slots)
    owner, samples, _ = samples_of(rows, asked)
    feature = xp.reshape(drawn, (-1,))[pairs]
    codes = read_column(search.columns.values, limits.data_set[asked.tree], feature, owner, rows.tags[samples] & LOW)
    wanted = pairs[owner] << 32 | xp.astype(xp.where(xp.isnan(codes), MISSING, xp.astype(codes, xp.float64)), xp.int64)
    branches = xp.sort(xp.unique_values(wanted))
    branch, pair = xp.searchsorted(branches, wanted), branches >> 32
    totals = total_by_node(rows, samples, branch, branches.shape[0], nodes.totals.shape[1] - 1)
    tree = nodes.tree[pair // slots]

    def per_split(values: Array) -> Array:
        return xp.reshape(sum_runs(pair, values, count * slots), (count, slots)).T

    exact, weight = limits.exact[tree], totals[:, -1]
    score = per_split(branch_scores(totals, exact, search.criterion, search.table))
    information = None
    if search.criterion == GAIN_RATIO:
        whole = entropy_terms(nodes.totals[:, -1], limits.exact[nodes.tree], search.table)
        information = whole - per_split(entropy_terms(weight, exact, search.table))
    too_small = ~_is_big_enough(search, tree, scatter_sum(branch, None, branches.shape[0]), weight)
    allowed = (per_split(xp.ones_like(pair)) > 1) & (per_split(xp.astype(too_small, xp.int64)) == 0)
    return xp.where(allowed, _merit(search, nodes, score, information), -math.inf).T


def _midpoint_splits(search: Search, rows: Rows, nodes: Level, drawn: Array, boxes: Boxes) -> Splits:
    """Cut each box in half along the drawn axis with the most gain, even none; on a tie, the one cut least often."""
    xp, limits = namespace(drawn), search.limits
    count, slots = drawn.shape
    axes = xp.maximum(drawn, 0)
    low, high, cuts = (xp.take_along_axis(field, axes, axis=1).T for field in boxes)  # [S, N], as all below
    middle = low / 2 + high / 2
    middle = xp.where((middle >= low) & (middle < high), middle, low)

    owner, samples, start = samples_of(rows, nodes)
    values = read_column(search.columns.values, limits.data_set[nodes.tree], axes.T, owner, rows.tags[samples] & LOW)
    cell = owner + xp.arange(slots, dtype=xp.int64)[:, None] * count
    side = xp.astype(values > xp.take(middle, owner, axis=1), xp.int64)
    if search.columns.has_missing:
        side, values = xp.where(xp.isnan(values), 2, side), xp.where(xp.isnan(values), math.inf, values)
    differing = xp.astype(values != xp.take(xp.take(values, start, axis=1), owner, axis=1), xp.int64)
    varies = xp.reshape(scatter_sum(cell, differing, slots * count), (slots, count)) > 0
    cell += side * (slots * count)
    sizes = xp.reshape(scatter_sum(cell, None, 3 * slots * count), (3, slots, count))
    totals = total_by_node(rows, samples, cell, 3 * slots * count, nodes.totals.shape[1] - 1)
    totals = xp.reshape(totals, (3, slots, count, -1))

    exact, has_missing = limits.exact[nodes.tree], sizes[2, ...] > 0
    merits = []
    for missing_left in range(1 + search.columns.has_missing):
        left_size = sizes[0, ...] + missing_left * sizes[2, ...]
        left = totals[0, ...] + missing_left * totals[2, ...]
        right = nodes.totals - left
        score = sum(branch_scores(half, exact, search.criterion, search.table) for half in (left, right))
        weights = xp.stack([left[..., -1], right[..., -1]], axis=-1)
        information = split_information(weights, exact, search.table) if search.criterion == GAIN_RATIO else None
        smaller = xp.minimum(left_size, nodes.size - left_size)
        # A cut with all rows on one side only narrows the box.
        narrows = (smaller == 0) & (high > low) & ~has_missing
        parts = _is_big_enough(search, nodes.tree, smaller, xp.minimum(left[..., -1], right[..., -1]))
        merits.append(
            xp.where((narrows | parts) & (drawn.T >= 0), _merit(search, nodes, score, information), -math.inf)
        )
    merit = xp.maximum(merits[0], merits[-1])
    missing_left = xp.where(has_missing, merits[-1] > merits[0], 2 * sizes[0, ...] > nodes.size)

    gain = xp.max(merit, axis=0)
    slot = xp.argmin(xp.where(merit == gain, cuts, MISSING), axis=0, keepdims=True)
    feature, threshold, missing_left = (
        xp.take_along_axis(table, slot, axis=0)[0, :] for table in (axes.T, middle, missing_left)
    )
    # Narrowing leads somewhere only if the rows differ along an axis that may be cut.
    splits = xp.any(varies & (merit > -math.inf), axis=0)
    unused = xp.zeros_like(nodes.size), xp.zeros_like(nodes.totals)  # partitioning counts the children itself
    return Splits(xp.where(splits, gain, -math.inf), xp.where(splits, feature, -1), threshold, missing_left, *unused)
