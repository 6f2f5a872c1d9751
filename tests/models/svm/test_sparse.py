"""The SVM on sparse rows, against the same fit on their dense form."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import svm

import gpuclf
from gpuclf import SVC
from gpuclf.backend import override, to_host
from tests.models.bundled import awkward_sparse_rows, close


@pytest.mark.parametrize("budget", [None, 20_000])  # which holds no Gram matrix
@pytest.mark.parametrize(
    ("params", "far"),
    [({}, False), ({"gamma": 0.1}, True), ({"kernel": "linear", "C": 0.1}, True), ({"kernel": "poly"}, False)],
    ids=str,
)
def test_sparse_rows_take_the_steps_of_their_dense_form(params, far, budget, put):
    X, y = awkward_sparse_rows(far)
    X[7, 0] = 2
    dense = SVC(**params).fit(X, y)
    with override(budget=budget):
        thin = SVC(**params).fit(put(sparse.csc_array(X)), y)
    for name in ("n_iter_", "support_", "support_vectors_"):
        assert_array_equal(to_host(getattr(thin, name)), getattr(dense, name))
    for name in ("dual_coef_", "intercept_", *(["coef_"] if dense.kernel == "linear" else [])):
        close(getattr(thin, name), getattr(dense, name), 1e-7)
    for model, rows in itertools.product((dense, thin), (X, sparse.coo_array(X))):
        close(model.decision_function(put(rows)), dense.decision_function(X))


def test_rows_that_nearly_coincide_far_from_the_centre_keep_their_distances(put):
    X, y = awkward_sparse_rows(far=False)
    X[::3, 1] = 1e9
    close(SVC(gamma=0.1).fit(put(sparse.csr_array(X)), y).dual_coef_, SVC(gamma=0.1).fit(X, y).dual_coef_)


def test_a_search_and_a_wrapper_give_the_dense_answers(put):
    X, y = awkward_sparse_rows(far=False)
    search = gpuclf.GridSearchCV(SVC(probability=True), {"gamma": ["scale", 0.3]}, cv=2, scoring="neg_log_loss")
    for model in (search, gpuclf.OneVsRestClassifier(SVC(kernel="linear"))):
        expected = model.fit(X, y).decision_function(X)
        close(model.fit(put(sparse.csr_array(X)), y).decision_function(put(sparse.csr_array(X))), expected)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_matrix_with_no_entries_is_fitted(kernel, put):
    X, y = sparse.csr_array((6, 4)), np.arange(6) % 3 == 0
    close(SVC(kernel=kernel).fit(put(X), y).decision_function(put(X)), [-1] * 6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_wide_rows_are_never_made_dense_and_give_libsvms_decisions(kernel):
    X = sparse.random_array((300, 500_000), density=4e-5, rng=0, format="csr")
    y = np.arange(300) % 6
    model = SVC(kernel=kernel, gamma=0.1, tol=1e-6)
    model.fit(X[:12], y[:12]).predict(X[:2])  # compiles
    tracemalloc.start()
    decisions = model.fit(X, y).decision_function(X)
    vectors = model.support_vectors_
    intercepts = model.intercept_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # the dense form takes 1,200e6
    oracle = svm.SVC(kernel=kernel, gamma=0.1, tol=1e-6).fit(X, y)
    close(decisions, oracle.decision_function(X), 1e-4)
    close(intercepts, oracle.intercept_, 1e-4)
    assert (vectors != oracle.support_vectors_).nnz == 0
