"""Faults that users have reported against other implementations of these models.

Every expected value comes from hand arithmetic or a float64 oracle in this file.
"""

import pickle

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gpuclf as lib
from gpuclf import metrics


def softmax(scores):
    e = np.exp(scores - scores.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def test_knn_float32_points_far_from_origin():
    """Float32 cancellation in distances: https://github.com/facebookresearch/faiss/issues/3245"""
    rng = np.random.default_rng(1)
    # Two distant sites, so subtracting the overall mean does not remove the offset.
    sites = np.array([[150_000.0, -90_000.0, 40_000.0], [-120_000.0, 70_000.0, 95_000.0]])
    X = (sites[np.arange(400) % 2] + rng.uniform(-20, 20, (400, 3))).astype(np.float32)
    Q = (sites[np.arange(60) % 2] + rng.uniform(-20, 20, (60, 3))).astype(np.float32)
    y = rng.integers(0, 4, 400)
    exact = np.linalg.norm(Q.astype(float)[:, None] - X.astype(float), axis=2)
    nearest = np.sort(exact, axis=1)[:, :3]
    assert (nearest[:, 1] - nearest[:, 0]).min() > 1e-3  # the nearest point is unique

    model = lib.KNeighborsClassifier(n_neighbors=1).fit(X, y)
    dist, ind = model.kneighbors(Q, n_neighbors=3)
    assert_allclose(dist, nearest, rtol=1e-4)
    assert_allclose(np.take_along_axis(exact, ind, axis=1), nearest, rtol=1e-4)
    assert_array_equal(model.predict(Q), y[exact.argmin(axis=1)])


def test_gaussian_nb_does_not_depend_on_units():
    """Variances spoiled by the magnitude of the features: https://github.com/scikit-learn/scikit-learn/issues/5314"""
    rng = np.random.default_rng(2)
    y = np.repeat([0, 1, 2], 30)
    base = rng.normal(size=(90, 2)) * (1 + 0.5 * y[:, None]) + y[:, None]
    for data in (base * 1e-9, base * 1e9, (base + 5000).astype(np.float32)):
        Z = data.astype(float)
        mean = np.array([Z[y == c].mean(axis=0) for c in range(3)])
        var = np.array([Z[y == c].var(axis=0) for c in range(3)])
        expected = softmax(-0.5 * ((Z[:, None] - mean) ** 2 / var + np.log(var)).sum(axis=2))

        # An all-zero column is the same in every class, so it cancels.
        X = np.column_stack([data, np.zeros(90, data.dtype)])
        model = lib.GaussianNB().fit(X, y)
        assert_allclose(model.var_[:, :2], var, rtol=1e-2)
        assert_allclose(model.predict_proba(X), expected, atol=1e-2)


def test_discrete_nb_without_smoothing():
    """0 * log(0) gives NaN when alpha=0: https://github.com/scikit-learn/scikit-learn/issues/5814"""
    # Class totals (300, 100, 0) and (100, 300, 400) do not fit in uint8.
    X = np.array([[200, 100, 0], [100, 0, 0], [100, 150, 200], [0, 150, 200]], np.uint8)
    model = lib.MultinomialNB(alpha=0.0).fit(X, np.array([0, 0, 1, 1]))
    assert_allclose(model.feature_count_, [[300, 100, 0], [100, 300, 400]])
    # First query: 3/4 * 1/4 against 1/8 * 3/8. Second: impossible in class 0.
    Q = np.array([[1, 1, 0], [1, 0, 1]], np.uint8)
    assert_allclose(model.predict_proba(Q), [[0.8, 0.2], [0, 1]], atol=1e-5)
    assert_array_equal(model.predict(Q), [0, 1])

    # Feature rates are (1, 1/2, 0) in class 0 and (1/2, 1/2, 1/2) in class 1.
    B = np.array([[1, 1, 0], [1, 0, 0], [1, 0, 1], [0, 1, 0]], np.uint8)
    model = lib.BernoulliNB(alpha=0.0).fit(B, np.array([0, 0, 1, 1]))
    # First query: 1/2 against 1/8. Second: impossible in class 0.
    Q = np.array([[1, 1, 0], [0, 1, 0]], np.uint8)
    assert_allclose(model.predict_proba(Q), [[0.8, 0.2], [0, 1]], atol=1e-5)
    assert_array_equal(model.predict(Q), [0, 1])


def test_qda_with_a_class_confined_to_a_plane():
    """Singular class covariance: https://github.com/scikit-learn/scikit-learn/issues/14997"""
    rng = np.random.default_rng(4)
    u = rng.normal(size=(80, 2))
    flat = np.column_stack([u, u[:, 0] - 2 * u[:, 1]])
    groups = [flat, rng.normal(0.5, 1.5, (120, 3))]
    X, y, reg = np.vstack(groups), np.repeat([0, 1], [80, 120]), 0.02

    def oracle(ddof):
        scores = []
        for G in groups:
            cov = (1 - reg) * np.cov(G.T, ddof=ddof) + reg * np.eye(3)
            D = X - G.mean(axis=0)
            maha = (D * np.linalg.solve(cov, D.T).T).sum(axis=1)
            scores.append(np.log(len(G)) - 0.5 * (maha + np.linalg.slogdet(cov)[1]))
        return softmax(np.column_stack(scores))

    proba = lib.QuadraticDiscriminantAnalysis(reg_param=reg).fit(X, y).predict_proba(X)
    # Dividing the scatter by n or by n - 1 are both accepted.
    assert any(np.allclose(proba, oracle(ddof), rtol=0, atol=1e-4) for ddof in (0, 1))

    # Without regularisation the fit may be refused, but must never yield NaN.
    try:
        model = lib.QuadraticDiscriminantAnalysis().fit(X, y)
    except (ValueError, np.linalg.LinAlgError):
        return
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, atol=1e-6)
    assert (model.predict(flat) == 0).mean() > 0.9


def test_logistic_regression_on_unscaled_features():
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

    model = lib.LogisticRegression(max_iter=1000).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], p, atol=1e-2)
    assert_allclose(model.coef_[0], w[:3] / sd, rtol=3e-2)


def test_linear_regression_with_collinear_columns():
    """Huge coefficients from collinear features: https://github.com/scikit-learn/scikit-learn/issues/9073"""
    rng = np.random.default_rng(6)
    celsius, wind = rng.uniform(-5, 30, 500), rng.uniform(0, 12, 500)
    y = 0.7 * celsius - 1.2 * wind + 4 + rng.normal(size=500)
    A = np.column_stack([celsius, wind, np.ones(500)])
    expected = A @ np.linalg.solve(A.T @ A, A.T @ y)

    X = np.column_stack([celsius, 1.8 * celsius + 32, celsius + 273.15, wind])
    model = lib.LinearRegression().fit(X, y)
    assert_allclose(model.predict(X), expected, atol=1e-5)
    # Any sane split between the three temperatures survives a little rounding.
    assert_allclose(model.predict(X.round(4)), expected, atol=1e-2)


def test_linear_regression_leaves_its_inputs_alone():
    """Input overwritten by fit: https://github.com/NVIDIA/cuml/issues/5482"""
    rng = np.random.default_rng(7)
    X0 = rng.normal(3, 1, (40, 3))
    y0 = X0 @ [2.0, -1.0, 0.5] + 6 + rng.normal(size=40)
    w0 = rng.uniform(0.5, 3, 40)
    A = np.column_stack([X0, np.ones(40)])
    expected = np.linalg.solve((A.T * w0) @ A, (A.T * w0) @ y0)

    def read_only(a):
        a = a.copy()
        a.flags.writeable = False
        return a

    layouts = {
        "C order": lambda a: a.copy(order="C"),
        "Fortran order": lambda a: a.copy(order="F"),
        "strided": lambda a: np.repeat(a, 2, axis=0)[::2],
        "negative stride": lambda a: a[::-1].copy()[::-1],
        "read-only": read_only,
    }
    for name, layout in layouts.items():
        X, y, w = layout(X0), layout(y0), layout(w0)
        lib.LinearRegression().fit(X, y).predict(X)
        model = lib.LinearRegression().fit(X, y, sample_weight=w)
        for after, before in ((X, X0), (y, y0), (w, w0)):
            assert_array_equal(after, before, err_msg=name)
        assert_allclose(np.append(model.coef_, model.intercept_), expected, atol=1e-6, err_msg=name)


def test_tree_separates_close_float64_values():
    """Distinct float64 values treated as equal: https://github.com/scikit-learn/scikit-learn/issues/27782"""
    step = np.arange(12.0)
    y = np.array([0, 0, 0, 1, 1, 1, 1, 0, 0, 2, 2, 2])
    # An unrestricted tree fits any labelling of distinct values exactly.
    for column in (step * 2e-9, 1.7e9 + step, 1 + step * np.finfo(float).eps):
        assert len(np.unique(column)) == 12
        X = column[:, None]
        assert_array_equal(lib.DecisionTreeClassifier(random_state=0).fit(X, y).predict(X), y)


def test_forest_with_arbitrary_labels():
    """Labels that are not 0..k-1: https://github.com/NVIDIA/cuml/issues/4478"""
    rng = np.random.default_rng(9)
    group = np.arange(90) % 3
    X = 10.0 * group[:, None] + rng.uniform(-1, 1, (90, 2))
    centres = np.array([[0.0, 0.0], [10.0, 10.0], [20.0, 20.0]])
    for labels in ([2**40 + 1, -8, 2**40], [50.0, -2.0, 7.0], ["wren", "albatross", "owl"]):
        labels = np.array(labels)
        model = lib.RandomForestClassifier(n_estimators=8, random_state=0).fit(X, labels[group])
        assert_array_equal(model.classes_, np.sort(labels))
        assert_array_equal(model.predict(centres), labels)
        assert_allclose(model.predict_proba(centres), labels[:, None] == np.sort(labels), atol=1e-6)


def test_forest_grows_as_deep_as_the_data_needs():
    """Trees silently cut short by a depth limit: https://github.com/NVIDIA/cuml/issues/6416"""
    # With alternating labels the best split peels off one row, so the tree is
    # deeper than Python's default recursion limit. It must still pickle.
    X, y = np.arange(1050.0)[:, None], np.arange(1050) % 2
    model = lib.RandomForestClassifier(n_estimators=1, bootstrap=False, random_state=0).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), y)


def test_adaboost_with_a_large_learning_rate():
    """Boosting weights overflow to NaN: https://github.com/scikit-learn/scikit-learn/issues/10077"""
    X, y = np.arange(20.0)[:, None], np.repeat([0, 1, 2], [10, 7, 3])
    model = lib.AdaBoostClassifier(n_estimators=60, learning_rate=3.0, random_state=0).fit(X, y)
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


def test_one_vs_rest_when_every_model_rejects_the_row():
    """Probabilities normalised as 0/0: https://github.com/scikit-learn/scikit-learn/issues/31224"""
    rng = np.random.default_rng(12)
    y = np.repeat([0, 1, 2], [20, 30, 40])
    X = 4 * np.eye(3)[y] + rng.normal(size=(90, 3))
    model = lib.OneVsRestClassifier(lib.LogisticRegression()).fit(X, y)
    W = np.vstack([e.coef_ for e in model.estimators_]).astype(float)
    b = np.concatenate([e.intercept_ for e in model.estimators_]).astype(float)

    # Outliers on which all three binary scores are very negative. There
    # sigmoid(s) equals exp(s), so the normalised probabilities are softmax(s).
    scores = np.array([[-42.0, -40.0, -41.0], [-902.0, -900.0, -901.0]])
    Q = np.linalg.solve(W, (scores - b).T).T
    assert_array_equal(model.predict(Q), [1, 1])
    assert_allclose(model.predict_proba(Q), softmax(scores), atol=1e-3)


def test_roc_with_float32_weights_and_tied_scores():
    """Float32 running totals stop growing at 2**24: https://github.com/scikit-learn/scikit-learn/issues/6842"""
    big, m = 2**24, 50_000
    #         label  score  weight  rows
    blocks = [(1, 0.9, big, 1), (0, 0.8, big, 1), (1, 0.5, 1, 3 * m), (0, 0.5, 1, m), (0, 0.1, 1, m)]
    label, score, weight, rows = zip(*blocks, strict=True)
    y = np.repeat(label, rows)
    s = np.repeat(score, rows).astype(np.float32)
    w = np.repeat(weight, rows).astype(np.float32)
    pos, neg = big + 3 * m, big + 2 * m

    # Weight of correctly ordered pairs, with tied pairs counting one half.
    ordered = big * neg + 3 * m * m + 3 * m * m / 2
    assert_allclose(metrics.roc_auc_score(y, s, sample_weight=w), ordered / (pos * neg), atol=1e-6)
    fpr, tpr, _ = metrics.roc_curve(y, s, sample_weight=w, drop_intermediate=False)
    assert_allclose(fpr, np.array([0, 0, big, big + m, neg]) / neg, atol=1e-6)
    assert_allclose(tpr, np.array([0, big, big, pos, pos]) / pos, atol=1e-6)


def test_f1_is_zero_for_a_class_that_is_always_missed():
    """zero_division applied to a well-defined F1 of 0: https://github.com/scikit-learn/scikit-learn/issues/26965"""
    # Twenty uint8 labels, so a row * 20 + column index does not fit in uint8.
    y_true = np.arange(20, dtype=np.uint8)
    y_pred = y_true.copy()
    y_pred[[17, 18, 19]] = [18, 17, 0]  # 17 and 18 swapped, 19 never predicted
    table = np.diag([1] * 17 + [0] * 3)
    table[17, 18] = table[18, 17] = table[19, 0] = 1
    assert_array_equal(metrics.confusion_matrix(y_true, y_pred), table)
    assert_allclose(metrics.accuracy_score(y_true, y_pred), 17 / 20, atol=1e-6)

    # Only the precision of class 19 is 0/0.
    options = {"average": None, "zero_division": 1}
    precision = metrics.precision_score(y_true, y_pred, **options)
    assert_allclose(precision, [1 / 2] + [1] * 16 + [0, 0, 1], atol=1e-6)
    assert_allclose(metrics.recall_score(y_true, y_pred, **options), [1] * 17 + [0] * 3, atol=1e-6)
    assert_allclose(metrics.f1_score(y_true, y_pred, **options), [2 / 3] + [1] * 16 + [0] * 3, atol=1e-6)
