"""Trees over inputs that take every branch of their kernels."""

from itertools import product
from unittest import mock

import numpy as np
from scipy import sparse

import gpuclf
from gpuclf.backend import move
from gpuclf.models.tree.grower.chunks import WHOLE
from gpuclf.models.tree.grower.picking import Picker
from gpuclf.models.tree.grower.records import Level


def _table(rows, features, dtype):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, features)).round(1).astype(dtype)
    y = (X[:, 0] > 0) * 1 + (X[:, 1] + rng.normal(size=rows) > 0.5)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y, rng.integers(0, 4, rows)


def _arrays(model, X):
    tree = model.tree_
    return [tree.feature, tree.threshold, tree.missing_go_to_left, tree.n_node_samples, tree.value, model.apply(X)]


def ties_gaps_and_weights(xp):
    X, y, weights = move(_table(300, 3, np.float32), xp)
    options = [
        {"criterion": "gini", "min_weight_fraction_leaf": 0.02},
        {"criterion": "entropy", "min_samples_leaf": 4, "max_features": 1},
        {"criterion": "gain_ratio", "max_depth": 6},
        {"criterion": "gain_ratio", "max_depth": 3, "class_weight": {0: 0.3, 1: 1.0, 2: 1.7}},
    ]
    return [_arrays(gpuclf.DecisionTreeClassifier(random_state=1, **o).fit(X, y, weights), X) for o in options]


def few_of_many_features(xp):
    X, y, _ = move(_table(200, 30, np.float64), xp)
    return _arrays(gpuclf.DecisionTreeClassifier(max_features=2, max_depth=6, random_state=2).fit(X, y), X)


def random_thresholds_on_few_of_many_features(xp):
    X, y, _ = move(_table(200, 30, np.float64), xp)
    model = gpuclf.DecisionTreeClassifier(splitter="random", max_features=2, max_depth=4, random_state=2)
    return _arrays(model.fit(X, y), X)


def each_way_to_read_a_threshold(xp):
    """By rank and by row, from either dtype. The root is one chunk on a CPU, and several on a GPU."""
    trees = []
    for dtype, splitter, drawn in product([np.float32, np.float64], ["best", "random"], [1, None]):
        X, y, _ = move(_table(70, 11, dtype), xp)
        model = gpuclf.DecisionTreeClassifier(splitter=splitter, max_features=drawn, max_depth=1, random_state=0)
        trees.append(_arrays(model.fit(X, y), X))
    return trees


def packed_trees_of_many_slots(xp):
    """A GPU shares a node's slots among items. Equal columns tie, and the root has more parts than a warp has lanes."""
    X, y, _ = _table(1100, 35, np.float32)
    X, y = move((np.tile(np.nan_to_num(X), 2), y), xp)
    return _arrays(gpuclf.DecisionTreeClassifier(max_depth=2, min_samples_split=20, random_state=0).fit(X, y), X)


def categories_in_sets_and_in_branches(xp):
    X, y, weights = _table(200, 3, np.float32)
    X[:, :2] = np.round(X[:, :2] * [3, 1])
    X, y, weights, queries = move((X, y, weights, 2 * X), xp)
    shared = {"categorical_features": [0, 1], "min_samples_leaf": 4, "max_depth": 3, "random_state": 5}
    models = [gpuclf.DecisionTreeClassifier(categorical_splits=splits, **shared) for splits in ("binary", "multiway")]
    models.append(gpuclf.DecisionTreeClassifier(splitter="random", **shared))
    fits = [model.fit(X, y, weights) for model in models]
    return [[*_arrays(fit, queries), fit.tree_.category_order, fit.apply(xp.astype(X, xp.float64))] for fit in fits]


def packed_trees_in_chunks(xp):
    """Only very long nodes are divided into chunks, so the length is set here. One root is longer than a team."""
    X, y, weights = _table(900, 3, np.float64)
    X, y, weights = move((np.nan_to_num(X), y, weights), xp)
    trees = []
    with (
        mock.patch("gpuclf.models.tree.fit.chunk_length", return_value=140),
        mock.patch("gpuclf.models.tree.grower.packed.layout._GPU_CHUNK", 140),
        mock.patch("gpuclf.models.tree.grower.packed.partition._FEW_SEGMENTS", 2),
        mock.patch.multiple("gpuclf.models.tree.grower.packed.shares", _FEW_NODES=3, _WARPS=3, _MOST_FOR_A_THREAD=70),
    ):
        for table, criterion in product([X, xp.astype(X[:, :2], xp.float32)], ["gini", "entropy"]):
            tree = gpuclf.DecisionTreeClassifier(criterion=criterion, max_depth=4, random_state=4)
            trees += [_arrays(tree.fit(table[:n], y[:n], weights[:n]), table) for n in (900, 60)]
    return trees


def a_level_of_several_spans(xp):
    size = xp.arange(9000, dtype=xp.int64) % 11 + 1
    level = Level(size * 0, size, size, size, xp.stack([size, size], axis=1), mixed=size % 3 > 0)
    return Picker(xp, WHOLE, min_rows=xp.asarray([4], dtype=xp.int32)).pick(level, 0)[:-1]


@mock.patch("gpuclf.models.tree.grower.compressed._CELLS_FOR_A_PLACE", 0)  # as if X were far sparser
def sparse_columns(xp):
    """Some are filtered and some looked up, with negative and missing values, and a team of each size."""
    X, y, weights = _table(2100, 70, np.float64)
    X[:, 3:] *= np.abs(X[:, 3:]) > 1
    X = gpuclf.to_device(sparse.csr_array(X), xp)
    y, weights = move((y, weights), xp)
    options = [
        {"max_features": 1, "max_depth": 8},
        {"max_features": 35, "max_depth": 1, "class_weight": {0: 0.3, 1: 1.0, 2: 1.7}},
        {"max_features": 2, "max_depth": 3, "splitter": "random"},
    ]
    return [_arrays(gpuclf.DecisionTreeClassifier(random_state=8, **o).fit(X, y, weights), X) for o in options]


def features_that_are_looked_up(xp):
    X, y, _ = _table(600, 12, np.float32)
    X, y = move((np.nan_to_num(X), y), xp)
    tree = gpuclf.DecisionTreeClassifier(max_features=2, max_depth=5, random_state=6)
    return [_arrays(tree.fit(table, y), table) for table in (X, xp.astype(X, xp.float64))]


def random_thresholds_on_sparse_columns_with_a_table_of_ranks(xp):
    X, y, _ = _table(120, 6, np.float64)
    X = gpuclf.to_device(sparse.csr_array(X * (np.abs(X) > 0.5)), xp)
    model = gpuclf.DecisionTreeClassifier(splitter="random", max_depth=3, random_state=0)
    return _arrays(model.fit(X, move(y, xp)), X)


def a_root_of_more_chunks_than_a_group(xp):
    X, y, _ = move(_table(4200, 2, np.float64), xp)
    return _arrays(gpuclf.DecisionTreeClassifier(max_depth=1, random_state=7).fit(X, y), X[:10])


def a_stump_on_more_rows_than_a_span(xp):
    X, y, _ = move(_table(1500, 2, np.float32), xp)
    forest = gpuclf.RandomForestClassifier(2, max_depth=2, random_state=3).fit(X, y)
    return forest.predict_proba(X)


def one_hot_columns(xp):
    """They are flags, which are split by the rows' marks."""
    X, y, weights = _table(300, 3, np.float64)
    X, y, weights = move((np.hstack([X, -np.eye(9)[(y + np.arange(300) % 7)]]), y, weights), xp)
    trees = [gpuclf.DecisionTreeClassifier(splitter=way, max_depth=4, random_state=0) for way in ("best", "random")]
    return [_arrays(tree.fit(X, y, weights), X) for tree in trees]
