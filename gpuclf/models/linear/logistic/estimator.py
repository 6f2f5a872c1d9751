"""Binary and softmax regression with an L2 penalty."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array
from gpuclf.backend.pool import single_threaded_blas
from gpuclf.core.base import Classifier
from gpuclf.core.batch import Batch, MemberSize, Path, Status
from gpuclf.core.input.features import Accepts
from gpuclf.core.posterior import LinearFit, LinearMixin, member_status
from gpuclf.core.rules import BOOLEAN, CLASS_WEIGHT, N_JOBS, NONE, RANDOM_STATE, Rule, integer, number, one_of
from gpuclf.core.weighting import weigh_classes
from gpuclf.docstrings import documented
from gpuclf.models.linear.logistic.coordinates import Coordinates
from gpuclf.models.linear.logistic.objective import Evaluation, Objective
from gpuclf.models.linear.logistic.solvers import GradientAscent, LimitedMemoryBFGS, Newton, Solution, Solver, minimise
from gpuclf.ops.moments import OUT_OF_RANGE
from gpuclf.ops.rows import is_sparse

_SOLVERS: dict[str, type[Solver]] = {
    "gradient_ascent": GradientAscent,
    "newton": Newton,
    "newton-cholesky": Newton,
    "lbfgs": LimitedMemoryBFGS,
}
_NEWTON_BY_DEFAULT = 64  # unknowns, up to which "auto" takes Newton's method
_NEWTON_TO_FINISH = 1000  # and up to which it turns to it when L-BFGS is slow
_NEWTON_AT_MOST = 5000
_MOST_TO_DECORRELATE = 512  # features


def _unknowns(batch: Batch) -> int:
    return (batch.n_classes - 1) * (batch.n_features + 1)


def _worth_decorrelating(batch: Batch) -> bool:
    """It saves many passes on correlated features, but costs d³ at the start."""
    return not is_sparse(batch.X) and batch.n_features <= min(max(128, batch.n_rows // 20), _MOST_TO_DECORRELATE)


def _start(objective: Objective) -> Evaluation:
    """Most of Newton's iterations only find the neighbourhood of the optimum, and a sample does that as well."""
    start, rows = objective.coordinates.start(), objective.batch.n_rows
    stride = min(rows // (80 * math.prod(start.shape[-2:])), 100)
    if not objective.with_hessian or stride < 5 or objective.coordinates.outliers:
        return objective(start)
    sample = objective.subsampled(stride | 1)  # odd, since classes often alternate
    pilot = minimise(sample, Newton(sample, 1e-2), sample(start), 12)
    xp = objective.xp
    here = objective(xp.where(pilot.converged, pilot.point, start))
    # A sample can miss rare or heavy rows, and Newton's method recovers slowly from confident mistakes.
    worse = pilot.converged & ~(here.loss <= 1.5 * pilot.loss)
    return objective(xp.where(worse, start, here.point)) if bool(xp.any(worse)) else here


def _finished_by_newton(objective: Objective, rough: Solution, tol: float, max_iter: int) -> Solution:
    """Carry on with the members that have not converged.

    On heavy-tailed features a few rows bend the loss sharply, and L-BFGS needs thousands of steps to learn how.
    """
    xp = objective.xp
    if bool(xp.all(rough.converged)):
        return rough
    second_order = Objective(objective.batch, objective.coordinates, with_hessian=True)
    fine = minimise(second_order, Newton(second_order, tol), second_order(rough.point), min(max_iter, Newton.max_iter))
    fine = fine._replace(iterations=rough.iterations + fine.iterations)
    return Solution(*(xp.where(rough.converged, old, new) for old, new in zip(rough, fine, strict=True)))


@dataclass(frozen=True)
class LogisticFit(LinearFit):
    iterations: Array  # [D, M|1, P]
    solver: str

    def explain(self, status: Status) -> str:
        if status is Status.FAILED:
            return OUT_OF_RANGE
        return f"The {self.solver} solver did not converge. Increase max_iter or tol, or strengthen the penalty."


@documented()
class LogisticRegression(LinearMixin, Classifier):
    """Logistic regression, with softmax for three classes or more.

    It minimises the summed log loss plus ``alpha/2 · |coef|²``. Every solver works on standardised features and
    reaches the same optimum, so X needs no scaling to converge. X may be sparse.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the L2 penalty, which 0 removes.
    C : float or None, default=None
        ``1 / alpha``, as in scikit-learn. Set one of the two.
    l1_ratio : float, default=0.0
        Must be 0, since there is no L1 penalty.
    tol : float, default=1e-4
        A fit stops once the gradient of the mean loss, in standardised units, has at most this length.
    fit_intercept : bool, default=True
        Whether to fit a constant term, which is not penalised.
    $class_weight
    random_state : int, numpy.random.RandomState or None, default=None
        Accepted as in scikit-learn. No solver draws random numbers.
    solver : {"auto", "newton", "newton-cholesky", "lbfgs", "gradient_ascent"}, default="auto"
        The two names of Newton's method suit few features, and take dense X with up to 5,000 unknowns, where the
        unknowns number (n_classes − 1) × (n_features + 1). ``"lbfgs"`` suits many, and sparse X.
        ``"gradient_ascent"`` is for teaching. ``"auto"`` takes Newton's method for dense X with up to 64 unknowns,
        and otherwise L-BFGS, which hands a slow fit over to Newton's method where that is affordable.
    max_iter : int or None, default=None
        The most passes over the rows, after which the fit warns. None is 100 for Newton's method, 1,000 for
        L-BFGS and 10,000 for gradient ascent.
    $n_jobs

    Attributes
    ----------
    coef_ : array of shape (n_classes, n_features)
        The weights of each class. For two classes there is one row, which points towards the second.
    intercept_ : array of shape (n_classes,)
        The constant of each row of ``coef_``.
    n_iter_ : array of shape (1,)
        The passes over all the rows, after the first.
    solver_ : str
        The solver that was chosen.
    $classes_
    $n_features_in_
    $feature_names_in_

    Examples
    --------
    >>> from gpuclf import LogisticRegression
    >>> hours, passed = [[1], [2], [3], [4], [5], [6]], [0, 0, 1, 0, 1, 1]
    >>> model = LogisticRegression(alpha=0).fit(hours, passed)
    >>> model.predict_proba([[3.5], [6]]).round(2)
    array([[0.5 , 0.5 ],
           [0.05, 0.95]])
    """

    _rules: ClassVar = {
        "alpha": number(0),
        "C": NONE | number(0, math.inf, "(]"),
        "l1_ratio": Rule("0, since only the L2 penalty is supported", number(0, 0, "[]").accepts),
        "tol": number(0),
        "fit_intercept": BOOLEAN,
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
        "solver": one_of("auto", *_SOLVERS),
        "max_iter": NONE | integer(0),
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        C: float | None = None,
        l1_ratio: float = 0.0,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _accepts(self) -> Accepts:
        return Accepts(sparse=True)

    def _check_params(self) -> None:
        super()._check_params()
        if self.C is not None and self.alpha != 1.0:
            raise ValueError("Set either C or alpha = 1/C, but not both.")

    def _seed(self) -> int:
        return 0

    def _path_params(self) -> frozenset[str]:
        return frozenset({"C", "alpha"})

    def _member_bytes(self, size: MemberSize) -> float:
        width = size.features + 1
        unknowns = (size.classes - 1) * width
        with_hessian = unknowns <= _NEWTON_BY_DEFAULT if self.solver == "auto" else _SOLVERS.get(self.solver) is Newton
        # Newton's method holds several Hessians. The others hold past steps, and a basis that decorrelates features.
        solver = 6 * unknowns**2 if with_hessian else 30 * unknowns + 4 * min(width, _MOST_TO_DECORRELATE) ** 2
        return 8 * (size.rows * (width + size.classes) + size.candidates * solver)

    def _choose_solver(self, batch: Batch) -> str:
        unknowns, sparse = _unknowns(batch), is_sparse(batch.X)
        if self.solver == "auto":
            return "newton" if unknowns <= _NEWTON_BY_DEFAULT and not sparse else "lbfgs"
        if _SOLVERS[self.solver] is Newton and (sparse or unknowns > _NEWTON_AT_MOST):
            raise ValueError(
                f"solver={self.solver!r} holds a dense Hessian, so it takes no sparse input and at most "
                f"{_NEWTON_AT_MOST:,} unknowns (this fit has {unknowns:,}). Use solver='lbfgs'."
            )
        return self.solver

    @np.errstate(all="ignore")
    def _fit_batch(self, batch: Batch, path: Path) -> LogisticFit:
        xp, name = batch.xp, self._choose_solver(batch)
        batch, method = weigh_classes(batch, self.class_weight), _SOLVERS[name]
        alpha = path.values(xp, lambda model: model.alpha if model.C is None else 1 / model.C)
        coordinates = Coordinates.of(
            batch, alpha, self.fit_intercept, method is not Newton and _worth_decorrelating(batch)
        )
        if not bool(xp.all(coordinates.good)):  # a failed member keeps no rows, so that nothing overflows
            batch = replace(batch, weights=xp.where(coordinates.good[..., None], batch.row_weights(), 0.0))
        objective = Objective(batch, coordinates, with_hessian=method is Newton)
        max_iter = method.max_iter if self.max_iter is None else self.max_iter
        first_max_iter, unknowns = max_iter, _unknowns(batch)
        if self.solver == "auto" and name == "lbfgs" and unknowns <= _NEWTON_TO_FINISH and not is_sparse(batch.X):
            first_max_iter = min(max_iter, 100 + unknowns // 2)  # by then it has cost about what Newton's method would
        with single_threaded_blas():  # on a busy machine, its threads wait for each other at every small product
            solution = minimise(objective, method(objective, self.tol), _start(objective), first_max_iter)
            if first_max_iter < max_iter:
                solution = _finished_by_newton(objective, solution, self.tol, max_iter - first_max_iter)

        coef = coordinates.contrasts @ (solution.point * coordinates.scale)
        return LogisticFit(
            status=member_status(batch, path, coordinates.good[..., None], solution.converged[..., 0, 0]),
            centre=coordinates.centre[:, :, None, :],
            coef=xp.contiguous(coef[..., :-1]),
            offset=xp.where(coordinates.absent_classes()[..., 0], -math.inf, coef[..., -1]),
            iterations=solution.iterations[..., 0, 0],
            solver=name,
        )

    @property
    def n_iter_(self) -> Array:
        """``[1]``: the passes over all the rows, after the first."""
        return self._state.iterations[0, 0, :]

    @property
    def solver_(self) -> str:
        return self._state.solver
