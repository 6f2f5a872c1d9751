"""The features of D data sets, prepared once for all their trees. A tree that orders categories has its own.

A value's *rank* is the number of smaller values in its column, or `MISSING_RANK`.
"""

from typing import NamedTuple, Self, TypeAlias

from gpuclf.backend import Array, kernel, namespace, spans
from gpuclf.models.tree.grower.compressed import CompressedColumns
from gpuclf.models.tree.grower.marks import Marks
from gpuclf.models.tree.grower.own_categories import OwnCategories
from gpuclf.models.tree.grower.sorting import SortedBlock, sort_columns
from gpuclf.models.tree.grower.words import MISSING_RANK, pair, rank_of, row_of
from gpuclf.ops.scatter import put

_CPU_ROWS = 1 << 14
_NARROW = 2.0**100  # well within the range of float32


class SortedColumns(NamedTuple):
    """Each column in ascending order."""

    values: Array  # [D, d, n] with infinity for missing, so that a rank is the place of its value
    entries: Array  # [D, d, n] each value's rank and row
    other_ranks: Array | None  # [D, 2, n] int32: each entry's rank in the other feature, if there are two and no gaps
    has_missing: bool

    @classmethod
    def of(cls, X: Array) -> Self:
        """From ``X[D, n, d]``."""
        blocks, has_missing = sort_columns(X, lambda block: (block.values, pair(_ranks(block), block.rows)))
        values, entries = zip(*blocks, strict=True)
        joined = _joined(entries, X)
        return cls(_joined(values, X), joined, _other_ranks(joined, has_missing), has_missing)

    def for_trees(self, data_set: Array, own: OwnCategories) -> Self:
        """The columns of T trees: those of their ``data_set[T]``, but for their own categorical ones."""
        xp = namespace(data_set)
        ordered = self.of(_as_rows(own, data_set, self.values))
        values = own.replace_in(xp.take(self.values, data_set, axis=0), ordered.values)
        entries = own.replace_in(xp.take(self.entries, data_set, axis=0), ordered.entries)
        return self._replace(values=values, entries=entries, other_ranks=_other_ranks(entries, self.has_missing))

    def features_with_missing(self) -> Array:
        xp = namespace(self.values)
        return ~xp.all(xp.isfinite(self.values), axis=(0, 2))


class RankedColumns(NamedTuple):
    """The rows as they were given, with their ranks."""

    X: Array  # [D, n, d]
    ranks: Array  # [D, d, n] int32
    has_missing: bool

    @classmethod
    def of(cls, X: Array) -> Self:
        """From ``X[D, n, d]``."""
        xp = namespace(X)

        def ranks_by_row(block: SortedBlock) -> Array:
            ranks = xp.astype(xp.reshape(_ranks(block), (-1,)), xp.int32)
            return xp.reshape(put(ranks, block.sources, ranks), block.ranks.shape)

        blocks, has_missing = sort_columns(X, ranks_by_row)
        return cls(xp.contiguous(X), _joined(tuple(blocks), X), has_missing)

    def for_trees(self, data_set: Array, own: OwnCategories) -> Self:
        """As in `SortedColumns`."""
        xp = namespace(data_set)
        ordered = self.of(_as_rows(own, data_set, self.X))
        return self._replace(
            X=own.replace_in(xp.take(self.X, data_set, axis=0), ordered.X, axis=2),
            ranks=own.replace_in(xp.take(self.ranks, data_set, axis=0), ordered.ranks),
        )

    def features_with_missing(self) -> Array:
        xp = namespace(self.X)
        return xp.any(xp.isnan(self.X), axis=(0, 1))


class PlainColumns(NamedTuple):
    """The values alone, for a splitter that needs no order. A row's is at ``first[data_set, feature] + row * step``."""

    values: Array  # [1, all], which is the shape that `prefetch` takes
    first: Array  # [D, d]
    step: int
    has_missing: bool
    marks: Marks

    @classmethod
    def of(cls, X: Array) -> Self:
        """From ``X[D, n, d]``, with each column's values side by side."""
        xp = namespace(X)
        sets, rows, features = X.shape
        values = xp.reshape(xp.contiguous(xp.permute_dims(X, (0, 2, 1))), (1, -1))
        is_missing = xp.isnan(values)
        narrow = xp.astype(xp.clip(values, -_NARROW, _NARROW), xp.float32, copy=False)
        if bool(xp.all((narrow == values) | is_missing)):  # as counts and codes are; twice as many then fit in a cache
            values = narrow
        first = xp.reshape(xp.arange(sets * features, dtype=xp.int64) * rows, (sets, features))
        return cls(values, first, 1, bool(xp.any(is_missing)), Marks.of(X))

    @classmethod
    def view_of(cls, columns: RankedColumns) -> Self:
        xp = namespace(columns.X)
        sets, rows, features = columns.X.shape
        first = xp.arange(sets, dtype=xp.int64)[:, None] * (rows * features) + xp.arange(features, dtype=xp.int64)
        return cls(xp.reshape(columns.X, (1, -1)), first, features, columns.has_missing, Marks.none(xp))

    def for_trees(self, data_set: Array, own: OwnCategories) -> Self:
        """As in `SortedColumns`. The numeric ones stay shared."""
        xp = namespace(data_set)
        values = xp.reshape(xp.astype(own.values(data_set), self.values.dtype, copy=False), (1, -1))
        first = self.values.shape[1] + xp.arange(0, values.shape[1], own.slots.shape[2], dtype=xp.int64)
        return self._replace(
            values=xp.concat([self.values, values], axis=1),
            first=own.replace_in(xp.take(self.first, data_set, axis=0), first),
            marks=self.marks.for_trees(data_set, own.features),
        )

    def features_with_missing(self) -> Array:
        xp = namespace(self.values)
        return xp.any(xp.reshape(xp.isnan(self.values), (*self.first.shape, -1)), axis=(0, 2))


Columns: TypeAlias = SortedColumns | RankedColumns | PlainColumns | CompressedColumns


def _ranks(block: SortedBlock) -> Array:
    xp = namespace(block.ranks)
    return xp.where(xp.isinf(block.values), MISSING_RANK, block.ranks) if block.has_missing else block.ranks


def _other_ranks(entries: Array, has_missing: bool) -> Array | None:
    xp = namespace(entries)
    sets, features, rows = entries.shape
    if features != 2 or has_missing or not xp.compiled:
        return None
    grid = (sets, features, spans(xp, rows, cpu=_CPU_ROWS))
    by_row, other_ranks = (xp.empty(entries.shape, dtype=xp.int32) for _ in range(2))
    _rank_rows[grid](entries, by_row)
    _read_other_ranks[grid](entries, by_row, other_ranks)
    return other_ranks


@kernel
def _rank_rows(data_set: int, feature: int, places: range, /, entries: Array, by_row: Array) -> None:
    """One item is a span of one column's entries."""
    for place in places:
        entry = entries[data_set, feature, place]
        by_row[data_set, feature, row_of(entry)] = rank_of(entry)


@kernel
def _read_other_ranks(data_set: int, feature: int, places: range, /, entries: Array, by_row: Array, out: Array) -> None:
    """One item is a span of one column's entries."""
    for place in places:
        out[data_set, feature, place] = by_row[data_set, 1 - feature, row_of(entries[data_set, feature, place])]


def _joined(blocks: tuple[Array, ...], X: Array) -> Array:
    """``[D, d, n]``."""
    xp = namespace(X)
    sets, rows, features = X.shape
    return xp.reshape(xp.concat(blocks), (sets, features, rows))


def _as_rows(own: OwnCategories, data_set: Array, like: Array) -> Array:
    """``[T, n, c]``."""
    xp = namespace(data_set)
    return xp.permute_dims(xp.astype(own.values(data_set), like.dtype, copy=False), (0, 2, 1))
