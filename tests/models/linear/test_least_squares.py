import numpy as np
import pytest
from sklearn import linear_model

from gpuclf import LinearRegression
from gpuclf.backend import move, to_host
from tests.models.bundled import close, load, same_attributes


@pytest.mark.parametrize("name", ["diabetes", "iris", "wine", "digits"])
@pytest.mark.parametrize("intercept", [True, False])
def test_agrees_with_scikit_learn(name, intercept, put):
    X, y = load(name)
    weights = np.linspace(0, 2, len(y))
    model = LinearRegression(fit_intercept=intercept).fit(put(X), y, weights)
    oracle = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    close(model.predict(put(X)), oracle.predict(X))
    same_attributes(model, oracle, "coef_", "intercept_", "rank_")


def test_ill_conditioned_columns_keep_their_digits(put):
    X = np.linspace(0, 1, 200)[:, None] ** np.arange(1, 9)
    coef = np.array([1.0, -2, 3, -4, 5, -6, 7, -8])
    close(LinearRegression().fit(put(X), X @ coef + 2).coef_, coef, 1e-8)


def test_float32_rounding_does_not_pass_for_a_new_direction(put):
    rng = np.random.default_rng(0)
    celsius = rng.uniform(19, 21, 300)
    X, y = np.c_[celsius, celsius + 273.15].astype(np.float32), 2 * celsius + rng.normal(size=300)
    model = LinearRegression().fit(put(X), y)
    assert model.rank_ == 1
    close(model.coef_, [np.polyfit(celsius, y, 1)[0] / 2] * 2, 1e-4)


def test_more_features_than_rows_are_fitted_exactly(put):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10, 30)), rng.normal(size=10)
    model = LinearRegression().fit(put(X), y)
    close(model.predict(put(X)), y)
    assert model.rank_ == 9


@pytest.mark.parametrize("intercept", [True, False])
def test_wide_data_gives_the_smallest_solution_in_standardised_units(intercept, either):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(10, 30)) * rng.lognormal(0, 3, 30), rng.normal(size=10), np.arange(10.0)
    X[:, 0] = 0.1
    centred, targets = (a - intercept * np.average(a, axis=0, weights=weights) for a in (X, y))
    spread = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    spread[0] = np.inf if intercept else 0.1
    expected = np.linalg.lstsq(centred[1:] / spread, targets[1:], rcond=1e-10)[0] / spread
    X[0] = 1e300  # in a row of weight 0
    close(LinearRegression(fit_intercept=intercept).fit(move(X, either), y, weights).coef_, expected)


def test_constant_features_predict_the_mean(put):
    model = LinearRegression().fit(put(np.full((3, 2), 0.1)), [1.0, 2.0, 6.0])
    assert not to_host(model.coef_).any()
    close(model.intercept_, 3)
