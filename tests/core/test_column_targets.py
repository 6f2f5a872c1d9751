import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection, neighbors

import gpuclf
from gpuclf.backend import to_host

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
X = np.random.default_rng(0).normal(size=(40, 3))
COLUMN = X[:, :1] - X[:, 1:2] ** 2


@pytest.mark.parametrize("oracle", [linear_model.LinearRegression, neighbors.KNeighborsRegressor])
def test_a_column_of_targets_gives_scikit_learns_shapes(oracle, put):
    ours, theirs = getattr(gpuclf, oracle.__name__)().fit(put(X), put(COLUMN)), oracle().fit(X, COLUMN)
    for model in (ours, pickle.loads(pickle.dumps(ours))):
        assert_allclose(to_host(model.predict(put(X))), theirs.predict(X), strict=True)
    assert ours.score(put(X), COLUMN) == pytest.approx(theirs.score(X, COLUMN))
    for name in {"coef_", "intercept_"} & set(vars(theirs)):
        assert_allclose(to_host(getattr(ours, name)), getattr(theirs, name), strict=True)
    expected = model_selection.cross_val_predict(theirs, X, COLUMN)
    assert_allclose(gpuclf.cross_val_predict(ours, X, COLUMN), expected, strict=True)
    assert_allclose(gpuclf.cross_val_score(ours, X, COLUMN), model_selection.cross_val_score(theirs, X, COLUMN))
    assert ours.fit(X, COLUMN[:, 0]).predict(X).shape == (40,)
