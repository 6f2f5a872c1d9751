import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, naive_bayes, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import gpuclf
from gpuclf.backend import to_host
from tests.models.tree.samples import golf, untied


def each_answer(bagging, X, method):
    pairs = zip(bagging.estimators_, bagging.estimators_features_, strict=True)
    return np.array([to_host(getattr(model, method)(X[:, to_host(columns)])) for model, columns in pairs])


@pytest.mark.parametrize("inner", [None, gpuclf.GaussianNB(), gpuclf.KNeighborsClassifier(), naive_bayes.GaussianNB()])
@pytest.mark.parametrize("params", [{}, {"max_features": 2}, {"max_features": 6, "bootstrap_features": True}], ids=str)
def test_votes_are_the_mean_over_the_estimators(inner, params, put):
    X, y, *_ = untied(0)
    X = X.astype(float)
    model = gpuclf.BaggingClassifier(inner, 5, random_state=0, **params).fit(put(X), y)
    assert_allclose(to_host(model.predict_proba(put(X))), each_answer(model, X, "predict_proba").mean(axis=0))
    model.set_params(voting="hard").fit(put(X), y)
    assert_allclose(to_host(model.predict_proba(put(X))), np.eye(3)[each_answer(model, X, "predict")].mean(axis=0))


@pytest.mark.parametrize("params", [{}, {"max_features": 3, "max_samples": 0.6, "bootstrap": False}], ids=str)
def test_one_batch_gives_what_scikit_learns_estimators_give_one_by_one(params, put):
    X, y, *_ = untied(1)
    ours, theirs = (
        gpuclf.BaggingClassifier(inner, 6, random_state=0, **params).fit(put(X.astype(float)), y)
        for inner in (gpuclf.KNeighborsClassifier(), neighbors.KNeighborsClassifier())
    )
    queries = put(untied(2)[0].astype(float))
    assert_allclose(to_host(ours.predict_proba(queries)), to_host(theirs.predict_proba(queries)))


def test_bagged_trees_are_a_forest_with_all_features(put):
    X, y, *_ = untied(3)
    params = {"n_estimators": 25, "oob_score": True, "random_state": 0}
    bagging = gpuclf.BaggingClassifier(**params).fit(put(X), y)
    forest = gpuclf.RandomForestClassifier(max_features=None, **params).fit(put(X), y)
    assert_allclose(to_host(bagging.predict_proba(put(X))), to_host(forest.predict_proba(put(X))))
    assert_allclose(to_host(bagging.oob_decision_function_), to_host(forest.oob_decision_function_))


def test_out_of_bag_predictions_use_exactly_the_estimators_that_missed_the_row(put):
    X, _, y, _ = untied(4, rows=100)
    with pytest.warns(UserWarning, match="in every bag"):
        model = gpuclf.BaggingRegressor(n_estimators=4, oob_score=True, random_state=0).fit(put(X), y)
    # A full tree repeats the target of just the rows that it saw.
    answers = np.ma.masked_array(each_answer(model, X, "predict"), each_answer(model, X, "predict") == y)
    expected = answers.mean(axis=0)
    assert_allclose(to_host(model.oob_prediction_), expected.filled(np.nan))
    assert_allclose(model.oob_score_, 1 - ((expected - y) ** 2).mean() / y[~expected.mask].var(), rtol=1e-6)


def test_an_estimator_without_probabilities_votes_hard():
    X, y, *_ = untied(5)
    model = gpuclf.BaggingClassifier(SVC(), 3, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X), np.eye(3)[each_answer(model, X, "predict")].mean(axis=0))


@pytest.mark.parametrize(
    "inner", [None, make_pipeline(OneHotEncoder(handle_unknown="ignore"), naive_bayes.BernoulliNB())]
)
def test_bags_take_their_own_columns_of_a_table_of_text(inner):
    X, y = golf()
    model = gpuclf.BaggingClassifier(inner, 5, max_features=2, random_state=0).fit(X, y)
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    assert_allclose(model.predict_proba(X), np.mean([m.predict_proba(X.iloc[:, at]) for m, at in pairs], axis=0))


def test_sparse_input_gives_the_dense_result(put):
    X, y, *_ = untied(6, features=8)
    X = np.maximum(X, 0).round().astype(float)
    model = gpuclf.BaggingClassifier(gpuclf.MultinomialNB(), 4, max_features=5, random_state=0)
    expected = to_host(model.fit(put(X), y).predict_proba(put(X)))
    matrix = put(sparse.csr_matrix(X))
    assert_allclose(to_host(model.fit(matrix, y).predict_proba(matrix)), expected)


def test_rows_of_weight_zero_change_nothing(put):
    X, y, _, weights = untied(7)
    weights[::3] = 0
    model, kept = gpuclf.BaggingClassifier(random_state=0, balanced_bootstrap=True), weights > 0
    expected = to_host(model.fit(put(X[kept]), y[kept], weights[kept]).predict_proba(put(X)))
    assert_array_equal(to_host(model.fit(put(X), y, weights).predict_proba(put(X))), expected)


def test_the_fitted_estimators_outlive_a_change_of_estimator():
    model = gpuclf.BaggingClassifier(n_estimators=2).fit(*untied(8)[:2])
    assert isinstance(model.set_params(estimator=gpuclf.GaussianNB()).estimators_[0], gpuclf.DecisionTreeClassifier)


def test_weights_that_the_estimator_cannot_take_are_refused():
    X, y, _, weights = untied(8)
    with pytest.raises(ValueError, match="whole numbers"):
        gpuclf.BaggingClassifier(gpuclf.KNeighborsClassifier(), bootstrap=False).fit(X, y, weights)


@pytest.mark.parametrize(
    "model", [gpuclf.BaggingClassifier(gpuclf.LinearRegression()), gpuclf.BaggingRegressor(SVC())], ids=str
)
def test_an_estimator_of_the_wrong_kind_is_refused(model):
    with pytest.raises(ValueError, match="must be None or a"):
        model.fit(*untied(9)[:2])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("inner", [gpuclf.LinearDiscriminantAnalysis(), linear_model.RidgeClassifier()], ids=str)
def test_the_decision_is_the_mean_over_the_estimators_and_is_what_roc_auc_ranks(inner, classes, put):
    X, y = gpuclf.flag("czech").sample(120, seed=0)
    X, y = X.astype(float), y % classes
    model = gpuclf.BaggingClassifier(inner, 4, max_features=1, random_state=0).fit(put(X), y)
    decision = each_answer(model, X, "decision_function").mean(axis=0)
    assert_allclose(to_host(model.decision_function(put(X))), decision)
    assert_array_equal(to_host(model.predict(put(X))), to_host(model.predict_proba(put(X))).argmax(axis=1))
    if classes == 2:
        score = gpuclf.cross_validate(model, put(X), y, scoring="roc_auc", cv=[(np.arange(120),) * 2])["test_score"]
        assert_allclose(score, gpuclf.metrics.roc_auc_score(y, decision))


def test_bags_that_lack_a_class_are_left_out_of_its_decision(put):
    X, y = gpuclf.flag("poland").sample(40, seed=0)
    X, y = X.astype(float), np.append(y[1:], 2)
    model = gpuclf.BaggingClassifier(gpuclf.LogisticRegression(), 8, max_samples=20, random_state=0).fit(put(X), y)
    each = np.ma.masked_less(each_answer(model, X, "decision_function"), -1e100)
    assert each.mask.any()
    assert_allclose(to_host(model.decision_function(put(X))), each.mean(axis=0).data)
    assert not hasattr(gpuclf.BaggingClassifier(), "decision_function")


def test_a_bag_reads_dates_and_ordered_text_as_the_ensemble_does():
    size = pd.Categorical(["S", "M", "L"] * 10, ["S", "M", "L"], ordered=True)
    X, y = pd.DataFrame({"size": size, "day": pd.date_range("2020", periods=30), "x": range(30)}), np.arange(30) % 2
    model = gpuclf.BaggingClassifier(n_estimators=5, max_features=2, random_state=0).fit(X, y)
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    assert_allclose(model.predict_proba(X), np.mean([m.predict_proba(X.iloc[:, at]) for m, at in pairs], axis=0))


@pytest.mark.parametrize("params", [{}, {"balanced_bootstrap": True}], ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_small_bags_are_drawn_as_a_forests_are(params, is_weighted, put):
    X, y = gpuclf.flag("norway").sample(400, seed=0)
    weights = put(np.arange(400.0) % 3) if is_weighted else None
    shared = {"n_estimators": 4, "max_samples": 45, "random_state": 0, **params}
    bags = gpuclf.BaggingClassifier(**shared).fit(put(X), put(y), weights)
    forest = gpuclf.RandomForestClassifier(max_features=None, **shared).fit(put(X), put(y), weights)
    assert_allclose(to_host(bags.predict_proba(put(X))), to_host(forest.predict_proba(put(X))))
