"""L-BFGS, with a preconditioner that follows the fit.

Departures from the textbook:

- A refused step measures curvature as well as a taken one does, so all members add to their history at every step.
- The two loops of the recursion are two triangular systems, and their inverse is kept up to date (Byrd, Nocedal and
  Schnabel, 1994). A step then takes a few products, however long the history is.
- As the fit sharpens, only the rows near a border still bend the loss. So for dense X the preconditioner is measured
  again now and then, and the history starts afresh.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

from gpuclf.backend import Array, namespace
from gpuclf.models.linear.logistic.design import row_sums
from gpuclf.models.linear.logistic.objective import Evaluation, Objective, dot_points
from gpuclf.models.linear.logistic.solvers import Outcome, Solver
from gpuclf.ops.classwise import safe_divide, small_product
from gpuclf.ops.linalg.whitening import ROUNDING, whiten, whiten_definite
from gpuclf.ops.rows import is_sparse, reduce_blocks

_MOST_FEATURES = 1024  # of a preconditioner that is measured again
_FIRST_REFRESH = 10  # steps; with many features, as many as cost what a refresh does
_REFRESH_SPACING = 4  # each refresh comes after this many times as many steps as the last
_MOST_REFRESHES = 5
_LEAST_CURVATURE = 1e-8  # in standardised units


def can_refresh(rows: int, features: int) -> bool:
    """Whether dense X of this shape is worth a preconditioner that costs d² a row, and d³ besides."""
    return features <= min(rows, _MOST_FEATURES)


class ClassCurvature(NamedTuple):
    """A rough Hessian, with a block for each class and nothing between classes.

    Class k's own block is Σ w pₖ (1 − pₖ) x xᵀ. Its rows keep their total weight and their mean, but their scatter
    about that mean is pooled over the classes, so that one matrix is inverted for all.
    """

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
        coef = point * coordinates.scale

        def sums(rows: slice) -> tuple[Array, Array]:
            block = design.block(rows)
            p = objective.probabilities(coef, rows)
            bends = p * (1 - p) if block.weights is None else block.weights * p * (1 - p)
            return row_sums(bends, block.x), design.grams(xp.sum(bends, axis=-2, keepdims=True), block.x)

        gram_bytes = 8 * (point.size // point.shape[-2]) * point.shape[-1]
        by_class, gram = reduce_blocks(xp, sums, design.blocks, gram_bytes)
        classes = xp.maximum(xp.sum(xp.astype(~coordinates.absent, xp.float64), axis=-2, keepdims=True), 2.0)
        # Along a contrast, the loss curves by K / (K − 1) times what it does along one class's score.
        units = objective.gradient_scale * (classes / (classes - 1))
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


class _History:
    """The last few moves s and changes y of the gradient, each flat, in slots that are reused in turn."""

    def __init__(self, like: Array) -> None:
        xp = namespace(like)
        *lead, count, width = like.shape
        unknowns = count * width
        slots = 20 if unknowns < 20_000 else 10 if unknowns < 500_000 else 4  # they are most of a large fit's memory
        self.xp = xp
        self.added = 0
        self.moves = xp.empty((*lead, slots, unknowns), dtype=xp.float64)
        self.changes = xp.empty_like(self.moves)
        self.curvatures = xp.empty((*lead, 1, slots), dtype=xp.float64)  # sᵢ·yᵢ
        # The inverse of the triangle that holds sᵢ·yⱼ wherever i is no later than j.
        self.inverse = xp.empty((*lead, slots, slots), dtype=xp.float64)

    def _flat(self, vector: Array) -> Array:
        return self.xp.reshape(vector, (*vector.shape[:3], 1, -1))

    def _used(self) -> tuple[Array, Array, Array, Array]:
        used = slice(min(self.added, self.moves.shape[-2]))
        moves, changes = self.moves[..., used, :], self.changes[..., used, :]
        return moves, changes, self.curvatures[..., used], self.inverse[..., used, used]

    def add(self, move: Array, change: Array, curvature: Array, sound: Array) -> None:
        """A pair that is not ``sound`` takes its slot, and has no effect."""
        slot = self.added % self.moves.shape[-2]
        at = slice(slot, slot + 1)
        self.added += 1
        self.moves[..., at, :] = self._flat(move)
        self.changes[..., at, :] = self._flat(change)
        self.curvatures[..., at] = curvature
        self.inverse[..., at, :] = 0.0
        self.inverse[..., at] = 0.0
        moves, _, _, inverse = self._used()
        reciprocal = self.xp.where(sound, 1 / curvature, 0.0)
        self.inverse[..., : moves.shape[-2], at] = (inverse @ (moves @ self._flat(change).mT)) * -reciprocal
        self.inverse[..., at, at] = reciprocal

    def solve(self, target: Array, precondition: Callable[[Array], Array]) -> Array:
        """The target over the Hessian that these pairs make of the one that ``precondition`` divides by."""
        if self.added == 0:
            return precondition(target)
        xp = self.xp
        moves, changes, curvatures, inverse = self._used()
        shares = (self._flat(target) @ moves.mT) @ inverse.mT
        rough = precondition(target - xp.reshape(shares @ changes, target.shape))
        lengths = (shares * curvatures - self._flat(rough) @ changes.mT) @ inverse
        return rough + xp.reshape(lengths @ moves, target.shape)


class LimitedMemoryBFGS(Solver):
    max_iter = 1000

    def __init__(self, objective: Objective, tol: float) -> None:
        super().__init__(objective, tol)
        batch = objective.batch
        self.objective = objective
        self.history = _History(objective.coordinates.start)
        self.curvature: ClassCurvature | None = None
        self.gain = self.xp.ones((), dtype=self.xp.float64)
        self.length = self.gain
        self.steps = 0
        self.refreshes: list[int] = []  # the steps before which the preconditioner is measured
        if not is_sparse(batch.X) and can_refresh(batch.n_rows, batch.n_features):
            cost = batch.n_features // (4 * batch.n_classes + 12)  # of a refresh, in steps
            first = max(_FIRST_REFRESH, 3 * cost if batch.n_rows < 3 * batch.n_features else cost)  # there d³ leads
            self.refreshes = [first * _REFRESH_SPACING**later for later in range(_MOST_REFRESHES)]
        if objective.coordinates.basis is not None:  # it leaves out far values, which at first do bend the loss
            self.refreshes.append(0)

    def _rough_solve(self, gradient: Array, here: Evaluation) -> Array:
        return self.precondition(gradient, here.loss) if self.curvature is None else self.curvature.solve(gradient)

    def propose(self, here: Evaluation) -> Array:
        if self.steps in self.refreshes and not bool(self.xp.all(self.is_flat(here))):
            self.curvature = ClassCurvature.at(self.objective, here.point)
            self.history.added = 0
            self.gain = self.xp.ones_like(self.gain)
        return -self.length * self.history.solve(here.gradient, lambda rest: self.gain * self._rough_solve(rest, here))

    def observe(self, here: Evaluation, trial: Evaluation, outcome: Outcome) -> None:
        xp = self.xp
        self.steps += 1
        self.length = xp.where(outcome.accepted, 1.0, self.length / 2)
        move = trial.point - here.point
        change = trial.gradient - here.gradient
        curvature = dot_points(move, change)
        sound = curvature > ROUNDING * dot_points(move, move)
        self.history.add(move, change, curvature, sound)
        self.gain = xp.where(
            sound, safe_divide(curvature, dot_points(change, self._rough_solve(change, here))), self.gain
        )
