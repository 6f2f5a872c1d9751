"""Sorting one query's short list of neighbours inside a kernel.

A bucket sort does nearly all the work with no unpredictable branch, and a Shell sort finishes it, however the
totals are spread.
"""

from typing import NamedTuple

from numpy import int64

from gpuclf.backend import Array, Namespace, helper
from gpuclf.models.neighbors.search.distances import FAR, NEAR, precedes

_BUCKETS_PER_POINT = 2
_LONGEST_INSERTION = 8  # Shell's first gap is chosen so that an entry moves about this many times at most
_GAP_RATIO = 3


class Lists(NamedTuple):
    """Flat scratch for many lists of neighbours. Slot i of the list at ``start`` is at ``start + i * stride``."""

    totals: Array  # float64
    rows: Array  # int64
    buckets: Array  # int64 counters for `distribute`
    stride: int | None  # lists are interleaved in groups of this many; None compiles in a stride of 1

    @classmethod
    def empty(cls, xp: Namespace, size: int, stride: int) -> "Lists":
        totals, rows, buckets = (xp.empty(size, dtype=dtype) for dtype in (xp.float64, xp.int64, xp.int64))
        return cls(totals, rows, buckets, None if stride == 1 else stride)


@helper
def stride_of(lists: Lists) -> int:
    return 1 if lists.stride is None else lists.stride


@helper
def distribute(lists: Lists, source: int, target: int, count: int) -> int:
    """Copy a list from one place to another in nearly sorted order. Returns the size of the fullest bucket.

    The two places are adjacent, so that the bucket counters can take the room of both.
    """
    stride = stride_of(lists)
    low = FAR
    high = 0.0
    for slot in range(count):
        total = lists.totals[source + slot * stride]
        low = total if total < low else low
        high = total if total > high else high
    size = count * _BUCKETS_PER_POINT
    scale = (size - 1) / (high - low + NEAR)
    start = min(source, target)
    for bucket in range(size):
        lists.buckets[start + bucket * stride] = 0
    for slot in range(count):
        total = lists.totals[source + slot * stride]
        lists.buckets[start + int64((total - low) * scale) * stride] += 1
    fullest = 0
    filled = 0
    for bucket in range(size):
        held = lists.buckets[start + bucket * stride]
        lists.buckets[start + bucket * stride] = filled
        filled += held
        fullest = max(fullest, held)
    for slot in range(count):
        total = lists.totals[source + slot * stride]
        counter = start + int64((total - low) * scale) * stride
        place = target + lists.buckets[counter] * stride
        lists.buckets[counter] += 1
        lists.totals[place] = total
        lists.rows[place] = lists.rows[source + slot * stride]
    return fullest


@helper
def shell_sort(lists: Lists, start: int, count: int, disorder: int, squared: bool) -> None:
    """Sort a list whose entries are about ``disorder`` slots from their places at most."""
    gap = disorder // _LONGEST_INSERTION | 1  # gaps are odd, and end with 1
    while gap > 0:
        step = gap * stride_of(lists)
        for slot in range(gap, count):
            place = start + slot * stride_of(lists)
            total = lists.totals[place]
            row = lists.rows[place]
            while place - step >= start:
                if not precedes(total, row, lists.totals[place - step], lists.rows[place - step], squared):
                    break
                lists.totals[place] = lists.totals[place - step]
                lists.rows[place] = lists.rows[place - step]
                place -= step
            lists.totals[place] = total
            lists.rows[place] = row
        gap = gap // _GAP_RATIO | 1 if gap > 1 else gap - 1
