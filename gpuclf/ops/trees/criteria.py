"""Split criteria.

A split's score is the sum of its branches' scores, and its gain is that less the node's own score. With
totals c and weight w, a branch scores Σc²/w for Gini and for squared error alike, and Σ c log c − w log w
for entropy. Small integer weights take c log c from a fixed-point table, so every device gets the same bits.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float64, log2

from gpuclf.backend import Array, Namespace, helper, move, namespace
from gpuclf.ops.classwise import safe_divide

SQUARES = 0
ENTROPY = 1
GAIN_RATIO = 2

MOST_EXACT_WEIGHT = 1 << 26  # its square is exact in float64, and its table entry fits in int64
TABLE_UNIT = 1 << 28


@lru_cache(maxsize=4)
def _table(xp: Namespace, size: int) -> Array:
    counts = np.arange(size, dtype=np.float64)
    return move(np.rint(counts * np.log2(np.maximum(counts, 1)) * TABLE_UNIT).astype(np.int64), xp)


def entropy_table(xp: Namespace, most: int) -> Array:
    """c log₂ c in fixed point, for counts up to ``most`` at least."""
    return _table(xp, 1 << most.bit_length())


@helper
def exact_term(count: Any, criterion: int, table: Array) -> Any:
    """One label's part of a branch's score, for small integer weights."""
    if criterion == SQUARES:
        return count * count
    return table[count]


@helper
def exact_growth(count: Any, more: Any, criterion: int, table: Array) -> Any:
    """What ``more`` adds to the `exact_term` of ``count``."""
    if criterion == SQUARES:
        return more * (2 * count + more)
    return table[count + more] - table[count]


@helper
def exact_score(terms: Any, weight: Any, criterion: int, table: Array) -> Any:
    """A branch's score from the sum of its `exact_term`."""
    if criterion == SQUARES:
        return float64(terms) / float64(weight)
    return float64(terms - table[weight])


@helper
def float_term(amount: Any, criterion: int) -> Any:
    value = float64(amount)
    if criterion == SQUARES:
        return value * value
    return value * log2(max(value, 1.0))


@helper
def float_score(terms: Any, weight: Any, criterion: int) -> Any:
    if criterion == SQUARES:
        return terms / float64(weight)
    return terms - float_term(weight, criterion)


@helper
def blunt(score: Any) -> Any:
    """The score without its last 12 bits, so that splits which differ only by rounding tie."""
    scaled = score * 4097.0
    return scaled - (scaled - score)


def branch_scores(totals: Array, exact: Array, criterion: int, table: Array) -> Array:
    """``[...]`` from totals ``[..., K + 1]``: the helpers above, over arrays. An empty branch scores 0."""
    xp = namespace(totals)
    values = xp.astype(totals, xp.float64)
    if criterion == SQUARES:
        return safe_divide(xp.sum(values[..., :-1] * values[..., :-1], axis=-1), values[..., -1])
    fixed = table[xp.where(exact[..., None], totals, 0)]
    terms = values * xp.log2(xp.maximum(values, 1.0))
    return xp.where(
        exact,
        xp.astype(xp.sum(fixed[..., :-1], axis=-1) - fixed[..., -1], xp.float64),
        xp.sum(terms[..., :-1], axis=-1) - terms[..., -1],
    )


def entropy_terms(weights: Array, exact: Array, table: Array) -> Array:
    """w log w as ``float64``, in the unit of gains."""
    xp = namespace(weights)
    values = xp.astype(weights, xp.float64)
    fixed = xp.astype(table[xp.where(exact, weights, 0)], xp.float64)
    return xp.where(exact, fixed, values * xp.log2(xp.maximum(values, 1.0)))


def split_information(weights: Array, exact: Array, table: Array) -> Array:
    """The entropy of branch weights ``[..., branches]``, in the unit of gains."""
    xp = namespace(weights)
    totals = xp.concat([weights, xp.sum(weights, axis=-1, keepdims=True)], axis=-1)
    return -branch_scores(totals, exact, ENTROPY, table)
