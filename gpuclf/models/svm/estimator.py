"""The support vector classifier."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array, move, namespace, to_host
from gpuclf.backend.devices import csr_matrix_of
from gpuclf.core.batch import Batch, MemberSize, Memory, Path, Status
from gpuclf.core.blocks import as_queries, score_in_blocks
from gpuclf.core.estimator import Classifier, fitted_attribute, row_by_row, store_parameters
from gpuclf.core.maths.weighting import class_totals, present_classes, unweighted, weigh_classes
from gpuclf.core.rules import (
    BOOLEAN,
    CLASS_WEIGHT,
    N_JOBS,
    RANDOM_STATE,
    VERBOSE,
    Rule,
    count,
    integer,
    is_integer,
    number,
    one_of,
)
from gpuclf.docstrings import documented
from gpuclf.input.features import Accepts
from gpuclf.input.sparse import MOST_DENSE_BYTES
from gpuclf.models.meta.calibration.calibrators import Sigmoid
from gpuclf.models.meta.calibration.held_out import DEFAULT_FOLDS, Division
from gpuclf.models.svm.fitted import TOO_FEW_ROWS, SupportFit
from gpuclf.models.svm.geometry import centred, kernel_bounds, rough_medians, scale_gamma
from gpuclf.models.svm.pairs import PairProblems
from gpuclf.models.svm.solver.loop import Stopping
from gpuclf.models.svm.solver.numbered import numbered_points
from gpuclf.models.svm.solver.similarity import LINEAR, Similarity
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.sparse import SparseRows

_SCALE = -1.0  # stands for gamma="scale" in a table of numbers
_LEAST_TOL = 1e-15
_USUAL_TOL = 1e-3
_EPSILON = 2.0**-52
# libsvm rounds kernel values to float32, which halves their memory but moves decision values by about C times 1e-7.
# So they are rounded only where C times the heaviest row's weight is at most this multiple of tol.
_ROUNDED_UP_TO = 5e5


@documented()
class SVC(Classifier):
    """A support vector machine, with one two-class machine for each pair of classes.

    Each minimises ``|w|² / 2 + C · Σ weight · max(0, 1 - y · f(x))``, where ``f(x) = w · φ(x) + b`` and the kernel is
    ``φ(x) · φ(z)``. It stops by libsvm's rule, so its decision values are scikit-learn's to about ``tol``. Features
    should be on similar scales.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row on the wrong side of the margin. Less gives a smoother boundary.
    kernel : {"rbf", "linear", "poly", "precomputed"}, default="rbf"
        ``exp(-gamma · |x - z|²)``, ``x · z`` or ``(gamma · x · z + coef0) ** degree``. If it is precomputed, each row
        of X holds its kernel values against all the training rows.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        Of the RBF and polynomial kernels. ``"scale"`` is ``1 / (n_features · X.var())`` over the rows of non-zero
        weight, and ``"auto"`` is ``1 / n_features``.
    coef0 : float, default=0.0
        Of the polynomial kernel.
    shrinking : bool, default=True
        Accepted as in scikit-learn, where it changes only the speed. The solver always works on a few rows at a time.
    probability : bool, default=False
        Whether to learn `predict_proba`, as ``CalibratedClassifierCV(SVC(), ensemble=False)`` does. That takes five
        more fits. `predict` still goes by the votes, so near a boundary it may not name the likeliest class.
    tol : float, default=1e-3
        A fit stops once no two rows violate the conditions for the optimum by this much, in decision values.
    cache_size : float, default=200
        Accepted as in scikit-learn, where it changes only the speed. Kernel values are kept within gpuclf's own
        memory budget.
    class_weight : dict, "balanced" or None, default=None
        Multiplies ``C`` for the rows of each class. A dict gives the factors by label, and a label that it leaves out
        gets 1. ``"balanced"`` makes them inversely proportional to the classes' numbers of rows.
    $verbose
    max_iter : int, default=-1
        The most SMO steps for one pair of classes, after which the fit warns. -1 is 10 million, and 1,000 more for
        each row of the pair.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair of classes.
    break_ties : bool, default=False
        Whether summed decision values settle a tied vote. Otherwise the first of the tied classes wins.
    random_state : int, numpy.random.RandomState or None, default=None
        Accepted as in scikit-learn. The solver draws no random numbers.
    $n_jobs

    Attributes
    ----------
    support_ : int32 array of shape (n_vectors,)
        The rows of X that are support vectors, in order of class.
    support_vectors_ : array of shape (n_vectors, n_features)
        Those rows. It is empty for a precomputed kernel, and a CSR matrix if X is sparse and they would take 1 GiB.
    n_support_ : int32 array of shape (n_classes,)
        Their number in each class.
    dual_coef_ : array of shape (n_classes - 1, n_vectors)
        Each vector's coefficient against each of the other classes. It is positive if the vector's class comes
        first in the pair; with only two classes, if it comes second.
    intercept_ : array of shape (n_pairs,)
        The constant of each pair (0, 1), (0, 2), ..., (1, 2), ... of ``classes_``.
    coef_ : array of shape (n_pairs, n_features)
        The weights of the features in each pair. Only for the linear kernel.
    class_weight_ : array of shape (n_classes,)
        The factor of ``C`` for each class, or 0 for a class that has no row of non-zero weight.
    n_iter_ : int32 array of shape (n_pairs,)
        The SMO steps of each pair.
    fit_status_ : int
        0 if the fit converged, and otherwise 1.
    shape_fit_ : tuple of int
        The shape of the X that was fitted.
    $classes_
    $n_features_in_
    $feature_names_in_

    Examples
    --------
    >>> from gpuclf import SVC
    >>> model = SVC(kernel="linear").fit([[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.support_.tolist(), model.coef_.tolist(), model.intercept_.tolist()
    ([1, 2], [[1.0]], [-2.0])
    >>> model.predict([[1.5], [2.5]]).tolist()
    ['no', 'yes']
    """

    _rules: ClassVar = {
        "C": number(0, math.inf, "(]"),
        "kernel": one_of("rbf", "linear", "poly", "precomputed"),
        "degree": count(0, 10**9),  # a power takes a step for each bit
        "gamma": one_of("scale", "auto") | number(0),
        "coef0": number(-math.inf, math.inf, "()"),
        "shrinking": BOOLEAN,
        "probability": BOOLEAN | one_of("deprecated"),  # scikit-learn's default, which means False
        "tol": number(0, ends="()"),
        "cache_size": number(0, ends="()"),
        "class_weight": CLASS_WEIGHT,
        "verbose": VERBOSE,
        "max_iter": Rule("-1", lambda v: is_integer(v) and v == -1) | integer(0),
        "decision_function_shape": one_of("ovr", "ovo"),
        "break_ties": BOOLEAN,
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(self, locals())

    def _check_params(self) -> None:
        super()._check_params()
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")

    def _decides_by_class(self) -> bool:
        return self.decision_function_shape == "ovr"

    def _seed(self) -> int:
        return 0

    def _gives_probabilities(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def _takes_members(self) -> bool:
        return self.kernel != "precomputed"  # whose columns stand for the rows of one fit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _accepts(self) -> Accepts:
        return Accepts(sparse=self.kernel != "precomputed")

    def _path_params(self) -> frozenset[str]:
        return frozenset({"C", "gamma"})

    def _memory(self, size: MemberSize) -> Memory:
        # Copies of X, and a term for each row against each other class, with copies as the parts are joined.
        kept = size.rows * (32 * size.features + 64 + 96 * size.candidates * (size.classes - 1))
        # The distances and Gram matrices of all pairs of classes, which `PairProblems` keeps within the budget.
        fits = 1 + DEFAULT_FOLDS * self._gives_probabilities()
        return Memory(fits * kept, working=fits * 16 * size.rows**2 * (1 + size.candidates))

    def _gamma_number(self, features: int) -> float:
        if self.kernel in LINEAR:
            return 1.0
        return {"scale": _SCALE, "auto": 1 / features}[self.gamma] if isinstance(self.gamma, str) else self.gamma

    def _weigh(self, batch: Batch) -> tuple[Batch, Array]:
        """The batch with the class weights in its row weights, and those factors, ``[D, M, K]``."""
        counted = unweighted(batch)  # as in scikit-learn's SVC, "balanced" counts rows, whatever they weigh
        weighed = weigh_classes(counted, self.class_weight)
        factors = safe_divide(class_totals(weighed), class_totals(counted))
        return weighed if batch.weights is None else replace(batch, weights=weighed.weights * batch.weights), factors

    def _stopping(self) -> Stopping:
        max_steps = None if self.max_iter == -1 else min(int(self.max_iter), 2**62)
        return Stopping(max(float(self.tol), _LEAST_TOL), max_steps)

    @staticmethod
    def _gammas(path: Path, X: Array | SparseRows, present: Array, medians: Array) -> tuple[Array, Array]:
        """The distinct gammas, ``[D, M, distinct]``, and the position of each candidate's among them."""
        xp = namespace(medians)
        numbers = path.table(lambda model: model._gamma_number(medians.shape[1]))
        numbers, of_candidate = np.unique(numbers, axis=2, return_inverse=True)
        gammas = xp.broadcast_to(move(numbers, xp), (*present.shape[:2], numbers.shape[2]))
        if np.any(numbers == _SCALE):
            gammas = xp.where(gammas == _SCALE, scale_gamma(X, present, medians)[..., None], gammas)
        return gammas, move(of_candidate.ravel(), xp)

    def _fit_batch(self, batch: Batch, path: Path) -> SupportFit:
        if not self._gives_probabilities():
            return self._fit_machines(batch, path)
        xp = batch.xp
        folds = Division.in_folds(batch, DEFAULT_FOLDS)
        if not bool(xp.any(folds.is_sound)):
            raise ValueError(TOO_FEW_ROWS)
        whole, in_folds = (self._fit_machines(rows, path) for rows in (batch, folds.training))
        calibrator = folds.calibrate(in_folds, Sigmoid, "decision", each_split=False)
        return replace(whole, status=xp.maximum(whole.status, folds.status(in_folds)), calibrator=calibrator)

    def _points(self, X: Array | SparseRows) -> tuple[Similarity, Array]:
        """The kernel, and the points that it compares, for a centred X."""
        similarity = Similarity.named(self.kernel, self.degree, self.coef0)
        if isinstance(X, SparseRows):
            return similarity.of_sparse_rows(X, X), numbered_points(namespace(X.starts), 1, X.n_rows)
        if self.kernel != "precomputed":
            return similarity, X
        if X.shape[1] != X.shape[2]:
            raise ValueError(
                f"A precomputed kernel must be square at fit, but has {X.shape[1]} rows and {X.shape[2]} columns. "
                "A search cuts it into folds; gpuclf's ensembles and wrappers do not."
            )
        return similarity.of_table(X)

    @np.errstate(all="ignore")
    def _fit_machines(self, batch: Batch, path: Path) -> SupportFit:
        xp = batch.xp
        stop = self._stopping()
        X = SparseRows.of(batch.X) if is_sparse(batch.X) else xp.astype(batch.X, xp.float64, copy=False)
        present = batch.row_weights() > 0
        medians = rough_medians(X, present)
        gammas, gamma_of_candidate = self._gammas(path, X, present, medians)
        gamma = xp.take(gammas, gamma_of_candidate, axis=2)
        is_given = self.kernel == "precomputed"
        is_centred = self.kernel in ("rbf", "linear")  # a shift would change the other kernels
        centre = medians if is_centred else xp.zeros_like(medians)
        measured = centred(X, centre) if is_centred else X
        similarity, points = self._points(measured)
        batch, class_weight = self._weigh(replace(batch, X=points))
        bound = kernel_bounds(similarity, measured, present, gamma, is_given)
        usable = xp.isfinite(bound)

        C = np.where(to_host(usable), path.table(lambda model: model.C), 0.0)
        heaviest = 1.0 if batch.weights is None else to_host(xp.max(batch.weights, axis=2, keepdims=True))
        rounded = similarity.radial & (C * heaviest <= _ROUNDED_UP_TO * stop.tol)
        problems = PairProblems(batch, C, to_host(xp.where(usable, gamma, 0.0)), rounded, similarity, stop)
        support, results = problems.solve()
        intercept, largest_coef, steps, converged = (xp.reshape(column, (*C.shape, -1)) for column in results)

        # Huge coefficients cancel in every residual, and the solver cannot see what that rounds away.
        precise = _EPSILON * bound[..., None] * largest_coef < max(stop.tol, _USUAL_TOL)
        unfinished = xp.astype(~xp.all(converged & precise, axis=3), xp.int64)
        return SupportFit(
            status=xp.where(usable, unfinished * int(Status.NOT_CONVERGED), int(Status.FAILED)),
            vectors=points if is_given else X,
            vector_rows=xp.broadcast_to(xp.arange(batch.n_rows), points.shape[:2]),
            centre=xp.asarray(centre, copy=True),
            n_terms=xp.reshape(support.count, steps.shape),
            terms=support.rows,
            coef=support.weights,
            intercept=intercept,
            steps=steps,
            gammas=xp.where(xp.isfinite(gammas), gammas, 0.0),
            gamma_of_candidate=gamma_of_candidate,
            present=present_classes(batch),
            class_weight=class_weight,
            n_rows=batch.n_rows,
            kernel=self.kernel,
            degree=similarity.degree,
            coef0=similarity.coef0,
            break_ties=bool(self.break_ties),
        ).without_unused_vectors()

    def _queries(self, X: Any) -> tuple[Array, SupportFit]:
        """As in scikit-learn, ``break_ties`` may be set after the fit."""
        X, fitted = super()._queries(X)
        return X, fitted if fitted.break_ties == self.break_ties else replace(fitted, break_ties=bool(self.break_ties))

    @row_by_row
    def decision_function(self, X: Any) -> Array:
        """How far each row lies on either side of the boundaries, where a margin is 1.

        Parameters
        ----------
        $X

        Returns
        -------
        decision : float64 array of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            For two classes, one value that is positive where the second is predicted. For more, each class's votes
            plus less than a third of a vote for its summed decision values. With ``decision_function_shape="ovo"``,
            it is instead each pair's value, which is positive for the first class of the pair.
        """
        if self.decision_function_shape != "ovo" or self._state.present.shape[2] == 2:
            return self._decide(X)
        with self._working_on(X):
            X, fitted = self._queries(X)
            parts = score_in_blocks(fitted, as_queries(X), 0, lambda rows, _: fitted.pair_decisions(rows)[0, 0, 0, ...])
            return namespace(X).concat([part.T for part in parts])

    # The attributes, in libsvm's layout.

    def _with_sklearn_sign(self, values: Array) -> Array:
        """With two classes scikit-learn negates libsvm's values, so that positive means the second class."""
        return 0.0 - values if self._state.present.shape[2] == 2 else values

    def _by_class(self) -> tuple[Array, Array, Array]:
        """The vectors in order of class: their positions in the fit, their classes, and ``[K - 1, s]`` coefficients."""
        fitted = self._state
        xp = namespace(fitted.status)
        count = fitted.vector_rows.shape[1]
        classes = fitted.present.shape[2]
        terms = fitted.terms
        coef = fitted.coef
        pair = fitted.all_terms().owners()
        first, second = (xp.take(side, pair) for side in fitted.pair_classes())
        own = xp.where(coef > 0, first, second)
        opponent = xp.where(coef > 0, second - 1, first)
        table = xp.reshape(scatter_sum(opponent * count + terms, coef, (classes - 1) * count), (classes - 1, count))
        (keys,) = xp.nonzero(scatter_sum(own * count + terms, None, classes * count))
        return keys % count, keys // count, xp.take(table, keys % count, axis=1)

    @fitted_attribute
    def support_(self) -> Array:
        xp = namespace(self._state.status)
        return xp.astype(xp.take(self._state.vector_rows[0, :], self._by_class()[0]), xp.int32)

    @fitted_attribute
    def support_vectors_(self) -> Array:
        fitted = self._state
        order = self._by_class()[0]
        if isinstance(fitted.vectors, SparseRows):
            rows = fitted.vectors.take(order)
            if 8 * rows.n_rows * rows.n_features <= MOST_DENSE_BYTES:
                return rows.dense()
            return csr_matrix_of(rows.values, rows.columns, rows.starts, (rows.n_rows, rows.n_features))
        vectors = namespace(order).take(fitted.vectors[0, ...], order, axis=0)
        return vectors[:0, :0] if fitted.kernel == "precomputed" else vectors

    @fitted_attribute
    def n_support_(self) -> Array:
        xp = namespace(self._state.status)
        return xp.astype(scatter_sum(self._by_class()[1], None, self._state.present.shape[2]), xp.int32)

    @fitted_attribute
    def dual_coef_(self) -> Array:
        return self._with_sklearn_sign(self._by_class()[2])

    @fitted_attribute
    def intercept_(self) -> Array:
        fitted = self._state
        shift = fitted.normals_at_centre() if fitted.kernel == "linear" else 0.0
        return self._with_sklearn_sign((fitted.intercept - shift)[0, 0, 0, :])

    @fitted_attribute
    def coef_(self) -> Array:
        if self._state.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel.")
        return self._with_sklearn_sign(self._state.normals()[0, 0, 0, ...])

    @fitted_attribute
    def class_weight_(self) -> Array:
        return self._state.class_weight[0, 0, :]

    @fitted_attribute
    def n_iter_(self) -> Array:
        xp = namespace(self._state.status)
        return xp.astype(self._state.steps[0, 0, 0, :], xp.int32)

    @fitted_attribute
    def fit_status_(self) -> int:
        return int(self._state.status[0, 0, 0])

    @fitted_attribute
    def shape_fit_(self) -> tuple[int, int]:
        return self._state.n_rows, self.n_features_in_
