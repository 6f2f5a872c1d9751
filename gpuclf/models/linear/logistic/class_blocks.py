"""Rough Hessians for L-BFGS: a block Σ w pₖ (1 − pₖ) x xᵀ for each class k, and nothing between classes.

For a row's own class, pₖ counts as at least a half. Otherwise a rare class whose rows are all missed would have a
gradient but no curvature, and its steps would be so long that all others must shrink.
"""

from typing import NamedTuple, Self

from gpuclf.backend import Array, namespace
from gpuclf.models.linear.logistic.design import row_sums
from gpuclf.models.linear.logistic.objective import Objective
from gpuclf.ops.classwise import safe_divide, small_product
from gpuclf.ops.linalg.whitening import whiten, whiten_definite
from gpuclf.ops.rows import reduce_blocks

_LEAST_CURVATURE = 1e-8  # in standardised units


def _curvature_sums(objective: Objective, point: Array, pooled: bool) -> tuple[Array, Array]:
    """Each class's Σ w p (1 − p) x, and its block. If ``pooled``, the blocks are added up."""
    xp = objective.xp
    design = objective.design
    coef = point * objective.coordinates.scale
    classes = xp.arange(objective.batch.n_classes, dtype=objective.batch.y.dtype)[:, None]

    def sums(rows: slice) -> tuple[Array, Array]:
        block = design.block(rows)
        p = objective.probabilities(coef, rows)
        is_own = objective.batch.y[:, :, None, None, rows] == classes
        bends = (1 - p) * xp.where(is_own, xp.maximum(p, 0.5), p)
        bends = bends if block.weights is None else block.weights * bends
        in_blocks = xp.sum(bends, axis=-2, keepdims=True) if pooled else bends
        return row_sums(bends, block.x), design.grams(in_blocks, block.x)

    blocks = (point.size // point.shape[-2]) * (1 if pooled else objective.batch.n_classes)
    return reduce_blocks(xp, sums, design.blocks, 8 * blocks * point.shape[-1])


def _classes_and_units(objective: Objective) -> tuple[Array, Array]:
    """How many classes a member has, and the factors that take its sums to a point's columns."""
    xp = objective.xp
    classes = xp.maximum(xp.sum(xp.astype(~objective.coordinates.absent, xp.float64), axis=-2, keepdims=True), 2.0)
    # Along a contrast, the loss curves by K / (K − 1) times what it does along one class's score.
    return classes, objective.gradient_scale * (classes / (classes - 1))


class OwnBlocks(NamedTuple):
    """Each block as it is. That costs more, and repays it where classes differ, as in which rare features they have."""

    contrasts: Array  # [D, M, 1, K, K − 1]
    inverses: Array  # [D, M, P, K, d + 1, d + 1] of the blocks plus the penalty

    @classmethod
    def at(cls, objective: Objective, point: Array) -> Self:
        xp = objective.xp
        coordinates = objective.coordinates
        _, grams = _curvature_sums(objective, point, pooled=False)
        _, units = _classes_and_units(objective)
        blocks = units[..., None] * objective.design.centred_grams(grams) * coordinates.scale[..., None, :]
        ridge = (coordinates.penalty[..., None] + _LEAST_CURVATURE) * xp.eye(point.shape[-1], dtype=xp.float64)
        basis = whiten(blocks + ridge).basis
        return cls(coordinates.contrasts, basis @ basis.mT)

    def solve(self, gradient: Array) -> Array:
        """The gradient over this Hessian."""
        by_class = small_product(self.contrasts, gradient)
        return small_product(self.contrasts.mT, (self.inverses @ by_class[..., None])[..., 0])


class PooledBlocks(NamedTuple):
    """Each block's rows keep their weight and mean, but their scatter is pooled, so one matrix is inverted for all."""

    contrasts: Array  # [D, M, 1, K, K − 1]
    intercepts: Array  # [D, M, P, K, 1] the curvature along each class's intercept
    means: Array  # [D, M, P, K, d]
    scale: Array  # [D, M, P, K, d] which fits the pooled scatter to a class's weight
    inverse: Array  # [D, M, P, d, d] of the pooled scatter plus the penalty

    @classmethod
    def at(cls, objective: Objective, point: Array) -> Self:
        xp = objective.xp
        design = objective.design
        coordinates = objective.coordinates
        by_class, gram = _curvature_sums(objective, point, pooled=True)
        classes, units = _classes_and_units(objective)
        weight = by_class[..., -1:]
        with_intercept = units * design.centred(by_class) * coordinates.scale[..., -1:]
        gram = (units.mT * design.centred_grams(gram)[..., 0, :, :] * coordinates.scale)[..., :-1, :-1]

        intercepts = with_intercept[..., -1:] + _LEAST_CURVATURE
        means = with_intercept[..., :-1] / intercepts
        scatter = (gram - means.mT @ with_intercept[..., :-1]) / classes
        variances = xp.maximum(xp.linalg.diagonal(scatter)[..., None, :], 0.0)
        penalty = xp.where(coordinates.scale > 0, coordinates.penalty, 1.0)[..., :-1]  # a held term has no gradient
        share = safe_divide(classes * weight, xp.sum(weight, axis=-2, keepdims=True))
        scale = xp.sqrt((variances + penalty) / xp.maximum(share * variances + penalty, _LEAST_CURVATURE))
        pooled = scatter + penalty * xp.eye(means.shape[-1], dtype=xp.float64)
        outweighs_rounding = bool(xp.all(penalty > 1e-10 * (1 + xp.linalg.diagonal(gram)[..., None, :])))
        basis = (whiten_definite if outweighs_rounding else whiten)(pooled).basis
        return cls(coordinates.contrasts, intercepts, means, scale, basis @ basis.mT)

    def solve(self, gradient: Array) -> Array:
        """The gradient over this Hessian."""
        xp = namespace(gradient)
        by_class = small_product(self.contrasts, gradient)
        along_intercept = by_class[..., -1:]
        slopes = (((by_class[..., :-1] - along_intercept * self.means) * self.scale) @ self.inverse) * self.scale
        intercepts = along_intercept / self.intercepts - xp.sum(slopes * self.means, axis=-1, keepdims=True)
        return small_product(self.contrasts.mT, xp.concat([slopes, intercepts], axis=-1))
