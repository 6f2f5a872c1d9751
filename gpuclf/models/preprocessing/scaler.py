"""Standardising features on the device."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpuclf.backend import Array, block_size, map_blocks, move, namespace
from gpuclf.core.estimator import fitted_attribute, row_by_row, store_parameters
from gpuclf.core.maths.spread import is_varying
from gpuclf.core.pipelines.together import BatchTransformer
from gpuclf.core.rules import BOOLEAN
from gpuclf.docstrings import documented
from gpuclf.input.features import Accepts, Schema
from gpuclf.input.labels import read_weights
from gpuclf.input.tables import is_frame
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.moments import OUT_OF_RANGE, Moments, column_moments, merge
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.sparse_columns import SparseColumns


class Scaling(NamedTuple):
    status: Array  # says which device the record is on
    moments: Moments  # [1, 1, 1, d]
    variance: Array  # [d]
    scale: Array  # [d]


def _scaling(moments: Moments) -> Scaling:
    """Of D data sets: the moments are ``[D, 1, 1, d]``, and the variance and the scale ``[D, d]``."""
    xp = namespace(moments.mean)
    moments, good = moments.usable()
    variance = safe_divide(moments.scatter, moments.weight)[:, 0, 0, :]
    scale = xp.where(is_varying(variance, moments.mean[:, 0, 0, :]), xp.sqrt(variance), 1.0)
    return Scaling(good, moments, variance, scale)


def _standardise(x: Array, mean: Array | float, scale: Array | float) -> Array:
    return (x - mean) / scale


def _dense_moments(X: Array, weights: Array | None) -> Moments:
    xp = namespace(X)
    weights = None if weights is None else weights[None, None, :]
    return column_moments(xp.contiguous(X)[None, ...], weights, "diagonal", missing=bool(xp.any(xp.isnan(X))))


def _sparse_moments(X: Any, weights: Array | None) -> Moments:
    xp = namespace(X)
    weights = xp.ones(X.shape[0], dtype=xp.float64) if weights is None else weights
    columns = SparseColumns.of(X, weights[None, :])
    gaps = xp.isnan(columns.values)
    if bool(xp.any(gaps)):
        return columns.moments(~gaps)
    return columns.moments()._replace(weight=xp.reshape(xp.sum(weights), (1, 1, 1, 1)))


@documented()
class StandardScaler(OneToOneFeatureMixin, TransformerMixin, BatchTransformer):
    """Subtracts each feature's mean and divides by its standard deviation, on the device that holds X.

    NaNs are left out of the fit and stay NaN. A constant feature is not divided, and so becomes 0.

    Parameters
    ----------
    copy : bool, default=True
        Accepted as in scikit-learn. X is never written to.
    with_mean : bool, default=True
        Whether to subtract the mean. A sparse X needs False, and then stays sparse.
    with_std : bool, default=True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    mean_ : array of shape (n_features,) or None
        Each feature's mean. None if both ``with_mean`` and ``with_std`` are False.
    var_ : array of shape (n_features,) or None
        Each feature's variance, divided by n. None without ``with_std``.
    scale_ : array of shape (n_features,) or None
        What divides each feature: its standard deviation, or 1 if it is constant. None without ``with_std``.
    n_samples_seen_ : float or array of shape (n_features,)
        The total weight of the rows; for each feature, if some values were missing.
    $n_features_in_
    $feature_names_in_

    Examples
    --------
    >>> from gpuclf import StandardScaler
    >>> scaler = StandardScaler().fit([[0, 10], [2, 30]])
    >>> scaler.transform([[1, 40]])
    array([[0., 2.]])
    """

    _rules: ClassVar = {"copy": BOOLEAN, "with_mean": BOOLEAN, "with_std": BOOLEAN}
    _failure = OUT_OF_RANGE

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        store_parameters(self, locals())

    def _accepts(self) -> Accepts:
        return Accepts(missing=True, sparse=True)

    def _read(self, X: Any, schema: Schema | None = None) -> tuple[Array, Schema]:
        if is_sparse(X) and self.with_mean:
            raise ValueError("Subtracting the mean would make a sparse X dense. Pass with_mean=False, or X.toarray().")
        return super()._read(X, schema)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Measure each feature's mean and variance.

        Parameters
        ----------
        $X
        y : ignored
            There for pipelines.
        $sample_weight

        Returns
        -------
        $self
        """
        return self._learn(X, sample_weight, resumed=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, as if they had all come at once.

        Parameters
        ----------
        $X
        y : ignored
            There for pipelines.
        $sample_weight

        Returns
        -------
        $self
        """
        return self._learn(X, sample_weight, resumed=self.__sklearn_is_fitted__())

    def _learn(self, X: Any, sample_weight: Any, resumed: bool) -> Self:
        self._check_params()
        with self._working_on(X):
            X, schema = self._read(X, self._schema if resumed else None)
            xp = namespace(X)
            weights = read_weights(sample_weight, X.shape[0], xp)
            moments = _sparse_moments(X, weights) if is_sparse(X) else _dense_moments(X, weights)
            scaling = _scaling(merge(move(self._fitted.moments, xp), moments) if resumed else moments)
            if not bool(xp.all(scaling.status)):
                raise ValueError(self._failure)
        return self._adopt(scaling, schema)

    def _adopt(self, record: Scaling, schema: Schema) -> Self:
        self._fitted = record._replace(variance=record.variance[0, :], scale=record.scale[0, :])
        self._schema = schema
        return self

    def _fit_sets(self, X: Array, counts: np.ndarray) -> tuple[Scaling, Array]:
        # Each sum has the terms and the blocks of a single fit's, and so its bits, which decide ties in the model.
        xp = namespace(X)
        missing = bool(xp.any(xp.isnan(X)))
        found: list[Moments] = []
        for count in np.unique(counts).tolist():
            sets = np.flatnonzero(counts == count)

            def measure(some: slice, sets: np.ndarray = sets, count: int = count) -> Moments:
                own = xp.take(X, move(sets[some], xp), axis=0)[:, :count, :]
                return column_moments(own, None, "diagonal", missing=missing)

            found += map_blocks(xp, measure, len(sets), block_size(xp, 8 * count * (5 * X.shape[2] + 2)))
        order = move(np.argsort(np.argsort(counts, kind="stable")), xp)
        scaling = _scaling(Moments(*(xp.take(xp.concat(parts), order, axis=0) for parts in zip(*found, strict=True))))
        return scaling, scaling.status[:, 0]

    def _transform_sets(self, record: Scaling, X: Array) -> Array:
        xp = namespace(X)

        def block(sets: slice) -> Array:
            mean = record.moments.mean[sets, 0, :, :] if self.with_mean else 0.0
            scale = record.scale[sets, None, :] if self.with_std else 1.0
            return xp.astype(_standardise(X[sets, ...], mean, scale), X.dtype, copy=False)

        parts = map_blocks(xp, block, X.shape[0], block_size(xp, 24 * X.shape[1] * X.shape[2]))
        return parts[0] if len(parts) == 1 else xp.concat(parts)

    def _map(self, X: Any, schema: Schema, formula: Callable[[Array, Array | float, Array | float], Array]) -> Array:
        """``formula(x, mean, scale)`` in float64, over blocks of rows."""
        with self._working_on(X):
            X, _ = self._read(X, schema)
            xp = namespace(X)
            fitted = self._fitted_beside(X)
            mean = fitted.moments.mean[0, 0, 0, :] if self.with_mean else 0.0
            scale = fitted.scale if self.with_std else 1.0
            if is_sparse(X):
                X = X.copy()
                X.data[:] = formula(X.data, mean, xp.take(scale, X.indices) if self.with_std else scale)
                return X

            def block(rows: slice) -> Array:
                return xp.astype(formula(X[rows, :], mean, scale), X.dtype, copy=False)

            parts = map_blocks(xp, block, X.shape[0], block_size(xp, 24 * X.shape[1]))
            return parts[0] if len(parts) == 1 else xp.concat(parts)

    @row_by_row
    def transform(self, X: Any, copy: bool | None = None) -> Array:
        """Standardise: ``(X − mean_) / scale_``.

        Parameters
        ----------
        $X
        copy : bool or None, default=None
            Accepted as in scikit-learn. X is never written to.

        Returns
        -------
        array of shape (n_samples, n_features)
            In X's precision, and a CSR matrix if X is sparse.
        """
        check_is_fitted(self)
        return self._map(X, self._schema, _standardise)

    @row_by_row
    def inverse_transform(self, X: Any, copy: bool | None = None) -> Array:
        """Undo `transform`: ``X · scale_ + mean_``.

        Parameters
        ----------
        $X
        copy : bool or None, default=None
            Accepted as in scikit-learn. X is never written to.

        Returns
        -------
        array of shape (n_samples, n_features)
            In X's precision, and a CSR matrix if X is sparse.
        """
        check_is_fitted(self)
        # What transform returns has no names, so their absence is no cause for a warning.
        schema = self._schema if is_frame(X) else replace(self._schema, names=None)
        return self._map(X, schema, lambda x, mean, scale: x * scale + mean)

    @fitted_attribute
    def mean_(self) -> Array | None:
        mean = self._state.moments.mean[0, 0, 0, :]
        return mean if self.with_mean or self.with_std else None

    @fitted_attribute
    def var_(self) -> Array | None:
        variance = self._state.variance
        return variance if self.with_std else None

    @fitted_attribute
    def scale_(self) -> Array | None:
        scale = self._state.scale
        return scale if self.with_std else None

    @fitted_attribute
    def n_samples_seen_(self) -> Array | float:
        """The total weight; for each feature, if some values were missing."""
        weight = self._state.moments.weight[0, 0, 0, :]
        return float(weight[0]) if weight.shape[0] == 1 else weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
