"""The reference sweep against the same study in scikit-learn, and a path against one fit."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.model_selection import GridSearchCV

import gpuclf
from benchmarks import data, peers
from benchmarks.table import Options, Row, verdict
from benchmarks.timing import Work, measure
from gpuclf.backend import host, thread_count
from gpuclf.core.batch import Path
from gpuclf.sweep.sources.streams import stream_keys
from gpuclf.sweep.study import read_study

KEYS = ["flag", "noise", "n", "replicate", "model"]
GPU_REPLICATES = 500


def _search_one(cell: Any, replicate: int, spec: Any) -> list[tuple[Any, ...]]:
    """Every model's grid search on one data set: the very rows that gpuclf's sweep draws."""
    warnings.simplefilter("ignore", FutureWarning)  # scikit-learn is renaming C
    flag = gpuclf.flag(cell.flag, cell.noise)
    (X, y), (X_test, _) = (
        [array[0] for array in flag.draw(stream_keys(spec.seed, cell, np.array([replicate]), purpose), rows)]
        for purpose, rows in (("train", cell.n), ("test", spec.data.n_test))
    )
    posterior, rows = flag.posterior(X_test), []
    for name, grid in spec.grids.items():
        model = peers.scikit_learn(grid.class_name, threads=1)
        candidates = [{key: [value] for key, value in params.items()} for params in grid.candidates]
        if "random_state" in model.get_params():
            model.set_params(random_state=replicate)
        if len(candidates) > 1:
            model = GridSearchCV(model, candidates, cv=spec.select.folds, scoring=spec.select.metric)
        chosen = posterior[np.arange(len(X_test)), model.fit(X, y).predict(X_test)]
        rows.append((cell.flag, cell.noise, cell.n, replicate, name, np.mean(posterior.max(axis=1) - chosen)))
    return rows


def scikit_learn_sweep(spec: Any, cells: Any, replicates: int) -> pd.DataFrame:
    largest_first = sorted(cells, key=lambda cell: -cell.n)
    tasks = (delayed(_search_one)(cell, replicate, spec) for cell in largest_first for replicate in range(replicates))
    return pd.DataFrame(
        [row for rows in Parallel(thread_count())(tasks) for row in rows], columns=[*KEYS, "excess_risk"]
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


def reference(options: Options) -> Iterator[Row]:
    spec, gpu = read_study("reference", None).spec, options.xp.is_cupy
    on_cpu = 1 if options.quick else spec.replicates
    replicates = GPU_REPLICATES // (10 if options.quick else 1) if gpu else on_cpu
    title = f"`reference` sweep, {replicates} replicates"
    sweep = partial(gpuclf.run_sweep, "reference", progress=False)
    scikit_learn_sweep(spec, [spec.cells[0]._replace(n=100)], thread_count())  # starts the workers and their imports
    works = [
        Work(partial(sweep, device=options.xp, replicates=replicates), options.xp, compiles=True),
        Work(partial(scikit_learn_sweep, spec, spec.cells, on_cpu), host, compiles=False),
        *([Work(partial(sweep, device="cpu", replicates=on_cpu), host, compiles=True)] if gpu else []),
    ]
    ours, *others = measure(works, options.runs)
    rows = ours.result.to_pandas()
    yield Row(title, "gpuclf", ours, f"{rows['accuracy'].mean():.4f}")

    # A CPU's time is in proportion to the replicates, so against a GPU it is measured on fewer.
    theirs, *cpu = (timing._replace(seconds=timing.seconds * replicates / on_cpu) for timing in others)
    note = f", {on_cpu} replicates × {replicates / on_cpu:g}" if gpu else ""
    if gpu:
        yield Row.against(title, f"gpuclf on the CPU{note}", cpu[0], "", ours, 10)
    differing = disagreements(rows, theirs.result)
    result = f"differs: {', '.join(differing)}" if differing else "agrees"
    row = Row.against(title, f"scikit-learn{note}", theirs, result, ours, 200 if gpu else 25)
    yield row._replace(wrong=bool(differing))


def midpoint_grid(options: Options) -> Iterator[Row]:
    """All 170 candidates fitted and predicting, against the loosest of them alone."""
    models = read_study("midpoint-grid", None).candidates["midpoint"].models
    X, y, X_test, _ = data.flag("norway", options.scaled(100_000), options.scaled(100_000)).on(options.xp)

    def grid() -> Any:
        batch, _ = models[0]._read_batch(X, y)
        return Path.over(models).fit(batch).labels(X_test[None, None, ...])

    title = "Midpoint tree fit and predict, 100,000 × 2"
    works = [Work(run, options.xp, compiles=True) for run in (lambda: models[0].fit(X, y).predict(X_test), grid)]
    one, every = measure(works, options.runs)
    cost = every.seconds / one.seconds
    yield Row(title, "gpuclf, one tree", one, "")
    yield Row(
        title, f"gpuclf, {len(models)} candidates", every, "", f"costs {cost:.1f}×", verdict("at most 3×", cost <= 3)
    )
