"""One model on a batch of data sets: choose on validation folds, refit the winners, score on test points."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np
import pyarrow as pa

from gpuclf.backend import batch_size, slices, to_host
from gpuclf.core.batch import Batch, Fitted, Path, Status
from gpuclf.core.estimator import Model
from gpuclf.core.subsets import take_sets
from gpuclf.metrics import formulas
from gpuclf.metrics.scoring import sweep_scorer
from gpuclf.selection import Candidates, answers, choose, fit_winners, validate
from gpuclf.selection.batches import BatchSource, fit_in_batches
from gpuclf.selection.candidates import Group
from gpuclf.sweep.folder.rows import cell_columns, error_column, listed, row_schema
from gpuclf.sweep.refit import Refit, cut_winner
from gpuclf.sweep.running.data import DataSets
from gpuclf.sweep.running.measuring import ScoringRows, measure_fit
from gpuclf.sweep.running.own_scores import call_score
from gpuclf.sweep.scores import MEASURED, OPTIONAL, STANDARD
from gpuclf.sweep.study.reading import Study
from gpuclf.sweep.study.sources.problems import ProblemCell
from gpuclf.sweep.study.sources.streams import Sample
from gpuclf.sweep.study.sources.tables import TableCell

ANSWER_BYTES = 96  # the most for one candidate, test row and class, while they are scored
_STATUS_NAMES = np.array([Status(code).name.lower() for code in range(len(Status))], dtype=object)


@dataclass
class Outcome:
    """What became of one model on D data sets, on the host."""

    val_scores: np.ndarray  # [D, C]; NaN for a candidate that failed, or that had no rival
    winner: np.ndarray  # [D] position in the grid, or -1
    n_tied: np.ndarray  # [D]
    status: np.ndarray  # [D] `Status` values
    errors: np.ndarray  # [D] objects
    candidate_errors: np.ndarray  # [D, C] objects: why a candidate failed, else None
    # These are by name, and blank for a name that they lack.
    scores: dict[str, np.ndarray]  # [D], with `n_clipped` among them
    score_errors: dict[str, np.ndarray]  # [D] objects: why a user's function gave no number, else None
    candidate_scores: dict[str, np.ndarray]  # [D, C]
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
            candidate_errors=np.full((sets, candidates), error, dtype=object),
            scores=defaultdict(partial(np.full, sets, np.nan)),
            score_errors=defaultdict(partial(np.full, sets, None)),
            candidate_scores=defaultdict(partial(np.full, (sets, candidates), np.nan)),
        )


def evaluate(study: Study, name: str, drawn: DataSets) -> Outcome:
    """Selection sees only the training rows. A fit that fails is an outcome; running out of memory is raised.

    A row of the study's backlog keeps the winner that it has.
    """
    start = time.perf_counter()
    spec = study.spec
    wanted = study.input_of(drawn.numbers[0], name)
    candidates = wanted.candidates
    data = drawn.as_input(wanted)
    opened = study.open_cells[data.numbers[0] // spec.replicates]
    classes = opened.table.classes if isinstance(opened, TableCell) else np.arange(opened.n_classes)
    added = study.scores_to_add(data.numbers, name)
    earlier = study.earlier_winners(data.numbers, name)
    outcome = Outcome.blank(len(data.numbers), len(candidates))
    if len(candidates) > 1 and (earlier < 0).any():
        _select(candidates, spec.select.metric, classes, data, outcome)
    outcome.winner = np.where(earlier < 0, outcome.winner, earlier)

    def read(model: Model, fitted: Fitted, sets: np.ndarray) -> tuple[Fitted, dict[str, np.ndarray]]:
        return fitted, _measure(model, fitted, data, sets, classes, added)

    def cut(fitted: Fitted, position: int, place: int) -> Refit:
        one = slice(place, place + 1)
        rows = drawn[one]
        sample = Sample(rows.train.X, rows.train.y[:, 0, :], rows.test.X, rows.test.y, None)
        cell = study.open_cells[data.numbers[place] // spec.replicates]
        picked = fitted.pick(position, 0, 0)
        return cut_winner(cell, wanted, outcome.winner[place], picked, take_sets(data.train, one), sample)

    functions = {score: function for score, function in spec.attachments.functions.items() if score in added}
    for sets, done in fit_winners(candidates, data.train, outcome.winner, read):
        status = done.status[:, 0, 0]
        errors = done.errors[:, 0, 0]
        not_ok = status != Status.OK
        failed = status == Status.FAILED
        outcome.status[sets[not_ok]] = status[not_ok]
        outcome.errors[sets[not_ok]] = errors[not_ok]
        outcome.candidate_errors[sets[failed], outcome.winner[sets[failed]]] = errors[failed]
        if done.result is None:
            continue
        fitted, scores = done.result
        for score, values in scores.items():
            outcome.scores[score][sets] = np.where(failed, np.nan, values[:, 0])
        for position in np.flatnonzero(~failed).tolist() if functions else []:
            place = int(sets[position])
            fit = cache(partial(cut, fitted, position, place))
            for score, function in functions.items():
                outcome.scores[score][place], outcome.score_errors[score][place] = call_score(function, fit)
    if "cv_accuracy" in added:
        is_known = len(candidates) > 1 and spec.select.metric == "accuracy" and earlier.max() < 0
        _cross_validate_winners(candidates, classes, data, outcome, is_known)
    of_candidates = any(OPTIONAL[score].of_candidates for score in added if score in OPTIONAL)
    if spec.select.test_candidates and (of_candidates or (earlier < 0).any()):
        _test_candidates(candidates, classes, added, data, outcome)
    outcome.seconds = time.perf_counter() - start
    return outcome


def _select(candidates: Candidates, metric: str, classes: np.ndarray, data: DataSets, outcome: Outcome) -> None:
    assert data.folds is not None
    scorer = sweep_scorer(metric, classes)
    validation = validate(candidates, data.train, data.folds, scorer)
    failed = validation.status == Status.FAILED
    reasons = np.take_along_axis(validation.errors, failed.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    lost = np.isnan(validation.means)
    unscored = f"A validation fold has no {metric}, as when it holds only one class. Use fewer folds or more rows."
    outcome.candidate_errors[lost] = np.where(failed.any(axis=1), reasons, unscored)[lost]
    outcome.val_scores = validation.means
    outcome.winner, outcome.n_tied = choose(outcome.val_scores, scorer.greater_is_better)
    # A row takes the status and error of its winner's worst fold or, with no winner, the first candidate's.
    sets = np.arange(len(data.numbers))
    reported = np.maximum(outcome.winner, 0)
    worst = (sets, validation.status[sets, :, reported].argmax(axis=1), reported)
    outcome.status = np.where(outcome.winner < 0, Status.FAILED, validation.status[worst])
    errors = np.where(validation.errors[worst] == "", unscored, validation.errors[worst])
    outcome.errors[outcome.status != Status.OK] = errors[outcome.status != Status.OK]


def _cross_validate_winners(
    candidates: Candidates, classes: np.ndarray, data: DataSets, outcome: Outcome, is_known: bool
) -> None:
    """Unless the selection has found their accuracies, the winners alone are fitted on the folds."""
    sets = np.flatnonzero(outcome.status != Status.FAILED)
    means = outcome.val_scores
    places = outcome.winner[sets]
    if len(sets) and not is_known:
        chosen, places = np.unique(places, return_inverse=True)
        winners = Candidates.of(candidates.models[position] for position in chosen)
        assert data.folds is not None
        means = validate(winners, data.train, data.folds, sweep_scorer("accuracy", classes)).means
    outcome.scores["cv_accuracy"][sets] = means[sets, places]


def _measure(
    model: Model, fitted: Fitted, data: DataSets, sets: slice | np.ndarray, classes: np.ndarray, added: Sequence[str]
) -> dict[str, np.ndarray]:
    """``[D, P]`` for each score that is read from a fit of these data sets on all their training rows."""
    scores = measure_fit(model, fitted, data.test.take(sets), classes, added)
    if "train_accuracy" in added:
        train = ScoringRows(data.train.X, data.train.y).take(sets)
        labels = answers(model, fitted, train.X[:, None, :, :], ["labels"], len(classes))["labels"]
        scores["train_accuracy"] = to_host(formulas.accuracy(train.y, labels[:, 0, ...], None))
    return scores


def _test_candidates(
    candidates: Candidates, classes: np.ndarray, added: Sequence[str], data: DataSets, outcome: Outcome
) -> None:
    """Fit every candidate on all the training rows, a path at a time, and score it on the test rows."""
    if len(candidates) == 1:
        outcome.candidate_scores |= {score: values[:, None] for score, values in outcome.scores.items()}
        return
    train = data.train
    answer_bytes = ANSWER_BYTES * data.test.y.shape[1] * train.n_classes
    groups = [
        Group(positions[some], Path.over(path.models[some]))
        for positions, path in candidates.groups
        for some in slices(len(positions), batch_size(train.xp, answer_bytes))
    ]

    def take(sets: slice, _: slice) -> tuple[Batch, slice]:
        return take_sets(train, sets), sets

    def read(sets: slice, group: Group, fitted: Fitted) -> dict[str, np.ndarray]:
        return _measure(group.model, fitted, data, sets, classes, added)

    for sets, _, done in fit_in_batches(groups, BatchSource(train, 1, take), read, answer_bytes):
        at = (sets, done.group.positions)
        failed = done.status[:, 0] == Status.FAILED
        unexplained = failed & np.isfinite(outcome.val_scores[at])
        outcome.candidate_errors[at] = np.where(unexplained, done.errors[:, 0], outcome.candidate_errors[at])
        for score, values in (done.result or {}).items():
            outcome.candidate_scores[score][at] = np.where(failed, np.nan, values)


def _as_lists(table: np.ndarray, absent: np.ndarray | None = None) -> pa.Array:
    """A list for each row of the table, or null for an ``absent`` one."""
    kept = np.ones(len(table), dtype=bool) if absent is None else ~absent
    starts = np.cumulative_sum(kept * table.shape[1], dtype=np.int32, include_initial=True)
    return pa.ListArray.from_arrays(starts, table[kept].ravel(), mask=pa.array(~kept))


def as_rows(study: Study, name: str, numbers: np.ndarray, outcome: Outcome, device: str) -> pa.Table:
    """The outcome of the data sets with these numbers, as rows of results or patches of them."""
    spec = study.spec
    grid = spec.grids[name]
    count = len(numbers)
    cells, replicates = np.divmod(numbers, spec.replicates)
    cells, cell_of = np.unique(cells, return_inverse=True)
    of_cells = cell_columns([spec.cells[cell] for cell in cells])
    if drawn := [opened.test_problem for cell in cells if isinstance(opened := study.open_cells[cell], ProblemCell)]:
        of_cells["bayes_accuracy"] = tuple(problem.bayes_accuracy() for problem in drawn)
    schema = row_schema(spec)
    won = outcome.winner >= 0
    is_patch = study.earlier_winners(numbers, name) >= 0
    columns = {
        **{key: pa.array(values, schema.field(key).type).take(cell_of) for key, values in of_cells.items()},
        "replicate": replicates,
        "model": pa.repeat(name, count),
        "params": np.array([*grid.labels, "{}"], dtype=object)[outcome.winner],
        "val_score": np.where(won, outcome.val_scores[np.arange(count), outcome.winner], np.nan),
        "n_tied": outcome.n_tied,
        "at_grid_edge": won & grid.at_edge[outcome.winner],
        "n_clipped": pa.array(outcome.scores["n_clipped"], pa.int64(), from_pandas=True),  # which makes NaN null
        "seconds": np.full(count, outcome.seconds / count),
        "device": pa.repeat(device, count),
        "status": pa.array(_STATUS_NAMES[outcome.status], pa.string(), mask=is_patch),
        "error": outcome.errors,
        listed("val_score"): _as_lists(outcome.val_scores),
        listed("error"): _as_lists(outcome.candidate_errors, ~outcome.candidate_errors.any(axis=1)),
    }
    label = spec.cells[cells[0]].problem
    standard = [score for score in MEASURED if spec.can_score(label, STANDARD[score])]
    for score in [*standard, *study.scores_to_add(numbers, name)]:
        columns[score] = outcome.scores[score]
        columns[error_column(score)] = outcome.score_errors.get(score)
        columns[listed(score)] = _as_lists(outcome.candidate_scores[score]) if spec.select.test_candidates else None
    blank = pa.nulls(count)
    return pa.Table.from_arrays(
        [blank if columns.get(key) is None else columns[key] for key in schema.names], schema=schema
    )
