"""What the models whose scores are log probabilities share: priors, softmax and linear scores."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array, Namespace, fused, namespace, to_host
from gpuclf.core.batch import Batch, Fitted, Path, Status
from gpuclf.core.estimator import DecisionMixin, fitted_attribute
from gpuclf.input.labels import as_array
from gpuclf.ops.classwise import level_margins, safe_divide
from gpuclf.ops.rows import NARROW, project
from gpuclf.ops.softmax import log_softmax, softmax


def member_status(batch: Batch, path: Path, good: Array, converged: Array | None = None) -> Array:
    """``[D, M, P]`` `Status` values, from booleans that broadcast to that shape."""
    xp = batch.xp
    status = xp.zeros((batch.n_sets, batch.n_members, path.length), dtype=xp.int64)
    if converged is not None:
        status = xp.where(converged, status, int(Status.NOT_CONVERGED))
    return xp.where(good, status, int(Status.FAILED))


def class_priors(weight: Array, path: Path, name: str, equal: bool = False) -> Array:
    """``[D, M|1, P, K]`` priors: each candidate's parameter ``name``, or else the class frequencies.

    ``weight`` is ``[D, M|1, 1, K]``. A member spreads the priors over the classes that it has. With
    ``equal``, those share alike when no priors are given.
    """
    xp = namespace(weight)
    count = weight.shape[-1]

    def read(model: Any) -> np.ndarray:
        if getattr(model, name) is None:
            return np.zeros(count)
        priors = to_host(as_array(getattr(model, name))).astype(np.float64)
        if priors.shape != (count,):
            raise ValueError(f"Number of priors must match number of classes: {name} needs {count} values.")
        if not (np.isfinite(priors).all() and (priors >= 0).all() and priors.any()):
            raise ValueError(f"{name} must be finite, non-negative and not all zero; got {priors}.")
        return priors

    present = weight > 0
    given = xp.where(present, path.values(xp, read), 0.0)
    most_given = xp.max(given, axis=-1, keepdims=True)
    has_rows = xp.any(present, axis=-1, keepdims=True)
    priors = _chosen_priors(given, most_given, xp.astype(present, xp.float64) if equal else weight, has_rows)
    return safe_divide(priors, xp.sum(priors, axis=-1, keepdims=True))


@fused
def _chosen_priors(xp: Namespace, given: Array, most_given: Array, otherwise: Array, has_rows: Array) -> Array:
    """The given priors if there are any. A member without rows gets equal ones, so that its scores are finite."""
    return xp.where(most_given > 0, given, xp.where(has_rows, otherwise, 1.0))


def scored_classes(present: Array) -> Array:
    """Which of the ``present[..., K]`` classes learn a score. Of two, the first is held at 0, as in a binary fit."""
    xp = namespace(present)
    place = xp.cumulative_sum(xp.astype(present, xp.int64), axis=-1)
    return present & ((place > 1) | (place[..., -1:] > 2))


def refuse_overflow(scores: Array) -> Array:
    """The scores, which must all be finite."""
    xp = namespace(scores)
    if not bool(xp.all(xp.isfinite(scores))):
        raise ValueError("X holds values so far from the training data that their scores overflow float64.")
    return scores


class LogFit(Fitted):
    """A fit whose scores are log probabilities, up to a constant in each row."""

    def to_proba(self, scores: Array) -> Array:
        return softmax(scores)

    def to_log_proba(self, scores: Array) -> Array:
        return log_softmax(scores)

    def to_decision(self, scores: Array) -> Array:
        # A class that the member lacks scores minus infinity, which sums of decisions could not take.
        decision = super().to_decision(namespace(scores).maximum(scores, -1e300))
        return level_margins(decision) if scores.shape[-2] == 2 else decision


@dataclass(frozen=True)
class LinearFit(LogFit):
    """Class k scores ``coef[k] · (x − centre) + offset[k]``. Centring keeps large offsets from cancelling."""

    status: Array
    centre: Array  # [D, M|1, 1, d]
    coef: Array  # [D, M|1, P, K, d]
    offset: Array  # [D, M|1, P, K]; minus infinity for a class that the member lacks

    negligible: ClassVar[float] = 1e-14  # an error in a score, such as a log probability, that never matters

    @cached_property
    def _intercept(self) -> Array | None:
        """``[D, M|1, P, K]`` for X as it is, so that wide rows need no centred copy; None if that loses digits."""
        xp = namespace(self.coef)
        if not xp.is_numpy or self.coef.shape[-1] < NARROW:
            return None
        centre = self.centre[..., None]
        rounding = sys.float_info.epsilon * (xp.abs(self.coef) @ xp.abs(centre))[..., 0]
        is_safe = xp.all(rounding <= self.negligible + 1e-15 * xp.abs(self.offset))
        return self.offset - (self.coef @ centre)[..., 0] if is_safe else None

    @np.errstate(all="ignore")
    def scores(self, X: Array) -> Array:
        xp = namespace(self.coef)
        centre, offset = (self.centre[:, :, 0, :], self.offset) if self._intercept is None else (None, self._intercept)
        scores = refuse_overflow(project(self.coef, X, centre))
        scores += offset[..., None]
        return xp.broadcast_to(scores, (*self.status.shape, *scores.shape[-2:]))

    def block_rows(self, width: int) -> int:
        # Each block of sparse rows reads all the coefficients.
        return max(super().block_rows(width), 24 * self.coef.shape[-1] // width)


class LinearMixin(DecisionMixin):
    """``coef_`` and ``intercept_`` of a `LinearFit`."""

    def _hyperplanes(self) -> tuple[Array, Array]:
        """``[K, d]`` and ``[K]``, for X as it is given."""
        fit = self._state
        coef = fit.coef[0, 0, 0, ...]
        return coef, fit.offset[0, 0, 0, :] - coef @ fit.centre[0, 0, 0, :]

    def _published(self, part: int) -> Array:
        values = self._hyperplanes()[part]
        return values[1:, ...] - values[:1, ...] if values.shape[0] == 2 else values

    @fitted_attribute
    def coef_(self) -> Array:
        """``[K, d]``; for two classes ``[1, d]``, towards the second."""
        return self._published(0)

    @fitted_attribute
    def intercept_(self) -> Array:
        """``[K]``; for two classes ``[1]``."""
        return self._published(1)
