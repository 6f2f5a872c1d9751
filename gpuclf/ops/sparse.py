"""A sparse matrix as plain arrays, which kernels can read, fitted records can hold, and `move` can carry."""

from typing import Any, NamedTuple

from numpy import absolute

from gpuclf.backend import Array, helper, kernel, namespace
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_sync
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.scatter import repeat_numbers, scatter_sum
from gpuclf.ops.segments import lay_end_to_end


class SparseRows(NamedTuple):
    """Compressed sparse rows. Row i has the entries from ``starts[i]`` to ``starts[i + 1]``, in rising columns."""

    values: Array  # [entries] float64
    columns: Array  # [entries] int64
    starts: Array  # [rows + 1] int64
    n_features: int

    @classmethod
    def of(cls, matrix: Any) -> "SparseRows":
        """From a CSR matrix in canonical form, or from a dense ``[rows, d]``."""
        xp = namespace(matrix)
        if is_sparse(matrix):
            values, columns, starts = matrix.data, matrix.indices, matrix.indptr
        else:
            rows, columns = xp.nonzero(matrix)
            values = xp.take(xp.reshape(matrix, (-1,)), rows * matrix.shape[1] + columns)
            starts = xp.searchsorted(rows, xp.arange(matrix.shape[0] + 1))
        columns, starts = (xp.astype(numbers, xp.int64, copy=False) for numbers in (columns, starts))
        return cls(xp.astype(values, xp.float64, copy=False), columns, starts, int(matrix.shape[1]))

    @property
    def n_rows(self) -> int:
        return self.starts.shape[0] - 1

    def lengths(self) -> Array:
        """``[rows]``: the number of entries in each row."""
        return self.starts[1:] - self.starts[:-1]

    def entry_rows(self) -> Array:
        """``[entries]``: the row of each entry."""
        return repeat_numbers(self.lengths(), self.values.shape[0], namespace(self.starts).int64)

    def take(self, rows: Array) -> "SparseRows":
        """The rows with these numbers, in that order."""
        xp = namespace(rows)
        first = xp.take(self.starts, rows)
        lengths = xp.take(self.starts, rows + 1) - first
        _, entries, _ = lay_end_to_end(first, lengths)
        starts = xp.cumulative_sum(lengths, include_initial=True)
        return SparseRows(xp.take(self.values, entries), xp.take(self.columns, entries), starts, self.n_features)

    def transposed(self) -> "SparseRows":
        """The inverted index: for each feature, the rows that have it."""
        xp = namespace(self.starts)
        count = self.values.shape[0]
        bits = count.bit_length()  # sorting distinct keys is far quicker than a stable argsort
        order = xp.sort((self.columns << bits) | xp.arange(count), stable=False) & (2**bits - 1)
        starts = xp.cumulative_sum(scatter_sum(self.columns, None, self.n_features), include_initial=True)
        return SparseRows(xp.take(self.values, order), xp.take(self.entry_rows(), order), starts, self.n_rows)

    def dense(self) -> Array:
        """``[rows, d]``."""
        cells = self.entry_rows() * self.n_features + self.columns
        table = scatter_sum(cells, self.values, self.n_rows * self.n_features)
        return namespace(table).reshape(table, (self.n_rows, self.n_features))

    def squared_lengths(self) -> Array:
        """``[rows]``: each row's product with itself, to the bit as `sparse_products` gives it."""
        xp = namespace(self.starts)
        if not xp.compiled:
            return scatter_sum(self.entry_rows(), self.values * self.values, self.n_rows)
        out = xp.empty(self.n_rows, dtype=xp.float64)
        _sum_squares[self.n_rows](self, out, steps=1 + self.values.shape[0] / max(self.n_rows, 1))
        return out


@kernel
def _sum_squares(row: int, /, matrix: SparseRows, out: Array) -> None:
    total = 0.0
    for entry in range(matrix.starts[row], matrix.starts[row + 1]):
        total += matrix.values[entry] * matrix.values[entry]
    out[row] = total


@kernel
def _add_products(row: int, /, left: SparseRows, right: SparseRows, out: Array) -> None:
    """One item is one row of the result. Each of the left row's entries adds a multiple of a row of the right."""
    for entry in range(left.starts[row], left.starts[row + 1]):
        feature = left.columns[entry]
        value = left.values[entry]
        for other in range(right.starts[feature] + lane(), right.starts[feature + 1], lanes()):
            out[row, right.columns[other]] += value * right.values[other]
        team_sync()


def sparse_products(left: SparseRows, right: SparseRows) -> Array:
    """``left @ right`` as a dense table. Its terms are added in order of feature, so all devices give the same bits.

    For the inner products of two sets of rows, ``right`` is the second set `SparseRows.transposed`.
    """
    xp = namespace(left.starts)
    if not xp.compiled:
        return left.dense() @ right.dense()
    out = xp.zeros((left.n_rows, right.n_features), dtype=xp.float64)
    _add_products[left.n_rows](left, right, out, steps=1 + right.values.shape[0] / 16, lanes=WARP)
    return out


@helper
def _size(gap: float, squared: bool) -> float:
    return gap * gap if squared else absolute(gap)


@helper
def sum_of_gaps(left: SparseRows, left_row: int, right: SparseRows, right_row: int, squared: bool) -> float:
    """The squared Euclidean distance of two rows, or else their Manhattan distance.

    It merges their entries in order of feature, and so has the same bits as a loop over dense rows.
    """
    ours = left.starts[left_row]
    theirs = right.starts[right_row]
    our_end = left.starts[left_row + 1]
    their_end = right.starts[right_row + 1]
    total = 0.0
    while ours < our_end and theirs < their_end:
        take_ours = left.columns[ours] <= right.columns[theirs]
        take_theirs = right.columns[theirs] <= left.columns[ours]
        total += _size(left.values[ours] * take_ours - right.values[theirs] * take_theirs, squared)
        ours += take_ours
        theirs += take_theirs
    for entry in range(ours, our_end):
        total += _size(left.values[entry], squared)
    for entry in range(theirs, their_end):
        total += _size(right.values[entry], squared)
    return total
