"""Boosting in the ways that small cases do not take."""

from unittest import mock

import numpy as np

import gpuclf
from gpuclf.backend import move
from gpuclf.models.boosting.grower import loop


def _fit_one_tree_a_round(xp, plan, one_hot=0, **params):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 3))
    y = X[:, 0] * X[:, 1] + X[:, 2] > 0
    X[rng.random(X.shape) < 0.1] = np.nan
    level = rng.integers(0, 18, len(y))
    X, y = move((np.c_[X, np.eye(18)[level, :one_hot]], y ^ (level < min(one_hot, 2))), xp)
    model = gpuclf.HistGradientBoostingClassifier(max_iter=2, max_leaf_nodes=5, max_depth=3, random_state=0, **params)
    with mock.patch.object(loop, "_plan", return_value=plan):
        model.fit(X, y)
    return model.decision_function(X), model.train_score_, model.validation_score_


def step_by_step_with_early_stopping(xp):
    return _fit_one_tree_a_round(xp, loop._Plan(takes_whole_trees=False, n_spans=3), early_stopping=True)


def nodes_that_draw_features(xp):
    plans = [loop._Plan(takes_whole_trees=False, n_spans=2), loop._Plan(takes_whole_trees=True, n_spans=1)]
    return [_fit_one_tree_a_round(xp, plan, max_features=0.5) for plan in plans]


def rows_that_list_few_features(xp):
    plans = [loop._Plan(takes_whole_trees=False, n_spans=2), loop._Plan(takes_whole_trees=True, n_spans=1)]
    return [_fit_one_tree_a_round(xp, plan, one_hot=15) for plan in plans]


def many_rounds_over_several_launches(xp):
    """Three folds at two rates, one of which wants fewer rounds."""
    X, y = gpuclf.flag("czech").sample(200, seed=0, device=xp)
    grid = [{"learning_rate": [0.1], "max_iter": [2, 5]}, {"learning_rate": [0.5], "max_iter": [3]}]
    model = gpuclf.HistGradientBoostingClassifier(max_leaf_nodes=4, min_samples_leaf=5)
    search = gpuclf.GridSearchCV(model, grid, scoring="neg_log_loss", cv=3, refit=False)
    with mock.patch("gpuclf.models.boosting.grower.many_rounds.MOST_ITEM_WORK", 80_000):
        return search.fit(X, y).cv_results_["mean_test_score"]
