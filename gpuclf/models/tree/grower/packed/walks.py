"""Finding the best split along some places of one packed list.

`walk` serves any team and criterion. `walk_in_vectors` finds the same Gini split sooner on a CPU. Both return the
split's score, its left size and the packed totals on its left. The first wins a tie, and -inf stands for none.
"""

from math import inf
from typing import Any, NamedTuple

from numpy import float64, int64

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.teams import lane, lanes, team_cumulative_sum, team_last, team_max, team_min
from gpuclf.models.tree.grower.criteria import integer_score, integer_term, squares_score, squares_term
from gpuclf.models.tree.grower.packed.bounds import cannot_reach
from gpuclf.models.tree.grower.packed.entries import (
    pack_totals,
    packed_amount,
    packed_rank,
    unpack_as_floats,
    unpack_totals,
)
from gpuclf.models.tree.grower.records import PickedNodes, SplitSearch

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


@helper
def walk(scan: PackedScan, node: int, feature: int, places: range, before: int) -> Any:
    """The best split after one of these places, given the packed totals before them. Each lane scores one at a time."""
    start = scan.nodes.start[node]
    min_rows = scan.search.min_rows[scan.nodes.tree[node]]
    min_weight = scan.search.min_weight[scan.nodes.tree[node]]
    whole = pack_totals(scan.nodes.totals[node])
    running = before
    best_score = -inf
    best_size = 0
    best_left = 0
    for begin in range(places.start, places.stop, lanes()):
        left_size = begin + lane() + 1
        place = start + min(left_size, places.stop) - 1
        entry = scan.lists[feature, place]
        left = running + team_cumulative_sum(packed_amount(entry))
        running = team_last(left)
        differs = packed_rank(entry) < packed_rank(scan.lists[feature, place + 1])
        if differs and left_size <= places.stop and left_size >= min_rows:
            score = branch_score(scan.search, left, min_weight) + branch_score(scan.search, whole - left, min_weight)
            if score > best_score:
                best_score = score
                best_size = left_size
                best_left = left
    score = team_max(best_score)
    left_size = team_min(best_size if best_score == score else places.stop)
    return score, left_size, team_max(best_left if best_size == left_size else 0)


@helper
def branch_score(search: SplitSearch, totals: int, min_weight: int) -> Any:
    """From a branch's packed totals. It is -inf if the branch is too light."""
    count0, count1, count2 = unpack_totals(totals)
    weight = count0 + count1 + count2
    terms = integer_term(count0, search.criterion, search.table)
    terms += integer_term(count1, search.criterion, search.table)
    terms += integer_term(count2, search.criterion, search.table)
    return integer_score(terms, weight, search.criterion, search.table) if weight >= min_weight else -inf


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
