"""Distances and the order of neighbours, the same to the last bit in every search and on every device.

A pair's *total* is the float64 sum of one term per feature, added from the first feature to the last. Its
distance is the total, or for the Euclidean metric its root. Neighbours go by distance, then by row.
This relies on kernels being compiled without fused multiply-adds, on the GPU as on the CPU.
"""

from enum import IntEnum
from typing import NamedTuple

from numpy import absolute, sqrt

from gpuclf.backend import Array, Namespace, helper, namespace

LARGEST_VALUE = 1e100  # keeps every total far below FAR
FAR = 1e300  # the total of a neighbour that does not exist
NEAR = 1 / FAR  # a total that is as good as zero, but can be divided by
ROOT_SLACK = 1 + 2.0**-50  # totals further apart than this factor have different roots
CATEGORICAL = 0.0  # in place of a range, marks a feature whose values are only equal or unequal


class Metric(IntEnum):
    EUCLIDEAN = 0
    MANHATTAN = 1
    GOWER = 2


class Space(NamedTuple):
    """The rows that a search chooses from."""

    points: Array  # [D, n, d] float64, in which NaN is missing, for Gower only; or `SparseRows`, and then D is 1
    present: Array  # [D, M|1, n] bool
    metric: Metric
    ranges: Array | None = None  # [D, M|1, d] for Gower: what divides a numeric feature's gap, or CATEGORICAL


class Neighbors(NamedTuple):
    """Nearest first. Where a member has too few rows, the list ends with row n at a huge finite distance."""

    distances: Array  # [D, M|1, k, q] float64
    rows: Array  # [D, M|1, k, q] int64

    @classmethod
    def empty(cls, xp: Namespace, shape: tuple[int, ...]) -> "Neighbors":
        return cls(xp.empty(shape, dtype=xp.float64), xp.empty(shape, dtype=xp.int64))


@helper
def term(gap: float, squared: bool) -> float:
    """One feature's share of a Euclidean or Manhattan total."""
    return gap * gap if squared else absolute(gap)


@helper
def pair_total(queries: Array, query: int, points: Array, point: int, features: int, squared: bool) -> float:
    """The Euclidean or Manhattan total of two rows, given where they start in flat arrays."""
    total = -0.0  # unlike +0, adding to it compiles to nothing
    for feature in range(features):
        total += term(queries[query + feature] - points[point + feature], squared)
    return total


@helper
def root(total: float, squared: bool) -> float:
    return sqrt(total) if squared else total


@helper
def precedes(total: float, row: float, other_total: float, other_row: float, squared: bool) -> bool:
    """Whether one neighbour comes before another. Roots are taken only for totals that nearly tie."""
    if total > other_total * ROOT_SLACK:
        return False
    if other_total > total * ROOT_SLACK:
        return True
    if total == other_total or root(total, squared) == root(other_total, squared):
        return row < other_row
    return total < other_total


def all_totals(space: Space, queries: Array, rows: slice) -> Array:
    """``[D, M|1, q, r]`` totals between queries ``[D, M|1, q, d]`` and some rows, present or not."""
    xp = namespace(queries)
    total = compared = xp.zeros((), dtype=xp.float64)
    for feature in range(queries.shape[-1]):
        gap = queries[..., feature, None] - space.points[:, None, None, rows, feature]
        if space.ranges is not None:
            extent = space.ranges[:, :, None, None, feature]
            numeric = extent != CATEGORICAL
            size = xp.where(numeric, xp.abs(gap) / xp.where(numeric, extent, 1.0), xp.astype(gap != 0, gap.dtype))
            total = total + xp.where(xp.isnan(gap), 0.0, size)
            compared = compared + xp.astype(~xp.isnan(gap), xp.float64)
        else:
            total = total + (gap * gap if space.metric is Metric.EUCLIDEAN else xp.abs(gap))
    if space.metric is Metric.GOWER:
        return xp.where(compared > 0, total / xp.maximum(compared, 1.0), 1.0)
    return total


def nearest_of(totals: Array, rows: Array, k: int, metric: Metric) -> tuple[Array, Array]:
    """The totals and rows of the first k neighbours among candidates on the last axis."""
    xp = namespace(totals)
    by_row = xp.argsort(rows, axis=-1)
    distances = xp.take_along_axis(to_distances(totals, metric), by_row, axis=-1)
    order = xp.take_along_axis(by_row, xp.argsort(distances, axis=-1, stable=True)[..., :k], axis=-1)
    return xp.take_along_axis(totals, order, axis=-1), xp.take_along_axis(rows, order, axis=-1)


def to_distances(totals: Array, metric: Metric) -> Array:
    return namespace(totals).sqrt(totals) if metric is Metric.EUCLIDEAN else totals
