"""Support vector machines: each kernel function, precision and way of keeping kernel values."""

import warnings
from unittest import mock

import numpy as np
from scipy import sparse

import gpuclf
from gpuclf.backend import move, override, to_device
from gpuclf.models.svm.solver import working_sets
from tests.models.bundled import awkward_sparse_rows


def _fit(xp, rows, features, budget=None, **params):
    rng = np.random.default_rng(0)
    X, y = move((rng.normal(size=(rows, features)), rng.integers(0, 2, rows)), xp)
    with override(budget=budget), warnings.catch_warnings(action="ignore"):  # the longest are cut short
        model = gpuclf.SVC(**params).fit(X, y)
        return model.n_iter_, model.dual_coef_, model.decision_function(X[:9, :])


def every_kernel_function_and_precision(xp):
    choices = ({}, {"C": 1000.0}, {"kernel": "linear", "C": 0.05}, {"kernel": "poly", "degree": 5, "coef0": 1.0})
    return [_fit(xp, 24, features, max_iter=90, **params) for features in (2, 10) for params in choices]


def more_free_rows_than_a_set_keeps(xp):
    return _fit(xp, 400, 10, gamma=1.0, C=5.0, max_iter=420)


def several_stretches(xp):
    with mock.patch.object(working_sets, "_GPU_STRETCH", working_sets.SHARDS):
        return _fit(xp, 300, 2, max_iter=200)


def cached_and_computed_rows(xp):
    return _fit(xp, 1000, 10, budget=12_000_000, max_iter=40), _fit(xp, 600, 2, budget=4_000_000, max_iter=40)


def sparse_rows_of_three_classes(xp):
    X, y = awkward_sparse_rows(far=False, rows=36)
    X[::3, 1] = 1e4
    rows = to_device(sparse.csr_array(X), xp)
    return gpuclf.SVC(gamma=0.1).fit(rows, y).decision_function(rows)
