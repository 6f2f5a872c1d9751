import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import preprocessing

from gpuclf import StandardScaler, to_device
from gpuclf.backend import namespace, to_host
from tests.models.bundled import blobs, close, each_data_set, load, same_attributes


@each_data_set
def test_agrees_with_scikit_learn(name, put, xp):
    X, _ = load(name)
    model, oracle = StandardScaler().fit(put(X)), preprocessing.StandardScaler().fit(X)
    scaled = model.transform(put(X))
    assert namespace(scaled) is xp
    close(scaled, oracle.transform(X), 1e-10)
    close(model.inverse_transform(scaled), X)
    same_attributes(model, oracle, "mean_", "var_", "scale_", "n_samples_seen_")


@pytest.mark.parametrize("params", [{}, {"with_mean": False}, {"with_std": False}])
def test_weights_gaps_and_chunks_agree_with_scikit_learn(params, put):
    X, _ = blobs()
    X[100::3, 1], weights = np.nan, np.linspace(0.1, 2, len(X))
    model, oracle = StandardScaler(**params), preprocessing.StandardScaler(**params).fit(X, sample_weight=weights)
    for rows in (slice(0, 1), slice(1, 90), slice(90, None)):
        model.partial_fit(put(X[rows]), sample_weight=weights[rows])
    assert_allclose(to_host(model.transform(put(X))), oracle.transform(X), atol=1e-12)
    same_attributes(model, oracle, "n_samples_seen_")


@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_data_stays_sparse_and_is_scaled_as_dense_data_is(weighted, put):
    X = np.c_[np.maximum(blobs()[0], 0), np.zeros(len(blobs()[0])), np.full(len(blobs()[0]), 0.1)]
    X[100::3, 1], weights = np.nan, np.linspace(0, 2, len(X)) if weighted else np.ones(len(X))
    model, oracle = StandardScaler(with_mean=False), preprocessing.StandardScaler(with_mean=False)
    with np.errstate(invalid="ignore"):  # its variance of the constant is a little below 0
        oracle.fit(X, sample_weight=weights)
    for rows in (slice(0, 90), slice(90, None)):
        model.partial_fit(put(sparse.csr_array(X[rows])), sample_weight=weights[rows] if weighted else None)
    same_attributes(model, oracle, "mean_", "var_", "scale_", "n_samples_seen_")
    given = put(sparse.csr_array(X))
    scaled = model.transform(given)
    assert scaled.nnz == given.nnz
    assert_allclose(to_device(scaled, "cpu").toarray(), oracle.transform(X))
    for unchanged in (given, model.inverse_transform(scaled)):
        assert_allclose(to_device(unchanged, "cpu").toarray(), X)


def test_a_constant_becomes_zero_however_it_was_rounded(put):
    X = np.c_[np.full(99, 0.1), np.resize([0.3, 0.1 + 0.2], 99)]
    close(StandardScaler().fit_transform(put(X), sample_weight=np.linspace(0.1, 1, 99)), np.zeros((99, 2)), 1e-15)


def test_float32_far_from_zero_is_scaled_in_float64(put):
    X = (blobs()[0] + 1e5).astype(np.float32)
    scaled, exact = to_host(StandardScaler().fit_transform(put(X))), X.astype(float)
    assert scaled.dtype == np.float32
    close(scaled, (exact - exact.mean(axis=0)) / exact.std(axis=0), 1e-6)


def test_values_that_cannot_be_squared_are_refused(put):
    with pytest.raises(ValueError, match="too large or too small"):
        StandardScaler().fit(put(blobs()[0] * 1e-200))


def test_frames_can_come_back_as_frames():
    frame = pd.DataFrame({"a": [1.0, 3.0], "b": [5, 1]}, index=["x", "y"])
    expected = pd.DataFrame({"a": [-1.0, 1.0], "b": [1.0, -1.0]}, index=["x", "y"])
    pd.testing.assert_frame_equal(StandardScaler().set_output(transform="pandas").fit_transform(frame), expected)


def test_only_transform_warns_of_an_array_after_a_data_frame():
    table = pd.DataFrame({"a": [1.0, 3.0]})
    scaler = StandardScaler().fit(table)
    assert scaler.inverse_transform(scaler.transform(table)).tolist() == [[1], [3]]
    with pytest.warns(UserWarning, match="valid feature names"):
        scaler.transform(table.to_numpy())


def test_asking_for_no_copy_gives_the_same_values_and_leaves_the_input_alone():
    X = np.array([[0.0], [4.0]])
    scaler = StandardScaler().fit(X)
    close(scaler.transform(X, copy=False), [[-1], [1]], 0)
    close(scaler.inverse_transform(X, copy=False), [[2], [10]], 0)
    close(X, [[0], [4]], 0)
