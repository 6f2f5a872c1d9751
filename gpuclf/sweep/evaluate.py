"""One model on a batch of data sets: choose on validation folds, refit the winners, score on test points."""

import time
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from gpuclf.backend import Array, move, to_host
from gpuclf.core import protocol
from gpuclf.core.base import Model
from gpuclf.core.batch import Fitted, Status
from gpuclf.metrics.scoring import Needs, get_scorer
from gpuclf.selection import answers, choose, fit_winners, validate
from gpuclf.sweep.data import DataSets
from gpuclf.sweep.rows import ROWS
from gpuclf.sweep.study import Study

_SAMPLED = ("accuracy", "macro_f1", "log_loss", "brier")
_MEASURED = ("excess_risk", *_SAMPLED)


@dataclass
class Outcome:
    """What became of one model on D data sets, on the host."""

    val_scores: np.ndarray  # [D, C]; NaN for a candidate that failed, or that had no rival
    winner: np.ndarray  # [D] position in the grid, or -1
    n_tied: np.ndarray  # [D]
    status: np.ndarray  # [D] `Status` values
    errors: np.ndarray  # [D] objects
    test_scores: np.ndarray  # [D, len(_MEASURED)]
    seconds: float = 0.0

    @classmethod
    def blank(cls, sets: int, candidates: int, error: str | None = None) -> Self:
        """No winner yet; or none ever, given an error."""
        return cls(
            val_scores=np.full((sets, candidates), np.nan),
            winner=np.full(sets, 0 if candidates == 1 else -1),
            n_tied=np.full(sets, int(candidates == 1)),
            status=np.full(sets, Status.OK if error is None else Status.FAILED),
            errors=np.full(sets, error, dtype=object),
            test_scores=np.full((sets, len(_MEASURED)), np.nan),
        )


def evaluate(study: Study, name: str, data: DataSets) -> Outcome:
    """Selection sees only the training rows. A fit that fails is an outcome; running out of memory is raised."""
    start, candidates = time.perf_counter(), study.candidates[name]
    outcome = Outcome.blank(len(data.numbers), len(candidates))
    if len(candidates) > 1:
        _select(study, name, data, outcome)
    for sets, done in fit_winners(candidates, data.train, outcome.winner, partial(_test, data)):
        status = done.status[:, 0, 0]
        trouble = status != Status.OK
        outcome.status[sets[trouble]], outcome.errors[sets[trouble]] = status[trouble], done.errors[trouble, 0, 0]
        if done.result is not None:
            outcome.test_scores[sets] = np.where((status == Status.FAILED)[:, None], np.nan, done.result)
    outcome.seconds = time.perf_counter() - start
    return outcome


def _select(study: Study, name: str, data: DataSets, outcome: Outcome) -> None:
    assert data.folds is not None
    scorer = get_scorer(study.spec.select.metric, data.train.classes)
    validation = validate(study.candidates[name], data.train, data.folds, scorer)
    outcome.val_scores = validation.means
    outcome.winner, outcome.n_tied = choose(outcome.val_scores, scorer.greater_is_better)
    # A row answers for its winner's worst fold. With no winner, the first candidate says what went wrong.
    sets, reported = np.arange(len(data.numbers)), np.maximum(outcome.winner, 0)
    worst = (sets, validation.status[sets, :, reported].argmax(axis=1), reported)
    outcome.status = np.where(outcome.winner < 0, Status.FAILED, validation.status[worst])
    errors = np.where(validation.errors[worst] == "", "No candidate has a validation score.", validation.errors[worst])
    outcome.errors[outcome.status != Status.OK] = errors[outcome.status != Status.OK]


def _test(data: DataSets, model: Model, fitted: Fitted, sets: np.ndarray) -> np.ndarray:
    """``[len(sets), len(_MEASURED)]``, in one trip to the host."""
    xp, X, y, regret = data.train.xp, data.X_test, data.y_test, data.regret
    if len(sets) < len(data.numbers):
        X, y, regret = (xp.take(array, move(sets, xp), axis=0) for array in (X, y, regret))
    needs: list[Needs] = ["labels", "proba"] if protocol.gives_probabilities(model) else ["labels"]
    found = answers(model, fitted, X[:, None, :, :], needs, data.train.n_classes)
    found = {need: answer[:, 0, 0, ...] for need, answer in found.items()}

    def sampled(metric: str) -> Array:
        scorer = get_scorer(metric, data.train.classes)
        return scorer(y, found[scorer.needs]) if scorer.needs in found else xp.full(len(sets), xp.nan, dtype=xp.float64)

    excess_risk = xp.mean(xp.take_along_axis(regret, found["labels"][:, None, :], axis=1), axis=(1, 2))
    return to_host(xp.stack([excess_risk, *map(sampled, _SAMPLED)], axis=1))


def as_rows(study: Study, name: str, numbers: np.ndarray, outcome: Outcome, device: str) -> pa.Table:
    """The outcome of the data sets with these numbers, as rows of results."""
    spec, grid, count = study.spec, study.spec.grids[name], len(numbers)
    cells, replicates = np.divmod(numbers, spec.replicates)
    won = outcome.winner >= 0
    columns = {
        **dict(zip(spec.cells[0]._fields, zip(*(spec.cells[cell] for cell in cells), strict=True), strict=True)),
        **dict(zip(_MEASURED, outcome.test_scores.T, strict=True)),
        "replicate": replicates,
        "model": [name] * count,
        "params": [grid.labels[winner] if winner >= 0 else "{}" for winner in outcome.winner],
        "val_score": np.where(won, outcome.val_scores[np.arange(count), outcome.winner], np.nan),
        "n_tied": outcome.n_tied,
        "at_grid_edge": won & grid.at_edge[outcome.winner],
        "bayes_accuracy": [study.flags[cell].bayes_accuracy() for cell in cells],
        "seconds": np.full(count, outcome.seconds / count),
        "device": [device] * count,
        "status": [Status(status).name.lower() for status in outcome.status],
        "error": outcome.errors,
        "val_scores": list(outcome.val_scores),
    }
    return pa.Table.from_pydict(columns, ROWS)
