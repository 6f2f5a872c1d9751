"""The penalised log loss of a batch, in coordinates that make it well scaled.

A point is ``[D, M|1, P, K − 1, d + 1]``. Its rows are orthonormal contrasts between the classes that a member
has, which leaves out the direction that softmax ignores. Its columns are the standardised features, then the
intercept.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gpuclf.backend import Array, batch_size, move, namespace
from gpuclf.models.batch import Batch
from gpuclf.models.weighting import class_totals
from gpuclf.ops.classwise import safe_divide, safe_log
from gpuclf.ops.moments import class_shares, column_moments, in_range
from gpuclf.ops.rows import (
    accumulate,
    columns,
    inner,
    is_sparse,
    map_values,
    project,
    reduce_rows,
    row_width,
    take_rows,
    total,
)
from gpuclf.ops.whitening import whiten


class Evaluation(NamedTuple):
    """The objective at a point. Every array has five axes, so that they broadcast together."""

    point: Array
    loss: Array  # [..., 1, 1] per unit of weight
    gradient: Array
    hessian: Array  # [..., size, size] over the flattened point; [..., 1, 1] zeros if not asked for


@dataclass(frozen=True)
class Coordinates:
    """Coefficients on centred features are ``contrasts @ (point * scale)``."""

    weight: Array  # [D, M|1, 1, K, 1] of each class
    contrasts: Array  # [D, M|1, 1, K, K - 1]; a class that the member lacks has a zero row
    centre: Array  # [D, M|1, d]
    scale: Array  # [D, M|1, P, 1, d + 1], which gives the Hessian a diagonal of about 1; 0 holds a term at 0
    penalty: Array  # [D, M|1, P, 1, d + 1] the penalty's second derivatives
    metric: Array | None  # [D, M|1, P, d + 1, d + 1] the inverse of that rough Hessian, if it is more than diagonal
    good: Array  # [D, M|1] whether the features are in range

    @classmethod
    def of(cls, batch: Batch, alpha: Array, fit_intercept: bool, decorrelate: bool) -> Self:
        """For the penalties ``alpha[D|1, 1, P]``. To ``decorrelate`` needs dense X, and costs d² a row."""
        xp = batch.xp
        mean, spread, good = _sparse_spread(batch) if is_sparse(batch.X) else _dense_spread(batch, decorrelate)
        if not fit_intercept:
            spread = spread + (mean[..., :, None] * mean[..., None, :] if decorrelate else mean**2)
            mean = xp.zeros_like(mean)
        weight = xp.where(good[..., None], class_totals(batch), 0.0)[:, :, None, :, None]
        classes = xp.maximum(xp.sum(xp.astype(weight > 0, xp.float64), axis=-2, keepdims=True), 1.0)
        # Two classes share one vector w as ±w/2, so twice the softmax penalty is the binary one.
        strength = safe_divide(alpha[..., None, None], xp.sum(weight, axis=-2, keepdims=True))
        strength = xp.minimum(xp.where(classes == 2, 2 * strength, strength), 1e300)

        # Where all classes are equally likely, the loss curves by the covariance over the number of classes.
        variance = (xp.linalg.diagonal(spread) if decorrelate else spread)[:, :, None, None, :]
        root = xp.sqrt(variance / classes + strength)
        scale = safe_divide(xp.astype(variance > 0, xp.float64), root)
        one = xp.ones_like(scale[..., :1])
        penalty = xp.concat([strength * scale * scale, 0 * one], axis=-1)
        scale = xp.concat([scale, one * xp.sqrt(classes) * float(fit_intercept)], axis=-1)
        metric = None
        if decorrelate:
            identity = xp.eye(batch.n_features + 1, dtype=xp.float64)
            basis = scale.mT * identity[:, :-1]
            curvature = basis @ (spread[:, :, None, ...] / classes) @ basis.mT + (penalty + identity[-1, :]) * identity
            basis = whiten(curvature).basis
            metric = basis @ basis.mT
        return cls(weight, _contrasts(weight > 0), mean, scale, penalty, metric, good)

    def start(self) -> Array:
        """The best point that ignores the features."""
        xp = namespace(self.scale)
        intercept = self.contrasts.mT @ xp.where(self.weight > 0, safe_log(self.weight), 0.0)
        is_intercept = xp.arange(self.scale.shape[-1]) == self.scale.shape[-1] - 1
        return xp.where(is_intercept, safe_divide(intercept, self.scale[..., -1:]), 0.0)

    def precondition(self, gradient: Array) -> Array:
        return gradient if self.metric is None else gradient @ self.metric

    def barred(self) -> Array:
        """``[D, M|1, 1, K, 1]``: the classes that a member lacks, unless it lacks them all."""
        xp = namespace(self.weight)
        return (self.weight == 0) & xp.any(self.weight > 0, axis=-2, keepdims=True)


def _contrasts(present: Array) -> Array:
    """Helmert's contrasts: number j sets the j-th present class against those before it."""
    xp = namespace(present)
    ones = xp.astype(present, xp.float64)
    rank = xp.cumulative_sum(ones, axis=-2) - 1
    j = xp.arange(1, present.shape[-2], dtype=xp.float64)
    pattern = xp.where(rank == j, j, 0.0) - xp.astype(rank < j, xp.float64)
    return xp.where(present & (j <= rank[..., -1:, :]), pattern / xp.sqrt(j * (j + 1)), 0.0)


def _dense_spread(batch: Batch, full: bool) -> tuple[Array, Array, Array]:
    """Each member's mean, its covariance or variances, and whether they are in range."""
    moments, good = column_moments(batch.X, batch.weights, "pooled" if full else "diagonal").usable()
    spread = safe_divide(moments.scatter, moments.weight[..., None] if full else moments.weight)
    return moments.mean[:, :, 0, :], spread[:, :, 0, ...], good


def _sparse_spread(batch: Batch) -> tuple[Array, Array, Array]:
    """As `_dense_spread`. Shifting would fill the matrix, and these variances only choose the coordinates."""
    xp = batch.xp
    weights = xp.ones((1, 1, batch.n_rows), dtype=xp.float64) if batch.weights is None else batch.weights

    def block(rows: slice) -> tuple[Array, ...]:
        X, shares = map_values(lambda x: x, take_rows(batch.X, rows)), weights[..., None, rows]
        sizes = map_values(xp.abs, X)
        squares = map_values(lambda x: xp.minimum(x, 1e140) ** 2, sizes)  # an absent row must not overflow
        return total(shares)[..., None], *(accumulate(shares, part) for part in (X, squares, sizes))

    members = weights.shape[1]
    weight, *sums = reduce_rows(
        xp,
        block,
        batch.n_rows,
        row_bytes=32 * row_width(batch.X) + 8 * members,
        result_bytes=24 * members * batch.n_features,
    )
    mean, square, magnitude = (safe_divide(part, weight)[:, :, 0, :] for part in sums)
    good = in_range(magnitude)
    variance = xp.maximum(square - mean**2, 1e-12 * square)
    return xp.where(good[..., None], mean, 0.0), xp.where(good[..., None], variance, 0.0), good


class _Block(NamedTuple):
    """Some training rows, ready for use."""

    design: Array  # [D, M|1, d + 1, b] centred features, then ones; or a CSR matrix as it is
    targets: Array  # [D|1, M|1, 1, K, b] class indicators times weights
    weights: Array | None  # [D|1, M|1, 1, 1, b]


class Objective:
    """Mean log loss plus the penalty, with its gradient and, if ``curved``, its Hessian."""

    def __init__(self, batch: Batch, coordinates: Coordinates, curved: bool) -> None:
        xp = self.xp = batch.xp
        self.batch, self.coordinates, self.curved = batch, coordinates, curved
        self.per_weight = safe_divide(xp.ones((), dtype=xp.float64), xp.sum(coordinates.weight, axis=-2, keepdims=True))
        barred = coordinates.barred()
        self.bar = -1e30 * xp.astype(barred, xp.float64) if bool(xp.any(barred)) else None
        self.pairs = move(np.stack(np.triu_indices(batch.n_classes, 1)), xp) if curved else None

        members, width = batch.n_sets * batch.n_members, row_width(batch.X) + 1
        fits, classes = members * coordinates.scale.shape[2], batch.n_classes
        pairs = classes * (classes - 1) // 2 if curved else 0
        self.row_bytes = 8 * (members * (width + classes) + fits * (3 * classes + pairs * (width + 1)))
        self.result_bytes = 8 * fits * (batch.n_features + 1) * (classes + pairs * width)
        # Keeping the blocks costs one member about as much memory as its data.
        keep = members == 1 or batch_size(xp, 8 * members * (width + classes)) >= batch.n_rows
        self.kept: dict[int, _Block] | None = {} if keep else None

    def thinned(self, stride: int) -> "Objective":
        """An estimate of this objective from every ``stride``-th row."""
        batch = self.batch
        sample = replace(
            batch,
            X=batch.X[:, ::stride, :],
            y=batch.y[..., ::stride],
            weights=None if batch.weights is None else batch.weights[..., ::stride],
        )
        return Objective(sample, replace(self.coordinates, weight=self.coordinates.weight / stride), self.curved)

    def __call__(self, point: Array) -> Evaluation:
        xp, place = self.xp, self.coordinates
        sums = self._sparse_sums if is_sparse(self.batch.X) else self._dense_sums
        loss, gradient, *grams = reduce_rows(
            xp, sums(point * place.scale), self.batch.n_rows, row_bytes=self.row_bytes, result_bytes=self.result_bytes
        )
        pull = place.penalty * point
        loss = self.per_weight * loss + 0.5 * xp.sum(pull * point, axis=(-2, -1), keepdims=True)
        hessian = self._hessian(grams[0]) if grams else xp.zeros_like(loss)
        return Evaluation(point, loss, self.per_weight * place.scale * gradient + pull, hessian)

    def _block(self, rows: slice) -> _Block:
        if self.kept is not None and rows.start in self.kept:
            return self.kept[rows.start]
        xp, batch = self.xp, self.batch
        design = take_rows(batch.X, rows)
        weights = None if batch.weights is None else batch.weights[..., None, None, rows]
        if is_sparse(design):
            design = map_values(lambda x: x, design)
        else:
            design = columns(design) - self.coordinates.centre[..., None]
            if weights is not None:  # an absent row must not overflow
                design = xp.where(weights[..., 0, :] > 0, design, 0.0)
            design = xp.concat([design, xp.ones_like(design[..., :1, :])], axis=-2)
        block = _Block(design, class_shares(batch.y, batch.weights, batch.n_classes, rows)[1][:, :, None, ...], weights)
        if self.kept is not None:
            self.kept[rows.start] = block
        return block

    def _softmax(self, scores: Array, block: _Block) -> tuple[Array, Array, Array]:
        """From ``scores[..., K, b]``, which it overwrites: the summed loss, p, and p times the weights."""
        xp = self.xp
        if self.bar is not None:
            scores += self.bar
        scores -= xp.max(scores, axis=-2, keepdims=True)
        p = xp.exp(scores)
        norm = xp.sum(p, axis=-2, keepdims=True)
        p *= 1 / norm
        scores -= xp.log(norm)
        log_p, targets = (xp.reshape(a, (*a.shape[:3], 1, -1)) for a in (scores, block.targets))
        return -inner(log_p, targets), p, p if block.weights is None else p * block.weights

    def _dense_sums(self, coef: Array) -> Callable[[slice], tuple[Array, ...]]:
        xp, contrasts = self.xp, self.coordinates.contrasts
        by_class = contrasts @ coef
        lead, width = by_class.shape[:3], by_class.shape[-1]
        flat = xp.reshape(by_class, (*lead[:2], -1, width))

        def sums(rows: slice) -> tuple[Array, ...]:
            block = self._block(rows)
            count = rows.stop - rows.start

            def against_rows(values: Array) -> Array:
                products = inner(xp.reshape(values, (*lead[:2], -1, count)), block.design)
                return xp.reshape(products, (*lead, -1, width))

            loss, p, expected = self._softmax(xp.reshape(flat @ block.design, (*lead, -1, count)), block)
            gradient = contrasts.mT @ against_rows(expected - block.targets)  # Σ w (p − y) x
            if self.pairs is None:
                return loss, gradient
            both = xp.take(expected, self.pairs[0, :], axis=-2) * xp.take(p, self.pairs[1, :], axis=-2)
            return loss, gradient, against_rows(both[..., None, :] * block.design[:, :, None, None, ...])

        return sums

    def _sparse_sums(self, coef: Array) -> Callable[[slice], tuple[Array, ...]]:
        xp, contrasts = self.xp, self.coordinates.contrasts
        centre = self.coordinates.centre[:, :, None, None, :]
        slopes = xp.contiguous(coef[..., :-1])
        intercept = coef[..., -1:] - slopes @ centre.mT

        def sums(rows: slice) -> tuple[Array, ...]:
            block = self._block(rows)
            scores = project(slopes, block.design) + intercept
            if block.weights is not None:
                scores = xp.where(block.weights > 0, scores, 0.0)
            loss, _, expected = self._softmax(contrasts @ scores, block)
            residual = contrasts.mT @ (expected - block.targets)
            excess = total(residual)[..., None]
            return loss, xp.concat([accumulate(residual, block.design) - excess * centre, excess], axis=-1)

        return sums

    def _hessian(self, grams: Array) -> Array:
        """From Σ w pₖ pₗ x xᵀ for each pair of classes, since diag(p) − p pᵀ = Σ pₖ pₗ (eₖ − eₗ)(eₖ − eₗ)ᵀ."""
        xp, place = self.xp, self.coordinates
        assert self.pairs is not None
        lead, width, count = grams.shape[:3], grams.shape[-1], place.contrasts.shape[-1]
        gap = xp.take(place.contrasts, self.pairs[0, :], axis=-2) - xp.take(place.contrasts, self.pairs[1, :], axis=-2)
        outer = xp.reshape(gap[..., :, None] * gap[..., None, :], (*gap.shape[:-1], count * count))
        blocks = xp.reshape(
            outer.mT @ xp.reshape(grams, (*lead, -1, width * width)), (*lead, count, count, width, width)
        )
        blocks = blocks * (self.per_weight * place.scale.mT)[..., None, None, :, :] * place.scale[..., None, None, :, :]
        size = count * width
        hessian = xp.reshape(xp.moveaxis(blocks, -3, -2), (*lead, size, size))
        return hessian + xp.eye(size, dtype=xp.float64) * xp.concat([place.penalty] * count, axis=-1)
