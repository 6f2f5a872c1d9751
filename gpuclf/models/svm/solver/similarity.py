"""The SVM's kernel function, here called a similarity, since a kernel is a compiled loop.

It has two steps, so that every gamma shares the first: a *measure* of each pair of rows, and a function of that.
"""

from typing import Any, NamedTuple

from numpy import float32, float64

from gpuclf.backend import Array, Spans, helper, kernel, namespace, spans
from gpuclf.backend.kernels.teams import WARP, lane, lanes
from gpuclf.models.svm.solver.distances import squared_distances
from gpuclf.models.svm.solver.numbered import MeasureTable, SparsePoints, numbered_points
from gpuclf.ops.exact_math import pade_exp
from gpuclf.ops.sparse import SparseRows

LINEAR = ("linear", "precomputed")  # the kernels whose decision values are linear in X
_GPU_COLUMNS = 16 * WARP  # of one item, over which its set-up is spread
_LEAST_EXPONENT = -40.0  # the end of the range of `pade_exp`


class Lines(NamedTuple):
    """Rows of similarities to compute."""

    source: Array  # [lines] int64 rows of a table of measures
    gamma: Array  # [lines] float64
    rounded: Array  # [lines] bool: whether radial values are rounded to float32


class Similarity(NamedTuple):
    """``exp(-gamma * |x - z|²)`` if it is radial, and otherwise ``(gamma * x·z + coef0) ** degree``."""

    radial: bool
    degree: int
    coef0: float
    numbered: MeasureTable | SparsePoints | None = None  # what gives the measures, if points are the numbers of rows

    @classmethod
    def named(cls, name: str, degree: int, coef0: float) -> "Similarity":
        """The linear kernel is a polynomial one, whose gamma must be 1. So is a precomputed one."""
        return cls(False, 1, 0.0) if name in LINEAR else cls(name == "rbf", int(degree), float(coef0))

    def of_table(self, measures: Array) -> tuple["Similarity", Array]:
        """The same function of known ``measures[D, n, n]``, and its points ``[D, n, 1]``."""
        xp = namespace(measures)
        sets, rows, _ = measures.shape
        table = MeasureTable(xp.reshape(xp.contiguous(measures), (-1, rows)))
        return self._replace(numbered=table), numbered_points(xp, sets, rows)

    def of_sparse_rows(self, left: SparseRows, right: SparseRows) -> "Similarity":
        """The same function, whose points are `numbered_points`."""
        return self._replace(numbered=SparsePoints(left, right, self.radial))

    def measure(self, left: Array, right: Array) -> Array:
        """``[G, a, b]`` squared distances or inner products, of ``left[G, a, d]`` and ``right[G, b, d]``."""
        if self.numbered is not None:
            xp = namespace(left)
            return self.numbered.measure(xp.astype(left[..., 0], xp.int64), xp.astype(right[..., 0], xp.int64))
        return squared_distances(left, right) if self.radial else left @ right.mT

    def of_measures(self, measures: Array, lines: Lines, dtype: Any) -> Array:
        """``[lines, c]`` from ``measures[..., c]``, whose rows are numbered in order."""
        xp = namespace(measures)
        columns = measures.shape[-1]
        measures = xp.reshape(measures, (-1, columns))
        if xp.compiled:
            out = xp.empty((lines.source.shape[0], columns), dtype=dtype)
            if self.radial:
                grid = (out.shape[0], spans(xp, columns, cpu=4096, gpu=_GPU_COLUMNS))
                _radial_values[grid](measures, lines, out, steps=2, lanes=WARP)
            else:
                grid = (out.shape[0], spans(xp, columns, cpu=4096))
                _polynomial_values[grid](measures, lines, self.degree, self.coef0, self.degree.bit_length(), out)
            return out
        scaled = lines.gamma[:, None] * xp.take(measures, lines.source, axis=0)
        if not self.radial:
            return (scaled + self.coef0) ** self.degree
        values = pade_exp(xp.maximum(-scaled, _LEAST_EXPONENT))
        values = xp.where(lines.rounded[:, None], xp.astype(xp.astype(values, xp.float32), xp.float64), values)
        return xp.astype(values, dtype)

    def bound(self, squared_length: Array, gamma: Array) -> Array:
        """The greatest magnitude among rows that are no longer than this."""
        if self.radial:
            return namespace(gamma).ones_like(gamma)
        return (gamma * squared_length + abs(self.coef0)) ** float(self.degree)


@helper
def radial_value(distance: float, gamma: float, rounded: bool) -> float:
    value = pade_exp(max(-gamma * distance, _LEAST_EXPONENT))
    return float64(float32(value)) if rounded else value


@kernel
def _radial_values(line: int, columns: range, /, distances: Array, lines: Lines, out: Array) -> None:
    """One item is a span of one line."""
    source = lines.source[line]
    gamma = lines.gamma[line]
    rounded = lines.rounded[line]
    for column in range(columns.start + lane(), columns.stop, lanes()):
        out[line, column] = radial_value(distances[source, column], gamma, rounded)


@kernel
def _radial_of_points(line: int, columns: range, /, left: Array, right: Array, lines: Lines, out: Array) -> None:
    """One item is a span of one line, from a row of ``left[G, a, d]`` to the columns of ``right[G, d, b]``."""
    group = lines.source[line] // left.shape[1]
    row = lines.source[line] - group * left.shape[1]
    gamma = lines.gamma[line]
    rounded = lines.rounded[line]
    for column in range(columns.start + lane(), columns.stop, lanes()):
        distance = 0.0
        for feature in range(left.shape[2]):
            difference = left[group, row, feature] - right[group, feature, column]
            distance += difference * difference
        out[line, column] = radial_value(distance, gamma, rounded)


def radial_of_points(left: Array, right: Array, lines: Lines, dtype: Any) -> Array:
    """`Similarity.of_measures` for ``left[G, a, d]`` and ``right[G, b, d]``, with no table of their distances."""
    out = namespace(left).empty((lines.source.shape[0], right.shape[1]), dtype=dtype)
    grid = (out.shape[0], Spans(out.shape[1], _GPU_COLUMNS))
    _radial_of_points[grid](left, right.mT, lines, out, steps=2 + left.shape[2] / 8, lanes=WARP)
    return out


@kernel
def _polynomial_values(
    line: int, columns: range, /, products: Array, lines: Lines, degree: int, coef0: float, bits: int, out: Array
) -> None:
    """One item is a span of one line. The power is found by squaring, from the highest of the degree's bits down."""
    source = lines.source[line]
    gamma = lines.gamma[line]
    for column in columns:
        out[line, column] = 1.0
    for bit in range(bits - 1, -1, -1):
        is_set = (degree >> bit) & 1 == 1
        for column in columns:
            base = gamma * products[source, column] + coef0
            out[line, column] *= out[line, column] * (base if is_set else 1.0)
