import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gpuclf
from gpuclf.backend import host, move
from gpuclf.ops.linalg.whitening import eigh, whiten, whiten_definite


@given(seed=st.integers(0, 999), rank=st.integers(0, 5))
def test_rank_and_whitening_do_not_depend_on_units(put, seed, rank):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(5, rank)) * 10.0 ** rng.integers(-60, 60, (5, 1))
    white = move(whiten(put(root @ root.T), 1e-12), host)
    kept = white.eigenvalues > 0
    assert kept.sum() == rank
    whitened = white.basis.T @ root
    assert_allclose(whitened @ whitened.T, np.diag(kept * 1.0), atol=1e-6)
    if rank == 5:
        assert_allclose(white.log_determinant, 2 * np.linalg.slogdet(root)[1], atol=1e-6)


@pytest.fixture
def batched_shapes(gpu, monkeypatch):
    """The shapes that CuPy gives to cuSOLVER's batched Jacobi solver."""
    import cupyx.cusolver

    shapes, solve = [], cupyx.cusolver.syevj
    monkeypatch.setattr(cupyx.cusolver, "syevj", lambda a, *options: shapes.append(a.shape) or solve(a, *options))
    return shapes


@pytest.mark.parametrize(
    ("lead", "side", "batched"), [((1, 1), 60, []), ((2, 3), 40, []), ((2, 3), 32, [6]), ((5, 10), 40, [50])]
)
def test_only_small_or_many_matrices_go_to_the_batched_solver(put, batched_shapes, lead, side, batched):
    rows = np.random.default_rng(0).normal(size=(*lead, side, side))
    values, vectors = move(eigh(put(rows.mT @ rows)), host)
    assert batched_shapes == [(count, side, side) for count in batched]
    assert_allclose(vectors * values[..., None, :] @ vectors.mT, rows.mT @ rows, atol=1e-10)


def test_wide_fits_keep_clear_of_the_batched_solver(put, batched_shapes):
    X, y = put(np.random.default_rng(0).normal(size=(300, 40))), put(np.arange(300) % 3)
    gpuclf.LinearDiscriminantAnalysis().fit(X, y)
    gpuclf.LogisticRegression().fit(X, y)
    assert gpuclf.QuadraticDiscriminantAnalysis().fit(X, y).rotations_.shape == (3, 40, 40)
    assert batched_shapes == []


def test_choleskys_whitening_inverts_definite_matrices_in_any_units(put):
    rows = np.random.default_rng(0).normal(size=(3, 40, 20)) * np.logspace(-2, 2, 20)
    matrices = rows.mT @ rows
    basis, _, log_determinant = move(whiten_definite(put(matrices)), host)
    assert_allclose(basis.mT @ matrices @ basis, np.broadcast_to(np.eye(20), matrices.shape), atol=1e-10)
    assert_allclose(log_determinant, np.linalg.slogdet(matrices)[1])
