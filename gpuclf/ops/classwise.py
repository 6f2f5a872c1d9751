"""Arithmetic across classes, on arrays ``[..., K, q]``.

Rows come last because NumPy and CuPy both reduce a short last axis slowly.
"""

import math

import numpy as np

from gpuclf.backend import Array, Namespace, fused, helper, is_array, kernel, move, namespace, spans

# Scores that are equal on paper differ by rounding, in a way that depends on the order of their sums and so on the
# device. A score ties with the highest if it falls short by at most _TIE_GAP + _TIE_SHARE * |highest|.
_TIE_GAP = 1e-12
_TIE_SHARE = 1e-14


@helper
def _ties_with(score: Array, highest: Array) -> Array:
    """For numbers or arrays. Products, one for each sign of ``highest``, keep an infinite one from giving NaN."""
    return (score >= highest * (1 - _TIE_SHARE) - _TIE_GAP) | (score >= highest * (1 + _TIE_SHARE) - _TIE_GAP)


@kernel
def _best_of_each(table: int, row: int, /, scores: Array, out: Array) -> None:
    highest = scores[table, 0, row]
    for label in range(1, scores.shape[1]):
        score = scores[table, label, row]
        highest = score if score > highest else highest
    best = 0
    for label in range(scores.shape[1] - 1, -1, -1):
        best = label if _ties_with(scores[table, label, row], highest) else best
    out[table, row] = best


def _ties(scores: Array) -> tuple[Array, Array]:
    """Which scores tie with the highest of their row, and that highest."""
    highest = namespace(scores).max(scores, axis=-2, keepdims=True)
    return _ties_with(scores, highest), highest


def level_ties(probabilities: Array, *, logs: bool = False) -> Array:
    """Probabilities, or their ``logs``, with ties for the lead made exact. A plain ``argmax`` then gives `best_class`.

    Where all K classes tie, each gets exactly 1/K. Its last bit would otherwise tell apart fits that know nothing, and
    under leave-one-out with balanced weights that reveals the class that was left out.
    """
    xp = namespace(probabilities)
    classes = probabilities.shape[-2]
    even = -math.log(classes) if logs else 1 / classes
    tied, highest = _ties(probabilities)
    return xp.where(tied, xp.where(xp.abs(highest - even) <= _TIE_GAP, even, highest), probabilities)


@fused
def level_margins(xp: Namespace, log_odds: Array) -> Array:
    """The log odds of two classes, and exactly 0 where they tie."""
    return xp.where(xp.abs(log_odds) <= _TIE_GAP, 0.0, log_odds)


def best_class(scores: Array) -> Array:
    """``[..., q]``: the first class whose ``float64`` score is the highest, up to rounding.

    Scores must be on a scale where 1e-12 is nothing, as probabilities, their logarithms and votes are.
    """
    xp = namespace(scores)
    if not xp.compiled:
        return xp.argmax(xp.astype(_ties(scores)[0], xp.int8), axis=-2)
    *lead, classes, rows = scores.shape
    tables = math.prod(lead)
    out = xp.empty((tables, rows), dtype=xp.int64)
    _best_of_each[tables, rows](xp.reshape(scores, (tables, classes, rows)), out, steps=classes)
    return xp.reshape(out, (*lead, rows))


@kernel
def _add_each(table: int, places: range, /, votes: Array, totals: Array) -> None:
    for voter in range(votes.shape[1]):
        for place in places:
            totals[table, place] += votes[table, voter, place]


def add_votes(totals: Array | None, votes: Array, axis: int) -> Array:
    """``totals``, if any, plus the ``float64`` votes along an axis, one after another.

    Unlike ``sum``, this rounds alike on every device, and however the votes are divided between calls.
    """
    xp = namespace(votes)
    lead = votes.shape[:axis]
    rest = votes.shape[axis + 1 :]
    tables = math.prod(lead)
    voters = votes.shape[axis]
    places = math.prod(rest)
    votes = xp.reshape(votes, (tables, voters, places))
    if totals is None:
        totals = xp.zeros((tables, places), dtype=xp.float64)
    else:
        totals = xp.reshape(totals, (tables, places), copy=True)
    if xp.compiled:
        _add_each[tables, spans(xp, places, cpu=1024)](votes, totals, steps=voters)
    else:
        for voter in range(voters):
            totals += votes[:, voter, :]
    return xp.reshape(totals, (*lead, *rest))


def one_hot(codes: Array, n_classes: int) -> Array:
    """``[..., K, q]`` booleans from class codes ``[..., q]``."""
    xp = namespace(codes)
    return codes[..., None, :] == xp.arange(n_classes, dtype=codes.dtype)[:, None]


def class_pairs(n_classes: int, xp: Namespace) -> tuple[Array, Array]:
    """``[J]`` each: the first and the second class of every pair, in the order (0, 1), (0, 2), …"""
    first, second = xp.unstack(move(np.stack(np.triu_indices(n_classes, 1)), xp))
    return first, second


@fused
def safe_log(xp: Namespace, values: Array) -> Array:
    """The logarithm, with ``log 0 = -inf`` and no warning."""
    positive = values > 0
    return xp.where(positive, xp.log(xp.where(positive, values, 1.0)), -math.inf)


@fused
def _quotient_or_zero(xp: Namespace, top: Array, bottom: Array) -> Array:
    nonzero = bottom != 0
    return xp.where(nonzero, top / xp.where(nonzero, bottom, 1.0), 0.0)


def safe_divide(top: Array, bottom: Array) -> Array:
    """The quotient, and 0 where ``bottom`` is 0."""
    xp = namespace(bottom)
    if is_array(top) and top.dtype == bottom.dtype == xp.float64:
        return _quotient_or_zero(top, bottom)
    return _quotient_or_zero.function(xp, top, bottom)  # step by step, since fusing promotes other types its own way


def small_product(left: Array, right: Array) -> Array:
    """``left @ right``, where an operand that is broadcast along the leading axes is small.

    CuPy broadcasts through tables of pointers, which take up to a dozen launches to build. A copy takes one.
    """
    xp = namespace(left)
    if xp.gpu_shapes and left.shape[:-2] != right.shape[:-2]:
        lead = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        left, right = (xp.broadcast_to(operand, (*lead, *operand.shape[-2:])) for operand in (left, right))
    return left @ right
