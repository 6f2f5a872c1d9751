"""The data that the benchmarks share. Each function gives training and test rows, on the host."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification

import gpuclf
from gpuclf.backend import Namespace, to_device


class Data(NamedTuple):
    X: Any
    y: Any
    X_test: Any
    y_test: Any

    def on(self, xp: Namespace) -> "Data":
        return self if xp.is_numpy else Data(*(to_device(part, xp) for part in self))


@lru_cache(maxsize=1)
def flag(name: str, rows: int, test_rows: int, extra_features: int = 0) -> Data:
    source = gpuclf.flag(name, extra_features=extra_features)
    return Data(*source.sample(rows, seed=0), *source.sample(test_rows, seed=1))


@lru_cache(maxsize=1)
def wide(features: int, rows: int, test_rows: int) -> Data:
    X, y = make_classification(rows + test_rows, features, n_informative=32, n_classes=5, random_state=0)
    X = X.astype(np.float32)
    return Data(X[:rows], y[:rows], X[rows:], y[rows:])


@lru_cache(maxsize=1)
def two_classes(rows: int, test_rows: int) -> Data:
    X, y = make_classification(rows + test_rows, 28, n_informative=14, random_state=0)
    return Data(X[:rows], y[:rows], X[rows:], y[rows:])


def clustered(rows: int, test_rows: int) -> Data:
    """Twenty clusters whose widths span six orders of magnitude."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(-1, 1, (20, 2))
    widths = np.logspace(-7, -1, 20)
    y = rng.integers(0, 20, rows + test_rows)
    X = centres[y] + rng.normal(size=(len(y), 2)) * widths[y, None]
    return Data(X[:rows], y[:rows] % 3, X[rows:], y[rows:] % 3)


def duplicated(rows: int, test_rows: int) -> Data:
    """Norway on a lattice of 121 points."""
    X, y, X_test, y_test = flag("norway", rows, test_rows)
    return Data(np.round(X * 5), y, np.round(X_test * 5), y_test)


@lru_cache(maxsize=1)
def documents(rows: int, test_rows: int, words: int = 100_000, length: int = 50) -> Data:
    """Word counts of four topics, with ``length`` entries in a row."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, rows + test_rows)
    band = words // length
    columns = rng.integers(0, band - 300, (len(y), length), dtype=np.int32) + 100 * y[:, None].astype(np.int32)
    columns += np.arange(length, dtype=np.int32) * band
    counts = rng.integers(1, 4, columns.size).astype(np.float64)
    starts = np.arange(0, columns.size + 1, length, dtype=np.int32)
    X = sparse.csr_matrix((counts, columns.ravel(), starts), shape=(len(y), words))
    return Data(X[:rows], y[:rows], X[rows:], y[rows:])
