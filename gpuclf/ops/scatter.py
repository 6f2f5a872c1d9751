"""Sums and writes at computed positions."""

from gpuclf.backend import Array, namespace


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
