from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from gpuclf import LogisticRegression
from gpuclf.backend import move, override, to_host
from gpuclf.core.batch import Batch, Path
from tests.models.bundled import blobs, close, each_data_set, load, same_attributes
from tests.versions import recent_sklearn

each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])


def oracle(C, **params):
    model = linear_model.LogisticRegression(tol=1e-10, max_iter=100_000, random_state=0, **params)
    return model.set_params(**({"alpha": 1 / C} if "alpha" in model.get_params() else {"C": C}))


@cache
def saga_optimum(name, l1_ratio, two_classes):
    X, y = load(name)
    X, y = scale(X) + 0.3, (y == 1 if two_classes else y)
    return X, y, oracle(0.2, solver="saga", l1_ratio=l1_ratio).fit(X, y)


def optimality_gap(model, X, y, weights=1.0):
    """The largest breach of the Karush-Kuhn-Tucker conditions, for each row and in standardised units."""
    classes, coef, l1_ratio = len(model.classes_), to_host(model.coef_), model.l1_ratio
    residual = ((np.eye(classes)[y] - to_host(model.predict_proba(X))).T * weights)[int(classes == 2) :]
    pull = residual @ X - (1 - l1_ratio) * coef / model.C
    limit = l1_ratio / model.C
    breach = np.where(coef == 0, np.maximum(np.abs(pull) - limit, 0), np.abs(pull - limit * np.sign(coef)))
    of_intercept = np.abs(residual.sum(axis=1)).max() * model.fit_intercept
    return max((breach / np.sqrt(np.mean(X**2, axis=0) + 1e-300)).max(), of_intercept) / len(y)


@each_form
@pytest.mark.parametrize("two_classes", [True, False])
@pytest.mark.parametrize(("name", "l1_ratio"), [("iris", 1.0), ("wine", 1.0), ("wine", 0.6)])
@recent_sklearn
def test_the_optimum_and_its_zeros_are_sagas(name, l1_ratio, two_classes, form, put):
    X, y, expected = saga_optimum(name, l1_ratio, two_classes)
    model = LogisticRegression(C=0.2, l1_ratio=l1_ratio, tol=1e-9).fit(put(form(X)), y)
    close(model.predict_proba(put(X)), expected.predict_proba(X), 1e-6)
    same_attributes(model, expected, "coef_", "intercept_", tolerance=1e-5)
    assert np.array_equal(to_host(model.coef_) == 0, expected.coef_ == 0)
    assert (expected.coef_ == 0).any()


@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@recent_sklearn
def test_liblinear_differs_only_by_penalising_the_intercept(l1_ratio):
    X, y = blobs(classes=2)
    params = {"solver": "liblinear", "l1_ratio": l1_ratio}
    ours = LogisticRegression(C=0.1, fit_intercept=False, tol=1e-9, **params).fit(np.c_[X, np.ones(len(y))], y)
    theirs = oracle(0.1, **params).set_params(tol=1e-7).fit(X, y)
    close(ours.coef_, np.c_[theirs.coef_, theirs.intercept_], 1e-5)


@each_data_set
def test_the_defaults_reach_the_optimum_on_unscaled_data(name, put):
    X, y = (array[:600] for array in load(name))
    assert optimality_gap(LogisticRegression(C=1.0, l1_ratio=1).fit(put(X), y), X, y) < 1e-6


@pytest.mark.parametrize("seed", range(24))
def test_awkward_problems_meet_the_optimality_conditions(seed, put):
    rng = np.random.default_rng(seed)
    rows, features, classes = rng.choice([30, 150]), rng.choice([4, 20, 100]), rng.integers(2, 5)
    X, y = blobs(rows, features, classes, seed)
    X = (
        (X + rng.choice([0, 3]) * X[:, :1])
        * (rng.random(X.shape) < rng.choice([0.3, 1]))
        * rng.lognormal(0, 2, features)
    )
    X[:, 1], X[:, 2], weights = X[:, 0], rng.choice([0, 5]), rng.integers(0, 4, rows)
    params = {"C": 10 ** rng.uniform(-2, 2), "l1_ratio": rng.choice([1, 1, 0.5]), "fit_intercept": bool(seed % 3)}
    model = LogisticRegression(tol=1e-8, **params).fit(put(sparse.csr_matrix(X) if seed % 2 else X), y, weights)
    assert optimality_gap(model, X, y, weights) < 1e-7


@pytest.mark.parametrize(("form", "features"), [(sparse.csr_matrix, 6), (lambda X: X[None], 90)])
def test_without_a_stored_hessian_members_and_candidates_equal_their_single_fits(form, features, put):
    X, y = blobs(rows=60, features=features)
    weights, grid = np.array([y != 1, np.arange(60) % 3]) * 1.0, [0.05, 2.0]
    batch = Batch(put(form(X)), put(y[None, None]), put(weights[None]), put([[0]]), np.arange(3))
    with override(budget=30_000):
        fitted = Path.over([LogisticRegression(C=C, l1_ratio=1, tol=1e-9) for C in grid]).fit(batch)
    proba = to_host(fitted.to_proba(fitted.scores(put(X[None, None]))))
    for member, candidate in np.ndindex(2, 2):
        kept = weights[member] > 0
        single = LogisticRegression(C=grid[candidate], l1_ratio=1, tol=1e-9).fit(
            X[kept], y[kept], weights[member, kept]
        )
        close(proba[0, member, candidate, single.classes_].T, single.predict_proba(X), 1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_steps_on_the_few_columns_that_move_reach_the_optimum_of_all(form, put):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(80, 300)) * (rng.random((80, 300)) < 0.5), np.arange(80) % 3
    y = (X[:, 100:103] + rng.gumbel(size=(80, 3))).argmax(axis=1)
    model = LogisticRegression(l1_ratio=1, C=0.1, tol=1e-8).fit(put(form(X)), y, weights)
    assert 0 < np.count_nonzero(to_host(model.coef_)) < 50
    assert optimality_gap(model, X, y, weights) < 1e-7


def test_conjugate_gradients_run_on_any_array_api_device(strict):
    X, y = blobs(rows=30, features=90)
    model = LogisticRegression(C=0.5, l1_ratio=0.5)
    close(model.fit(move(X, strict), y).coef_, model.fit(X, y).coef_, 1e-6)


@pytest.mark.parametrize("C", [1e-4, 1e-310])
def test_a_strong_penalty_leaves_only_the_class_frequencies(C, put):
    X, y = blobs()
    model = LogisticRegression(C=C, l1_ratio=1).fit(put(X), y)
    assert not to_host(model.coef_).any()
    close(model.predict_proba(put(X[:1])), [[0.25, 0.25, 0.5]])


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": 0.5}, {}),
        ({"l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.5, "solver": "saga"}, {"l1_ratio": 0.5}),
        ({"penalty": None, "C": 0.01}, {"alpha": 0}),
        ({"l1_ratio": 1, "C": np.inf}, {"alpha": 0}),
    ],
)
def test_each_spelling_of_a_penalty_gives_the_same_fit(older, newer):
    one, other = (LogisticRegression(tol=1e-9, **params).fit(*blobs()) for params in (older, newer))
    same_attributes(one, other, "coef_", "intercept_", tolerance=1e-8)


def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LogisticRegression("l1", max_iter=2).fit(*load("wine"))
