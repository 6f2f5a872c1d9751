"""The sums over test rows from which a sweep's standard scores follow, all in one pass."""

import sys
from typing import NamedTuple

from numpy import float64

from gpuclf.backend import Array, kernel, namespace
from gpuclf.metrics.formulas import squared_gaps, surprise, total
from gpuclf.ops.classwise import one_hot

_LEAST_CHANCE = sys.float_info.epsilon  # below it, `surprise` clips
_GPU_ROWS = 32  # that one thread sums


class Truth(NamedTuple):
    """Of the q test rows of D data sets."""

    y: Array  # [D, q] class codes
    posterior: Array | None  # [D, K, q]
    regret: Array | None  # [D, K, q] the cost of predicting each class


class ClassTotals(NamedTuple):
    """``[D, P, K]`` float64: each class's part of a sum over the rows. It is 0 if what it needs is not given."""

    hits: Array
    predicted: Array
    actual: Array
    regret: Array  # of the rows for which the class is predicted
    log_loss: Array
    clipped: Array  # rows of the class whose probability is too small for the log loss
    squared_error: Array  # of its probability, against whether a row is of the class
    cross_entropy: Array  # this and the next are against the posterior
    squared_gap: Array


class _Answers(NamedTuple):
    labels: Array  # [D, P, q]
    proba: Array | None  # [D, P, K, q]
    log_proba: Array | None  # clipped; for the kernel


def class_totals(truth: Truth, labels: Array, proba: Array | None, n_classes: int) -> ClassTotals:
    """For the ``labels[D, P, q]`` and ``proba[D, P, K, q]`` of P candidates."""
    xp = namespace(labels)
    answers = _Answers(labels, proba, None)
    if not xp.compiled:
        return _portable_totals(truth, answers, n_classes)
    if proba is not None:  # `surprise` but for its sign, in half the passes
        clipped = proba.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        answers = _Answers(labels, proba, xp.log(clipped, out=clipped))
    sets, candidates, rows = labels.shape
    parts = -(-rows // _GPU_ROWS) if xp.gpu_shapes else 1
    sums = xp.empty((len(ClassTotals._fields), sets, candidates, n_classes, parts), dtype=xp.float64)
    _sum_rows[sets, candidates, n_classes, parts](truth, answers, sums, steps=4 * rows / parts)
    return ClassTotals(*xp.unstack(xp.sum(sums, axis=-1)))


def _portable_totals(truth: Truth, answers: _Answers, n_classes: int) -> ClassTotals:
    xp = namespace(truth.y)
    chosen = xp.astype(one_hot(answers.labels, n_classes), xp.float64)
    is_class = xp.broadcast_to(xp.astype(one_hot(truth.y[:, None, :], n_classes), xp.float64), chosen.shape)
    sums = {"hits": total(chosen, is_class), "predicted": total(chosen, None), "actual": total(is_class, None)}
    if truth.regret is not None:
        sums["regret"] = total(chosen, truth.regret[:, None, ...])
    if answers.proba is not None:
        sums["log_loss"] = total(surprise(answers.proba), is_class)
        sums["clipped"] = total(answers.proba < _LEAST_CHANCE, is_class)
        sums["squared_error"] = total(squared_gaps(answers.proba, is_class), None)
    if answers.proba is not None and truth.posterior is not None:
        sums["cross_entropy"] = total(surprise(answers.proba), truth.posterior[:, None, ...])
        sums["squared_gap"] = total(squared_gaps(answers.proba, truth.posterior[:, None, ...]), None)
    return ClassTotals(*(sums.get(name, xp.zeros_like(sums["hits"])) for name in ClassTotals._fields))


@kernel
def _sum_rows(
    data_set: int, candidate: int, label: int, part: int, /, truth: Truth, answers: _Answers, sums: Array
) -> None:
    """One item is one class on a part of the rows. The parts take rows in turn, so that neighbours read together."""
    hits = 0.0
    predicted = 0.0
    actual = 0.0
    regret = 0.0
    log_loss = 0.0
    clipped = 0.0
    squared_error = 0.0
    cross_entropy = 0.0
    squared_gap = 0.0
    for row in range(part, truth.y.shape[1], sums.shape[4]):
        is_class = float64(truth.y[data_set, row] == label)
        chosen = float64(answers.labels[data_set, candidate, row] == label)
        hits += chosen * is_class
        predicted += chosen
        actual += is_class
        if truth.regret is not None:
            regret += chosen * truth.regret[data_set, label, row]
        if answers.proba is not None and answers.log_proba is not None:
            chance = answers.proba[data_set, candidate, label, row]
            surprised = -answers.log_proba[data_set, candidate, label, row]
            log_loss += is_class * surprised
            clipped += is_class * float64(chance < _LEAST_CHANCE)
            squared_error += (chance - is_class) * (chance - is_class)
            if truth.posterior is not None:
                posterior = truth.posterior[data_set, label, row]
                cross_entropy += posterior * surprised
                squared_gap += (chance - posterior) * (chance - posterior)
    sums[0, data_set, candidate, label, part] = hits  # in the order of `ClassTotals`
    sums[1, data_set, candidate, label, part] = predicted
    sums[2, data_set, candidate, label, part] = actual
    sums[3, data_set, candidate, label, part] = regret
    sums[4, data_set, candidate, label, part] = log_loss
    sums[5, data_set, candidate, label, part] = clipped
    sums[6, data_set, candidate, label, part] = squared_error
    sums[7, data_set, candidate, label, part] = cross_entropy
    sums[8, data_set, candidate, label, part] = squared_gap
