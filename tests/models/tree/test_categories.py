import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy

import gpuclf
from gpuclf.backend import to_host
from tests.models.tree.samples import golf


def gain_and_ratio(tree):
    children = slice(1, 1 + tree.n_children[0])
    shares = tree.n_node_samples[children] / tree.n_node_samples[0]
    gain = tree.impurity[0] - shares @ tree.impurity[children]
    return gain, gain / entropy(shares, base=2)


@pytest.mark.parametrize(
    ("column", "expected"),
    {
        "Outlook": (0.246750, 0.156428),
        "Temp": (0.029223, 0.018773),
        "Humidity": (0.151836, 0.151836),
        "Windy": (0.048127, 0.048849),
    }.items(),
)
def test_play_golf_has_the_textbook_gains(column, expected):
    X, y = golf()
    tree = gpuclf.DecisionTreeClassifier(criterion="gain_ratio").fit(X[[column]], y).tree_
    assert_allclose(tree.impurity[0], 0.940286, atol=1e-6)
    assert_allclose(gain_and_ratio(tree), expected, atol=1e-6)


@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio", "gini"])
@pytest.mark.parametrize("dtype", [None, "category", object, "string"])
def test_play_golf_gives_the_five_leaf_tree(criterion, dtype):
    X, y = golf()
    model = gpuclf.DecisionTreeClassifier(criterion=criterion).fit(X.astype(dtype) if dtype else X, y)
    assert gpuclf.export_text(model).splitlines() == [
        "|--- Outlook = Overcast",
        "|   |--- class: Yes",
        "|--- Outlook = Rainy",
        "|   |--- Humidity = High",
        "|   |   |--- class: No",
        "|   |--- Humidity = Normal",
        "|   |   |--- class: Yes",
        "|--- Outlook = Sunny",
        "|   |--- Windy = False",
        "|   |   |--- class: Yes",
        "|   |--- Windy = True",
        "|   |   |--- class: No",
    ]
    assert (model.get_n_leaves(), model.get_depth()) == (5, 2)


@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_the_root_takes_the_best_of_mixed_columns(criterion, weighted, seed, put):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(0, 2, 60), rng.integers(0, 7, 60), rng.normal(size=(60, 2))])
    y, weights = rng.integers(0, 4, 60), rng.uniform(0.5, 2, 60) if weighted else np.ones(60)

    def merits(branch):
        table = np.array([np.bincount(y[branch == b], weights[branch == b], 4) for b in np.unique(branch)])
        gain = entropy(table.sum(axis=0)) - table.sum(axis=1) @ entropy(table, axis=1) / table.sum()
        return gain, gain / entropy(table.sum(axis=1))

    best = [merits(X[:, 0]), merits(X[:, 1]), *(max(merits(x > t) for t in np.sort(x)[:-1]) for x in X.T[2:])]
    model = gpuclf.DecisionTreeClassifier(criterion=criterion, max_depth=1, categorical_features=[0, 1])
    chosen = to_host(model.fit(put(X), y, weights).tree_.feature)[0]
    assert chosen == np.argmax([merit[criterion == "gain_ratio"] for merit in best])


def test_an_unseen_category_predicts_as_the_node_it_stops_at():
    X, y = golf()
    model = gpuclf.DecisionTreeClassifier(criterion="entropy").fit(X, y)
    rows = [["Foggy", "Hot", "High", True], ["Rainy", "Hot", "Damp", True], [None, "Hot", "High", True]]
    assert_allclose(model.predict_proba(pd.DataFrame(rows, columns=X.columns))[:, 1], [9 / 14, 2 / 5, 9 / 14])


def test_an_empty_branch_predicts_as_its_parent():
    X = pd.DataFrame({"a": list("xxxxxxyyyyyy"), "b": list("ppppqqpppqrr")})
    model = gpuclf.DecisionTreeClassifier().fit(X, [0, 0, 0, 0, 1, 1, 2, 2, 2, 2, 2, 2])
    assert_allclose(model.predict_proba(pd.DataFrame({"a": ["x"], "b": ["r"]})), [[4 / 6, 2 / 6, 0]])


def test_a_missing_category_gets_its_own_branch():
    X = pd.DataFrame({"colour": ["red", "red", None, None, "blue", "blue"]})
    model = gpuclf.DecisionTreeClassifier().fit(X, [0, 0, 1, 1, 2, 2])
    assert_array_equal(model.predict(X), [0, 0, 1, 1, 2, 2])
    assert "colour is missing" in gpuclf.export_text(model)


def test_every_branch_obeys_min_samples_leaf():
    X, y = golf()
    tree = gpuclf.DecisionTreeClassifier(criterion="entropy", min_samples_leaf=5).fit(X, y).tree_
    assert tree.n_node_samples.tolist() == [14, 7, 7]  # Humidity, since Overcast has only four rows


def test_a_regression_tree_gives_each_categorys_mean():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": rng.integers(0, 500, 3000).astype(str), "y": rng.normal(size=3000)})
    model = gpuclf.DecisionTreeRegressor().fit(table[["shop"]], table["y"])
    assert_allclose(model.predict(table[["shop"]]), table.groupby("shop")["y"].transform("mean"), atol=1e-12)
    assert model.get_depth() == 1


def test_pruning_counts_every_leaf_of_a_multiway_split():
    X, y = golf()
    model = gpuclf.DecisionTreeClassifier(criterion="entropy")
    assert_allclose(model.cost_complexity_pruning_path(X, y).ccp_alphas, [0, 0.940286 / 4], atol=1e-6)
    assert [model.set_params(ccp_alpha=alpha).fit(X, y).get_n_leaves() for alpha in (0.235, 0.236)] == [5, 1]


def test_max_leaf_nodes_is_refused_with_categories():
    with pytest.raises(ValueError, match="two-way splits"):
        gpuclf.DecisionTreeClassifier(max_leaf_nodes=3).fit(*golf())
