"""The Hessian H at a point, for solving (H + damping) step = target on some of the unknowns.

The damping is multiplied by H's diagonal where that is above 1, as a far outlier makes it.
"""

from abc import ABC, abstractmethod

from gpuclf.backend import Array, namespace
from gpuclf.models.linear.logistic.objective import Evaluation, Objective, dot_points
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.rows import reduce_blocks

_MOST_CONJUGATE_STEPS = 100


class Curvature(ABC):
    """Vectors have the shape of a point."""

    diagonal: Array

    @abstractmethod
    def times(self, vector: Array) -> Array:
        """H times the vector."""

    @abstractmethod
    def solve(self, target: Array, free: Array, ridge: Array, guess: Array, accuracy: Array) -> Array:
        """The step that is ``guess`` where not ``free``, and elsewhere has (H + diag(ridge)) step = target.

        The residual may have a squared length of ``accuracy[..., 1, 1]``, in units of H's diagonal.
        """


class StoredHessian(Curvature):
    """For few unknowns."""

    def __init__(self, here: Evaluation) -> None:
        xp = self.xp = namespace(here.point)
        self.matrix = here.hessian
        self.diagonal = xp.reshape(xp.linalg.diagonal(here.hessian), here.point.shape)

    def _column(self, vector: Array) -> Array:
        return self.xp.reshape(vector, (*self.matrix.shape[:-1], 1))

    def times(self, vector: Array) -> Array:
        return self.xp.reshape(self.matrix @ self._column(vector), vector.shape)

    def solve(self, target: Array, free: Array, ridge: Array, guess: Array, accuracy: Array) -> Array:
        xp, is_free = self.xp, self._column(free)
        target = xp.where(free, target - self.times(xp.where(free, 0.0, guess)), 0.0)
        identity = xp.eye(self.matrix.shape[-1], dtype=xp.float64)
        matrix = xp.where(is_free & is_free.mT, self.matrix + identity * self._column(ridge), identity)
        return xp.where(free, xp.reshape(xp.linalg.solve(matrix, self._column(target)), guess.shape), guess)


class HessianProducts(Curvature):
    """For many unknowns or sparse X: each product with H is a pass over the rows, and conjugate gradients solve."""

    def __init__(self, objective: Objective, here: Evaluation) -> None:
        self.xp, self.objective, coordinates = objective.xp, objective, objective.coordinates
        self.probabilities: dict[int, Array] = {}
        contrasts, coef = coordinates.contrasts, here.point * coordinates.scale

        def sums(rows: slice) -> Array:
            p = self.probabilities[rows.start] = objective.probabilities(coef, rows)
            variances = self.xp.maximum((contrasts**2).mT @ p - (contrasts.mT @ p) ** 2, 0.0)
            return objective.weighted_squares(variances, rows)

        squares = reduce_blocks(self.xp, sums, objective.blocks, objective.result_bytes)
        self.diagonal = objective.per_weight * coordinates.scale**2 * squares + coordinates.penalty

    def times(self, vector: Array) -> Array:
        xp, objective, coordinates = self.xp, self.objective, self.objective.coordinates
        contrasts, coef = coordinates.contrasts, vector * coordinates.scale

        def sums(rows: slice) -> Array:
            p = self.probabilities[rows.start]
            change = p * (contrasts @ objective.scores(coef, rows))
            change -= p * xp.sum(change, axis=-2, keepdims=True)  # (diag(p) − p pᵀ) times the change of the scores
            return objective.weighted_sums(contrasts.mT @ change, rows)

        total = reduce_blocks(xp, sums, objective.blocks, objective.result_bytes)
        return objective.per_weight * coordinates.scale * total + coordinates.penalty * vector

    def solve(self, target: Array, free: Array, ridge: Array, guess: Array, accuracy: Array) -> Array:
        xp, step = self.xp, guess
        inverse = xp.where(free, 1 / (self.diagonal + ridge), 0.0)
        residual = target - self.times(step) - ridge * step
        direction = inverse * residual
        error = dot_points(residual, direction)
        for _ in range(_MOST_CONJUGATE_STEPS):
            unsolved = error > accuracy
            if not bool(xp.any(unsolved)):
                break
            image = self.times(direction) + ridge * direction
            length = xp.where(unsolved, safe_divide(error, dot_points(direction, image)), 0.0)
            step, residual = step + length * direction, residual - length * image
            last_error, error = error, dot_points(residual, inverse * residual)
            direction = inverse * residual + xp.where(unsolved, safe_divide(error, last_error), 0.0) * direction
        return step
