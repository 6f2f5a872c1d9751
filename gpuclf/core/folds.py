"""Stratified folds and holdouts, drawn on the device for many data sets at once.

A sweep divides unweighted data sets with `stratified_folds` or `holdout`. A model that validates inside its own fit
divides each member's present rows with `member_folds`, `ordered_member_folds` or `member_holdout`::

    folds = member_folds(batch, 5)
    fitted = inner_path(path).fit(folds.training(batch))
    scores = folds.out_of_fold(fitted, batch, fitted.scores)  # [D, M, P, K, n]
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpuclf.backend import Array, is_array, namespace
from gpuclf.core.batch import Batch, Fitted
from gpuclf.core.blocks import as_queries, score_in_blocks
from gpuclf.ops.classwise import one_hot
from gpuclf.ops.random import bits
from gpuclf.ops.scatter import put

_SHUFFLE_BITS = 44  # the other 19 of a sort key hold the class
_FOLD_STREAM = 1 << 42  # above the counters that trees and bags use with the same seed
_LAST_KEY = 2**63 - 1


class Queries(NamedTuple):
    """The rows on which members are scored."""

    X: Array  # [D, M|1, q, d], or one CSR matrix [q, d]
    y: Array  # [D|1, M|1, q]
    weights: Array | None  # [D|1, M|1, q], with 0 for padding, which repeats the member's own rows
    places: Array | None = None  # [1, M, q] each member's rows of a CSR matrix, which holds those of all members


def gather_rows(table: Array, rows: Array) -> Array:
    """``[D, M, q, ...]``: the ``rows[D, M, q]`` of each data set of ``table[D, n, ...]``."""
    xp, (sets, count, *rest) = namespace(table), table.shape
    flat = xp.reshape(rows + xp.arange(0, sets * count, count)[:, None, None], (-1,))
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
    flat = xp.reshape(order + xp.arange(0, sets * count, count)[:, None], (-1,))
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


@dataclass(frozen=True)
class MemberFolds:
    """F disjoint sets of validation rows among each member's present rows.

    They depend only on the member's seed and on those rows, so a member is divided exactly as its single fit is.
    """

    fold_of: Array  # [D, M, n] the fold that holds each row out; -1 if none does, as for an absent row
    count: int  # F

    def _held(self) -> Array:
        """``[D, M, F, n]`` booleans."""
        return self.fold_of[:, :, None, :] == namespace(self.fold_of).arange(self.count)[:, None]

    def _weights(self, batch: Batch, kept: Array) -> Array:
        weights = batch.xp.where(kept, batch.row_weights()[:, :, None, :], 0.0)
        return batch.xp.reshape(weights, (batch.n_sets, -1, batch.n_rows))

    def training(self, batch: Batch) -> Batch:
        """The batch with M·F members. Member ``m * F + f`` is member m, with its seed and weights, less fold f."""

        def for_each_fold(table: Array) -> Array:
            return table if table.shape[1] == 1 else batch.xp.repeat(table, self.count, axis=1)

        weights = self._weights(batch, ~self._held())
        return replace(batch, y=for_each_fold(batch.y), weights=weights, seeds=for_each_fold(batch.seeds))

    def validation_weights(self, batch: Batch) -> Array:
        """``[D, M·F, n]``: for each member of `training`, the weights of the rows that it leaves out, and else 0."""
        return self._weights(batch, self._held())

    def out_of_fold(self, fitted: Fitted, batch: Batch, answer: Callable[[Array], Array]) -> Array:
        """``[D, M, ..., n]``: each row's answer from the fit that left it out, or 0 if none did.

        ``fitted`` is a fit of `training`, and ``answer(queries)`` gives its ``[D, M·F, ..., q]``.
        """
        xp, held = batch.xp, self._held()

        def own_fold(queries: Array, rows: slice) -> Array:
            table = answer(queries)
            table = xp.reshape(table, (*held.shape[:3], *table.shape[2:]))
            chosen = xp.reshape(held[..., rows], (*held.shape[:3], *[1] * (table.ndim - 4), -1))
            return xp.sum(xp.where(chosen, table, 0), axis=2)  # all terms but one are 0, so the sum is exact

        return xp.concat(score_in_blocks(fitted, as_queries(batch.X), batch.n_classes, own_fold), axis=-1)


def _member_places(batch: Batch) -> tuple[Array, Array]:
    """``[D, M, n]``: whether a row is present, and its place when those are shuffled and lined up by class."""
    xp, present = batch.xp, batch.row_weights() > 0
    rank = xp.cumulative_sum(xp.astype(present, xp.int64), axis=2)  # absent rows must not move the draws
    keys = bits(bits(batch.seeds, _FOLD_STREAM)[:, :, None], rank) >> (63 - _SHUFFLE_BITS)
    if batch.classes is not None:
        keys = (batch.y << _SHUFFLE_BITS) | keys
    order = xp.argsort(xp.where(present, keys, _LAST_KEY), axis=2, stable=True)
    return present, xp.argsort(order, axis=2)


def member_folds(batch: Batch, count: int) -> MemberFolds:
    """Folds of each member's present rows, stratified if there are classes. Rows are counted, whatever their weights.

    Sizes differ by at most 1, in each class too. A member with fewer rows than folds has some empty folds.
    """
    if count < 2:
        raise ValueError(f"The number of folds must be at least 2; got {count}.")
    present, place = _member_places(batch)
    return MemberFolds(batch.xp.where(present, place % count, -1), count)


def ordered_member_folds(batch: Batch, count: int) -> MemberFolds:
    """Stratified folds that are not shuffled: those of scikit-learn's ``StratifiedKFold`` on a member's present rows.

    The classes are lined up in the order in which they first appear, and the places are dealt to the folds in turn.
    That says how many rows of a class each fold gets. The first fold takes the class's first rows, and so on.
    """
    xp, present = batch.xp, batch.row_weights() > 0
    y = xp.broadcast_to(batch.y, present.shape)
    of_class = xp.astype(one_hot(y, batch.n_classes) & present[:, :, None, :], xp.int64)  # [D, M, K, n]
    seen = xp.cumulative_sum(of_class, axis=3)
    sizes, first_row = seen[..., -1], xp.argmax(of_class, axis=3)
    starts = xp.sum(xp.where(first_row[..., None, :] < first_row[..., None], sizes[..., None, :], 0), axis=3)
    folds = xp.arange(1, count + 1)[:, None]

    def dealt(places: Array) -> Array:
        """``[D, M, F, K]``: how many of the first ``places[D, M, K]`` go to each fold and to those before it."""
        return (places // count)[:, :, None, :] * folds + xp.minimum((places % count)[:, :, None, :], folds)

    own_class = xp.broadcast_to(y[:, :, None, :], (*y.shape[:2], count, y.shape[2]))
    ends = xp.take_along_axis(dealt(starts + sizes) - dealt(starts), own_class, axis=3)
    rank = xp.take_along_axis(seen, y[:, :, None, :], axis=2)  # from 1
    return MemberFolds(xp.where(present, xp.count_nonzero(ends < rank, axis=2), -1), count)


def member_holdout(batch: Batch, fraction: float) -> MemberFolds:
    """One such fold with that fraction of each member's present rows, rounded up but never all of them."""
    if not 0 < fraction < 1:
        raise ValueError(f"The fraction of rows to hold out must lie between 0 and 1; got {fraction}.")
    xp, (present, place) = batch.xp, _member_places(batch)
    rows = xp.maximum(xp.count_nonzero(present, axis=2, keepdims=True), 1)
    wanted = xp.ceil(float(fraction) * xp.astype(rows, xp.float64) - 1e-9)  # 0.07 * 100 is a little over 7
    held = xp.minimum(xp.astype(wanted, xp.int64), rows - 1)

    def held_before(place: Array) -> Array:
        """The held rows are evenly spaced, at the places ``(2j + 1) * rows // (2 * held)``."""
        return (2 * held * place + rows - 1) // (2 * rows)

    is_held = present & (held_before(place + 1) > held_before(place))
    return MemberFolds(xp.astype(is_held, xp.int64) - 1, 1)


def rows_with_weight(weights: Array) -> tuple[Array, Array]:
    """``[D, M, q]`` each: the rows that have weight in ``weights[D, M, n]``, and their weights.

    A member with fewer rows than another repeats its first, with weight 0.
    """
    xp = namespace(weights)
    most = max(int(xp.max(xp.count_nonzero(weights, axis=2))), 1)
    rows = xp.argsort(xp.astype(weights == 0, xp.int8), axis=2, stable=True)[..., :most]
    weights = xp.take_along_axis(weights, rows, axis=2)
    return xp.where(weights > 0, rows, rows[..., :1]), weights


def own_rows(table: Array, rows: Array) -> Array:
    """``[D, M, ..., q]``: each member's ``rows[D, M, q]`` of its answers ``table[D, M, ..., n]``."""
    xp = namespace(table)
    rows = xp.reshape(rows, (*rows.shape[:2], *[1] * (table.ndim - 3), -1))
    return xp.take_along_axis(table, xp.broadcast_to(rows, (*table.shape[:-1], rows.shape[-1])), axis=table.ndim - 1)


def answers_at(fitted: Fitted, batch: Batch, rows: Array, answer: Callable[[Array], Array]) -> Array:
    """``[D, M, ..., q]``: ``answer(queries)`` for each member of a fit, on its own ``rows[D, M, q]`` of the batch."""
    dense = is_array(batch.X)  # otherwise all members must be asked about the same rows
    queries = gather_rows(batch.X, rows) if dense else batch.X
    table = batch.xp.concat(score_in_blocks(fitted, queries, batch.n_classes, lambda X, _: answer(X)), axis=-1)
    return table if dense else own_rows(table, rows)
