"""Three ways down a smooth, convex objective, for a whole batch in step. ``active_set.py`` has a fourth.

An iteration evaluates the objective once. Each member takes the step that its solver proposed if that
lowers its loss, and otherwise stays and proposes a shorter one, so no member waits for another's line search.
"""

from abc import ABC, abstractmethod
from collections import deque
from typing import ClassVar, NamedTuple

from gpuclf.backend import Array, namespace
from gpuclf.models.linear.logistic.objective import Evaluation, Objective, dot_points
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.newton import NewtonSystems, newton_step
from gpuclf.ops.whitening import ROUNDING


class Solver(ABC):
    max_iter: ClassVar[int]

    def __init__(self, objective: Objective, tol: float) -> None:
        self.xp, self.tol = objective.xp, tol
        self.precondition = objective.coordinates.precondition

    @abstractmethod
    def propose(self, here: Evaluation) -> Array:
        """The next step."""

    @abstractmethod
    def observe(self, here: Evaluation, trial: Evaluation, accepted: Array) -> None:
        """Learn from the step from ``here`` to ``trial``."""

    def converged(self, here: Evaluation, step: Array) -> Array:
        return dot_points(here.gradient, self.precondition(here.gradient)) <= self.tol**2

    def final_point(self, point: Array, step: Array) -> Array:
        """The answer, given a converged point and the step proposed from it."""
        return point


class GradientAscent(Solver):
    """Steps up the log-likelihood along Σ (y − p) x, less the penalty's gradient.

    Plain steps take millions of iterations on real data. These are preconditioned, and carry Nesterov's
    momentum, which restarts whenever a step fails. Their length grows while they succeed.
    """

    max_iter = 10_000

    def __init__(self, objective: Objective, tol: float) -> None:
        super().__init__(objective, tol)
        self.length = self.xp.ones((), dtype=self.xp.float64)
        self.successes = self.momentum = self.xp.zeros((), dtype=self.xp.float64)

    def propose(self, here: Evaluation) -> Array:
        plain = -self.length * self.precondition(here.gradient, here.loss)
        # The momentum is how far this step runs past the plain one.
        self.momentum = self.successes / (self.successes + 3) * (self.momentum + plain)
        return plain + self.momentum

    def observe(self, here: Evaluation, trial: Evaluation, accepted: Array) -> None:
        xp = self.xp
        self.length = xp.where(accepted, self.length * 1.05, self.length / 2)
        self.successes = xp.where(accepted, self.successes + 1, 0.0)


class LimitedMemoryBFGS(Solver):
    """L-BFGS. A refused step measures curvature as well as a taken one does, so all members share one history."""

    max_iter = 1000

    def __init__(self, objective: Objective, tol: float) -> None:
        super().__init__(objective, tol)
        unknowns = (objective.batch.n_classes - 1) * objective.batch.n_features
        # The history is most of a large fit's memory.
        self.history: deque[tuple[Array, Array, Array]] = deque(maxlen=10 if unknowns < 500_000 else 4)
        self.gain = self.length = self.xp.ones((), dtype=self.xp.float64)

    def propose(self, here: Evaluation) -> Array:
        direction, shares = -here.gradient, []
        for move, change, inverse in reversed(self.history):
            shares.append(inverse * dot_points(move, direction))
            direction -= shares[-1] * change
        direction = self.gain * self.precondition(direction, here.loss)
        for move, change, inverse in self.history:
            direction += (shares.pop() - inverse * dot_points(change, direction)) * move
        return self.length * direction

    def observe(self, here: Evaluation, trial: Evaluation, accepted: Array) -> None:
        xp = self.xp
        self.length = xp.where(accepted, 1.0, self.length / 2)
        move, change = trial.point - here.point, trial.gradient - here.gradient
        curvature = dot_points(move, change)
        sound = curvature > ROUNDING * dot_points(move, move)
        self.history.append((move, change, xp.where(sound, 1 / curvature, 0.0)))
        self.gain = xp.where(
            sound, safe_divide(curvature, dot_points(change, self.precondition(change, here.loss))), self.gain
        )


class Newton(Solver):
    """Newton's method. Directions with no curvature, as from collinear features, are left alone.

    After a refused step, Levenberg's damping shortens the next one most where the loss is flattest. Shortening
    it evenly would let one flat direction, such as a rare flag's, hold up all the others.
    """

    max_iter = 100

    def __init__(self, objective: Objective, tol: float) -> None:
        super().__init__(objective, tol)
        self.damping = self.xp.zeros((*objective.coordinates.scale.shape[:3], 1, 1), dtype=self.xp.float64)

    def propose(self, here: Evaluation) -> Array:
        gradient = self.xp.reshape(here.gradient, (*here.gradient.shape[:3], 1, -1))
        return self.xp.reshape(newton_step(NewtonSystems(here.hessian, gradient, self.damping)), here.point.shape)

    def observe(self, here: Evaluation, trial: Evaluation, accepted: Array) -> None:
        self.damping = self.xp.where(accepted, self.damping / 10, 10 * self.damping + 1e-5)

    def converged(self, here: Evaluation, step: Array) -> Array:
        settled = (dot_points(step, step) <= self.tol) | (dot_points(here.gradient, step) >= -1e-18)
        return super().converged(here, step) & settled

    def final_point(self, point: Array, step: Array) -> Array:
        # So near the optimum, one more step squares the error and needs no checking.
        return self.xp.where(dot_points(step, step) <= self.tol, point + step, point)


class Solution(NamedTuple):
    point: Array
    loss: Array  # [D, M|1, P, 1, 1]
    converged: Array  # [D, M|1, P, 1, 1]
    iterations: Array  # [D, M|1, P, 1, 1]


def minimise(objective: Objective, solver: Solver, here: Evaluation, max_iter: int) -> Solution:
    """Iterate from ``here`` until every member has converged. One that has is left as it is."""
    xp = objective.xp
    running, iterations = xp.ones_like(here.loss, dtype=xp.bool), xp.zeros_like(here.loss, dtype=xp.int64)
    last_step = xp.zeros_like(here.point)
    for iteration in range(max_iter + 1):
        step = solver.propose(here)
        last_step = xp.where(running, step, last_step)
        running = running & ~solver.converged(here, step)
        if iteration == max_iter or not bool(xp.any(running)):
            break
        iterations = xp.where(running, iteration + 1, iterations)
        trial = objective(xp.where(running, here.point + step, here.point))
        accepted = _lowers(here, trial, step, objective.coordinates.lasso) & running
        solver.observe(here, trial, accepted)
        here = Evaluation(*(xp.where(accepted, new, old) for new, old in zip(trial, here, strict=True)))
    return Solution(solver.final_point(here.point, last_step), here.loss, ~running, iterations)


def _lowers(here: Evaluation, trial: Evaluation, step: Array, lasso: Array | None) -> Array:
    """Armijo's test. Where rounding hides the change in loss, the slopes at both ends measure it."""
    xp = namespace(step)
    gradient, trial_gradient = here.gradient, trial.gradient
    if lasso is not None:  # no step crosses zero, so along it the L1 term has one slope
        signed = xp.copysign(lasso, here.point + trial.point)
        gradient, trial_gradient = gradient + signed, trial_gradient + signed
    slope, change = dot_points(gradient, step), trial.loss - here.loss
    change = xp.where(xp.abs(change) <= 1e-12 * here.loss, (slope + dot_points(trial_gradient, step)) / 2, change)
    return change <= 1e-4 * xp.minimum(slope, 0.0)
