"""The packed scan: the steps of ``general.py`` for exact Gini trees of up to three classes, with the same results.

Three label totals fit in one word, 21 bits each. A sample's weight, shifted to its label's field, is then all that
there is to move and to add up, and a CPU scores a run of cuts in vector registers. The samples are presorted and
have no missing values, so a lane is a feature.
"""

from math import inf
from typing import Any

from numpy import float64, int32, int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.ops.trees.chunks import chunk_places
from gpuclf.ops.trees.criteria import SQUARES, squares_score, squares_term
from gpuclf.ops.trees.lanes import Cuts, Scan, places_to_scan, set_cut, total_before
from gpuclf.ops.trees.records import Splits, SplitSearch
from gpuclf.ops.trees.words import rank_of, sample_of

_CLASSES = 3
_FIELD_BITS = 21
_FIELD = (1 << _FIELD_BITS) - 1
_RUN_BITS = 7
_RUN = 1 << _RUN_BITS  # cuts that are scored together
_VECTOR = 8  # doubles in the widest register
_SCORE_BITS = 63 - _RUN_BITS


def can_pack(search: SplitSearch, labels: int, total_weight: Array) -> bool:
    """Whether trees with ``total_weight[T]`` may take this scan."""
    xp, columns = namespace(total_weight), search.columns
    if xp.wide:  # a GPU's short chunks are quicker without the trip through scratch
        return False
    fits = search.criterion == SQUARES and labels <= _CLASSES and columns.presorted and not columns.has_missing
    return fits and bool(xp.all(search.limits.exact)) and int(xp.max(total_weight)) <= _FIELD


def pack_weights(labels: Array, weights: Array) -> Array:
    return weights << (_FIELD_BITS * labels)


def sum_chunks(scan: Scan) -> Array:
    """``[1, lanes, chunks]``: each chunk's packed totals, or 0 for the last chunk of a node."""
    xp, chunks = namespace(scan.features), scan.chunks
    sums = xp.empty((1, scan.n_lanes, chunks.n_chunks), dtype=xp.int64)
    _sum_packed_chunks(chunks.n_chunks * scan.n_lanes, scan, sums, sizes=chunks.size)
    return sums


def scan_chunks(scan: Scan, cuts: Cuts) -> None:
    """Fill in the best cut of each lane of each chunk."""
    _scan_packed_chunks(scan.chunks.n_chunks * scan.n_lanes, scan, cuts, steps=2, sizes=scan.chunks.size, scratch=_RUN)


def total_left(scan: Scan, cuts: Cuts, lanes: Array, splits: Splits) -> None:
    """Fill in ``splits.left_totals``, for the cuts of the chosen ``lanes[N]``."""
    _unpack_left(lanes.shape[0], cuts, lanes, splits, steps=4)


@kernel
def _sum_packed_chunks(first: int, last: int, scan: Scan, sums: Array) -> None:
    """One item is the totals of one lane of one chunk."""
    lanes = sums.shape[1]
    for item in range(first + thread(), last, threads()):
        chunk = item // lanes
        lane = item - chunk * lanes
        node, begin, end = chunk_places(scan.chunks, chunk)
        which = scan.features[node, lane]
        totals = 0
        if which >= 0 and end < scan.nodes.size[node]:
            for place in range(scan.start[node] + begin, scan.start[node] + end):
                totals += scan.samples.weights[sample_of(scan.lists[which, place])]
        sums[0, lane, chunk] = totals


@kernel
def _scan_packed_chunks(first: int, last: int, scan: Scan, cuts: Cuts, scratch: Array) -> None:
    """One item is the best cut in one lane of one chunk."""
    lanes = cuts.score.shape[1]
    for item in range(first + thread(), last, threads()):
        chunk = item // lanes
        lane = item - chunk * lanes
        node, begin, end = places_to_scan(scan, chunk)
        which = scan.features[node, lane]
        score = -inf
        left_size = 0
        left = 0
        if which >= 0 and begin < end:
            left = total_before(scan, node, lane, chunk, 0)
            score, left_size, left = _best_packed_cut(scan, node, which, begin, end, left, scratch, thread())
        set_cut(cuts, chunk, lane, score, left_size, left)


@kernel
def _unpack_left(first: int, last: int, cuts: Cuts, lanes: Array, splits: Splits) -> None:
    """One item is one node."""
    labels = splits.left_totals.shape[1] - 1
    for node in range(first + thread(), last, threads()):
        count0, count1, count2 = _unpack(cuts.left_weight[node, lanes[node]])
        splits.left_totals[node, 0] = count0
        splits.left_totals[node, 1] = count1
        splits.left_totals[node, 2] = count2  # with two classes this cell is the weight's, which is set next
        splits.left_totals[node, labels] = count0 + count1 + count2


@helper
def _unpack(totals: int) -> Any:
    return totals & _FIELD, (totals >> _FIELD_BITS) & _FIELD, totals >> 2 * _FIELD_BITS


@helper
def _unpack_floats(totals: int) -> Any:
    """Through 32 bits, which any vector unit converts."""
    count0, count1, count2 = _unpack(totals)
    return float64(int32(count0)), float64(int32(count1)), float64(int32(count2))


@helper
def _gini_score(count0: float, count1: float, count2: float) -> Any:
    return squares_score(squares_term(count0) + squares_term(count1) + squares_term(count2), count0 + count1 + count2)


@helper
def _whole_scale(weight: int) -> Any:
    """A power of two that makes every score of a node a whole number of at most `_SCORE_BITS` bits.

    There is one, since a score lies between a third of the node's weight and all of it.
    """
    scale = float64(1 << _SCORE_BITS)
    rest = weight
    while rest > 0:
        scale *= 0.5
        rest = rest >> 1
    return scale


@helper
def _bid(whole_score: float, step: int, allowed: bool) -> Any:
    """A score above its step in the run, reversed: the highest bid is the first best cut. It is 0 if not allowed."""
    return (int64(whole_score) << _RUN_BITS | (_RUN - 1 - step)) * int64(allowed)


@helper
def _best_packed_cut(
    scan: Scan, node: int, which: int, begin: int, end: int, before: int, scratch: Array, own: int
) -> Any:
    """The best cut after one of the places ``begin:end``, as the fields of `Cuts`, given the totals before them."""
    labels = scan.nodes.totals.shape[1] - 1
    start = scan.start[node]
    min_rows = scan.search.limits.min_rows[scan.nodes.tree[node]]
    min_weight = float64(scan.search.limits.min_weight[scan.nodes.tree[node]])
    all0 = float64(scan.nodes.totals[node, 0])
    all1 = float64(scan.nodes.totals[node, 1])
    all2 = float64(scan.nodes.totals[node, 2]) if labels == _CLASSES else 0.0
    scale = _whole_scale(scan.nodes.totals[node, labels])
    running = before
    best_score = 0
    best_size = 0
    best_left = 0
    for run in range(begin, end, _RUN):
        # First the totals to the left of each cut of the run, which depend on each other.
        size = min(_RUN, end - run)
        for step in range(size):
            running += scan.samples.weights[sample_of(scan.lists[which, start + run + step])]
            scratch[own, step] = running
        # Then their scores, in whole vectors where the lists allow it: a remainder would cost more than all the rest.
        padded = min((size + _VECTOR - 1) & -_VECTOR, scan.lists.shape[1] - 1 - start - run)
        for step in range(size, padded):
            scratch[own, step] = running
        highest = 0
        for step in range(padded):
            left0, left1, left2 = _unpack_floats(scratch[own, step])
            right0, right1, right2 = all0 - left0, all1 - left1, all2 - left2
            score = _gini_score(left0, left1, left2) + _gini_score(right0, right1, right2)
            place = start + run + step
            differs = rank_of(scan.lists[which, place]) < rank_of(scan.lists[which, place + 1])
            is_heavy = (left0 + left1 + left2 >= min_weight) & (right0 + right1 + right2 >= min_weight)
            allowed = differs & is_heavy & (step < size) & (run + step + 1 >= min_rows)
            highest = max(highest, _bid(score * scale, step, allowed))
        if highest >> _RUN_BITS > best_score:
            step = _RUN - 1 - (highest & (_RUN - 1))
            best_score = highest >> _RUN_BITS
            best_size = run + step + 1
            best_left = scratch[own, step]
    return float64(best_score) / scale if best_score > 0 else -inf, best_size, best_left
