"""What a fit reads from the features before it starts: their centre, their variance and their size.

X is dense ``[D, n, d]``, or the `SparseRows` of the only data set.
"""

import math
from typing import Any

from gpuclf.backend import Array, namespace
from gpuclf.models.svm.solver.gram import points_at
from gpuclf.models.svm.solver.records import chosen_first
from gpuclf.models.svm.solver.similarity import Similarity
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.scatter import put, scatter_sum
from gpuclf.ops.sparse import SparseRows

_ROWS_FOR_CENTRE = 101
_LARGEST = 1e100  # of a feature or a kernel value; its reciprocal is the least spread of the features


def rough_medians(X: Array | SparseRows, present: Array) -> Array:
    """``[D, d]``, from evenly spaced rows that any member has, by ``present[D, M, n]``.

    Measuring from there keeps the digits that a large offset would take, and no outlier can move it far.
    """
    xp = namespace(present)
    used = xp.any(present, axis=1)
    ranks = xp.arange(_ROWS_FOR_CENTRE) * xp.sum(xp.astype(used, xp.int64), axis=1, keepdims=True) // _ROWS_FOR_CENTRE
    rows = xp.take_along_axis(chosen_first(used, used.shape[1]), ranks, axis=1)
    if not isinstance(X, SparseRows):
        return xp.sort(points_at(X, xp.arange(X.shape[0]), rows), axis=1)[:, _ROWS_FOR_CENTRE // 2, :]
    sample = X.take(rows[0, :])
    (common,) = xp.nonzero(scatter_sum(sample.columns, None, X.n_features) > _ROWS_FOR_CENTRE // 2)
    values = sample.transposed().take(common).dense()
    medians = xp.sort(values, axis=1)[:, _ROWS_FOR_CENTRE // 2]
    return put(xp.zeros(X.n_features, dtype=xp.float64), common, medians)[None, :]


def centred(X: Any, centre: Array) -> Any:
    """X less ``centre[D, d]``. Sparse rows gain few entries, since a median is 0 unless most rows have the feature."""
    if not isinstance(X, SparseRows):
        return X - centre[:, None, :]
    xp = namespace(centre)
    (shifted,) = xp.nonzero(centre[0, :])
    if shifted.shape[0] == 0:
        return X
    row_cells = xp.arange(X.n_rows + 1) * X.n_features
    added = xp.reshape(row_cells[:-1, None] + shifted, (-1,))
    cells, places = xp.unique_inverse(xp.concat([X.entry_rows() * X.n_features + X.columns, added]))
    terms = xp.concat([X.values, -xp.take(centre[0, :], added % X.n_features)])
    values = scatter_sum(places, terms, cells.shape[0])
    return SparseRows(values, cells % X.n_features, xp.searchsorted(cells, row_cells), X.n_features)


def _row_moments(X: Array | SparseRows, origin: Array) -> tuple[Array, Array]:
    """``[D, 1, n]`` each: the mean of each row's values less ``origin[D]``, and their variance."""
    xp = namespace(origin)
    if not isinstance(X, SparseRows):
        X = X - origin[:, None, None]
        means = xp.mean(X, axis=2)[:, None, :]
        return means, xp.mean((X - means.mT) ** 2, axis=2)[:, None, :]
    rows = X.entry_rows()
    values = X.values - origin
    zeros = xp.astype(X.n_features - X.lengths(), xp.float64)
    means = (scatter_sum(rows, values, X.n_rows) - zeros * origin) / X.n_features
    squares = scatter_sum(rows, (values - xp.take(means, rows)) ** 2, X.n_rows) + zeros * (origin + means) ** 2
    return means[None, None, :], squares[None, None, :] / X.n_features


def scale_gamma(X: Array | SparseRows, present: Array, medians: Array) -> Array:
    """``[D, M]``: ``1 / (d * X.var())`` over each member's own rows, unweighted, or 1 if all values are equal."""
    xp = namespace(present)
    count = xp.sum(xp.astype(present, xp.float64), axis=2)

    def mean_of_rows(values: Array) -> Array:
        return safe_divide(xp.sum(xp.where(present, values, 0.0), axis=2), count)

    row_means, within_rows = _row_moments(X, medians[:, 0])  # so that a constant has variance exactly 0
    variance = mean_of_rows(within_rows + (row_means - mean_of_rows(row_means)[..., None]) ** 2)
    return xp.where(variance == 0, 1.0, 1 / (medians.shape[1] * variance))


def kernel_bounds(similarity: Similarity, X: Array | SparseRows, present: Array, gamma: Array, given: bool) -> Array:
    """``[D, M, P]``: the most that a kernel value can be, or infinity where the solver's products leave float64.

    X is centred; or, if kernel values are ``given``, it holds those.
    """
    xp = namespace(present)

    def largest(values: Array) -> Array:
        return xp.max(xp.where(present, values[:, None, :], 0.0), axis=2, keepdims=True)

    if isinstance(X, SparseRows):
        spread = largest(scatter_sum(X.entry_rows(), xp.abs(X.values), X.n_rows)[None, :])
        squared_length = largest(X.squared_lengths()[None, :])
    else:
        spread = largest(xp.max(xp.abs(X), axis=2))
        squared_length = spread if given else largest(xp.sum(X * X, axis=2))
    bound = similarity.bound(squared_length, gamma)
    in_range = (spread == 0) | ((spread >= 1 / _LARGEST) & (spread <= _LARGEST))
    return xp.where(in_range & (bound <= _LARGEST) & xp.isfinite(gamma), bound, math.inf)
