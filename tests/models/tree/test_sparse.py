import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuclf
from gpuclf.backend import move, override, to_host


def table(seed, rows=300, features=40):
    """Columns from empty to full, with negative, tied and missing values, and an empty row."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)).round(1) * (rng.random((rows, features)) < np.linspace(0, 1, features) ** 3)
    y = (X[:, -12:].sum(axis=1) + rng.normal(size=rows)).astype(int) % 4
    X[:, ::3][rng.random(X[:, ::3].shape) < 0.05] = np.nan
    X[0] = 0
    return X, y, rng.lognormal(size=rows) * (rng.random(rows) < 0.9)


def csr_on(xp, X):
    return gpuclf.to_device(sparse.csr_array(X), xp)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"criterion": "entropy", "max_features": 2, "min_samples_leaf": 3},
        {"criterion": "gain_ratio", "max_depth": 6},
        {"splitter": "random", "max_features": 5},
    ],
    ids=str,
)
@pytest.mark.parametrize(("weighted", "has_table"), [(False, False), (True, False), (True, True)])
def test_sparse_rows_give_the_tree_that_array_code_grows_on_dense_ones(params, weighted, has_table, xp, monkeypatch):
    if not has_table:  # of ranks, as in a far sparser X
        monkeypatch.setattr("gpuclf.models.tree.grower.compressed._CELLS_FOR_A_PLACE", 0)
    X, y, weights = table(len(params))
    data = (y, weights if weighted else None)
    with override(kernels=False):
        expected = gpuclf.DecisionTreeClassifier(random_state=0, **params).fit(X, *data)
    model = gpuclf.DecisionTreeClassifier(random_state=0, **params).fit(csr_on(xp, X), *move(data, xp))
    for name in ("feature", "threshold", "missing_go_to_left", "n_node_samples", "value"):
        assert_array_equal(to_host(getattr(model.tree_, name)), getattr(expected.tree_, name))
    queries = table(9)[0]
    assert_array_equal(to_host(model.apply(csr_on(xp, queries))), expected.apply(queries))


@pytest.mark.parametrize(
    "model",
    [
        gpuclf.RandomForestClassifier(20, oob_score=True),
        gpuclf.ExtraTreesClassifier(3, class_weight="balanced_subsample"),
        gpuclf.RandomForestRegressor(3, min_samples_leaf=5),
        gpuclf.BaggingClassifier(n_estimators=3, max_features=0.5, bootstrap_features=True),
        gpuclf.AdaBoostClassifier(n_estimators=4),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ensembles_fit_and_predict_either_form_alike(model, xp):
    X, y, _ = table(0)
    csr = csr_on(xp, X)
    dense, y = move((X, y), xp)
    answer = getattr(model.set_params(random_state=0), "predict_proba", model.predict)
    model.fit(dense, y)
    expected = to_host(answer(dense))
    assert_array_equal(to_host(answer(csr)), expected)
    model.fit(csr, y)
    assert_allclose(to_host(answer(csr)), expected, rtol=1e-12, atol=1e-12)
    assert_allclose(to_host(answer(dense)), expected, rtol=1e-12, atol=1e-12)


def test_stored_zeros_and_repeated_entries_count_as_their_sums():
    rng = np.random.default_rng(0)
    entries = (
        rng.integers(-1, 2, 400),
        (rng.integers(0, 60, 400), 3 * rng.integers(0, 9, 400)),
    )  # most columns are empty
    X, y = sparse.coo_matrix(entries, shape=(60, 27)), rng.integers(0, 2, 60)
    trees = [gpuclf.DecisionTreeClassifier(random_state=0).fit(form, y).tree_ for form in (X, X.toarray())]
    assert_array_equal(trees[0].feature, trees[1].feature)
    assert_array_equal(trees[0].threshold, trees[1].threshold)


def test_sparse_queries_are_read_as_categories_if_the_fit_had_any():
    frame = pd.DataFrame({0: pd.Categorical([0, 5, 7, 5, 0, 7]), 1: [0.0, 1, 0, 0, 2, 0]})
    model = gpuclf.DecisionTreeClassifier().fit(frame, [1, 0, 1, 0, 1, 1])
    assert model.predict(sparse.csr_array(frame.to_numpy(float))).tolist() == [1, 0, 1, 0, 1, 1]


def test_nodes_that_draw_their_features_a_few_at_a_time_split_alike(monkeypatch):
    X, y, _ = table(1)
    model = gpuclf.DecisionTreeClassifier(max_features=30, random_state=0)
    expected = model.fit(X, y).tree_.feature
    monkeypatch.setattr("gpuclf.models.tree.grower.loop._FEW_DRAWS", 0)
    with override(budget=10_000):
        assert_array_equal(model.fit(sparse.csr_array(X), y).tree_.feature, expected)


def test_memory_follows_the_entries():
    rows, features = 2000, 100_000  # 1.6 GB if dense
    rng = np.random.default_rng(0)
    X = sparse.csr_array((np.ones(5 * rows), (np.arange(5 * rows) // 5, rng.integers(0, features, 5 * rows))))
    y = rng.integers(0, 2, rows)
    forest = gpuclf.RandomForestClassifier(2, max_depth=5)
    forest.fit(X[:20], y[:20]).predict(X[:20])  # compiles
    tracemalloc.start()
    forest.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
