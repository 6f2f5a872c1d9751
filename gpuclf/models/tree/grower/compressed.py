"""Columns that leave out their common value: the zero of a sparse column, or what most rows of a dense one have.

The other values are *listed*, in ascending order with missing ones last, and the common value takes one place among
them. Here a value's rank is the first place that has it. So this column, whose common value is 0, is held as::

    column   0  5  0 -2  0  5
    values  -2  0  5  5
    entries 0:3 1:_ 2:1 2:5    (rank:row)

A node finds its listed samples in one of two ways: it filters the entries, or it looks up the rank of each of its rows.
"""

from math import inf, nan
from typing import Any, NamedTuple, Self

from numpy import int64

from gpuclf.backend import Array, helper, kernel, move, namespace, spans
from gpuclf.models.tree.grower.marks import Marks
from gpuclf.models.tree.grower.own_categories import OwnCategories
from gpuclf.models.tree.grower.sorting import first_of_equals, order_columns
from gpuclf.models.tree.grower.words import high_half, low_half, pair, rank_of
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.scatter import put, repeat_numbers, scatter_sum
from gpuclf.ops.sparse import SparseRows

_GPU_SPAN = 16
_CELLS_FOR_A_PLACE = 16  # up to which a sparse X gets a table of all its ranks


class CompressedColumns(NamedTuple):
    """C columns, end to end. Column c has the places from ``starts[c]`` to ``stops[c]``."""

    column_of: Array  # [D, d] each feature's column
    starts: Array  # [C]
    stops: Array  # [C]
    entries: Array  # [places]
    values: Array  # [places] float64, with NaN for missing
    common: Array  # [C] the rank of the common value
    # For looking up rows, there is one of these two.
    ranks: Array | None  # [C, n] int32, unless X is very sparse
    by_row: Array | None  # [places] each column's pairs of a row and its rank, ascending. The common value's row is n
    longest: int  # the most places of a column
    has_missing: bool
    marks: Marks

    @classmethod
    def of(cls, X: Any) -> Self:
        """From ``X[D, n, d]``, or from a CSR matrix."""
        return cls._of_sparse(SparseRows.of(X), Marks.of(X)) if is_sparse(X) else cls._of_dense(X)

    @classmethod
    def _of_dense(cls, X: Array) -> Self:
        xp = namespace(X)
        sets, rows, features = X.shape
        count = sets * features
        columns = cls(
            column_of=xp.reshape(xp.arange(count, dtype=xp.int64), (sets, features)),
            starts=xp.arange(count, dtype=xp.int64) * rows,
            stops=xp.empty(count, dtype=xp.int64),
            entries=xp.empty(count * rows, dtype=xp.int64),
            values=xp.empty(count * rows, dtype=xp.float64),
            common=xp.empty(count, dtype=xp.int64),
            ranks=xp.empty((count, rows), dtype=xp.int32),
            by_row=None,
            longest=rows,
            has_missing=bool(xp.any(xp.isnan(X))),
            marks=Marks.of(X),
        )

        def compress(block: slice, values: Array, order: Array) -> None:
            places = spans(xp, rows, cpu=rows, gpu=_GPU_SPAN)
            _compress[order.shape[0], places](block.start, xp.astype(values, xp.float64, copy=False), order, columns)

        order_columns(X, columns.has_missing, compress, columns.marks.are_flags(features))
        return columns

    @classmethod
    def _of_sparse(cls, matrix: SparseRows, marks: Marks) -> Self:
        xp = namespace(matrix.starts)
        features = xp.arange(matrix.n_features, dtype=xp.int64)
        (listed,) = xp.nonzero(matrix.values != 0)
        is_missing = xp.isnan(matrix.values)
        # Each column gets one zero, in a row after all the others.
        values = xp.concat([xp.where(is_missing, inf, matrix.values)[listed], xp.zeros(features.shape)])
        rows = xp.concat([matrix.entry_rows()[listed], xp.full_like(features, matrix.n_rows)])
        columns = xp.concat([matrix.columns[listed], features])
        lengths = scatter_sum(columns, None, matrix.n_features)
        starts = xp.cumulative_sum(lengths, include_initial=True)
        places = xp.arange(values.shape[0], dtype=xp.int64)

        by_value = xp.argsort(values, stable=False)
        order = by_value[low_half(xp.sort(pair(columns[by_value], places), stable=False))]
        values = values[order]
        first = starts[repeat_numbers(lengths, places.shape[0], xp.int64)]
        ranks = xp.maximum(first_of_equals(values) - first, 0)
        in_rows = put(ranks, order, ranks)  # in the order of the rows
        common = in_rows[listed.shape[0] :]
        table = by_row = None
        if matrix.n_rows * matrix.n_features <= _CELLS_FOR_A_PLACE * places.shape[0]:
            table = xp.repeat(xp.astype(common, xp.int32)[:, None], matrix.n_rows, axis=1)
            table[columns[: listed.shape[0]], rows[: listed.shape[0]]] = in_rows[: listed.shape[0]]
        else:
            by_row = pair(rows, in_rows)[low_half(xp.sort(pair(columns, places), stable=False))]
        return cls(
            column_of=features[None, :],
            starts=starts[:-1],
            stops=starts[1:],
            entries=pair(ranks, rows[order] % matrix.n_rows),
            values=xp.where(xp.isinf(values), nan, values),
            common=common,
            ranks=table,
            by_row=by_row,
            longest=int(xp.max(lengths)),
            has_missing=bool(xp.any(is_missing)),
            marks=marks,
        )

    def for_trees(self, data_set: Array, own: OwnCategories) -> Self:
        """The columns of T trees, with one more for each tree and categorical feature, whose runs are in its order."""
        assert self.ranks is not None
        xp = namespace(data_set)
        width = own.positions.shape[2]
        shared = xp.take(self.column_of, data_set, axis=0)
        source = xp.reshape(xp.take(shared, move(own.features, xp), axis=1), (-1,))
        positions = xp.reshape(own.positions, (-1, width))
        common = self.values[self.starts[source] + self.common[source]]
        common = xp.astype(xp.where(xp.isnan(common), width - 1, common), xp.int64)[:, None]
        sizes = xp.reshape(xp.take(own.sizes, data_set, axis=0), (-1, width))
        sizes = xp.where(xp.arange(width, dtype=xp.int64) == common, 1, sizes)
        order = xp.argsort(positions, axis=1)
        in_order = xp.take_along_axis(sizes, order, axis=1)
        ranks = xp.take_along_axis(xp.cumulative_sum(in_order, axis=1) - in_order, xp.argsort(order, axis=1), axis=1)
        common = xp.take_along_axis(ranks, common, axis=1)

        lengths = xp.sum(sizes, axis=1)
        ends = self.entries.shape[0] + xp.cumulative_sum(lengths)
        room = xp.broadcast_to(xp.zeros(1, dtype=xp.int32), (int(ends[-1]) - self.entries.shape[0],))
        every_row = xp.broadcast_to(xp.astype(common, xp.int32), (source.shape[0], self.ranks.shape[1]))
        columns = self._replace(
            column_of=own.replace_in(shared, self.common.shape[0] + xp.arange(source.shape[0], dtype=xp.int64)),
            starts=xp.concat([self.starts, ends - lengths]),
            stops=xp.concat([self.stops, ends]),
            entries=xp.concat([self.entries, room]),
            values=xp.concat([self.values, room]),
            common=xp.concat([self.common, common[:, 0]]),
            ranks=xp.concat([self.ranks, every_row]),
            marks=self.marks.for_trees(data_set, own.features),
        )
        _move_runs[source.shape[0], spans(xp, self.longest, cpu=self.longest)](source, ranks, positions, columns)
        return columns

    def features_with_missing(self) -> Array:
        xp = namespace(self.values)
        return xp.any(xp.isnan(self.values[self.stops - 1])[self.column_of], axis=0)


@kernel
def _compress(line: int, span: range, /, before: int, values: Array, order: Array, columns: CompressedColumns) -> None:
    """One item is a span of the ascending ``order`` of one column of ``values``, in which infinity is missing.

    The common value is the median, which a value of most rows is sure to be; or the least, if that has as many rows.
    """
    column = before + line
    start = columns.starts[column]
    rows = order.shape[1]
    median = values[line, order[line, rows // 2]]
    common = _count_below(values, order, line, median, False)
    after = _count_below(values, order, line, median, True)
    least = _count_below(values, order, line, values[line, order[line, 0]], True)
    if median == inf or least >= after - common:
        common = 0
        after = least
    left_out = after - common - 1
    if span.start == 0:
        columns.common[column] = common
        columns.stops[column] = start + rows - left_out
    previous = values[line, order[line, span.start]]
    first = _count_below(values, order, line, previous, False)  # of the values that equal the previous one
    for place in span:
        row = order[line, place]
        value = values[line, row]
        first = first if value == previous else place
        previous = value
        shift = left_out if place >= after else 0
        if columns.ranks is not None:
            columns.ranks[column, row] = first - shift
        if place <= common or place >= after:
            columns.entries[start + place - shift] = pair(first - shift, row)
            columns.values[start + place - shift] = value if value < inf else nan


@helper
def _count_below(values: Array, order: Array, line: int, value: float, with_ties: bool) -> Any:
    low = 0
    high = order.shape[1]
    while low < high:
        middle = (low + high) >> 1
        other = values[line, order[line, middle]]
        if other < value or (with_ties and other == value):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _move_runs(
    own: int, places: range, /, source: Array, ranks: Array, positions: Array, columns: CompressedColumns
) -> None:
    """One item copies a span of a ``source`` column to one of the last columns, whose slots have these ``ranks``."""
    column = columns.common.shape[0] - source.shape[0] + own
    start = columns.starts[column]
    origin = columns.starts[source[own]]
    for place in range(places.start, min(places.stop, columns.stops[column] - start)):
        entry = columns.entries[origin + place]
        code = columns.values[origin + rank_of(entry)]
        slot = int64(code) if code == code else int64(ranks.shape[1] - 1)
        rank = ranks[own, slot]
        target = start + rank + place - rank_of(entry)
        columns.entries[target] = pair(rank, low_half(entry))
        columns.values[target] = positions[own, slot]
        if columns.ranks is not None:
            columns.ranks[column, low_half(entry)] = rank


@helper
def rank_at(columns: CompressedColumns, column: int, row: int) -> Any:
    if columns.ranks is not None:
        rank = int64(columns.ranks[column, row])
    if columns.by_row is not None:
        place = columns.starts[column]
        count = columns.stops[column] - place
        while count > 1:  # bisection, with no branch to mispredict
            half = count >> 1
            place += half if high_half(columns.by_row[place + half - 1]) < row else 0
            count -= half
        found = columns.by_row[place]
        rank = low_half(found) if high_half(found) == row else columns.common[column]
    return rank


@helper
def count_at_most(columns: CompressedColumns, column: int, value: float) -> Any:
    """How many of a column's places have at most this value. Missing ones do not."""
    place = columns.starts[column]
    count = columns.stops[column] - place
    while count > 1:
        half = count >> 1
        place += half if columns.values[place + half - 1] <= value else 0
        count -= half
    return place + int64(columns.values[place] <= value) - columns.starts[column]


@helper
def value_of_rank(columns: CompressedColumns, column: int, rank: int) -> Any:
    return columns.values[columns.starts[column] + rank]
