"""How a batch is divided into parts changes its memory, and nothing else."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import gpuclf
from gpuclf.backend import move, override, to_host
from gpuclf.core.batch import Batch, MemberSize, Path
from gpuclf.models.svm.solver import teamwork


def noisy_rings(rows, features, shares=(0.5, 0.3, 0.2)):
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), rows, p=shares)
    return rng.normal(size=(rows, features)) * (1 + y[:, None] / features), y


@pytest.mark.parametrize(
    ("features", "params"), [(2, {}), (20, {}), (70, {}), (20, {"kernel": "poly", "coef0": 1.0, "degree": 2})], ids=str
)
def test_each_member_and_candidate_takes_the_steps_of_its_single_fit(features, params):
    """So they agree far beyond tol. The last C is too large for rounded kernel values."""
    X, y = noisy_rings(420, features)
    weights = (np.arange(len(y)) % 3 != np.arange(2)[:, None]).astype(float)
    grid = [(0.3, "scale"), (10.0, 0.1), (10.0, "scale"), (600.0, 0.1)]
    models = [gpuclf.SVC(C=C, gamma=gamma, **params) for C, gamma in grid]
    batch = Batch(X[None], y[None, None], weights[None], np.zeros((1, 1), dtype=np.int64), np.arange(3))
    fitted = Path.over(models).fit(batch)
    decisions = fitted.scores(X[None, None, :30])
    for member, candidate in np.ndindex(2, len(grid)):
        alone = models[candidate].fit(X[weights[member] > 0], y[weights[member] > 0])
        assert_array_equal(fitted.steps[0, member, candidate], alone.n_iter_)
        assert_allclose(decisions[0, member, candidate].T, alone.decision_function(X[:30]), atol=1e-8)


def test_a_gpus_order_of_problems_and_size_of_teams_do_not_change_the_fit(xp, monkeypatch):
    X, y = move(noisy_rings(400, 2, shares=(0.4, 0.3, 0.2, 0.1)), xp)
    usual = gpuclf.SVC(C=5.0).fit(X, y)
    monkeypatch.setattr(teamwork, "_GPU_PROBLEMS", 1)
    with override(gpu_shapes=True):
        reordered = gpuclf.SVC(C=5.0).fit(X, y)
    assert_array_equal(to_host(reordered.dual_coef_), to_host(usual.dual_coef_))


@pytest.mark.parametrize("features", [2, 20])
def test_stored_cached_and_computed_kernel_values_give_the_same_fit(features):
    X, y = noisy_rings(1100, features, shares=(0.5, 0.5))
    stored = gpuclf.SVC().fit(X, y)
    for budget in (19_000_000, 12_500_000, 1_000_000):  # wide rows: all cached, cached until it is full, none cached
        with override(budget=budget):
            model = gpuclf.SVC().fit(X, y)
        assert_array_equal(model.n_iter_, stored.n_iter_)
        assert_allclose(model.dual_coef_, stored.dual_coef_, atol=1e-9)


@pytest.mark.parametrize(
    ("rows", "features", "shares"),
    [(100_000, 2, (0.5, 0.5)), (20_000, 12, (0.5, 0.5)), (1300, 2, (0.5, 0.5)), (3000, 2, (0.4, 0.4, *[0.01] * 20))],
)
def test_memory_stays_within_the_budget_and_what_a_member_declares(rows, features, shares):
    X, y = noisy_rings(rows, features, shares)
    model, budget = gpuclf.SVC(max_iter=100), 32 << 20
    with override(budget=budget, threads=1), pytest.warns(ConvergenceWarning):
        for traced in (False, True):  # the first round compiles
            if traced:
                tracemalloc.start()
            model.fit(X, y).predict(X[:500])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= budget + model._memory(MemberSize(rows, features, len(shares), candidates=1)).kept
