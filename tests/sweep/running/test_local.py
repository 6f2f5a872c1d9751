"""Long sweeps in worker processes. A worker takes seconds to start, so each test asks several things of it."""

import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import sklearn
from sklearn.naive_bayes import GaussianNB

from gpuclf import load_sweep
from gpuclf.backend import override, thread_count
from gpuclf.backend.kernels import activity
from gpuclf.backend.processes import most_workers
from gpuclf.sweep.running import executors
from gpuclf.sweep.running.job import run_job
from gpuclf.sweep.running.plan import Job
from tests.sweep.samples import FAMILIES, KNN, assert_same_rows, run, study

ROOT = Path(__file__).parents[3]
needs_a_worker = pytest.mark.skipif(min(thread_count() - 1, most_workers()) < 1, reason="needs a second core")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError  # which ends a sweep, where an assertion would only fail a fit
        time.sleep(0.02)


class Roaming(GaussianNB):
    """A fit in a worker leaves a file named by its pid in ``marks``. Fits in the sweep's own process wait for one.

    ``act`` is what the worker's later fits do. After ``"hang"``, only the worker makes rows.
    """

    def __init__(self, marks=None, act="", *, priors=None, var_smoothing=1e-9):
        super().__init__(priors=priors, var_smoothing=var_smoothing)
        self.marks, self.act = marks, act

    def fit(self, X, y):
        if "JOBLIB_MULTIPROCESSING" not in os.environ:
            wait_until(
                lambda: any(Path(self.marks).iterdir()) and (self.act != "hang" or Path(self.marks, "go").exists())
            )
            return super().fit(X, y)
        with Path(self.marks, str(os.getpid())).open("a") as file:
            second = file.tell() > 0
            ignored = any(rule[1] and rule[1].pattern == "never mind" for rule in warnings.filters)
            file.write(f"{thread_count()} {sklearn.get_config()['working_memory']} {ignored}\n")
        if second and self.act == "fail":
            raise OverflowError("only in a worker")
        if second and self.act == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if second and self.act == "hang":
            time.sleep(600)
        return super().fit(X, y)


SEARCH = {"var_smoothing": [1e-9, 0.1]}  # several fits in each job, so the worker is sure to get to its act


def roaming(marks, act=""):
    return {"class": "tests.sweep.running.test_local.Roaming", "marks": str(marks), "act": act}


def workers_in(marks):
    return [int(path.name) for path in marks.iterdir() if path.name.isdecimal()]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def marks(tmp_path):
    (tmp_path / "marks").mkdir()
    return tmp_path / "marks"


@pytest.fixture
def all_runs_are_long(monkeypatch):
    monkeypatch.setattr(executors, "LONG_SECONDS", 0)
    with override(threads=2):
        yield


@needs_a_worker
def test_a_worker_gives_this_processs_rows_under_its_settings_and_ends_with_the_run(all_runs_are_long, marks, capfd):
    content = study(
        {**FAMILIES, "partly": {**KNN, "n_neighbors": [1, 99]}, "roaming": roaming(marks, "fail") | SEARCH},
        replicates=4,
        n=47,
        n_test=100,
        test={"noise": 0.2, "label_noise": 0.1},
    )
    with sklearn.config_context(working_memory=77), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "never mind")
        results = run(content, processes=True)
    (pid,) = workers_in(marks)
    assert has_ended(pid)
    assert set((marks / str(pid)).read_text().splitlines()) == {"1 77 True"}
    assert len((marks / str(pid)).read_text().splitlines()) > 1  # so some of its fits failed
    assert capfd.readouterr().err == ""
    assert_same_rows(results, run(content))


@needs_a_worker
def test_the_rows_of_a_worker_that_dies_are_made_here(all_runs_are_long, marks, capfd):
    content = study({"knn": KNN, "roaming": roaming(marks, "die") | SEARCH}, replicates=10)
    results = run(content, processes=True)
    assert capfd.readouterr().err.count("going on without worker processes") == 1
    assert_same_rows(results, run(content))


class Unpicklable(GaussianNB):
    def __getstate__(self):
        raise TypeError("it holds a lock")


@needs_a_worker
def test_a_study_that_cannot_be_sent_stays_here_and_says_why(all_runs_are_long, capfd):
    content = study({"knn": KNN, "rival": {"class": "tests.sweep.running.test_local.Unpicklable"}}, replicates=10)
    assert set(run(content, processes=True).to_pandas()["status"]) == {"ok"}
    assert "more slowly. TypeError: it holds a lock" in capfd.readouterr().err


@pytest.mark.parametrize("why", ["it is short", "it is asked to", "there is no room"])
def test_a_run_starts_no_worker_if(why, request, monkeypatch):
    started = []
    monkeypatch.setattr(executors, "WorkerProcess", lambda *arguments: started.append(arguments))
    if why == "it is short":
        run(study(replicates=10))  # so that it has nothing to compile
        monkeypatch.setattr(executors, "WARM_UP_SECONDS", 1e9)
    else:
        request.getfixturevalue("all_runs_are_long")
    if why == "there is no room":
        monkeypatch.setattr("gpuclf.backend.host_memory.memory_limit", lambda: 500_000_000)
    assert len(run(study(replicates=10), processes=why != "it is asked to")) == 40
    assert started == []


@pytest.mark.parametrize(
    ("seconds", "started", "long"), [(3, 5, True), (3, 20, False), (1.5, 1, False), (30, 20, True), (30, 90, False)]
)
def test_a_run_is_long_when_its_pace_after_warming_up_leaves_much_to_go(seconds, started, long):
    jobs = [Job(np.arange(1), ("knn",), bytes_per_set=1000)] * 100
    pace = executors.Pace(jobs)
    pace._start -= seconds
    for job in jobs[:started]:
        pace.count_started(job)
    assert pace.is_long() == long


ALL_ARE_LONG = "from gpuclf.sweep.running import executors; executors.LONG_SECONDS = 0\n"
TWO_THREADS = {**os.environ, "OMP_NUM_THREADS": "2", "PYTHONPATH": str(ROOT)}

NOTEBOOK = """
import mine
from gpuclf.flags import GridFlag
from tests.sweep.samples import assert_same_rows, run, study
from tests.sweep.running.test_local import Roaming

class Halves(GridFlag):
    class_names, colours, x_cuts, y_cuts, cells = ("a", "b"), ("red", "blue"), (0.2,), (), ((0, 1),)

class Contrary(Roaming):
    def predict(self, X):
        return mine.answer(super().predict(X))

mine.FLIP = 1  # which a fresh import would not know
content = study({"contrary": Contrary("marks")}, flag=Halves, replicates=12)
results = run(content, processes=True)
assert results.to_pandas().query("model == 'contrary'")["accuracy"].max() < 0.5
assert_same_rows(results, run(content))
"""
MODULE = (
    "from functools import cache\nFLIP = 0\n{}\ndef flip(): return FLIP\ndef answer(labels): return labels ^ flip()\n"
)


@needs_a_worker
@pytest.mark.parametrize("decorator", ["", "@cache"], ids=["by value", "by name"])
def test_a_notebooks_classes_and_modules_count_as_they_are_in_memory(tmp_path, marks, decorator):
    (tmp_path / "mine.py").write_text(MODULE.format(decorator))
    command = [sys.executable, "-c", ALL_ARE_LONG + NOTEBOOK]
    done = subprocess.run(command, cwd=tmp_path, env=TWO_THREADS, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "A worker had to import mine afresh" in done.stderr if decorator else done.stderr == ""
    assert workers_in(marks)


STRICT_SCRIPT = """
import logging, warnings
import numpy as np
from tests.sweep.samples import KNN, run, study
from tests.sweep.running.test_local import Roaming

class Doubt(UserWarning):
    pass

log = logging.getLogger("mine")

class Talkative(Roaming):
    def fit(self, X, y):
        super().fit(X, y)
        print(self.act)
        log.info("fitted %s", self.act)
        log.debug("below the level")
        if self.act == "overflow":
            np.exp(np.full(1, 1000.0))
        if self.act == "warn":
            warnings.warn("hm", Doubt)
        return self

logging.basicConfig(filename="log", format="%(name)s: %(message)s")
log.setLevel("INFO")
warnings.simplefilter("ignore", RuntimeWarning)
warnings.simplefilter("error", Doubt)
np.seterr(over="raise")
models = {act: Talkative("marks", act) for act in ("calm", "overflow", "warn")}
rows = run(study({"knn": KNN, **models}, replicates=12), processes=True).to_pandas()
assert (rows["status"].eq("failed") == rows["model"].isin(["overflow", "warn"])).all()
"""


@needs_a_worker
def test_a_worker_fails_where_its_caller_would_and_loses_no_line_of_print_or_log(tmp_path, marks):
    command, env = [sys.executable, "-c", ALL_ARE_LONG + STRICT_SCRIPT], TWO_THREADS | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert workers_in(marks)
    logged = (tmp_path / "log").read_text().splitlines()
    assert set(logged) == {"mine: fitted calm", "mine: fitted overflow", "mine: fitted warn"}
    assert done.stdout.count("calm") == logged.count("mine: fitted calm") == 24


@needs_a_worker
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_a_run_that_is_cut_short_leaves_no_worker_and_resumes(tmp_path, marks, ending):
    content, folder = study({"knn": KNN, "roaming": roaming(marks, "hang")}, replicates=20), tmp_path / "run"
    code = f"""{ALL_ARE_LONG}
import signal, tests.sweep.samples
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    tests.sweep.samples.run({content!r}, {str(folder)!r}, processes=True)
except KeyboardInterrupt:
    print("interrupted")
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], env=TWO_THREADS, start_new_session=True, **pipes) as sweep:
        watchdog = threading.Timer(150, os.killpg, [sweep.pid, signal.SIGKILL])
        watchdog.start()
        wait_until(lambda: workers_in(marks) and "roaming" in set(load_sweep(folder).to_pandas()["model"]))
        (os.killpg if ending == signal.SIGINT else os.kill)(sweep.pid, ending)  # a terminal signals the whole group
        said = sweep.communicate(timeout=60)  # it returns once every process that shares these pipes has ended
        watchdog.cancel()
    assert all(map(has_ended, workers_in(marks)))
    assert ending == signal.SIGKILL or said == ("interrupted\n", "")
    kept = load_sweep(folder).to_pandas()
    assert kept["model"].eq("roaming").sum() == 1  # the worker's one row
    (marks / "go").touch()
    resumed = run(content, folder)
    assert kept["seconds"].isin(resumed.to_pandas()["seconds"]).all()
    assert_same_rows(resumed, run(content))


@needs_a_worker
def test_a_run_that_compiles_has_a_worker_rehearse_its_own_models_backwards(monkeypatch):
    """The worker is a thread here. The rows of a rehearsal are dropped."""
    rehearsed = []

    class Worker(ThreadPoolExecutor):
        def submit(self, function, job):
            rehearsed.append((len(job.numbers), job.models))
            return super().submit(int)

        def kill(self):
            self.shutdown()

    def compiling(context, job):
        activity.kernels_kept += 1
        return run_job(context, job)

    monkeypatch.setattr(executors, "WorkerProcess", lambda prepare: Worker())
    monkeypatch.setattr(executors, "WARM_UP_SECONDS", 1e9)
    monkeypatch.setattr(executors, "run_job", compiling)
    content = study(
        {"knn": KNN, "rival": {"class": "sklearn.naive_bayes.GaussianNB"}, "bayes": {"class": "GaussianNB"}}
    )
    with override(threads=2):
        results = run(content, processes=True)
    assert rehearsed == [(1, ("bayes", "knn"))]
    assert_same_rows(results, run(content))
