from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from gpuclf import LogisticRegression
from gpuclf.backend import override, to_host
from gpuclf.core.batch import Batch, Path
from tests.models.bundled import blobs, close, each_data_set, load, same_attributes
from tests.versions import recent_sklearn

SOLVERS = ["newton", "lbfgs", "gradient_ascent"]
each_solver = pytest.mark.parametrize("solver", SOLVERS)


def optimum(X, y, weights=None, C=1.0, **params):
    oracle = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10, **params)
    oracle.set_params(**({"alpha": 1 / C} if "alpha" in oracle.get_params() else {"C": C}))
    return oracle.fit(X, y, weights)


@cache
def bundled_optimum(name):
    return optimum(*load(name))


@each_data_set
@each_solver
def test_every_solver_reaches_scikit_learns_optimum(name, solver, put):
    X, y = load(name)
    model = LogisticRegression(solver=solver, tol=1e-9).fit(put(X), y)
    close(model.predict_proba(put(X)), bundled_optimum(name).predict_proba(X), 1e-6)
    same_attributes(model, bundled_optimum(name), "coef_", "intercept_", tolerance=1e-4)


@each_data_set
def test_the_defaults_converge_on_unscaled_data(name, put):
    X, y = load(name)
    model = LogisticRegression().fit(put(X), y)
    assert model.solver_ == ("lbfgs" if name == "digits" else "newton")
    tolerance = 5e-3 if name == "digits" else 1e-5
    close(model.predict_proba(put(X)), bundled_optimum(name).predict_proba(X), tolerance)


@each_solver
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "params", [{"C": 0.02}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {0: 5}}]
)
@recent_sklearn
def test_parameters_and_weights_agree_with_scikit_learn(solver, classes, params, put):
    X, y = blobs(classes=classes)
    X, weights = X + 3, np.linspace(0, 2, len(y))
    model, oracle = LogisticRegression(solver=solver, tol=1e-9, **params), optimum(X, y, weights, **params)
    same_attributes(model.fit(put(X), y, weights), oracle, "coef_", "intercept_", tolerance=1e-6)
    close(model.decision_function(put(X)), oracle.decision_function(X), 1e-6)


def test_gradient_ascent_ends_where_the_textbook_gradient_vanishes(put):
    X, y = blobs(classes=2)
    model = LogisticRegression(solver="gradient_ascent", alpha=3.0, tol=1e-10).fit(put(X), y)
    w, b = to_host(model.coef_)[0], to_host(model.intercept_)
    residual = y - expit(X @ w + b)
    close(np.append(residual @ X - 3.0 * w, residual.sum()), 0, 1e-7)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"solver": "gradient_ascent"}])
def test_sparse_input_reaches_the_dense_optimum_block_by_block(classes, params, put):
    X, y = blobs(features=6, classes=classes)
    X[np.abs(X) < 1], X[:, 0], X[:, 1], weights = 0, 0, 1, np.arange(len(y)) % 5
    oracle = optimum(X, y, weights, fit_intercept=params.get("fit_intercept", True))
    matrix = put(sparse.csr_matrix(X))
    with override(budget=20_000):
        model = LogisticRegression(tol=1e-9, **params).fit(matrix, y, weights)
        close(model.predict_proba(matrix), oracle.predict_proba(X), 1e-6)


def test_members_of_a_sparse_batch_equal_their_single_fits(put):
    X, y = blobs()
    weights, matrix = np.array([y != 1, np.arange(len(y)) % 5]) * 1.0, put(sparse.csr_matrix(X))
    batch = Batch(matrix, put(y[None, None]), put(weights[None]), put([[0]]), np.arange(3))
    fitted = Path.over([LogisticRegression(C=C, tol=1e-9) for C in (0.1, 10)]).fit(batch)
    proba = to_host(fitted.to_proba(fitted.scores(matrix)))
    close(proba[0, 0, 0, ::2].T, optimum(X[y != 1], y[y != 1], C=0.1).predict_proba(X), 1e-6)
    close(proba[0, 1, 1].T, optimum(X, y, weights[1], C=10).predict_proba(X), 1e-6)


def test_a_matrix_too_large_to_be_dense_fits(put):
    rows = 200_000
    y = np.arange(rows) % 2
    matrix = put(sparse.csr_matrix((np.ones(rows), np.arange(rows) % 100_000, np.arange(rows + 1))))
    assert (to_host(LogisticRegression().fit(matrix, y).predict(matrix)) == y).all()


@pytest.mark.parametrize("rare", [False, True])
def test_many_rows_reach_the_optimum_even_if_the_first_sample_misses_a_class(rare, put):
    X, y = blobs(rows=20_000, features=2, classes=2)
    if rare:
        y[[1, 2, 3]] = 2
    close(LogisticRegression().fit(put(X), y).predict_proba(put(X[:99])), optimum(X, y).predict_proba(X[:99]), 1e-4)


@pytest.mark.parametrize(("solver", "form"), [*((s, np.asarray) for s in SOLVERS), ("lbfgs", sparse.csr_matrix)])
def test_one_far_outlier_does_not_hide_its_feature(solver, form, put):
    X, y = blobs(rows=400, classes=2)
    expected = optimum(X[1:], y[1:])
    # So far on its own side that it adds nothing to the loss.
    X[0, 0], y[0] = 1e9 * np.sign(expected.coef_[0, 0]), 1
    same_attributes(LogisticRegression(solver=solver).fit(put(form(X)), y), expected, "coef_", tolerance=2e-3)


@pytest.mark.parametrize("seed", range(8))
def test_rare_flags_and_heavy_tails_do_not_stall_newtons_method(seed, put):
    rng, rows = np.random.default_rng(seed), 6000
    X = np.c_[rng.normal(size=rows), rng.random(rows) < 0.002, rng.lognormal(0, 4, rows)]
    y = (np.minimum(X, 4) @ rng.normal(0, 5, (3, 3)) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    y[:3] = [0, 1, 2]
    model = LogisticRegression(alpha=1e-6).fit(put(X), y)
    residual = np.eye(3)[y] - to_host(model.predict_proba(put(X)))
    close((residual.T @ X - 1e-6 * to_host(model.coef_)) / rows, 0, 1e-4)


@each_solver
def test_without_a_penalty_collinear_and_constant_columns_change_nothing(solver, put):
    X, y = blobs()
    padded = put(np.c_[X, 1.8 * X[:, 0] + 32, np.full(len(y), 0.1)])
    model = LogisticRegression(C=np.inf, solver=solver, tol=1e-8).fit(padded, y)
    close(model.predict_proba(padded), optimum(X, y, C=1e12).predict_proba(X), 1e-6)
    assert np.abs(to_host(model.coef_)).max() < 10


@each_solver
def test_separable_classes_without_a_penalty_are_separated(solver, put):
    X, y = load("iris")
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(alpha=0, solver=solver).fit(put(X), y == 0)
    close(model.predict_proba(put(X))[:, 1], (y == 0) * 1.0, 0.01)


@each_solver
def test_running_out_of_iterations_warns(solver, put):
    X, y = load("wine")
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(solver=solver, max_iter=2).fit(put(X), y)
    assert to_host(model.n_iter_).tolist() == [2]


def test_alpha_is_the_inverse_of_c_and_newton_has_scikit_learns_name():
    X, y = blobs()
    named = LogisticRegression(alpha=4, solver="newton-cholesky").fit(X, y)
    close(named.coef_, LogisticRegression(C=0.25, solver="newton").fit(X, y).coef_, 0)


def test_scikit_learns_name_for_newton_takes_a_one_hot_matrix():
    rng = np.random.default_rng(0)
    level = rng.integers(8, size=200)
    X, y = sparse.csr_array(np.eye(8)[level]), rng.random(200) < level / 8
    close(LogisticRegression(solver="newton-cholesky", tol=1e-9).fit(X, y).coef_, optimum(X, y).coef_, 1e-6)


@pytest.mark.parametrize("solver", ["liblinear", "newton-cd", "newton-cd-gram", "newton-cg", "sag", "saga"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_scikit_learns_other_solvers_are_names_for_the_default(solver, form):
    X, y = blobs()
    close(LogisticRegression(solver=solver).fit(form(X), y).coef_, LogisticRegression().fit(form(X), y).coef_, 0)


@pytest.mark.parametrize(("form", "classes", "features"), [(sparse.csr_matrix, 2, 70), (np.asarray, 4, 90)])
def test_defaults_reach_the_optimum_on_heavy_tails_where_no_hessian_is_stored(form, classes, features, put):
    rng = np.random.default_rng(1)
    X = rng.lognormal(0, 3, (300, features))
    y = (np.arcsinh(X) @ rng.normal(0, 0.3, (features, classes)) + rng.gumbel(size=(300, classes))).argmax(axis=1)
    y[:classes] = np.arange(classes)
    model = LogisticRegression().fit(put(form(X)), y)
    residual = (np.eye(classes)[y] - to_host(model.predict_proba(put(X))))[:, int(classes == 2) :]
    assert np.abs(residual.T @ X - to_host(model.coef_)).max() < 0.1  # beside terms of up to 1e6


@pytest.mark.parametrize(
    ("params", "form", "message"),
    [
        ({"C": 2, "alpha": 2}, np.asarray, "not both"),
        ({"penalty": "elasticnet", "l1_ratio": None}, np.asarray, "needs an l1_ratio"),
        ({"penalty": "none"}, np.asarray, "or None"),
        ({"solver": "sgd"}, np.asarray, "solver"),
        ({"solver": "newton"}, sparse.csr_matrix, "sparse"),
        ({"solver": "newton"}, lambda X: np.tile(X, 1000), "at most"),
    ],
)
def test_what_is_not_supported_is_named(params, form, message):
    X, y = blobs(rows=12)
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**params).fit(form(X), y)


@pytest.mark.parametrize(("classes", "features"), [(2, 70), (4, 25)])
def test_defaults_reach_the_optimum_on_many_heavy_tailed_features(put, classes, features):
    rng = np.random.default_rng(1)
    X = rng.lognormal(0, 3, (1000, features))
    y = (np.arcsinh(X) @ rng.normal(0, 0.3, (features, classes)) + rng.gumbel(size=(1000, classes))).argmax(axis=1)
    model = LogisticRegression().fit(put(X), put(y))
    assert model.solver_ == "lbfgs"
    residual = (np.eye(classes)[y] - to_host(model.predict_proba(put(X))))[:, int(classes == 2) :]
    assert np.abs(residual.T @ X - to_host(model.coef_)).max() < 1e-2  # at the optimum, Σ (y − p) x = coef


def test_members_that_differ_only_in_their_labels_share_a_long_path():
    X, y = blobs()
    X, strengths = X[:, :2], [0.01, 0.1, 1.0, 10.0, 100.0]
    targets = np.stack([y == 0, y == 1]).astype(np.int64)
    batch = Batch(X[None], targets[None], None, np.zeros((1, 1), dtype=np.int64), np.arange(2))
    fitted = Path.over([LogisticRegression(C=C, tol=1e-9) for C in strengths]).fit(batch)
    proba = fitted.to_proba(fitted.scores(X[None, None]))
    for member, target in enumerate(targets):
        for step, C in enumerate(strengths):
            close(proba[0, member, step].T, optimum(X, target, C=C).predict_proba(X), 1e-6)


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
@pytest.mark.parametrize("offset", [0.5, 1e9, 1e200])
def test_members_take_their_single_fits_steps_however_far_their_rows_are_from_each_others(solver, offset, put):
    X, y = blobs(rows=120)
    X[60:] += offset
    weights = np.array([np.arange(120) < 60, np.arange(120) >= 60]) * 1.0
    batch = Batch(put(X[None]), put(y[None, None]), put(weights[None]), put([[0]]), np.arange(3))
    fitted = Path.over([LogisticRegression(solver=solver, C=C) for C in (1e-3, 10)]).fit(batch)
    single = LogisticRegression(solver=solver, C=10).fit(X[:60], y[:60])
    close(fitted.coef[0, 0, 1], single.coef_, 1e-9)
    assert to_host(fitted.iterations)[0, 0, 1] == single.n_iter_[0]


def test_many_classes_take_few_steps_to_a_lower_objective_than_scikit_learns():
    X, y = load("digits")
    X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-9)
    fits = [LogisticRegression().fit(X, y), linear_model.LogisticRegression().fit(X, y)]
    ours, theirs = (log_loss(y, fit.predict_proba(X), normalize=False) + (fit.coef_**2).sum() / 2 for fit in fits)
    assert ours < theirs
    assert fits[0].n_iter_[0] < 45  # about 100 with a preconditioner that stays as it began


def test_a_rare_class_and_rare_features_take_few_steps(put):
    rng = np.random.default_rng(3)
    levels = np.minimum(rng.geometric(0.12, 3000), 40) - 1
    X = np.c_[rng.normal(size=(3000, 6)), np.eye(40)[levels]]
    y = (X @ rng.normal(size=(46, 5)) + rng.gumbel(size=(3000, 5)) / 3).argmax(axis=1)
    y[np.argsort(X[:, 0])[:3]] = 5
    X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-9)
    model, exact = (LogisticRegression(solver=name).fit(put(X), y) for name in ("lbfgs", "newton"))
    close(model.predict_proba(put(X)), to_host(exact.predict_proba(put(X))), 0.05)
    assert to_host(model.n_iter_)[0] < 55  # about 70 with one pooled block for all classes


def test_powers_of_one_feature_with_hardly_any_penalty_take_few_steps(put):
    rng = np.random.default_rng(0)
    x = rng.random(600)
    X, y = x[:, None] ** np.arange(1, 9), (np.sin(np.outer(x, [9, 14, 20])) + rng.gumbel(size=(600, 3))).argmax(axis=1)
    model, exact = (LogisticRegression(alpha=1e-14, solver=name).fit(put(X), y) for name in ("lbfgs", "newton"))
    close(model.predict_proba(put(X)), to_host(exact.predict_proba(put(X))), 5e-3)
    assert to_host(model.n_iter_)[0] < 30


def test_features_that_outnumber_the_rows_take_few_steps_though_some_are_large(put):
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    X = rng.normal(size=(40, 600)) + 0.1 * y[:, None]
    X[:, :3] *= 100
    model = LogisticRegression().fit(put(X), y)
    assert to_host(model.n_iter_)[0] < 30  # nearly 60 with a scale for each feature
    close(model.predict_proba(put(X)), optimum(X, y).predict_proba(X), 1e-3)


def test_well_separated_classes_take_fewer_steps_than_the_textbooks_method():
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    X = rng.normal(size=(1000, 10)) + y[:, None]
    model, textbook = LogisticRegression().fit(X, y), optimum(X, y).set_params(tol=1e-6).fit(X, y)
    assert model.n_iter_[0] <= textbook.n_iter_[0] - 2
    close(model.predict_proba(X), optimum(X, y).predict_proba(X), 1e-6)


def test_data_sets_that_are_solved_in_groups_keep_their_own_rows_and_candidates(put):
    rng, strengths = np.random.default_rng(0), [0.01, 1.0, 0.1]
    X, y, weights = rng.normal(size=(3, 60, 2)), rng.integers(3, size=(3, 1, 60)), rng.random((1, 2, 60))
    batch = Batch(put(X), put(y), put(weights), put(np.zeros((1, 1), dtype=np.int64)), np.arange(3))
    with override(budget=4000):
        fitted = Path(tuple(LogisticRegression(C=C) for C in strengths), np.arange(3)[:, None]).fit(batch)
    proba = to_host(fitted.to_proba(fitted.scores(put(X[:, None]))))
    for data_set, member in np.ndindex(3, 2):
        expected = optimum(X[data_set], y[data_set, 0], weights[0, member], strengths[data_set])
        close(proba[data_set, member, 0].T, expected.predict_proba(X[data_set]), 1e-5)


def test_flags_years_and_prices_reach_the_optimum_of_newtons_method():
    """Solver stops far from the optimum on unscaled data: https://github.com/scikit-learn/scikit-learn/issues/19193"""
    rng = np.random.default_rng(5)
    n = 1500
    flag = rng.integers(0, 2, n)
    year = rng.integers(1990, 2025, n)
    price = rng.lognormal(13, 0.5, n)
    X = np.column_stack([flag, year, price]).astype(float)
    logit = 1.5 * flag + 0.08 * (year - 2007) - 3e-6 * (price - 5e5) - 0.7
    y = (rng.random(n) < 1 / (1 + np.exp(-logit))).astype(int)

    # Newton's method on the C=1 objective, written in standardised coordinates.
    sd = X.std(axis=0)
    A = np.column_stack([(X - X.mean(axis=0)) / sd, np.ones(n)])
    penalty, w = np.append(1 / sd**2, 0), np.zeros(4)
    for _ in range(25):
        p = 1 / (1 + np.exp(-A @ w))
        grad = A.T @ (p - y) + penalty * w
        w -= np.linalg.solve((A.T * (p * (1 - p))) @ A + np.diag(penalty), grad)
    assert np.abs(grad).max() < 1e-8

    model = LogisticRegression(max_iter=1000).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], p, atol=1e-2)
    assert_allclose(model.coef_[0], w[:3] / sd, rtol=3e-2)


@pytest.mark.parametrize("offset", [1.0, 1e12])
def test_wide_rows_lose_no_digits_to_an_offset(offset):
    X, y = blobs(features=20)
    X = (X + offset) - offset
    near, far = (LogisticRegression().fit(rows, y).predict_proba(rows) for rows in (X, X + offset))
    close(far, near, 1e-7)
