"""Comparing every query with every row, a tile at a time, for data with many features.

For the Euclidean metric a float32 matrix product gives each pair a lower bound on its total. A pair is skipped
only if that bound proves it beyond the query's k-th neighbour so far; all others are decided by differences.
Where float32 resolves too little the bounds are loose, which costs time and never changes the answer.
"""

import math
import os
from typing import NamedTuple

from numpy import float32, int64, isnan

from gpuclf.backend import Array, block_size, helper, kernel, map_blocks, namespace, thread, threads
from gpuclf.ops.neighbors.distances import (
    FAR,
    SLACK,
    Metric,
    Neighbors,
    Space,
    gower_term,
    nearest_of,
    pair_total,
    precedes,
    to_distances,
)

_BUNDLE = 32  # rows whose bounds are tested together
_FOLD = 8  # the least of so many bounds stands for them in choosing where to start
_SAMPLE = 63  # rows from which the centre and scale are estimated
_CLAMP = 2.0**40  # keeps products finite in float32; clamping moves no two points further apart
_UNDERFLOW = 2.0**-80  # per feature, more than flushing tiny values to zero can change a product
_GPU_ITEMS = 1 << 17
_EUCLIDEAN, _GOWER = int(Metric.EUCLIDEAN), int(Metric.GOWER)


class Screen(NamedTuple):
    """Rows as float32, such that ``|u - v|² >= s|u|² + (s|v|² - 2 u·v)`` as computed, with s from `_shrink`."""

    centre: Array  # [D, 1, d] float64
    scale: Array  # [D] float64
    factors: Array  # [D, n, e] float32 in visiting order: v = scale * (point - centre), then s|v|², then zeros


def _shrink(features: int) -> float:
    """One less the error of the computed ``|u - v|²``, as a share of ``|u|² + |v|²``.

    In units of 2⁻²⁴, rounding u and v costs at most 4, the squared lengths d + 2, and the product 2(d + 1),
    in any order of summation, fused or not. The rest is room for second-order terms and for float64's own.
    """
    tensor_float = 2.0**-7 if os.environ.get("CUPY_TF32", "0") != "0" else 0.0  # cuBLAS then keeps 10 bits
    return 1 - (4 * features + 16) * 2.0**-24 - tensor_float


def visiting_order(space: Space) -> Array:
    """``[n]`` rows, scattered so that sorted data cannot make each row the nearest so far."""
    xp, n = namespace(space.points), space.points.shape[1]
    stride = next(s for s in range(int(0.618 * n), 2 * n + 1) if math.gcd(s, n) == 1)
    return xp.arange(n) * stride % n


def _narrowed(points: Array, centre: Array, scale: Array) -> tuple[Array, Array]:
    """``[D, r, e]`` float32 coordinates with at least one spare column, and their shrunk squared lengths."""
    xp = namespace(points)
    sets, count, features = points.shape
    moved = points - centre
    moved *= scale[:, None, None]
    narrow = xp.zeros((sets, count, features // 4 * 4 + 4), dtype=xp.float32)  # BLAS likes aligned rows
    narrow[..., :features] = moved.clip(-_CLAMP, _CLAMP, out=moved)
    return narrow, xp.sum(narrow * narrow, axis=2) * _shrink(features)


def build_screen(space: Space) -> Screen | None:
    """None where the matrix product gives no bound."""
    xp = namespace(space.points)
    sets, n, features = space.points.shape
    if space.metric is not Metric.EUCLIDEAN or _shrink(features) < 0.9:
        return None
    order = visiting_order(space)
    # Medians, since one outlier would drag a mean away from all the other rows.
    sample = xp.take(space.points, order[:_SAMPLE], axis=1)
    middle = sample.shape[1] // 2
    centre = xp.sort(sample, axis=1)[:, middle : middle + 1, :]
    spread = xp.sort(xp.max(xp.abs(sample - centre), axis=2), axis=1)[:, middle]
    scale = 1 / xp.where(spread > 1e-100, spread, 1.0)
    factors = xp.empty((sets, n, features // 4 * 4 + 4), dtype=xp.float32)

    def fill(block: slice) -> None:
        factors[:, block, :], factors[:, block, features] = _narrowed(
            xp.take(space.points, order[block], axis=1), centre, scale
        )

    map_blocks(xp, fill, n, block_size(xp, 32 * sets * features))
    return Screen(centre, scale, factors)


def query_factors(screen: Screen, queries: Array) -> tuple[Array, Array]:
    """Factors ``[D, M|1, q, e]`` and offsets ``[D, M|1, q]``: a pair's product plus its offset is its bound."""
    xp = namespace(queries)
    *lead, features = queries.shape
    narrow, lengths = _narrowed(xp.reshape(queries, (lead[0], -1, features)), screen.centre, screen.scale)
    narrow *= -2
    narrow[..., features] = 1
    offsets = xp.astype(lengths, xp.float64) - features * _UNDERFLOW
    return xp.reshape(narrow, (*lead, -1)), xp.reshape(offsets, tuple(lead))


@helper
def _gower_total(queries: Array, query: int, points: Array, point: int, ranges: Array, owner: int) -> float:
    total = 0.0
    compared = 0.0
    for feature in range(ranges.shape[1]):
        gap = queries[query + feature] - points[point + feature]
        if not isnan(gap):
            total += gower_term(gap, ranges[owner, feature])
            compared += 1.0
    return total / compared if compared > 0.0 else 1.0


@helper
def _replace_last(totals: Array, rows: Array, heap: int, total: float, row: int, squared: bool) -> None:
    """Put a neighbour in place of the heap's root, which is the last of the k so far."""
    slot = int64(0)
    while 2 * slot + 1 < totals.shape[0]:
        child = 2 * slot + 1
        other = min(child + 1, totals.shape[0] - 1)
        if precedes(totals[child, heap], rows[child, heap], totals[other, heap], rows[other, heap], squared):
            child = other
        if not precedes(total, row, totals[child, heap], rows[child, heap], squared):
            break
        totals[slot, heap] = totals[child, heap]
        rows[slot, heap] = rows[child, heap]
        slot = child
    totals[slot, heap] = total
    rows[slot, heap] = row


@helper
def _next_bundle(bounds: Array, start: int, step: int, bundle: int, end: int, stride: int, limit: float) -> int:
    """The first bundle from this one on that has a bound within the limit."""
    narrow_limit = float32(limit)  # no float32 lies between a number and its rounding
    while bundle < end:
        within = 0
        for place in range(bundle, min(bundle + _BUNDLE, end)):
            within += bounds[start + place * step] <= narrow_limit
        if within > 0:
            break
        bundle += stride
    return bundle


@kernel
def _scan_tile(
    first: int,
    last: int,
    queries: Array,
    points: Array,
    present: Array,
    ranges: Array,
    metric: int,
    tile: Array,
    bounds: Array,
    query_step: int,
    row_step: int,
    window: Array,
    offsets: Array,
    scale: Array,
    members: int,
    parts: int,
    totals: Array,
    rows: Array,
) -> None:
    """One item is one query of one member against one part of the tile's rows, with its own heap.

    It takes the rows whose bounds lie above the first and up to the second of its query's pair in ``window``.
    """
    n = present.shape[2]
    q = offsets.shape[2]
    features = ranges.shape[1]
    squared = metric == _EUCLIDEAN
    for item in range(first + thread(), last, threads()):
        turn = item % q
        part = item // q % parts
        member = item // q // parts % members
        data_set = item // q // parts // members
        owner = min(member, present.shape[1] - 1)
        asker = min(member, offsets.shape[1] - 1)
        table = data_set * offsets.shape[1] + asker
        query = (table * q + turn) * features
        start = (table * q * tile.shape[0] if row_step > 0 else int64(0)) + turn * query_step
        unit = scale[data_set] * scale[data_set] * SLACK
        low = window[data_set, asker, turn, 0]
        high = window[data_set, asker, turn, 1]
        limit = min(totals[0, item] * unit - offsets[data_set, asker, turn], high)
        bundle = part * _BUNDLE
        while True:
            if row_step == 1:  # as a constant, the step lets a CPU test a bundle with vector instructions
                bundle = _next_bundle(bounds, start, 1, bundle, tile.shape[0], parts * _BUNDLE, limit)
            else:
                bundle = _next_bundle(bounds, start, row_step, bundle, tile.shape[0], parts * _BUNDLE, limit)
            if bundle >= tile.shape[0]:
                break
            for place in range(bundle, min(bundle + _BUNDLE, tile.shape[0])):
                row = tile[place]
                bound = bounds[start + place * row_step]
                if bound > limit or bound <= low or not present[data_set, owner, row]:
                    continue
                point = (data_set * n + row) * features
                if metric == _GOWER:
                    total = _gower_total(queries, query, points, point, ranges, data_set * present.shape[1] + owner)
                else:
                    total = pair_total(queries, query, points, point, features, squared)
                if precedes(total, row, totals[0, item], rows[0, item], squared):
                    _replace_last(totals, rows, item, total, row, squared)
                    limit = min(totals[0, item] * unit - offsets[data_set, asker, turn], high)
            bundle += parts * _BUNDLE


def _lowest_first(whole: Array, bounds: Array, k: int) -> list[Array]:
    """Two windows, the first with a little over k rows. That spares measuring rows that later ones would push out."""
    xp, count = namespace(bounds), bounds.shape[-1] // _FOLD
    least = xp.min(xp.reshape(bounds[..., : _FOLD * count], (*bounds.shape[:-1], _FOLD, count)), axis=-2)
    first, second = whole.copy(), whole.copy()
    first[..., 1] = second[..., 0] = xp.partition(least, k - 1, axis=-1)[..., k - 1]
    return [first, second]


def search_tiles(space: Space, screen: Screen | None, queries: Array, k: int) -> Neighbors:
    """The neighbours of queries ``[D, M|1, q, d]``."""
    xp = namespace(queries)
    sets, askers, q, features = queries.shape
    members, n = max(askers, space.present.shape[1]), space.points.shape[1]
    # A GPU with too few queries to fill it shares out the rows too.
    parts = max(min(_GPU_ITEMS // (sets * members * q), n // (8 * k + _BUNDLE)), 1) if xp.wide else 1
    items = sets * members * parts * q
    totals, rows = xp.full((k, items), FAR), xp.full((k, items), n)

    # Without a screen every pair reads the same bound of zero.
    bounds, steps, offsets, scale = xp.zeros(1, dtype=xp.float32), (0, 0), xp.zeros((sets, askers, q)), xp.ones(sets)
    if screen is not None:
        (narrow, offsets), scale = query_factors(screen, queries), screen.scale

    order = visiting_order(space)
    flat_queries, points = xp.reshape(queries, (-1,)), xp.reshape(space.points, (-1,))
    ranges = xp.reshape(space.ranges, (-1, features))
    width = _BUNDLE * block_size(xp, 8 * _BUNDLE * sets * askers * q)  # bounds take half of the budget
    whole = xp.full((sets, askers, q, 2), math.inf)
    whole[..., 0] = -math.inf
    for begin in range(0, n, width):
        block = slice(begin, begin + width)
        tile = order[block]
        if screen is not None:
            del bounds  # so that the next tile can take its memory
            factors = screen.factors[:, None, block, :]
            # Neighbouring GPU threads read neighbouring bounds, and so does one CPU thread in turn.
            bounds, steps = (factors @ narrow.mT, (1, q)) if xp.wide else (narrow @ factors.mT, (tile.shape[0], 1))
        seeded = begin == 0 and screen is not None and not xp.wide and tile.shape[0] >= 2 * _FOLD * k
        for window in _lowest_first(whole, bounds, k) if seeded else [whole]:
            _scan_tile(
                items,
                *(flat_queries, points, space.present, ranges, int(space.metric), tile, xp.reshape(bounds, (-1,))),
                *(*steps, window, offsets, scale, members, parts, totals, rows),
                steps=tile.shape[0] * (features if screen is None else 0.2),
            )

    def by_query(heaps: Array) -> Array:
        heaps = xp.permute_dims(xp.reshape(heaps, (k, sets, members, parts, q)), (1, 2, 4, 3, 0))
        return xp.reshape(heaps, (sets, members, q, parts * k))

    totals, rows = nearest_of(by_query(totals), by_query(rows), k, space.metric)
    return Neighbors(to_distances(totals, space.metric).mT, rows.mT)
