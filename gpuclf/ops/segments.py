"""Reading segments and single elements of flat arrays, in array code."""

from gpuclf.backend import Array, namespace
from gpuclf.ops.scatter import repeat_numbers


def lay_end_to_end(start: Array, size: Array) -> tuple[Array, Array, Array]:
    """Segments laid end to end: each element's segment and its position, and the segments' new starts."""
    xp = namespace(size)
    offsets = xp.cumulative_sum(size, include_initial=True)
    places = xp.arange(int(offsets[-1]), dtype=xp.int64)
    segment = repeat_numbers(size, places.shape[0], xp.int64)
    return segment, places + (start - offsets[:-1])[segment], offsets[:-1]


def gather(table: Array, index: Array) -> Array:
    """``table.flat[index]``, in the shape of the index."""
    xp = namespace(table)
    return xp.reshape(table, (-1,))[index]


def order_lines(values: Array) -> Array:
    """``[G · N]``: the flat places of ``values[G, N]`` in a stable sort of each line."""
    xp = namespace(values)
    order = xp.argsort(xp.reshape(values, (-1,)), stable=True)  # a GPU has a radix sort for one long vector only
    lines, size = values.shape
    return order if lines == 1 else order[xp.argsort(xp.astype(order // size, xp.int32), stable=True)]
