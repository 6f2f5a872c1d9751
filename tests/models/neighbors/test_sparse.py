import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors

import gpuclf
from gpuclf import KNeighborsClassifier, KNeighborsRegressor
from gpuclf.backend import host, move, override, to_host

METRICS = ["euclidean", "manhattan", "cosine"]


def untidy(rows, features, seed):
    """Unsorted and repeated entries, explicit zeros, negative values, and empty rows and columns."""
    rng = np.random.default_rng(seed)
    places = rng.integers(2, rows, 7 * rows), (features * rng.random(7 * rows) ** 3).astype(int)
    return sparse.coo_array((rng.integers(-2, 4, 7 * rows), places), shape=(rows, features))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("features", [3, 211])  # the first is searched as dense rows
def test_sparse_and_dense_rows_and_queries_find_the_same_neighbours_to_the_bit(put, metric, features):
    X, queries = untidy(90, features, 0).astype(np.float32), untidy(30, features, 1).tocsc().astype(float) * 0.1
    model = KNeighborsRegressor(8, metric=metric, weights="distance")

    def answers(rows, asked):
        fitted = pickle.loads(pickle.dumps(model.fit(put(rows), put(np.arange(90.0)))))
        with override(budget=10_000):
            return move([*fitted.kneighbors(put(asked)), fitted.predict(put(asked)), *fitted.kneighbors()], host)

    expected = answers(X.toarray(), queries.toarray())
    for rows, asked in [(X, queries), (X, queries.toarray()), (X.toarray(), queries)]:
        for found, wanted in zip(answers(rows, asked), expected, strict=True):
            assert_array_equal(found, wanted)


@pytest.mark.parametrize(("metric", "distance"), [("euclidean", 0), ("manhattan", 0), ("cosine", 1)])
def test_matrices_with_no_entries_give_the_first_rows(put, metric, distance):
    empty = put(sparse.csr_matrix((6, 100)))
    distances, rows = KNeighborsClassifier(2, metric=metric).fit(empty, put(np.arange(6) % 2)).kneighbors(empty)
    assert to_host(rows).tolist() == [[0, 1]] * 6
    assert_allclose(to_host(distances), distance)


def test_the_fit_keeps_its_own_entries():
    X = untidy(20, 300, 2).tocsr().astype(float)
    model, queries = KNeighborsClassifier(1).fit(X, np.arange(20) % 2), X.copy()
    X.data[:] = 0
    assert_array_equal(model.kneighbors(queries)[0], 0)


@pytest.mark.parametrize(
    "model",
    [
        gpuclf.GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 6], "metric": METRICS}, cv=3),
        gpuclf.BaggingClassifier(KNeighborsClassifier(3), 4, random_state=0),
        gpuclf.BaggingClassifier(KNeighborsClassifier(3), 3, max_samples=0.2, max_features=0.5, random_state=0),
        gpuclf.CalibratedClassifierCV(gpuclf.OneVsRestClassifier(KNeighborsClassifier()), cv=2),
    ],
    ids=["search", "bags", "small bags of features", "calibrated one-vs-rest"],
)
def test_searches_and_wrappers_answer_as_for_the_dense_form(put, model):
    X, y, queries = untidy(90, 300, 3).astype(float), put(np.arange(90) % 3), untidy(20, 300, 4).astype(float)
    expected = to_host(model.fit(put(X.toarray()), y).predict_proba(put(queries.toarray())))
    assert_allclose(to_host(model.fit(put(X), y).predict_proba(put(queries))), expected, rtol=1e-12)


@pytest.mark.parametrize("metric", METRICS)
def test_memory_follows_the_entries(metric):
    rng = np.random.default_rng(5)
    X = sparse.csr_matrix((rng.random(40_000), (np.arange(40_000) // 20, rng.integers(0, 10**6, 40_000))))
    y = np.arange(2000) % 2
    KNeighborsClassifier(metric=metric).fit(X[:9], y[:9]).predict(X[:1])  # compile outside the trace
    tracemalloc.start()
    with override(threads=1):
        distances, _ = KNeighborsClassifier(metric=metric).fit(X, y).kneighbors(X[:300])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # the dense form has 16 GB
    assert_allclose(distances, neighbors.NearestNeighbors(metric=metric).fit(X).kneighbors(X[:300])[0], atol=1e-6)
