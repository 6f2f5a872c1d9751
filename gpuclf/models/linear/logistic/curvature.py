"""The Hessian H at a point, for solving (H + damping) step = target on some of the unknowns.

The damping is multiplied by H's diagonal where that is above 1, as a far outlier makes it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

from gpuclf.backend import Array, namespace
from gpuclf.backend.interrupts import stop_if_asked
from gpuclf.models.linear.logistic.objective import Evaluation, Objective, dot_points
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.rows import reduce_blocks

_MOST_CONJUGATE_STEPS = 100
_MOST_BLOCK_SIDE = 20  # of each feature's block of H
_MOST_BLOCK_ENTRIES = 1_000_000  # of all those blocks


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
        xp = namespace(here.point)
        self.xp = xp
        self.matrix = here.hessian
        self.diagonal = xp.reshape(xp.linalg.diagonal(here.hessian), here.point.shape)

    def _column(self, vector: Array) -> Array:
        return self.xp.reshape(vector, (*self.matrix.shape[:-1], 1))

    def times(self, vector: Array) -> Array:
        return self.xp.reshape(self.matrix @ self._column(vector), vector.shape)

    def solve(self, target: Array, free: Array, ridge: Array, guess: Array, accuracy: Array) -> Array:
        xp = self.xp
        is_free = self._column(free)
        target = xp.where(free, target - self.times(xp.where(free, 0.0, guess)), 0.0)
        identity = xp.eye(self.matrix.shape[-1], dtype=xp.float64)
        matrix = xp.where(is_free & is_free.mT, self.matrix + identity * self._column(ridge), identity)
        return xp.where(free, xp.reshape(xp.linalg.solve(matrix, self._column(target)), guess.shape), guess)


class HessianProducts(Curvature):
    """For many unknowns or sparse X: each product with H is a pass over the rows, and conjugate gradients solve."""

    def __init__(self, objective: Objective, here: Evaluation) -> None:
        xp = objective.xp
        self.xp = xp
        self.objective = objective
        coordinates = objective.coordinates
        self.probabilities: dict[int, Array] = {}
        contrasts = coordinates.contrasts
        coef = here.point * coordinates.scale

        *lead, count, width = coef.shape
        by_feature = 1 < count <= _MOST_BLOCK_SIDE and count * count * width <= _MOST_BLOCK_ENTRIES

        def sums(rows: slice) -> Array:
            p = objective.probabilities(coef, rows)
            self.probabilities[rows.start] = p
            mean = contrasts.mT @ p
            if not by_feature:
                return objective.weighted_squares((contrasts**2).mT @ p - mean**2, rows)
            pairs = xp.reshape(contrasts[..., :, None] * contrasts[..., None, :], (*contrasts.shape[:-1], -1))
            means = xp.reshape(mean[..., :, None, :] * mean[..., None, :, :], (*lead, count * count, -1))
            return objective.weighted_squares(pairs.mT @ p - means, rows)

        squares = reduce_blocks(xp, sums, objective.blocks, objective.result_bytes)
        squares = objective.per_weight * coordinates.scale**2 * squares
        # [..., d + 1, c, c]: the part of the loss's Hessian that lies within each feature
        self.feature_blocks = xp.reshape(squares.mT, (*lead, width, count, count)) if by_feature else None
        diagonal = squares if self.feature_blocks is None else xp.linalg.diagonal(self.feature_blocks).mT
        self.diagonal = xp.maximum(diagonal, 0.0) + coordinates.penalty

    def _preconditioner(self, free: Array, ridge: Array) -> Callable[[Array], Array]:
        """A rough inverse of H + diag(ridge) on the free unknowns.

        A far outlier between two classes makes the loss curve steeply along the difference of their coefficients on
        its feature, but not along their sum. H's diagonal cannot express that, but that feature's block of H can.
        """
        xp = self.xp
        diagonal = self.diagonal + ridge
        if self.feature_blocks is None:
            inverse = xp.where(free, 1 / diagonal, 0.0)
            return lambda vector: inverse * vector
        both_free = free.mT[..., :, None] & free.mT[..., None, :]
        on_diagonal = xp.eye(free.shape[-2], dtype=xp.bool)
        blocks = xp.where(
            on_diagonal, (1 + 1e-8) * diagonal.mT[..., None], xp.where(both_free, self.feature_blocks, 0.0)
        )
        identities = xp.broadcast_to(xp.astype(on_diagonal, xp.float64), blocks.shape)
        inverses = xp.where(both_free, xp.linalg.solve(blocks, identities), 0.0)
        return lambda vector: (inverses @ vector.mT[..., None])[..., 0].mT

    def times(self, vector: Array) -> Array:
        xp = self.xp
        objective = self.objective
        coordinates = self.objective.coordinates
        contrasts = coordinates.contrasts
        coef = vector * coordinates.scale

        def sums(rows: slice) -> Array:
            p = self.probabilities[rows.start]
            change = p * objective.by_class(objective.scores(coef, rows))
            change -= p * xp.sum(change, axis=-2, keepdims=True)  # (diag(p) − p pᵀ) times the change of the scores
            return objective.weighted_sums(contrasts.mT @ change, rows)

        total = reduce_blocks(xp, sums, objective.blocks, objective.result_bytes)
        return objective.per_weight * coordinates.scale * total + coordinates.penalty * vector

    def solve(self, target: Array, free: Array, ridge: Array, guess: Array, accuracy: Array) -> Array:
        xp = self.xp
        step = guess
        precondition = self._preconditioner(free, ridge)
        residual = target - self.times(step) - ridge * step if bool(xp.any(step != 0)) else target
        direction = precondition(residual)
        error = dot_points(residual, direction)
        for _ in range(_MOST_CONJUGATE_STEPS):
            stop_if_asked()
            unsolved = error > accuracy
            if not bool(xp.any(unsolved)):
                break
            product = self.times(direction) + ridge * direction
            length = xp.where(unsolved, safe_divide(error, dot_points(direction, product)), 0.0)
            step = step + length * direction
            residual = residual - length * product
            descent = precondition(residual)
            last_error = error
            error = dot_points(residual, descent)
            direction = descent + xp.where(unsolved, safe_divide(error, last_error), 0.0) * direction
        return step
