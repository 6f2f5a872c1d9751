"""Reading X: arrays of any library, lists, data frames and sparse matrices."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclf.backend import Array, block_size, host, is_array, map_blocks, namespace
from gpuclf.core.input.tables import Categories, encode_columns, find_categories, is_frame
from gpuclf.ops.rows import is_sparse


@dataclass(frozen=True)
class Accepts:
    """What a model takes beyond a dense table of finite numbers."""

    missing: bool = False
    sparse: bool = False
    # None, "from_dtype" (text, category and boolean columns), "all", or column names, positions or a mask.
    categorical: Any = None
    additive: bool = False  # whether sparse entries are only ever summed, so that their order and repeats are harmless


@dataclass(frozen=True)
class Schema:
    """The columns seen at fit."""

    n_features: int
    names: tuple[str, ...] | None
    categories: Categories  # per column its categories, or None if it is numeric; empty if all are
    labels: tuple[Any, ...] = ()  # of a data frame's columns where they are not text, such as numbers

    @property
    def category_counts(self) -> tuple[int, ...]:
        return tuple(0 if known is None else max(len(known), 1) for known in self.categories)


def read_features(X: Any, accepts: Accepts, owner: str, schema: Schema | None = None) -> tuple[Array, Schema]:
    """``[n, d]`` float32 or float64 where X lives, and its columns. Given a schema, X must match it.

    Categories become codes: NaN where missing, and -1 where not seen at fit. X is never written to.
    """
    if is_sparse(X) and not accepts.sparse:
        raise TypeError(f"{owner} takes no sparse input. Pass X.toarray() if it fits in memory.")
    table = _as_table(X, owner)
    names = _column_names(table)
    labels = tuple(table.columns) if is_frame(table) and names is None else ()
    if schema is None:
        categories = () if is_sparse(table) else find_categories(table, accepts.categorical)
        schema = Schema(table.shape[1], names, categories, labels)
    else:
        _check_columns(table.shape[1], names, schema, owner)
        if labels != schema.labels and set(labels) == set(schema.labels):
            raise ValueError(f"The columns of X must be in the same order as they were in fit: {list(schema.labels)}.")
    if is_sparse(table):
        matrix = _canonical_csr(table, accepts)
        _check_finite(matrix.data, accepts, owner)
        return matrix, schema
    if schema.categories or is_frame(table) or (namespace(table) is host and table.dtype.kind not in "biufc"):
        table = encode_columns(table, schema.categories, owner)
    array = _as_floats(table)
    _check_finite(array, accepts, owner)
    return array, schema


def _as_table(X: Any, owner: str) -> Any:
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if isinstance(X, np.ndarray) or not (is_array(X) or is_frame(X) or is_sparse(X)):
        X = _from_rows(X)
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array of rows and features, got shape {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) for a single feature or X.reshape(1, -1) for a single row."
        )
    for count, what in zip(X.shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise ValueError(f"X is empty: 0 {what}(s) (shape={X.shape}) while a minimum of 1 is required by {owner}.")
    return X


def _from_rows(X: Any) -> Any:
    if hasattr(X, "to_pandas"):  # Arrow and Polars tables
        return X.to_pandas()
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X is ragged: its rows must all have the same length. {error}") from error
    # NumPy turns the numbers in rows that also hold text into text.
    return np.asarray(X, dtype=object) if array.dtype.kind == "U" and isinstance(X, list | tuple) else array


def _column_names(table: Any) -> tuple[str, ...] | None:
    if is_frame(table) and any(isinstance(name, str) for name in table.columns):
        return tuple(map(str, table.columns))
    return None


def _check_columns(count: int, names: tuple[str, ...] | None, schema: Schema, owner: str) -> None:
    if names is not None and schema.names is not None and names != schema.names:
        message = "The feature names should match those that were passed during fit.\n"
        for title, odd in (
            ("Feature names unseen at fit time", set(names) - set(schema.names)),
            ("Feature names seen at fit time, yet now missing", set(schema.names) - set(names)),
        ):
            message += f"{title}:\n" + "".join(f"- {name}\n" for name in sorted(odd)[:5]) if odd else ""
        if set(names) == set(schema.names):
            message += "Feature names must be in the same order as they were in fit.\n"
        raise ValueError(message)
    if count != schema.n_features:
        raise ValueError(f"X has {count} features, but {owner} is expecting {schema.n_features} features as input.")


def _as_floats(array: Array) -> Array:
    xp = namespace(array)
    if xp.isdtype(array.dtype, "complex floating"):
        raise ValueError("Complex data not supported in X.")
    return array if array.dtype == xp.float32 else xp.astype(array, xp.float64, copy=False)


def _canonical_csr(matrix: Any, accepts: Accepts) -> Any:
    if matrix.format == "coo" and matrix.dtype.kind in "iu":
        matrix = matrix.astype(np.float64)  # tocsr adds duplicates up, which small integers cannot hold
    csr = matrix.tocsr()
    # Text vectorisers leave rows unsorted, and sorting costs more than counting. CuPy would sort in place.
    if not (accepts.additive and namespace(csr) is host) and not csr.has_canonical_format:
        csr = csr.astype(np.float64, copy=True) if namespace(csr) is host else csr.copy()
        csr.sum_duplicates()
    return type(csr)((_as_floats(csr.data), csr.indices, csr.indptr), shape=csr.shape)


def _check_finite(values: Array, accepts: Accepts, owner: str) -> None:
    xp = namespace(values)
    most = block_size(xp, 4 * math.prod(values.shape[1:]))
    if all(map_blocks(xp, lambda rows: bool(xp.all(xp.isfinite(values[rows, ...]))), values.shape[0], most)):
        return
    if bool(xp.any(xp.isinf(values))):
        raise ValueError("Input X contains infinity.")
    if not accepts.missing:
        raise ValueError(f"Input X contains NaN, and {owner} takes no missing values. Impute or drop them.")
