"""Jobs on the kinds of data that flags lack: one-hot columns, text, sparse rows, many classes and many columns."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import log_loss

from benchmarks import data
from benchmarks.data import Data
from benchmarks.models import BOOSTING, FOREST, KNN, ROUNDS, SK, Job

ENCODED = "scikit-learn, encoded"
_LEVELS = (3, 5, 12, 30)


def _split(X: Any, y: np.ndarray, rows: int) -> Data:
    return Data(X[:rows], y[:rows], X[rows:], y[rows:])


def _long_tailed(rng: np.random.Generator, count: int, size: Any) -> np.ndarray:
    """Numbers below ``count``, by Zipf's law."""
    weights = 1 / np.arange(2, count + 2)
    return rng.choice(count, size, p=weights / weights.sum())


def _mixed(rows: int, classes: int) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """Eight numbers, four categories, and a label that depends on all of them."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(rows, 8)).round(2)
    codes = [_long_tailed(rng, count, rows) for count in _LEVELS]
    scores = np.sin(numbers) @ rng.normal(size=(8, classes)) + rng.gumbel(size=(rows, classes)) / 2
    scores += sum(rng.normal(size=(count, classes))[own] for count, own in zip(_LEVELS, codes, strict=True))
    return numbers, codes, scores.argmax(axis=1)


@lru_cache(maxsize=1)
def one_hot(rows: int, test_rows: int) -> Data:
    numbers, codes, y = _mixed(rows + test_rows, 5)
    return _split(
        np.hstack([numbers, *(np.eye(count)[own] for count, own in zip(_LEVELS, codes, strict=True))]), y, rows
    )


@lru_cache(maxsize=1)
def frame(rows: int, test_rows: int) -> Data:
    numbers, codes, y = _mixed(rows + test_rows, 2)
    words = {f"kind {place}": [f"level {code}" for code in own] for place, own in enumerate(codes)}
    return _split(pd.DataFrame(numbers).add_prefix("x").assign(**words), y, rows)


@lru_cache(maxsize=1)
def texts(rows: int, test_rows: int) -> Data:
    """Tf-idf of 80 words each, from 30,000. One word in eight is of the text's topic, which is one of ten."""
    rng = np.random.default_rng(0)
    shape = (rows + test_rows, 80)
    y = rng.integers(10, size=shape[0])
    topical = rng.integers(500, 30_000, (10, 300))[y[:, None], _long_tailed(rng, 300, shape)]
    words = np.where(rng.random(shape) < 1 / 8, topical, _long_tailed(rng, 30_000, shape))
    places = np.repeat(np.arange(shape[0]), 80), words.ravel()
    counts = sparse.csr_matrix((np.ones(words.size), places), (shape[0], 30_000))
    return _split(TfidfTransformer().fit_transform(counts), y, rows)


@lru_cache(maxsize=1)
def gaussians(features: int, classes: int, rows: int, test_rows: int) -> Data:
    """Overlapping classes with correlated features."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows + test_rows)
    X = rng.normal(size=(classes, features))[y] * 2.5 / features**0.5 + rng.normal(size=(len(y), features))
    return _split(X + rng.normal(size=(len(y), 4)) @ rng.normal(size=(4, features)) / 2, y, rows)


def objective(model: Any, rows: Data) -> float:
    """What logistic regression minimises, for each row."""
    return log_loss(rows.y, model.predict_proba(rows.X)) + np.sum(model.coef_**2) / (2 * len(rows.y))


_SEEDED = {"random_state": 0}
_many_classes = partial(gaussians, 30, 80)

# fmt: off
SHAPE_JOBS = {
    "one-hot": [
        Job("Boosting fit, 20,000 × 58, 50 of them one-hot", BOOSTING, ROUNDS | {"max_iter": 30}, one_hot, 20_000, 5000,
            "fit", {SK: 3, "LightGBM": 1}),
        Job("Forest fit, the same, 20 trees", "RandomForestClassifier", FOREST, one_hot, 20_000, 5000, "fit", {SK: 2}),
        Job("AdaBoost fit, the same", "AdaBoostClassifier", _SEEDED, one_hot, 20_000, 5000, "fit", {SK: 2}),
    ],
    "frames": [
        Job("Forest fit, frame of 30,000 × 12, 4 of them text, 20 trees", "RandomForestClassifier", FOREST, frame,
            30_000, 5000, "fit", {ENCODED: 2}),
        Job("AdaBoost fit, that frame", "AdaBoostClassifier", _SEEDED, frame, 30_000, 5000, "fit", {ENCODED: 2}),
    ],
    "texts": [
        Job(f"{title} fit and predict, sparse {rows:,} × 30,000", name, params, texts, rows, 2000, "both", {SK: 1})
        for title, name, params, rows in [
            ("Tree", "DecisionTreeClassifier", _SEEDED, 5000),
            ("Forest", "RandomForestClassifier", FOREST, 5000),
            ("k-NN", "KNeighborsClassifier", KNN, 5000),
            ("Network", "MLPClassifier", _SEEDED | {"max_iter": 2}, 5000),
            ("SVM", "SVC", {}, 1500),
        ]
    ],
    "extra-trees": [
        Job("Extra trees fit, 30,000 × 64, 20 trees", "ExtraTreesClassifier", FOREST, partial(data.wide, 64), 30_000,
            5000, "fit", {SK: 1.5}),
    ],
    "manhattan": [
        Job("Manhattan k-NN, 30,000 × 16, 5,000 queries", "KNeighborsClassifier", KNN | {"metric": "manhattan"},
            partial(gaussians, 16, 5), 30_000, 5000, "both", {SK: 1.5}),
    ],
    "classes": [
        Job("QDA fit, 80 classes, 40,000 × 30", "QuadraticDiscriminantAnalysis", {}, _many_classes, 40_000, 5000, "fit",
            {SK: 1.5}),
        Job("Logistic regression fit, 80 classes, 10,000 × 30", "LogisticRegression", {"max_iter": 1000},
            _many_classes, 10_000, 5000, "fit", {SK: 1}, loss=objective),
        Job("Logistic regression fit, 10 classes, 8,000 × 600", "LogisticRegression", {"max_iter": 1000},
            partial(gaussians, 600, 10), 8000, 2000, "fit", {SK: 1}, loss=objective),
    ],
}
# fmt: on
