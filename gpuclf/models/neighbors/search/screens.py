"""Screens: for each pair of a query and a row, a cheap lower bound on its total.

==================  ==========================  ==================================================
Screen              For                         Its bounds
==================  ==========================  ==================================================
`ProductScreen`     Dense rows, Euclidean       A float32 matrix product, less all of its rounding
`ColumnScreen`      Dense rows, other metrics   The totals themselves
`SparseScreen`      Sparse rows                 Sums over the features that both rows have
==================  ==========================  ==================================================

Loose bounds cost time, and never change an answer. A screen holds the rows in a *visiting order*: at place i is row
``i * stride % n``. That scatters them, so that sorted data cannot make each row the nearest so far.
"""

import math
import os
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from numpy import absolute, isnan

from gpuclf.backend import Array, block_size, helper, kernel, map_blocks, namespace, spans
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_sync
from gpuclf.models.neighbors.search.distances import CATEGORICAL, NEAR, Metric, Space, term
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.sparse import SparseRows

_SAMPLE = 63  # rows from which the centre and scale are estimated
_CLAMP = 2.0**40  # keeps products finite in float32; clamping moves no two points further apart
_UNDERFLOW = 2.0**-80  # per feature, more than flushing tiny values to zero can change a product
_LEAST_SPREAD = 1e-100  # rows that spread less are not rescaled, since the scale's square would overflow
_LEAST_SHRINK = 0.9  # if `_shrink` is below this, rounding makes the bounds too loose to use
_GOLDEN_SECTION = 0.618  # steps of this share of the rows scatter them most evenly
_ALIGNMENT = 4  # float32 columns; BLAS likes aligned rows
_SPARSE_ROUNDING = 2.0**-49  # for each entry of a pair, more than its bound and its total can be off, relatively


class Bounds(NamedTuple):
    """For each pair of a tile, ``table + offset`` is at most ``total · scale²``.

    A *line* is a position on the merged axes ``[D, M|1, q]`` of the queries.
    """

    table: Array  # [lines, rows]
    offsets: Array  # [lines] float64
    scale: Array  # [D] float64
    first_place: int  # of the tile in the visiting order


def _shrink(features: int) -> float:
    """One less the error of the computed ``|u - v|²``, as a share of ``|u|² + |v|²``.

    In units of 2⁻²⁴, rounding u and v costs at most 4, the squared lengths d + 2, and the product 2(d + 1),
    in any order of summation, fused or not. The rest is room for second-order terms and for float64's own.
    """
    tensor_float = 2.0**-7 if os.environ.get("CUPY_TF32", "0") != "0" else 0.0  # cuBLAS then keeps 10 bits
    return 1 - (4 * features + 16) * 2.0**-24 - tensor_float


def _padded(features: int) -> int:
    """The columns e of a factor: the features, and at least one more."""
    return (features // _ALIGNMENT + 1) * _ALIGNMENT


def _narrow(moved: Array, scale: Array, out: Array) -> Array:
    """Write centred points, which it overwrites, into the float32 zeros ``out[D, r, e]``. Returns their s|v|²."""
    features = moved.shape[2]
    moved *= scale[:, None, None]
    out[..., :features] = moved.clip(-_CLAMP, _CLAMP, out=moved)
    return namespace(out).sum(out * out, axis=2) * _shrink(features)


class ProductScreen(NamedTuple):
    """With s from `_shrink`, ``|u - v|² >= s|u|² + (s|v|² - 2 u·v)`` as computed in float32."""

    centre: Array  # [D, 1, d] float64
    scale: Array  # [D] float64
    factors: Array  # [D, n, e] float32: v = scale * (point - centre), then s|v|², then zeros

    @classmethod
    def of(cls, points: Array, order: Array) -> "ProductScreen":
        xp = namespace(points)
        sets, n, features = points.shape
        # Medians, since one outlier would drag a mean away from all the other rows.
        sample = xp.take(points, order[:_SAMPLE], axis=1)
        middle = sample.shape[1] // 2
        centre = xp.sort(sample, axis=1)[:, middle : middle + 1, :]
        spread = xp.sort(xp.max(xp.abs(sample - centre), axis=2), axis=1)[:, middle]
        scale = 1 / xp.where(spread > _LEAST_SPREAD, spread, 1.0)
        factors = xp.zeros((sets, n, _padded(features)), dtype=xp.float32)

        def fill(block: slice) -> None:
            rows = xp.take(points, order[block], axis=1)
            rows -= centre
            factors[:, block, features] = _narrow(rows, scale, factors[:, block, :])

        map_blocks(xp, fill, n, block_size(xp, 8 * sets * (features + _padded(features))))
        return cls(centre, scale, factors)

    def bounds(self, queries: Array, tiles: list[slice]) -> Iterator[Bounds]:
        xp = namespace(queries)
        sets, askers, q, features = queries.shape
        factors = xp.zeros((sets, askers * q, _padded(features)), dtype=xp.float32)
        lengths = _narrow(xp.reshape(queries, (sets, -1, features)) - self.centre, self.scale, factors)
        factors *= -2
        factors[..., features] = 1
        offsets = xp.astype(xp.reshape(lengths, (-1,)), xp.float64) - features * _UNDERFLOW
        for tile in tiles:
            shape = (offsets.shape[0], -1)
            yield Bounds(xp.reshape(factors @ self.factors[:, tile, :].mT, shape), offsets, self.scale, tile.start)


class ColumnScreen(NamedTuple):
    """The rows feature by feature, so that a query meets many of them in one vector instruction."""

    columns: Array  # [D, d, n] float64
    ranges: Array | None  # as in a `Space`
    squared: bool

    def bounds(self, queries: Array, tiles: list[slice]) -> Iterator[Bounds]:
        """For Gower's distance, each member that has its own ranges must have its own queries."""
        xp = namespace(queries)
        sets, askers, q, features = queries.shape
        offsets = xp.zeros(sets * askers * q, dtype=xp.float64)
        scale = xp.ones(sets, dtype=xp.float64)
        at_once = features if xp.gpu_shapes else None
        for tile in tiles:
            bounds = Bounds(xp.empty((offsets.shape[0], tile.stop - tile.start)), offsets, scale, tile.start)
            compared = None if self.ranges is None else xp.empty_like(bounds.table)
            places = spans(xp, bounds.table.shape[1], cpu=1024)
            _measure_tile[sets, askers, q, places](self, queries, bounds, compared, at_once, steps=features / 4)
            yield bounds


@helper
def _gower_term(gap: float, extent: float) -> float:
    share = absolute(gap) / extent  # infinite for unequal categories, and NaN for equal ones or a missing value
    return (share if share > 0.0 else 0.0) if extent != CATEGORICAL else (1.0 if share > 0.0 else 0.0)


@kernel
def _measure_tile(
    data_set: int,
    asker: int,
    query: int,
    places: range,
    /,
    screen: ColumnScreen,
    queries: Array,
    bounds: Bounds,
    compared: Array | None,
    at_once: int | None,
) -> None:
    """One query's totals with a span of the tile's rows. For Gower, ``compared`` counts the features of each pair.

    A GPU takes all the features ``at_once``, with its sums in registers. A CPU takes one, and vectorises the span.
    """
    line = (data_set * queries.shape[1] + asker) * queries.shape[2] + query
    step = 1 if at_once is None else at_once
    for place in places:
        bounds.table[line, place] = 0.0
        if compared is not None:
            compared[line, place] = 0.0
    for first in range(0, queries.shape[3], step):
        for place in places:
            total = bounds.table[line, place]
            count = 0.0
            for offset in range(step):
                feature = first + offset
                theirs = screen.columns[data_set, feature, bounds.first_place + place]
                gap = queries[data_set, asker, query, feature] - theirs
                if screen.ranges is None:
                    total += term(gap, screen.squared)
                else:
                    extent = screen.ranges[data_set, min(asker, screen.ranges.shape[1] - 1), feature]
                    total += _gower_term(gap, extent)
                    count += 0.0 if isnan(gap) else 1.0
            bounds.table[line, place] = total
            if compared is not None:
                compared[line, place] += count
    if compared is not None:
        for place in places:
            count = compared[line, place]
            bounds.table[line, place] = bounds.table[line, place] / count if count > 0.0 else 1.0


def _sizes(rows: SparseRows, squared: bool) -> Array:
    """``[rows]``: each one's total with a row of zeros."""
    terms = rows.values * rows.values if squared else namespace(rows.values).abs(rows.values)
    return scatter_sum(rows.entry_rows(), terms, rows.n_rows)


class SparseScreen(NamedTuple):
    """A pair's total is the sum of its two rows' *sizes*, corrected for each feature that both have."""

    by_feature: SparseRows  # the transposed rows
    sizes: Array  # [n]
    longest: Array  # [] the most entries in a row
    squared: bool

    @classmethod
    def of(cls, points: SparseRows, squared: bool) -> "SparseScreen":
        return cls(
            points.transposed(), _sizes(points, squared), namespace(points.starts).max(points.lengths()), squared
        )

    def bounds(self, queries: SparseRows, tiles: list[slice]) -> Iterator[Bounds]:
        """All the rows are one tile."""
        xp = namespace(queries.starts)
        (tile,) = tiles
        shrink = 1 - _SPARSE_ROUNDING * (1 + self.longest + queries.lengths())
        table = shrink[:, None] * self.sizes
        steps = 1 + self.by_feature.values.shape[0] / 16
        _correct_shared_features[queries.n_rows](self, queries, table, steps=steps, lanes=WARP)
        yield Bounds(table, shrink * _sizes(queries, self.squared) - NEAR, xp.ones(1, dtype=xp.float64), tile.start)


@kernel
def _correct_shared_features(query: int, /, screen: SparseScreen, queries: SparseRows, table: Array) -> None:
    """One query goes through its features, and a team shares the rows that have each."""
    for entry in range(queries.starts[query], queries.starts[query + 1]):
        feature = queries.columns[entry]
        value = queries.values[entry]
        for other in range(screen.by_feature.starts[feature] + lane(), screen.by_feature.starts[feature + 1], lanes()):
            theirs = screen.by_feature.values[other]
            correction = -2 * value * theirs
            if not screen.squared:
                correction = absolute(value - theirs) - absolute(value) - absolute(theirs)
            table[query, screen.by_feature.columns[other]] += correction
        team_sync()


Screen: TypeAlias = ProductScreen | ColumnScreen | SparseScreen


class ScreenedRows(NamedTuple):
    screen: Screen
    stride: int
    present: Array  # [D, M|1, n] bool, in visiting order


def screen_rows(space: Space) -> ScreenedRows:
    xp = namespace(space.present)
    n = space.present.shape[2]
    squared = space.metric is Metric.EUCLIDEAN
    if isinstance(space.points, SparseRows):  # one tile needs no scattering
        return ScreenedRows(SparseScreen.of(space.points, squared), 1, space.present)
    stride = next(s for s in range(max(int(_GOLDEN_SECTION * n), 1), 2 * n + 1) if math.gcd(s, n) == 1)
    order = xp.arange(0, n * stride, stride) % n
    screen: Screen
    if squared and _shrink(space.points.shape[2]) >= _LEAST_SHRINK:
        screen = ProductScreen.of(space.points, order)
    else:
        screen = ColumnScreen(xp.contiguous(xp.take(space.points, order, axis=1).mT), space.ranges, squared)
    return ScreenedRows(screen, stride, xp.take(space.present, order, axis=2))
