"""Quadratic discriminant analysis: Gaussian classes, each with its own covariance."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array, Namespace, fused, namespace, to_host
from gpuclf.core.batch import Batch, MemberSize, Memory, Path, Status
from gpuclf.core.estimator import Classifier, DecisionMixin, fitted_attribute, store_parameters
from gpuclf.core.maths.gaussians import LOG_TWO_PI, DiagonalGaussians, FullGaussians
from gpuclf.core.maths.posterior import LogFit, class_priors, member_status, refuse_overflow
from gpuclf.core.rules import BOOLEAN, NONE, PER_CLASS, number, one_of
from gpuclf.docstrings import documented
from gpuclf.models.discriminant.descriptions import DISCRIMINANT
from gpuclf.models.discriminant.shrinkage import SHRINKAGE, shrink
from gpuclf.ops.classwise import safe_divide, safe_log
from gpuclf.ops.elementwise import multiply_add
from gpuclf.ops.linalg.whitening import eigh, whiten, whiten_definite
from gpuclf.ops.moments import OUT_OF_RANGE, Form, Moments, class_moments
from gpuclf.ops.rows import NARROW

_LARGE_SHARE = 0.6  # of an axis's largest entry. Entries often tie for the largest, and rounding would then choose


@dataclass(frozen=True)
class QuadraticDiscriminantFit(LogFit):
    status: Array
    priors: Array  # [D, M|1, P, K]
    singular: Array  # [D, M|1, P, K] booleans
    gaussians: DiagonalGaussians | FullGaussians

    @np.errstate(all="ignore")
    def scores(self, X: Array) -> Array:
        scores = refuse_overflow(self.gaussians.log_likelihood(X))
        # The textbook's discriminant leaves out the factors of 2π, which all classes share.
        scores += safe_log(self.priors)[..., None] + 0.5 * X.shape[-1] * LOG_TWO_PI
        return namespace(X).broadcast_to(scores, (*self.status.shape, *scores.shape[-2:]))

    def block_rows(self, width: int) -> int:
        classes, features = self.gaussians.mean.shape[-2:]
        return super().block_rows(width + classes * features // 2)

    def explain(self, status: Status) -> str:
        classes = np.flatnonzero(to_host(self.singular).any(axis=(0, 1, 2)))
        if not len(classes):
            return OUT_OF_RANGE
        return (
            f"The covariance matrix of classes_[{classes[0]}] is not full rank: the class has too few rows, or "
            "features that are constant or collinear in it. Increase reg_param or shrinkage."
        )


@fused
def _regularised(xp: Namespace, covariance: Array, reg: Array, identity: Array) -> Array:
    return (1 - reg) * covariance + reg * identity


@documented(DISCRIMINANT)
class QuadraticDiscriminantAnalysis(DecisionMixin, Classifier):
    """Quadratic discriminant analysis: normal classes, each with its own covariance.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        Accepted as in scikit-learn. Both give the same fit.
    $shrinkage
    $priors
    reg_param : float, default=0.0
        A number r from 0 to 1 replaces each covariance Σ by (1 − r) Σ + r I, after any shrinkage.
    covariance_type : {"full", "diag"}, default="full"
        ``"diag"`` keeps only the variances, which is Gaussian naive Bayes without smoothing. It takes no
        ``shrinkage``.
    $store_covariance
    tol : float, default=1e-4
        Without ``reg_param`` or ``shrinkage``, the fit is refused if a class's standardised rows spread by this
        much or less in some direction.

    Attributes
    ----------
    covariance_ : array of shape (n_classes, n_features, n_features)
        Each class's covariance, divided by its n, after ``shrinkage`` and ``reg_param``.
    scalings_ : array of shape (n_classes, n_features)
        The variances along each class's principal axes, largest first.
    rotations_ : array of shape (n_classes, n_features, n_features)
        Those axes, as columns, with the same signs on every device.
    $common_attributes

    Examples
    --------
    >>> import gpuclf
    >>> X, y = gpuclf.flag("quartered").sample(1000)  # XOR, which no line separates
    >>> model = gpuclf.QuadraticDiscriminantAnalysis().fit(X, y)
    >>> model.predict([[0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5]])
    array([1, 0, 1])
    """

    _rules: ClassVar = {
        "solver": one_of("svd", "eigen"),
        "shrinkage": SHRINKAGE,
        "priors": NONE | PER_CLASS,
        "reg_param": number(0, 1, "[]"),
        "covariance_type": one_of("full", "diag"),
        "store_covariance": BOOLEAN,
        "tol": number(0),
    }

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        reg_param: float = 0.0,
        covariance_type: str = "full",
        store_covariance: bool = False,
        tol: float = 1e-4,
    ) -> None:
        store_parameters(self, locals())

    def _check_params(self) -> None:
        super()._check_params()
        if self.covariance_type == "diag" and self.shrinkage is not None:
            raise ValueError("shrinkage needs covariance_type='full'; use reg_param with 'diag'.")

    def _path_params(self) -> frozenset[str]:
        return frozenset({"reg_param", "shrinkage", "priors"})

    def _memory(self, size: MemberSize) -> Memory:
        # Weights by row and class, and each candidate's covariances with the steps that shrink and whiten them.
        covariance = size.features**2 if self.covariance_type == "full" else size.features
        return Memory(8 * size.classes * (size.rows + 6 * size.candidates * covariance))

    def _fit_batch(self, batch: Batch, path: Path) -> QuadraticDiscriminantFit:
        xp = batch.xp
        form: Form = "full" if self.covariance_type == "full" else "diagonal"
        moments, good = class_moments(batch.X, batch.y, batch.weights, batch.n_classes, form).usable()
        weight = moments.weight[:, :, None, :, 0]
        gaussians, singular = (self._full if form == "full" else self._diagonal)(moments, batch, path)
        singular = singular & (weight > 0)
        status = member_status(batch, path, good[..., None] & ~xp.any(singular, axis=-1))
        return QuadraticDiscriminantFit(status, class_priors(weight, path, "priors"), singular, gaussians)

    def _full(self, moments: Moments, batch: Batch, path: Path) -> tuple[FullGaussians, Array]:
        """The densities, and ``[D, M|1, P, K]``, which are singular."""
        xp = batch.xp
        features = batch.n_features
        reg = path.values(xp, lambda model: model.reg_param)[..., None, None, None]
        covariance = shrink(safe_divide(moments.scatter, moments.weight[..., None]), moments, batch, path)
        covariance = _regularised(covariance, reg, xp.eye(features, dtype=xp.float64))
        cutoff = path.values(xp, lambda model: 0.0 if model.reg_param or model.shrinkage else self.tol**2)
        # A ridge of this size keeps every covariance far from singular.
        if features >= NARROW and bool(xp.all(reg[..., 0, 0] > 1e-6 * xp.linalg.trace(covariance))):
            white = whiten_definite(covariance)
        else:
            white = whiten(covariance, cutoff[..., None, None])
        gaussians = FullGaussians(
            mean=moments.mean[:, :, None, ...],
            covariance=covariance,
            centre=moments.centre()[:, :, None, ...],
            whitener=xp.where(moments.weight[:, :, None, :, :, None] > 0, white.basis.mT, 0.0),
            log_peak=multiply_add(white.log_determinant, -0.5, -0.5 * features * LOG_TWO_PI),
        )
        return gaussians, xp.any(white.eigenvalues == 0, axis=-1)

    def _diagonal(self, moments: Moments, batch: Batch, path: Path) -> tuple[DiagonalGaussians, Array]:
        xp = batch.xp
        reg = path.values(xp, lambda model: model.reg_param)[..., None, None]
        variance = (1 - reg) * safe_divide(moments.scatter, moments.weight)[:, :, None, ...] + reg
        informative = ((moments.variance(moments.centre()) > 0) & (moments.weight > 0))[:, :, None, ...]
        gaussians = DiagonalGaussians.of(moments.mean[:, :, None, ...], variance, informative)
        return gaussians, xp.any(informative & (variance == 0), axis=-1)

    @fitted_attribute
    def priors_(self) -> Array:
        return self._state.priors[0, 0, 0, :]

    @fitted_attribute
    def means_(self) -> Array:
        return self._state.gaussians.mean[0, 0, 0, ...]

    @fitted_attribute
    def covariance_(self) -> Array:
        """``[K, d, d]``, as regularised."""
        gaussians = self._state.gaussians
        if isinstance(gaussians, FullGaussians):
            return gaussians.covariance[0, 0, 0, ...]
        xp = namespace(gaussians.variance)
        return gaussians.variance[0, 0, 0, :, :, None] * xp.eye(self.n_features_in_, dtype=xp.float64)

    @fitted_attribute
    def scalings_(self) -> Array:
        """``[K, d]`` variances along each class's principal axes, largest first."""
        values, _ = eigh(self.covariance_)
        return namespace(values).flip(values, axis=-1)

    @fitted_attribute
    def rotations_(self) -> Array:
        """``[K, d, d]``, whose columns are those axes."""
        _, vectors = eigh(self.covariance_)
        xp = namespace(vectors)
        # Solvers differ on signs, so make each axis's first large entry positive.
        sizes = xp.abs(vectors)
        is_large = xp.astype(sizes > xp.max(sizes, axis=1, keepdims=True) * _LARGE_SHARE, xp.int8)
        leading = xp.take_along_axis(vectors, xp.argmax(is_large, axis=1, keepdims=True), axis=1)
        return xp.flip(xp.where(leading < 0, -vectors, vectors), axis=-1)
