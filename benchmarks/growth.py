"""How time and memory grow with the work."""

import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks import data, peers
from benchmarks.models import EVERY_MODEL, FOREST, KNN, Job, czech, norway, time_jobs
from benchmarks.starting import in_new_process
from benchmarks.table import Options, Row, at_most
from benchmarks.timing import watch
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
        small, large = time_jobs([(job, library), (larger, library)], options)
        time = large.seconds / small.seconds
        memory = large.megabytes / max(small.megabytes, NOISE_FLOOR)
        title = f"{job.title}: {job.rows:,} to {10 * job.rows:,} rows"
        yield Row(title, "gpuclf", large, large.result, time, at_most(ratio=most, memory_ratio=11), memory)


def memory(options: Options) -> Iterator[Row]:
    """Whole processes, with their imports, their data and their workers."""
    for replicates in (4, 40) if options.shrink == 1 else (1, 10):
        with tempfile.TemporaryDirectory() as out:
            call = f"run_sweep('reference', {out!r}, {options.xp.name!r}, {replicates}, progress=False)"
            timing = watch(partial(in_new_process, "-c", f"import gpuclf; gpuclf.{call}"), host)
        title = f"Process: `reference` at {replicates} replicates, with its report"
        yield Row(title, "gpuclf", timing, targets=at_most(megabytes=2000))
    read = f"import gpuclf; from benchmarks.data import documents; X, y, *_ = documents({options.scaled(200_000)}, 1)"
    for name in ("BernoulliNB", "MultinomialNB", "LogisticRegression"):
        timing = watch(partial(in_new_process, "-c", f"{read}; gpuclf.{name}().fit(X, y).predict(X)"), host)
        yield Row(f"Process: {name}, sparse 200,000 × 100,000", "gpuclf", timing, targets=at_most(megabytes=1000))
