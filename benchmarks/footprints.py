"""The memory that a dry run foretells, against the peak of the real run, for every classifier."""

import re
import tracemalloc
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.table import Options, Row, Target
from benchmarks.timing import watch
from gpuclf import run_sweep
from gpuclf.backend import host
from gpuclf.sweep import dry_run

_WITHIN_TWO = Target("ratio", 0.5, 2)
_LOGISTIC, _TREE = {"class": "LogisticRegression", "C": [0.1, 1]}, {"class": "DecisionTreeClassifier"}
_ALPHA = {"alpha": [0.1, 1]}
# Iterations are few, since memory does not grow with them.
MODELS: dict[str, dict[str, Any]] = {
    "GaussianNB": {},
    "BernoulliNB": _ALPHA,
    "MixedNB": {},
    "LinearDiscriminantAnalysis": {},
    "QuadraticDiscriminantAnalysis": {"reg_param": [0.01, 0.1]},
    "LogisticRegression": {"C": [0.01, 1, 100]},
    "KNeighborsClassifier": {"n_neighbors": [1, 7, 31]},
    "SVC": {"C": [0.1, 1]},
    "MLPClassifier": {"max_iter": 2, **_ALPHA},
    "DecisionTreeClassifier": {"max_depth": [4, 8, "none"]},
    "RandomForestClassifier": {"n_estimators": [10, 30]},
    "ExtraTreesClassifier": {"n_estimators": 10},
    "BaggingClassifier": {"estimator": _TREE},
    "AdaBoostClassifier": {"n_estimators": [5, 10]},
    "HistGradientBoostingClassifier": {"max_iter": [3, 6]},
    "OneVsOneClassifier": {"estimator": _LOGISTIC},
    "OneVsRestClassifier": {"estimator": _LOGISTIC},
    "CalibratedClassifierCV": {"estimator": {"class": "LogisticRegression"}},
    "MinimumCostClassifier": {"estimator": _TREE, "costs": [[0, 1, 1], [2, 0, 1], [1, 1, 0]]},
}
# These need more data sets to keep all cores at work together, as any run whose memory matters does.
_QUICK = ["GaussianNB", "BernoulliNB", "MixedNB", "LinearDiscriminantAnalysis"]
# Large forests are mostly nodes, whose number follows the noise and the limits on growth. These run on the Czech flag.
FORESTS = {
    "full trees": ({}, 0.1),
    "no noise": ({}, 0),
    "large leaves": ({"min_samples_leaf": 100}, 0.1),
    "small bags": ({"max_samples": 0.02}, 0.1),
}
FOR_COUNTS = {"CategoricalNB": _ALPHA, "MultinomialNB": _ALPHA, "TreeAugmentedNB": _ALPHA}


def _counts_table(rows: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows)
    frame = pd.DataFrame(rng.binomial(5, 0.3 + 0.1 * y[:, None], (rows, 20))).add_prefix("x").assign(y=y)
    return {"frame": frame, "name": "counts", "target": "y"}


def studies() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The model, the shape and the study. Every source has three classes."""
    shapes = {
        "flags": (12, {"flag": "norway", "n": 2000}),
        "wide": (4, {"flag": "czech", "n": 100, "extra_features": 800, "n_test": 2000}),
        "long": (4, {"table": _counts_table(30_000)}),
    }
    for name, params in (MODELS | FOR_COUNTS).items():
        for shape in shapes if name in MODELS else ["long"]:
            replicates, data = shapes[shape]
            replicates *= 4 if name in _QUICK or (shape == "wide" and name != "QuadraticDiscriminantAnalysis") else 1
            data = {**data, "n": 6000} if (name, shape) == ("SVC", "long") else data
            models = {"model": {"class": name, **params}}
            yield name, shape, {"replicates": replicates, "data": data, "select": {"folds": 3}, "models": models}
    for shape, (params, noise) in FORESTS.items():
        models = {"model": {"class": "RandomForestClassifier", "n_estimators": 200, **params}}
        data = {"flag": "czech", "noise": noise, "n": 30_000}
        yield "RandomForestClassifier", shape, {"replicates": 4, "data": data, "models": models}


def foretold_megabytes(study: dict[str, Any]) -> float:
    return float(re.findall(r"([\d,]+) MB", dry_run(study, device="cpu")["memory"])[0].replace(",", ""))


def footprints(options: Options) -> Iterator[Row]:
    for name, shape, study in studies():
        sweep = partial(run_sweep, study, device="cpu", progress=False, processes=False)
        sweep()  # compiles, and a smaller sweep would leave some kernels out
        tracemalloc.start()
        timing = watch(sweep, host)
        # The resident size misses memory that is used again, and tracemalloc misses LAPACK's.
        timing = timing._replace(megabytes=max(timing.megabytes, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
        failed = "failed" in set(timing.result.to_pandas()["status"])
        ratio = foretold_megabytes(study) / timing.megabytes
        yield Row(f"Dry run of {name}", shape, timing, "failed" * failed, ratio, (_WITHIN_TWO,), wrong=failed)
