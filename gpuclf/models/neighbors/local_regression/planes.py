"""A weighted least-squares plane around each query. One search at the largest k answers every ``n_neighbors``."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuclf.backend import Array, block_size, namespace
from gpuclf.core.batch import Batch, Fitted, Path, Status
from gpuclf.core.maths.posterior import member_status
from gpuclf.models.neighbors.geometry import Geometry
from gpuclf.models.neighbors.search import Index, Neighbors, map_neighbors
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.linalg.whitening import eigh

_ROWS_PER_UNKNOWN = 10  # the neighbours that n_neighbors=None takes for each coefficient of the plane
_FLAT = 1e-12  # a direction with under this share of the largest variance does not determine a slope
_NARROWEST = 1e-3  # a feature is stretched to at least this share of the widest one, so that it is not taken for flat
_ROUNDING = 1e-6  # unless it varies by less than this share of its size, as float32's rounding can
_BEYOND = 1e300  # the distance of a neighbour that is not there. Infinity would give NaN weights
_EUCLIDEAN = Geometry("euclidean", (), "auto", 30)


def tricube(distances: Array, counts: Array) -> Array:
    """``[D, M, P, q, k]``: (1 − (r/rₖ)³)³ for the first ``counts[D, M, P]`` of ``distances[D, M|1, q, k]``.

    If all of those are as far as the last, none would count, so they count alike.
    """
    xp = namespace(distances)
    last = counts[..., None, None] - 1
    distances = distances[:, :, None, ...]
    reach = xp.take_along_axis(distances, last, axis=4)
    ratio = safe_divide(xp.minimum(distances, reach), reach)
    rest = 1 - ratio * ratio * ratio
    listed = xp.astype(xp.arange(distances.shape[-1]) <= last, xp.float64)
    return listed * xp.where(distances[..., :1] < reach, rest * rest * rest, 1.0)


def plane_heights(points: Array, targets: Array, weights: Array, queries: Array) -> Array:
    """At ``queries[..., 1, d]``, the planes through ``points[..., k, d]`` with ``targets`` and ``weights[..., k]``.

    The height is ȳ + (x − x̄)ᵀ C⁺ c, where C is the covariance of the points and c their covariance with y. The
    pseudo-inverse leaves the plane level along any direction in which the points do not vary.
    """
    xp = namespace(points)
    shares = safe_divide(weights, xp.sum(weights, axis=-1, keepdims=True))[..., None, :]
    # Measured from the nearest point, a large offset costs no digits and a constant feature is exactly 0.
    nearest = points[..., :1, :]
    units = _units(xp.where(weights[..., None] > 0, points - nearest, 0.0), nearest)
    points = (points - nearest) / units
    queries = (queries - nearest) / units
    centre = shares @ points
    level = shares @ targets[..., None]
    centred = points - centre
    weighted = shares * centred.mT
    variances, directions = eigh(weighted @ centred)
    variances = xp.where(variances > _FLAT * variances[..., -1:], variances, 0.0)
    slopes = safe_divide(directions.mT @ (weighted @ (targets[..., None] - level)), variances[..., None])
    return (level + (queries - centre) @ directions @ slopes)[..., 0, 0]


def _units(offsets: Array, nearest: Array) -> Array:
    """``[..., 1, d]``: 1 for most features, and less for those that are dwarfed by another, such as a timestamp."""
    xp = namespace(offsets)
    widths = xp.max(xp.abs(offsets), axis=-2, keepdims=True)
    least = _NARROWEST * xp.max(widths, axis=-1, keepdims=True)
    return xp.where((widths < least) & (widths > _ROUNDING * xp.abs(nearest)), safe_divide(widths, least), 1.0)


@dataclass(frozen=True)
class LocalPlanes(Fitted):
    """The training rows of a batch. The index over them is built at the first query on each device."""

    status: Array
    X: Array  # [D, 1, 1, n, d]
    targets: Array  # [D|1, M|1, 1, n]
    weights: Array  # [D|1, M|1, 1, n]
    counts: Array  # [D, M, P] how many neighbours each fit takes: at least 1
    most_neighbors: int  # no count is larger

    @cached_property
    def index(self) -> Index:
        xp = namespace(self.X)
        _, members, _, n = self.weights.shape
        present = xp.broadcast_to(self.weights[:, :, 0, :], (self.X.shape[0], members, n)) > 0
        return _EUCLIDEAN.index(self.X[:, 0, 0, ...], present)

    def scores(self, X: Array) -> Array:
        xp = namespace(X)
        queries: Array = _EUCLIDEAN.queries(X)
        distances, rows = self._nearest(queries)
        points = xp.astype(_at_rows(self.X, rows), xp.float64, copy=False)
        targets, weights = (_at_rows(table[..., None], rows)[..., 0] for table in (self.targets, self.weights))
        weights = weights * tricube(distances, self.counts)
        return plane_heights(points, targets, weights, queries[:, :, None, :, None, :])[..., None, :]

    def _nearest(self, queries: Array) -> tuple[Array, Array]:
        """``[D, M|1, q, k]`` distances and rows. Where a member has too few rows, its lists go on with any row."""
        xp = namespace(queries)
        k = self.most_neighbors
        sets = self.X.shape[0]

        def side_by_side(found: Neighbors, _: slice) -> Array:
            return xp.concat([found.distances, xp.astype(found.rows, xp.float64)], axis=2)

        lead = (sets, max(queries.shape[1], self.weights.shape[1]), 2 * k)
        table = map_neighbors(self.index, queries, np.full(sets, k), side_by_side, lead).mT
        rows = xp.astype(table[..., k:], xp.int64)
        n = self.X.shape[3]
        return xp.where(rows < n, table[..., :k], _BEYOND), xp.minimum(rows, n - 1)

    def block_rows(self, width: int) -> int:
        # Asking for the index builds it once, before threads share out the blocks.
        xp = namespace(self.index.space.points)
        k = self.most_neighbors
        return block_size(xp, 8 * math.prod(self.status.shape) * (k + width) * (3 * width + 2))

    def explain(self, status: Status) -> str:
        rows = f"n_samples = {self.X.shape[3]}, and rows of weight 0 or outside a fold do not count"
        return f"n_neighbors needs at least as many training rows, but {rows}. Lower n_neighbors."


def _at_rows(table: Array, rows: Array) -> Array:
    """``[D, M, 1, q, k, w]``: ``table[D|1, M|1, 1, n, w]`` at ``rows[D, M|1, q, k]``."""
    xp = namespace(table)
    sets, members, _, n, width = table.shape
    places = n * xp.reshape(xp.arange(sets * members), (sets, members, 1, 1)) + rows
    found = xp.take(xp.reshape(table, (-1, width)), xp.reshape(places, (-1,)), axis=0)
    return xp.reshape(found, (*places.shape, width))[:, :, None, ...]


def fit_planes(batch: Batch, path: Path) -> LocalPlanes:
    """Keep a copy of a batch's rows. A candidate fails for a member with fewer rows than it asks for."""
    xp = batch.xp
    n = batch.n_rows
    _EUCLIDEAN.check(batch.X, training=True)
    usual = _ROWS_PER_UNKNOWN * (batch.n_features + 1)
    wanted = path.table(lambda model: min(int(model.n_neighbors or usual), n), np.int64)
    rows = xp.count_nonzero(batch.row_weights(), axis=-1, keepdims=True)
    enough = path.values(xp, lambda model: min(int(model.n_neighbors or 1), n + 1)) <= xp.astype(rows, xp.float64)
    weights = xp.ones((1, 1, n), dtype=xp.float64) if batch.weights is None else batch.weights
    return LocalPlanes(
        status=member_status(batch, path, enough),
        X=xp.asarray(xp.contiguous(batch.X), copy=True)[:, None, None, ...],
        targets=xp.asarray(batch.y, copy=True)[:, :, None, :],
        weights=xp.asarray(weights, copy=True)[:, :, None, :],
        counts=xp.maximum(xp.minimum(xp.asarray(wanted), xp.astype(rows, xp.int64)), 1),
        most_neighbors=int(wanted.max()),
    )
