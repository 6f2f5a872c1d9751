"""Squared Euclidean distances between all pairs of rows of two tables."""

from typing import NamedTuple

from gpuclf.backend import Array, helper, kernel, namespace, spans

FEW_FEATURES = 8  # up to which differences are quicker than a matrix product
CANCELLED = 1e-3  # a distance below this share of the squared lengths has lost three digits


@helper
def fill_distances(points: Array, group: int, origin: int, others: range, out: Array, line: int) -> None:
    """Set ``out[line, others]`` to the distances from one of the ``points[group, d, :]`` to those others."""
    for feature in range(points.shape[1]):
        value = points[group, feature, origin]
        for other in others:
            difference = value - points[group, feature, other]
            out[line, other] = (out[line, other] if feature > 0 else 0.0) + difference * difference


@kernel
def _sum_squared_differences(group: int, row: int, columns: range, /, left: Array, right: Array, out: Array) -> None:
    """One item is one row of ``left[G, a, d]`` against a span of the columns of ``right[G, d, b]``."""
    for feature in range(left.shape[2]):
        value = left[group, row, feature]
        for column in columns:
            difference = value - right[group, feature, column]
            out[group, row, column] = (out[group, row, column] if feature > 0 else 0.0) + difference * difference


class _Points(NamedTuple):
    values: Array  # [G, rows, d]
    squares: Array  # [G, rows] squared lengths


@kernel
def _products_to_distances(group: int, row: int, columns: range, /, left: _Points, right: _Points, out: Array) -> None:
    """One item is one left row against a span of right rows, whose inner products are in ``out``."""
    for column in columns:
        squares = left.squares[group, row] + right.squares[group, column]
        total = squares - 2.0 * out[group, row, column]
        if not total >= CANCELLED * squares:
            total = 0.0
            for feature in range(left.values.shape[2]):
                difference = left.values[group, row, feature] - right.values[group, column, feature]
                total += difference * difference
        out[group, row, column] = total


def squared_distances(left: Array, right: Array) -> Array:
    """``[G, a, b]`` from float64 ``left[G, a, d]`` and ``right[G, b, d]``: to 12 digits, and 0 for equal rows."""
    xp = namespace(left)
    groups, rows, features = left.shape
    columns = right.shape[1]
    if not xp.compiled:
        return sum((left[:, :, None, feature] - right[:, None, :, feature]) ** 2 for feature in range(features))
    grid = (groups, rows, spans(xp, columns, cpu=1024))
    if features <= FEW_FEATURES:
        out = xp.empty((groups, rows, columns), dtype=xp.float64)
        _sum_squared_differences[grid](left, right.mT, out, steps=features / 8)
    else:
        out = xp.contiguous(left @ right.mT)
        _products_to_distances[grid](_Points(left, xp.vecdot(left, left)), _Points(right, xp.vecdot(right, right)), out)
    return out
