"""Split criteria.

A split's score is the sum of its branches' scores, and its gain is that less the node's own score. A branch with
label totals c and weight w scores

    Σ c² / w               for Gini and for squared error alike
    Σ c log c − w log w    for entropy and gain ratio

A classification tree whose weights are small whole numbers is scored *in integers*: it sums the terms as integers and
takes c log c from a fixed-point table, so every device gets the same bits. Other trees sum them as floats.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float64, int64, log2

from gpuclf.backend import Array, Namespace, helper, move, namespace
from gpuclf.models.tree.grower.records import SplitSearch
from gpuclf.ops.classwise import safe_divide

SQUARES = 0
ENTROPY = 1
GAIN_RATIO = 2

MOST_SMALL_TOTAL = 1 << 26  # of a tree's weights: float64 holds its square, and int64 its table entry
TABLE_UNIT = 1 << 28  # one bit of entropy, in the table's fixed point
_DROPS_12_BITS = 2.0**12 + 1  # the factor of Veltkamp's splitting
# A Gini score rises by at most twice the weight that moves. These two keep that bound on the safe side of rounding.
_UNDER_HALF = 0.49
_MARGIN_BITS = 36


# For kernels


@helper
def squares_term(amount: Any) -> Any:
    return amount * amount


@helper
def squares_score(terms: Any, weight: Any) -> Any:
    return float64(terms) / float64(weight)


@helper
def integer_term(count: Any, criterion: int, table: Array) -> Any:
    """One label's part of a branch's score, in integers."""
    if criterion == SQUARES:
        return squares_term(count)
    return table[count]


@helper
def term_growth(count: Any, more: Any, criterion: int, table: Array) -> Any:
    """What so many more of a label add to its `integer_term`."""
    if criterion == SQUARES:
        return (2 * count + more) * more
    return table[count + more] - table[count]


@helper
def integer_score(terms: Any, weight: Any, criterion: int, table: Array) -> Any:
    """A branch's score from the sum of its `integer_term`."""
    if criterion == SQUARES:
        return squares_score(terms, weight)
    return float64(terms - table[weight])


@helper
def float_term(amount: Any, criterion: int) -> Any:
    """One label's part of a branch's score, in floats."""
    value = float64(amount)
    if criterion == SQUARES:
        return squares_term(value)
    return value * log2(max(value, 1.0))


@helper
def float_score(terms: Any, weight: Any, criterion: int) -> Any:
    """A branch's score from the sum of its `float_term`."""
    if criterion == SQUARES:
        return squares_score(terms, weight)
    return terms - float_term(weight, criterion)


@helper
def round_score(score: Any) -> Any:
    """A float score without its last 12 bits, so that splits which differ only by rounding tie. Arrays work too."""
    scaled = score * _DROPS_12_BITS
    return scaled - (scaled - score)


@helper
def weight_to_skip(shortfall: float, node_weight: Any) -> Any:
    """How much weight can change sides without a Gini score making up this shortfall."""
    return int64(shortfall * _UNDER_HALF) - (node_weight >> _MARGIN_BITS)


@helper
def node_score(search: SplitSearch, tree: int, totals: Array) -> Any:
    """The score of a node with ``totals[K + 1]`` that is not split."""
    labels = totals.shape[0] - 1
    if search.in_integers[tree]:
        whole_terms = 0
        label = 0
        while label < labels:
            whole_terms += integer_term(totals[label], search.criterion, search.table)
            label += 1
        return integer_score(whole_terms, totals[labels], search.criterion, search.table)
    terms = 0.0
    for label in range(labels):
        terms += float_term(totals[label], search.criterion)
    return float_score(terms, totals[labels], search.criterion)


@helper
def gain_ratio(search: SplitSearch, tree: int, gain: float, left: int, right: int) -> Any:
    """The gain over the entropy of the weights of the two branches."""
    if search.in_integers[tree]:
        information = -integer_score(search.table[left] + search.table[right], left + right, ENTROPY, search.table)
    else:
        information = -float_score(float_term(left, ENTROPY) + float_term(right, ENTROPY), left + right, ENTROPY)
    return gain / information if information > 0 else 0.0


# For arrays


def _c_log_c(counts: Array) -> Array:
    xp = namespace(counts)
    values = xp.astype(counts, xp.float64)
    return values * xp.log2(xp.maximum(values, 1.0))


@lru_cache(maxsize=4)
def _table(size: int) -> np.ndarray:
    """Kept on the host: on a GPU it would pin the whole block of the memory pool that it was cut from."""
    return np.rint(_c_log_c(np.arange(size)) * TABLE_UNIT).astype(np.int64)


def entropy_table(xp: Namespace, most: int) -> Array:
    """c log₂ c in fixed point, for counts up to ``most`` at least."""
    return move(_table(1 << most.bit_length()), xp)


def branch_scores(totals: Array, in_integers: Array, criterion: int, table: Array) -> Array:
    """``[...]`` from totals ``[..., K + 1]``. An empty branch scores 0."""
    xp = namespace(totals)
    if criterion == SQUARES:
        values = xp.astype(totals, xp.float64)
        return safe_divide(xp.sum(squares_term(values[..., :-1]), axis=-1), values[..., -1])

    def score(terms: Array) -> Array:
        return xp.sum(terms[..., :-1], axis=-1) - terms[..., -1]

    fixed = score(table[xp.where(in_integers[..., None], totals, 0)])
    floats = score(_c_log_c(totals))
    return xp.where(in_integers, xp.astype(fixed, xp.float64), floats)


def entropy_terms(weights: Array, in_integers: Array, table: Array) -> Array:
    """w log w as ``float64``, in the unit of gains."""
    xp = namespace(weights)
    fixed = table[xp.where(in_integers, weights, 0)]
    return xp.where(in_integers, xp.astype(fixed, xp.float64), _c_log_c(weights))


def split_information(left: Array, right: Array, in_integers: Array, table: Array) -> Array:
    """The entropy of two branches' weights, in the unit of gains. Gain ratio divides by it."""
    return -branch_scores(namespace(left).stack([left, right, left + right], axis=-1), in_integers, ENTROPY, table)


def gain_ratios(gain: Array, information: Array) -> Array:
    return safe_divide(gain, namespace(gain).maximum(information, 0.0))
