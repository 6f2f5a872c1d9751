"""Scoring fits on the test rows, against their labels and against the true posterior."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np

from gpuclf.backend import Array, block_size, map_arrays, map_blocks, move, namespace, to_host
from gpuclf.core import protocol
from gpuclf.core.batch import Fitted
from gpuclf.core.estimator import Model
from gpuclf.metrics import formulas
from gpuclf.metrics.calibration import calibration_intercept, calibration_slope, log_odds
from gpuclf.metrics.formulas import OutcomeCounts, Rate, total
from gpuclf.metrics.scoring import Needs, Scorer, sweep_scorer
from gpuclf.metrics.totals import ClassTotals, Truth, class_totals
from gpuclf.ops.classwise import one_hot
from gpuclf.selection import answers
from gpuclf.sweep.scores import CALIBRATION, CLASS_AVERAGES, SCORERS

T = TypeVar("T")

_WORKING_BYTES = 32  # for each class of each test row, while a candidate is scored
_CALIBRATION = dict(zip(CALIBRATION, (calibration_intercept, calibration_slope), strict=True))


class ScoringRows(NamedTuple):
    """The test rows of D data sets. A table has only the first two fields."""

    X: Array  # [D, q, d]
    y: Array  # [D, q]
    posterior: Array | None = None  # [D, K, q] float64
    regret: Array | None = None  # [D, K, q]: max P(y | x) − P(k | x), the cost of predicting k
    entropy: Array | None = None  # [D, K]: the posterior's own log loss, summed over the rows

    @classmethod
    def of(cls, X: Array, y: Array, posterior: Array | None) -> Self:
        if posterior is None:
            return cls(X, y)
        regret = namespace(y).max(posterior, axis=1, keepdims=True) - posterior
        return cls(X, y, posterior, regret, total(formulas.surprise(posterior), posterior))

    def take(self, sets: slice | np.ndarray) -> Self:
        """Some of the data sets, in rising order."""
        if isinstance(sets, slice):
            return map_arrays(lambda array: array[sets, ...], self)
        if len(sets) == self.y.shape[0]:
            return self
        xp = namespace(self.y)
        places = move(sets, xp)
        return map_arrays(lambda array: xp.take(array, places, axis=0), self)


def measure_fit(
    model: Model, fitted: Fitted, test: ScoringRows, classes: np.ndarray, added: Sequence[str]
) -> dict[str, np.ndarray]:
    """``[D, P]`` for each score that a fit with one member has on the test rows, and for ``n_clipped``.

    Those are the standard scores, and the test scores among the ``added`` ones.
    """
    n_classes = len(classes)
    offered: set[Needs] = {"labels"}
    if protocol.gives_probabilities(model):
        offered |= {"proba", "ranking"}
    elif protocol.gives_decisions(model):
        offered.add("ranking")
    scorers = {name: sweep_scorer(name, classes) for name in added if name in SCORERS}
    scorers = {name: scorer for name, scorer in scorers.items() if scorer.needs in offered}
    standard = offered - {"ranking"} if "proba" in offered or n_classes > 2 else offered
    needs = standard | {scorer.needs for scorer in scorers.values()}
    found = answers(model, fitted, test.X[:, None, :, :], sorted(needs), n_classes)
    xp = namespace(test.y)
    n_sets, _, candidates, rows = found["labels"].shape

    def measure_sets(sets: slice) -> dict[str, np.ndarray]:
        some = {need: answer[sets, 0, ...] for need, answer in found.items()}
        own = test.take(sets)
        extra = _added_scores(own, some, scorers, added)
        return _scores(own, {need: some[need] for need in standard}, n_classes, extra)

    parts = map_blocks(xp, measure_sets, n_sets, block_size(xp, _WORKING_BYTES * candidates * n_classes * rows))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _added_scores(
    test: ScoringRows, found: dict[Needs, Array], scorers: dict[str, Scorer], added: Sequence[str]
) -> dict[str, Array]:
    """``[D, P]`` each, on the device. Calibration is judged against the posterior, which has no noise, if it can be."""
    xp = namespace(test.y)
    scores = {name: scorer(test.y[:, None, :], found[scorer.needs]) for name, scorer in scorers.items()}
    if "proba" in found and (wanted := [name for name in added if name in _CALIBRATION]):
        chance = xp.astype(test.y[:, None, :], xp.float64) if test.posterior is None else test.posterior[:, 1:, :]
        logits = log_odds(found["proba"])
        scores |= {name: _CALIBRATION[name](chance, logits) for name in wanted}
    return scores


def _scores(
    test: ScoringRows, found: dict[Needs, Array], n_classes: int, added: dict[str, Array]
) -> dict[str, np.ndarray]:
    """``[D, P]`` for each score, on the host, from answers ``[D, P, ..., q]``.

    The device only sums over the rows. What follows from those few sums would cost a GPU a launch for each operation.
    """
    proba = found.get("proba")
    sums = class_totals(Truth(test.y, test.posterior, test.regret), found["labels"], proba, n_classes)
    pairs: Rate | None = None
    if (ranking := found.get("ranking", proba)) is not None:
        curves = slice(-1, None) if n_classes == 2 else slice(None)  # two classes have one ROC curve
        is_class = one_hot(test.y[:, None, :], n_classes)[..., curves, :]
        pairs = formulas.ordered_pairs(is_class, ranking[..., curves, :], None, signed=ranking is not proba)

    sums, pairs, entropy, extra = _to_host_at_once((sums, pairs, test.entropy, list(added.values())))
    counts = OutcomeCounts(sums.hits, sums.predicted, sums.actual)
    totals = {name: part.sum(axis=-1) for name, part in _losses(sums, entropy, proba is not None).items()}
    scores = {name: value if name == "n_clipped" else value / test.y.shape[1] for name, value in totals.items()}
    scores |= dict(zip(added, extra, strict=True))
    scores["accuracy"] = formulas.micro_average(formulas.recall(counts))
    scores["balanced_accuracy"] = formulas.balanced_accuracy(counts)
    scores["macro_f1"] = formulas.macro_average(formulas.f_beta(counts))
    if pairs is not None:
        scores["roc_auc"] = formulas.macro_average(pairs)
    if "excess_log_loss" in scores:
        scores["excess_log_loss"] = np.maximum(scores["excess_log_loss"], 0.0)  # it can round below
    has_classes = np.count_nonzero(counts.actual, axis=-1) > 1
    return scores | {name: np.where(has_classes, scores[name], np.nan) for name in CLASS_AVERAGES if name in scores}


def _losses(sums: ClassTotals, entropy: np.ndarray | None, has_proba: bool) -> dict[str, np.ndarray]:
    """``[D, P, K]``: each class's part of each loss and of ``n_clipped``. Only a known posterior has an ``entropy``.

    The excess losses, beyond the Bayes rule's, read the posterior and not the labels, and so have less noise.
    """
    losses = {} if entropy is None else {"excess_risk": sums.regret}
    if not has_proba:
        return losses
    brier = sums.squared_error / 2 if sums.actual.shape[-1] == 2 else sums.squared_error  # as `brier_terms` has it
    losses |= {"log_loss": sums.log_loss, "n_clipped": sums.clipped, "brier": brier}
    if entropy is not None:
        losses |= {"excess_log_loss": sums.cross_entropy - entropy[:, None, :], "excess_brier": sums.squared_gap}
    return losses


def _to_host_at_once(record: T) -> T:
    """A record of float64 arrays on the host, after only one wait for the device."""
    arrays: list[Array] = []
    map_arrays(arrays.append, record)
    xp = namespace(arrays[0])
    joined = to_host(xp.concat([xp.reshape(array, (-1,)) for array in arrays]))
    parts = iter(np.split(joined, np.cumsum([array.size for array in arrays])))
    return map_arrays(lambda array: next(parts).reshape(array.shape), record)
