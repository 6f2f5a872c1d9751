"""The arithmetic of the metrics, for many sets of predictions at once.

Truth ``y`` and predicted ``labels`` are ``int64`` class codes ``[..., q]``, probabilities are ``[..., K, q]``,
and ``weights`` are ``float64`` ``[..., q]`` or None. ``is_class`` is the `one_hot` table of ``y``, ``[..., K, q]``.
Leading axes broadcast. Nothing here waits for the device.
"""

import math
import sys
from typing import NamedTuple

from gpuclf.backend import Array, Namespace, fused, namespace
from gpuclf.metrics.wins import count_wins
from gpuclf.ops.classwise import one_hot, safe_divide
from gpuclf.ops.scatter import scatter_sum


def ratio(top: Array, bottom: Array, undefined: float = math.nan) -> Array:
    """The quotient, and ``undefined`` where ``bottom`` is 0."""
    return namespace(bottom).where(bottom != 0, safe_divide(top, bottom), undefined)


def total(values: Array, weights: Array | None) -> Array:
    """``[...]`` float64: the weighted sum of ``[..., q]`` booleans or floats."""
    xp = namespace(values)
    if weights is not None:
        return xp.sum(xp.astype(values, xp.float64, copy=False) * weights, axis=-1)
    if values.dtype == xp.bool:
        return xp.astype(xp.asarray(xp.count_nonzero(values, axis=-1)), xp.float64)
    return xp.sum(values, axis=-1)


def mean(values: Array, weights: Array | None) -> Array:
    """``[...]`` float64: the weighted mean of ``[..., q]`` booleans or floats."""
    if weights is None:
        return total(values, None) / values.shape[-1]
    return ratio(total(values, weights), total(weights, None))


def mean_of_known(values: Array, weights: Array) -> Array:
    """`mean` over the values that are not NaN."""
    xp = namespace(values)
    known = ~xp.isnan(values)
    return mean(xp.where(known, values, 0.0), xp.where(known, xp.astype(weights, xp.float64), 0.0))


def sum_by(codes: Array, weights: Array | None, size: int) -> Array:
    """``[..., size]`` float64: the weight of each code in ``range(size)``."""
    xp = namespace(codes)
    if weights is not None:
        codes, weights = xp.broadcast_arrays(codes, weights)
    lead = codes.shape[:-1]
    tables = math.prod(lead)
    slots = codes + xp.reshape(xp.arange(0, tables * size, size), (*lead, 1)) if lead else codes
    return xp.reshape(xp.astype(scatter_sum(slots, weights, tables * size), xp.float64, copy=False), (*lead, size))


class OutcomeCounts(NamedTuple):
    """Row weights by class, ``[..., K]``: a confusion matrix's diagonal and margins."""

    hits: Array
    predicted: Array
    actual: Array


def count_outcomes(y: Array, labels: Array, weights: Array | None, n_classes: int) -> OutcomeCounts:
    xp = namespace(labels)
    both = sum_by(xp.where(labels == y, labels + n_classes, labels), weights, 2 * n_classes)
    hits = both[..., n_classes:]
    return OutcomeCounts(hits, hits + both[..., :n_classes], xp.broadcast_to(sum_by(y, weights, n_classes), hits.shape))


class Rate(NamedTuple):
    """A metric of each class as a fraction, ``[..., K]``, so that classes can be pooled."""

    top: Array
    bottom: Array


def macro_average(rate: Rate) -> Array:
    """``[...]``: the mean over the classes for which the rate is defined."""
    xp = namespace(rate.top)
    return mean(safe_divide(*rate), xp.astype(rate.bottom != 0, xp.float64))


def micro_average(rate: Rate) -> Array:
    """``[...]``: the rate of all classes pooled, or 0 where even that is undefined."""
    return ratio(total(rate.top, None), total(rate.bottom, None), 0.0)


def precision(counts: OutcomeCounts) -> Rate:
    return Rate(counts.hits, counts.predicted)


def recall(counts: OutcomeCounts) -> Rate:
    return Rate(counts.hits, counts.actual)


def f_beta(counts: OutcomeCounts, beta: float = 1.0) -> Rate:
    """(1 + β²) TP / ((1 + β²) TP + β² FN + FP), which is defined even where precision or recall is not."""
    if math.isinf(beta):
        return recall(counts)
    return Rate((1 + beta**2) * counts.hits, beta**2 * counts.actual + counts.predicted)


def accuracy(y: Array, labels: Array, weights: Array | None) -> Array:
    return mean(labels == y, weights)


def balanced_accuracy(counts: OutcomeCounts) -> Array:
    """The mean recall of the classes that occur."""
    return macro_average(recall(counts))


@fused
def _minus_clipped_log(xp: Namespace, chance: Array, least: float, most: float) -> Array:
    return -xp.log(xp.minimum(xp.maximum(chance, least), most))


def surprise(chance: Array, epsilon: float = sys.float_info.epsilon) -> Array:
    """Minus the log of chances clipped to ``[epsilon, 1 - epsilon]``, so that one certain mistake is not infinite."""
    return _minus_clipped_log(chance, epsilon, 1 - epsilon)


@fused
def squared_gaps(xp: Namespace, proba: Array, target: Array) -> Array:
    return xp.square(proba - target)


def log_losses(is_class: Array, proba: Array, epsilon: float = sys.float_info.epsilon) -> Array:
    """``[..., q]``: the `surprise` at the true class's probability."""
    xp = namespace(proba)
    return surprise(xp.sum(xp.where(is_class, proba, 0.0), axis=-2), epsilon)


def brier_terms(is_class: Array, proba: Array, halved: bool | None = None) -> Array:
    """``[..., K, q]``: each probability's squared error.

    As in scikit-learn, they are by default halved for two classes, whose two errors are equal.
    """
    xp = namespace(proba)
    terms = squared_gaps(proba, xp.astype(is_class, xp.float64, copy=False))
    if halved or (halved is None and proba.shape[-2] == 2):
        terms *= 0.5
    return terms


def brier_losses(is_class: Array, proba: Array, halved: bool | None = None) -> Array:
    """``[..., q]``: the squared distance from the probabilities to the truth, between 0 and 2 unless it is halved."""
    return namespace(proba).sum(brier_terms(is_class, proba, halved), axis=-2)


def squared_error(y: Array, predicted: Array, weights: Array | None) -> Array:
    return mean((y - predicted) ** 2, weights)


def absolute_error(y: Array, predicted: Array, weights: Array | None) -> Array:
    return mean(abs(y - predicted), weights)


def r_squared(y: Array, predicted: Array, weights: Array | None) -> Array:
    """For float targets. Against a constant ``y`` it is 1 for exact predictions, and otherwise 0."""
    xp = namespace(predicted)
    shifted = y - y[..., :1]  # so that a constant has no variance at all
    variance = mean((shifted - mean(shifted, weights)[..., None]) ** 2, weights)
    error = squared_error(y, predicted, weights)
    rows = y.shape[-1] if weights is None else total(weights > 0, None)
    score = xp.where(error == 0, 1.0, 1 - ratio(error, xp.asarray(variance), 1.0))
    return xp.where(xp.asarray(rows) < 2, math.nan, score)


class Ranking(NamedTuple):
    """Rows by falling score, ``[..., q]``. Rows with equal scores share a level; spare levels are empty."""

    order: Array  # the row at each rank
    level: Array  # the level at each rank
    positives: Array  # the weight of positive rows at each level
    negatives: Array


def rank(positive: Array, scores: Array, weights: Array | None) -> Ranking:
    """Rank rows with boolean truth ``positive``."""
    xp = namespace(scores)
    positive, scores = xp.broadcast_arrays(positive, scores)
    rows = scores.shape[-1]
    order = xp.argsort(-scores, axis=-1, stable=False)
    ranked = xp.take_along_axis(scores, order, axis=-1)
    level = xp.cumulative_sum(xp.astype(ranked[..., 1:] != ranked[..., :-1], xp.int64), axis=-1, include_initial=True)
    if weights is not None:
        weights = xp.take_along_axis(xp.broadcast_to(weights, scores.shape), order, axis=-1)
    sums = sum_by(xp.where(xp.take_along_axis(positive, order, axis=-1), level, level + rows), weights, 2 * rows)
    return Ranking(order, level, sums[..., :rows], sums[..., rows:])


def _outranked_by(ranking: Ranking) -> Array:
    """``[..., q]``: the share of positives that score above each level, counting a tie as half."""
    reached = namespace(ranking.positives).cumulative_sum(ranking.positives, axis=-1)
    return ratio(reached - ranking.positives / 2, reached[..., -1:])


@fused
def _pair_count(xp: Namespace, positives: Array, rows: float) -> Array:
    return positives * (rows - positives)


def ordered_pairs(positive: Array, scores: Array, weights: Array | None, signed: bool = True) -> Rate:
    """``[...]`` each: of the pairs of a positive and a negative row, the share in which the positive scores higher.

    A tie counts as half. A score that is NaN, as another library's model may give, makes the share NaN. It is quicker
    if the scores are not ``signed``.
    """
    xp = namespace(scores)
    if weights is None:
        wins = count_wins(positive, xp.astype(scores, xp.float64, copy=False), signed)
        return Rate(wins, _pair_count(total(positive, None), float(scores.shape[-1])))
    ranking = rank(positive, scores, weights)
    wins = total(_outranked_by(ranking), ranking.negatives)  # the weights of the positives count as adding up to 1
    pairs = xp.where(total(ranking.positives, None) != 0, total(ranking.negatives, None), 0.0)
    return Rate(xp.where(xp.any(xp.isnan(scores), axis=-1), math.nan, wins), pairs)


def roc_area(positive: Array, scores: Array, weights: Array | None) -> Array:
    """The chance that a positive row outranks a negative one. NaN without both."""
    return ratio(*ordered_pairs(positive, scores, weights))


def average_precision(ranking: Ranking) -> Array:
    """The mean, over positive rows, of the precision at their level. 0 without any."""
    xp = namespace(ranking.positives)
    found = xp.cumulative_sum(ranking.positives, axis=-1)
    precisions = safe_divide(found, found + xp.cumulative_sum(ranking.negatives, axis=-1))
    return safe_divide(total(precisions, ranking.positives), found[..., -1])


def against_the_rest(y: Array, scores: Array, weights: Array | None) -> tuple[Array, Array, Array | None]:
    """The arguments for `rank` or `roc_area` that take each class against the rest, by its scores ``[..., K, q]``."""
    return one_hot(y, scores.shape[-2]), scores, None if weights is None else weights[..., None, :]


def pairwise_roc_area(y: Array, scores: Array, weights: Array | None, by_prevalence: bool) -> Array:
    """Hand and Till's multiclass area: the mean over ordered pairs of the classes that occur."""
    xp = namespace(scores)
    n_classes = scores.shape[-2]
    ranking = rank(*against_the_rest(y, scores, weights))

    def ranked(values: Array) -> Array:
        return xp.take_along_axis(xp.broadcast_to(values[..., None, :], ranking.order.shape), ranking.order, axis=-1)

    outranked = xp.take_along_axis(_outranked_by(ranking), ranking.level, axis=-1)
    wins = sum_by(ranked(y), outranked if weights is None else outranked * ranked(weights), n_classes)
    support = sum_by(y, weights, n_classes)[..., None, :]
    areas = xp.where(xp.eye(n_classes, dtype=xp.bool), math.nan, ratio(wins, support))
    shares = xp.broadcast_to(support + support.mT if by_prevalence else xp.ones(()), areas.shape)
    flat = (*areas.shape[:-2], -1)
    return mean_of_known(xp.reshape(areas, flat), xp.reshape(shares, flat))
