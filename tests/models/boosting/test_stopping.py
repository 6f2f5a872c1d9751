import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import gpuclf
from gpuclf import HistGradientBoostingClassifier
from gpuclf.backend import to_host
from gpuclf.core.batch import Path
from gpuclf.core.folds import member_holdout
from gpuclf.models.boosting import stopping
from tests.contracts.batches import build, grid
from tests.contracts.table import Case
from tests.contracts.test_batches import check

X, Y = gpuclf.flag("norway").sample(500, seed=0)
WEIGHTS = np.random.default_rng(0).random(500)


def eager(**params):
    defaults = {"learning_rate": 0.6, "max_leaf_nodes": 6, "n_iter_no_change": 2, "early_stopping": True}
    return HistGradientBoostingClassifier(random_state=0, **defaults | params)


def first_stall(scores, patience, tol):
    return next(i for i in range(patience, 999) if scores[i - patience + 1 : i + 1].max() <= scores[i - patience] + tol)


def test_the_curves_are_the_losses_of_the_rows_kept_and_held_out(put):
    model = eager(validation_fraction=0.3, max_iter=10**12).fit(put(X), Y, WEIGHTS)
    held = member_holdout(model._read_batch(X, Y)[0], 0.3).fold_of[0, 0] == 0
    assert model.n_iter_ == first_stall(to_host(model.validation_score_), 2, 1e-7) < 20
    for curve, rows in ((model.train_score_, ~held), (model.validation_score_, held)):
        losses = [log_loss(Y[rows], p, sample_weight=WEIGHTS[rows]) for p in model.staged_predict_proba(X[rows])]
        assert_allclose(-to_host(curve)[1:], losses, atol=1e-8)


def test_without_a_holdout_the_training_loss_is_watched():
    model = eager(validation_fraction=None, tol=0.05).fit(X, Y)
    assert model.n_iter_ == first_stall(model.train_score_, 2, 0.05)
    assert model.validation_score_.shape == (0,)
    assert_array_equal(
        model.predict_proba(X), eager(early_stopping=False, max_iter=model.n_iter_).fit(X, Y).predict_proba(X)
    )


def test_the_last_round_is_scored_too():
    model = eager(max_iter=2, n_iter_no_change=10).fit(X, Y)
    assert (model.n_iter_, len(model.train_score_), len(model.validation_score_)) == (2, 3, 3)


@pytest.mark.parametrize(("absent", "is_on"), [(0, True), (1, False)])
def test_auto_stops_early_above_ten_thousand_present_rows(absent, is_on):
    rows = gpuclf.flag("japan").sample(10_001, seed=0)
    model = eager(early_stopping="auto", max_iter=1).fit(*rows, np.arange(10_001) >= absent)
    assert (model.do_early_stopping_, len(model.train_score_)) == (is_on, 2 * is_on)


def test_members_and_rates_that_stop_at_their_own_times_equal_their_single_fits(xp, monkeypatch):
    monkeypatch.setattr(stopping, "_AUTO_ROWS", 110)  # only the members with all rows have more
    case = Case(
        "", lambda: eager(early_stopping="auto", n_iter_no_change=1), {"learning_rate": [0.2, 2.0], "max_iter": [2, 7]}
    )
    batch, queries, schema = build(case, members=2)
    path = Path.over(grid(case))
    check(case, batch, queries, path, xp)
    fitted = path.fit(batch)
    assert fitted.n_rounds[0, 0, 3] < fitted.n_rounds[0, 1, 3] == 7
    picked = path.models[3]._holding(fitted.pick(0, 0, 3), schema, batch.classes)
    assert_array_equal(picked.validation_score_, path.models[3].fit(batch.X[0], batch.y[0, 0]).validation_score_)
