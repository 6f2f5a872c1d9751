"""The SVM's kernel function, here called a similarity, since a kernel is a compiled loop.

It has two steps, so that every gamma shares the first: a *measure* of each pair of rows, and a function of that.
"""

from typing import Any, NamedTuple

from numpy import float32, float64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.models.svm.solver.distances import squared_distances
from gpuclf.models.svm.solver.numbered import MeasureTable, SparsePoints, numbered_points
from gpuclf.ops.exact_math import pade_exp
from gpuclf.ops.sparse import SparseRows

LINEAR = ("linear", "precomputed")  # the kernels whose decision values are linear in X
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
            grid = (out.shape[0], spans(xp, columns, cpu=4096))
            if self.radial:
                _radial_values[grid](measures, lines, out, steps=2)
            else:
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
    for column in columns:
        out[line, column] = radial_value(distances[source, column], gamma, rounded)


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
