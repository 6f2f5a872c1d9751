"""Solvers that minimise a convex objective, for a whole batch at once: what they share, and the simplest.

An iteration evaluates the objective once. Each member takes the step that its solver proposed if that
lowers its loss, and otherwise stays and proposes a shorter one, so no member waits for another's line search.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from gpuclf.backend import Array, Namespace, fused, namespace, progress, to_host
from gpuclf.backend.interrupts import stop_if_asked
from gpuclf.models.linear.logistic.objective import Evaluation, Objective, dot_points


class Outcome(NamedTuple):
    """How a step went. Arrays are ``[..., 1, 1]``."""

    accepted: Array
    slope: Array  # of the objective along the step, where it begins
    end_slope: Array


class Solver(ABC):
    max_iter: ClassVar[int]

    def __init__(self, objective: Objective, tol: float) -> None:
        self.xp = objective.xp
        self.tol = tol
        self.precondition = objective.coordinates.precondition

    @abstractmethod
    def propose(self, here: Evaluation) -> Array:
        """The next step."""

    def lengthen(self, here: Evaluation, step: Array) -> Array:
        """The step to try, given the one just proposed, which did not show convergence."""
        return step

    @abstractmethod
    def observe(self, here: Evaluation, trial: Evaluation, outcome: Outcome) -> None:
        """Learn from the step from ``here`` to ``trial``."""

    def converged(self, here: Evaluation, step: Array) -> Array:
        return self.is_flat(here)

    def is_flat(self, here: Evaluation) -> Array:
        return dot_points(here.gradient, self.precondition(here.gradient)) <= self.tol**2

    def final_point(self, point: Array, step: Array) -> Array:
        """The answer, given a converged point and the step proposed from it."""
        return point


@fused
def after_short_step(xp: Namespace, point: Array, step: Array, squared_step: Array, tol: float) -> Array:
    """So near the optimum, one more of Newton's steps squares the error and needs no checking."""
    return xp.where(squared_step <= tol, point + step, point)


class GradientAscent(Solver):
    """Steps up the log-likelihood along Σ (y − p) x, less the penalty's gradient.

    Plain steps take millions of iterations on real data. These are preconditioned, and carry Nesterov's
    momentum, which restarts whenever a step fails. Their length grows while they succeed.
    """

    max_iter = 10_000

    def __init__(self, objective: Objective, tol: float) -> None:
        super().__init__(objective, tol)
        self.length = self.xp.ones((), dtype=self.xp.float64)
        self.successes = self.xp.zeros((), dtype=self.xp.float64)
        self.momentum = self.successes

    def propose(self, here: Evaluation) -> Array:
        plain = -self.length * self.precondition(here.gradient, here.loss)
        # The momentum is how far this step runs past the plain one.
        self.momentum = self.successes / (self.successes + 3) * (self.momentum + plain)
        return plain + self.momentum

    def observe(self, here: Evaluation, trial: Evaluation, outcome: Outcome) -> None:
        xp = self.xp
        accepted = outcome.accepted
        self.length = xp.where(accepted, self.length * 1.05, self.length / 2)
        self.successes = xp.where(accepted, self.successes + 1, 0.0)


class Solution(NamedTuple):
    point: Array
    loss: Array  # [D, M|1, P, 1, 1]
    converged: Array  # [D, M|1, P, 1, 1]
    iterations: Array  # [D, M|1, P, 1, 1]
    gradient: Array  # this, the Hessian and the loss are those of the last point that was evaluated
    hessian: Array


def minimise(objective: Objective, solver: Solver, here: Evaluation, max_iter: int) -> Solution:
    """Iterate from ``here`` until every member has converged. One that has is left as it is."""
    xp = objective.xp
    running = xp.ones_like(here.loss, dtype=xp.bool)
    iterations = xp.zeros_like(here.loss, dtype=xp.int64)
    last_step = None
    progress.expect("steps", None)
    for iteration in range(max_iter + 1):
        stop_if_asked()
        step = solver.propose(here)
        last_step = step if last_step is None else xp.where(running, step, last_step)
        running = xp.where(solver.converged(here, step), False, running)
        if iteration == max_iter:
            break
        wanted = to_host(running).any(axis=(0, 1, 3, 4))  # the candidates that some member is still solving
        if not wanted.any():
            break
        progress.advance("steps")
        iterations = xp.where(running, iteration + 1, iterations)
        step = solver.lengthen(here, step)
        trial = objective(_moved(here.point, step, running), wanted)
        outcome = _outcome_of(here, trial, step, objective.coordinates.lasso, running)
        solver.observe(here, trial, outcome)
        here = Evaluation(*(xp.where(outcome.accepted, new, old) for new, old in zip(trial, here, strict=True)))
    point = solver.final_point(here.point, last_step)
    return Solution(point, here.loss, ~running, iterations, here.gradient, here.hessian)


@fused
def _moved(xp: Namespace, point: Array, step: Array, running: Array) -> Array:
    return xp.where(running, point + step, point)


def _outcome_of(here: Evaluation, trial: Evaluation, step: Array, lasso: Array | None, running: Array) -> Outcome:
    gradient = here.gradient
    trial_gradient = trial.gradient
    if lasso is not None:  # no step crosses zero, so along it the L1 term has one slope
        signed = namespace(step).copysign(lasso, here.point + trial.point)
        gradient = gradient + signed
        trial_gradient = trial_gradient + signed
    slope = dot_points(gradient, step)
    end_slope = dot_points(trial_gradient, step)
    return Outcome(_lowers(here.loss, trial.loss, slope, end_slope, running), slope, end_slope)


@fused
def _lowers(xp: Namespace, loss: Array, end_loss: Array, slope: Array, end_slope: Array, running: Array) -> Array:
    """Armijo's test. Where rounding hides the change in loss, the slopes at both ends measure it."""
    change = end_loss - loss
    change = xp.where(xp.abs(change) <= 1e-12 * loss, (slope + end_slope) / 2, change)
    return running & (change <= 1e-4 * xp.minimum(slope, 0.0))
