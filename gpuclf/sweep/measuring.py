"""Scoring fits on the test rows, against their labels and against the true posterior."""

import sys
from typing import NamedTuple, Self

import numpy as np

from gpuclf.backend import Array, map_arrays, move, namespace, to_host
from gpuclf.core import protocol
from gpuclf.core.base import Model
from gpuclf.core.batch import Fitted
from gpuclf.metrics import formulas
from gpuclf.metrics.scoring import Needs, Scorer, get_scorer
from gpuclf.selection import answers
from gpuclf.sweep.scores import MEASURED

_LEAST_CHANCE = sys.float_info.epsilon  # as in the log loss, so that one certain mistake is not infinite


class ScoringRows(NamedTuple):
    """The test rows of D data sets. A table has only the first two fields."""

    X: Array  # [D, q, d]
    y: Array  # [D, q]
    posterior: Array | None = None  # [D, K, q] float64
    regret: Array | None = None  # [D, K, q]: max P(y | x) − P(k | x), the cost of predicting k
    entropy: Array | None = None  # [D]: the posterior's own log loss

    @classmethod
    def of(cls, X: Array, y: Array, posterior: Array | None) -> Self:
        if posterior is None:
            return cls(X, y)
        regret = namespace(y).max(posterior, axis=1, keepdims=True) - posterior
        return cls(X, y, posterior, regret, _cross_entropy(posterior, posterior))

    def take(self, sets: slice | np.ndarray) -> Self:
        """Some of the data sets, in rising order."""
        if isinstance(sets, slice):
            return map_arrays(lambda array: array[sets, ...], self)
        if len(sets) == self.y.shape[0]:
            return self
        xp = namespace(self.y)
        places = move(sets, xp)
        return map_arrays(lambda array: xp.take(array, places, axis=0), self)


def _cross_entropy(p: Array, q: Array) -> Array:
    """``[...]``: the mean over points of −Σ p log q, from ``[..., K, q]``."""
    xp = namespace(p)
    return -xp.sum(p * xp.log(xp.maximum(q, _LEAST_CHANCE)), axis=(-2, -1)) / p.shape[-1]


def sweep_scorer(metric: str, classes: np.ndarray) -> Scorer:
    """The ROC area of more than two classes is the mean over those that occur, each against the rest."""
    if metric != "roc_auc" or len(classes) == 2:
        return get_scorer(metric, classes)

    def mean_area(y: Array, proba: Array, weights: Array | None) -> Array:
        areas = formulas.roc_area(formulas.rank_each_class(y, proba, weights))
        return formulas.mean_of_known(areas, namespace(areas).ones_like(areas))

    return Scorer("proba", mean_area)


def measure_fit(model: Model, fitted: Fitted, test: ScoringRows, classes: np.ndarray) -> np.ndarray:
    """``[D, P, len(MEASURED)]`` for a fit with one member, in one trip to the host. NaN for a score that it lacks."""
    xp = namespace(test.y)
    needs: list[Needs] = ["labels"]
    if protocol.gives_probabilities(model):
        needs.append("proba")
    elif protocol.gives_decisions(model) and len(classes) == 2:
        needs.append("ranking")
    found = answers(model, fitted, test.X[:, None, :, :], needs, len(classes))
    found = {need: answer[:, 0, ...] for need, answer in found.items()}
    if "proba" in found:
        found["ranking"] = found["proba"]
    scores = {} if test.posterior is None else _excess_scores(test, found["labels"], found.get("proba"))
    for name in ("accuracy", "balanced_accuracy", "macro_f1", "log_loss", "brier", "roc_auc"):
        if (scorer := sweep_scorer(name, classes)).needs in found:
            scores[name] = scorer(test.y[:, None, :], found[scorer.needs])
    absent = xp.full(found["labels"].shape[:2], xp.nan, dtype=xp.float64)
    return to_host(xp.stack([scores.get(name, absent) for name in MEASURED], axis=-1))


def _excess_scores(test: ScoringRows, labels: Array, proba: Array | None) -> dict[str, Array]:
    """``[D, P]`` each: the losses beyond the Bayes rule's, which need no labels and so have none of their noise."""
    assert test.posterior is not None and test.entropy is not None
    xp, posterior = namespace(labels), test.posterior[:, None, :, :]
    scores = {"excess_risk": xp.mean(xp.take_along_axis(test.regret, labels, axis=1), axis=-1)}
    if proba is not None:
        scores["excess_log_loss"] = xp.maximum(_cross_entropy(posterior, proba) - test.entropy[:, None], 0.0)
        errors = proba - posterior
        scores["excess_brier"] = xp.sum(errors * errors, axis=(-2, -1)) / labels.shape[-1]
    return scores
