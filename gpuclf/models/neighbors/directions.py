"""Rows as unit vectors, for the cosine distance, with the same bits whether they are dense or sparse."""

from typing import NamedTuple

from numpy import absolute, sqrt

from gpuclf.backend import Array, helper, kernel, namespace
from gpuclf.ops.sparse import SparseRows


def directions(X: Array | SparseRows, spare: int) -> Array | SparseRows:
    """``[..., d + 2]`` unit vectors. A zero row points along one of two spare axes, at a right angle to all else."""
    if isinstance(X, SparseRows):
        return _sparse_directions(X, spare)
    xp = namespace(X)
    X = xp.astype(X, xp.float64, copy=False)
    largest = xp.max(xp.abs(X), axis=-1, keepdims=True)
    zero = largest == 0
    X = X / xp.where(zero, 1.0, largest)  # so that squares neither overflow nor vanish
    length = xp.sqrt(_folded_sum(X * X))
    spares = xp.astype(zero & (xp.arange(2) == spare), xp.float64)
    return xp.concat([X / xp.where(zero, 1.0, length), spares], axis=-1)


def _folded_sum(values: Array) -> Array:
    """``[..., 1]`` sums that round alike everywhere: the last half is added to the first until one value is left."""
    xp = namespace(values)
    while (count := values.shape[-1]) > 1:
        half = count // 2
        paired = values[..., :half] + values[..., count - half :]
        values = xp.concat([paired, values[..., half : half + 1]], axis=-1) if count % 2 else paired
    return values


class Terms(NamedTuple):
    """Each row's terms of a sum, in rising columns. A fold moves them from one of two sides to the other."""

    values: Array  # [2, entries] float64
    columns: Array  # [2, entries] int64


@helper
def _fold(terms: Terms, side: int, start: int, stop: int, kept: int) -> int:
    """A step of `_folded_sum`, which adds column ``kept + i`` to column i. Returns where the terms now stop."""
    middle = start
    while middle < stop and terms.columns[side, middle] < kept:
        middle += 1
    low = start
    high = middle
    place = start
    while low < middle or high < stop:
        low_column = terms.columns[side, low] if low < middle else kept
        high_column = terms.columns[side, high] - kept if high < stop else kept
        take_low = low_column <= high_column
        take_high = high_column <= low_column
        total = terms.values[side, low] * take_low + terms.values[side, min(high, stop - 1)] * take_high
        terms.values[1 - side, place] = total
        terms.columns[1 - side, place] = min(low_column, high_column)
        low += take_low
        high += take_high
        place += 1
    return place


@kernel
def _normalise(row: int, /, rows: SparseRows, spare: int, terms: Terms, out: SparseRows) -> None:
    """One row, which gets one more entry for its spare axis."""
    start = rows.starts[row]
    stop = rows.starts[row + 1]
    largest = 0.0
    for entry in range(start, stop):
        largest = max(largest, absolute(rows.values[entry]))
    for entry in range(start, stop):
        share = rows.values[entry] / largest if largest > 0.0 else 0.0
        terms.values[0, entry] = share * share
        terms.columns[0, entry] = rows.columns[entry]
    side = 0
    last = stop
    width = rows.n_features
    while width > 1 and last - start > 1:
        width -= width // 2
        last = _fold(terms, side, start, last, width)
        side = 1 - side
    length = sqrt(terms.values[side, start]) if largest > 0.0 else 1.0
    for entry in range(start, stop):
        out.values[row + entry] = rows.values[entry] / largest / length if largest > 0.0 else 0.0
        out.columns[row + entry] = rows.columns[entry]
    out.values[row + stop] = 0.0 if largest > 0.0 else 1.0
    out.columns[row + stop] = rows.n_features + spare


def _sparse_directions(rows: SparseRows, spare: int) -> SparseRows:
    xp = namespace(rows.starts)
    if not xp.compiled:
        return SparseRows.of(directions(rows.dense(), spare))
    n = rows.n_rows
    entries = rows.values.shape[0]
    terms = Terms(xp.empty((2, entries), dtype=xp.float64), xp.empty((2, entries), dtype=xp.int64))
    values, columns = (xp.empty(entries + n, dtype=dtype) for dtype in (xp.float64, xp.int64))
    out = SparseRows(values, columns, rows.starts + xp.arange(n + 1), rows.n_features + 2)
    _normalise[n](rows, spare, terms, out, steps=4 * rows.n_features.bit_length() * (1 + entries / n))
    return out
