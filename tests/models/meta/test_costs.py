"""Decisions under a cost matrix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpuclf as g
from gpuclf.backend import to_host

COSTS = np.array([[0, 1, 1], [1, 0, 1], [8, 1, 0]])


def test_the_likeliest_class_is_not_always_the_cheapest(put):
    X, y = put(np.zeros((20, 1))), np.repeat(["A", "B", "C"], [12, 5, 3])  # a posterior of 0.6, 0.25 and 0.15
    labelled = pd.DataFrame(COSTS, list("ABC"), list("ABC")).loc[list("CAB"), list("BCA")]
    for costs in (COSTS, COSTS.tolist(), put(COSTS), labelled):
        model = g.MinimumCostClassifier(g.DecisionTreeClassifier(), costs).fit(X, y)
        assert_allclose(to_host(model.predict_costs(X))[0], [1.45, 0.75, 0.85])
        assert (model.predict(X)[0], model.estimator_.predict(X)[0]) == ("B", "A")
        assert_array_equal(to_host(model.costs_), COSTS)


@pytest.mark.parametrize("inner", [g.GaussianNB(), LogisticRegression()], ids=["ours", "theirs"])
def test_two_classes_are_cut_at_the_ratio_of_their_costs(inner, put):
    X, y = g.flag("poland", noise=0.5).sample(300)
    false_positive, false_negative = 1.0, 6.0
    model = g.MinimumCostClassifier(inner, [[0, false_positive], [false_negative, 0]]).fit(put(X), y)
    chance = model.estimator_.predict_proba(X)[:, 1]
    assert_array_equal(to_host(model.predict(put(X))), chance > false_positive / (false_positive + false_negative))
    assert_allclose(to_host(model.predict_proba(put(X)))[:, 1], chance)


def test_without_costs_it_predicts_as_its_estimator_does():
    X, y = g.flag("czech").sample(200)
    assert_array_equal(
        g.MinimumCostClassifier(g.GaussianNB()).fit(X, y).predict(X), g.GaussianNB().fit(X, y).predict(X)
    )


def test_a_pipeline_gets_the_data_frame_as_it_is():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"town": rng.choice(["Oslo", "Brno"], 90), "age": rng.normal(size=90), "note": None})
    y = np.digitize(frame["age"] + (frame["town"] == "Oslo") + rng.normal(size=90), [0, 1.5])
    columns = make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["age"]))
    pipeline = make_pipeline(columns, g.LogisticRegression())
    model = g.MinimumCostClassifier(pipeline, COSTS).fit(frame, y)
    expected = (pipeline.fit(frame, y).predict_proba(frame) @ COSTS).argmin(axis=1)
    assert_array_equal(model.predict(frame), expected)
    assert model.feature_names_in_.tolist() == ["town", "age", "note"]
    assert_array_equal(
        g.MinimumCostClassifier(FrozenEstimator(pipeline), COSTS).fit(frame[:30], y[:30]).predict(frame), expected
    )


def test_a_search_over_costs_shares_one_fit(monkeypatch):
    X, y = g.flag("czech").sample(200)
    fit, calls = g.GaussianNB._fit_batch, []
    monkeypatch.setattr(g.GaussianNB, "_fit_batch", lambda *args: calls.append(1) or fit(*args))
    search = g.GridSearchCV(g.MinimumCostClassifier(g.GaussianNB()), {"costs": [COSTS * 50 - 9, None]}, refit=False)
    assert search.fit(X, y).best_params_ == {"costs": None}
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("estimator", "costs", "cause"),
    [
        (g.GaussianNB(), np.ones((2, 2)), r"shape \(2, 2\)"),
        (g.GaussianNB(), [[0, 1, 1], [1, 0]], "square table"),
        (g.GaussianNB(), np.where(COSTS == 8, np.inf, COSTS), "large finite cost"),
        (RidgeClassifier(), COSTS, "predict_proba"),
        (g.GaussianNB(var_smoothing=-1), COSTS, "var_smoothing"),
    ],
)
def test_bad_parameters_are_named(estimator, costs, cause):
    with pytest.raises(ValueError, match=cause):
        g.MinimumCostClassifier(estimator, costs).fit(*g.flag("czech").sample(30))


def test_costs_set_after_the_fit_decide(put):
    X, y = put(np.zeros((20, 1))), put(np.repeat([0, 1, 2], [12, 5, 3]))
    model = g.MinimumCostClassifier(g.GaussianNB()).fit(X, y)
    assert to_host(model.predict(X))[0] == 0
    assert to_host(model.set_params(costs=COSTS).predict(X))[0] == 1
    assert_array_equal(to_host(model.costs_), COSTS)


def test_a_frame_that_names_classes_out_of_order_is_never_read_by_position():
    def costs_of(index, columns):
        costs = pd.DataFrame([[0, 9], [1, 0]], index, columns)
        return g.MinimumCostClassifier(g.GaussianNB(), costs).fit([[0], [1]], [1, 2]).costs_

    assert_array_equal(costs_of([2, 1], ["2", "1"]), [[0, 1], [9, 0]])  # as read_csv gives it
    for axes in ((None, None), (["low", "high"], ["low", "high"]), ([1, 2], ["say 1", "say 2"])):
        assert_array_equal(costs_of(*axes), [[0, 9], [1, 0]])
    with pytest.raises(ValueError, match="out of order"):
        costs_of([2, 1], ["say 2", "say 1"])
