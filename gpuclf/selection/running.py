"""Running the trials of a search on a user's data: in batches where that is possible, and else one by one."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
import sklearn  # whose slower parts load at their first use
from joblib.parallel import effective_n_jobs, get_active_backend
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from gpuclf.backend import batch_size, host, namespace, progress, to_device, to_host
from gpuclf.core.estimator.base import threads_for
from gpuclf.core.foreign.fits import call_library
from gpuclf.core.foreign.rows import count_rows
from gpuclf.core.rules import BOOLEAN, ESTIMATOR, MOST_COUNT, N_JOBS, NONE, VERBOSE, Rule, count, is_integer, one_of
from gpuclf.input.features import is_sparse
from gpuclf.selection.candidates import Candidates, Group, sharing_fronts
from gpuclf.selection.scorers import SINGLE, read_scoring, takes_weights
from gpuclf.selection.splits import fit_groups, read_data, suits_batches
from gpuclf.selection.trials import Experiment, ScoreTable, Split

R = TypeVar("R")

_MOST_PROCESSES = 4096


def _is_process_count(value: Any) -> bool:
    return N_JOBS.accepts(value) and value <= _MOST_PROCESSES


_RULES = {
    "estimator": ESTIMATOR,
    "cv": Rule(
        f"at most {MOST_COUNT:,}, if it is a number", lambda value: not is_integer(value) or value <= MOST_COUNT
    ),
    "n_jobs": NONE | Rule(f"a non-zero integer of at most {_MOST_PROCESSES:,}", _is_process_count),
    "verbose": VERBOSE,
    "pre_dispatch": count(1) | Rule("a string such as '2*n_jobs'", lambda value: isinstance(value, str)),
    "error_score": one_of("raise") | Rule("a number", lambda value: isinstance(value, Real)),
    "return_train_score": BOOLEAN,
    "return_estimator": BOOLEAN,
    "return_indices": BOOLEAN,
}


class Options(NamedTuple):
    """The arguments that scikit-learn's search tools share."""

    estimator: Any
    scoring: Any
    cv: Any
    n_jobs: int | None
    verbose: int
    pre_dispatch: int | str
    error_score: float | str
    return_train_score: bool
    return_estimator: bool = False
    return_indices: bool = False


class Results(NamedTuple):
    tables: dict[str, np.ndarray]  # [F, C] each: fit_time, score_time, and test_ or train_ with each score's key
    estimators: list[Any]  # by split, then candidate; empty unless asked for
    splits: list[Split]  # empty unless asked for


def checked_arguments(
    owner: str, options: Options, data: tuple[Any, Any, Any], params: Mapping[str, Any]
) -> tuple[Any, Any, Any]:
    """X, y and groups in forms whose rows can be taken, after refusing bad options."""
    for name, rule in _RULES.items():
        rule.check(owner, name, getattr(options, name))
    if params and get_config()["enable_metadata_routing"]:
        raise ValueError(f"{owner} does not follow metadata routing. Turn it off to pass {list(params)}.")
    X, y, groups = map(_indexable, data)
    return X, y, groups


def run_trials(
    owner: str,
    options: Options,
    settings: Sequence[Mapping[str, Any]],
    data: tuple[Any, Any, Any],
    params: Mapping[str, Any],
    weigh_scores: bool = False,
) -> Results:
    """Fit and score the estimator with each of the settings, on every split of ``data``: X, y and groups."""
    X, y, groups = checked_arguments(owner, options, data, params)
    experiment = _experiment(options, X, y, params, weigh_scores)
    estimators = [clone(options.estimator).set_params(**clone(dict(setting), safe=False)) for setting in settings]
    with namespace(X).active(), progress.progress_bar(owner, options.verbose):
        shared = _batched_groups(estimators, experiment)
        splits = draw_splits(options, X, y, groups, len(settings))
        score_tables = []
        kept = []
        # Splits are drawn a few at a time, because leave-one-out's would take n × n numbers in all.
        while some := list(islice(splits, batch_size(host, 8 * (count_rows(X) or 1)))):
            score_tables.append(_fill_table(options, experiment, estimators, shared, some))
            kept += some if options.return_indices else []
    _report_problems(score_tables, options.error_score)
    names = list(experiment.scorers)
    if names == [SINGLE]:  # a callable may have named several scores
        found = [key for table in score_tables for key in table.by_key if key.startswith("test_")]
        names = [key.removeprefix("test_") for key in found] or names
    keys = ["fit_time", "score_time", *(f"{part}_{name}" for name in dict.fromkeys(names) for part in experiment.parts)]
    tables = {key: np.concatenate([table[key] for table in score_tables]) for key in keys}
    return Results(tables, [table.estimators[at] for table in score_tables for at in sorted(table.estimators)], kept)


def _indexable(data: Any) -> Any:
    if namespace(data) is host:
        return indexable(data)[0]
    return data.tocsr() if is_sparse(data) else data


def _experiment(options: Options, X: Any, y: Any, params: Mapping[str, Any], weigh_scores: bool) -> Experiment:
    scorers = read_scoring(options.estimator, options.scoring)
    weighted = frozenset[str]()
    if weigh_scores and count_rows(params.get("sample_weight")) is not None:
        weighted = frozenset(key for key, scorer in scorers.items() if takes_weights(scorer, options.estimator))
        if unweighted := sorted(set(scorers) - weighted):
            warnings.warn(
                f"The scoring of {unweighted} takes no sample_weight, so it counts rows equally.", stacklevel=4
            )
    parts = ("test", "train") if options.return_train_score else ("test",)
    return Experiment(X, y, scorers, params, weighted, parts, options.error_score, options.return_estimator)


def _batched_groups(estimators: list[Any], experiment: Experiment) -> list[Group]:
    """The candidates that can be batched. Input that none of them can read is refused here, with its cause."""
    positions = np.flatnonzero([suits_batches(estimator, experiment) for estimator in estimators])
    groups = Candidates.of(estimators[position] for position in positions).groups
    errors = []
    for group in groups if len(positions) == len(estimators) else ():
        try:
            read_data(group.model, experiment)
            break
        except (ValueError, TypeError) as error:
            errors.append(error)
    if errors and len(errors) == len(groups):
        raise errors[0]
    return [Group(positions[group.positions], group.path) for group in groups]


def draw_splits(options: Options, X: Any, y: Any, groups: Any, candidates: int = 1) -> Iterator[Split]:
    """The row numbers of each split of ``cv``, on the host."""
    lengths = [count_rows(item) for item in (X, y, groups) if item is not None]
    if len(set(lengths)) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {lengths}.")
    y, groups = (item if namespace(item) is host else to_device(item, host) for item in (y, groups))
    splitter = sklearn.model_selection.check_cv(options.cv, y, classifier=is_classifier(options.estimator))
    if options.verbose:
        folds = splitter.get_n_splits(X, y, groups)
        print(f"Fitting {folds} folds for each of {candidates} candidates, totalling {folds * candidates} fits")
        progress.expect("fits", folds * candidates)
    rows = np.arange(count_rows(X) or 0)
    split = None
    for split in splitter.split(X, y, groups):
        yield Split._make(rows[to_host(part)] if count_rows(part) != 0 else rows[:0] for part in split)
    if split is None:
        raise ValueError("cv gave no splits.")


def interruptibly(work: Callable[[], R], X: Any) -> R:
    """``work()``, which may call any library's estimator on X, in such a way that Ctrl-C need not wait for it."""
    # A GPU's current stream belongs to this thread, and so does joblib's limit on the parallelism inside its workers.
    stays = namespace(X) is not host or get_active_backend()[0].nesting_level > 0
    return work() if stays else call_library(work)


def one_by_one(options: Options, X: Any, calls: Iterable[Any]) -> list[Any]:
    """The results of ``delayed`` calls: the fits that no batch has made."""
    processes = options.n_jobs if namespace(X) is host else 1  # more would only queue for the one GPU
    return_as = "generator" if options.verbose and get_active_backend()[0].supports_return_generator else "list"

    def run(processes: int | None) -> list[Any]:
        results = []
        for result in Parallel(processes, pre_dispatch=options.pre_dispatch, return_as=return_as)(calls):
            results.append(result)
            progress.advance("fits")
        return results

    return interruptibly(partial(run, 1), X) if effective_n_jobs(processes) == 1 else run(processes)


def _fill_table(
    options: Options, experiment: Experiment, estimators: list[Any], groups: list[Group], splits: list[Split]
) -> ScoreTable:
    blank = math.nan if experiment.error_score == "raise" else float(experiment.error_score)
    table = ScoreTable(len(splits), len(estimators), blank)
    with threads_for(options.n_jobs):
        for alike in sharing_fronts(groups):
            fit_groups(alike, experiment, splits, table)
    left = [(split, candidate) for split, candidate in np.argwhere(~table.done).tolist()]
    if left:
        calls = (delayed(experiment.trial)(estimators[candidate], splits[split]) for split, candidate in left)
        trials = one_by_one(options, experiment.X, calls)
        for at, trial in zip(left, trials, strict=True):
            table.enter(at, trial)
    return table


def _report_problems(score_tables: list[ScoreTable], error_score: float | str) -> None:
    def listed(errors: list[str]) -> str:
        return "".join(f"\n{count} × {error}" for error, count in Counter(errors).items())

    total = sum(table.done.size for table in score_tables)
    failed = [error for table in score_tables for error in table.fit_errors]
    advice = f"Their scores are {error_score}; error_score='raise' shows where."
    if len(failed) == total:
        raise ValueError(f"All the {total} fits failed; error_score='raise' shows where.{listed(failed)}")
    if failed:
        warnings.warn(f"{len(failed)} fits failed out of {total}. {advice}{listed(failed)}", FitFailedWarning, 4)
    if unscored := [error for table in score_tables for error in table.score_errors]:
        warnings.warn(f"Scoring failed for some fits. {advice}{listed(unscored)}", stacklevel=4)
    for message in sorted({message for table in score_tables for message in table.not_converged}):
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
