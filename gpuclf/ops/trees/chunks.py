"""Cutting nodes into the chunks that kernels take as work items."""

from typing import Any, NamedTuple

from gpuclf.backend import Array, Namespace, helper, namespace, thread_count
from gpuclf.ops.trees.records import MISSING, spread

WHOLE = 1 << 31
_GPU_CHUNK = 32
_CPU_CHUNK = 1 << 14


class Chunks(NamedTuple):
    length: int
    owner: Array  # [chunks] node
    first: Array  # [N] chunk
    size: Array  # [chunks]


def chunk_length(xp: Namespace, lists: int, rows: int) -> int:
    """Chunks cost a counting pass, which pays on a CPU only when there are fewer lists than threads."""
    if xp.wide:
        return _GPU_CHUNK
    return _CPU_CHUNK if rows > 2 * _CPU_CHUNK and lists < thread_count() else WHOLE


def cut_nodes(size: Array, length: int) -> Chunks:
    xp = namespace(size)
    if length == WHOLE:
        each = xp.arange(size.shape[0], dtype=xp.int64)
        return Chunks(length, each, each, size)
    owner, place, first = spread(xp.zeros_like(size), (size + (length - 1)) // length)
    return Chunks(length, owner, first, xp.minimum(size[owner] - place * length, length))


def running_total(counts: Array) -> Array:
    """The sum of everything before each element, in flat order. Differences are exact even if it wraps."""
    xp = namespace(counts)
    flat = xp.reshape(counts, (-1,))
    # CuPy's own cumsum of a vector takes its fast route; the standard's name does not.
    return xp.reshape(xp.cumsum(flat) - flat, counts.shape)


@helper
def count_missing(lists: Array, which: int, start: int, size: int) -> Any:
    """How many samples at the end of a node's list have no value."""
    if lists[which, start + size - 1] >> 32 != MISSING:
        return 0
    low = 0
    high = size - 1
    while low < high:
        middle = (low + high) >> 1
        if lists[which, start + middle] >> 32 == MISSING:
            high = middle
        else:
            low = middle + 1
    return size - low


@helper
def turned(lists: Array, which: int, start: int, size: int, turn: int, place: int) -> Any:
    """An entry of a node's list after its last ``turn`` entries, the missing ones, have moved to the front."""
    return lists[which, start + place - turn + (size if place < turn else 0)]
