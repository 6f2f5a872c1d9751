"""Whether a network's features are standardised, and by what centre and scale."""

import math
from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, namespace
from gpuclf.core.batch import Batch
from gpuclf.core.maths.spread import measure, measure_columns
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.moments import column_moments
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.sparse_columns import SparseColumns

# Initial weights and learning rates suit features of about unit size. Outside these limits a network learns little.
_LARGEST_SIZE = 20.0  # the root mean square of any feature
_LEAST_SPREAD = 0.05  # the standard deviation of the feature that varies most, and of any that is not mostly zeros
_LARGEST_OFFSET = 10.0  # the mean of any feature, in its standard deviations
_FARTHEST_INPUT = 30.0  # standard deviations, at which a standardised value is clipped


class Scaling(NamedTuple):
    """Each feature's centre and scale: ``[D, M, 1, d]`` or, for N networks, ``[N, d, 1]``."""

    centre: Array
    scale: Array
    standardized: Array  # booleans, with 1 for d

    def apply(self, x: Array) -> Array:
        """``(x − centre) * scale``; clipped if standardised, so that an outlier cannot swamp its minibatch."""
        xp = namespace(x)
        limit = xp.where(self.standardized, _FARTHEST_INPUT, xp.full((), math.inf, dtype=xp.float64))
        return xp.minimum(xp.maximum((x - self.centre) * self.scale, -limit), limit)


@np.errstate(all="ignore")
def choose_scaling(batch: Batch, standardize: bool | str) -> tuple[Scaling, Array]:
    """Each member's scaling; and ``[D, M, 1]``, whether its features are in range."""
    xp = batch.xp
    lead = (batch.n_sets, batch.n_members, 1)
    columns = None
    if is_sparse(batch.X):
        weights = xp.ones((1, batch.n_rows), dtype=xp.float64) if batch.weights is None else batch.weights[0, ...]
        columns = SparseColumns.of(batch.X, weights)
    moments = column_moments(batch.X, batch.weights, "diagonal") if columns is None else columns.moments()
    moments, good = moments.usable()
    mean = moments.mean
    variance = safe_divide(moments.scatter, moments.weight)
    varies = variance > (1e-15 * mean) ** 2  # by more than rounding
    if standardize == "auto":
        square = mean**2 + variance
        narrow = variance < _LEAST_SPREAD**2
        # A rare flag or an image's edge has a small spread but is of the right size.
        mostly_zeros = 4 * safe_divide(moments.magnitude, moments.weight) ** 2 < square
        badly_scaled = varies & ((narrow & ~mostly_zeros) | (mean**2 > _LARGEST_OFFSET**2 * variance))
        chosen = xp.any((square > _LARGEST_SIZE**2) | badly_scaled, axis=-1) | xp.all(narrow, axis=-1)
    else:
        chosen = xp.full((1, 1, 1), bool(standardize))
    chosen = xp.broadcast_to(chosen[..., None], (*lead, 1))
    if bool(xp.any(chosen)):
        bulk = measure(batch, full=False) if columns is None else measure_columns(columns, moments)
        mean, variance = (table[:, :, None, :] for table in bulk[:2])
    scale = 1 / xp.sqrt(xp.where(chosen & varies, variance, 1.0))
    return Scaling(xp.where(chosen, mean, 0.0), scale, chosen), xp.broadcast_to(good[..., None], lead)
