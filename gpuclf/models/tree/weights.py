"""Row weights as integers, whose sums are the same in any order."""

from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, move, namespace
from gpuclf.models.tree.grower.criteria import MOST_SMALL_TOTAL
from gpuclf.ops.fixed_point import to_fixed_point
from gpuclf.ops.scatter import row_totals

FIXED_POINT_BITS = 60  # a tree's total then fits in int64, with room for rounding up
# A tree that is scored in integers has an entropy table as long as its total weight. So that total counts as small
# only up to this, or up to so much for each row.
_SMALL_TOTAL = 1 << 22
_SMALL_PER_ROW = 8
_PAST_ANY_SMALL = 2.0**62  # caps a weight, so that a sum cannot overflow
_ROUGH_BITS = 30  # of each weight, in the total that decides their scale
_POWERS_OF_TWO = 1 << np.arange(_ROUGH_BITS, 63)


class IntegerWeights(NamedTuple):
    counts: Array  # [T, n] int64
    unit: Array  # [T] the user's weight of one count
    total: Array  # [T] of the counts
    are_small: Array  # [T] whether the counts are the user's own small whole numbers


def as_integers(weights: Array, population: Array) -> IntegerWeights:
    """From the weights ``[T, n]`` of trees that are fitted on ``population[T]`` rows.

    Small whole numbers stay as they are. Others are rounded up to a multiple of 2⁻⁶⁰ of their sum, so never to zero.
    """
    xp = namespace(weights)
    small = xp.minimum(xp.maximum(_SMALL_PER_ROW * population, _SMALL_TOTAL), MOST_SMALL_TOTAL)
    if weights.dtype == xp.int64:
        total = row_totals(weights)
        return IntegerWeights(weights, xp.ones(total.shape, dtype=xp.float64), total, total <= small)
    heaviest = xp.max(weights, axis=1, keepdims=True)
    relative = weights / xp.where(heaviest > 0, heaviest, 1.0)
    scale = _scale_for(relative)
    whole = heaviest == xp.floor(heaviest)
    if bool(xp.any(whole)):
        total = xp.sum(xp.minimum(weights, _PAST_ANY_SMALL), axis=1, keepdims=True)
        whole = whole & (total <= xp.astype(small, xp.float64)[:, None])
        whole = whole & xp.all(weights == xp.floor(weights), axis=1, keepdims=True)
        relative = xp.where(whole, weights, relative)
    scale = xp.where(whole, 1.0, scale)
    counts = to_fixed_point(relative, scale)
    unit = xp.where(whole, 1.0, heaviest / scale)
    return IntegerWeights(counts, unit[:, 0], row_totals(counts), whole[:, 0])


def _scale_for(relative: Array) -> Array:
    """``[T, 1]``: the power of two that brings the sum of weights of at most 1 up to 2⁶⁰ at most.

    It is found in integers. On a GPU, a sum of floats, a logarithm or a power may differ in its last bit.
    """
    xp = namespace(relative)
    powers = move(_POWERS_OF_TWO, xp)
    rough_total = row_totals(to_fixed_point(relative, 2.0**_ROUGH_BITS))
    power = xp.take(powers, xp.searchsorted(powers, rough_total))
    return 2.0 ** (FIXED_POINT_BITS + _ROUGH_BITS) / xp.astype(power, xp.float64)[:, None]
