"""Binary splits of categories."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclf
from gpuclf.backend import host, move, override, to_host
from gpuclf.core.batch import Path

Classifier, Regressor = gpuclf.DecisionTreeClassifier, gpuclf.DecisionTreeRegressor


def coded(seed, rows=240):
    """Column 0 has 14 categories of uneven size, column 1 is a number, and column 2 has 4 categories. All have gaps."""
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [np.minimum(rng.geometric(0.15, rows), 14) - 1, rng.normal(size=rows), rng.integers(4, size=rows)]
    )
    signal = rng.normal(size=14)[X[:, 0].astype(int)] + X[:, 1] * (X[:, 2] - 1) / 2 + rng.normal(size=rows) / 2
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, np.digitize(signal, np.quantile(signal, [0.3, 0.6])), signal


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_the_root_takes_the_best_of_all_divisions(kind, seed, put):
    rng = np.random.default_rng(seed)
    code, weights = rng.integers(7, size=80), rng.uniform(0.5, 2, 80)
    y = rng.integers(2, size=80) if kind is Classifier else rng.normal(size=80)

    def error(left):
        return sum(
            weights[side] @ (y[side] - np.average(y[side], weights=weights[side])) ** 2 for side in (left, ~left)
        )

    X = put(np.where(code == 6, np.nan, code)[:, None])
    leaves = to_host(kind(max_depth=1, categorical_features="all").fit(X, y, weights).apply(X))
    best = min(error(np.isin(code, chosen)) for size in (1, 2, 3) for chosen in combinations(range(7), size))
    assert error(leaves == 1) == pytest.approx(best)


@pytest.mark.parametrize(("classes", "noise"), [(3, 0.0), (3, 0.2), (7, 0.2)])
def test_a_useful_column_of_many_categories_needs_one_leaf_for_each_class(classes, noise):
    rng = np.random.default_rng(1)
    shop, kind = rng.integers(60, size=3000), rng.integers(classes, size=60)
    X = pd.DataFrame({"shop": [f"s{number}" for number in shop], "noise": rng.normal(size=3000)})
    y = np.where(rng.random(3000) < noise, rng.integers(classes, size=3000), kind[shop])
    model = Classifier(max_leaf_nodes=classes, random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], kind[shop[2000:]]) == 1
    assert_array_equal(model.feature_importances_, [1, 0])


def test_a_useless_column_of_many_categories_costs_a_forest_little():
    flag, rng = gpuclf.flag("japan"), np.random.default_rng(0)
    (X, y), (queries, _) = flag.sample(2000, seed=0), flag.sample(10_000, seed=99)

    def table(points):
        return pd.DataFrame(points, columns=["a", "b"]).assign(area=pd.Categorical(rng.integers(200, size=len(points))))

    forest = gpuclf.RandomForestClassifier(50, random_state=0).fit(table(X), y)
    assert flag.regret(queries, forest.predict(table(queries))).mean() < 0.03


@pytest.mark.parametrize("categories", [51, 400, 100_000])
@pytest.mark.parametrize(
    "model",
    [
        gpuclf.RandomForestClassifier(5, class_weight="balanced", random_state=0),
        gpuclf.RandomForestRegressor(5, max_depth=4, random_state=0),
        gpuclf.AdaBoostClassifier(Classifier(max_depth=2), n_estimators=5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_no_order_is_learned_from_noise(model, categories):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"state": pd.Categorical(rng.integers(categories, size=900)), "calls": rng.normal(size=900)})
    for tree in model.fit(X, X.calls + rng.normal(size=900) > 1.5).estimators_:
        assert np.all(np.diff(tree.tree_.category_order) > 0)


def test_a_category_that_matters_only_beside_another_column_is_found():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(12, size=1200), rng.integers(2, size=1200)])
    y = (X[:, 0] % 3 == 0) ^ (X[:, 1] == 1)
    assert Classifier(categorical_features="all").fit(X[:600], y[:600]).score(X[600:], y[600:]) == 1


def test_missing_is_a_category_and_an_unseen_one_follows_most_rows():
    X = pd.DataFrame({"colour": ["red"] * 2 + [None] * 2 + ["blue"] * 5})
    y, new = np.repeat([0, 1, 2], [2, 2, 5]), pd.DataFrame({"colour": ["red", None, "green"]})
    assert_array_equal(Classifier().fit(X, y).predict(new), [0, 1, 2])
    assert_array_equal(Classifier().fit(X, y, sample_weight=y != 1).predict(new), [0, 2, 2])


@pytest.mark.parametrize("splitter", ["best", "random", "midpoint"])
def test_the_sets_in_tree_are_the_ways_that_rows_take(splitter):
    X, y, _ = coded(0)
    model = Classifier(splitter=splitter, max_depth=6, categorical_features=[0, 2], random_state=0).fit(X, y)
    tree = model.tree_

    def leaf_of(row, node=0):
        left, feature, threshold = tree.children_left[node], tree.feature[node], tree.threshold[node]
        if left < 0:
            return node
        if not np.isnan(threshold):
            goes_left = tree.missing_go_to_left[node] if np.isnan(row[feature]) else row[feature] <= threshold
            return leaf_of(row, left if goes_left else left + 1)
        code = -1 if np.isnan(row[feature]) else model.categories_[feature].index(row[feature])
        (child,) = (child for child in (left, left + 1) if code in tree.categories_into(child))
        return leaf_of(row, child)

    assert {0, 2} <= set(tree.feature)
    assert_array_equal(model.apply(X), [leaf_of(row) for row in X])
    assert_array_equal(np.bincount(model.apply(X), minlength=tree.node_count), tree.n_node_samples * (tree.feature < 0))


def models(splits):
    shared = {"categorical_features": [0, 2], "categorical_splits": splits, "min_samples_leaf": 2, "max_depth": 4}
    return [
        Classifier(max_features=1, random_state=1, **shared),
        Regressor(random_state=1, **shared),
        gpuclf.ExtraTreesClassifier(3, bootstrap=True, random_state=1, **shared),
        gpuclf.BaggingClassifier(Classifier(**shared), 3, random_state=1),
        gpuclf.AdaBoostClassifier(Classifier(**shared), n_estimators=3, random_state=1),
    ]


@pytest.mark.parametrize("model", models("binary") + models("multiway"), ids=lambda model: type(model).__name__)
def test_a_member_equals_its_single_fit_although_it_lacks_categories_and_a_class(model, put):
    X, y, signal = coded(1)
    present = np.array([~np.isin(X[:, 0], [0, 5]) & (X[:, 2] != 1), (y > 0) & ~np.isnan(X[:, 0])])
    y = signal if isinstance(model, Regressor) else y
    batch, schema = model._read_batch(put(X), y)
    model._check_params()
    fitted = Path.over([model]).fit(replace(batch, weights=put(present[None] * 1.0)))
    for member, rows in enumerate(present):
        picked = model._holding(fitted.pick(0, member, 0), schema, batch.classes)
        assert_allclose(to_host(picked.predict(put(X))), to_host(model.fit(put(X[rows]), y[rows]).predict(put(X))))


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_kernels_of_either_shape_and_array_code_give_one_tree(kind, strict):
    X, y, signal = coded(2, rows=120)

    def grown(xp):
        model = kind(categorical_features=[0, 2], max_depth=3, random_state=0)
        model.fit(xp.asarray(X), y if kind is Classifier else signal)
        return move([model.tree_.category_order, model.tree_.category_span, model.apply(xp.asarray(X + 1))], host)

    with override(gpu_shapes=True):
        wide = grown(host)
    for first, *others in zip(grown(host), wide, grown(strict), strict=True):
        assert_array_equal(others, [first, first])


def test_a_forest_is_the_mean_of_its_trees_and_its_out_of_bag_score_is_honest():
    rng = np.random.default_rng(0)
    shop = rng.integers(150, size=600)
    X, y = pd.DataFrame({"shop": pd.Categorical(shop)}), rng.random(600) < np.where(shop % 2, 0.9, 0.1)
    forest = gpuclf.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    assert_allclose(forest.predict_proba(X), np.mean([tree.predict_proba(X) for tree in forest.estimators_], axis=0))
    assert 0.75 < forest.oob_score_ < np.mean(y == shop % 2)
