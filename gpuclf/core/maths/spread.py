"""Where the bulk of each feature lies.

Logistic regression and networks learn in standardised units. If one far outlier set a feature's unit, the
differences between all the other rows would look like nothing, and the fit would end with that feature unused.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpuclf.backend import Array, Namespace, fused, namespace
from gpuclf.core.batch import Batch
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.moments import Moments, chosen_moments, column_moments, in_range, merge
from gpuclf.ops.rows import accumulate, inner, is_sparse, lines, map_values, reduce_rows, row_width, sum_rows, take_rows
from gpuclf.ops.running_moments import column_variances
from gpuclf.ops.sparse_columns import SparseColumns

_FAR = 3  # standard deviations
_DOMINANT = 100  # far values are set aside if they raise a variance this many times


class Spread(NamedTuple):
    mean: Array  # [D, M|1, d]
    spread: Array  # [D, M|1, d] variances, or [D, M|1, d, d] covariances
    good: Array  # [D, M|1] whether the features are in range; if not, the others are zeros
    outliers: Array | None  # [D, M|1] whether any values were set aside; None if no member's were


def measure(batch: Batch, full: bool) -> Spread:
    """Each member's means and variances, or with ``full``, which needs dense X, its covariances."""
    xp = batch.xp
    weights = xp.ones((1, 1, batch.n_rows), dtype=xp.float64) if batch.weights is None else batch.weights
    if is_sparse(batch.X):
        return _measure_sparse(batch, weights)
    moments = column_moments(batch.X, batch.weights, "pooled") if full else column_variances(batch.X, batch.weights)
    moments, good = moments.usable()
    spread = safe_divide(moments.scatter, moments.weight[..., None] if full else moments.weight)[:, :, 0, ...]
    mean = moments.mean[:, :, 0, :]
    variance = xp.linalg.diagonal(spread) if full else spread

    deviations = _deviations(batch, weights, mean)
    bulk = _bulk(mean, variance, deviations, moments.weight[..., 0], partial(_near_moments, batch, weights))
    if bulk is None:
        return Spread(mean, spread, good, None)
    mean, variance, trimmed = bulk
    if full:  # the correlations of a trimmed feature were its outliers'
        alone = variance[..., None] * xp.eye(batch.n_features, dtype=xp.float64)
        variance = xp.where(trimmed[..., :, None] | trimmed[..., None, :], alone, spread)
    return Spread(mean, variance, good, xp.any(trimmed, axis=-1))


def measure_columns(columns: SparseColumns, moments: Moments) -> tuple[Array, Array]:
    """``[1, M, d]``: the means and variances that `measure` gives for the dense form, from the usable moments."""
    xp = namespace(columns.values)

    def mean_and_variance(moments: Moments) -> tuple[Array, Array]:
        return moments.mean[:, :, 0, :], safe_divide(moments.scatter, moments.weight)[:, :, 0, :]

    def distances(mean: Array) -> Array:
        return xp.abs(columns.values - columns.for_each(mean))

    def near_moments(mean: Array, variance: Array, _: Array) -> tuple[Array, Array]:
        return mean_and_variance(columns.moments(distances(mean) <= columns.for_each(_FAR * xp.sqrt(variance))))

    mean, variance = mean_and_variance(moments)
    deviations = columns.sums(columns.weights * distances(mean))[None, ...]
    bulk = _bulk(mean, variance, deviations, moments.weight[:, :, 0, :], near_moments)
    return (mean, variance) if bulk is None else bulk[:2]


def _bulk(
    mean: Array,
    variance: Array,
    deviations: Array,
    weight: Array,
    near_moments: Callable[[Array, Array, Array], tuple[Array, Array]],
) -> tuple[Array, Array, Array] | None:
    """The means and variances once far values are set aside, and where any were; or None if there are none."""
    xp = namespace(mean)
    suspect = _may_have_far_values(deviations, variance, weight)
    if not bool(xp.any(suspect)):
        return None
    bulk_mean = mean
    bulk_variance = variance
    while True:
        near_mean, near_variance = near_moments(bulk_mean, bulk_variance, suspect)
        # Go on while setting values aside shrinks the variance, but never to almost nothing: a 0/1 feature with
        # rare ones would become a constant, and outliers would overflow when they are squared in the new units.
        suspect = suspect & (near_variance > 1e-60 * variance) & (near_variance < 0.6 * bulk_variance)
        if not bool(xp.any(suspect)):
            break
        bulk_mean = xp.where(suspect, near_mean, bulk_mean)
        bulk_variance = xp.where(suspect, near_variance, bulk_variance)
    trimmed = _DOMINANT * bulk_variance < variance
    if not bool(xp.any(trimmed)):
        return None
    return xp.where(trimmed, bulk_mean, mean), xp.where(trimmed, bulk_variance, variance), trimmed


@fused
def is_varying(xp: Namespace, variance: Array, mean: Array) -> Array:
    """Values that differ only in their last bits, such as 0.3 and 0.1 + 0.2, are one constant."""
    return xp.sqrt(variance) > 4 * sys.float_info.epsilon * xp.abs(mean)


@fused
def _may_have_far_values(xp: Namespace, deviations: Array, variance: Array, weight: Array) -> Array:
    """Far values raise the standard deviation much more than the mean absolute deviation, ``deviations / weight``."""
    return deviations < 0.7 * xp.sqrt(variance) * weight


def _row_bytes(batch: Batch) -> int:
    return 32 * batch.n_sets * batch.n_members * row_width(batch.X)


def _deviations(batch: Batch, weights: Array, mean: Array) -> Array:
    """``[D, M|1, d]``: Σ w |x − mean|."""

    def block(rows: slice) -> Array:
        return inner(weights[..., None, rows], batch.xp.abs(lines(take_rows(batch.X, rows)) - mean[..., None]))

    return reduce_rows(batch.xp, block, batch.n_rows, row_bytes=_row_bytes(batch), result_bytes=0)[:, :, 0, :]


def _near_moments(batch: Batch, weights: Array, mean: Array, variance: Array, wanted: Array) -> tuple[Array, Array]:
    """``[D, M|1, d]`` means and variances of the values that are not far out. They are right only where ``wanted``."""
    xp = batch.xp
    is_taken = xp.any(wanted, axis=(0, 1))
    (features,) = xp.nonzero(is_taken)
    centre, reach = (xp.take(table, features, axis=-1)[..., None] for table in (mean, _FAR * xp.sqrt(variance)))

    def block(rows: slice) -> Moments:
        x = lines(xp.take(take_rows(batch.X, rows), features, axis=-1))
        return chosen_moments(x, xp.abs(x - centre) <= reach, weights[..., None, rows])

    row_bytes = 32 * math.prod(centre.shape)
    near = reduce_rows(xp, block, batch.n_rows, row_bytes=row_bytes, result_bytes=0, combine=merge)
    places = xp.maximum(xp.cumulative_sum(xp.astype(is_taken, xp.int64)) - 1, 0)
    near_mean, near_variance = near.mean[:, :, 0, :], safe_divide(near.scatter, near.weight)[:, :, 0, :]
    return xp.take(near_mean, places, axis=-1), xp.take(near_variance, places, axis=-1)


def _measure_sparse(batch: Batch, weights: Array) -> Spread:
    """From sums of powers, since shifting would fill the matrix. Rough variances do for choosing units."""
    xp = batch.xp
    terms = (
        lambda x: x,
        xp.abs,
        lambda x: xp.minimum(xp.abs(x), 1e140) ** 2,  # an absent row must not overflow
        lambda x: x != 0,
        lambda x: xp.log(xp.where(x != 0, xp.abs(x), 1.0)),
    )

    def block(rows: slice) -> tuple[Array, ...]:
        X = map_values(lambda x: x, take_rows(batch.X, rows))
        shares = weights[..., None, rows]
        return sum_rows(shares)[..., None], *(accumulate(shares, map_values(term, X)) for term in terms)

    result_bytes = 8 * len(terms) * weights.shape[1] * batch.n_features
    weight, *sums = reduce_rows(xp, block, batch.n_rows, row_bytes=_row_bytes(batch), result_bytes=result_bytes)
    mean, magnitude, square, density, log = (safe_divide(part, weight)[:, :, 0, :] for part in sums)
    good = in_range(magnitude, xp.ones_like(magnitude), square)
    typical = density * xp.exp(2 * safe_divide(log, density))  # outliers hardly move a geometric mean
    trimmed = square > _DOMINANT**2 * typical
    mean = xp.where(trimmed | ~good[..., None], 0.0, mean)
    variance = xp.where(trimmed, _DOMINANT * typical, xp.maximum(square - mean**2, 1e-12 * square))
    return Spread(mean, xp.where(good[..., None], variance, 0.0), good, xp.any(trimmed, axis=-1))
