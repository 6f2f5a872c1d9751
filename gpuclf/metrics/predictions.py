"""Metrics of predicted labels."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclf.backend import Array, move, namespace, to_host
from gpuclf.metrics import formulas
from gpuclf.metrics.formulas import Tally, mean, total
from gpuclf.metrics.reading import (
    check_option,
    device_of,
    is_multilabel,
    metric,
    read_costs,
    read_indicators,
    read_labels,
    read_listed,
    union,
)
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.labels import as_array, encode, read_weights


class Predictions(NamedTuple):
    """Truth and predictions on one device: class codes ``[q]``, or booleans ``[L, q]`` for multilabel data."""

    truth: Array
    predicted: Array
    weights: Array | None
    classes: np.ndarray  # what occurs in either; column numbers for multilabel data

    @property
    def multilabel(self) -> bool:
        return self.truth.ndim == 2

    def tally(self, labels: np.ndarray) -> Tally:
        """``[len(labels)]`` counts; zeros for a label that never occurs."""
        if self.multilabel:
            return Tally(*(total(table, self.weights) for table in self._indicators(labels)))
        xp, count = namespace(self.truth), len(self.classes)
        places = encode(labels, self.classes, xp) % (count + 1)  # -1 goes to a spare class that no row has
        counts = formulas.count_outcomes(self.truth, self.predicted, self.weights, count + 1)
        return Tally(*(xp.take(column, places) for column in counts))

    def tally_rows(self, labels: np.ndarray) -> Tally:
        """``[q]`` counts over the labels of each row of multilabel data."""
        return Tally(*(total(table.T, None) for table in self._indicators(labels)))

    def _indicators(self, labels: np.ndarray) -> tuple[Array, Array, Array]:
        if not set(labels.tolist()) <= set(self.classes.tolist()):
            raise ValueError(f"For multilabel data, labels must be column numbers below {len(self.classes)}.")
        xp = namespace(self.truth)
        truth, predicted = (xp.take(t, move(labels.astype(np.int64), xp), axis=0) for t in self[:2])
        return truth & predicted, predicted, truth


def read_predictions(y_true: Any, y_pred: Any, sample_weight: Any, *, multilabel: bool = False) -> Predictions:
    """The arguments of a metric of labels, which may or may not take multilabel data."""
    xp = device_of(y_pred, y_true)
    y_true, y_pred = (y if hasattr(y, "shape") else as_array(y) for y in (y_true, y_pred))
    if multilabel and is_multilabel(y_true):
        truth, predicted = read_indicators(y_true, "y_true", xp), read_indicators(y_pred, "y_pred", xp)
        if truth.shape != predicted.shape:
            raise ValueError(f"y_true has shape {y_true.shape}, but y_pred has shape {y_pred.shape}.")
        classes = np.arange(truth.shape[0])
    else:
        truth, actual = read_labels(y_true, "y_true")
        predicted, guessed = read_labels(y_pred, "y_pred", truth.shape[0])
        classes = union(actual, guessed)
        truth, predicted = encode(truth, classes, xp), encode(predicted, classes, xp)
    return Predictions(truth, predicted, read_weights(sample_weight, truth.shape[-1], xp), classes)


@metric
def accuracy_score(y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None) -> float:
    """The share of rows that are right, or their weight if not ``normalize``. Multilabel rows must be all right."""
    data = read_predictions(y_true, y_pred, sample_weight, multilabel=True)
    right = data.truth == data.predicted
    if data.multilabel:
        right = namespace(right).all(right, axis=0)
    return float((mean if normalize else total)(right, data.weights))


@metric
def balanced_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False) -> float:
    """The mean recall of the classes in ``y_true``. ``adjusted`` rescales it so that chance scores 0."""
    data = read_predictions(y_true, y_pred, sample_weight)
    counts = data.tally(data.classes)
    score = float(formulas.balanced_accuracy(counts))
    if not adjusted:
        return score
    chance = 1 / float(total(counts.actual > 0, None))
    return (score - chance) / (1 - chance) if chance < 1 else math.nan


def _confusion(data: Predictions, labels: np.ndarray) -> Array:
    """``[L, L]`` float64 weights by true and predicted label. Rows with any other label are left out."""
    xp, size = namespace(data.truth), len(labels) + 1
    place = encode(data.classes, labels, xp) % size
    cells = xp.take(place, data.truth) * size + xp.take(place, data.predicted)
    return xp.reshape(formulas.sum_by(cells, data.weights, size * size), (size, size))[:-1, :-1]


@metric
def confusion_matrix(
    y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None, normalize: str | None = None
) -> Array:
    """Counts by true class (rows) and predicted class (columns), on the device of the input.

    ``normalize`` divides by the sums of the ``"true"`` rows, the ``"pred"`` columns or ``"all"`` cells.
    """
    check_option("normalize", normalize, None, "true", "pred", "all")
    data = read_predictions(y_true, y_pred, sample_weight)
    xp, listed = namespace(data.truth), data.classes if labels is None else read_listed(labels)
    if labels is not None and not bool(xp.any(xp.take(encode(data.classes, listed, xp), data.truth) >= 0)):
        raise ValueError(f"At least one label specified must be in y_true; got {listed.tolist()}.")
    table = _confusion(data, listed)
    if normalize is not None:
        return safe_divide(table, xp.sum(table, axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True))
    given = as_array(0 if sample_weight is None else sample_weight)
    whole = given.dtype != object and namespace(given).isdtype(given.dtype, ("integral", "bool"))
    return xp.astype(table, xp.int64 if whole else xp.float64)


@metric
def expected_cost(y_true: Any, y_pred: Any, costs: Any, *, labels: Any = None, sample_weight: Any = None) -> float:
    """The mean of ``costs[true, predicted]`` over the rows.

    ``costs`` follows ``labels``, by default the sorted labels that occur. Pass a model's ``classes_`` if some may not.
    """
    data = read_predictions(y_true, y_pred, sample_weight)
    listed = data.classes if labels is None else read_listed(labels)
    if unlisted := set(data.classes.tolist()) - set(listed.tolist()):
        raise ValueError(f"labels lacks {sorted(unlisted)}, so their costs are unknown.")
    table = to_host(_confusion(data, listed))
    return float((table * read_costs(costs, listed)).sum() / table.sum())
