import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn import neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import StandardScaler

import gpuclf
from gpuclf import MLPClassifier
from gpuclf.backend import to_host
from gpuclf.core.batch import Batch, Path, Status
from gpuclf.core.folds import member_holdout
from tests.models.bundled import awkward_sparse_rows, blobs, close, load
from tests.versions import recent_sklearn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def network(hidden=(6, 5), **params):
    return MLPClassifier(hidden, **{"random_state": 0, "learning_rate_init": 0.02, "max_iter": 6} | params)


def oracle_from_the_same_start(model, X, y, weights=None):
    """scikit-learn's network, fitted from the initial weights of ours, which a negligible step leaves as they are."""
    params = {name: value for name, value in model.get_params().items() if name not in ("standardize", "precision")}
    start = MLPClassifier(**params | {"learning_rate_init": 1e-300, "max_iter": 1}).fit(X, y)
    layers = zip(start.coefs_, start.intercepts_, strict=True)
    oracle = neural_network.MLPClassifier(**params)
    oracle._init_coef = lambda *_: tuple(array.copy() for array in next(layers))
    return oracle.fit(X, y, weights)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("activation", "hidden"),
    [("relu", (40, 35)), ("tanh", (4, 3, 5)), ("logistic", 7), ("identity", [3]), ("relu", ()), ("relu", (190, 180))],
)
@recent_sklearn
def test_every_step_is_scikit_learns(activation, hidden, classes, put):
    X, y = blobs(rows=130, classes=classes)
    weights = np.linspace(0.1, 2, len(y))
    model = network(hidden, activation=activation, alpha=0.3, batch_size=50, shuffle=False, beta_1=0.8, epsilon=1e-4)
    oracle = oracle_from_the_same_start(model, X, y, weights)
    model.fit(put(X), y, weights)
    for ours, theirs in zip(model.coefs_ + model.intercepts_, oracle.coefs_ + oracle.intercepts_, strict=True):
        assert ours.shape == theirs.shape
        close(ours, theirs)
    close(model.predict_proba(put(X)), oracle.predict_proba(X))
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_", "validation_scores_"):
        assert getattr(model, name) == getattr(oracle, name)


@pytest.mark.parametrize(("alpha", "batch_size"), [(0.0, 50), (2.0, "auto")])
@recent_sklearn
def test_the_loss_curve_and_the_stopping_rule_are_scikit_learns(alpha, batch_size, put):
    X, y = blobs(rows=130)
    model = network(alpha=alpha, batch_size=batch_size, shuffle=False, max_iter=200, tol=0.02, n_iter_no_change=3)
    oracle = oracle_from_the_same_start(model, X, y)
    close(model.fit(put(X), y).loss_curve_, oracle.loss_curve_)
    close([model.loss_, model.best_loss_], [oracle.loss_, oracle.best_loss_])
    assert 4 < model.n_iter_ < 200


@pytest.mark.parametrize(("activation", "gain"), [("relu", 6), ("logistic", 2)])
def test_initial_weights_are_uniform_within_glorots_bound(activation, gain):
    start = network((60, 40), activation=activation, learning_rate_init=1e-300, max_iter=1).fit(*blobs())
    weights = start.coefs_[1] / np.sqrt(gain / 100)
    assert len(np.unique(weights)) == weights.size
    close(np.quantile(weights, [0, 0.25, 0.5, 0.75, 1]), [-1, -0.5, 0, 0.5, 1], 0.04)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_accuracy_agrees_with_scikit_learn_within_sampling_error(early_stopping):
    flag = gpuclf.flag("czech", noise=0.2)
    train, test = flag.sample(600, seed=1), flag.sample(4000, seed=2)
    params = {"learning_rate_init": 0.03, "max_iter": 40, "early_stopping": early_stopping}
    ours, theirs = (
        np.array([kind((16, 16), random_state=seed, **params).fit(*train).score(*test) for seed in range(5)])
        for kind in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert abs(ours.mean() - theirs.mean()) < 3 * np.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / 5)
    assert ours.mean() > 0.75


def test_shuffling_mixes_sorted_classes_and_follows_the_seed():
    X, y = blobs()
    X, y = X[np.argsort(y)], np.sort(y)
    mixed, again, other = (network(batch_size=20, random_state=seed).fit(X, y) for seed in (0, 0, 1))
    assert mixed.loss_curve_ == again.loss_curve_ != other.loss_curve_
    assert mixed.loss_ < network(batch_size=20, shuffle=False).fit(X, y).loss_


def test_early_stopping_keeps_the_epoch_with_the_lowest_held_out_log_loss(put):
    X, y = blobs()
    params = {"early_stopping": True, "validation_fraction": 0.25, "n_iter_no_change": 4, "batch_size": 50}
    model = network(max_iter=100, **params).fit(put(X), y)
    best = model.n_iter_ - 6
    assert (model.t_, model.best_loss_) == (model.n_iter_ * 180, None)
    assert model.best_validation_score_ == max(model.validation_scores_)
    batch, _ = model._read_batch(X, y)
    held = member_holdout(batch, 0.25).validation_weights(batch)[0, 0] > 0
    shorter = [network(max_iter=epochs, **params).fit(X, y) for epochs in (best, best + 1)]
    before, at_best = (log_loss(y[held], fit.predict_proba(X[held])) for fit in shorter)
    assert at_best < before
    close(model.predict_proba(put(X)), shorter[1].predict_proba(X), 1e-3)
    close(model.validation_scores_[best], shorter[1].score(X[held], y[held]))


@pytest.mark.parametrize("seed", range(3))
def test_early_stopping_waits_for_a_rare_class_to_be_learned(seed):
    rng = np.random.default_rng(10)
    y = rng.random(2000) < 0.04
    X = rng.normal(size=(2000, 6)) + 3.5 * y[:, None] * np.eye(6)[0]
    model = MLPClassifier(early_stopping=True, max_iter=50, random_state=seed).fit(X[:1000], y[:1000])
    assert roc_auc_score(y[1000:], model.predict_proba(X[1000:])[:, 1]) > 0.9  # the best is 0.993


@pytest.mark.parametrize("factor", [1, 1e-4])
def test_features_far_from_unit_size_are_standardised(factor, put):
    X, y = load("wine")
    X = np.c_[X, np.full(len(y), 0.1)] * factor / (1 if factor == 1 else 10)
    model, scaled = network((12,), max_iter=25).fit(put(X), y), StandardScaler().fit_transform(X)
    plain = network((12,), max_iter=25).fit(scaled, y)
    assert (model.standardized_, plain.standardized_) == (True, False)
    assert model.score(put(X), y) > 0.95
    close(model.predict_proba(put(X)), plain.predict_proba(scaled), 1e-6)
    assert not network(standardize=False).fit(X, y).standardized_
    # The published weights are for X as it is given.
    (first, second), (hidden_bias, last_bias) = map(to_host, model.coefs_), map(to_host, model.intercepts_)
    close(
        softmax(np.maximum(X @ first + hidden_bias, 0) @ second + last_bias, axis=1), plain.predict_proba(scaled), 1e-6
    )


@pytest.mark.parametrize("outlier", [999_999, -1e9])
def test_a_far_outlier_does_not_hide_its_feature(outlier, put):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y, X[:2, 0] = X[:, 0] > 0, outlier
    model = network((8,), max_iter=40, batch_size=50).fit(put(X), y)
    assert model.score(put(X[2:]), y[2:]) > 0.93


@pytest.mark.parametrize("params", [{"standardize": False}, {"standardize": True, "early_stopping": True}])
def test_sparse_rows_give_the_networks_of_their_dense_form(params, put):
    X, y = awkward_sparse_rows(far=params["standardize"])
    model = network(batch_size=16, max_iter=3, **params)
    search = gpuclf.GridSearchCV(model, {"alpha": [0, 1]}, cv=2, scoring="neg_log_loss")
    dense, thin = (clone(search).fit(rows, y) for rows in (X, put(sparse.csr_array(X))))
    close(thin.cv_results_["mean_test_score"], dense.cv_results_["mean_test_score"])
    close(thin.best_estimator_.coefs_[0], dense.best_estimator_.coefs_[0])
    for model, rows in itertools.product((dense, thin), (X, sparse.coo_array(X))):
        close(model.predict_proba(put(rows)), dense.predict_proba(X))


def test_sparse_rows_are_never_made_dense():
    X = sparse.random_array((2000, 50_000), density=1e-4, rng=0, format="csr")
    y = np.arange(2000) % 3
    network(2, max_iter=1).fit(X[:9], y[:9]).predict(X[:9])  # compiles
    tracemalloc.start()
    network(2, max_iter=1).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # the dense form takes 800e6


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_float32_takes_the_same_steps_with_fewer_digits(activation, form, put):
    X, y = blobs()
    exact = network(activation=activation).fit(X, y).predict_proba(X)
    model = network(activation=activation, precision="float32").fit(put(form(X)), y)
    assert 1e-10 < np.abs(to_host(model.predict_proba(put(X))) - exact).max() < 1e-4
    weights = to_host(model.coefs_[1])
    assert weights.dtype == np.float64
    assert (weights == weights.astype(np.float32)).all()


def test_float32_survives_an_epsilon_that_it_cannot_hold():
    X, y = blobs()
    model = network(precision="float32", epsilon=1e-300, alpha=0).fit(np.c_[X, 0 * y], y)
    assert model.loss_ < model.loss_curve_[0]


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert network(n_iter_no_change=np.inf, tol=9).fit(*blobs()).n_iter_ == 6


@pytest.mark.parametrize(("scale", "offset"), [(0.001, 0), (0.1, 15), (1, 19)])
def test_one_feature_in_awkward_units_is_learned_beside_ordinary_ones(scale, offset):
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = X[:, 0] > 0
    X[:, 0] = X[:, 0] * scale + offset
    assert network((12,), max_iter=25).fit(X, y).score(X, y) > 0.95


def test_rare_flags_and_constants_leave_ordinary_features_as_they_are():
    X = np.c_[np.random.default_rng(0).normal(size=1000), np.arange(1000) == 0, np.full(1000, 0.3)]
    assert not network(max_iter=1).fit(X, X[:, 0] > 0).standardized_


@pytest.mark.parametrize(
    "params",
    [
        {"learning_rate_init": 1e40},
        {"learning_rate_init": 1e308},
        {"alpha": 1e300},
        {"learning_rate_init": 1e40, "precision": "float32"},
    ],
)
def test_a_network_that_overflows_is_refused(params, put):
    X, y = blobs()
    with pytest.raises(ValueError, match="Lower learning_rate_init or alpha"):
        network(max_iter=10**9, **params).fit(put(X), y)


def test_each_network_has_its_own_status_and_spoils_no_other(put):
    X, y = blobs()
    X[0], weights = 1e200, np.array([np.arange(len(y)) > 0, np.ones(len(y))])
    models = [network(learning_rate_init=rate, n_iter_no_change=2) for rate in (1e-300, 0.02, 1e200)]
    fitted = Path.over(models).fit(
        Batch(put(X[None]), put(y[None, None]), put(weights[None]), put([[0]]), np.arange(3))
    )
    assert to_host(fitted.status)[0].tolist() == [[Status.OK, Status.NOT_CONVERGED, Status.FAILED], [Status.FAILED] * 3]
    proba = to_host(fitted.to_proba(fitted.scores(put(X[None, None, 1:]))))
    assert np.isfinite(proba).all()
    close(proba[0, 0, 1].T, models[1].fit(X[1:], y[1:]).predict_proba(X[1:]))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"solver": "lbfgs"}, "other solvers are not supported"),
        ({"warm_start": True}, "not supported"),
        ({"hidden_layer_sizes": (8, 0)}, "positive integer"),
        ({"hidden_layer_sizes": "(8, 8)"}, "positive integer"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, "at most"),
        ({"early_stopping": True, "validation_fraction": 0}, "above 0"),
    ],
)
def test_what_is_not_supported_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        MLPClassifier(**params).fit(*blobs(rows=12))
