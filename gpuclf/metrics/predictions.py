"""Metrics of predicted labels."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclf.backend import Array, host, move, namespace, to_host
from gpuclf.docstrings import documented
from gpuclf.input.labels import as_array, encode, read_vector, read_weights
from gpuclf.metrics import formulas
from gpuclf.metrics.descriptions import METRICS
from gpuclf.metrics.formulas import OutcomeCounts, mean, total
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


class Predictions(NamedTuple):
    """Truth and predictions on one device: class codes ``[q]``, or booleans ``[L, q]`` for multilabel data."""

    truth: Array
    predicted: Array
    weights: Array | None
    classes: np.ndarray  # what occurs in either; column numbers for multilabel data

    @property
    def multilabel(self) -> bool:
        return self.truth.ndim == 2

    def count_by_label(self, labels: np.ndarray) -> OutcomeCounts:
        """``[len(labels)]`` counts; zeros for a label that never occurs."""
        if self.multilabel:
            return OutcomeCounts(*(total(table, self.weights) for table in self._indicators(labels)))
        xp = namespace(self.truth)
        count = len(self.classes)
        places = encode(labels, self.classes, xp) % (count + 1)  # -1 goes to a spare class that no row has
        counts = formulas.count_outcomes(self.truth, self.predicted, self.weights, count + 1)
        return OutcomeCounts(*(xp.take(column, places) for column in counts))

    def count_by_row(self, labels: np.ndarray) -> OutcomeCounts:
        """``[q]`` counts over the labels of each row of multilabel data."""
        return OutcomeCounts(*(total(table.T, None) for table in self._indicators(labels)))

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
        truth = read_indicators(y_true, "y_true", xp)
        predicted = read_indicators(y_pred, "y_pred", xp)
        if truth.shape != predicted.shape:
            raise ValueError(f"y_true has shape {y_true.shape}, but y_pred has shape {y_pred.shape}.")
        classes = np.arange(truth.shape[0])
    else:
        truth, actual = read_labels(y_true, "y_true")
        predicted, guessed = read_labels(y_pred, "y_pred", truth.shape[0])
        classes = union(actual, guessed)
        truth = encode(truth, classes, xp)
        predicted = encode(predicted, classes, xp)
    return Predictions(truth, predicted, read_weights(sample_weight, truth.shape[-1], xp), classes)


@documented(METRICS)
@metric
def accuracy_score(y_true: Any, y_pred: Any, *, normalize: bool = True, sample_weight: Any = None) -> float:
    """The share of rows that are predicted right. A multilabel row is right only if all its labels are.

    Parameters
    ----------
    $multilabel_pair
    normalize : bool, default=True
        If False, give the total weight of the right rows in place of their share.
    $sample_weight

    Returns
    -------
    float
        The share or the weight.

    Examples
    --------
    >>> from gpuclf.metrics import accuracy_score
    >>> accuracy_score(["a", "b", "b", "c"], ["a", "b", "c", "c"])
    0.75
    """
    if _is_text(y_true) and _is_text(y_pred):  # comparing text is far quicker than numbering it
        truth, actual = read_labels(y_true, "y_true")
        right = truth == read_vector(y_pred, "y_pred", truth.shape[0])
        if not right.all():  # only a mistake can hold another spelling
            union(actual, read_labels(y_pred[~right], "y_pred")[1])
        weights = read_weights(sample_weight, truth.shape[0], host)
    else:
        data = read_predictions(y_true, y_pred, sample_weight, multilabel=True)
        right = data.truth == data.predicted
        right = namespace(right).all(right, axis=0) if data.multilabel else right
        weights = data.weights
    return float((mean if normalize else total)(right, weights))


def _is_text(y: Any) -> bool:
    return type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind == "U"


@documented(METRICS)
@metric
def balanced_accuracy_score(y_true: Any, y_pred: Any, *, sample_weight: Any = None, adjusted: bool = False) -> float:
    """The mean recall of the classes in ``y_true``, so that a rare class counts as much as a common one.

    Parameters
    ----------
    $labels_pair
    $sample_weight
    adjusted : bool, default=False
        Whether to rescale the score so that chance gets 0.

    Returns
    -------
    float
        1 at best.

    Examples
    --------
    >>> from gpuclf.metrics import balanced_accuracy_score
    >>> balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    data = read_predictions(y_true, y_pred, sample_weight)
    counts = data.count_by_label(data.classes)
    score = float(formulas.balanced_accuracy(counts))
    if not adjusted:
        return score
    chance = 1 / float(total(counts.actual > 0, None))
    return (score - chance) / (1 - chance) if chance < 1 else math.nan


def _confusion(data: Predictions, labels: np.ndarray) -> Array:
    """``[L, L]`` float64 weights by true and predicted label. Rows with any other label are left out."""
    xp = namespace(data.truth)
    size = len(labels) + 1
    place = encode(data.classes, labels, xp) % size
    cells = xp.take(place, data.truth) * size + xp.take(place, data.predicted)
    return xp.reshape(formulas.sum_by(cells, data.weights, size * size), (size, size))[:-1, :-1]


@documented(METRICS)
@metric
def confusion_matrix(
    y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None, normalize: str | None = None
) -> Array:
    """Counts of rows by their true class (rows) and their predicted class (columns).

    Parameters
    ----------
    $labels_pair
    labels : array-like or None, default=None
        The classes to list, in order. Rows with any other label are left out. None takes all that occur, sorted.
    $sample_weight
    normalize : {"true", "pred", "all"} or None, default=None
        Divide by the sum of each row, of each column, or of the whole table.

    Returns
    -------
    array of shape (n_labels, n_labels)
        On the device of the input. It holds integers, unless it is normalised or the weights are floats.

    Examples
    --------
    >>> from gpuclf.metrics import confusion_matrix
    >>> confusion_matrix(["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"])
    array([[1, 1],
           [0, 2]])
    """
    check_option("normalize", normalize, None, "true", "pred", "all")
    data = read_predictions(y_true, y_pred, sample_weight)
    xp = namespace(data.truth)
    listed = data.classes if labels is None else read_listed(labels, data.classes)
    if labels is not None and not bool(xp.any(xp.take(encode(data.classes, listed, xp), data.truth) >= 0)):
        raise ValueError(f"At least one label specified must be in y_true; got {listed.tolist()}.")
    table = _confusion(data, listed)
    if normalize is not None:
        return safe_divide(table, xp.sum(table, axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True))
    given = as_array(0 if sample_weight is None else sample_weight)
    whole = given.dtype != object and namespace(given).isdtype(given.dtype, ("integral", "bool"))
    return xp.astype(table, xp.int64 if whole else xp.float64)


@documented(METRICS)
@metric
def expected_cost(y_true: Any, y_pred: Any, costs: Any, *, labels: Any = None, sample_weight: Any = None) -> float:
    """The mean cost of some predictions.

    Parameters
    ----------
    $labels_pair
    costs : array-like of shape (n_labels, n_labels)
        Finite numbers, as ``costs[true, predicted]`` in the order of ``labels``. A data frame whose rows and columns
        both name the classes may be in any order.
    labels : array-like or None, default=None
        All the classes. None takes those that occur, sorted; pass a model's ``classes_`` if some may not.
    $sample_weight

    Returns
    -------
    float
        The mean of ``costs[true, predicted]`` over the rows.

    Examples
    --------
    >>> from gpuclf.metrics import expected_cost
    >>> expected_cost([0, 0, 1, 1], [0, 1, 0, 1], costs=[[0, 1], [9, 0]])  # a miss costs 9
    2.5
    """
    data = read_predictions(y_true, y_pred, sample_weight)
    listed = data.classes if labels is None else read_listed(labels, data.classes)
    if unlisted := set(data.classes.tolist()) - set(listed.tolist()):
        raise ValueError(f"labels lacks {sorted(unlisted)}, so their costs are unknown.")
    table = to_host(_confusion(data, listed))
    return float((table * read_costs(costs, listed)).sum() / table.sum())
