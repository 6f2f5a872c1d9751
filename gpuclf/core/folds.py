"""Stratified folds and holdouts, drawn on the device for many data sets at once."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpuclf.backend import Array, namespace
from gpuclf.core.batch import Batch
from gpuclf.ops.random import bits
from gpuclf.ops.scatter import put

_SHUFFLE_BITS = 44  # the other 19 of a sort key hold the class


class Queries(NamedTuple):
    """The rows on which members are scored."""

    X: Array  # [D, M|1, q, d], or one CSR matrix [q, d]
    y: Array  # [D|1, M|1, q]
    weights: Array | None  # [D|1, M|1, q], with 0 for padding


def gather_rows(table: Array, rows: Array) -> Array:
    """``[D, M, q, ...]``: the ``rows[D, M, q]`` of each data set of ``table[D, n, ...]``."""
    xp, (sets, count, *rest) = namespace(table), table.shape
    flat = xp.reshape(rows + xp.arange(sets)[:, None, None] * count, (-1,))
    return xp.reshape(xp.take(xp.reshape(table, (sets * count, *rest)), flat, axis=0), (*rows.shape, *rest))


def take_sets(data: Batch, sets: slice | Array) -> Batch:
    """Some of a batch's data sets."""
    if isinstance(sets, slice) and sets == slice(0, data.n_sets):
        return data  # the same X, so that what was computed once for it is found again

    def take(array: Array) -> Array:
        if array is None or array.shape[0] == 1:
            return array
        return array[sets, ...] if isinstance(sets, slice) else data.xp.take(array, sets, axis=0)

    return replace(data, X=take(data.X), y=take(data.y), weights=take(data.weights), seeds=take(data.seeds))


@dataclass(frozen=True)
class Folds:
    """F disjoint sets of validation rows in each data set."""

    fold_of: Array  # [D, n] the fold that holds each row out, or -1
    rows: Array  # [D, F, q] each fold's rows
    counted: Array | None  # [1, F, q] float64, 0 where a short fold is padded; None if none is

    @property
    def count(self) -> int:
        return self.rows.shape[1]

    def split(self, data: Batch, sets: slice, folds: slice) -> tuple[Batch, Queries]:
        """Some folds of some unweighted data sets ``[D, 1, n]``: as members, and as their validation rows."""
        xp, data, rows = data.xp, take_sets(data, sets), self.rows[sets, folds, :]
        present = self.fold_of[sets, None, :] != xp.arange(folds.start, folds.stop)[:, None]
        counted = None if self.counted is None else self.counted[:, folds, :]
        held = Queries(gather_rows(data.X, rows), gather_rows(data.y[:, 0, :], rows), counted)
        return replace(data, weights=xp.astype(present, xp.float64)), held


def _deal(y: Array, keys: Array, fold_at: Array, places: Array, counted: Array | None) -> Folds:
    """Shuffle the rows within each class, line the classes up, and give place i to the fold ``fold_at[i]``."""
    xp, (sets, count) = namespace(y), y.shape
    shuffle = bits(keys[:, None], xp.arange(count)[None, :]) >> (63 - _SHUFFLE_BITS)
    order = xp.argsort((y << _SHUFFLE_BITS) | shuffle, axis=1)
    flat = xp.reshape(order + xp.arange(sets)[:, None] * count, (-1,))
    fold_of = put(xp.empty(sets * count, dtype=xp.int64), flat, xp.tile(fold_at, (sets,)))
    rows = xp.take(order, xp.reshape(places, (-1,)), axis=1)
    return Folds(xp.reshape(fold_of, y.shape), xp.reshape(rows, (sets, *places.shape)), counted)


def stratified_folds(y: Array, keys: Array, count: int) -> Folds:
    """Folds of ``y[D, n]`` from the streams ``keys[D]``. Their sizes differ by at most 1, in each class too."""
    xp, rows = namespace(y), y.shape[1]
    if not 2 <= count <= rows:
        raise ValueError(f"The number of folds must be between 2 and the number of rows, {rows}; got {count}.")
    places = xp.arange(count)[:, None] + count * xp.arange(-(-rows // count))
    counted = xp.astype(places < rows, xp.float64)[None, ...] if rows % count else None
    return _deal(y, keys, xp.arange(rows) % count, xp.where(places < rows, places, places - count), counted)


def holdout(y: Array, keys: Array, fraction: float) -> Folds:
    """One stratified fold of ``y[D, n]`` with that fraction of the rows, rounded up."""
    xp, rows = namespace(y), y.shape[1]
    held = math.ceil(round(fraction * rows, 9))  # 0.07 * 100 is a little over 7
    if not 0 < held < rows:
        raise ValueError(f"A holdout of {fraction} of {rows} rows leaves no rows to train on or none to validate on.")
    places = (2 * xp.arange(held) + 1) * rows // (2 * held)
    fold_at = put(xp.full(rows, -1, dtype=xp.int64), places, xp.zeros(held, dtype=xp.int64))
    return _deal(y, keys, fold_at, places[None, :], None)
