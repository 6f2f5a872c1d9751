"""The k-nearest-neighbour estimators."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

from gpuclf.backend import Array, namespace
from gpuclf.backend.devices import csr_matrix_of
from gpuclf.backend.tensors import view_tensor
from gpuclf.core import rules
from gpuclf.core.batch import Batch, MemberSize, Memory, Path, Status
from gpuclf.core.blocks import as_queries
from gpuclf.core.estimator import Classifier, Model, Regressor, fitted_attribute, row_by_row, store_parameters
from gpuclf.core.rules import Rule
from gpuclf.docstrings import documented
from gpuclf.input.features import Accepts
from gpuclf.models.neighbors.descriptions import NEIGHBORS
from gpuclf.models.neighbors.geometry import Geometry
from gpuclf.models.neighbors.search import Method, Neighbors
from gpuclf.models.neighbors.voting import POWERS, Candidate, FittedNeighbors, fit_neighbors

_METRICS = {
    "euclidean": "euclidean",
    "l2": "euclidean",
    "manhattan": "manhattan",
    "cityblock": "manhattan",
    "l1": "manhattan",
    "cosine": "cosine",
    "gower": "gower",
}
_MINKOWSKI = {1: "manhattan", 2: "euclidean"}
_METHODS: dict[str, Method] = {"auto": "auto", "kd_tree": "tree", "ball_tree": "tree", "brute": "tiles"}
_COLUMNS = rules.NONE | rules.one_of("from_dtype", "all") | rules.ARRAY


@documented(NEIGHBORS)
class _KNeighbors(Model):
    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_neighbors": rules.integer(1),
        "weights": rules.one_of(*POWERS) | Rule("a function of distances", callable) | rules.NONE,
        "algorithm": rules.one_of(*_METHODS),
        "leaf_size": rules.integer(1),
        "p": rules.number(0, ends="(]") | rules.NONE,
        "metric": rules.one_of("minkowski", *_METRICS),
        "metric_params": rules.NONE | Rule("a dict", lambda value: isinstance(value, Mapping)),
        "n_jobs": rules.N_JOBS,
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Array], Array] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(self, locals())

    def _check_params(self) -> None:
        super()._check_params()
        owner = type(self).__name__
        if self.metric == "minkowski" and self.p not in _MINKOWSKI:
            raise ValueError(f"The 'p' parameter of {owner} must be 1 (Manhattan) or 2 (Euclidean). Got {self.p!r}.")
        if self.metric == "gower" and _METHODS[self.algorithm] == "tree":
            raise ValueError(f"metric='gower' needs algorithm='auto' or 'brute', not {self.algorithm!r}.")
        for key, value in (self.metric_params or {}).items():
            if self.metric != "gower" or key != "categorical_features":
                raise ValueError(
                    f"The 'metric_params' of {owner} take only 'categorical_features', for metric='gower'. "
                    f"Got {key!r} for metric={self.metric!r}."
                )
            _COLUMNS.check(owner, key, value)

    def _accepts(self) -> Accepts:
        if self.metric != "gower":
            return Accepts(sparse=True)
        return Accepts(missing=True, categorical=(self.metric_params or {}).get("categorical_features", "from_dtype"))

    def _path_params(self) -> frozenset[str]:
        return frozenset({"n_neighbors", "weights"})

    def _memory(self, size: MemberSize) -> Memory:
        # The copy of X and the index over it, and for each row its target, its copies and its place in the index.
        return Memory(8 * size.rows * (2 * size.features + 4))

    def _metric(self) -> str:
        return _MINKOWSKI[int(self.p)] if self.metric == "minkowski" else _METRICS[self.metric]

    def _fit_batch(self, batch: Batch, path: Path) -> FittedNeighbors:
        geometry = Geometry(self._metric(), batch.categories, _METHODS[self.algorithm], int(self.leaf_size))
        return fit_neighbors(batch, path, geometry)

    def _check_unchanged_metric(self) -> None:
        self._check_params()
        if self._metric() != self.effective_metric_:
            raise ValueError(f"The metric was {self.effective_metric_!r} at fit and is {self._metric()!r}. Fit again.")

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Keep a copy of the rows. The first query builds the index over them.

        Parameters
        ----------
        $X
        $y

        Returns
        -------
        $self
        """
        return super().fit(X, y)

    def _queries(self, X: Any) -> tuple[Array, FittedNeighbors]:
        """As in scikit-learn, ``n_neighbors`` and ``weights`` may be set after the fit."""
        self._check_unchanged_metric()
        X, fitted = super()._queries(X)
        if (wanted := (Candidate.of(self),)) != fitted.candidates:
            fitted = replace(fitted, candidates=wanted)
            if self.n_neighbors > fitted.most_rows:
                raise ValueError(fitted.explain(Status.FAILED))
            self._fitted = fitted
        return X, fitted

    @fitted_attribute
    def n_samples_fit_(self) -> int:
        return self._state.targets.shape[2]

    @fitted_attribute
    def effective_metric_(self) -> str:
        return self._state.geometry.metric

    @fitted_attribute
    def effective_metric_params_(self) -> dict[str, Any]:
        return dict(self.metric_params or {}) if self.effective_metric_ == "gower" else {}

    @row_by_row
    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find each query's nearest training rows, nearest first. Of rows at equal distances, the earlier is first.

        Parameters
        ----------
        $queries
        return_distance : bool, default=True
            If False, only ``rows`` is returned.

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            In float64.
        rows : array of shape (n_queries, n_neighbors)
            The neighbours' positions in the training data.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        rules.integer(1).check("kneighbors", "n_neighbors", k)
        k = int(k)
        self._check_unchanged_metric()
        with self._working_on(self._state.targets if X is None else X):
            queries, fitted = (self._state.training_rows(), self._state) if X is None else super()._queries(X)
            xp = namespace(queries)
            rows = self.n_samples_fit_ if fitted.copies is None else int(xp.count_nonzero(fitted.copies))
            if k + (X is None) > rows:
                raise ValueError(
                    f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, "
                    f"but n_neighbors = {k}, n_samples_fit = {rows}."
                )
            found = fitted.neighbors(as_queries(queries), k + (X is None))
            distances, indices = (xp.contiguous(a[0, 0, ...].T) for a in (_without_self(found) if X is None else found))
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """The result of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        $queries
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether a neighbour's entry is 1 or its distance.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
            SciPy's on the CPU and CuPy's on a GPU. Each row stores its neighbours, nearest first.
        """
        rules.one_of("connectivity", "distance").check("kneighbors_graph", "mode", mode)
        distances, rows = self.kneighbors(view_tensor(X), n_neighbors)
        xp = namespace(rows)
        queries, k = rows.shape
        with xp.active():
            entries = xp.reshape(distances if mode == "distance" else xp.ones_like(distances), (-1,))
            starts = k * xp.arange(queries + 1)
            return csr_matrix_of(entries, xp.reshape(rows, (-1,)), starts, (queries, self.n_samples_fit_))


def _without_self(found: Neighbors) -> Neighbors:
    """Each training row's list less the row itself, or less its last entry if duplicates crowded the row out."""
    xp = namespace(found.rows)
    itself = xp.astype(found.rows[..., :-1, :] == xp.arange(found.rows.shape[-1]), xp.int64)
    passed = xp.cumulative_sum(itself, axis=-2) > 0
    return Neighbors(*(xp.where(passed, a[..., 1:, :], a[..., :-1, :]) for a in found))


@documented(NEIGHBORS)
class KNeighborsClassifier(_KNeighbors, Classifier):
    """A vote among the k nearest training rows.

    The search is exact, and finds the same rows on every device. A tied vote goes to the first class. Distances add
    up features, so put those on one scale first, as `StandardScaler` does.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $classes_
    $attributes

    Examples
    --------
    >>> from gpuclf import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[1.1]]).round(2)
    array([[0.67, 0.33]])
    >>> model.kneighbors([[1.1]], return_distance=False)
    array([[1, 2, 0]])
    """


@documented(NEIGHBORS)
class KNeighborsRegressor(_KNeighbors, Regressor):
    """The weighted mean target of the k nearest training rows.

    The search is that of `KNeighborsClassifier`.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> from gpuclf import KNeighborsRegressor
    >>> model = KNeighborsRegressor(2, weights="distance").fit([[0], [1], [2]], [0.0, 10.0, 40.0])
    >>> model.predict([[1.25]])
    array([17.5])
    """

    _keeps_column_target = True
