"""Finding the best split along some places of one packed list.

`walk` serves any team and criterion. `walk_in_vectors` finds the same Gini split sooner on a CPU. Both return the
split's score, its left size and the packed totals on its left. The first wins a tie, and -inf stands for none.
"""

from math import inf
from typing import Any, NamedTuple

from numpy import float64, int32, int64

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_cumulative_sum, team_last, team_max, team_min
from gpuclf.models.tree.grower.criteria import (
    ENTROPY,
    SQUARES,
    integer_score,
    integer_term,
    squares_score,
    squares_term,
)
from gpuclf.models.tree.grower.packed.bounds import cannot_reach
from gpuclf.models.tree.grower.packed.entries import (
    pack_totals,
    packed_amount,
    packed_rank,
    unpack_as_floats,
    unpack_totals,
)
from gpuclf.models.tree.grower.records import PickedNodes, SplitSearch

_RUN = 4  # consecutive places that a lane of a team takes in each round
_WARP_BITS = 5
_SPAN_BITS = 6
SPAN = 1 << _SPAN_BITS
_VECTOR = 8  # doubles in the widest register
_SCORE_BITS = 63 - _SPAN_BITS


class PackedScan(NamedTuple):
    """All that is read to score the splits of some nodes."""

    search: SplitSearch
    nodes: PickedNodes
    features: Array  # [N, S]
    lists: Array  # [d, E]
    by_entropy: bool | None  # None for Gini, so that each is compiled apart


@helper
def walk(scan: PackedScan, node: int, feature: int, places: range, before: int) -> Any:
    """The best split after one of these places, given the packed totals before them.

    In each round, the lanes add up their own runs of places, learn the totals before those, and walk along them.
    """
    entries = scan.lists[feature]
    start = scan.nodes.start[node]
    min_rows = int32(scan.search.min_rows[scan.nodes.tree[node]])
    min_weight = int32(scan.search.min_weight[scan.nodes.tree[node]])
    whole = pack_totals(scan.nodes.totals[node])
    running = before
    best_score = -inf
    best_size = int32(0)
    best_left = 0
    begin = int32(places.start)
    stop = int32(places.stop)
    while begin < stop:
        run = stop - begin
        if lanes() > 1:
            run = min((run + int32(WARP - 1)) >> int32(_WARP_BITS), int32(_RUN))
        left_size = min(begin + int32(lane()) * run, stop)
        last_size = min(left_size + run, stop)
        place = start + left_size
        own = 0
        for step in range(_RUN if lanes() > 1 else 0):
            own += packed_amount(entries[place + step] if step < last_size - left_size else 0)
        left = running + team_cumulative_sum(own) - own
        entry = entries[place]
        while left_size < last_size:
            left += packed_amount(entry)
            left_size += int32(1)
            following = entries[start + left_size]
            score = branch_score(scan, left) + branch_score(scan, whole - left)
            allowed = (packed_rank(entry) != packed_rank(following)) & (left_size >= min_rows)
            allowed &= min(_weight_of(left), _weight_of(whole - left)) >= min_weight
            if allowed & (score > best_score):
                best_score = score
                best_size = left_size
                best_left = left
            entry = following
        running = team_last(left)
        begin += run * int32(lanes())
    score = team_max(best_score)
    size = team_min(int64(best_size) if best_score == score else places.stop)
    return score, size, team_max(best_left if best_size == size else 0)


@helper
def _weight_of(totals: int) -> Any:
    count0, count1, count2 = unpack_totals(totals)
    return int32(count0) + int32(count1) + int32(count2)


@helper
def branch_score(scan: PackedScan, totals: int) -> Any:
    """From a branch's packed totals."""
    criterion = SQUARES if scan.by_entropy is None else ENTROPY
    count0, count1, count2 = unpack_totals(totals)
    terms = integer_term(count0, criterion, scan.search.table)
    terms += integer_term(count1, criterion, scan.search.table)
    terms += integer_term(count2, criterion, scan.search.table)
    return integer_score(terms, _weight_of(totals), criterion, scan.search.table)


@helper
def walk_in_vectors(
    scan: PackedScan, node: int, feature: int, places: range, before: int, to_beat: float, lefts: Array
) -> Any:
    """As `walk`, for a split that scores more than ``to_beat``. It passes over a span of 64 that cannot hold one.

    ``lefts`` is room for the packed totals on the left of a span's splits.
    """
    labels = scan.nodes.totals.shape[1] - 1
    start = scan.nodes.start[node]
    min_rows = scan.search.min_rows[scan.nodes.tree[node]]
    min_weight = float64(scan.search.min_weight[scan.nodes.tree[node]])
    whole = pack_totals(scan.nodes.totals[node])
    weight = float64(scan.nodes.totals[node, labels])
    all0, all1, all2 = unpack_as_floats(whole)
    scale = _whole_scale(scan.nodes.totals[node, labels])
    running = before
    best_score = max(to_beat, 0.0)  # so that a key of 0 never wins
    best_size = 0
    best_left = 0
    for begin in range(places.start, places.stop, SPAN):
        size = min(SPAN, places.stop - begin)
        if size == SPAN and begin > 0:
            within = 0
            for step in range(SPAN):
                within += packed_amount(scan.lists[feature, start + begin + step])
            if cannot_reach(best_score, running, within, whole):
                running += within
                continue
        # First the totals to the left of each split of the span, which depend on each other.
        for step in range(size):
            running += packed_amount(scan.lists[feature, start + begin + step])
            lefts[step] = running
        # Then their scores, in whole vectors where the lists allow it: a remainder would cost more than all the rest.
        padded = min((size + _VECTOR - 1) & -_VECTOR, scan.lists.shape[1] - 1 - start - begin)
        for step in range(size, padded):
            lefts[step] = running
        highest = 0
        for step in range(padded):
            left0, left1, left2 = unpack_as_floats(lefts[step])
            left = left0 + left1 + left2
            score = _gini_score(left0, left1, left2, left)
            score += _gini_score(all0 - left0, all1 - left1, all2 - left2, weight - left)
            place = start + begin + step
            differs = packed_rank(scan.lists[feature, place]) < packed_rank(scan.lists[feature, place + 1])
            is_heavy = (left >= min_weight) & (left <= weight - min_weight)
            allowed = differs & is_heavy & (step < size) & (begin + step + 1 >= min_rows)
            highest = max(highest, _score_key(score * scale, step, allowed))
        if float64(highest >> _SPAN_BITS) > best_score * scale:
            step = SPAN - 1 - (highest & (SPAN - 1))
            best_score = float64(highest >> _SPAN_BITS) / scale
            best_size = begin + step + 1
            best_left = lefts[step]
    return best_score if best_size > 0 else -inf, best_size, best_left


@helper
def _gini_score(count0: float, count1: float, count2: float, weight: float) -> Any:
    return squares_score(squares_term(count0) + squares_term(count1) + squares_term(count2), weight)


@helper
def _whole_scale(weight: int) -> Any:
    """A power of two that makes every score of a node a whole number of at most `_SCORE_BITS` bits.

    There is one, since a score lies between a third of the node's weight and all of it.
    """
    ones = weight | weight >> 1  # every bit from the weight's highest down, of which there are at most 21
    ones |= ones >> 2
    ones |= ones >> 4
    ones |= ones >> 8
    ones |= ones >> 16
    return float64(1 << _SCORE_BITS) / float64(ones + 1)


@helper
def _score_key(whole_score: float, step: int, allowed: bool) -> Any:
    """An argmax key, since a maximum vectorises and an argmax does not. It is 0 for a split that is not allowed.

    The score is in the high bits. The low bits count down through the span, so that the first split wins a tie.
    """
    return (int64(whole_score) << _SPAN_BITS | (SPAN - 1 - step)) * int64(allowed)
