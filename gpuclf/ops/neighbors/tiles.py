"""Comparing every query with every row, a tile at a time, for data with many features.

For the Euclidean metric a float32 matrix product gives each pair a lower bound on its total. A pair is skipped
only if that bound proves it beyond the query's k-th neighbour so far; all others are decided by differences.
Where float32 resolves too little the bounds are loose, which costs time and never changes the answer.
"""

import math
import os
from typing import NamedTuple

from numpy import int64, isnan

from gpuclf.backend import Array, block_size, helper, kernel, map_blocks, namespace, slices, thread, threads
from gpuclf.ops.neighbors.distances import (
    FAR,
    SLACK,
    Metric,
    Neighbors,
    Space,
    gower_term,
    nearest_of,
    precedes,
    term,
    to_distances,
)

_BUNDLE = 8  # rows whose bounds are tested together
_SAMPLE = 63  # rows from which the centre and scale are estimated
_CLAMP = 2.0**40  # keeps products finite in float32; clamping moves no two points further apart
_UNDERFLOW = 2.0**-80  # per feature, more than flushing tiny values to zero can change a product
_GPU_ITEMS = 1 << 17
_EUCLIDEAN, _GOWER = int(Metric.EUCLIDEAN), int(Metric.GOWER)


class Screen(NamedTuple):
    """Rows as float32, such that ``|u - v|² >= s|u|² + (s|v|² - 2 u·v)`` as computed, with s from `_shrink`."""

    centre: Array  # [D, 1, d] float64
    scale: Array  # [D] float64
    factors: Array  # [D, N, e] float32 in visiting order: v = scale * (point - centre), then s|v|², then zeros


def _shrink(features: int) -> float:
    """One less the error of the computed ``|u - v|²``, as a share of ``|u|² + |v|²``.

    In units of 2⁻²⁴, rounding u and v costs at most 4, the squared lengths d + 2, and the product 2(d + 1),
    in any order of summation, fused or not. The rest is room for second-order terms and for float64's own.
    """
    tensor_float = 2.0**-7 if os.environ.get("CUPY_TF32", "0") != "0" else 0.0  # cuBLAS then keeps 10 bits
    return 1 - (4 * features + 16) * 2.0**-24 - tensor_float


def _visiting_order(space: Space) -> Array:
    """``[N]`` rows, scattered so that sorted data cannot make each row the nearest so far; then n as padding."""
    xp, n = namespace(space.points), space.points.shape[1]
    stride = next(s for s in range(int(0.618 * n), 2 * n + 1) if math.gcd(s, n) == 1)
    return xp.concat([xp.arange(n) * stride % n, xp.full(-n % _BUNDLE, n)])


def _narrowed(points: Array, centre: Array, scale: Array) -> tuple[Array, Array]:
    """``[D, r, e]`` float32 coordinates with at least one spare column, and their shrunk squared lengths."""
    xp = namespace(points)
    sets, count, features = points.shape
    moved = points - centre
    moved *= scale[:, None, None]
    narrow = xp.zeros((sets, count, features // 4 * 4 + 4), dtype=xp.float32)  # BLAS likes aligned rows
    narrow[..., :features] = moved.clip(-_CLAMP, _CLAMP, out=moved)
    return narrow, xp.einsum("srf,srf->sr", narrow, narrow) * _shrink(features)


def build_screen(space: Space) -> Screen | None:
    """None where the matrix product gives no bound."""
    xp = namespace(space.points)
    sets, n, features = space.points.shape
    if space.metric is not Metric.EUCLIDEAN or _shrink(features) < 0.9:
        return None
    order = xp.minimum(_visiting_order(space), n - 1)
    # Medians, since one outlier would drag a mean away from all the other rows.
    sample = xp.take(space.points, order[: min(n, _SAMPLE)], axis=1)
    middle = sample.shape[1] // 2
    centre = xp.sort(sample, axis=1)[:, middle : middle + 1, :]
    spread = xp.sort(xp.max(xp.abs(sample - centre), axis=2), axis=1)[:, middle]
    scale = 1 / xp.where(spread > 1e-100, spread, 1.0)
    factors = xp.empty((sets, order.shape[0], features // 4 * 4 + 4), dtype=xp.float32)

    def fill(block: slice) -> None:
        factors[:, block, :], factors[:, block, features] = _narrowed(
            xp.take(space.points, order[block], axis=1), centre, scale
        )

    map_blocks(xp, fill, order.shape[0], block_size(xp, 32 * sets * features))
    return Screen(centre, scale, factors)


@helper
def _total(queries: Array, query: int, points: Array, point: int, squared: bool) -> float:
    total = 0.0
    for feature in range(points.shape[1]):
        total += term(queries[query, feature] - points[point, feature], squared)
    return total


@helper
def _gower_total(queries: Array, query: int, points: Array, point: int, ranges: Array, owner: int) -> float:
    total = 0.0
    compared = 0.0
    for feature in range(points.shape[1]):
        gap = queries[query, feature] - points[point, feature]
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
def _least_of_two(bounds: Array, place: int, step: int) -> float:
    one = bounds[place]
    other = bounds[place + step]
    return one if one < other else other


@helper
def _least_of_four(bounds: Array, place: int, step: int) -> float:
    one = _least_of_two(bounds, place, step)
    other = _least_of_two(bounds, place + 2 * step, step)
    return one if one < other else other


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
    offsets: Array,
    scale: Array,
    members: int,
    parts: int,
    totals: Array,
    rows: Array,
) -> None:
    """One item is one query of one member against one part of the tile's rows, with its own heap."""
    n = present.shape[2]
    q = offsets.shape[2]
    squared = metric == _EUCLIDEAN
    for item in range(first + thread(), last, threads()):
        turn = item % q
        part = item // q % parts
        member = item // q // parts % members
        data_set = item // q // parts // members
        owner = min(member, present.shape[1] - 1)
        asker = min(member, offsets.shape[1] - 1)
        table = data_set * offsets.shape[1] + asker
        query = table * q + turn
        start = (table * q * tile.shape[0] if row_step > 0 else int64(0)) + turn * query_step
        unit = scale[data_set] * scale[data_set] * SLACK
        limit = totals[0, item] * unit - offsets[data_set, asker, turn]
        for bundle in range(part * _BUNDLE, tile.shape[0], parts * _BUNDLE):
            one = _least_of_four(bounds, start + bundle * row_step, row_step)
            other = _least_of_four(bounds, start + (bundle + 4) * row_step, row_step)
            if (one if one < other else other) > limit:
                continue
            for place in range(bundle, bundle + _BUNDLE):
                row = tile[place]
                if bounds[start + place * row_step] > limit or row == n or not present[data_set, owner, row]:
                    continue
                point = data_set * n + row
                if metric == _GOWER:
                    total = _gower_total(queries, query, points, point, ranges, data_set * present.shape[1] + owner)
                else:
                    total = _total(queries, query, points, point, squared)
                if precedes(total, row, totals[0, item], rows[0, item], squared):
                    _replace_last(totals, rows, item, total, row, squared)
                    limit = totals[0, item] * unit - offsets[data_set, asker, turn]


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
        narrow, lengths = _narrowed(xp.reshape(queries, (sets, -1, features)), screen.centre, screen.scale)
        narrow *= -2
        narrow[..., features] = 1
        narrow = xp.reshape(narrow, (sets, askers, q, -1))
        offsets, scale = xp.reshape(xp.astype(lengths, xp.float64), offsets.shape) - features * _UNDERFLOW, screen.scale

    order = _visiting_order(space)
    flat_queries, points, ranges = (xp.reshape(a, (-1, features)) for a in (queries, space.points, space.ranges))
    pair_bytes = 4 if xp.wide else 16  # a CPU wants the tile in its second-level cache
    for bundles in slices(order.shape[0] // _BUNDLE, block_size(xp, pair_bytes * _BUNDLE * sets * askers * q)):
        block = slice(bundles.start * _BUNDLE, bundles.stop * _BUNDLE)
        tile = order[block]
        if screen is not None:
            del bounds  # so that the next tile can take its memory
            factors = screen.factors[:, None, block, :]
            # Neighbouring GPU threads read neighbouring bounds, and so does one CPU thread in turn.
            bounds, steps = (factors @ narrow.mT, (1, q)) if xp.wide else (narrow @ factors.mT, (tile.shape[0], 1))
        _scan_tile(
            items,
            *(flat_queries, points, space.present, ranges, int(space.metric), tile, xp.reshape(bounds, (-1,)), *steps),
            *(offsets, scale, members, parts, totals, rows),
            steps=tile.shape[0] * (features if screen is None else 0.2),
        )

    def by_query(heaps: Array) -> Array:
        heaps = xp.permute_dims(xp.reshape(heaps, (k, sets, members, parts, q)), (1, 2, 4, 3, 0))
        return xp.reshape(heaps, (sets, members, q, parts * k))

    totals, rows = nearest_of(by_query(totals), by_query(rows), k, space.metric)
    return Neighbors(to_distances(totals, space.metric).mT, rows.mT)
