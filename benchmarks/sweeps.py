"""Sweeps against the same study on other cores and in scikit-learn, and a path against one fit."""

import statistics
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import gpuclf
from benchmarks import data, peers
from benchmarks.table import REHEARSAL, Options, Row, at_most
from benchmarks.timing import Timing, Work, clock, measure, watch
from gpuclf.backend import Namespace, host, override, thread_count
from gpuclf.core.batch import Path
from gpuclf.sweep.study.reading import bundled_study, read_study
from gpuclf.sweep.study.sources.streams import stream_keys

KEYS = ["flag", "noise", "n", "replicate", "model"]
PEER_REPLICATES = 4
SMALL_DATA = {"flag": ["czech", "norway"], "n": 200, "n_test": 500}  # for the emulator


def _search_one(cell: Any, replicate: int, spec: Any) -> list[tuple[Any, ...]]:
    """Every model's grid search on one data set: the very rows that gpuclf's sweep draws."""
    warnings.simplefilter("ignore", FutureWarning)  # scikit-learn is renaming C
    flag = gpuclf.flag(cell.flag, cell.noise)
    (X, y), (X_test, _) = (
        [array[0] for array in flag.draw(stream_keys(spec.seed, cell, np.array([replicate]), purpose), rows)]
        for purpose, rows in (("train", cell.n), ("test", spec.data.n_test))
    )
    posterior = flag.posterior(X_test)
    rows = []
    for name, grid in spec.grids.items():
        start = time.perf_counter()
        model = peers.scikit_learn(grid.class_name, threads=1)
        candidates = [{key: [value] for key, value in params.items()} for params in grid.candidates]
        if "random_state" in model.get_params():
            model.set_params(random_state=replicate)
        if len(candidates) > 1:
            model = GridSearchCV(model, candidates, cv=spec.select.folds, scoring=spec.select.metric)
        chosen = posterior[np.arange(len(X_test)), model.fit(X, y).predict(X_test)]
        seconds = time.perf_counter() - start
        risk = np.mean(posterior.max(axis=1) - chosen)
        rows.append((cell.flag, cell.noise, cell.n, replicate, name, risk, seconds))
    return rows


def scikit_learn_sweep(spec: Any, cells: Any, replicates: int) -> pd.DataFrame:
    largest_first = sorted(cells, key=lambda cell: -cell.n)
    tasks = (delayed(_search_one)(cell, replicate, spec) for cell in largest_first for replicate in range(replicates))
    return pd.DataFrame(
        [row for rows in Parallel(thread_count())(tasks) for row in rows], columns=[*KEYS, "excess_risk", "seconds"]
    )


def disagreements(ours: pd.DataFrame, theirs: pd.DataFrame) -> list[str]:
    """Print each model's excess risk in both libraries. Returns those that differ beyond sampling error."""
    both = ours.merge(theirs, on=KEYS, suffixes=("", "_peer"))
    print("\n| Model | Excess risk, gpuclf | scikit-learn | Paired difference, 99.9% interval |\n|---|--:|--:|--:|")
    differing = []
    for model, rows in both.groupby("model", sort=False):
        difference = rows["excess_risk"] - rows["excess_risk_peer"]
        margin = stats.t.ppf(0.9995, len(rows) - 1) * difference.sem()
        print(
            f"| {model} | {rows['excess_risk'].mean():.5f} | {rows['excess_risk_peer'].mean():.5f} "
            f"| {difference.mean():+.5f} ± {margin:.5f} |"
        )
        if not abs(difference.mean()) <= margin + 1e-9:
            differing.append(model)
    print()
    return differing


def _study(name: str, options: Options, replicates: int) -> dict[str, Any]:
    study = bundled_study(name) | {"replicates": max(1, replicates // options.shrink)}
    return study | {"data": SMALL_DATA} if options.shrink == REHEARSAL else study


def _time_sweep(study: dict[str, Any], xp: Namespace, repeats: int = 1) -> Timing:
    """With the kernels compiled. Any worker processes start anew, within the time."""
    sweep = partial(gpuclf.run_sweep, study, device=xp, progress=False)
    if xp.is_cupy:  # where larger batches take other kernels, and the whole is short enough to repeat
        return watch(sweep, xp)._replace(seconds=statistics.median(clock(sweep, xp)[0] for _ in range(repeats)))
    sweep(replicates=1, processes=False)
    return watch(sweep, xp, long=True)


def _own_rows(study: dict[str, Any], title: str, options: Options, gpu_target: float) -> list[Row]:
    """The sweep on the device, against all the host's cores for a GPU, and against one core for a CPU."""
    ours = _time_sweep(study, options.xp, options.repeats)
    table = ours.result.to_pandas()
    first = Row(title, "gpuclf", ours, f"{table['accuracy'].mean():.4f}", wrong="failed" in set(table["status"]))
    if options.xp.is_cupy:
        return [first, Row.against(title, "gpuclf on the CPU", _time_sweep(study, host), "", ours, gpu_target)]
    with override(threads=1), threadpool_limits(1):
        alone = _time_sweep(study, host)
    return [first, Row.against(title, "gpuclf on one core", alone, "", ours, 0.9 * thread_count())]


def reference(options: Options) -> Iterator[Row]:
    study = _study("reference", options, 500 if options.xp.is_cupy else 40)
    spec = read_study(study).spec
    title = f"`reference` sweep, {spec.replicates} replicates"
    ours, other = _own_rows(study, title, options, gpu_target=20)
    yield from (ours, other)

    # scikit-learn fits each data set by itself, so its time is in proportion to the replicates, and is taken on few.
    # It is charged only the time in its data sets, spread evenly over the cores: neither start-up nor an idle core.
    few = max(1, PEER_REPLICATES // options.shrink)
    scikit_learn_sweep(spec, [spec.cells[0]._replace(n=100)], thread_count())  # starts the workers and their imports
    theirs = watch(partial(scikit_learn_sweep, spec, spec.cells, few), host, long=True)
    theirs = theirs._replace(seconds=theirs.result["seconds"].sum() / thread_count() * spec.replicates / few)
    differing = disagreements(ours.timing.result.to_pandas(), theirs.result)
    result = f"differs: {', '.join(differing)}" if differing else "agrees"
    library = f"scikit-learn, {few} replicates × {spec.replicates / few:g}"
    target = 500 if options.xp.is_cupy else 50
    yield Row.against(title, library, theirs, result, ours.timing, target)._replace(wrong=bool(differing))


def contenders(options: Options) -> Iterator[Row]:
    study = _study("contenders", options, 100)
    yield from _own_rows(study, f"`contenders` sweep, {study['replicates']} replicates", options, gpu_target=10)


def midpoint_grid(options: Options) -> Iterator[Row]:
    """All 170 candidates fitted and predicting, against the loosest of them alone."""
    models = read_study("midpoint-grid", None).candidates["midpoint"].models
    X, y, X_test, _ = data.flag("norway", options.scaled(100_000), options.scaled(100_000)).on(options.xp)

    def grid() -> Any:
        batch, _ = models[0]._read_batch(X, y)
        return Path.over(models).fit(batch).labels(X_test[None, None, ...])

    title = "Midpoint tree fit and predict, 100,000 × 2"
    works = [Work(run, options.xp, compiles=True) for run in (lambda: models[0].fit(X, y).predict(X_test), grid)]
    one, every = measure(works, options.repeats)
    yield Row(title, "gpuclf, one tree", one)
    yield Row(title, f"gpuclf, {len(models)} candidates", every, "", every.seconds / one.seconds, at_most(ratio=3))
