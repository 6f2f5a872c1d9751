import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, naive_bayes, tree

import gpuclf
from gpuclf.backend import to_host
from gpuclf.models.tree.grower import columns
from tests.models.tree.samples import untied

DEEPER = {"max_depth": 2, "min_samples_leaf": 20}
LEARNERS = {
    "stumps": (None, None),
    "trees": (gpuclf.DecisionTreeClassifier(**DEEPER), tree.DecisionTreeClassifier(**DEEPER)),
    "another library's": (tree.DecisionTreeClassifier(**DEEPER),) * 2,
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("rate", [1.0, 0.3])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_round_is_scikit_learns(learner, rate, classes, put):
    X, y, _, weights = untied(0, classes=classes)
    params, queries = {"n_estimators": 15, "learning_rate": rate}, untied(1)[0]
    ours = gpuclf.AdaBoostClassifier(LEARNERS[learner][0], **params).fit(put(X), y, weights)
    theirs = ensemble.AdaBoostClassifier(LEARNERS[learner][1], **params).fit(X, y, weights)
    for name in ("estimator_errors_", "estimator_weights_", "feature_importances_"):
        assert_allclose(to_host(getattr(ours, name)), getattr(theirs, name), atol=1e-9)
    for name in ("predict", "predict_proba", "decision_function"):
        assert_allclose(to_host(getattr(ours, name)(put(queries))), getattr(theirs, name)(queries), atol=1e-9)
        stages = [to_host(stage) for stage in getattr(ours, f"staged_{name}")(put(queries))]
        assert_allclose(stages, list(getattr(theirs, f"staged_{name}")(queries)), atol=1e-9)
    assert_allclose(list(ours.staged_score(put(X), y)), list(theirs.staged_score(X, y)))


def test_boosted_naive_bayes_is_scikit_learns(put):
    X, y, *_ = untied(2)
    X = X.astype(float)
    ours = gpuclf.AdaBoostClassifier(gpuclf.GaussianNB(), n_estimators=4).fit(put(X), y)
    theirs = ensemble.AdaBoostClassifier(naive_bayes.GaussianNB(), n_estimators=4).fit(X, y)
    assert_allclose(to_host(ours.estimator_errors_), theirs.estimator_errors_)


def test_a_perfect_first_estimator_is_the_only_one(put):
    X, y = put(np.arange(10.0)[:, None]), np.arange(10) > 3
    model = gpuclf.AdaBoostClassifier(n_estimators=3).fit(X, y)
    assert len(model.estimators_) == 1
    assert_array_equal(to_host(model.estimator_weights_), [1, 0, 0])
    assert_array_equal(to_host(model.estimator_errors_), [0, 1, 1])


def test_a_later_perfect_estimator_decides_alone(put):
    X, y = gpuclf.flag("czech", noise=0).sample(40, seed=0)
    model = gpuclf.AdaBoostClassifier(gpuclf.DecisionTreeClassifier(max_depth=3), random_state=0).fit(put(X), y)
    last, queries = len(model.estimators_) - 1, put(gpuclf.flag("czech").sample(2000, seed=1)[0])
    assert last > 0
    assert to_host(model.estimator_errors_)[last] == 0
    assert_array_equal(to_host(model.predict(queries)), to_host(model.estimators_[last].predict(queries)))


def test_boosting_ends_at_chance(put):
    X = put(np.zeros((9, 1)))
    model = gpuclf.AdaBoostClassifier().fit(X, [0, 0, 0, 0, 0, 0, 1, 1, 1])
    assert len(model.estimators_) == 1
    assert_allclose(to_host(model.estimator_weights_)[:2], [np.log(2), 0])
    with pytest.raises(ValueError, match="no better than chance"):
        gpuclf.AdaBoostClassifier().fit(put(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])), [0, 1, 1, 0])


def test_rows_are_sorted_once_for_all_rounds(monkeypatch):
    calls = []
    sort = columns.sort_columns
    monkeypatch.setattr(columns, "sort_columns", lambda *args: calls.append(args) or sort(*args))
    model = gpuclf.AdaBoostClassifier(n_estimators=5).fit(*untied(3)[:2])
    assert (len(model.estimators_), len(calls)) == (5, 1)


def test_an_estimator_without_weights_is_refused():
    with pytest.raises(ValueError, match="sample_weight"):
        gpuclf.AdaBoostClassifier(gpuclf.KNeighborsClassifier()).fit(*untied(4)[:2])


def test_a_large_learning_rate_does_not_overflow_the_weights():
    """Boosting weights overflow to NaN: https://github.com/scikit-learn/scikit-learn/issues/10077"""
    X, y = np.arange(20.0)[:, None], np.repeat([0, 1, 2], [10, 7, 3])
    model = gpuclf.AdaBoostClassifier(n_estimators=60, learning_rate=3.0, random_state=0).fit(X, y)
    kept = len(model.estimators_)
    errors, weights = model.estimator_errors_[:kept], model.estimator_weights_[:kept]

    # Round 1 misses the 3 rows of class 2, whose weights grow by (2 * 17/3) ** 3.
    # Round 2 misses the 7 rows of class 1.
    by_hand = np.array([3 / 20, 7 / (17 + 3 * (34 / 3) ** 3)])
    assert_allclose(errors[:2], by_hand, rtol=1e-4)
    assert_allclose(weights[:2], 3 * np.log(2 * (1 - by_hand) / by_hand), rtol=1e-4)

    # Stopping early is fine; anything that is not a number is not.
    assert np.isfinite(model.estimator_errors_).all()
    assert np.isfinite(model.estimator_weights_).all()
    assert np.isfinite(model.decision_function(X)).all()
    assert_allclose(model.feature_importances_, [1.0], atol=1e-6)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, atol=1e-6)
