"""Dividing the rows that are still to do into jobs."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclf.core import protocol
from gpuclf.sweep.folder.rows import ran_out_of_memory, row_numbers
from gpuclf.sweep.study.reading import Backlog, Study
from gpuclf.sweep.study.sources.tables import TableCell

# No job takes more than this share of one worker's part of what is left, so that all workers end together.
_SHARE_OF_REST = 1 / 2
# Each job has a fixed cost in Python, so jobs stop shrinking at this share of a worker's whole part,
_FINEST_SHARE = 1 / 16
# or in a long run at this share of the memory budget.
_FINEST_SHARE_OF_BUDGET = 1 / 4
# Another library's model gains nothing from a batch, and may be slow. Small jobs get its rows to the disk soon.
_FOREIGN_SHARE = 1 / 100


class Job(NamedTuple):
    """Some models on some data sets that agree in rows, features and classes."""

    numbers: np.ndarray  # [D] rising: cell × replicates + replicate
    models: tuple[str, ...]
    bytes_per_set: float
    is_retry: bool = False  # of what a worker process could not do

    @property
    def size(self) -> float:
        """In bytes, which also stand for its time: both grow with rows, features and trees."""
        return len(self.numbers) * self.bytes_per_set


def find_work(study: Study, rows: pa.Table) -> tuple[Study, np.ndarray]:
    """The study with its backlog, and ``[data sets, models]`` booleans for the rows that are missing or in that."""
    spec = study.spec
    rows = rows.filter((row_numbers(rows, spec) >= 0) & ~ran_out_of_memory(rows))
    numbers = row_numbers(rows, spec)

    def table_of(marked: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(spec.n_rows), numbers[marked]).reshape(-1, len(spec.models))

    missing = ~table_of(np.ones(len(rows), dtype=bool))
    lacking = {}
    for score in spec.added_scores:
        suited = pa.array([label for label in spec.source_of if spec.can_score(label, score)], pa.string())
        has_fit = pc.and_(pc.not_equal(rows["status"], "failed"), pc.is_in(rows["problem"], suited))
        if (lacks := pc.and_(has_fit, pc.is_null(rows[score.name])).to_numpy()).any():
            lacking[score.name] = table_of(lacks)
    if not lacking:
        return study, missing
    winners = np.full(spec.n_rows, -1, dtype=np.int16)
    for place, grid in enumerate(spec.grids.values()):
        own = numbers % len(spec.models) == place
        winners[numbers[own]] = pc.index_in(rows["params"].filter(own), pa.array(grid.labels)).fill_null(-1).to_numpy()
    winners = np.where(np.any(list(lacking.values()), axis=0), winners.reshape(missing.shape), -1)
    return replace(study, backlog=Backlog(winners, lacking)), missing | (winners >= 0)


def describe_backlog(backlog: Backlog) -> str:
    count = np.sum(backlog.winners >= 0)
    return f"computing {', '.join(backlog.lacking)}, new or changed, for {count:,} earlier rows"


def is_foreign(study: Study, number: int, model: str) -> bool:
    """Whether the model is another library's, or otherwise fits these data sets one at a time."""
    return protocol.fits_on_host(study.input_of(number, model).candidates.models[0])


def plan_jobs(study: Study, missing: np.ndarray, workers: int, budget: int) -> list[Job]:
    """Jobs of at most ``budget`` bytes, in the order in which the workers should take them."""
    groups = list(_group_alike(study, missing))
    if workers == 1:
        whole = [_job(study, numbers, models) for numbers, models in groups]
        return [job for _, job in _divide(whole, workers, budget)]
    batched = []
    foreign = []
    for numbers, models in groups:
        others = [name for name in models if is_foreign(study, numbers[0], name)]
        foreign += [_job(study, numbers, (name,)) for name in others]
        if own := tuple(name for name in models if name not in others):
            batched.append(_job(study, numbers, own))
    foreign_budget = min(budget, _FOREIGN_SHARE * sum(job.size for job in foreign) / workers)
    # The two kinds advance together, so an unfinished run has rows of all models, and its pace so far is typical.
    both = heapq.merge(_divide(batched, workers, budget), _divide(foreign, workers, foreign_budget), key=itemgetter(0))
    return [job for _, job in both]


def _group_alike(study: Study, missing: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[str, ...]]]:
    """The numbers of data sets that have one shape and lack the same models, with those models."""
    spec = study.spec
    names = np.array(list(spec.models), dtype=object)
    shapes = [study.shape(cell) for cell in range(spec.n_cells)]
    shape_of = np.repeat(np.unique(shapes, axis=0, return_inverse=True)[1], spec.replicates)
    order = np.lexsort((*missing.T, shape_of))
    order = order[missing[order].any(axis=1)]
    changes = (np.diff(shape_of[order]) != 0) | np.diff(missing[order], axis=0).any(axis=1)
    for numbers in np.split(order, np.flatnonzero(changes) + 1) if len(order) else []:
        yield numbers, tuple(names[missing[numbers[0]]])


def _job(study: Study, numbers: np.ndarray, models: tuple[str, ...]) -> Job:
    """With a rough figure for the memory of one data set and its largest refit. Validation sizes its own batches."""
    number = int(numbers[0])
    opened = study.open_cells[number // study.spec.replicates]
    n = opened.cell.n
    fit = max(
        protocol.member_bytes(group.path.models, n, wanted.width or opened.n_features, opened.n_classes)
        for wanted in (study.input_of(number, name) for name in models)
        for group in wanted.candidates.groups
    )
    shuffle = 24 * len(opened.table.codes) if isinstance(opened, TableCell) else 0
    rows = (n + opened.n_test) * (8 * opened.n_features + 24)
    answers = (40 * n + 96 * opened.n_test) * opened.n_classes
    return Job(numbers, models, fit + shuffle + rows + answers)


def _divide(whole: Sequence[Job], workers: int, budget: float) -> Iterator[tuple[float, Job]]:
    """Parts of these jobs, the largest data sets first, each with the share of the work that comes before it.

    With several workers, the first job of each is small, so that the run's pace shows early. Then jobs are as large
    as they may be, and shrink towards the end.
    """
    total = sum(job.size for job in whole)
    small = _FINEST_SHARE * total / workers
    smallest = min(small, _FINEST_SHARE_OF_BUDGET * budget)
    left = total
    n_planned = 0
    for job in sorted(whole, key=lambda job: -job.bytes_per_set):
        numbers = job.numbers
        while len(numbers):
            wanted = small if n_planned < workers else max(smallest, _SHARE_OF_REST * left / workers)
            most_bytes = min(budget, wanted) if workers > 1 else budget
            n_parts = math.ceil(len(numbers) / max(1, most_bytes // job.bytes_per_set))
            part = job._replace(numbers=numbers[: math.ceil(len(numbers) / n_parts)])
            yield 1 - left / total, part
            numbers = numbers[len(part.numbers) :]
            left -= part.size
            n_planned += 1


def plan_rehearsals(study: Study, jobs: Sequence[Job], count: int, budget: int) -> list[Job]:
    """Up to ``count`` jobs of one small data set, for other processes to compile kernels that the run will need.

    The run goes forwards through its models. These go backwards, each from a place of its own.
    """
    for job in sorted(jobs, key=lambda job: job.bytes_per_set):
        models = [name for name in reversed(job.models) if not is_foreign(study, job.numbers[0], name)]
        if len(models) > 1 and job.bytes_per_set <= budget:
            starts = {len(models) * place // (count + 1) for place in range(count)}
            return [Job(job.numbers[:1], tuple(models[start:]), job.bytes_per_set) for start in sorted(starts)]
    return []


def describe_plan(study: Study, missing: np.ndarray, jobs: Sequence[Job], workers: int) -> dict[str, str]:
    """What a run would do, by heading."""
    spec = study.spec
    candidates = list(study.candidates.values())
    folds = (spec.select.folds or 1) + spec.select.test_candidates  # testing is one more fit of each
    separate = np.array([1 + (len(model) > 1) * folds * len(model) for model in candidates])
    shared = np.array([1 + (len(model) > 1) * folds * len(model.groups) for model in candidates])
    chosen = np.zeros_like(missing) if study.backlog is None else study.backlog.winners >= 0
    todo = (missing & ~chosen).sum(axis=0)
    again = chosen.sum()
    if "cv_accuracy" in spec.scores:  # at most: the folds that chose a winner by accuracy are not fitted again
        again += missing.sum() * (spec.select.folds or 1)
    backlog = "" if study.backlog is None else f"; {describe_backlog(study.backlog)}"
    return {
        "data sets": f"{len(missing):,} ({spec.n_cells:,} cells × {spec.replicates:,} replicates)",
        "models": f"{len(candidates):,}, with {sum(map(len, candidates)):,} candidates",
        "rows": f"{todo.sum():,} to do, {missing.size - todo.sum():,} done{backlog}",
        "fits": f"{todo @ separate + again:,}, answered by {todo @ shared + again:,} along paths",
        "batches": f"{len(jobs):,}, up to {workers:,} at a time",
    }
