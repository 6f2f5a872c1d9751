"""Boosting in the ways that small cases do not take."""

from unittest import mock

import numpy as np

import gpuclf
from gpuclf.backend import move


def stripes_of_one_tree_with_early_stopping(xp):
    """A CPU cuts only long trees into stripes, and only for spare threads, so both are set here."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 3))
    y = X[:, 0] * X[:, 1] + X[:, 2] > 0
    X[rng.random(X.shape) < 0.1] = np.nan
    X, y = move((X, y), xp)
    model = gpuclf.HistGradientBoostingClassifier(max_iter=2, max_depth=2, early_stopping=True, random_state=0)
    with mock.patch.multiple(
        "gpuclf.ops.boosting.grower", _STEPS_WORTH_STRIPES=0, _STRIPE_ROWS=9, thread_count=lambda: 3
    ):
        model.fit(X, y)
    return model.decision_function(X), model.train_score_, model.validation_score_
