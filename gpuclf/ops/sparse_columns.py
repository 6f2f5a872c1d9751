"""Weighted sums and moments of a sparse matrix's columns, zeros included, at a cost that follows its entries."""

from typing import Any, NamedTuple

import numpy as np

from gpuclf.backend import Array, namespace
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.moments import Moments
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.segments import gather
from gpuclf.ops.sparse import SparseRows


class SparseColumns(NamedTuple):
    """The entries as M members weigh them, and then a 0 for each column, which weighs as much as all its zeros."""

    values: Array  # [entries + d]
    cells: Array  # [M, entries + d] places in a table [M, d]
    weights: Array  # [M, entries + d]
    n_features: int

    @classmethod
    def of(cls, X: Any, weights: Array) -> "SparseColumns":
        """From a canonical CSR matrix ``[n, d]``, and ``weights[M, n]``."""
        xp = namespace(weights)
        matrix = SparseRows.of(X)
        features = matrix.n_features
        first_cells = xp.arange(weights.shape[0])[:, None] * features
        entry_weights = xp.take(weights, matrix.entry_rows(), axis=1)
        stored = cls(matrix.values, first_cells + matrix.columns, entry_weights, features)
        # In a column with no zeros, a difference of weights would leave rounding.
        is_full = stored.sums(xp.astype(stored.weights > 0, xp.int64)) == xp.count_nonzero(weights, axis=1)[:, None]
        zeros = xp.maximum(xp.sum(weights, axis=1)[:, None] - stored.sums(stored.weights), 0.0)
        return cls(
            values=xp.concat([stored.values, xp.zeros(features, dtype=xp.float64)]),
            cells=xp.concat([stored.cells, first_cells + xp.arange(features)], axis=1),
            weights=xp.concat([stored.weights, xp.where(is_full, 0.0, zeros)], axis=1),
            n_features=features,
        )

    def sums(self, terms: Array) -> Array:
        """``[M, d]``, from a term for each member and value."""
        members = self.cells.shape[0]
        sums = scatter_sum(self.cells, terms, members * self.n_features)
        return namespace(sums).reshape(sums, (members, self.n_features))

    def for_each(self, table: Array) -> Array:
        """For each member and value, its column's number in ``table[M, d]``."""
        return gather(table, self.cells)

    @np.errstate(all="ignore")
    def moments(self, counted: Array | None = None) -> Moments:
        """``[1, M, 1, d]`` in the diagonal form, of all values or of those that are ``counted``."""
        xp = namespace(self.values)
        w = self.weights if counted is None else xp.where(counted, self.weights, 0.0)
        x = self.values if counted is None else xp.where(counted, self.values, 0.0)
        weight = self.sums(w)
        mean = safe_divide(self.sums(w * x), weight)
        mean += safe_divide(self.sums(w * (x - self.for_each(mean))), weight)  # this makes a constant exact
        residual = x - self.for_each(mean)
        parts = (weight, mean, self.sums(w * residual * residual), self.sums(w * xp.abs(x)))
        return Moments(*(part[None, :, None, :] for part in parts))
