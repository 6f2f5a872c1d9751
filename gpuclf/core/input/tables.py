"""Tables with text, category or boolean columns, as numbers."""

import sys
from typing import Any, TypeAlias

import numpy as np

from gpuclf.backend import Array, host, namespace, to_host
from gpuclf.ops.labels import as_array, distinct, encode

Categories: TypeAlias = tuple[tuple[Any, ...] | None, ...]


def is_frame(X: Any) -> bool:
    pandas = sys.modules.get("pandas")  # whoever made a data frame has imported it
    return pandas is not None and isinstance(X, pandas.DataFrame)


def _holds_numbers(table: Any) -> bool:
    """Whether the table is an array of numbers or booleans."""
    return not is_frame(table) and (namespace(table) is not host or table.dtype.kind in "biufc")


def _columns(table: Any) -> list[Any]:
    if _holds_numbers(table):
        return [table[:, position] for position in range(table.shape[1])]
    import pandas as pd

    return [column for _, column in pd.DataFrame(table).items()]


def _is_categorical(column: Any) -> bool:
    import pandas as pd

    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("string", "boolean", "bytes")
    return column.dtype.kind in "bOUS"


def _selected(table: Any, choice: Any) -> list[bool]:
    count = table.shape[1]
    if isinstance(choice, str):
        if choice == "all":
            return [True] * count
        return [] if _holds_numbers(table) else [_is_categorical(column) for column in _columns(table)]
    wanted = to_host(as_array(choice)).tolist()
    if wanted and all(isinstance(item, bool) for item in wanted):
        if len(wanted) != count:
            raise ValueError(f"categorical_features has {len(wanted)} flags for {count} features.")
        return wanted
    names = list(table.columns) if is_frame(table) else []
    for item in wanted:
        if item not in (names if isinstance(item, str) else range(count)):
            raise ValueError(f"categorical_features names {item!r}, which is not a column of X.")
    positions = {names.index(item) if isinstance(item, str) else item for item in wanted}
    return [position in positions for position in range(count)]


def _values_in(column: Any) -> tuple[Any, ...]:
    if hasattr(column, "dropna"):
        return tuple(sorted(column.dropna().unique().tolist(), key=lambda value: (isinstance(value, str), value)))
    values = distinct(column)
    return tuple(values[values == values].tolist())


def find_categories(table: Any, choice: Any) -> Categories:
    """The sorted categories of each chosen column; empty if no column is categorical."""
    selected = [] if choice is None else _selected(table, choice)
    if not any(selected):
        return ()
    pairs = zip(_columns(table), selected, strict=True)
    return tuple(_values_in(column) if chosen else None for column, chosen in pairs)


def encode_columns(table: Any, categories: Categories, owner: str) -> Array:
    """The table as floats: codes for its categorical columns, with -1 if unseen, and NaN if missing."""
    xp = namespace(table)
    if is_frame(table) and not categories and all(_is_plain(dtype) for dtype in table.dtypes):
        return table.to_numpy(dtype=np.float32 if (table.dtypes == np.float32).all() else np.float64)
    pairs = zip(_columns(table), categories or [None] * table.shape[1], strict=True)
    return xp.stack([_numbers(c, owner) if known is None else _codes(c, known) for c, known in pairs], axis=1)


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _codes(column: Any, known: tuple[Any, ...]) -> Array:
    xp = namespace(column)
    if hasattr(column, "isna"):
        import pandas as pd

        codes = pd.Index(known, dtype=object).get_indexer(column.astype(object))
        if (codes < 0).all():
            _check_kind(column, known)
        return np.where(column.isna(), np.nan, codes)
    column = xp.astype(column, xp.float64)
    codes = encode(column, np.asarray(known or [np.nan]), xp)
    return xp.where(xp.isnan(column), column, xp.astype(codes, xp.float64))


def _check_kind(column: Any, known: tuple[Any, ...]) -> None:
    """A file reader guesses each file's types anew, and 1 for "1" must not pass as an unseen category."""
    given = _values_in(column)
    if given and known and not {isinstance(v, str) for v in given} & {isinstance(v, str) for v in known}:
        raise ValueError(
            f"Column {column.name!r} holds values such as {given[0]!r}, but at fit its categories were like "
            f"{known[0]!r}. Give the column the same dtype both times."
        )


def _numbers(column: Any, owner: str) -> Array:
    xp = namespace(column)
    if not hasattr(column, "isna"):
        return xp.astype(column, xp.float64)
    if column.dtype.kind == "c":
        raise ValueError("Complex data not supported in X.")
    if column.dtype.kind in "mM":
        raise ValueError(f"Column {column.name!r} holds dates or durations. Convert it to numbers first.")
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    try:
        return column.astype(object).where(column.notna(), np.nan).to_numpy(dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{owner} reads column {column.name!r} as numbers, but {error}. Encode the column, or use a "
            "model with categorical features: trees, CategoricalNB, MixedNB or k-NN with metric='gower'."
        ) from error
