"""Binary and softmax regression with L2, L1 and elastic-net penalties."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from gpuclf.backend import Array, block_size, map_blocks, namespace, to_host
from gpuclf.backend.pool import single_threaded_blas
from gpuclf.core.batch import Batch, MemberSize, Memory, Path, Status
from gpuclf.core.estimator import Classifier, fitted_attribute, store_parameters
from gpuclf.core.maths.posterior import LinearFit, LinearMixin, member_status
from gpuclf.core.maths.weighting import weigh_classes
from gpuclf.core.rules import (
    BOOLEAN,
    CLASS_WEIGHT,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    VERBOSE,
    integer,
    number,
    one_of,
    refuse_endless,
)
from gpuclf.docstrings import documented
from gpuclf.input.features import Accepts
from gpuclf.models.linear.logistic.active_set import ActiveSetNewton
from gpuclf.models.linear.logistic.coordinates import Coordinates
from gpuclf.models.linear.logistic.lbfgs import LimitedMemoryBFGS, can_refresh, takes_own_blocks
from gpuclf.models.linear.logistic.newton import Newton, solve_by_newton
from gpuclf.models.linear.logistic.objective import Objective, row_bytes
from gpuclf.models.linear.logistic.separation import may_be_separable, vanishing_penalty
from gpuclf.models.linear.logistic.solvers import GradientAscent, Solution, Solver, minimise
from gpuclf.ops.moments import OUT_OF_RANGE
from gpuclf.ops.rows import is_sparse

_SOLVERS: dict[str, type[Solver]] = {
    "gradient_ascent": GradientAscent,
    "newton": Newton,
    "newton-cholesky": Newton,
    "lbfgs": LimitedMemoryBFGS,
}
# These names leave the choice of a method to the model. All but the first are scikit-learn's.
_CHOOSING = ("auto", "liblinear", "newton-cd", "newton-cd-gram", "newton-cg", "sag", "saga")
_L1_RATIOS = {"l2": 0.0, "l1": 1.0, None: 0.0}  # for the values of `penalty` that fix it
_NEWTON_BY_DEFAULT = 64  # unknowns, up to which "auto" takes Newton's method
_ACTIVE_SET_STORES = 256  # and up to which the active-set method stores its Hessian
_NEWTON_AT_MOST = 5000
_MOST_TO_DECORRELATE = 512  # features
_BLOCKS_IN_GROUP = 8  # of rows, for a group of data sets that are solved in step
_SEPARABLE = (
    "The training rows are separable, wholly or in part, so without a penalty there is no optimum. The fit is the "
    "limit of a vanishing penalty: the size of its coefficients is arbitrary, and its probabilities are overconfident. "
    "Add a penalty: an alpha above 0, or a finite C."
)


def _count_unknowns(classes: int, features: int, l1_ratio: float = 0.0) -> int:
    return (classes if l1_ratio and classes > 2 else classes - 1) * (features + 1)


def _worth_decorrelating(rows: int, features: int) -> bool:
    """It saves many passes on correlated features, but costs d³ at the start."""
    return features <= min(max(128, rows // 20), _MOST_TO_DECORRELATE)


def _some_sets(batch: Batch, sets: slice) -> Batch:
    def own(table: Array) -> Array:
        return table if table is None or table.shape[0] == 1 else table[sets, ...]

    return replace(batch, X=batch.X[sets, ...], y=own(batch.y), weights=own(batch.weights), seeds=own(batch.seeds))


def _solve_from_start(objective: Objective, method: type[Solver], tol: float, max_iter: int) -> Solution:
    if method is Newton:
        return solve_by_newton(objective, tol, max_iter)
    return minimise(objective, method(objective, tol), objective.at_start(), max_iter)


def _finished_by_newton(
    objective: Objective, rough: Solution, with_hessian: bool, tol: float, max_iter: int
) -> Solution:
    """Carry on with the members that have not converged.

    On heavy-tailed features a few rows bend the loss sharply, and L-BFGS is slow to learn how. So where a Hessian is
    cheap, members with far outliers carry on too.
    """
    xp = objective.xp
    outliers = objective.coordinates.outliers
    done = (
        rough.converged & ~outliers[..., None, None, None] if with_hessian and outliers is not None else rough.converged
    )
    if bool(xp.all(done)):
        return rough
    second_order = Objective(objective.batch, objective.coordinates, with_hessian)
    fine = minimise(second_order, ActiveSetNewton(second_order, tol), second_order(rough.point), max_iter)
    fine = fine._replace(iterations=rough.iterations + fine.iterations)
    done = done | (rough.converged & ~fine.converged)
    return Solution(*(xp.where(done, old, new) for old, new in zip(rough, fine, strict=True)))


@dataclass(frozen=True)
class LogisticFit(LinearFit):
    iterations: Array  # [D, M|1, P]
    solver: str
    separable: Array | None = None  # [D, M|1, P] booleans, for the messages of a new fit; not stored

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The fits of several groups of data sets, as one."""
        xp = namespace(parts[0].status)
        arrays = [field.name for field in fields(cls) if field.name != "solver"]
        return replace(parts[0], **{name: xp.concat([getattr(part, name) for part in parts]) for name in arrays})

    def explain(self, status: Status) -> str:
        if status is Status.FAILED:
            return OUT_OF_RANGE
        messages = self.explain_each(to_host(self.status))
        return " ".join(sorted(set(messages[to_host(self.status) == status]))) or self._ran_out()

    def explain_each(self, status: np.ndarray) -> np.ndarray:
        messages = np.full(status.shape, "", dtype=object)
        messages[status == Status.NOT_CONVERGED] = self._ran_out()
        if self.separable is not None and np.any(status == Status.NOT_CONVERGED):
            messages[np.broadcast_to(to_host(self.separable), status.shape)] = _SEPARABLE
        messages[status == Status.FAILED] = OUT_OF_RANGE
        return messages

    def _ran_out(self) -> str:
        return f"The {self.solver} solver did not converge. Increase max_iter or tol, or strengthen the penalty."


@documented()
class LogisticRegression(LinearMixin, Classifier):
    """Logistic regression, with softmax for three classes or more.

    It minimises the summed log loss plus ``alpha · (l1_ratio · Σ|coef| + (1 − l1_ratio)/2 · Σ coef²)``. Every solver
    works on standardised features and reaches the same optimum, so X needs no scaling to converge. X may be sparse.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet"} or None, default="auto"
        The older way to name the penalty. ``"l2"`` and ``"l1"`` overrule ``l1_ratio``, and None removes the penalty.
        ``"auto"`` and ``"elasticnet"`` go by ``l1_ratio``.
    alpha : float, default=1.0
        The strength of the penalty, which 0 removes. If the rows are then separable, there is no optimum: the fit is
        the limit of a vanishing penalty, and warns.
    C : float or None, default=None
        ``1 / alpha``, as in scikit-learn. Set one of the two.
    l1_ratio : float or None, default=0.0
        The L1 share of the penalty, from 0 to 1. Above 0, the coefficients of weak features are exactly 0. None is 0.
    tol : float, default=1e-4
        A fit stops once the gradient of the mean loss, in standardised units, has at most this length.
    fit_intercept : bool, default=True
        Whether to fit a constant term, which is not penalised.
    $class_weight
    random_state : int, numpy.random.RandomState or None, default=None
        Accepted as in scikit-learn. No solver draws random numbers.
    solver : str, default="auto"
        ``"newton"`` suits few features, and takes dense X with up to 5,000 unknowns, where the unknowns number
        (n_classes − 1) × (n_features + 1). ``"lbfgs"`` suits many, and sparse X.
        ``"gradient_ascent"`` is for teaching. ``"auto"`` takes Newton's method for dense X with up to 64 unknowns,
        and otherwise L-BFGS, which hands a slow fit over to Newton's method. scikit-learn's ``"liblinear"``,
        ``"newton-cd"``, ``"newton-cd-gram"``, ``"newton-cg"``, ``"sag"`` and ``"saga"`` are other names for
        ``"auto"``, and its ``"newton-cholesky"`` is ``"newton"`` where that takes X, and otherwise ``"auto"``.
        With an L1 term, every name means an active-set Newton method.
    max_iter : int or None, default=None
        The most steps, after which the fit warns. None is 100 for Newton's method, 500 with an L1 term, 1,000 for
        L-BFGS and 10,000 for gradient ascent.
    $verbose
    $n_jobs

    Attributes
    ----------
    coef_ : array of shape (n_classes, n_features)
        The weights of each class. For two classes there is one row, which points towards the second.
    intercept_ : array of shape (n_classes,)
        The constant of each row of ``coef_``.
    n_iter_ : array of shape (1,)
        The number of steps that were tried.
    solver_ : str
        The solver that was chosen, which is ``"active_set"`` with an L1 term.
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
        "penalty": one_of("auto", "l2", "l1", "elasticnet") | NONE,
        "alpha": number(0),
        "C": NONE | number(0, math.inf, "(]"),
        "l1_ratio": NONE | number(0, 1, "[]"),
        "tol": number(0),
        "fit_intercept": BOOLEAN,
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
        "solver": one_of(*_CHOOSING, *_SOLVERS),
        "max_iter": NONE | integer(0),
        "verbose": VERBOSE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        alpha: float = 1.0,
        C: float | None = None,
        l1_ratio: float | None = 0.0,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(self, locals())

    def _accepts(self) -> Accepts:
        return Accepts(sparse=True)

    def _check_params(self) -> None:
        super()._check_params()
        if self.C is not None and self.alpha != 1.0:
            raise ValueError("Set either C or alpha = 1/C, but not both.")
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("penalty='elasticnet' needs an l1_ratio.")
        if self.tol == 0 and self.max_iter is not None:
            refuse_endless(type(self).__name__, self.max_iter, "a tol above 0 ends the fit")

    def _seed(self) -> int:
        return 0

    def _path_params(self) -> frozenset[str]:
        return frozenset({"C", "alpha"})

    def _l1_ratio(self) -> float:
        return float(_L1_RATIOS.get(self.penalty, self.l1_ratio or 0.0))

    def _alpha(self) -> float:
        return 0.0 if self.penalty is None else self.alpha if self.C is None else 1 / self.C

    def _memory(self, size: MemberSize) -> Memory:
        width = size.features + 1
        l1_ratio = self._l1_ratio()
        unknowns = _count_unknowns(size.classes, size.features, l1_ratio)
        if l1_ratio or self.solver in _CHOOSING:
            with_hessian = unknowns <= (_ACTIVE_SET_STORES if l1_ratio else _NEWTON_BY_DEFAULT)
        else:
            with_hessian = _SOLVERS.get(self.solver) is Newton
        # Newton's method holds several Hessians. The others hold past steps and a basis that decorrelates features,
        # or each row's probabilities and each feature's block of the Hessian.
        has_basis = _worth_decorrelating(size.rows, size.features) or can_refresh(size.rows, size.features)
        without = (50 + 4 * min(size.classes, 20)) * unknowns
        squares = 10 + 4 * size.classes * takes_own_blocks(size.features, size.classes)
        without += max(squares * width**2 * has_basis, size.rows * size.classes)
        return Memory(
            8 * (size.rows * (width + size.classes) + size.candidates * (6 * unknowns**2 if with_hessian else without))
        )

    def _is_free_to_choose(self, unknowns: int, sparse: bool) -> bool:
        """Whether ``solver`` means "auto". scikit-learn's name for Newton's method does where no Hessian is stored."""
        return self.solver in _CHOOSING or (self.solver == "newton-cholesky" and (sparse or unknowns > _NEWTON_AT_MOST))

    def _choose_solver(self, unknowns: int, sparse: bool) -> str:
        if self._l1_ratio():
            return "active_set"
        if self._is_free_to_choose(unknowns, sparse):
            return "newton" if unknowns <= _NEWTON_BY_DEFAULT and not sparse else "lbfgs"
        if _SOLVERS[self.solver] is Newton and (sparse or unknowns > _NEWTON_AT_MOST):
            raise ValueError(
                f"solver={self.solver!r} holds a dense Hessian, so it takes no sparse input and at most "
                f"{_NEWTON_AT_MOST:,} unknowns (this fit has {unknowns:,}). Use solver='lbfgs'."
            )
        return self.solver

    def _stores_hessian(self, unknowns: int, sparse: bool) -> bool:
        if self._l1_ratio():
            return unknowns <= _ACTIVE_SET_STORES and not sparse
        return _SOLVERS[self._choose_solver(unknowns, sparse)] is Newton

    def _fit_batch(self, batch: Batch, path: Path) -> LogisticFit:
        """A block of very many data sets would hold only a few rows of each, and all would wait for the slowest."""
        unknowns = _count_unknowns(batch.n_classes, batch.n_features, self._l1_ratio())
        set_bytes = batch.n_rows * row_bytes(batch, path.length, self._stores_hessian(unknowns, is_sparse(batch.X)))
        most = block_size(batch.xp, set_bytes / _BLOCKS_IN_GROUP)
        if batch.n_sets <= most:
            return self._fit_in_step(batch, path)

        def fit(sets: slice) -> LogisticFit:
            own_path = path if len(path.index) == 1 else Path(path.models, path.index[sets])
            return self._fit_in_step(_some_sets(batch, sets), own_path)

        return LogisticFit.joined(map_blocks(batch.xp, fit, batch.n_sets, most))

    @np.errstate(all="ignore")
    def _fit_in_step(self, batch: Batch, path: Path) -> LogisticFit:
        xp = batch.xp
        sparse = is_sparse(batch.X)
        l1_ratio = self._l1_ratio()
        unknowns = _count_unknowns(batch.n_classes, batch.n_features, l1_ratio)
        name = self._choose_solver(unknowns, sparse)
        batch = weigh_classes(batch, self.class_weight)
        method = ActiveSetNewton if l1_ratio else _SOLVERS[name]
        decorrelate = method in (LimitedMemoryBFGS, GradientAscent) and not is_sparse(batch.X)
        decorrelate &= _worth_decorrelating(batch.n_rows, batch.n_features)
        alpha = path.values(xp, lambda model: model._alpha())
        coordinates = Coordinates.of(batch, alpha, l1_ratio, self.fit_intercept, decorrelate)
        all_good = coordinates.shift is not None and not sparse  # or else they would not share their rows
        if not (all_good or bool(xp.all(coordinates.good))):  # a failed member keeps no rows, so nothing overflows
            batch = replace(batch, weights=xp.where(coordinates.good[..., None], batch.row_weights(), 0.0))
        small = unknowns <= _ACTIVE_SET_STORES and not sparse
        objective = Objective(batch, coordinates, self._stores_hessian(unknowns, sparse))
        max_iter = method.max_iter if self.max_iter is None else self.max_iter
        first_max_iter = max_iter
        if self._is_free_to_choose(unknowns, sparse) and name == "lbfgs":  # until it has cost what Newton's would
            first_max_iter = min(max_iter, 100 + unknowns // 2, 200)
        with single_threaded_blas():  # on a busy machine, its threads wait for each other at every small product
            solution = _solve_from_start(objective, method, self.tol, first_max_iter)
            if first_max_iter < max_iter:
                solution = _finished_by_newton(objective, solution, small, self.tol, max_iter - first_max_iter)
            coef = coordinates.coefficients(solution.point)
            iterations = solution.iterations
            converged = solution.converged
            separable = xp.zeros_like(converged)
            suspects = self._suspects(objective, solution, path)
            if suspects is not None:
                plain = Coordinates.of(batch, xp.zeros_like(alpha[..., :1]), l1_ratio, self.fit_intercept, False)
                limit = vanishing_penalty(batch, plain, l1_ratio, small, xp.any(suspects, axis=2, keepdims=True))
                separable = suspects & limit.separable
                coef = xp.where(separable, limit.coef, coef)
                iterations = xp.where(separable, iterations + limit.iterations, iterations)
                converged = converged & ~separable

        return LogisticFit(
            status=member_status(batch, path, coordinates.good[..., None], converged[..., 0, 0]),
            centre=coordinates.centre[:, :, None, :],
            coef=xp.contiguous(coef[..., :-1]),
            offset=xp.where(coordinates.absent[..., 0], -math.inf, coef[..., -1]),
            iterations=iterations[..., 0, 0],
            solver=name,
            separable=separable[..., 0, 0],
        )

    def _suspects(self, objective: Objective, solution: Solution, path: Path) -> Array | None:
        """``[D, M|1, P, 1, 1]``: the fits that may have no optimum, or None if there are none."""
        if all(model._alpha() > 0 for model in path.models):
            return None
        xp = objective.xp
        unpenalised = path.values(xp, lambda model: model._alpha() == 0, np.bool_)[..., None, None]
        unpenalised = unpenalised & objective.coordinates.good[..., None, None, None]
        if self.max_iter is not None:  # a fit that the user has cut short stays so
            unpenalised = unpenalised & solution.converged
        suspects = may_be_separable(objective, solution, unpenalised)
        return suspects if bool(xp.any(suspects)) else None

    @fitted_attribute
    def n_iter_(self) -> Array:
        return self._state.iterations[0, 0, :]

    @fitted_attribute
    def solver_(self) -> str:
        return self._state.solver
