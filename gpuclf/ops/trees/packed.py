"""Gini trees of up to three classes, whose totals fit in one word. They are the very trees of the general scan.

A sample's weight, shifted to its label's field, is then all that there is to move and to add up, and a CPU
scores a run of cuts in vector registers.
"""

from math import inf
from typing import Any

from numpy import float64, int32, int64

from gpuclf.backend import Array, helper
from gpuclf.ops.trees.records import LOW

_CLASSES = 3
_BITS = 21
_FIELD = (1 << _BITS) - 1
_RUN_BITS = 7
RUN = 1 << _RUN_BITS
_LANES = 8
_SCORE_BITS = 63 - _RUN_BITS


def can_pack(labels: int, most_weight: int) -> bool:
    return labels <= _CLASSES and most_weight <= _FIELD


def pack(labels: Array, weights: Array) -> Array:
    return weights << (_BITS * labels)


@helper
def is_packed(tags: Array) -> bool:
    return tags.shape[0] == 0


@helper
def _pack_row(totals: Array, row: int, labels: int) -> Any:
    return totals[row, 0] | (totals[row, 1] << _BITS) | ((totals[row, 2] << 2 * _BITS) if labels == _CLASSES else 0)


@helper
def _fields(packed: int) -> Any:
    """Through 32 bits, which any vector unit converts."""
    return (
        float64(int32(packed & _FIELD)),
        float64(int32((packed >> _BITS) & _FIELD)),
        float64(int32(packed >> 2 * _BITS)),
    )


@helper
def unpack(packed: int, totals: Array, row: int) -> None:
    labels = totals.shape[1] - 1
    totals[row, 2] = packed >> 2 * _BITS  # with two classes this is the weight, which is set last
    totals[row, 0] = packed & _FIELD
    totals[row, 1] = (packed >> _BITS) & _FIELD
    totals[row, labels] = totals[row, 0] + totals[row, 1] + totals[row, 2]


@helper
def _ranked(score: float, step: int, allowed: bool) -> Any:
    """A whole score with its step in the low bits, so that the first of equal scores is the highest."""
    return (int64(score) << _RUN_BITS | (RUN - 1 - step)) * int64(allowed)


@helper
def best_packed_cut(
    lists: Array, weights: Array, which: int, start: int, begin: int, end: int, totals: Array,
    node: int, fewest: int, lightest: int, scratch: Array, own: int,
) -> Any:  # fmt: skip
    """The best cut after one of the places ``begin:end``: its score, and the rows and packed totals to its left.

    ``scratch[own]`` comes in with the totals before ``begin``.
    """
    labels = totals.shape[1] - 1
    all0, all1, all2 = _fields(_pack_row(totals, node, labels))
    least = float64(lightest)
    packed = _pack_row(scratch, own, labels)
    # A score lies between a third of the node's weight and all of it, so at this scale it is a whole number.
    scale = float64(1 << _SCORE_BITS)
    rest = totals[node, labels]
    while rest > 0:
        scale *= 0.5
        rest = rest >> 1
    best = 0
    best_count = 0
    best_packed = 0
    for run in range(begin, end, RUN):
        size = min(RUN, end - run)
        for step in range(size):
            packed += weights[lists[which, start + run + step] & LOW]
            scratch[own, step] = packed
        # Whole vectors, where the lists allow it: a scalar remainder would cost more than all the rest.
        padded = min((size + _LANES - 1) & -_LANES, lists.shape[1] - 1 - start - run)
        for step in range(size, padded):
            scratch[own, step] = packed
        highest = 0
        for step in range(padded):
            left0, left1, left2 = _fields(scratch[own, step])
            right0, right1, right2 = all0 - left0, all1 - left1, all2 - left2
            left, right = left0 + left1 + left2, right0 + right1 + right2
            score = (left0 * left0 + left1 * left1 + left2 * left2) / left
            score += (right0 * right0 + right1 * right1 + right2 * right2) / right
            differs = lists[which, start + run + step] >> 32 < lists[which, start + run + step + 1] >> 32
            allowed = differs & (step < size) & (run + step + 1 >= fewest) & (left >= least) & (right >= least)
            highest = max(highest, _ranked(score * scale, step, allowed))
        if highest >> _RUN_BITS > best:
            step = RUN - 1 - (highest & (RUN - 1))
            best = highest >> _RUN_BITS
            best_count = run + step + 1
            best_packed = scratch[own, step]
    return float64(best) / scale if best > 0 else -inf, best_count, best_packed
