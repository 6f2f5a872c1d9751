"""Newton's method for an objective with an L1 term. Without one, it finishes what L-BFGS finds hard."""

from gpuclf.backend import Array
from gpuclf.models.linear.logistic.curvature import Curvature, HessianProducts, StoredHessian
from gpuclf.models.linear.logistic.objective import Evaluation, Objective, dot_points
from gpuclf.models.linear.logistic.solvers import Outcome, Solver, after_short_step

_MOST_SOLVES = 8  # for one step
_LEAST_DAMPING = 1e-12


class ActiveSetNewton(Solver):
    """While no coefficient changes sign, an L1 term is linear, and Newton's method applies.

    A step moves the coefficients that are not zero, and those whose gradient outweighs the penalty. Any that it would
    carry across zero is set to exactly zero, and the step is solved again for the others. Levenberg's damping grows
    after a step that fails, and fades with the gradient.
    """

    max_iter = 500

    def __init__(self, objective: Objective, tol: float) -> None:
        super().__init__(objective, tol)
        self.objective = objective
        self.lasso = objective.coordinates.lasso
        self.damping = self.xp.full((), 0.1, dtype=self.xp.float64)
        self.done = self.xp.zeros((), dtype=self.xp.bool)

    def _slope(self, here: Evaluation) -> Array:
        """The subgradient nearest to zero, which vanishes at the optimum."""
        if self.lasso is None:
            return here.gradient
        xp = self.xp
        point = here.point
        gradient = here.gradient
        at_zero = xp.minimum(xp.maximum(-gradient, -self.lasso), self.lasso)
        return gradient + xp.where(point == 0, at_zero, xp.copysign(self.lasso, point))

    def propose(self, here: Evaluation) -> Array:
        xp = self.xp
        slope = self._slope(here)
        if self.lasso is None or self.objective.with_hessian:
            return self._step(self.objective, here, slope)
        # Conjugate gradients pass over X many times, and most of its columns usually have nothing to move.
        width = slope.shape[-1]
        ends = xp.arange(width) % (width - 1) == 0  # one feature at least, and the intercept
        moving = xp.any((here.point != 0) | (slope != 0), axis=(0, 1, 2, 3)) | ends
        (columns,) = xp.nonzero(moving)
        if 2 * columns.shape[0] > width:
            return self._step(self.objective, here, slope)
        point, slope = (xp.take(vector, columns, axis=-1) for vector in (here.point, slope))
        step = self._step(self.objective.on_columns(columns), here._replace(point=point), slope)
        places = xp.cumulative_sum(xp.astype(moving, xp.int64)) - 1
        return xp.where(moving, xp.take(step, places, axis=-1), 0.0)

    def _step(self, objective: Objective, here: Evaluation, slope: Array) -> Array:
        xp = self.xp
        point = here.point
        lasso = objective.coordinates.lasso
        hessian: Curvature = StoredHessian(here) if objective.with_hessian else HessianProducts(objective, here)
        units = xp.maximum(hessian.diagonal, 1.0)
        steepness = xp.sqrt(dot_points(slope, slope / units))
        ridge = (self.damping * steepness + _LEAST_DAMPING) * units
        # Far from the optimum, a rough step does as well as an exact one.
        accuracy = xp.minimum(steepness, 0.01) * dot_points(slope, slope / (hessian.diagonal + ridge))
        step = xp.zeros_like(point)
        free = xp.broadcast_to(~self.done, point.shape)
        if lasso is None:
            return hessian.solve(-slope, free, ridge, step, accuracy)

        free = free & ((point != 0) | (slope != 0) | (lasso == 0))
        side = xp.where(lasso == 0, 0.0, xp.copysign(xp.ones_like(point), xp.where(point != 0, point, -slope)))
        for _ in range(_MOST_SOLVES):
            step = hessian.solve(-slope, free, ridge, step, accuracy)
            crosses = side * (point + step) < 0
            step = xp.where(crosses, -point, step)
            free = free & ~crosses
            if not bool(xp.any(crosses)):
                break
        return step

    def observe(self, here: Evaluation, trial: Evaluation, outcome: Outcome) -> None:
        self.damping = self.xp.where(
            outcome.accepted, self.damping / 3, self.xp.minimum(10 * self.damping + 1e-3, 1e30)
        )

    def converged(self, here: Evaluation, step: Array) -> Array:
        slope = self._slope(here)
        settled = (dot_points(step, step) <= self.tol) | (self.xp.abs(dot_points(slope, step)) <= 1e-18)
        self.done = self.done | ((dot_points(slope, self.precondition(slope)) <= self.tol**2) & settled)
        return self.done

    def final_point(self, point: Array, step: Array) -> Array:
        return after_short_step(point, step, dot_points(step, step), float(self.tol))
