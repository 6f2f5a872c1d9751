"""Arithmetic across classes, on arrays ``[..., K, q]``.

Rows come last because NumPy and CuPy both reduce a short last axis slowly.
"""

import math

from gpuclf.backend import Array, kernel, namespace, thread, threads


@kernel
def _best_of_each(first: int, last: int, scores: Array, out: Array) -> None:
    """One item is one row of one table of scores."""
    rows = scores.shape[2]
    table = (first + thread()) // rows
    row = (first + thread()) % rows
    for item in range(first + thread(), last, threads()):
        if row >= rows:
            table += row // rows
            row = row % rows
        best = 0
        highest = scores[table, 0, row]
        for label in range(1, scores.shape[1]):
            score = scores[table, label, row]
            best = label if score > highest else best
            highest = score if score > highest else highest
        out[item] = best
        row += threads()


def best_class(scores: Array) -> Array:
    """``[..., q]``: the class with the highest ``float64`` score; the first on a tie."""
    xp = namespace(scores)
    if not xp.compiled:
        return xp.argmax(scores, axis=-2)
    *lead, classes, rows = scores.shape
    tables = math.prod(lead)
    out = xp.empty(tables * rows, dtype=xp.int64)
    _best_of_each(tables * rows, xp.reshape(scores, (tables, classes, rows)), out, steps=classes)
    return xp.reshape(out, (*lead, rows))


def one_hot(codes: Array, n_classes: int) -> Array:
    """``[..., K, q]`` booleans from class codes ``[..., q]``."""
    xp = namespace(codes)
    return codes[..., None, :] == xp.arange(n_classes, dtype=codes.dtype)[:, None]


def safe_log(values: Array) -> Array:
    """The logarithm, with ``log 0 = -inf`` and no warning."""
    xp = namespace(values)
    return xp.where(values > 0, xp.log(xp.where(values > 0, values, 1.0)), -math.inf)


def safe_divide(top: Array, bottom: Array) -> Array:
    """The quotient, and 0 where ``bottom`` is 0."""
    xp = namespace(bottom)
    return xp.where(bottom != 0, top / xp.where(bottom != 0, bottom, 1.0), 0.0)


def softmax(scores: Array) -> Array:
    """Probabilities from log scores, of which at least one per row is finite."""
    xp = namespace(scores)
    powers = xp.exp(scores - xp.max(scores, axis=-2, keepdims=True))
    powers /= xp.sum(powers, axis=-2, keepdims=True)
    return powers


def log_softmax(scores: Array) -> Array:
    """The logarithm of `softmax`, which does not underflow."""
    xp = namespace(scores)
    shifted = scores - xp.max(scores, axis=-2, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=-2, keepdims=True))
