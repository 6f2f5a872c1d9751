"""Linear regression by least squares."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuclf.backend import Array
from gpuclf.core.batch import Batch, MemberSize, Memory, Path, Status
from gpuclf.core.estimator import Regressor, fitted_attribute, store_parameters
from gpuclf.core.maths.posterior import LinearFit, member_status
from gpuclf.core.rules import BOOLEAN, N_JOBS, number
from gpuclf.docstrings import documented
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.linalg.whitening import Whitening, whiten, whiten_rows
from gpuclf.ops.moments import OUT_OF_RANGE, Moments, column_moments
from gpuclf.ops.rows import inner, lines, reduce_rows, sum_rows, take_rows

# The normal equations square the condition number. Solving again for the residuals wins the digits back.
_ROUNDS = 3


@dataclass(frozen=True)
class LeastSquaresFit(LinearFit):
    rank: Array  # [D, M|1, 1]

    negligible: ClassVar[float] = 0.0  # y may be in any units

    def explain(self, status: Status) -> str:
        return OUT_OF_RANGE


@documented()
class LinearRegression(Regressor):
    """Ordinary least squares for one target.

    Directions in which the features hardly vary are left out, so collinear columns share their effect and no
    coefficient explodes.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit a constant term.
    copy_X : bool, default=True
        Accepted as in scikit-learn. X is never written to.
    tol : float, default=1e-6
        A direction is left out if the standardised features spread along it by this much or less, or by no more
        than their own rounding error. Values below about 1e-7 have no further effect.
    $n_jobs

    Attributes
    ----------
    coef_ : array of shape (n_features,)
        The slope along each feature. After a fit on a y of shape (n, 1), it and `intercept_` have a first axis of 1.
    intercept_ : float
        The constant term, or 0 without ``fit_intercept``.
    rank_ : int
        How many directions were kept.
    $n_features_in_
    $feature_names_in_

    Examples
    --------
    >>> from gpuclf import LinearRegression
    >>> model = LinearRegression().fit([[0], [10], [100]], [32, 50, 212])
    >>> model.coef_, round(model.intercept_, 6)
    (array([1.8]), 32.0)
    """

    _keeps_column_target = True
    _rules: ClassVar = {"fit_intercept": BOOLEAN, "copy_X": BOOLEAN, "tol": number(0), "n_jobs": N_JOBS}

    def __init__(
        self, *, fit_intercept: bool = True, copy_X: bool = True, tol: float = 1e-6, n_jobs: int | None = None
    ) -> None:
        store_parameters(self, locals())

    def _memory(self, size: MemberSize) -> Memory:
        # The weights, and the covariance, or on wide data the rows, with the steps that whiten them.
        return Memory(8 * (size.rows + 6 * size.features * min(size.features, size.rows)))

    def _whitened(self, batch: Batch) -> tuple[Moments, Array, Whitening]:
        """The features' moments, which members are in range, and the inverse of the normal equations' matrix."""
        xp = batch.xp
        wide = batch.n_features > batch.n_rows
        moments, good = column_moments(batch.X, batch.weights, "diagonal" if wide else "pooled").usable()
        mean = moments.mean
        rounding = (mean * float(xp.finfo(batch.X.dtype).eps) / 2)[:, :, 0, :] ** 2
        if not wide:
            covariance = safe_divide(moments.scatter[:, :, 0, ...], moments.weight)
            products = covariance if self.fit_intercept else covariance + mean.mT * mean
            return moments, good, whiten(products, self.tol**2, rounding)
        weights = xp.ones((), dtype=xp.float64) if batch.weights is None else batch.weights[..., None]
        shares = safe_divide(weights, moments.weight)
        rows = batch.X[:, None, ...]
        if self.fit_intercept:
            rows = xp.where(moments.scatter > 0, rows - mean, 0.0)
        return moments, good, whiten_rows(xp.sqrt(shares) * xp.where(shares > 0, rows, 0.0), self.tol**2, rounding)

    @np.errstate(all="ignore")
    def _fit_batch(self, batch: Batch, path: Path) -> LeastSquaresFit:
        xp = batch.xp
        moments, good, white = self._whitened(batch)
        centre = moments.mean if self.fit_intercept else xp.zeros_like(moments.mean)

        coef = xp.zeros_like(centre)
        offset = xp.zeros_like(moments.weight)
        for _ in range(_ROUNDS):
            sums = safe_divide(_residual_sums(batch, centre, coef, offset), moments.weight)
            coef = coef + sums[..., :-1] @ white.basis @ white.basis.mT
            offset = offset + sums[..., -1:] * float(self.fit_intercept)
        good = (good & xp.all(xp.isfinite(coef + offset), axis=(-2, -1)))[..., None]
        return LeastSquaresFit(
            status=member_status(batch, path, good),
            centre=centre,
            coef=xp.where(good[..., None], coef, 0.0)[:, :, None, ...],
            offset=xp.where(good[..., None], offset, 0.0),
            rank=xp.count_nonzero(white.eigenvalues, axis=-1, keepdims=True),
        )

    @fitted_attribute
    def coef_(self) -> Array:
        coef = self._state.coef[0, 0, 0, ...]
        return coef if self._schema.column_target else coef[0, :]

    @fitted_attribute
    def intercept_(self) -> Array | float:
        fit = self._state
        intercept = fit.offset[0, 0, 0, :] - fit.coef[0, 0, 0, ...] @ fit.centre[0, 0, 0, :]
        return intercept if self._schema.column_target else float(intercept[0])

    @fitted_attribute
    def rank_(self) -> int:
        return int(self._state.rank[0, 0, 0])


def _residual_sums(batch: Batch, centre: Array, coef: Array, offset: Array) -> Array:
    """``[D, M|1, 1, d + 1]``: Σ w (y − ŷ) (x − centre), then Σ w (y − ŷ). The arguments are ``[D, M|1, 1, ...]``."""
    xp = batch.xp

    def block(rows: slice) -> Array:
        x = lines(take_rows(batch.X, rows)) - centre.mT
        residual = batch.y[..., None, rows] - offset - coef @ x
        if batch.weights is not None:
            weights = batch.weights[..., None, rows]
            residual = xp.where(weights > 0, weights * residual, 0.0)
        return xp.concat([inner(residual, x), sum_rows(residual)[..., None]], axis=-1)

    row_bytes = 24 * batch.n_sets * batch.n_members * (batch.n_features + 2)
    return reduce_rows(xp, block, batch.n_rows, row_bytes=row_bytes, result_bytes=0)
