import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclf import KNeighborsClassifier, KNeighborsRegressor
from gpuclf.backend import move, override, to_host
from gpuclf.core.batch import Batch, Path, Status
from gpuclf.models.neighbors.search import index

SEEDS = np.zeros((1, 1), np.int64)
SETTINGS = [{}, {"kernels": False}, {"gpu_shapes": True}, {"budget": 30_000}]


def by_rank(distances):
    return distances[:, -1:] + 1 - distances


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("params", [{}, {"algorithm": "brute"}, {"metric": "gower"}, {"metric": "cosine"}], ids=str)
def test_each_member_and_candidate_equals_a_fit_on_repeated_rows(xp, params, settings):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 30, (2, 70, 2)) * 0.1, rng.normal(size=(2, 3, 70))
    copies, queries = rng.poisson([[2.0], [1.0], [0.3]], (2, 3, 70)), rng.integers(0, 30, (2, 3, 12, 2)) * 0.1
    weightings = ("uniform", "inverse_square", by_rank)
    models = [KNeighborsRegressor(k, weights=weights, **params) for k in (9, 2) for weights in weightings]
    with override(**settings):
        fitted = Path.over(models).fit(Batch(*move((X, y, copies * 1.0, SEEDS), xp), None))
        scores = to_host(fitted.scores(move(queries, xp)))
    for data_set, member, candidate in np.ndindex(2, 3, 6):
        rows, asked = np.repeat(np.arange(70), copies[data_set, member]), queries[data_set, member]
        expected = models[candidate].fit(X[data_set, rows], y[data_set, member, rows]).predict(asked)
        assert_allclose(scores[data_set, member, candidate, 0], expected, rtol=1e-12)
        picked = fitted.pick(data_set, member, candidate).scores(move(asked[None, None], xp))
        assert_allclose(to_host(picked)[0, 0, 0, 0], expected, rtol=1e-12)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_members_that_differ_only_in_labels_and_data_sets_with_their_own_winners(xp, settings):
    rng = np.random.default_rng(1)
    X, y, queries = rng.random((3, 60, 2)), rng.integers(0, 2, (1, 4, 60)), rng.random((3, 1, 25, 2))
    models = (KNeighborsClassifier(1), KNeighborsClassifier(30, weights="distance"), KNeighborsClassifier(7))
    winners = np.array([[2], [1], [0]])
    with override(**settings):
        fitted = Path(models, winners).fit(Batch(*move((X, y, None, SEEDS), xp), np.arange(2)))
        scores = to_host(fitted.scores(move(queries, xp)))
    for data_set, member in np.ndindex(3, 4):
        single = models[winners[data_set, 0]].fit(X[data_set], y[0, member])
        assert_array_equal(scores[data_set, member, 0].T, single.predict_proba(queries[data_set, 0]))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_member_with_too_few_rows_fails_and_spoils_no_other(xp, settings):
    X, y = np.arange(4.0).reshape(1, 4, 1), np.array([[[0, 1, 1, 0]]])
    copies = np.array([[[1.0, 1, 1, 1], [0, 1, 0, 1], [5, 1, 0, 0], [0, 0, 0, 0]]])
    models = [KNeighborsClassifier(k) for k in (3, 6, 10**9)] + [KNeighborsClassifier(6, weights="distance")]
    with override(**settings):
        fitted = Path.over(models).fit(Batch(*move((X, y, copies, SEEDS), xp), np.arange(2)))
        scores = to_host(fitted.scores(move(X[None, :, :1], xp)))
    assert_array_equal(to_host(fitted.status)[0] == Status.FAILED, [[0, 1, 1, 1], [1] * 4, [0, 0, 1, 0], [1] * 4])
    assert np.isfinite(scores).all()
    assert_allclose(scores[0, [0, 2, 2, 2], [0, 0, 1, 3], 0, 0], [1 / 3, 1, 5 / 6, 1])
    assert "n_neighbors = 6 needs" in fitted.pick(0, 0, 1).explain(Status.FAILED)


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_small_members_that_are_searched_on_their_own_rows_vote_as_before(monkeypatch, metric):
    rng = np.random.default_rng(2)
    X, y, queries = rng.integers(0, 3, (2, 90, 9)) * 0.1, rng.normal(size=(2, 3, 90)), rng.random((2, 3, 12, 9))
    copies = rng.poisson([[0.3], [0.05], [0.0]], (2, 3, 90)) * 1.0
    models = [KNeighborsRegressor(k, weights="distance", metric=metric) for k in (2, 9)]
    fitted = Path.over(models).fit(Batch(X, y, copies, SEEDS, None))
    expected = fitted.scores(queries)
    monkeypatch.setattr(index, "_PAIRS_WORTH_AN_INDEX", 0)
    assert index.wastes_pairs(fitted.index, queries)
    assert_array_equal(fitted.scores(queries), expected)
