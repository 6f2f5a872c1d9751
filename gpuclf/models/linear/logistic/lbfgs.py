"""L-BFGS, with a preconditioner that follows the fit.

Departures from the textbook:

- A refused step measures curvature as well as a taken one does, so all members add to their history at every step.
- The two loops of the recursion are two triangular systems, and their inverse is kept up to date (Byrd, Nocedal and
  Schnabel, 1994). A step then takes a few products, however long the history is.
- As the fit sharpens, only the rows near a border still bend the loss. So for dense X the preconditioner is measured
  again now and then, and the history starts afresh.
"""

from collections.abc import Callable

from gpuclf.backend import Array, namespace
from gpuclf.models.linear.logistic.class_blocks import OwnBlocks, PooledBlocks
from gpuclf.models.linear.logistic.objective import Evaluation, Objective, dot_points
from gpuclf.models.linear.logistic.solvers import Outcome, Solver
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.linalg.whitening import ROUNDING
from gpuclf.ops.rows import is_sparse

_MOST_FEATURES = 1024  # of a preconditioner that is measured again
_FIRST_REFRESH = 10  # steps; with many features, as many as cost what a refresh does
_REFRESHES = (1, 4, 16, 64, 256)  # as multiples of those steps
_MOST_OWN_TERMS = 1024  # classes times features, with which the later refreshes invert a block for each class


def can_refresh(rows: int, features: int) -> bool:
    """Whether dense X of this shape is worth a preconditioner that costs d² a row, and d³ besides."""
    return features <= min(rows, _MOST_FEATURES)


def takes_own_blocks(features: int, classes: int) -> bool:
    """With two classes, the pooled block is each one's own."""
    return classes > 2 and classes * features <= _MOST_OWN_TERMS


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
        self.curvature: OwnBlocks | PooledBlocks | None = None
        self.gain = self.xp.ones((), dtype=self.xp.float64)
        self.length = self.gain
        self.steps = 0
        self.takes_own_blocks = takes_own_blocks(batch.n_features, batch.n_classes)
        self.refreshes: list[int] = []  # the steps before which the preconditioner is measured
        if not is_sparse(batch.X) and can_refresh(batch.n_rows, batch.n_features):
            cost = batch.n_features // (4 * batch.n_classes + 12)  # of a refresh, in steps
            first = max(_FIRST_REFRESH, 3 * cost if batch.n_rows < 3 * batch.n_features else cost)  # there d³ leads
            self.refreshes = [first * times for times in _REFRESHES]
        if objective.coordinates.basis is not None:  # it leaves out far values, which at first do bend the loss
            self.refreshes.append(0)

    def _rough_solve(self, gradient: Array, here: Evaluation) -> Array:
        return self.precondition(gradient, here.loss) if self.curvature is None else self.curvature.solve(gradient)

    def propose(self, here: Evaluation) -> Array:
        if self.steps in self.refreshes and not bool(self.xp.all(self.is_flat(here))):
            kind = OwnBlocks if self.takes_own_blocks and self.steps > self.refreshes[0] else PooledBlocks
            self.curvature = kind.at(self.objective, here.point)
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
