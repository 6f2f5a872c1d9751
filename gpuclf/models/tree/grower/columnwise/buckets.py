"""A team's sort of a node's entries in one column.

Ranks are spread evenly over a whole column, and mostly over a node's part of it. So one pass into about as many
buckets as there are samples leaves them nearly in order, and an insertion sort does the rest. Since a rank counts the
smaller values, a bucket that is w ranks wide costs a sample at most w moves, however many values are equal.
"""

from typing import Any

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.teams import lane, lanes, team_sync
from gpuclf.models.tree.grower.words import rank_of

_BUCKETS = 3  # at most, for each sample
_VECTORS = 16  # words that a loop compares at once
_FEW = 48  # samples, of which each simply counts the smaller ones, in vector registers
_FEW_FOR_A_TEAM = 1024  # whose lanes share that counting, while only one would fill buckets
_HIGHEST = (1 << 63) - 1


@helper
def room_to_sort(size: int) -> Any:
    """The words at the start of scratch that `sort_entries` overwrites."""
    return (1 + _BUCKETS) * size + _FEW


@helper
def sort_entries(entries: Array, start: int, size: int, scratch: Array) -> None:
    """Sort ``entries[start : start + size]``, whose samples ascend."""
    if size <= (_FEW if lanes() == 1 else _FEW_FOR_A_TEAM):
        _sort_few(entries, start, size, scratch)
    elif lane() == 0:
        low, high = _copy_entries(entries, start, size, scratch)
        if low < high:
            _fill_buckets(entries, start, size, low, high, scratch)
            _insertion_sort(entries, start, start + size)
    team_sync()


@helper
def _sort_few(entries: Array, start: int, size: int, scratch: Array) -> None:
    padded = (size + _VECTORS - 1) & -_VECTORS
    for step in range(lane(), padded, lanes()):
        scratch[step] = _HIGHEST
    for step in range(lane(), size, lanes()):
        scratch[step] = entries[start + step]
    team_sync()
    for step in range(lane(), size, lanes()):
        entry = scratch[step]
        smaller = 0
        for other in range(padded):
            smaller += 1 if scratch[other] < entry else 0
        entries[start + smaller] = entry


@helper
def _copy_entries(entries: Array, start: int, size: int, scratch: Array) -> Any:
    """To the start of scratch. Returns their lowest and their highest rank."""
    low = rank_of(entries[start])
    high = low
    for step in range(size):
        entry = entries[start + step]
        scratch[step] = entry
        low = min(low, rank_of(entry))
        high = max(high, rank_of(entry))
    return low, high


@helper
def _fill_buckets(entries: Array, start: int, size: int, low: int, high: int, scratch: Array) -> None:
    """Put the entries in the order of their buckets. After the copy of them, scratch gets a word for each bucket."""
    shift = 0
    while (high - low) >> shift >= _BUCKETS * size:
        shift += 1
    end = size + ((high - low) >> shift) + 1
    for bucket in range(size, end):
        scratch[bucket] = 0
    for step in range(size):
        scratch[size + ((rank_of(scratch[step]) - low) >> shift)] += 1
    place = start
    for bucket in range(size, end):  # from each bucket's count to its first place
        count = scratch[bucket]
        scratch[bucket] = place
        place += count
    for step in range(size):
        entry = scratch[step]
        bucket = size + ((rank_of(entry) - low) >> shift)
        place = scratch[bucket]
        entries[place] = entry
        scratch[bucket] = place + 1


@helper
def _insertion_sort(entries: Array, begin: int, end: int) -> None:
    for place in range(begin + 1, end):
        entry = entries[place]
        hole = place
        while hole > begin and entries[hole - 1] > entry:
            entries[hole] = entries[hole - 1]
            hole -= 1
        entries[hole] = entry
