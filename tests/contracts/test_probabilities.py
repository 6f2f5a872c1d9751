"""Every ``predict_proba`` is a distribution, under every wrapper."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeClassifier
from sklearn.utils.validation import has_fit_parameter

import gpuclf as g
from gpuclf.backend import to_host
from tests.contracts.table import BASIC, Case, classifies, each

OTHERS = [
    Case("RidgeClassifier", RidgeClassifier),  # another library's, with no probabilities
    Case("OneVsRestClassifier-regressor", lambda: g.OneVsRestClassifier(g.LinearRegression())),
]


def wrapped(model):
    """The model, and each wrapper that takes it."""
    yield model
    yield g.BaggingClassifier(model, 2, bootstrap=False, max_samples=0.9, random_state=0)
    yield g.OneVsRestClassifier(model)
    if hasattr(model, "predict_proba") or hasattr(model, "decision_function"):
        yield g.CalibratedClassifierCV(model, method="isotonic", cv=2)
    if has_fit_parameter(model, "sample_weight") and not isinstance(model, g.GridSearchCV | g.RandomizedSearchCV):
        yield g.AdaBoostClassifier(model, n_estimators=1, random_state=0)
    if hasattr(model, "predict_proba"):
        yield g.MinimumCostClassifier(model)


def assert_distributions(proba, shape, where):
    assert proba.shape == shape, where
    assert ((proba >= 0) & (proba <= 1)).all(), where
    assert_allclose(proba.sum(axis=1), 1, err_msg=where)


@each(BASIC + OTHERS, classifies)
def test_probabilities_are_a_distribution_under_every_wrapper(case, put):
    X, y, queries = case.data(rows=90)
    queries = np.concatenate([queries, 50 * queries])  # far from all classes, every score is tiny
    inner = case.make()
    if case.estimator_name == "MinimumCostClassifier":
        inner.set_params(costs=None)  # the number of classes varies
    models = [model for model in wrapped(inner) if hasattr(model, "predict_proba")]
    assert models
    for model in models:
        model.fit(put(X), put(y))
        assert_distributions(to_host(model.predict_proba(put(queries))), (len(queries), case.classes), repr(model))
        if hasattr(model, "predict_log_proba"):
            proba = np.exp(to_host(model.predict_log_proba(put(queries))))
            assert_distributions(proba, (len(queries), case.classes), repr(model))


@pytest.mark.parametrize("max_features", [1.0, 0.5])
def test_bags_without_probabilities_count_their_predictions(max_features, put):
    X, y = g.flag("czech").sample(300, seed=0)
    inner = g.OneVsOneClassifier(g.GaussianNB())
    model = g.BaggingClassifier(inner, 25, max_features=max_features, oob_score=True, random_state=0).fit(put(X), y)
    bags = zip(model, map(to_host, model.estimators_features_), strict=True)
    votes = [np.eye(3)[to_host(bag.predict(put(X[:, columns])))] for bag, columns in bags]
    assert_allclose(to_host(model.predict_proba(put(X))), np.mean(votes, axis=0))
    assert_distributions(to_host(model.oob_decision_function_), (300, 3), "out of bag")
