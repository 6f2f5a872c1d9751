"""Reading X: arrays of any library, lists, data frames and sparse matrices."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpuclf.backend import Array, block_size, host, is_array, map_blocks, move, namespace, to_host
from gpuclf.backend.tensors import view_tensor
from gpuclf.input.columns import Scale
from gpuclf.input.sparse import canonical_csr, make_dense
from gpuclf.input.tables import (
    Categories,
    Reading,
    choose_readings,
    encode_columns,
    goes_by_content,
    is_frame,
    plain_numbers,
    split_columns,
)
from gpuclf.ops.rows import is_sparse


@dataclass(frozen=True)
class Accepts:
    """What a model takes beyond a dense table of finite numbers."""

    missing: bool = False
    sparse: bool = False  # whether it works on a CSR matrix; if not, the reader makes a sparse X dense
    # None, "from_dtype" (by what each column holds), "all", or column names, positions or a mask. Any but None also
    # lets in dates, durations and ordered categories, so the model must not depend on a column's units.
    categorical: Any = None
    additive: bool = False  # whether sparse entries are only ever summed, so that their order and repeats are harmless
    ordinal: bool = True  # whether "from_dtype" reads booleans and ordered categories as numbers, and not as categories
    codes: bool = False  # whether numeric columns must hold the user's own codes of categories: 0, 1, 2 and so on


@dataclass(frozen=True)
class Schema:
    """The columns seen at fit."""

    n_features: int
    names: tuple[str, ...] | None
    categories: Categories  # per column its categories, or None if it is numeric; empty if all are
    labels: tuple[Any, ...] = ()  # of a data frame's columns where they are not text, such as numbers
    scales: tuple[Scale, ...] = ()  # per column, what its numbers measure; empty if that is None for all
    exact: bool = False  # whether a category is known by one spelling only, as in the first release's fits
    column_target: bool = False  # whether y was a column, and predictions are to be one

    @property
    def category_counts(self) -> tuple[int, ...]:
        return tuple(0 if known is None else max(len(known), 1) for known in self.categories)

    def select(self, positions: Sequence[int]) -> Self:
        """The schema of these columns."""

        def picked(items: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(items[position] for position in positions) if items else ()

        names = self.names and picked(self.names)
        categories, labels, scales = map(picked, (self.categories, self.labels, self.scales))
        return type(self)(len(positions), names, categories, labels, scales, self.exact)


def read_features(X: Any, accepts: Accepts, owner: str, schema: Schema | None = None) -> tuple[Array, Schema]:
    """``[n, d]`` float32 or float64 where X lives, and its columns. Given a schema, X must match it.

    Categories become codes: NaN where missing, and -1 where not seen at fit. X is never written to.
    """
    table = _as_table(view_tensor(X), owner, keep_types=accepts.categorical is not None)
    names = _column_names(table)
    labels = tuple(table.columns) if is_frame(table) and names is None else ()
    fitting = schema is None
    if schema is None:
        schema = Schema(table.shape[1], names, (), labels)
    else:
        _check_columns(table.shape[1], names, schema, owner)
        if schema.names and not names and namespace(table) is host:  # a GPU has no data frames to carry names
            message = f"X does not have valid feature names, but {owner} was fitted with feature names"
            warnings.warn(message, stacklevel=2)
        if labels != schema.labels and set(labels) == set(schema.labels):
            raise ValueError(f"The columns of X must be in the same order as they were in fit: {list(schema.labels)}.")
    if is_sparse(table) and accepts.sparse and not (schema.categories or schema.scales):
        matrix = canonical_csr(table, accepts.additive)
        _check_finite(matrix.data, accepts, owner)
        return matrix, schema
    if is_sparse(table):
        table = make_dense(table, owner)
    if fitting:
        array, schema = _learn_columns(table, schema, accepts, owner)
    else:
        array = _apply(table, schema, owner)
    array = _as_floats(array)
    _check_finite(array, accepts, owner, schema)
    if accepts.codes:
        _check_codes(array, schema, fitting)
    return array, schema


def _learn_columns(table: Any, schema: Schema, accepts: Accepts, owner: str) -> tuple[Array, Schema]:
    """The table as numbers, and the schema with the categories and scales that it took."""
    if accepts.categorical is None or goes_by_content(accepts.categorical):
        array = plain_numbers(table, booleans=accepts.ordinal or accepts.categorical is None)
        if array is not None:
            return array, schema
    columns = split_columns(table)
    readings = choose_readings(table, columns, accepts.categorical, accepts.ordinal)
    categories, scales = (
        part if any(item is not None for item in part) else () for part in zip(*readings, strict=True)
    )
    return encode_columns(columns, readings, owner), replace(schema, categories=categories, scales=scales)


def _apply(table: Any, schema: Schema, owner: str) -> Array:
    """The table as numbers, read as the fit read its own."""
    if not (schema.categories or schema.scales) and (array := plain_numbers(table, booleans=True)) is not None:
        return array
    plain = (None,) * schema.n_features
    readings = list(map(Reading, schema.categories or plain, schema.scales or plain))
    return encode_columns(split_columns(table), readings, owner, schema.exact)


def _as_table(X: Any, owner: str, keep_types: bool) -> Any:
    if isinstance(X, np.ma.MaskedArray):
        as_floats = X.dtype.kind == "f" or (X.dtype.kind in "biu" and not keep_types)
        X = np.ma.filled(X.astype(np.float64 if as_floats else object), np.nan)
    if isinstance(X, np.ndarray) or not (is_array(X) or is_frame(X) or is_sparse(X)):
        X = _from_arrow(X) if hasattr(X, "to_pandas") else _from_rows(X, keep_types)
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array of rows and features, got shape {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) for a single feature or X.reshape(1, -1) for a single row."
        )
    for count, what in zip(X.shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise ValueError(f"X is empty: 0 {what}(s) (shape={X.shape}) while a minimum of 1 is required by {owner}.")
    return X


def _from_arrow(table: Any) -> Any:
    """A pandas data frame from Arrow's, Polars' or another library's."""
    if type(table).__module__.partition(".")[0] not in ("pyarrow", "polars"):
        return table.to_pandas()
    import pandas as pd
    import pyarrow as pa

    # Integers with gaps would become floats, which hold only 53 bits.
    return table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get)


def _from_rows(X: Any, keep_types: bool) -> Any:
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X is ragged: its rows must all have the same length. {error}") from error
    # NumPy gives all cells one type: numbers beside text become text, and booleans and integers beside floats, floats.
    merged = isinstance(X, list | tuple) and array.dtype.kind in ("USif" if keep_types else "US")
    return np.asarray(X, dtype=object) if merged else array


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


def _check_finite(values: Array, accepts: Accepts, owner: str, schema: Schema | None = None) -> None:
    """``values`` are the columns of the schema; or, without one, a sparse matrix's entries."""
    xp = namespace(values)
    most = block_size(xp, 4 * math.prod(values.shape[1:]))
    if all(map_blocks(xp, lambda rows: bool(xp.all(xp.isfinite(values[rows, ...]))), values.shape[0], most)):
        return
    if bool(xp.any(xp.isinf(values))):
        place = "" if schema is None else f" in {_first_cell(xp.isinf(values), schema)[0]}"
        raise ValueError(f"Input X contains infinity{place}.")
    if not accepts.missing:
        place = "" if schema is None else f" in {_first_cell(xp.isnan(values), schema)[0]}"
        raise ValueError(f"Input X contains NaN{place}, and {owner} takes no missing values. Impute or drop them.")


def _check_codes(array: Array, schema: Schema, fitting: bool) -> None:
    """At prediction, a negative code is a category that the fit never met, as encoders write one."""
    xp = namespace(array)
    odd = (xp.floor(array) < array) | (array < 0) if fitting else xp.floor(array) < array
    if schema.scales:
        odd = odd | move(np.array([scale is not None for scale in schema.scales]), xp)
    if bool(xp.any(odd)):
        place, cell = _first_cell(odd, schema)
        raise ValueError(
            f"Negative values in data, fractions and times cannot be codes of categories, but {place} holds "
            f"{float(array[cell]):g}. Numeric columns must hold 0, 1, 2 and so on; give any other column the "
            "'category' dtype, or use MixedNB."
        )


def _first_cell(marked: Array, schema: Schema) -> tuple[str, tuple[int, int]]:
    """The first marked cell of ``[n, d]``: in words, and as an index."""
    row, column = divmod(int(to_host(marked).argmax()), schema.n_features)
    return f"row {row} of column {(schema.names or schema.labels or range(schema.n_features))[column]!r}", (row, column)
