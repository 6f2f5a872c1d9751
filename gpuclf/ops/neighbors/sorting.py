"""Sorting one query's short list of neighbours inside a kernel.

A list is ``count`` entries of ``totals`` and ``rows``, ``lanes`` apart. A bucket sort does nearly all the work
with no unpredictable branch, and a Shell sort finishes it, however the totals are spread.
"""

from numpy import int64

from gpuclf.backend import Array, helper
from gpuclf.ops.neighbors.distances import FAR, precedes

_BUCKETS_PER_POINT = 2


@helper
def distribute(totals: Array, rows: Array, buckets: Array, source: int, target: int, count: int, lanes: int) -> int:
    """Copy a list from one place to another in nearly sorted order. Returns the size of the fullest bucket.

    The two places are adjacent, and ``buckets`` is scratch of the same layout over both.
    """
    low = FAR
    high = 0.0
    for slot in range(count):
        total = totals[source + slot * lanes]
        low = total if total < low else low
        high = total if total > high else high
    size = count * _BUCKETS_PER_POINT
    scale = (size - 1) / (high - low + 1 / FAR)
    start = min(source, target)
    for bucket in range(size):
        buckets[start + bucket * lanes] = 0
    for slot in range(count):
        buckets[start + int64((totals[source + slot * lanes] - low) * scale) * lanes] += 1
    fullest = 0
    filled = 0
    for bucket in range(size):
        held = buckets[start + bucket * lanes]
        buckets[start + bucket * lanes] = filled
        filled += held
        fullest = max(fullest, held)
    for slot in range(count):
        total = totals[source + slot * lanes]
        counter = start + int64((total - low) * scale) * lanes
        place = target + buckets[counter] * lanes
        buckets[counter] += 1
        totals[place] = total
        rows[place] = rows[source + slot * lanes]
    return fullest


@helper
def shell_sort(totals: Array, rows: Array, start: int, count: int, disorder: int, lanes: int, squared: bool) -> None:
    """Sort a list whose entries are about ``disorder`` slots from their places at most."""
    gap = disorder // 8 | 1
    while gap > 0:
        step = gap * lanes
        for slot in range(gap, count):
            place = start + slot * lanes
            total = totals[place]
            row = rows[place]
            while place - step >= start and precedes(total, row, totals[place - step], rows[place - step], squared):
                totals[place] = totals[place - step]
                rows[place] = rows[place - step]
                place -= step
            totals[place] = total
            rows[place] = row
        gap = gap // 3 | 1 if gap > 1 else gap - 1
