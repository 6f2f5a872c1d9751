"""The penalised log loss of a batch, and its derivatives."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, batch_size, move, namespace
from gpuclf.core.batch import Batch
from gpuclf.models.linear.logistic.coordinates import Coordinates
from gpuclf.ops.classwise import safe_divide, softmax
from gpuclf.ops.moments import class_shares
from gpuclf.ops.rows import (
    accumulate,
    columns,
    inner,
    is_sparse,
    map_values,
    project,
    reduce_blocks,
    row_blocks,
    row_width,
    sum_rows,
    take_rows,
)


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


class _Block(NamedTuple):
    """Some training rows, ready for use."""

    design: Array  # [D, M|1, d + 1, b] centred features, then ones; or a CSR matrix as it is
    targets: Array  # [D|1, M|1, 1, K, b] class indicators times weights
    weights: Array | None  # [D|1, M|1, 1, 1, b]


def _dense_products(values: Array, design: Array) -> Array:
    """``[D, M|1, P, c, d + 1]``: Σ v x, for each v of ``values[D, M|1, P, ..., b]``, of which there are c."""
    xp, lead = namespace(values), values.shape[:3]
    products = inner(xp.reshape(values, (*lead[:2], -1, values.shape[-1])), design)
    return xp.reshape(products, (*lead, -1, design.shape[-2]))


class Objective:
    """Mean log loss plus the penalty, with its gradient and, if ``with_hessian``, its Hessian."""

    def __init__(self, batch: Batch, coordinates: Coordinates, with_hessian: bool) -> None:
        xp = self.xp = batch.xp
        self.batch, self.coordinates, self.with_hessian = batch, coordinates, with_hessian
        self.per_weight = safe_divide(xp.ones((), dtype=xp.float64), xp.sum(coordinates.weight, axis=-2, keepdims=True))
        absent = coordinates.absent_classes()
        self.absent_offset = -1e30 * xp.astype(absent, xp.float64) if bool(xp.any(absent)) else None
        self.pairs = move(np.stack(np.triu_indices(batch.n_classes, 1)), xp) if with_hessian else None

        members, width = batch.n_sets * batch.n_members, row_width(batch.X) + 1
        fits, classes = members * coordinates.scale.shape[2], batch.n_classes
        pairs = classes * (classes - 1) // 2 if with_hessian else 0
        row_bytes = 8 * (
            members * (width + classes)
            + fits * (3 * classes + 3 * pairs)
            + members * width * min(width, pairs * fits // members)
        )
        self.result_bytes = 8 * fits * (batch.n_features + 1) * (classes + pairs * width)
        self.blocks = row_blocks(xp, batch.n_rows, row_bytes, self.result_bytes)
        # Keeping the blocks costs one member about as much memory as its data.
        keep = members == 1 or batch_size(xp, 8 * members * (width + classes)) >= batch.n_rows
        self.kept: dict[int, _Block] | None = {} if keep else None

    def subsampled(self, stride: int) -> "Objective":
        """An estimate of this objective from every ``stride``-th row."""
        batch = self.batch
        sample = replace(
            batch,
            X=batch.X[:, ::stride, :],
            y=batch.y[..., ::stride],
            weights=None if batch.weights is None else batch.weights[..., ::stride],
        )
        return Objective(sample, replace(self.coordinates, weight=self.coordinates.weight / stride), self.with_hessian)

    def __call__(self, point: Array) -> Evaluation:
        xp, coordinates = self.xp, self.coordinates
        sums = self._sparse_sums if is_sparse(self.batch.X) else self._dense_sums
        loss, gradient, *grams = reduce_blocks(xp, sums(point * coordinates.scale), self.blocks, self.result_bytes)
        penalty_gradient = coordinates.penalty * point
        loss = self.per_weight * loss + 0.5 * xp.sum(penalty_gradient * point, axis=(-2, -1), keepdims=True)
        if coordinates.lasso is not None:
            loss += xp.sum(coordinates.lasso * xp.abs(point), axis=(-2, -1), keepdims=True)
        hessian = self._hessian(grams[0]) if grams else xp.zeros_like(loss)
        return Evaluation(point, loss, self.per_weight * coordinates.scale * gradient + penalty_gradient, hessian)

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

    def scores(self, coef: Array, rows: slice) -> Array:
        """``[D, M|1, P, c, b]``: each of ``coef[D, M|1, P, c, d + 1]`` on a block of centred rows."""
        xp, block = self.xp, self._block(rows)
        if not is_sparse(block.design):
            flat = xp.reshape(coef, (*coef.shape[:2], -1, coef.shape[-1]))
            return xp.reshape(flat @ block.design, (*coef.shape[:-1], -1))
        scores = project(coef[..., :-1], block.design, self.coordinates.centre) + coef[..., -1:]
        return scores if block.weights is None else xp.where(block.weights > 0, scores, 0.0)

    def probabilities(self, coef: Array, rows: slice) -> Array:
        """``[D, M|1, P, K, b]``."""
        scores = self.coordinates.contrasts @ self.scores(coef, rows)
        return softmax(scores if self.absent_offset is None else scores + self.absent_offset)

    def weighted_sums(self, values: Array, rows: slice) -> Array:
        """``[D, M|1, P, c, d + 1]``: Σ w v x over a block of centred rows x, for each v of ``[D, M|1, P, c, b]``."""
        block = self._block(rows)
        values = values if block.weights is None else values * block.weights
        return (
            self._sparse_products(values, block) if is_sparse(block.design) else _dense_products(values, block.design)
        )

    def weighted_squares(self, values: Array, rows: slice) -> Array:
        """The same for Σ w v x²."""
        xp, block, centre = self.xp, self._block(rows), self.coordinates.centre[:, :, None, None, :]
        values = values if block.weights is None else values * block.weights
        if not is_sparse(block.design):
            return _dense_products(values, block.design**2)
        squares = map_values(lambda x: xp.minimum(xp.abs(x), 1e140) ** 2, block.design)  # an absent row may overflow
        total = sum_rows(values)[..., None]
        centred = accumulate(values, squares) - centre * (2 * accumulate(values, block.design) - total * centre)
        return xp.concat([centred, total], axis=-1)

    def _sparse_products(self, values: Array, block: _Block) -> Array:
        total, centre = sum_rows(values)[..., None], self.coordinates.centre[:, :, None, None, :]
        return self.xp.concat([accumulate(values, block.design) - total * centre, total], axis=-1)

    def _softmax(self, scores: Array, block: _Block) -> tuple[Array, Array, Array]:
        """From ``scores[..., K, b]``, which it overwrites: the summed loss, p, and p times the weights."""
        xp = self.xp
        if self.absent_offset is not None:
            scores += self.absent_offset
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

            loss, p, expected = self._softmax(xp.reshape(flat @ block.design, (*lead, -1, count)), block)
            gradient = contrasts.mT @ _dense_products(expected - block.targets, block.design)  # Σ w (p − y) x
            if self.pairs is None:
                return loss, gradient
            both = xp.take(expected, self.pairs[0, :], axis=-2) * xp.take(p, self.pairs[1, :], axis=-2)
            if width >= both.shape[2] * both.shape[3]:
                weighted = both[..., None, :] * block.design[:, :, None, None, ...]
                return loss, gradient, _dense_products(weighted, block.design)
            # With few features it is cheaper to form x xᵀ, which all candidates and pairs share.
            squares = xp.reshape(block.design[..., :, None, :] * block.design[..., None, :, :], (*lead[:2], -1, count))
            grams = inner(xp.reshape(both, (*lead[:2], -1, count)), squares)
            return loss, gradient, xp.reshape(grams, (*lead, -1, width))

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
            return loss, self._sparse_products(contrasts.mT @ (expected - block.targets), block)

        return sums

    def _hessian(self, grams: Array) -> Array:
        """From Σ w pₖ pₗ x xᵀ for each pair of classes, since diag(p) − p pᵀ = Σ pₖ pₗ (eₖ − eₗ)(eₖ − eₗ)ᵀ."""
        xp, coordinates = self.xp, self.coordinates
        assert self.pairs is not None
        lead, width, count = grams.shape[:3], grams.shape[-1], coordinates.contrasts.shape[-1]
        gap = xp.take(coordinates.contrasts, self.pairs[0, :], axis=-2) - xp.take(
            coordinates.contrasts, self.pairs[1, :], axis=-2
        )
        outer = xp.reshape(gap[..., :, None] * gap[..., None, :], (*gap.shape[:-1], count * count))
        blocks = xp.reshape(
            outer.mT @ xp.reshape(grams, (*lead, -1, width * width)), (*lead, count, count, width, width)
        )
        blocks = (
            blocks
            * (self.per_weight * coordinates.scale.mT)[..., None, None, :, :]
            * coordinates.scale[..., None, None, :, :]
        )
        size = count * width
        hessian = xp.reshape(xp.moveaxis(blocks, -3, -2), (*lead, size, size))
        return hessian + xp.eye(size, dtype=xp.float64) * xp.concat([coordinates.penalty] * count, axis=-1)
