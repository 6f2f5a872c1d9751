"""Counting how often a positive row outranks a negative one, which is Mann and Whitney's U."""

import math

from numpy import int64, nan

from gpuclf.backend import Array, Namespace, fused, kernel, namespace, spans
from gpuclf.ops.bisection import count_below

_MIDDLE = 1 << 62  # of the bit patterns of floats that are not negative, which ascend as their values do
_LAST_KEY = (0x7FF0_0000_0000_0000 - _MIDDLE) * 2 + 1  # of a positive row that scores infinity; a NaN's is higher


@fused
def _sort_keys(xp: Namespace, bits: Array, positive: Array) -> Array:
    """Integers that order rows by score, and then put the positive ones last. The sign's bit overflows, unused."""
    return (bits - _MIDDLE) * 2 + positive


@kernel
def _sum_places(table: int, places: range, /, keys: Array, span_length: int, sums: Array) -> None:
    """One item is a span of one table's sorted keys.

    Each positive row adds twice its place, less the number of negative rows that tie with it.
    """
    previous = keys[table, places.start]
    first_tied = count_below(keys, table, previous - (previous & 1), False)  # the first place with this score
    first_alike = count_below(keys, table, previous, False)  # and with this key
    total = int64(0)
    for place in places:
        key = keys[table, place]
        first_tied = int64(place) if key >> 1 != previous >> 1 else first_tied
        first_alike = int64(place) if key != previous else first_alike
        total += (key & 1) * (2 * place - (first_alike - first_tied))
        previous = key
    sums[table, places.start // span_length] = total / 2.0 if previous <= _LAST_KEY else nan


def _count_wins_above_zero(positive: Array, scores: Array, positives: Array) -> Array:
    """`count_wins` with all scores below 0 taken as 0, which leaves a bit of each free to carry its row's side."""
    xp = namespace(scores)
    keys = _sort_keys(scores.clip(0.0, math.inf).view(xp.int64), positive)
    keys.sort(axis=-1)
    *lead, rows = keys.shape
    places = spans(xp, rows, cpu=4096)
    sums = xp.empty((math.prod(lead), places.n_spans), dtype=xp.float64)
    _sum_places[sums.shape[0], places](xp.reshape(keys, (-1, rows)), places.length, sums, steps=2)
    # A positive row's place counts the negative rows before it, and the other positive ones.
    return xp.reshape(xp.sum(sums, axis=1), tuple(lead)) - positives * (positives - 1) / 2


def _count_wins_portably(positive: Array, scores: Array) -> Array:
    """A stable sort decides ties by position, so a tied pair is in order in just one of a row and its reverse."""
    xp = namespace(scores)
    positive, scores = (xp.stack([row, xp.flip(row, axis=-1)]) for row in xp.broadcast_arrays(positive, scores))
    positive = xp.take_along_axis(positive, xp.argsort(scores, axis=-1, stable=True), axis=-1)
    negatives_so_far = xp.cumulative_sum(xp.astype(~positive, xp.float64), axis=-1)
    wins = xp.sum(xp.where(positive, negatives_so_far, 0.0), axis=(0, -1)) / 2
    return xp.where(xp.any(xp.isnan(scores), axis=(0, -1)), math.nan, wins)


def count_wins(positive: Array, scores: Array, signed: bool = True) -> Array:
    """``[...]`` float64: the pairs of a positive and a negative row in which the positive one scores higher.

    A tie counts as half, and any NaN gives NaN. ``positive`` is boolean and ``scores`` ``float64``, both ``[..., q]``.
    Sorting values is several times quicker than ranking rows, but cannot carry weights along. Scores that are not
    ``signed``, such as probabilities, take one sort and not two.
    """
    xp = namespace(scores)
    if not xp.compiled:
        return _count_wins_portably(positive, scores)

    def count(rows: Array) -> Array:
        return xp.astype(xp.asarray(xp.count_nonzero(rows, axis=-1)), xp.float64)

    positives = count(positive)
    wins = _count_wins_above_zero(positive, scores, positives)
    if not signed:
        return wins
    # Rows at or below 0 have all tied so far, and ranking by negated scores settles their pairs. But a pair with a
    # row on each side of 0 is then settled twice, so half of it is taken back.
    negatives = scores.shape[-1] - positives
    wins = wins + positives * negatives / 2 - _count_wins_above_zero(positive, -scores, positives)
    above = scores > 0
    below = scores < 0
    won_twice = count(above & positive) * count(below & ~positive)
    lost_twice = count(below & positive) * count(above & ~positive)
    return wins - (won_twice - lost_twice) / 2
