"""Sorting the columns of dense data sets, a block of them at a time."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from gpuclf.backend import Array, block_size, map_blocks, namespace
from gpuclf.ops.segments import order_lines

R = TypeVar("R")

_LONG_COLUMN = 1 << 17  # from here on, a GPU sorts columns faster one by one
_SORT_BYTES = 64  # of working memory for each value that is ranked


class SortedBlock(NamedTuple):
    """Some columns in ascending order."""

    values: Array  # [columns, n] with infinity for missing
    ranks: Array  # [columns, n] the number of smaller values
    rows: Array  # [columns, n]
    sources: Array  # [columns · n] where each value lay in the block, in flat order
    has_missing: bool  # whether any block has


def order_columns(
    X: Array, has_missing: bool, keep: Callable[[slice, Array, Array], R], two_valued: Array | None = None
) -> list[R]:
    """``keep(block, values, order)`` for each block of the D·d columns of ``X[D, n, d]``.

    Both arrays are ``[columns, n]``: the values with infinity for missing, and the rows in their ascending order.
    Features that are known to be ``two_valued[d]`` are sorted as booleans, several times as fast.
    """
    xp = namespace(X)
    rows = X.shape[1]
    columns = xp.reshape(xp.permute_dims(X, (0, 2, 1)), (-1, rows))

    def order_block(block: slice) -> R:
        values = xp.contiguous(columns[block, :])
        if has_missing:
            values = xp.where(xp.isnan(values), math.inf, values)
        if two_valued is not None and xp.any(is_two := two_valued[xp.arange(block.start, block.stop) % X.shape[2]]):
            order = xp.empty(values.shape, dtype=xp.int64)
            order[is_two] = xp.argsort((values > xp.min(values, axis=1, keepdims=True))[is_two], axis=1, stable=True)
            order[~is_two] = xp.argsort(values[~is_two], axis=1, stable=False)
            return keep(block, values, order)
        if xp.gpu_shapes:
            order = order_lines(values) % rows
        else:
            order = xp.argsort(values[0, :] if values.shape[0] == 1 else values, axis=-1, stable=False)
        return keep(block, values, xp.reshape(order, values.shape))

    most = 1 if rows >= _LONG_COLUMN else block_size(xp, _SORT_BYTES * rows)
    return map_blocks(xp, order_block, columns.shape[0], most)


def sort_columns(X: Array, keep: Callable[[SortedBlock], R]) -> tuple[list[R], bool]:
    """What is kept of each block of the columns of ``X[D, n, d]``, and whether any value is missing."""
    xp = namespace(X)
    has_missing = bool(xp.any(xp.isnan(X)))
    kept = order_columns(X, has_missing, lambda _, values, order: keep(_sort_block(values, order, has_missing)))
    return kept, has_missing


def _sort_block(values: Array, order: Array, has_missing: bool) -> SortedBlock:
    xp = namespace(values)
    count, rows = values.shape
    starts = xp.arange(count, dtype=xp.int64)[:, None] * rows
    sources = xp.reshape(order + starts, (-1,))
    ordered = xp.reshape(values, (-1,))[sources]
    # If the first of some equal values lies in the column before, their rank is 0.
    ranks = xp.maximum(xp.reshape(first_of_equals(ordered), values.shape) - starts, 0)
    return SortedBlock(xp.reshape(ordered, values.shape), ranks, order, sources, has_missing)


def first_of_equals(values: Array) -> Array:
    """For each element of a vector, the place at which its run of equal values begins."""
    xp = namespace(values)
    is_new = xp.concat([xp.ones(1, dtype=xp.bool), values[1:] != values[:-1]])
    return xp.nonzero(is_new)[0][xp.cumulative_sum(xp.astype(is_new, xp.int64)) - 1]
