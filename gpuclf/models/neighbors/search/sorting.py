"""Sorting one query's short list of neighbours inside a kernel.

A lone thread does nearly all the work by a bucket sort, which has no unpredictable branch, and a team by counting each
entry's rank. A Shell sort finishes either, however the totals are spread.
"""

from typing import NamedTuple

from numpy import int32, int64

from gpuclf.backend import Array, Namespace, helper
from gpuclf.backend.kernels.teams import lane, lanes, team_count, team_max, team_sync
from gpuclf.models.neighbors.search.distances import FAR, NEAR, precedes

_BUCKETS_PER_POINT = 2
_LARGEST_KEY = 2.0**62
_LONGEST_INSERTION = 8  # Shell's first gap is chosen so that an entry moves about this many times at most
_GAP_RATIO = 3


class Lists(NamedTuple):
    """Flat scratch for many lists of neighbours. A list is known by the place at which it starts."""

    totals: Array  # float64
    rows: Array  # int64
    words: Array  # int64: a lone thread's counters of buckets, or a team's keys
    team: int | None  # the lanes that share a list; None compiles in a lone thread's way

    @classmethod
    def empty(cls, xp: Namespace, size: int, team: int) -> "Lists":
        totals, rows, words = (xp.empty(size, dtype=dtype) for dtype in (xp.float64, xp.int64, xp.int64))
        return cls(totals, rows, words, team if team > 1 else None)


@helper
def _distribute(lists: Lists, source: int, target: int, count: int) -> int:
    """Copy a list in nearly sorted order. Returns the size of the fullest bucket.

    The two places are adjacent, so that the bucket counters can take the room of both.
    """
    low = FAR
    high = 0.0
    for slot in range(count):
        total = lists.totals[source + slot]
        low = total if total < low else low
        high = total if total > high else high
    size = count * _BUCKETS_PER_POINT
    scale = (size - 1) / (high - low + NEAR)
    start = min(source, target)
    for bucket in range(size):
        lists.words[start + bucket] = 0
    for slot in range(count):
        total = lists.totals[source + slot]
        lists.words[start + int64((total - low) * scale)] += 1
    fullest = 0
    filled = 0
    for bucket in range(size):
        held = lists.words[start + bucket]
        lists.words[start + bucket] = filled
        filled += held
        fullest = max(fullest, held)
    for slot in range(count):
        total = lists.totals[source + slot]
        counter = start + int64((total - low) * scale)
        place = target + lists.words[counter]
        lists.words[counter] += 1
        lists.totals[place] = total
        lists.rows[place] = lists.rows[source + slot]
    return fullest


@helper
def _rank(lists: Lists, source: int, target: int, count: int, n: int) -> None:
    """Copy a list in the order of its keys: each total rounded to a whole number, and then its row, below n."""
    high = 0.0
    for slot in range(source + lane(), source + count, lanes()):
        high = max(high, lists.totals[slot])
    per_unit = 1 / (team_max(high) + NEAR)
    steps = _LARGEST_KEY / n
    for slot in range(source + lane(), source + count, lanes()):
        lists.words[slot] = int64(lists.totals[slot] * per_unit * steps) * n + lists.rows[slot]
    team_sync()
    for slot in range(source + lane(), source + count, lanes()):
        key = lists.words[slot]
        rank = int32(0)
        for other in range(int32(count)):
            rank += int32(lists.words[source + other] < key)
        lists.totals[target + rank] = lists.totals[slot]
        lists.rows[target + rank] = lists.rows[slot]


@helper
def _is_sorted(lists: Lists, start: int, count: int, squared: bool) -> bool:
    is_early = False
    for slot in range(start + 1 + lane(), start + count, lanes()):
        is_early |= precedes(
            lists.totals[slot], lists.rows[slot], lists.totals[slot - 1], lists.rows[slot - 1], squared
        )
    return team_count(is_early) == 0


@helper
def _shell_sort(lists: Lists, start: int, count: int, disorder: int, squared: bool) -> None:
    """Sort a list whose entries are about ``disorder`` slots from their places at most."""
    gap = disorder // _LONGEST_INSERTION | 1  # gaps are odd, and end with 1
    while gap > 0:
        for slot in range(gap, count):
            place = start + slot
            total = lists.totals[place]
            row = lists.rows[place]
            while place - gap >= start:
                if not precedes(total, row, lists.totals[place - gap], lists.rows[place - gap], squared):
                    break
                lists.totals[place] = lists.totals[place - gap]
                lists.rows[place] = lists.rows[place - gap]
                place -= gap
            lists.totals[place] = total
            lists.rows[place] = row
        gap = gap // _GAP_RATIO | 1 if gap > 1 else gap - 1


@helper
def sort_list(lists: Lists, source: int, target: int, count: int, n: int, squared: bool) -> None:
    """Copy a list of rows below n to the adjacent place, nearest first."""
    if lists.team is None:
        _shell_sort(lists, target, count, _distribute(lists, source, target, count), squared)
    else:
        team_sync()
        _rank(lists, source, target, count, n)
        team_sync()
        if not _is_sorted(lists, target, count, squared):  # as it may be where totals nearly tie
            team_sync()
            if lane() == 0:
                _shell_sort(lists, target, count, count, squared)
            team_sync()
