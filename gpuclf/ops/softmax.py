"""The softmax of scores ``[..., K, q]``; and each row's log loss under it, with its derivatives by the scores."""

from typing import NamedTuple

from numpy import exp, log

from gpuclf.backend import Array, Spans, helper, kernel, map_arrays, namespace
from gpuclf.ops.classwise import class_pairs, one_hot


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


class LabelledRows(NamedTuple):
    """A block of b rows, as each of G members sees it."""

    labels: Array  # [G, b] class codes
    weights: Array  # [G, b]
    offsets: Array  # [G, K or more]; the last K are added to the scores of each class
    trained: Array | None = None  # [G, K] 1, or 0 for a class whose score is held, so that it gets no errors


class LossTerms(NamedTuple):
    """Of F fits, with p = softmax(scores + offsets)."""

    losses: Array  # [F, b] −log p[y], without the weights
    errors: Array  # [F, K, b] w (pₖ − [y = k])
    pairs: Array | None  # [F, pairs, b] w pₖ pₗ in the order of `class_pairs`


def loss_terms(scores: Array, rows: LabelledRows, with_pairs: bool = False) -> LossTerms:
    """The terms at ``scores[F, K, b]``, which may be overwritten. Each member has F / G consecutive fits."""
    xp = namespace(scores)
    if not xp.compiled:
        return _portable_terms(scores, rows, with_pairs)
    fits, classes, count = scores.shape
    losses = xp.empty((fits, count), dtype=scores.dtype)
    pairs = xp.empty((fits, classes * (classes - 1) // 2, count), dtype=xp.float64) if with_pairs else None
    out = LossTerms(losses, scores, pairs)
    if xp.gpu_shapes:
        _terms_of_row[fits, count](rows, out, steps=4 * classes)
        return out
    # NumPy's exp and log take several values at once, so on a CPU they are much quicker than a kernel's.
    grid = (fits, Spans(count, 512))
    totals = xp.empty_like(losses)
    _before_exp[grid](rows, out, steps=classes / 2)
    xp.exp(scores, out=scores)
    _after_exp[grid](rows, totals, out, steps=classes / 2)
    losses += xp.log(totals, out=totals)
    return out


def _portable_terms(scores: Array, rows: LabelledRows, with_pairs: bool) -> LossTerms:
    xp = namespace(scores)
    fits, classes, _ = scores.shape
    rows = map_arrays(lambda table: xp.repeat(table, fits // table.shape[0], axis=0), rows)
    weights = rows.weights[:, None, :]
    log_p = log_softmax(scores + rows.offsets[:, -classes:, None])
    p = xp.exp(log_p)
    is_label = one_hot(rows.labels, classes)
    errors = weights * (p - xp.astype(is_label, xp.float64))
    one, other = class_pairs(classes, xp)
    return LossTerms(
        losses=-xp.sum(xp.where(is_label, log_p, 0.0), axis=1),
        errors=errors if rows.trained is None else errors * rows.trained[..., None],
        pairs=weights * xp.take(p, one, axis=1) * xp.take(p, other, axis=1) if with_pairs else None,
    )


# The kernels work in place: `out.errors` holds the scores, then their powers, then p, and at last the errors.
# Rows are the inner loops, which a CPU takes several at a time.


@helper
def _member_of(fit: int, rows: LabelledRows, out: LossTerms) -> int:
    return fit // (out.losses.shape[0] // rows.labels.shape[0])


@helper
def _shift_scores(fit: int, span: range, rows: LabelledRows, out: LossTerms) -> None:
    """Add the offsets, and subtract each row's highest score. The loss starts as minus the score of the row's class."""
    member = _member_of(fit, rows, out)
    classes = out.errors.shape[1]
    for label in range(classes):
        offset = rows.offsets[member, rows.offsets.shape[1] - classes + label]
        for row in span:
            score = out.errors[fit, label, row] + offset
            out.errors[fit, label, row] = score
            out.losses[fit, row] = score if label == 0 else max(out.losses[fit, row], score)  # the highest so far
    for label in range(classes):
        for row in span:
            out.errors[fit, label, row] -= out.losses[fit, row]
    for row in span:
        out.losses[fit, row] = -out.errors[fit, rows.labels[member, row], row]


@helper
def _derive_from_powers(fit: int, span: range, rows: LabelledRows, totals: Array, out: LossTerms) -> None:
    """Fill the pairs, the errors, and the ``totals`` of the powers, whose logarithms the losses still lack."""
    member = _member_of(fit, rows, out)
    classes = out.errors.shape[1]
    for row in span:
        totals[fit, row] = 0.0
    for label in range(classes):
        for row in span:
            totals[fit, row] += out.errors[fit, label, row]
    for label in range(classes):
        for row in span:
            out.errors[fit, label, row] /= totals[fit, row]
    if out.pairs is not None:
        pair = 0
        for label in range(classes):
            for other in range(label + 1, classes):
                for row in span:
                    both = out.errors[fit, label, row] * out.errors[fit, other, row]
                    out.pairs[fit, pair, row] = rows.weights[member, row] * both
                pair += 1
    for label in range(classes):
        trained = 1.0 if rows.trained is None else rows.trained[member, label]
        for row in span:
            error = out.errors[fit, label, row] - (1.0 if rows.labels[member, row] == label else 0.0)
            out.errors[fit, label, row] = rows.weights[member, row] * error * trained


@kernel
def _before_exp(fit: int, span: range, /, rows: LabelledRows, out: LossTerms) -> None:
    _shift_scores(fit, span, rows, out)


@kernel
def _after_exp(fit: int, span: range, /, rows: LabelledRows, totals: Array, out: LossTerms) -> None:
    _derive_from_powers(fit, span, rows, totals, out)


@helper
def terms_of_row(fit: int, row: int, rows: LabelledRows, out: LossTerms) -> None:
    """`loss_terms` for one row, whose scores are in ``out.errors``."""
    _shift_scores(fit, range(row, row + 1), rows, out)
    loss = out.losses[fit, row]
    for label in range(out.errors.shape[1]):
        out.errors[fit, label, row] = exp(out.errors[fit, label, row])
    _derive_from_powers(fit, range(row, row + 1), rows, out.losses, out)  # the loss's place holds the total
    out.losses[fit, row] = loss + log(out.losses[fit, row])


@kernel
def _terms_of_row(fit: int, row: int, /, rows: LabelledRows, out: LossTerms) -> None:
    terms_of_row(fit, row, rows, out)
