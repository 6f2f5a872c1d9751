"""The design matrix of a batch, a block of rows at a time.

A member learns on rows that are centred on its own mean. But a block holds them about `Coordinates.origin`, so that
sparse rows stay sparse, and so that members can share one dense block and one product with it. The difference is made
up in the intercepts that go into a product, and in the sums that come out.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, Namespace, batch_size, fused, move, namespace
from gpuclf.backend.products import as_operand
from gpuclf.core.batch import Batch
from gpuclf.models.linear.logistic.coordinates import Coordinates
from gpuclf.ops.rows import (
    accumulate,
    inner,
    is_sparse,
    map_values,
    project,
    reduce_rows,
    row_width,
    sum_rows,
    take_rows,
)
from gpuclf.ops.softmax import LabelledRows


class Block(NamedTuple):
    """Some training rows, ready for use."""

    x: Array  # [D, M|1, d + 1, b] features less the origin, then ones; or a CSR matrix [b, d] as it is
    labelled: LabelledRows
    weights: Array | None  # [D|1, M|1, 1, 1, b]


def _stacked(table: Array, x: Array) -> Array:
    """``[D, M|1, lines, length]``: all the lines of ``table[D, M, ..., length]`` that meet the same matrix of ``x``."""
    return namespace(table).reshape(table, (*x.shape[:2], -1, table.shape[-1]))


def _sums_of_products(values: Array, x: Array) -> Array:
    """``[D, M, ..., f]``: Σ v x over the rows, for each v of ``values[D, M, ..., b]`` and ``x[D, M|1, f, b]``."""
    return namespace(x).reshape(inner(_stacked(values, x), x), (*values.shape[:-1], x.shape[-2]))


def products(coef: Array, x: Array) -> Array:
    """``[D, M, P, c, b]``: each of ``coef[D, M, P, c, d + 1]`` times each row of a `Block`."""
    if is_sparse(x):
        return project(coef[..., :-1], x) + coef[..., -1:]
    return namespace(x).reshape(_stacked(coef, x) @ x, (*coef.shape[:-1], x.shape[-1]))


def row_sums(values: Array, x: Array) -> Array:
    """``[D, M, P, c, d + 1]``: Σ v x over the rows of a `Block`, for each v of ``values[D, M, P, c, b]``."""
    if is_sparse(x):
        return namespace(values).concat([accumulate(values, x), sum_rows(values)[..., None]], axis=-1)
    return _sums_of_products(values, x)


@fused
def _less_multiple(xp: Namespace, values: Array, multiple: Array, vector: Array) -> Array:
    return values - multiple * vector


@fused
def _centred_products(xp: Namespace, both: Array, one: Array, other: Array, total: Array, s: Array, t: Array) -> Array:
    """Σ v (x − s)(y − t), from Σ v x y, Σ v x, Σ v y and Σ v."""
    return (both - s * other) - t * (one - s * total)


class Design:
    """The rows of a batch in these ``blocks``, which are kept if memory allows."""

    def __init__(self, batch: Batch, coordinates: Coordinates, blocks: list[slice]) -> None:
        xp = batch.xp
        self.xp = xp
        self.batch = batch
        self.origin = coordinates.origin
        self.shift = coordinates.shift
        self.is_intercept = coordinates.is_intercept
        self.blocks = blocks
        self.absent_offset = -1e30 * xp.astype(coordinates.absent, xp.float64)
        # Keeping the blocks costs one member about as much memory as its data.
        row_values = batch.n_sets * (self.origin.shape[1] * row_width(batch.X) + 2 * batch.n_members)
        keep = batch.n_sets * batch.n_members == 1 or batch_size(xp, 8 * row_values) >= batch.n_rows
        self._kept: dict[int, Block] | None = {} if keep else None
        self._kept_squares: Array | None = None

    @cached_property
    def _triangle(self) -> Array:
        """``[(d + 1)²]``: where each entry of a symmetric matrix is in its upper triangle."""
        width = self.batch.n_features + 1
        low, high = np.sort(np.divmod(np.arange(width * width), width), axis=0)
        return move(low * width - low * (low + 1) // 2 + high, self.xp)

    def block(self, rows: slice) -> Block:
        if self._kept is not None and rows.start in self._kept:
            return self._kept[rows.start]
        xp = self.xp
        batch = self.batch
        x = take_rows(batch.X, rows)
        weights = None if batch.weights is None else batch.weights[..., None, None, rows]
        x = map_values(lambda values: values, x) if is_sparse(x) else self._about_origin(x, weights)
        shape = (batch.n_sets, batch.n_members, batch.n_rows)
        tables = (xp.broadcast_to(batch.y, shape)[..., rows], batch.row_weights()[..., rows])
        labels, row_weights = (xp.reshape(table, (shape[0] * shape[1], -1), copy=True) for table in tables)
        offsets = xp.reshape(self.absent_offset, (-1, batch.n_classes))
        block = Block(x, LabelledRows(labels, row_weights, offsets), weights)
        if self._kept is not None:
            self._kept[rows.start] = block
        return block

    def _about_origin(self, rows: Array, weights: Array | None) -> Array:
        xp = self.xp
        mask = weights if self.shift is None else None  # an absent row must not overflow
        members = max(self.origin.shape[1], 1 if mask is None else mask.shape[1])
        sets, _, count, features = rows.shape
        if features > self.batch.n_rows:  # wide rows are not worth transposing
            x = xp.empty((sets, members, count, features + 1), dtype=xp.float64).mT
        else:
            x = xp.empty((sets, members, features + 1, count), dtype=xp.float64)
        x[..., -1, :] = 1.0
        x[..., :-1, :] = rows.mT
        x[..., :-1, :] -= self.origin[..., None]
        if mask is not None:
            x *= xp.astype(mask[..., 0, :] > 0, xp.float64)
        return as_operand(x)

    def uncentred(self, coef: Array) -> Array:
        """Coefficients ``[D, M, P, c, d + 1]`` on centred rows, as those on a block's rows."""
        if self.shift is None:
            return coef
        xp = self.xp
        lead = coef.shape[:2]
        at_origin = xp.reshape(coef, (*lead, -1, coef.shape[-1])) @ self.shift[:, :, 0, ...].mT
        return _less_multiple(coef, xp.reshape(at_origin, (*coef.shape[:-1], 1)), self.is_intercept)

    def centred(self, sums: Array) -> Array:
        """`row_sums` as they would be over centred rows."""
        return sums if self.shift is None else _less_multiple(sums, sums[..., -1:], self.shift)

    def centred_squares(self, values: Array, x: Array) -> Array:
        """``[D, M, P, c, d + 1]``: `row_sums` over the squares of the centred rows."""
        xp = self.xp
        # An absent row must not overflow.
        squares = row_sums(values, map_values(lambda v: xp.minimum(xp.abs(v), 1e140) ** 2, x) if is_sparse(x) else x**2)
        if self.shift is None:
            return squares
        sums = row_sums(values, x)
        return _centred_products(squares, sums, sums, sums[..., -1:], self.shift, self.shift)

    def grams(self, values: Array, x: Array) -> Array:
        """``[D, M, P, c, d + 1, d + 1]``: Σ v x xᵀ over a dense block, for each v ≥ 0 of ``values[D, M, P, c, b]``."""
        xp = self.xp
        *_, width, count = x.shape
        lines = values.size // count
        if width * x.shape[0] * x.shape[1] <= lines:  # it is then cheaper to form x xᵀ, which the lines share
            upper = _sums_of_products(values, self._upper_squares(x))
            return xp.reshape(xp.take(upper, self._triangle, axis=-1), (*values.shape[:-1], width, width))
        roots = xp.sqrt(values)[..., None, :]

        def part(rows: slice) -> Array:
            weighted = roots[..., rows] * x[:, :, None, None, :, rows]
            return inner(weighted, weighted)  # BLAS computes only half of a symmetric product

        return reduce_rows(xp, part, count, row_bytes=8 * lines * width, result_bytes=8 * lines * width**2)

    def _upper_squares(self, x: Array) -> Array:
        """``[D, M|1, (d + 1)(d + 2) / 2, b]``: the upper triangle of each row's x xᵀ."""
        if self._kept_squares is not None:
            return self._kept_squares
        xp = self.xp
        width = x.shape[-2]
        squares = xp.concat([x[..., line : line + 1, :] * x[..., line:, :] for line in range(width)], axis=-2)
        if len(self.blocks) == 1:  # there is memory to keep them
            self._kept_squares = squares
        return squares

    def centred_grams(self, grams: Array) -> Array:
        """`grams` as they would be over centred rows."""
        if self.shift is None:
            return grams
        shift = self.shift[..., None, :]
        return _centred_products(grams, grams[..., -1:], grams[..., -1:, :], grams[..., -1:, -1:], shift.mT, shift)
