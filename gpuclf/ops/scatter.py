"""Sums and writes at computed positions."""

from typing import Any

from gpuclf.backend import Array, namespace

# CuPy gives each row of a sum to one block of threads, so long rows are summed in parts first.
_LONG_ROW = 1 << 15
_PART_LENGTH = 1 << 10


def scatter_sum(index: Array, values: Array | None, size: int) -> Array:
    """``out[i]`` is the sum of ``values[index == i]``, or the count where ``values`` is None.

    ``index`` holds integers in ``range(size)``; it broadcasts with ``values``, which are ``int64`` or
    ``float64``. Float sums on a GPU vary in their last bits from run to run.
    """
    xp = namespace(index)
    if values is None and xp.compiled and xp.is_numpy:
        return xp.bincount(xp.reshape(index, (-1,)), minlength=size)
    if values is None:
        values = xp.ones((), dtype=xp.int64)
    index, values = (xp.reshape(a, (-1,)) for a in xp.broadcast_arrays(index, values))
    if xp.compiled:
        out = xp.zeros(size, dtype=values.dtype)
        xp.add.at(out, index, values)
        return out
    order = xp.argsort(index)
    return sum_runs(xp.take(index, order), xp.take(values, order), size)


def sum_runs(index: Array, values: Array, size: int) -> Array:
    """`scatter_sum` of vectors with an ascending index, which adds in the same order on every device."""
    xp = namespace(index)
    if index.shape[0] == 0:
        return xp.zeros(size, dtype=values.dtype)
    # A scan that restarts in each run of equal indices; differences of one long scan would cancel.
    reach = 1
    while reach < index.shape[0] and bool(xp.any(same := index[reach:] == index[:-reach])):
        values = xp.concat([values[:reach], values[reach:] + xp.where(same, values[:-reach], 0)])
        reach *= 2
    wanted = xp.arange(size, dtype=index.dtype)
    last = xp.maximum(xp.searchsorted(index, wanted, side="right") - 1, 0)
    return xp.where(xp.take(index, last) == wanted, xp.take(values, last), 0)


def repeat_numbers(counts: Array, total: int, dtype: Any) -> Array:
    """``[total]``: 0, 1, 2 and so on, each as often as its count says. Given the total, a GPU is not waited for."""
    xp = namespace(counts)
    if xp.is_numpy:
        return xp.repeat(xp.arange(counts.shape[0], dtype=dtype), counts)
    places = xp.arange(total, dtype=counts.dtype)
    return xp.astype(xp.searchsorted(xp.cumulative_sum(counts), places, side="right"), dtype, copy=False)


def row_totals(table: Array) -> Array:
    """``int64`` sums along the last axis of integers or booleans, with all of a GPU at work on even one long row."""
    xp = namespace(table)
    length = table.shape[-1]
    if table.dtype == xp.bool:  # the standard sums only numbers
        table = table.view(xp.int8) if xp.compiled else xp.astype(table, xp.int8)
    if not xp.gpu_shapes or length < _LONG_ROW:
        return xp.sum(table, axis=-1, dtype=xp.int64)
    whole = length - length % _PART_LENGTH
    parts = xp.sum(xp.reshape(table[..., :whole], (*table.shape[:-1], -1, _PART_LENGTH)), axis=-1, dtype=xp.int64)
    return xp.sum(parts, axis=-1) + xp.sum(table[..., whole:], axis=-1, dtype=xp.int64)


def put(target: Array, index: Array, values: Array) -> Array:
    """A copy of ``target`` with ``target[index] = values`` along axis 0, for distinct indices."""
    xp = namespace(target)
    if xp.compiled:
        out = xp.asarray(target, copy=True)
        out[index] = values
        return out
    count = target.shape[0]
    source = scatter_sum(index, xp.arange(index.shape[0], dtype=xp.int64) + 1, count)
    source = xp.where(source > 0, source - 1 + count, xp.arange(count, dtype=xp.int64))
    return xp.take(xp.concat([target, values]), source, axis=0)
