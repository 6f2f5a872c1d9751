"""How time and memory grow with the work, and how quickly a new process starts."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks import data, peers
from benchmarks.models import EVERY_MODEL, FOREST, KNN, Job, czech, norway, time_jobs
from benchmarks.table import Options, Row, verdict
from benchmarks.timing import Timing, clock
from gpuclf.backend import host

ROWS = 100_000
NOISE_FLOOR = 4  # megabytes, below which resident memory says little


def _scaling_jobs() -> Iterator[tuple[Job, float]]:
    """Jobs at the smaller size, and the most that ten times the rows may multiply their time by."""
    for title, (name, params) in EVERY_MODEL.items():
        deep = title in ("Tree", "Forest", "Bagging")
        source = norway if deep or title in ("AdaBoost", "k-NN") else czech
        yield Job(title, name, params, source, ROWS, ROWS, "both", {}), 20 if deep else 15
    for title, source in (("k-NN, clustered", data.clustered), ("k-NN, duplicated", data.duplicated)):
        yield Job(title, "KNeighborsClassifier", KNN, source, ROWS, ROWS, "both", {}), 15
    yield (
        Job("k-NN × 64, 2,000 queries", "KNeighborsClassifier", KNN, partial(data.wide, 64), 20_000, 2000, "both", {}),
        15,
    )
    yield Job("Forest × 64", "RandomForestClassifier", FOREST, partial(data.wide, 64), 10_000, 10_000, "both", {}), 20
    yield Job("Multinomial NB, sparse", "MultinomialNB", {}, data.documents, 20_000, 20_000, "both", {}), 15


def scaling(options: Options) -> Iterator[Row]:
    library = peers.own(options.xp)
    for job, most in _scaling_jobs():
        test_rows = job.test_rows * (10 if job.test_rows == job.rows else 1)
        larger = job._replace(rows=10 * job.rows, test_rows=test_rows)
        small, large = time_jobs([(job, library), (larger, library)], options._replace(runs=min(options.runs, 3)))
        time, memory = large.seconds / small.seconds, large.megabytes / max(small.megabytes, NOISE_FLOOR)
        target = verdict(f"at most {most}×, 11×", time <= most and memory <= 11)
        title = f"{job.title}: {job.rows:,} to {10 * job.rows:,} rows"
        yield Row(title, "gpuclf", large, large.result, f"time {time:.1f}×, memory {memory:.1f}×", target)


# Linux's own record of the peak, in kB. getrusage would count the parent's memory too.
_PEAK = "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1000)"
_FIRST_FOREST = """
import time, numpy as np, sklearn
start = time.perf_counter()
import gpuclf
X = np.random.default_rng(0).random((1000, 2))
gpuclf.RandomForestClassifier().fit(X, X[:, 0] > X[:, 1])
print(time.perf_counter() - start)
"""


def _in_new_process(code: str) -> Timing:
    """The time, the whole process's peak memory, and the numbers that it printed."""
    run = partial(
        subprocess.run, [sys.executable, "-c", f"{code}\n{_PEAK}"], capture_output=True, text=True, check=True
    )
    seconds, done = clock(run, host)
    *printed, peak = map(float, done.stdout.split())
    return Timing(seconds, peak, printed)


def startup(options: Options) -> Iterator[Row]:
    command = partial(subprocess.run, [sys.executable, "-m", "gpuclf", "--help"], capture_output=True, check=True)
    seconds = statistics.median(clock(command, host)[0] for _ in range(options.runs))
    yield Row("`gpuclf --help`", "gpuclf", Timing(seconds, 0, None), "", "", verdict("0.5 s", seconds <= 0.5))
    _, *runs = (_in_new_process(_FIRST_FOREST) for _ in range(options.runs + 1))
    first = runs[0]._replace(seconds=statistics.median(run.result[0] for run in runs))
    yield Row(
        "First forest after importing scikit-learn", "gpuclf", first, "", "", verdict("1.5 s", first.seconds <= 1.5)
    )


def memory(options: Options) -> Iterator[Row]:
    """Whole processes, with their imports and their data."""
    for replicates in (1, 10) if options.quick else (4, 40):
        with tempfile.TemporaryDirectory() as out:
            call = f"run_sweep('reference', {out!r}, {options.xp.name!r}, {replicates}, progress=False)"
            timing = _in_new_process(f"import gpuclf; gpuclf.{call}")
        title = f"Process: `reference` at {replicates} replicates, with its report"
        yield Row(title, "gpuclf", timing, "", "", verdict("2 GB", timing.megabytes < 2000))
    for name in ("BernoulliNB", "MultinomialNB", "LogisticRegression"):
        code = (
            f"import gpuclf; from benchmarks.data import documents; X, y, *_ = documents({options.scaled(200_000)}, 1)"
        )
        timing = _in_new_process(f"{code}; gpuclf.{name}().fit(X, y).predict(X)")
        title = f"Process: {name}, sparse 200,000 × 100,000"
        yield Row(title, "gpuclf", timing, "", "", verdict("1 GB", timing.megabytes < 1000))
