"""The penalised log loss of a batch, and its derivatives."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, Namespace, fused, host, move, namespace
from gpuclf.core.batch import Batch
from gpuclf.models.linear.logistic.coordinates import Coordinates
from gpuclf.models.linear.logistic.design import Block, Design, products, row_sums
from gpuclf.ops.classwise import class_pairs, small_product
from gpuclf.ops.elementwise import multiply_add, reciprocal
from gpuclf.ops.rows import inner, is_sparse, reduce_blocks, row_blocks, row_width, take_columns
from gpuclf.ops.softmax import LossTerms, loss_terms, softmax


class Evaluation(NamedTuple):
    """The objective at a point. Every array has five axes, so that they broadcast together."""

    point: Array
    loss: Array  # [..., 1, 1] per unit of weight
    gradient: Array  # of all but the L1 term
    hessian: Array  # [..., size, size] over the flattened point; [..., 1, 1] zeros if not asked for


def dot_points(first: Array, second: Array) -> Array:
    """``[..., 1, 1]``: the inner product of two points."""
    xp = namespace(first)
    return xp.reshape(first, (*first.shape[:3], 1, -1)) @ xp.reshape(second, (*second.shape[:3], -1, 1))


class _HessianParts(NamedTuple):
    """What the Hessians at all points share. A point has c rows."""

    couplings: Array  # [D, M, 1, c², pairs] (eₖ − eₗ)(eₖ − eₗ)ᵀ in those rows, for each pair of classes
    units: Array  # [D, M, P, d + 1, d + 1] from sums of x xᵀ to means in the point's columns
    penalty: Array  # [D, M, P, size, size]


def row_bytes(batch: Batch, candidates: int, with_hessian: bool, designs: int = 1) -> int:
    """The working memory of an evaluation, for one row of one data set, which has this many ``designs``."""
    width = row_width(batch.X) + 1
    classes = batch.n_classes
    pairs = math.comb(classes, 2) if with_hessian else 0
    fits = batch.n_members * candidates
    factors = width * min(designs * width, fits * pairs)
    return 8 * (designs * width + 2 * batch.n_members + fits * (2 * classes + pairs + 2) + factors)


@fused
def _penalised_mean(xp: Namespace, summed_loss: Array, per_weight: Array, penalised_squares: Array) -> Array:
    return per_weight * summed_loss + 0.5 * penalised_squares


def _zero_if_absent(scores: Array, block: Block) -> Array:
    return scores if block.weights is None else namespace(scores).where(block.weights > 0, scores, 0.0)


class Objective:
    """Mean log loss plus the penalty, with its gradient and, if ``with_hessian``, its Hessian."""

    def __init__(self, batch: Batch, coordinates: Coordinates, with_hessian: bool) -> None:
        xp = batch.xp
        self.xp = xp
        self.batch = batch
        self.coordinates = coordinates
        self.with_hessian = with_hessian
        self.per_weight = reciprocal(xp.sum(coordinates.weight, axis=-2, keepdims=True))
        self.gradient_scale = self.per_weight * coordinates.scale

        candidates = coordinates.scale.shape[2]
        fits = batch.n_sets * batch.n_members * candidates
        width = batch.n_features + 1
        pairs = math.comb(batch.n_classes, 2) if with_hessian else 0
        self.result_bytes = 8 * fits * width * (batch.n_classes + pairs * width)
        per_row = batch.n_sets * row_bytes(batch, candidates, with_hessian, coordinates.origin.shape[1])
        self.blocks = row_blocks(xp, batch.n_rows, per_row, self.result_bytes)
        self.design = Design(batch, coordinates, self.blocks)

    def subsampled(self, stride: int) -> "Objective":
        """An estimate of this objective from every ``stride``-th row."""
        batch = self.batch
        sample = replace(
            batch,
            X=batch.X[::stride, :] if is_sparse(batch.X) else batch.X[:, ::stride, :],
            y=batch.y[..., ::stride],
            weights=None if batch.weights is None else batch.weights[..., ::stride],
        )
        return Objective(sample, replace(self.coordinates, weight=self.coordinates.weight / stride), self.with_hessian)

    def on_columns(self, columns: Array) -> "Objective":
        """This objective where only some columns of a point are not 0. The last must be the intercept's."""
        batch = replace(self.batch, X=take_columns(self.batch.X, columns[:-1]))
        return Objective(batch, self.coordinates.on_columns(columns), self.with_hessian)

    def at_start(self) -> Evaluation:
        """At the best point that ignores the features, where all candidates give the rows the same scores."""
        start = self.coordinates.start
        return self(start, np.arange(start.shape[2]) == 0)

    def __call__(self, point: Array, wanted: np.ndarray | None = None) -> Evaluation:
        """A candidate that is not ``wanted[P]`` may get the sums over the rows of the last one before it that is."""
        xp = self.xp
        coordinates = self.coordinates
        coef = point * coordinates.scale
        if wanted is None or wanted.all():
            loss, gradient, *grams = self._sums(coef)
        else:
            some = self._sums(xp.take(coef, move(np.flatnonzero(wanted), xp), axis=2))
            places = move(np.maximum(np.cumsum(wanted) - 1, 0), xp)
            loss, gradient, *grams = (xp.take(sums, places, axis=2) for sums in some)
        penalty_gradient = coordinates.penalty * point
        loss = _penalised_mean(loss, self.per_weight, dot_points(penalty_gradient, point))
        if coordinates.lasso is not None:
            loss += xp.sum(coordinates.lasso * xp.abs(point), axis=(-2, -1), keepdims=True)
        hessian = self._hessian(grams[0]) if grams else xp.zeros_like(loss)
        return Evaluation(point, loss, multiply_add(self.gradient_scale, gradient, penalty_gradient), hessian)

    def _sums(self, coef: Array) -> tuple[Array, ...]:
        """Over the centred rows: Σ w loss, Σ w (p − y) x, and for a Hessian, each pair of classes' Σ w pₖ pₗ x xᵀ."""
        design = self.design
        contrasts = self.coordinates.contrasts
        # Going from contrasts to classes is cheaper for the coefficients than for each row, unless that doubles a
        # product with X, or the coefficients outnumber X's entries.
        for_each_row = is_sparse(self.batch.X) or (contrasts.shape[-1] == 1 and not self.with_hessian)
        coef = design.uncentred(coef if for_each_row else small_product(contrasts, coef))

        def sums(rows: slice) -> tuple[Array, ...]:
            block = design.block(rows)
            scores = products(coef, block.x)
            if is_sparse(block.x):
                scores = _zero_if_absent(scores, block)
            loss, terms = self._loss_terms(self.by_class(scores) if for_each_row else scores, block)
            gradient = row_sums(contrasts.mT @ terms.errors if for_each_row else terms.errors, block.x)
            return (loss, gradient) if terms.pairs is None else (loss, gradient, design.grams(terms.pairs, block.x))

        loss, gradient, *grams = reduce_blocks(self.xp, sums, self.blocks, self.result_bytes)
        gradient = gradient if for_each_row else small_product(contrasts.mT, gradient)
        return loss, design.centred(gradient), *map(design.centred_grams, grams)

    def _loss_terms(self, scores: Array, block: Block) -> tuple[Array, LossTerms]:
        """From ``scores[..., K, b]``, which it may overwrite: the summed loss, and each row's terms."""
        xp = self.xp
        lead = scores.shape[:3]
        by_fit = xp.reshape(xp.contiguous(scores), (-1, *scores.shape[3:]))
        terms = loss_terms(by_fit, block.labelled, self.with_hessian)
        terms = LossTerms(*(None if term is None else xp.reshape(term, lead + term.shape[1:]) for term in terms))
        weights = xp.reshape(block.labelled.weights, (*lead[:2], 1, -1))
        return inner(terms.losses, weights)[..., None], terms

    def by_class(self, scores: Array) -> Array:
        """``[D, M|1, P, K, b]``: the classes' scores, from those of a point's rows."""
        contrasts = self.coordinates.contrasts
        return contrasts * scores if contrasts.shape[-1] == 1 else contrasts @ scores  # BLAS takes no outer product

    def scores(self, coef: Array, rows: slice) -> Array:
        """``[D, M|1, P, c, b]``: each of ``coef[D, M|1, P, c, d + 1]`` on a block of centred rows."""
        block = self.design.block(rows)
        scores = products(self.design.uncentred(coef), block.x)
        return scores if self.coordinates.shift is None else _zero_if_absent(scores, block)

    def probabilities(self, coef: Array, rows: slice) -> Array:
        """``[D, M|1, P, K, b]``."""
        return softmax(self.by_class(self.scores(coef, rows)) + self.design.absent_offset)

    def weighted_sums(self, values: Array, rows: slice) -> Array:
        """``[D, M|1, P, c, d + 1]``: Σ w v x over a block of centred rows x, for each v of ``[D, M|1, P, c, b]``."""
        block = self.design.block(rows)
        return self.design.centred(row_sums(values if block.weights is None else values * block.weights, block.x))

    def weighted_squares(self, values: Array, rows: slice) -> Array:
        """The same for Σ w v x²."""
        block = self.design.block(rows)
        return self.design.centred_squares(values if block.weights is None else values * block.weights, block.x)

    @cached_property
    def _hessian_parts(self) -> _HessianParts:
        xp = self.xp
        coordinates = self.coordinates
        contrasts = coordinates.contrasts
        count = coordinates.contrasts.shape[-1]
        classes = np.eye(self.batch.n_classes)
        one, other = class_pairs(len(classes), host)
        gap = small_product(contrasts.mT, move((classes[one] - classes[other]).T, xp))
        penalty = xp.concat([coordinates.penalty] * count, axis=-1)
        return _HessianParts(
            couplings=xp.reshape(gap[..., :, None, :] * gap[..., None, :, :], (*gap.shape[:3], count * count, -1)),
            units=self.gradient_scale.mT * coordinates.scale,
            penalty=penalty * xp.eye(penalty.shape[-1], dtype=xp.float64),
        )

    def _hessian(self, grams: Array) -> Array:
        """From Σ w pₖ pₗ x xᵀ for each pair of classes, since diag(p) − p pᵀ = Σ pₖ pₗ (eₖ − eₗ)(eₖ − eₗ)ᵀ."""
        xp = self.xp
        parts = self._hessian_parts
        lead = grams.shape[:3]
        width = grams.shape[-1]
        count = self.coordinates.contrasts.shape[-1]
        blocks = small_product(parts.couplings, xp.reshape(grams, (*lead, -1, width * width)))
        blocks = xp.moveaxis(xp.reshape(blocks, (*lead, count, count, width, width)), -3, -2)
        hessian = multiply_add(blocks, parts.units[..., None, :, None, :], xp.reshape(parts.penalty, blocks.shape))
        return xp.reshape(hessian, parts.penalty.shape)
