"""Coordinates in which logistic regression is well scaled.

A point is ``[D, M|1, P, K − 1, d + 1]``. Its rows are orthonormal contrasts between the classes that a member
has, which leaves out the direction that softmax ignores. Its columns are the standardised features, then the
intercept. The coordinates change how soon a solver arrives, and never where.

An L1 term is a sum over each class's own coefficients, so with one, a point has a row for each class instead. Two
classes still have one row between them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpuclf.backend import Array, Namespace, fused, move, namespace
from gpuclf.core.batch import Batch
from gpuclf.core.maths.posterior import scored_classes
from gpuclf.core.maths.spread import measure
from gpuclf.core.maths.weighting import class_totals
from gpuclf.ops.classwise import safe_divide, small_product
from gpuclf.ops.elementwise import log_or_zero, product
from gpuclf.ops.linalg.whitening import eigh, whiten
from gpuclf.ops.rows import is_sparse

_NEAR = 4.0  # from a centre to the origin, in standardised units
_FAR = 100.0
_WIDEST_RANGE = 1e60  # of the values in rows that members share


@dataclass(frozen=True)
class Coordinates:
    """Coefficients on centred features are ``contrasts @ (point * scale)``."""

    weight: Array  # [D, M|1, 1, K, 1] of each class
    absent: Array  # [D, M|1, 1, K, 1] the classes that a member lacks, unless it lacks them all
    contrasts: Array  # [D, M|1, 1, K, K - 1]; a class that the member lacks has a zero row
    centre: Array  # [D, M|1, d]
    origin: Array  # [D, M|1, d] which is subtracted from the rows: the centre, or one point for all members
    shift: Array | None  # [D, M|1, 1, 1, d + 1] the centre less the origin, then 0; None if they are the same
    scale: Array  # [D, M|1, P, 1, d + 1], which gives the Hessian a diagonal of about 1; 0 holds a term at 0
    is_intercept: Array  # [d + 1] 0 for each feature, and then 1
    penalty: Array  # [D, M|1, P, 1, d + 1] the penalty's second derivatives
    lasso: Array | None  # [D, M|1, P, 1, d + 1] the slopes of its L1 term, if it has one
    basis: Array | None  # [D, M|1, P, d + 1, d + 1] in which that rough Hessian is I; None to go by its diagonal
    levelled: Array | None  # [D, M|1, P, 1, d + 1] that diagonal after `_least_variance`, if features outnumber rows
    entropy: Array  # [D, M|1, 1, 1, 1] the loss of a fit that ignores the features; never 0
    good: Array  # [D, M|1] whether the features are in range
    outliers: Array | None  # [D, M|1] whether a few far values make up most of some feature's variance

    @classmethod
    def of(cls, batch: Batch, alpha: Array, l1_ratio: float, fit_intercept: bool, decorrelate: bool) -> Self:
        """For the penalties ``alpha[D|1, 1, P]``. To ``decorrelate`` needs dense X, and costs d² a row."""
        xp = batch.xp
        mean, spread, good, outliers = measure(batch, decorrelate)
        if not fit_intercept:
            spread = spread + (mean[..., :, None] * mean[..., None, :] if decorrelate else mean**2)
            mean = xp.zeros_like(mean)
        weight = xp.where(good[..., None], class_totals(batch), 0.0)[:, :, None, :, None]
        present = weight > 0
        total = xp.sum(weight, axis=-2, keepdims=True)
        place = xp.cumulative_sum(xp.astype(present, xp.float64), axis=-2)  # among the present classes, from 1
        classes = xp.maximum(place[..., -1:, :], 1.0)
        total_strength = _strength(alpha[..., None, None], total)
        if l1_ratio:
            contrasts = _own_rows(present)
            strength = (1 - l1_ratio) * total_strength
        else:
            contrasts = _helmert(present, place, classes, xp.arange(1, batch.n_classes, dtype=xp.float64))
            strength = _doubled_if_binary(total_strength, classes)

        variance = (xp.linalg.diagonal(spread) if decorrelate else spread)[:, :, None, None, :]
        intercept = xp.sqrt(classes) if fit_intercept else xp.zeros_like(classes)
        scale = _feature_scale(variance, classes, strength)
        scale = xp.concat([scale, xp.broadcast_to(intercept, (*scale.shape[:-1], 1))], axis=-1)
        is_intercept = move(np.eye(1, batch.n_features + 1, batch.n_features)[0], xp)
        penalised = xp.where(is_intercept > 0, 0.0, scale)
        penalty = product(strength, penalised, penalised)
        lasso = xp.minimum(l1_ratio * total_strength * penalised, 1e100) if l1_ratio else None
        basis = None
        if decorrelate:
            identity = xp.eye(batch.n_features + 1, dtype=xp.float64)
            basis = scale.mT * identity[:, :-1]
            curvature = basis @ (spread[:, :, None, ...] / classes) @ basis.mT + (penalty + is_intercept) * identity
            basis = whiten(curvature).basis
        levelled = None
        if batch.n_features > batch.n_rows and not (decorrelate or l1_ratio):
            added = xp.maximum(_least_variance(variance, batch.n_rows) - variance, 0.0) / classes
            levelled = 1 + product(xp.concat([added, xp.zeros_like(added[..., :1])], axis=-1), scale, scale)
        entropy = xp.sum(_entropy_terms(weight, total), axis=-2, keepdims=True)
        absent = _is_absent(weight, total)
        origin = _shared_origin(batch, mean, scale, penalty, good)
        shift = None
        if origin is not None:
            shift = xp.concat([mean - origin, xp.zeros_like(mean[..., :1])], axis=-1)[:, :, None, None, :]
        frame = (mean, mean if origin is None else origin, shift, scale, is_intercept)
        return cls(weight, absent, contrasts, *frame, penalty, lasso, basis, levelled, entropy, good, outliers)

    def on_columns(self, columns: Array) -> Self:
        """For some columns of a point, of which the last is the intercept's."""

        def some(table: Array | None, places: Array = columns) -> Array:
            return None if table is None else namespace(table).take(table, places, axis=-1)

        return replace(
            self,
            centre=some(self.centre, columns[:-1]),
            origin=some(self.origin, columns[:-1]),
            shift=some(self.shift),
            scale=some(self.scale),
            is_intercept=some(self.is_intercept),
            penalty=some(self.penalty),
            lasso=some(self.lasso),
            levelled=None,
            basis=None,
        )

    @cached_property
    def start(self) -> Array:
        """The best point that ignores the features."""
        xp = namespace(self.scale)
        logs = log_or_zero(self.weight)
        if self.lasso is not None:  # measure from the class whose score is held at 0, if there is one
            held_at_zero = xp.all(self.contrasts == 0, axis=-1, keepdims=True)
            logs = logs - xp.sum(xp.where(held_at_zero, logs, 0.0), axis=-2, keepdims=True)
        return _along_intercept(self.contrasts.mT @ logs, self.scale, self.is_intercept)

    def balance(self) -> Array:
        """``[D, M|1, 1, 1, 1]``: the weight of a member's lightest class over that of its heaviest."""
        xp = namespace(self.weight)
        lightest = xp.min(xp.where(self.absent, math.inf, self.weight), axis=-2, keepdims=True)
        return safe_divide(lightest, xp.max(self.weight, axis=-2, keepdims=True))

    def coefficients(self, point: Array) -> Array:
        """``[D, M|1, P, K, d + 1]``: each class's slopes on the centred features, then its offset."""
        xp = namespace(point)
        coef = small_product(self.contrasts, point * self.scale)
        if self.lasso is None:
            return coef
        # Softmax ignores what all classes share. Where no L1 term settles that, they sum to 0, as contrasts do.
        present = xp.astype(self.weight > 0, xp.float64)
        mean = safe_divide(present, xp.sum(present, axis=-2, keepdims=True)).mT
        slopes = coef[..., :-1] - xp.where(self.lasso[..., :-1] == 0, present * (mean @ coef[..., :-1]), 0.0)
        intercepts = coef[..., -1:] - slopes @ self.centre[:, :, None, :, None]
        return xp.concat([slopes, coef[..., -1:] - mean @ intercepts], axis=-1)

    def precondition(self, gradient: Array, loss: Array | None = None) -> Array:
        """The gradient over the rough Hessian. The loss's part of that is taken to shrink with the ``loss`` itself."""
        basis, share = (self.basis, self.penalty) if loss is None or self.basis is None else self._penalty_axes
        along = gradient if basis is None else gradient @ basis
        if loss is not None:
            loss_ratio = namespace(loss).minimum(loss / self.entropy + 1e-6, 1.0)
            at_start = 1.0 if self.levelled is None else self.levelled
            along = along / (loss_ratio * at_start + (1 - loss_ratio) * share)
        return along if basis is None else along @ basis.mT

    @cached_property
    def _penalty_axes(self) -> tuple[Array, Array]:
        """The basis turned so that the penalty is diagonal too, and ``[D, M|1, P, 1, d + 1]``, that diagonal."""
        assert self.basis is not None
        values, vectors = eigh((self.basis.mT * self.penalty) @ self.basis)
        return self.basis @ vectors, namespace(values).maximum(values[..., None, :], 0.0)


def _least_variance(variance: Array, rows: int) -> Array:
    """``[..., 1]``: the variance to which the preconditioner raises smaller ones, if features outnumber rows.

    The optimum then lies in the span of the rows. Steps stay there if all features are scaled alike, and outside it
    only the weak penalty would bring them back. So a feature has a scale of its own only if its variance is above a
    row's share of the others'. That share is the least, over k, of what the k largest features leave to n − k rows.
    """
    xp = namespace(variance)
    left = xp.cumulative_sum(xp.sort(variance, axis=-1, stable=False), axis=-1)[..., -rows:]
    return xp.min(left / xp.arange(1, rows + 1, dtype=xp.float64), axis=-1, keepdims=True)


def _shared_origin(batch: Batch, centre: Array, scale: Array, penalty: Array, good: Array) -> Array | None:
    """``[D, 1, d]``: a point from which all members can measure their rows, or None if each needs its own centre.

    It must be so near to each centre that no digits are lost, and no row that a member lacks may overflow its scores.
    """
    xp = batch.xp
    if is_sparse(batch.X):
        return xp.zeros_like(centre[:, :1, :])
    if centre.shape[1] == 1:
        return None
    origin = xp.mean(centre, axis=1, keepdims=True)
    extremes = (xp.astype(extreme(batch.X, keepdims=True), xp.float64, copy=False) for extreme in (xp.min, xp.max))
    shift = (centre - origin)[:, :, None, :]
    suits = _suits_origin(shift, scale[..., 0, :-1], penalty[..., 0, :-1], good[..., None, None], *extremes)
    return origin if bool(xp.all(suits)) else None


@fused
def _suits_origin(
    xp: Namespace, shift: Array, scale: Array, penalty: Array, good: Array, lowest: Array, highest: Array
) -> Array:
    """The Hessian's rounding grows with the squared shift. It may do so further while the penalty outweighs it."""
    squared_shift = (shift * scale) * (shift * scale)
    is_near = (squared_shift <= _NEAR**2) | ((squared_shift <= _FAR**2) & (1e-12 * squared_shift <= penalty))
    return is_near & good & (highest - lowest < _WIDEST_RANGE)


@fused
def _feature_scale(xp: Namespace, variance: Array, classes: Array, strength: Array) -> Array:
    """Where all classes are equally likely, the loss curves by the variance over the number of classes."""
    curvature = variance / classes + strength
    return xp.where((variance > 0) & (curvature > 0), 1 / xp.sqrt(curvature), 0.0)


@fused
def _along_intercept(xp: Namespace, offsets: Array, scale: Array, is_intercept: Array) -> Array:
    moves = (is_intercept > 0) & (scale > 0)
    return xp.where(moves, offsets / xp.where(moves, scale, 1.0), 0.0)


@fused
def _strength(xp: Namespace, alpha: Array, total: Array) -> Array:
    """For each unit of weight."""
    return xp.where(total > 0, xp.minimum(alpha / xp.where(total > 0, total, 1.0), 1e300), 0.0)


@fused
def _doubled_if_binary(xp: Namespace, strength: Array, classes: Array) -> Array:
    """Two classes share one vector w as ±w/2, so twice the softmax penalty is the binary one."""
    return xp.where(classes == 2, 2 * strength, strength)


@fused
def _entropy_terms(xp: Namespace, weight: Array, total: Array) -> Array:
    prior = weight / total
    return 1e-300 - xp.where(prior > 0, prior * xp.log(prior), 0.0)


@fused
def _is_absent(xp: Namespace, weight: Array, total: Array) -> Array:
    return (weight == 0) & (total > 0)


def _own_rows(present: Array) -> Array:
    """``[..., K, K]``, or ``[..., 2, 1]``: the columns of the identity that belong to classes with a score to learn."""
    xp = namespace(present)
    count = present.shape[-2]
    rows = xp.where(scored_classes(present[..., 0])[..., None], xp.eye(count, dtype=xp.float64), 0.0)
    return rows[..., 1:] if count == 2 else rows


@fused
def _helmert(xp: Namespace, present: Array, place: Array, classes: Array, j: Array) -> Array:
    """A class's entry in Helmert's contrast j, which sets the j-th present class against those before it."""
    entry = xp.where(place == j + 1, j, -1.0) / xp.sqrt(j * (j + 1))
    return xp.where(present & (place <= j + 1) & (j < classes), entry, 0.0)
