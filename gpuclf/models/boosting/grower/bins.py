"""Turning values into bins. A *line* is one feature in one table of bins."""

import math

from numpy import uint8

from gpuclf.backend import Array, block_size, kernel, map_blocks, namespace, spans, to_host
from gpuclf.models.boosting.grower.records import HISTOGRAM_WORDS, MISSING_BIN, Bins
from gpuclf.ops.fixed_point import to_fixed_point
from gpuclf.ops.scatter import scatter_sum

_HALVINGS = 8  # find one of 256 bins
_UNITS_PER_BIN = 2**28
_SORTS_LAST = 2**30  # a flag above any word of a histogram
_FEWEST_TO_OMIT = 16  # features. With fewer, a GPU is not waited for to learn how many a row must list


def quantile_edges(values: Array, weights: Array, max_bins: int) -> Array:
    """``[B, f, 255]``: the upper edge of each bin of ``values[B, f, n]``, and infinity from the last bin on.

    ``weights[B, n]`` are booleans, or integers below 2**29. Rows of weight 0 and NaN are left out. A line with at
    most ``max_bins`` distinct values has an edge midway between each two. Any other has its weighted quantiles, which
    may repeat, and so leave bins empty. If common values would empty half of the bins so, their weights are capped.
    """
    xp = namespace(values)
    tables, features, rows = values.shape
    values = xp.where(xp.astype(weights, xp.bool)[:, None, :] & ~xp.isnan(values), values, math.inf)
    if weights.dtype == xp.bool:
        values = xp.sort(values, axis=2, stable=False)
        shares = xp.astype(values < math.inf, xp.int64)
    else:
        order = xp.argsort(values, axis=2, stable=False)
        values = xp.take_along_axis(values, order, axis=2)
        shares = xp.take_along_axis(xp.broadcast_to(weights[:, None, :], order.shape), order, axis=2)
        shares = xp.where(values < math.inf, shares, 0)

    # Where values are few, each counts once and gets a bin of its own.
    changes = xp.concat([xp.ones((tables, features, 1), dtype=xp.bool), values[..., 1:] != values[..., :-1]], axis=2)
    is_new = changes & (values < math.inf)
    distinct = xp.count_nonzero(is_new, axis=2, keepdims=True)
    shares = xp.where(distinct <= max_bins, xp.astype(is_new, xp.int64), shares)
    n_bins = xp.maximum(xp.minimum(distinct, max_bins), 1)

    # One cumulative sum over all lines lets one search find every quantile.
    cumulative = xp.cumulative_sum(xp.reshape(shares, (-1,)))
    ends = xp.reshape(cumulative, shares.shape)[..., -1:]
    starts = xp.reshape(cumulative, shares.shape)[..., :1] - shares[..., :1]
    edge = xp.arange(1, MISSING_BIN + 1, dtype=xp.int64)
    scaled_quantile = edge * (ends - starts)

    def value_at(total: Array) -> Array:
        """The first value at which the cumulative sum reaches this."""
        place = xp.minimum(xp.searchsorted(cumulative, xp.reshape(total, (-1,))), tables * features * rows - 1)
        return xp.where(edge < n_bins, xp.reshape(xp.take(xp.reshape(values, (-1,)), place), total.shape), 0.0)

    below = value_at(starts + (scaled_quantile + n_bins - 1) // n_bins)
    above = value_at(starts + scaled_quantile // n_bins + 1)
    edges = xp.where(edge < n_bins, _between(below, above), math.inf)

    largest = xp.max(xp.where(is_new, values, -math.inf), axis=2, keepdims=True)
    filled = 1 + xp.count_nonzero((edges[..., :-1] < edges[..., 1:]) & (edges[..., :-1] < largest), axis=2)
    dominated = 2 * filled <= n_bins[..., 0]
    if rows > max_bins and bool(xp.any(dominated)):
        lines = xp.nonzero(xp.reshape(dominated, (-1,)))[0]
        values, shares, is_new = (xp.take(xp.reshape(a, (-1, rows)), lines, axis=0) for a in (values, shares, is_new))
        capped = _capped_quantile_edges(values, shares, is_new, max_bins)
        place = xp.maximum(xp.cumulative_sum(xp.astype(xp.reshape(dominated, (-1,)), xp.int64)) - 1, 0)
        edges = xp.where(dominated[..., None], xp.reshape(xp.take(capped, place, axis=0), edges.shape), edges)
    return edges


def _between(below: Array, above: Array) -> Array:
    """The midpoint, or the lower value if no float lies between the two."""
    middle = below / 2 + above / 2
    return namespace(below).where((below < middle) & (middle < above), middle, below)


def _capped_quantile_edges(values: Array, shares: Array, is_new: Array, n_bins: int) -> Array:
    """``[lines, 255]`` from sorted ``values[lines, n]``, of which more than ``n_bins`` in each line are distinct.

    No value counts for more than two bins, and each quantile moves to the nearest gap between values. A common value
    thus has an edge on either side, and the other values share the remaining edges.
    """
    xp = namespace(values)
    lines, rows = values.shape
    first_slot = xp.arange(lines, dtype=xp.int64)[:, None] * rows
    slots = first_slot + xp.cumulative_sum(xp.astype(is_new, xp.int64), axis=1) - 1  # one for each distinct value
    totals = xp.reshape(scatter_sum(slots, shares, lines * rows), (lines, rows))
    widths = to_fixed_point(_widths_in_bins(totals, n_bins), _UNITS_PER_BIN)

    # As before, one cumulative sum and one search serve all lines.
    cumulative = xp.reshape(xp.cumulative_sum(xp.reshape(widths, (-1,))), widths.shape)
    starts = cumulative[:, :1] - widths[:, :1]
    edge = xp.arange(1, MISSING_BIN + 1, dtype=xp.int64)
    quantiles = starts + edge * (cumulative[:, -1:] - starts) // n_bins
    centres = xp.reshape(cumulative - widths // 2, (-1,))
    slot_above = xp.reshape(xp.searchsorted(centres, xp.reshape(quantiles, (-1,))), quantiles.shape)
    slot_above = xp.minimum(xp.maximum(slot_above, first_slot + 1), slots[:, -1:])
    row_above = xp.searchsorted(xp.reshape(slots, (-1,)), xp.reshape(slot_above, (-1,)))
    values = xp.reshape(values, (-1,))
    edges = _between(xp.take(values, row_above - 1), xp.take(values, row_above))
    return xp.where(edge < n_bins, xp.reshape(edges, quantiles.shape), math.inf)


def _widths_in_bins(totals: Array, n_bins: int) -> Array:
    """Shares of ``n_bins`` in proportion to each line's ``totals``, but that none is above 2."""
    xp = namespace(totals)
    heaviest = xp.flip(xp.sort(totals, axis=1, stable=False)[:, -n_bins:], axis=1)
    total = xp.sum(totals, axis=1, keepdims=True)
    # A value is capped if it would take more than two of the bins that the heavier ones leave.
    weight_left = total - (xp.cumulative_sum(heaviest, axis=1) - heaviest)
    bins_left = n_bins - 2 * xp.arange(n_bins, dtype=xp.int64)
    is_capped = heaviest * bins_left > 2 * weight_left
    other_weight = total - xp.sum(xp.where(is_capped, heaviest, 0), axis=1, keepdims=True)
    other_bins = n_bins - 2 * xp.count_nonzero(is_capped, axis=1, keepdims=True)
    shares = xp.astype(totals, xp.float64) / xp.astype(other_weight, xp.float64)
    return xp.minimum(shares * xp.astype(other_bins, xp.float64), 2.0)


def assign_bins(values: Array, edges: Array) -> Array:
    """``[B, f, n]`` uint8: the first bin whose edge is at least the ``float64`` value, and `MISSING_BIN` for NaN."""
    xp = namespace(values)
    tables, features, rows = values.shape
    if not xp.compiled:
        found = xp.zeros(values.shape, dtype=xp.int64)
        for halving in range(_HALVINGS):
            half = 128 >> halving
            found = xp.where(values > xp.take_along_axis(edges, found + (half - 1), axis=2), found + half, found)
        return xp.astype(xp.where(xp.isnan(values), MISSING_BIN, found), xp.uint8)
    lines = tables * features
    values = xp.reshape(values, (lines, rows))
    edges = xp.reshape(edges, (lines, MISSING_BIN))
    out = xp.empty((lines, rows), dtype=xp.uint8)
    _bisect_edges[lines, spans(xp, rows, cpu=4096)](values, edges, out, steps=_HALVINGS)
    return xp.reshape(out, (tables, features, rows))


@kernel
def _bisect_edges(line: int, rows: range, /, values: Array, edges: Array, out: Array) -> None:
    """Unlike `count_below`, this takes a fixed number of halvings, so it is unrolled and has no branch."""
    for row in rows:
        value = values[line, row]
        found = 0
        for halving in range(_HALVINGS):
            half = 128 >> halving
            found += half if value > edges[line, found + half - 1] else 0
        out[line, row] = uint8(found if value == value else MISSING_BIN)


def lay_out_bins(by_feature: Array, used: Array) -> Bins:
    """Rows list only the features that they must, if that is at most a third of them in every row."""
    xp = namespace(by_feature)
    tables, features, rows = by_feature.shape
    # A run ends in a spare pair. Full runs would lie 4,096 bytes apart, and evict one another's bins from a cache.
    starts = xp.cumulative_sum(2 * (used + 2), axis=1, include_initial=True)
    by_row = xp.contiguous(by_feature.mT + 1)  # MISSING_BIN wraps round to 0
    none_listed = xp.empty((tables, rows, 0), dtype=xp.int32)
    whole = Bins(by_feature, by_row, none_listed, starts, used, features * HISTOGRAM_WORDS)
    if features < _FEWEST_TO_OMIT:
        return whole
    may_omit = (by_row == 1) & (xp.arange(features) > 0)  # in bin 0; but feature 0 gives the root's pair
    needed = features - xp.count_nonzero(may_omit, axis=2)
    width, words = to_host(xp.stack([xp.max(needed), xp.max(starts)])).tolist()
    whole = whole._replace(words=words)
    if 3 * width > features:
        return whole

    def list_words(some: slice) -> Array:
        """A row that needs fewer than ``width`` features fills its list with some that it might omit."""
        places = xp.astype(starts[:, None, :-1], xp.int32) + 2 * xp.astype(by_row[:, some, :], xp.int32)
        needed_first = xp.sort(places + _SORTS_LAST * xp.astype(may_omit[:, some, :], xp.int32), axis=2, stable=False)
        return needed_first[..., :width] & (_SORTS_LAST - 1)

    listed = xp.concat(map_blocks(xp, list_words, rows, block_size(xp, 16 * tables * features)), axis=1)
    return whole._replace(by_row=xp.empty((tables, rows, 0), dtype=xp.uint8), listed=listed)
