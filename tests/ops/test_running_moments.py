import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpuclf.backend import host, move, override
from gpuclf.ops.running_moments import column_variances, feature_moments


@pytest.mark.parametrize("gpu_shapes", [False, True])
def test_wide_moments_are_numpys_and_exact_for_constants(either, gpu_shapes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2, 50, 150)) + 1e4, rng.integers(3, size=(2, 1, 50))
    weights = rng.random((1, 3, 50)) * (np.arange(50) > 0)
    X[:, :, 140], X[:, 0, :] = 0.1, 1e30  # a constant, and a row that is absent
    with override(gpu_shapes=gpu_shapes):
        found = move(feature_moments(*move((X, y, weights), either), 4), host)
    for data_set, member, label in np.ndindex(2, 3, 3):
        own, at = weights[0, member] * (y[data_set, 0] == label), (data_set, member, label)
        mean = np.average(X[data_set], axis=0, weights=own)
        assert_allclose(found.weight[at], [own.sum()])
        assert_allclose(found.mean[at], mean, rtol=1e-13)
        assert_allclose(found.scatter[at], own @ (X[data_set] - mean) ** 2, rtol=1e-9, atol=1e-20)
        assert_allclose(found.magnitude[data_set, member, 0], weights[0, member] @ np.abs(X[data_set]))
    assert not found.scatter[..., 140].any()
    assert not found.mean[:, :, 3].any()


def test_the_columns_of_many_data_sets_have_numpys_means_and_scatter(put):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(9, 30, 17)) + 1e4, rng.integers(3, size=(9, 1, 30)) / 2
    found = move(column_variances(put(X), put(weights)), host)
    mean = weights @ X / weights.sum(axis=2, keepdims=True)
    assert_allclose(found.mean[:, 0], mean, rtol=1e-13)
    assert_allclose(found.scatter[:, 0], weights @ (X - mean) ** 2, rtol=1e-9)
