"""Rows whose measures do not come from dense features. The solver's *point* for such a row is just its number.

Both classes give ``[G, a, b]`` measures for the numbers ``left[G, a]`` and ``right[G, b]``.
"""

from typing import NamedTuple

from gpuclf.backend import Array, Namespace, kernel, namespace, spans
from gpuclf.models.svm.solver.distances import CANCELLED, squared_distances
from gpuclf.ops.sparse import SparseRows, sparse_products, sum_of_gaps


def numbered_points(xp: Namespace, sets: int, rows: int) -> Array:
    """``[sets, rows, 1]``."""
    return xp.reshape(xp.arange(sets * rows, dtype=xp.float64), (sets, rows, 1))


class MeasureTable(NamedTuple):
    """Measures that are known already: a user's precomputed kernel, or those that many groups share."""

    values: Array  # [D·n, n]

    def measure(self, left: Array, right: Array) -> Array:
        xp = namespace(left)
        right = right % self.values.shape[1]
        if not xp.compiled:
            return self.values[left[:, :, None], right[:, None, :]]
        out = xp.empty((*left.shape, right.shape[1]), dtype=xp.float64)
        _look_up[(*left.shape, spans(xp, right.shape[1], cpu=4096))](self.values, left, right, out)
        return out


@kernel
def _look_up(group: int, row: int, columns: range, /, table: Array, left: Array, right: Array, out: Array) -> None:
    """One item is one left row against a span of right rows."""
    line = left[group, row]
    for column in columns:
        out[group, row, column] = table[line, right[group, column]]


class SparsePoints(NamedTuple):
    """The left numbers are rows of one sparse matrix, and the right numbers of another, or of the same."""

    left: SparseRows
    right: SparseRows
    radial: bool  # whether the measure is the squared distance, and not the inner product

    @property
    def row_entries(self) -> float:
        """On average, in the fuller of the two."""
        return max(matrix.values.shape[0] / matrix.n_rows for matrix in (self.left, self.right))

    def measure(self, left: Array, right: Array) -> Array:
        xp = namespace(left)
        groups = left.shape[0]
        ones = self.left.take(xp.reshape(left, (-1,)))
        others = self.right.take(xp.reshape(right, (-1,)))
        if not xp.compiled:
            one, other = (xp.reshape(rows.dense(), (groups, -1, rows.n_features)) for rows in (ones, others))
            return squared_distances(one, other) if self.radial else one @ other.mT
        out = xp.reshape(_products_in_groups(ones, others, groups), (*left.shape, right.shape[1]))
        if self.radial:
            grid = (*left.shape, spans(xp, right.shape[1], cpu=1024))
            _products_to_distances[grid](
                _Rows(ones, ones.squared_lengths()), _Rows(others, others.squared_lengths()), out
            )
        return out


def _products_in_groups(left: SparseRows, right: SparseRows, groups: int) -> Array:
    """``[G·a, b]`` inner products. The right rows are indexed by group and feature, with lines only for what occurs."""
    xp = namespace(left.starts)
    a = left.n_rows // groups
    b = right.n_rows // groups
    if right.values.shape[0] == 0:
        return xp.zeros((left.n_rows, b), dtype=xp.float64)
    rows = right.entry_rows()
    keys = rows // b * right.n_features + right.columns
    order = xp.argsort(keys, stable=False)  # each entry of a line adds to another product, so their order is free
    keys = xp.take(keys, order)
    (firsts,) = xp.nonzero(xp.concat([xp.ones(1, dtype=xp.bool), keys[1:] != keys[:-1]]))
    lines = firsts.shape[0]
    ends = xp.full(2, keys.shape[0], dtype=xp.int64)  # a last, empty line is for the keys that the right rows lack
    index = SparseRows(xp.take(right.values, order), xp.take(rows % b, order), xp.concat([firsts, ends]), b)

    known = xp.take(keys, firsts)
    wanted = left.entry_rows() // a * left.n_features + left.columns
    line = xp.minimum(xp.searchsorted(known, wanted), lines - 1)
    line = xp.where(xp.take(known, line) == wanted, line, lines)
    return sparse_products(left._replace(columns=line, n_features=lines + 1), index)


class _Rows(NamedTuple):
    matrix: SparseRows  # of all groups, end to end
    squares: Array  # [G·rows] squared lengths


@kernel
def _products_to_distances(group: int, row: int, columns: range, /, left: _Rows, right: _Rows, out: Array) -> None:
    """One item is one left row against a span of right rows, whose inner products are in ``out``."""
    one = group * out.shape[1] + row
    for column in columns:
        other = group * out.shape[2] + column
        squares = left.squares[one] + right.squares[other]
        total = squares - 2.0 * out[group, row, column]
        if not total >= CANCELLED * squares:
            total = sum_of_gaps(left.matrix, one, right.matrix, other, True)
        out[group, row, column] = total
