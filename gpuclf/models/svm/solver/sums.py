"""Weighted sums of a few rows of a matrix, for many problems at once."""

from gpuclf.backend import Array, kernel, namespace, spans
from gpuclf.models.svm.solver.distances import fill_distances
from gpuclf.models.svm.solver.records import Radial, Terms
from gpuclf.models.svm.solver.similarity import radial_value


@kernel
def _add_terms(
    problem: int, columns: range, /, table: Array, terms: Terms, offsets: Array | None, totals: Array
) -> None:
    """One item is a span of one problem's totals. Rows go four at a time, since memory is read faster so."""
    start = terms.start[problem]
    count = terms.count[problem]
    offset = 0 if offsets is None else offsets[problem]
    for term in range(start, start + count - 3, 4):
        row0 = offset + terms.rows[term]
        row1 = offset + terms.rows[term + 1]
        row2 = offset + terms.rows[term + 2]
        row3 = offset + terms.rows[term + 3]
        weight0 = terms.weights[term]
        weight1 = terms.weights[term + 1]
        weight2 = terms.weights[term + 2]
        weight3 = terms.weights[term + 3]
        for column in columns:
            one_half = weight0 * table[row0, column] + weight1 * table[row1, column]
            other_half = weight2 * table[row2, column] + weight3 * table[row3, column]
            totals[problem, column] += one_half + other_half
    for term in range(start + count // 4 * 4, start + count):
        row = offset + terms.rows[term]
        weight = terms.weights[term]
        for column in columns:
            totals[problem, column] += weight * table[row, column]


def add_terms(totals: Array, table: Array, terms: Terms, offsets: Array | None = None) -> None:
    """Add to ``totals[T, c]``, in place, each problem's weighted sum of the rows of ``table[any, c]``.

    A problem's rows are counted from its entry of ``offsets[T]``.
    """
    xp = namespace(totals)
    problems, columns = totals.shape
    entries = terms.rows.shape[0]
    if entries == 0:
        return
    if xp.compiled:
        _add_terms[problems, spans(xp, columns, cpu=4096)](table, terms, offsets, totals, steps=entries / problems / 8)
        return
    ranks = xp.arange(max(int(xp.max(terms.count)), 1))
    counted = ranks < terms.count[:, None]
    places = xp.reshape(xp.where(counted, terms.start[:, None] + ranks, 0), (-1,))
    weights = xp.reshape(xp.take(terms.weights, places), counted.shape)
    rows = xp.reshape(xp.take(terms.rows, places), counted.shape)
    if offsets is not None:
        rows = rows + offsets[:, None]
    values = xp.take(table, xp.reshape(xp.where(counted, rows, 0), (-1,)), axis=0)
    values = xp.astype(xp.reshape(values, (*counted.shape, columns)), xp.float64)
    totals += (weights[:, None, :] @ xp.where(counted[..., None], values, 0.0))[:, 0, :]


def sum_terms(table: Array, terms: Terms, offsets: Array | None = None) -> Array:
    """``[T, c]``: `add_terms`, starting from 0."""
    xp = namespace(table)
    totals = xp.zeros((terms.count.shape[0], table.shape[1]), dtype=xp.float64)
    add_terms(totals, table, terms, offsets)
    return totals


@kernel
def _add_radial_terms(
    problem: int, columns: range, /, radial: Radial, terms: Terms, distances: Array, totals: Array
) -> None:
    """One item is a span of one problem's totals."""
    gamma = radial.gamma[problem]
    rounded = radial.rounded[problem]
    for term in range(terms.start[problem], terms.start[problem] + terms.count[problem]):
        fill_distances(radial.points, radial.group[problem], terms.rows[term], columns, distances, problem)
        weight = terms.weights[term]
        for column in columns:
            totals[problem, column] += weight * radial_value(distances[problem, column], gamma, rounded)


def add_radial_terms(totals: Array, radial: Radial, terms: Terms) -> None:
    """`add_terms` with no table, for radial values of few features. It needs ``xp.compiled``."""
    xp = namespace(totals)
    problems, columns = totals.shape
    grid = (problems, spans(xp, columns, cpu=512))  # few enough that their points stay in the fastest cache
    _add_radial_terms[grid](radial, terms, xp.empty_like(totals), totals, steps=terms.rows.shape[0] / problems)
