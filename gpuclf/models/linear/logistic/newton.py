"""Newton's method for the smooth objective. Directions with no curvature, as from collinear features, are left alone.

Departures from the textbook:

- After a refused step, Levenberg's damping shortens the next one most where the loss is flattest. Shortening it evenly
  would let one flat direction, such as a rare flag's, hold up all the others.
- The loss flattens as the fitted probabilities approach 0 and 1, so plain steps fall short. After one that did, the
  next is up to twice as long. The extra length fades near the optimum, where convergence stays quadratic. Steps stay
  plain if there are far outliers, which a long step can throw deep into the wrong class.
"""

import math

from gpuclf.backend import Array, Namespace, fused, namespace
from gpuclf.models.linear.logistic.coordinates import Coordinates
from gpuclf.models.linear.logistic.newton_step import NewtonSystems, newton_step
from gpuclf.models.linear.logistic.objective import Evaluation, Objective, dot_points
from gpuclf.models.linear.logistic.solvers import Outcome, Solution, Solver, after_short_step, minimise

_SHORT = 0.05  # a step fell short if this share of its slope was left at its end
_EXTRA_LENGTH = 1.25  # a step grows by this times √(−slope / loss) of its length, and at most doubles


def solve_by_newton(objective: Objective, tol: float, max_iter: int) -> Solution:
    """Most iterations only find the neighbourhood of the optimum, and with many rows a sample does that as well."""
    xp = objective.xp
    coordinates = objective.coordinates
    # A first step falls short if the classes are of one size, but overshoots for a rare class.
    start = coordinates.start
    step_growth = coordinates.balance()
    stride = min(objective.batch.n_rows // (80 * math.prod(start.shape[-2:])), 100)
    if stride < 5:
        return minimise(objective, Newton(objective, tol, step_growth), objective.at_start(), max_iter)
    sample = objective.subsampled(stride | 1)  # odd, since classes often alternate
    on_sample = minimise(sample, Newton(sample, 1e-2, step_growth), sample.at_start(), 12)
    useful = _unless_outliers(coordinates, on_sample.converged)
    here = objective(xp.where(useful, on_sample.point, start))
    # A sample can miss rare or heavy rows, and Newton's method recovers slowly from confident mistakes.
    worse = useful & ~(here.loss <= 1.5 * on_sample.loss)
    here = objective(xp.where(worse, start, here.point)) if bool(xp.any(worse)) else here
    return minimise(objective, Newton(objective, tol), here, max_iter)


def _unless_outliers(coordinates: Coordinates, values: Array) -> Array:
    """``values[D, M|1, P, 1, 1]``, with zero for the members that have far outliers."""
    if coordinates.outliers is None:
        return values
    xp = namespace(values)
    return xp.where(coordinates.outliers[..., None, None, None], xp.zeros_like(values), values)


class Newton(Solver):
    """``step_growth`` is the share of the extra length that the next step gets; by default, none for the first."""

    max_iter = 100
    slope: Array  # of the loss along the step that was last proposed
    squared_step: Array  # that step's squared length

    def __init__(self, objective: Objective, tol: float, step_growth: Array | None = None) -> None:
        super().__init__(objective, float(tol))
        self.damping = self.xp.zeros((*objective.coordinates.scale.shape[:3], 1, 1), dtype=self.xp.float64)
        self.coordinates = objective.coordinates
        self.step_growth = self.damping if step_growth is None else step_growth

    def propose(self, here: Evaluation) -> Array:
        gradient = self.xp.reshape(here.gradient, (*here.gradient.shape[:3], 1, -1))
        step = self.xp.reshape(newton_step(NewtonSystems(here.hessian, gradient, self.damping)), here.point.shape)
        self.slope = dot_points(here.gradient, step)
        self.squared_step = dot_points(step, step)
        return step

    def lengthen(self, here: Evaluation, step: Array) -> Array:
        return _lengthened(step, self.slope, here.loss, _unless_outliers(self.coordinates, self.step_growth))

    def observe(self, here: Evaluation, trial: Evaluation, outcome: Outcome) -> None:
        self.damping, self.step_growth = _damping_and_step_growth(self.damping, self.squared_step, *outcome)

    def converged(self, here: Evaluation, step: Array) -> Array:
        return _is_settled(dot_points(here.gradient, here.gradient), self.squared_step, self.slope, self.tol)

    def final_point(self, point: Array, step: Array) -> Array:
        return after_short_step(point, step, dot_points(step, step), self.tol)


@fused
def _lengthened(xp: Namespace, step: Array, slope: Array, loss: Array, step_growth: Array) -> Array:
    promised = xp.maximum(-slope, 0.0) / (loss + 1e-300)
    return step * (1 + xp.minimum(_EXTRA_LENGTH * xp.sqrt(promised), 1.0) * step_growth)


@fused
def _damping_and_step_growth(
    xp: Namespace, damping: Array, squared_step: Array, accepted: Array, slope: Array, end_slope: Array
) -> tuple[Array, Array]:
    """For the next step. Once a member has had a step refused, its steps never grow again."""
    curvature = xp.minimum(-slope / (squared_step + 1e-300), 1.0)  # along the step; twice that cuts it to a third
    damping = xp.where(accepted, damping / 10, xp.maximum(10 * damping + 1e-5, 2 * curvature))
    fell_short = (damping == 0) & (end_slope < _SHORT * slope)
    return damping, xp.where(fell_short, damping + 1, 0.0)


@fused
def _is_settled(xp: Namespace, squared_gradient: Array, squared_step: Array, slope: Array, tol: float) -> Array:
    return (xp.sqrt(squared_gradient) <= tol) & ((squared_step <= tol) | (slope >= -1e-18))
