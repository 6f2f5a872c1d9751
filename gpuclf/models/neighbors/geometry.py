"""Each metric as a space that the search understands."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclf.backend import Array, move, namespace
from gpuclf.models.neighbors.directions import directions
from gpuclf.models.neighbors.search import CATEGORICAL, LARGEST_VALUE, Index, Method, Metric, Space, build_index
from gpuclf.ops.rows import is_sparse, stored
from gpuclf.ops.sparse import SparseRows

_SEARCHED_AS = {
    "euclidean": Metric.EUCLIDEAN,
    "manhattan": Metric.MANHATTAN,
    "cosine": Metric.EUCLIDEAN,
    "gower": Metric.GOWER,
}


@dataclass(frozen=True)
class Geometry:
    """How distances are measured and searched."""

    metric: str
    categories: tuple[int, ...]  # as in a batch
    method: Method
    leaf_size: int

    def index(self, X: Array | SparseRows, present: Array) -> Index:
        """The index over rows ``X[D, n, d]`` for members that hold the rows ``present[D, M|1, n]``."""
        xp = namespace(present)
        points = directions(X, spare=0) if self.metric == "cosine" else X
        if not isinstance(points, SparseRows):
            points = xp.contiguous(xp.astype(points, xp.float64, copy=False))
        ranges = self._ranges(points, present) if self.metric == "gower" else None
        space = Space(points, xp.contiguous(present), _SEARCHED_AS[self.metric], ranges)
        return build_index(space, self.method, self.leaf_size)

    def check(self, X: Array, *, training: bool) -> None:
        """Refuse values whose squared gaps float64 cannot hold."""
        xp = namespace(X)
        if X.dtype == xp.float32 or self.metric == "cosine" or 0 in X.shape:
            return
        values = xp.where(xp.isnan(X), 0.0, X) if self.metric == "gower" else X
        largest = float(xp.maximum(xp.max(values), -xp.min(values)))
        if largest > LARGEST_VALUE or (training and 0 < largest < 1 / LARGEST_VALUE):
            raise ValueError(
                f"The largest magnitude in X is {largest:.3g}, but k-NN needs it between "
                f"{1 / LARGEST_VALUE:g} and {LARGEST_VALUE:g} to measure distances. Rescale X."
            )

    def queries(self, X: Any) -> Array | SparseRows:
        """Queries ``[..., d]``, or the rows of a CSR matrix, in the index's coordinates."""
        xp = namespace(X)
        self.check(stored(X), training=False)
        if self.metric == "cosine":
            return directions(SparseRows.of(X) if is_sparse(X) else X, spare=1)
        # A copy, since kernels are compiled anew for read-only arrays.
        return SparseRows.of(X) if is_sparse(X) else xp.astype(X, xp.float64, copy=True)

    def distances(self, searched: Array) -> Array:
        """The metric's distances from those that the search gives."""
        # For unit vectors, 1 - cos = |u - v|² / 2, which does not cancel at small angles.
        return searched * searched / 2 if self.metric == "cosine" else searched

    def _ranges(self, X: Array, present: Array) -> Array:
        """``[D, M|1, d]``: Gower's divisors. A feature that does not vary gets infinity, and so counts as equal."""
        xp = namespace(X)
        columns = xp.contiguous(X.mT)[:, None, :, :]
        known = present[:, :, None, :] & ~xp.isnan(columns)
        high = xp.max(xp.where(known, columns, -math.inf), axis=-1)
        low = xp.min(xp.where(known, columns, math.inf), axis=-1)
        categorical = move(np.asarray(self.categories or [0]) > 0, xp)
        return xp.where(categorical, CATEGORICAL, xp.where(high > low, high - low, math.inf))
