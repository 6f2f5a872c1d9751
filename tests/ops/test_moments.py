import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpuclf.backend import host, move, override
from gpuclf.ops.moments import class_moments

each_form = pytest.mark.parametrize("form", ["diagonal", "full", "pooled"])
CLASSES = st.sampled_from([1, 2, 4, 33])  # so many are sorted into tiles


def moments_of(put, X, y, weights, classes, form):
    return move(class_moments(put(X[None]), put(y[None, None]), put(weights[None]), classes, form), host)


@each_form
@given(seed=st.integers(0, 999), rows=st.integers(1, 60), classes=CLASSES, budget=st.sampled_from([1, None]))
def test_moments_equal_numpys_for_each_member_and_class(form, put, seed, rows, classes, budget):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(1e6, 1, (rows, 3)), rng.integers(0, classes, rows)
    weights = rng.random((2, rows)) * (rng.random((2, rows)) < 0.7)
    with override(budget=budget):
        moments = moments_of(put, X, y, weights, classes, form)
    for member in range(2):
        shares = weights[member] * (y == np.arange(classes)[:, None])
        means = np.array([np.average(X, 0, w) if w.any() else np.zeros(3) for w in shares])
        scatter = np.array([(w[:, None] * (X - mean)).T @ (X - mean) for w, mean in zip(shares, means, strict=True)])
        expected = {"full": scatter, "pooled": scatter.sum(axis=0)[None], "diagonal": scatter.diagonal(0, 1, 2)}
        assert_allclose(moments.weight[0, member, :, 0], shares.sum(axis=1))
        assert_allclose(moments.mean[0, member], means, rtol=1e-14)
        assert_allclose(moments.scatter[0, member], expected[form], atol=1e-7)


@each_form
@given(value=st.floats(1e-20, 1e20), seed=st.integers(0, 999), classes=CLASSES)
def test_a_constant_has_its_own_value_as_mean_and_no_scatter_at_all(form, put, value, seed, classes):
    with override(budget=4000):
        weights = np.random.default_rng(seed).random((1, 100))
        moments = moments_of(put, np.full((100, 2), value), np.arange(100) % classes, weights, classes, form)
    assert (moments.mean == value).all()
    assert (moments.centre() == value).all()
    assert not moments.scatter.any()


def test_tiles_of_one_class_run_on_any_array_api_device(strict):
    rng = np.random.default_rng(0)
    given = (rng.normal(size=(2, 50, 3)), rng.integers(30, size=(1, 2, 50)), rng.random((2, 1, 50)))
    found = move(class_moments(*move(given, strict), 30, "full"), host)
    diagonal = class_moments(*given, 30, "diagonal")
    assert_allclose(found.mean, diagonal.mean)
    assert_allclose(found.scatter.diagonal(0, -2, -1), diagonal.scatter, atol=1e-12)


def test_the_number_of_threads_changes_no_bit(put):
    rng = np.random.default_rng(0)
    data, results = (rng.normal(size=(2000, 2)), np.arange(2000) % 2, rng.random((1, 2000))), []
    for threads in (1, 4):
        with override(budget=5000, threads=threads):
            results.append(moments_of(put, *data, 2, "full"))
    assert_array_equal(results[0].scatter, results[1].scatter)
