"""The thin scikit-learn estimator over a batch of one."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuclf.backend import Array, Namespace, host, is_array, map_blocks, move, namespace, override, thread_count
from gpuclf.core.batch import Batch, Fitted, Path, Status
from gpuclf.core.input.features import Accepts, Schema, is_sparse, read_features
from gpuclf.core.rules import Rule
from gpuclf.ops.classwise import level_ties
from gpuclf.ops.labels import decode, distinct, encode, is_numeric, read_numbers, read_vector, read_weights
from gpuclf.ops.rows import take_rows


def as_queries(X: Any, rows: slice) -> Any:
    """Some rows of a table ``[n, d]``, as the queries of a batch of one."""
    if is_sparse(X):
        return take_rows(X, rows)
    return X[None, None, rows, :] if is_array(X) else X[rows]


def threads_for(jobs: int | None) -> AbstractContextManager[Any]:
    """Cap threads by ``n_jobs``, where -1 is all of them and -2 all but one."""
    if jobs is None:
        return nullcontext()
    return override(threads=min(jobs, thread_count()) if jobs > 0 else max(thread_count() + 1 + jobs, 1))


class Estimator(BaseEstimator):
    """Parameter checks, input columns and pickling.

    What a fit learns is one record of arrays, ``_fitted``; fitted attributes are properties that read it.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {}
    _fitted: Any
    _schema: Schema

    def _accepts(self) -> Accepts:
        return Accepts()

    def _check_params(self) -> None:
        """Raise ``ValueError`` for a parameter that no data could make right."""
        for name, rule in self._rules.items():
            rule.check(type(self).__name__, name, getattr(self, name))

    def _read(self, X: Any, schema: Schema | None = None) -> tuple[Array, Schema]:
        return read_features(X, self._accepts(), type(self).__name__, schema)

    @contextmanager
    def _working_on(self, X: Any) -> Iterator[None]:
        """Make X's device current, and cap threads by ``n_jobs`` where the estimator has it."""
        with namespace(X).active(), threads_for(getattr(self, "n_jobs", None)):
            yield

    def _queries(self, X: Any) -> tuple[Array, Any]:
        """X checked against the fit, and the fitted record, which follows X to its device."""
        check_is_fitted(self)
        X, _ = self._read(X, self._schema)
        fitted = self._fitted
        if namespace(fitted.status) is not namespace(X):
            fitted = self._fitted = move(fitted, namespace(X))
        return X, fitted

    @property
    def _state(self) -> Any:
        """The fitted record, for the properties that publish it."""
        check_is_fitted(self)
        return self._fitted

    @property
    def n_features_in_(self) -> int:
        check_is_fitted(self)
        return self._schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        check_is_fitted(self)
        if self._schema.names is None:
            raise AttributeError("feature_names_in_ needs a fit on a data frame with text column names.")
        return np.asarray(self._schema.names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: move(value, host) for name, value in super().__getstate__().items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepts = self._accepts()
        tags.array_api_support = True
        tags.input_tags.allow_nan = accepts.missing
        tags.input_tags.sparse = accepts.sparse
        return tags


class Model(Estimator):
    """A supervised estimator. Subclasses supply `_fit_batch`, and name their `_path_params`."""

    _fitted: Any  # a `Fitted` with D = M = P = 1
    # Labels stay on the host. They are wrapped because scikit-learn expects every array attribute on X's device.
    _labels: tuple[np.ndarray | None]

    @property
    def _classes(self) -> np.ndarray | None:
        return self._labels[0]

    def _path_params(self) -> frozenset[str]:
        """The parameters that one fit answers, named as ``set_params`` takes them."""
        return frozenset()

    def _fit_batch(self, batch: Batch, path: Path) -> Fitted:
        """Fit a batch. Path parameters are read from ``path``, all others from ``self``."""
        raise NotImplementedError

    def _read_targets(self, y: Any, rows: int, xp: Namespace) -> tuple[Array, np.ndarray | None]:
        """``[n]`` targets on ``xp``, and the classes."""
        raise NotImplementedError

    def _seed(self) -> int:
        state = getattr(self, "random_state", 0)
        return int(state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31))

    def _read_batch(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Batch, Schema]:
        """A user's data as a batch of one."""
        X, schema = self._read(X)
        xp, rows = namespace(X), X.shape[0]
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        targets, classes = self._read_targets(y, rows, xp)
        weights = read_weights(sample_weight, rows, xp)
        batch = Batch(
            X=X[None, ...] if is_array(X) else X,
            y=xp.reshape(targets, (1, -1, rows)),
            weights=None if weights is None else weights[None, None, :],
            seeds=xp.full((1, 1), self._seed(), dtype=xp.int64),
            classes=classes,
            categories=schema.category_counts,
        )
        return batch, schema

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the device that holds X. A row of weight zero counts as absent."""
        self._check_params()
        with self._working_on(X):
            batch, schema = self._read_batch(X, y, sample_weight)
            fitted = Path.over([self]).fit(batch)
            status = Status(int(batch.xp.max(fitted.status)))
            if status is Status.FAILED:
                raise ValueError(fitted.explain(status))
            self._inspect(batch, fitted)
        if status is Status.NOT_CONVERGED:
            warnings.warn(fitted.explain(status), ConvergenceWarning, stacklevel=2)
        return self._adopt(fitted, schema, batch.classes)

    def _inspect(self, batch: Batch, fitted: Fitted) -> None:
        """Keep what only a user's own fit wants from the training data, such as out-of-bag scores."""

    def _adopt(self, fitted: Fitted, schema: Schema, classes: np.ndarray | None) -> Self:
        self._fitted, self._schema, self._labels = fitted, schema, (classes,)
        return self

    def _holding(self, fitted: Fitted, schema: Schema, classes: np.ndarray | None) -> Self:
        """A copy of this estimator that holds one fit picked from a batch."""
        return clone(self)._adopt(fitted, schema, classes)

    def _answer(self, X: Any, interpret: Callable[[Fitted, Array], Array] | None) -> Array:
        """``[q]`` or ``[q, K]``: ``interpret(fitted, scores)``, or else class codes, over blocks of rows."""
        with self._working_on(X):
            X, fitted = self._queries(X)
            xp, rows = namespace(X), X.shape[0]

            def answer(block: slice) -> Array:
                queries = as_queries(X, block)
                result = fitted.labels(queries) if interpret is None else interpret(fitted, fitted.scores(queries))
                result = result[0, 0, 0, ...]
                return result if result.ndim == 1 else xp.contiguous(result.T)

            features = X.nnz // rows if is_sparse(X) else X.shape[1]
            classes = 1 if self._classes is None else len(self._classes)
            parts = map_blocks(xp, answer, rows, fitted.block_rows(features + classes))
            return parts[0] if len(parts) == 1 else xp.concat(parts)

    def _decide(self, X: Any) -> Array:
        decision = self._answer(X, lambda fitted, scores: fitted.to_decision(scores))
        return decision[:, 0] if decision.shape[1] == 1 else decision


class Classifier(ClassifierMixin, Model):
    """Any labels in, the same labels out."""

    def _read_targets(self, y: Any, rows: int, xp: Namespace) -> tuple[Array, np.ndarray | None]:
        labels = read_vector(y, "y", rows)
        classes = distinct(labels)
        if classes.dtype.kind == "f" and np.any(classes != np.floor(classes)):
            raise ValueError("Unknown label type: continuous. A classifier needs y to hold classes.")
        if len(classes) == 1:
            raise ValueError(f"y holds only one class, {classes.tolist()[0]!r}; a classifier needs two or more.")
        return encode(labels, classes, xp), classes

    @property
    def classes_(self) -> Array:
        """The sorted labels: on the model's device if they are numbers, else on the host."""
        xp = namespace(self._state.status)
        return move(self._classes, xp) if is_numeric(self._classes) else self._classes

    def _codes(self, X: Any) -> Array:
        return self._answer(X, None)

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        with namespace(X).active():
            codes = self._codes(X)
            assert self._classes is not None
            return decode(codes, self._classes)

    def predict_proba(self, X: Any) -> Array:
        """``[q, K]`` float64 probabilities, in the order of ``classes_``."""
        return self._answer(X, lambda fitted, scores: level_ties(fitted.to_proba(scores)))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return self._answer(X, lambda fitted, scores: level_ties(fitted.to_log_proba(scores)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        from gpuclf.metrics import accuracy_score

        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)


class DecisionMixin(Model):
    """For classifiers that have a ``decision_function``."""

    def decision_function(self, X: Any) -> Array:
        """``[q, K]`` class scores; for two classes ``[q]``, positive for the second."""
        return self._decide(X)


class Regressor(RegressorMixin, Model):
    """One numeric target."""

    def _read_targets(self, y: Any, rows: int, xp: Namespace) -> tuple[Array, np.ndarray | None]:
        return read_numbers(y, "y", rows, xp), None

    def predict(self, X: Any) -> Array:
        """The ``float64`` prediction for each row."""
        return self._answer(X, lambda _, scores: scores[..., 0, :])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        from gpuclf.metrics import r2_score

        return r2_score(y, self.predict(X), sample_weight=sample_weight)
