import numpy as np
import pytest
from sklearn import discriminant_analysis as oracles

from gpuclf import GaussianNB
from gpuclf import LinearDiscriminantAnalysis as LDA
from gpuclf import QuadraticDiscriminantAnalysis as QDA
from gpuclf.backend import to_host
from gpuclf.core.batch import Batch, Path, Status
from tests.models.bundled import blobs, close, each_data_set, load, same_attributes


@each_data_set
@pytest.mark.parametrize("shrinkage", [None, 0.2, "auto"])
def test_lda_agrees_with_scikit_learn(name, shrinkage, put):
    X, y = load(name)
    oracle = oracles.LinearDiscriminantAnalysis("lsqr", shrinkage).fit(X, y)
    close(LDA(shrinkage=shrinkage).fit(put(X), y).predict_proba(put(X)), oracle.predict_proba(X), 1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
def test_each_solver_name_keeps_its_conventions(solver, classes, put):
    X, y = blobs(classes=classes)
    params = {"solver": solver, "priors": [[0.8, 0.2], [0.6, 0.3, 0.1]][classes - 2]}
    model, oracle = LDA(**params).fit(put(X), y), oracles.LinearDiscriminantAnalysis(**params).fit(X, y)
    same_attributes(model, oracle, "coef_", "intercept_", "means_", "priors_")
    close(model.decision_function(put(X)), oracle.decision_function(X))


def test_lda_scores_are_the_textbook_ones(put):
    X, y = blobs()
    means = np.array([X[y == k].mean(axis=0) for k in range(3)])
    covariance = np.cov((X - means[y]).T, ddof=0)
    w = np.linalg.solve(covariance, means.T).T
    b = -0.5 * (means * w).sum(axis=1) + np.log([0.25, 0.25, 0.5])
    model = LDA("lsqr").fit(put(X), y)
    close(model.covariance_, covariance)
    close(model.decision_function(put(X)), X @ w.T + b)


@each_data_set
@pytest.mark.parametrize("components", [None, 1])
def test_transform_agrees_with_scikit_learn_up_to_sign(name, components, put):
    X, y = load(name)
    model = LDA(n_components=components).fit(put(X), y)
    oracle = oracles.LinearDiscriminantAnalysis(n_components=components).fit(X, y)
    ours, theirs = to_host(model.transform(put(X))), oracle.transform(X)
    close(ours * np.sign((ours * theirs).sum(axis=0)), theirs, 1e-8)
    assert (ours[y == 0].mean(axis=0) < 0).all()
    same_attributes(model, oracle, "explained_variance_ratio_", "xbar_")
    assert model.get_feature_names_out().tolist() == oracle.get_feature_names_out().tolist()


def test_too_many_components_are_refused():
    with pytest.raises(ValueError, match="n_components"):
        LDA(n_components=3).fit(*blobs())


def test_lda_ignores_constant_and_collinear_columns(put):
    X, y = blobs()
    padded = put(np.c_[X, np.full(len(y), 0.1), 1.8 * X[:, 0] + 32].astype(np.float32))
    close(LDA().fit(padded, y).predict_proba(padded), LDA().fit(X, y).predict_proba(X), 1e-5)


def test_lda_takes_more_features_than_rows(put):
    X, y = blobs(rows=20, features=40)
    queries = blobs(features=40, seed=1)[0]
    oracle = oracles.LinearDiscriminantAnalysis().fit(X, y)
    close(LDA().fit(put(X), y).decision_function(put(queries)), oracle.decision_function(queries), 1e-8)


@each_data_set
def test_qda_agrees_with_scikit_learn(name, put):
    X, y = load(name)
    model = QDA(reg_param=0.01).fit(put(X), y)
    oracle = oracles.QuadraticDiscriminantAnalysis(reg_param=0.01, store_covariance=True).fit(X, y)
    close(model.predict_proba(put(X)), oracle.predict_proba(X), 1e-9)
    close(model.decision_function(put(X)), oracle.decision_function(X), 1e-8)
    same_attributes(model, oracle, "means_", "priors_", "covariance_", "scalings_")


@pytest.mark.parametrize("shrinkage", [None, 0.3, "auto"])
def test_qda_shrinkage_and_priors_agree_with_scikit_learn(shrinkage, put):
    X, y = blobs(rows=60)
    params = {"solver": "eigen", "shrinkage": shrinkage, "priors": [0.6, 0.3, 0.1]}
    model, oracle = QDA(**params).fit(put(X), y), oracles.QuadraticDiscriminantAnalysis(**params).fit(X, y)
    close(model.predict_proba(put(X)), oracle.predict_proba(X))
    close(np.abs(to_host(model.rotations_)), np.abs(oracle.rotations_))


def test_diagonal_qda_is_gaussian_naive_bayes(put):
    X, y = load("wine")
    bayes = GaussianNB(var_smoothing=0).fit(X, y)
    close(QDA(covariance_type="diag").fit(put(X), y).predict_proba(put(X)), bayes.predict_proba(X))
    regularised = QDA(covariance_type="diag", reg_param=0.25).fit(put(X), y)
    close(regularised.covariance_[1], np.diag(0.75 * bayes.var_[1] + 0.25))


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_singular_class_fails_only_the_candidates_without_regularisation(kind, put):
    X, y = blobs()
    X[y == 1, 0] = 0.1
    models = [QDA(covariance_type=kind, reg_param=reg) for reg in (0.0, 1e-9)]
    fitted = Path.over(models).fit(Batch(put(X[None]), put(y[None, None]), None, put([[0]]), np.arange(3)))
    assert to_host(fitted.status).ravel().tolist() == [Status.FAILED, Status.OK]
    assert np.isfinite(to_host(fitted.scores(put(X[None, None])))).all()
    with pytest.raises(ValueError, match=r"classes_\[1\] is not full rank.*reg_param"):
        models[0].fit(put(X), y)


@pytest.mark.parametrize("kind", [LDA, QDA])
def test_automatic_shrinkage_reads_weights_as_repeats_and_shares_a_path(kind, put):
    X, y = blobs(rows=60)
    weights, amounts = np.arange(60) % 3, [None, "auto", 0.5]
    batch = Batch(put(X[None]), put(y[None, None]), put(weights[None, None] * 1.0), put([[0]]), np.arange(3))
    fitted = Path.over([kind(shrinkage=amount) for amount in amounts]).fit(batch)
    proba = fitted.to_proba(fitted.scores(put(X[None, None])))
    for candidate, amount in enumerate(amounts):
        single = kind(shrinkage=amount).fit(X.repeat(weights, axis=0), y.repeat(weights))
        close(proba[0, 0, candidate].T, single.predict_proba(X))
