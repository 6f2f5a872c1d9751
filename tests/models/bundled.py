"""scikit-learn's bundled data sets, and other things that the tests of the statistical models share."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets

from gpuclf.backend import to_host

each_data_set = pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])


@cache
def load(name):
    return getattr(datasets, f"load_{name}")(return_X_y=True)


def blobs(rows=240, features=3, classes=3, seed=0):
    """Overlapping classes of unequal size and spread."""
    rng = np.random.default_rng(seed)
    y = np.minimum(np.arange(rows) % (classes + 1), classes - 1)
    return rng.normal(size=(rows, features)) * (1 + y[:, None] / 4) + rng.normal(size=(classes, features))[y], y


def close(actual, expected, tolerance=1e-9):
    assert_allclose(to_host(actual), to_host(expected), rtol=tolerance, atol=tolerance, equal_nan=False)


def same_attributes(model, oracle, *names, tolerance=1e-9):
    for name in names:
        ours, theirs = to_host(getattr(model, name)), np.asarray(getattr(oracle, name))
        assert ours.shape == theirs.shape, name
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * np.abs(theirs).max(), err_msg=name)


def awkward_sparse_rows(far, rows=60):
    """Dense X, mostly zeros, with an empty row and column, and y. If ``far``, it has an outlier and a large offset."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 14)) * (rng.random((rows, 14)) < [0.9, 0, *[0.25] * 12])
    y = np.argmax(X[:, [0, 2, 3]] + 0.3 * rng.normal(size=(rows, 3)), axis=1)
    X[5] = 0
    if far:
        X[7, 0] = 1e4
        X[:, 4] += 1e6
    return X, y
