import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import gpuclf


@pytest.mark.parametrize(
    "name", ["BaggingClassifier", "BaggingRegressor", "AdaBoostClassifier", "RandomForestClassifier"]
)
def test_an_ensemble_is_a_sequence_of_its_estimators(name):
    X, y = gpuclf.flag("czech").sample(60, seed=0)
    model = getattr(gpuclf, name)(n_estimators=3, random_state=0)
    assert model
    with pytest.raises(NotFittedError):
        len(model)
    model.fit(X, y)
    assert len(model) == 3
    assert [part.random_state for part in model] == [part.random_state for part in model.estimators_]
    assert_array_equal(model[-1].predict(X), model.estimators_[2].predict(X))
    assert len(model[1:]) == 2
    with pytest.raises(IndexError):
        model[3]
