import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import cosine_distances

from gpuclf import KNeighborsClassifier, KNeighborsRegressor
from gpuclf.backend import host, move, override, to_host


def all_distances(model, queries):
    """``[q, n]`` in the order of the training rows."""
    distances, rows = move(model.kneighbors(queries, model.n_samples_fit_), host)
    return np.take_along_axis(distances, np.argsort(rows, axis=1), axis=1)


@pytest.mark.parametrize("kernels", [True, False])
def test_gower_on_a_mixed_frame_equals_hand_arithmetic(kernels):
    cases = pd.DataFrame(
        {
            "age": [20, 60, None, 40],
            "town": ["Oslo", "Brno", "Oslo", None],
            "smoker": [True, False, False, True],
            "visits": [3, 3, 3, 3],
        }
    )
    queries = pd.DataFrame({"age": [30, 100], "town": ["Oslo", "Riga"], "smoker": [True, None], "visits": [3, 9]})
    expected = [
        [0.25 / 4, (0.75 + 1 + 1) / 4, 1 / 3, 0.25 / 3],
        [(2 + 1) / 3, (1 + 1) / 3, 1 / 2, 1.5 / 2],
    ]
    with override(kernels=kernels):
        model = KNeighborsClassifier(1, metric="gower").fit(cases, list("abcd"))
        assert_allclose(all_distances(model, queries), expected)
        assert model.predict(queries).tolist() == ["a", "c"]


@pytest.mark.parametrize("kernels", [True, False])
def test_gower_rows_with_no_feature_in_common_are_at_distance_one(put, kernels):
    X = put([[np.nan, 1.0, np.nan], [2.0, np.nan, np.nan], [4.0, 3.0, np.nan]])
    with override(kernels=kernels):
        model = KNeighborsRegressor(1, metric="gower").fit(X, put([0.0, 1.0, 2.0]))
        assert_array_equal(all_distances(model, put([[3.0, np.nan, 5.0], [np.nan] * 3])), [[1, 0.5, 0.5], [1, 1, 1]])


def test_gower_takes_coded_categories_in_an_array(put):
    model = KNeighborsRegressor(1, metric="gower", metric_params={"categorical_features": [0]})
    model.fit(put([[10.0, 0.0], [11.0, 1.0], [90.0, 2.0]]), put([0.0, 1.0, 2.0]))
    assert_allclose(all_distances(model, put([[10.0, 2.0]])), [[0.5, 0.75, 0.5]])


def test_other_metrics_point_to_gower_for_text():
    with pytest.raises(ValueError, match="metric='gower'"):
        KNeighborsClassifier(1).fit(pd.DataFrame({"town": ["Oslo", "Brno"]}), [0, 1])


@pytest.mark.parametrize("features", [1, 3, 20])
def test_cosine_puts_a_zero_row_at_distance_one_from_everything(put, features):
    X = np.random.default_rng(0).normal(size=(30, features))
    X[[3, 7]] = 0
    model = KNeighborsRegressor(metric="cosine").fit(put(X), put(X[:, 0]))
    assert_allclose(all_distances(model, put(X[:9])), cosine_distances(X[:9], X), atol=1e-12)


def test_cosine_resolves_tiny_angles_at_any_length(put):
    X = np.array([[1, 3e-10], [1, 1e-10], [1, 2e-10]]) * [[1e-200], [1e200], [1]]
    distances, rows = KNeighborsRegressor(3, metric="cosine").fit(put(X), put(X[:, 1])).kneighbors(put([[1.0, 0.0]]))
    assert to_host(rows).tolist() == [[1, 2, 0]]
    assert_allclose(to_host(distances), [[0.5e-20, 2e-20, 4.5e-20]])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "gower"])
def test_neighbours_are_the_same_to_the_last_bit_on_another_device(put, strict, metric):
    X = (np.random.default_rng(1).integers(0, 4, (150, 11)) * 0.1).astype(np.float32)
    model = KNeighborsClassifier(9, metric=metric).fit(put(X), put(np.arange(150) % 2))
    here, there = move((model.kneighbors(put(X)), model.kneighbors(move(X, strict))), host)
    assert_array_equal(here, there)
