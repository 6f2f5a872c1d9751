"""How quickly a new process starts, with and without compiled kernels."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import matplotlib

from benchmarks.table import Options, Row, at_most
from benchmarks.timing import Timing, Work, measure, watch
from gpuclf.backend import host

_FIRST_FOREST = """
import time, numpy as np, sklearn
start = time.perf_counter()
import gpuclf
X = np.random.default_rng(0).random((1000, 2))
gpuclf.RandomForestClassifier().fit(X, X[:, 0] > X[:, 1])
print(time.perf_counter() - start)
"""


def in_new_process(*arguments: str, **variables: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | variables).stdout


def _first_forest(**variables: str) -> Timing:
    timing = watch(partial(in_new_process, "-c", _FIRST_FOREST, **variables), host, long=bool(variables))
    return timing._replace(seconds=float(timing.result))


def startup(options: Options) -> Iterator[Row]:
    (timing,) = measure([Work(partial(in_new_process, "-m", "gpuclf", "--help"), host, False)], options.repeats)
    yield Row("`gpuclf --help`", "gpuclf", timing, targets=at_most(seconds=0.5))
    _, *runs = (_first_forest() for _ in range(options.repeats + 1))
    first = runs[0]._replace(seconds=statistics.median(run.seconds for run in runs))
    yield Row("First forest after importing scikit-learn", "gpuclf", first, targets=at_most(seconds=1.5))


def _caches_in(folder: str) -> dict[str, str]:
    return {"NUMBA_CACHE_DIR": folder, "XDG_CACHE_HOME": folder, "MPLCONFIGDIR": matplotlib.get_cachedir()}


def _command(cache: str, *arguments: str) -> Timing:
    work = partial(in_new_process, "-m", "gpuclf", *arguments, "--device", "cpu", **_caches_in(cache))
    return watch(work, host, long=True)


def cold_start(_: Options) -> Iterator[Row]:
    """Each cold job has an empty cache of its own."""
    with tempfile.TemporaryDirectory() as folder:
        yield Row("First forest after importing scikit-learn", "cold", _first_forest(**_caches_in(f"{folder}/forest")))
        for cache, most in (("cold", 25), ("warm", 7)):
            timing = _command(f"{folder}/sweep", "sweep", "quick", "--out", f"{folder}/{cache}")
            yield Row("`gpuclf sweep quick`", cache, timing, targets=at_most(seconds=most))
        yield Row("`gpuclf compile`", "cold", _command(f"{folder}/all", "compile"))
