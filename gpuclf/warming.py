"""Filling the cache of kernels ahead of time, by trying the usual models on the kinds of data that compile apart."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import get_tags
from tqdm import tqdm

import gpuclf
from gpuclf.backend import Namespace, host, thread_count, to_device
from gpuclf.backend.kernels import cache
from gpuclf.backend.processes import WorkerProcess, most_workers
from gpuclf.sweep.study.reading import bundled_study

_Exercise: TypeAlias = Callable[[Namespace], None]

# The models of one line share kernels. The lines that take longest come first.
_FAMILIES: list[list[tuple[str, dict[str, Any]]]] = [
    [
        ("DecisionTreeClassifier", {}),
        ("DecisionTreeClassifier", {"criterion": "entropy", "ccp_alpha": 0.01}),
        ("DecisionTreeRegressor", {}),
        *((name, {"n_estimators": 2}) for name in ("RandomForestClassifier", "RandomForestRegressor")),
        *((name, {"n_estimators": 2}) for name in ("ExtraTreesClassifier", "BaggingClassifier", "AdaBoostClassifier")),
    ],
    [
        ("KNeighborsClassifier", {}),
        ("KNeighborsClassifier", {"metric": "manhattan", "weights": "distance"}),
        ("KNeighborsRegressor", {}),
    ],
    [("HistGradientBoostingClassifier", {"max_iter": 2, "early_stopping": stops}) for stops in (False, True)],
    [("SVC", {}), ("SVC", {"kernel": "linear"})],
    [
        ("LogisticRegression", {}),
        ("LogisticRegression", {"l1_ratio": 1}),
        ("CalibratedClassifierCV", {"method": "isotonic", "cv": 2}),
        *((name, {}) for name in ("LinearDiscriminantAnalysis", "GaussianNB", "BernoulliNB", "LinearRegression")),
        ("QuadraticDiscriminantAnalysis", {"reg_param": 0.1}),
    ],
    [("MLPClassifier", {"max_iter": 2, "precision": precision}) for precision in ("float64", "float32")],
]
_STUDIES = ("quick", "contenders", "reference", "breiman", "imbalance", "midpoint-grid")
_ROWS = 1000


def fill_cache(xp: Namespace) -> None:
    """On a CPU, with a process for each core."""
    if xp.is_numpy:
        cache.check_writable()
    exercises: list[_Exercise] = [partial(_try_models, family) for family in _FAMILIES]
    exercises += [partial(_try_study, name) for name in _STUDIES]
    processes = min(thread_count(), most_workers(), len(_FAMILIES)) if xp.is_numpy else 1
    done = _in_processes(exercises, processes) if processes > 1 else (exercise(xp) for exercise in exercises)
    for _ in tqdm(done, "Compiling", len(exercises), unit=" parts"):
        pass
    _boost_many_rows(xp)


def _in_processes(exercises: list[_Exercise], count: int) -> Iterator[None]:
    """Yields as each exercise ends."""
    with ExitStack() as stack:
        idle = []
        for _ in range(count):
            idle.append(WorkerProcess(lambda: None))
            stack.callback(idle[-1].kill)
        busy: dict[Future[None], WorkerProcess] = {}
        while exercises or busy:
            while exercises and idle:
                process = idle.pop()
                busy[process.submit(_on_cpu, exercises.pop(0))] = process
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                idle.append(busy.pop(future))
                yield future.result()
        for process in idle:
            process.shutdown()  # or the locks that it made would be reported as leaked


def _on_cpu(exercise: _Exercise) -> None:
    exercise(host)


def _tables(takes_gaps: bool) -> Iterator[tuple[Any, np.ndarray]]:
    rng = np.random.default_rng(0)
    for features, classes in [(2, 3), (10, 2), (10, 5), (64, 2), (64, 5)]:
        y = np.arange(_ROWS) % classes
        X = rng.normal(y[:, None], size=(_ROWS, features))
        yield from ((X.astype(dtype), y) for dtype in (np.float64, np.float32))
    is_rare = rng.random(X.shape) < 0.05
    yield csr_array(np.where(is_rare, X, 0)), y
    yield np.where(is_rare, X, 0), y
    if takes_gaps:
        yield np.where(is_rare, np.nan, X), y


def _try_models(family: list[tuple[str, dict[str, Any]]], xp: Namespace) -> None:
    with warnings.catch_warnings(action="ignore"):  # that so few rounds do not converge
        for name, params in family:
            model = getattr(gpuclf, name)(**params)
            for table in _tables(get_tags(model).input_tags.allow_nan):
                X, y = (to_device(part, xp) for part in table)
                model.fit(X, y).score(X, y)
                if hasattr(model, "predict_proba"):
                    model.predict_proba(X)


def _boost_many_rows(xp: Namespace) -> None:
    """Several threads share such trees, with other kernels."""
    X, y = gpuclf.flag("japan").sample(400_000, seed=0, device=xp)
    gpuclf.HistGradientBoostingClassifier(max_iter=1).fit(X, y).predict(X)


def _try_study(name: str, xp: Namespace) -> None:
    study = bundled_study(name)
    gpuclf.run_sweep(study | {"data": study["data"] | {"n": _ROWS}}, device=xp, replicates=1, progress=False)
