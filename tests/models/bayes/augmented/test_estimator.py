import html
import itertools
import math
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics import mutual_info_score

import gpuclf
from gpuclf.backend import move, to_host
from gpuclf.core.batch import Batch, Path, Status

WIDTHS = [2, 4, 3, 2, 3]


def linked(seed, rows=300, gaps=0.0):
    """Features that each depend on the class and on an earlier one, with whole weights."""
    rng = np.random.default_rng(seed)
    y, columns = rng.integers(0, 3, rows), []
    for width in WIDTHS:
        source = columns[rng.integers(len(columns))] if columns else 0
        columns.append(np.where(rng.random(rows) < 0.6, (source + y) % width, rng.integers(0, width, rows)))
    X = np.column_stack(columns).astype(float)
    X[rng.random(X.shape) < gaps] = np.nan
    return X, y, rng.integers(0, 4, rows)


def best_edges(X, y):
    gain = np.zeros((X.shape[1],) * 2)
    for i, j in itertools.combinations(range(X.shape[1]), 2):
        for label in set(y):
            pair = X[(y == label) & ~np.isnan(X[:, [i, j]]).any(axis=1)][:, [i, j]].astype(int)
            gain[i, j] += len(pair) * mutual_info_score(*pair.T)
    return set(map(frozenset, np.argwhere(minimum_spanning_tree(-gain).toarray()).tolist()))


def enumerated(X, y, parents, alpha, queries):
    """P(class | x) from the whole joint table."""

    @cache
    def chance(label, j, value, parent_value):
        given = X[(y == label) & (True if parent_value is None else X[:, parents[j]] == parent_value), j]
        return (np.sum(given == value) + alpha) / (np.sum(~np.isnan(given)) + alpha * WIDTHS[j])

    joint, priors = np.zeros((3, *WIDTHS)), np.bincount(y) / len(y)
    for label, *values in np.ndindex(joint.shape):
        factors = (chance(label, j, values[j], None if p < 0 else values[p]) for j, p in enumerate(parents))
        joint[(label, *values)] = priors[label] * math.prod(factors)
    picks = ([int(v) if v in range(w) else slice(None) for v, w in zip(row, WIDTHS, strict=True)] for row in queries)
    sums = np.array([joint[(slice(None), *pick)].reshape(3, -1).sum(axis=1) for pick in picks])
    return sums / sums.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("seed", "gaps"), [(0, 0), (1, 0.2), (2, 0.4)])
def test_the_tree_and_the_probabilities_are_those_of_brute_force(seed, gaps, either):
    X, y, weights = linked(seed, 300 + 900 * seed, gaps)  # with more rows, features are counted in groups
    model = gpuclf.TreeAugmentedNB(alpha=0.5).fit(move(X, either), y, sample_weight=weights)
    X, y = np.repeat(X, weights, axis=0), np.repeat(y, weights)
    assert set(map(frozenset, model.edges_)) == best_edges(X, y)
    whole, holed = linked(9, 30)[0], linked(9, 30, gaps=0.5)[0]
    holed[0], holed[1, 1], holed[2, 0] = np.nan, 7, -1  # nothing at all, and values that the fit never met
    found = np.vstack([to_host(model.predict_proba(move(queries, either))) for queries in (whole, holed)])
    assert_allclose(found, enumerated(X, y, to_host(model.parents_), 0.5, [*whole, *holed]), atol=1e-12)


def test_the_published_tables_give_the_predictions():
    X, y, _ = linked(3)
    model = gpuclf.TreeAugmentedNB().fit(X * 2, y)
    assert model.categories_ == [list(range(0, 2 * width, 2)) for width in WIDTHS]
    row = X[0].astype(int)
    tables = zip(model.feature_log_prob_, model.parents_, row, strict=True)
    joint = np.exp(model.class_log_prior_ + sum(t[:, row[p] if p >= 0 else 0, value] for t, p, value in tables))
    assert_allclose(model.predict_proba(X[:1] * 2)[0], joint / joint.sum())


def test_xor_is_learned_where_naive_bayes_says_one_half():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5), np.array([0, 1, 1, 0] * 5)
    assert_allclose(gpuclf.CategoricalNB().fit(X, y).predict_proba(X), 0.5)
    assert_allclose(gpuclf.TreeAugmentedNB(alpha=0).fit(X, y).predict_proba(X), np.eye(2)[y], atol=1e-15)


def test_a_column_of_gaps_changes_nothing_and_one_feature_is_naive_bayes():
    X, y, _ = linked(4)
    padded = np.column_stack([np.full(len(y), np.nan), X[:, 1]])
    expected = gpuclf.CategoricalNB().fit(X[:, 1:2], y).predict_proba(X[:, 1:2])
    for table in (padded, X[:, 1:2]):
        model = gpuclf.TreeAugmentedNB().fit(table, y)
        assert (model.edges_, len(model.feature_log_prob_)) == ([], table.shape[1])
        assert_allclose(model.predict_proba(table), expected)


def test_ties_give_one_tree_on_every_device_and_in_any_order_of_the_rows(either):
    rng = np.random.default_rng(0)
    x, y, weights = rng.integers(0, 7, 400), rng.integers(0, 3, 400), rng.random(400)
    X = np.column_stack([rng.permutation(7)[x] for _ in range(6)]).astype(float)  # one feature, renamed
    for order in (np.arange(400), rng.permutation(400)):
        model = gpuclf.TreeAugmentedNB().fit(move(X[order], either), y[order], sample_weight=weights[order])
        assert_array_equal(to_host(model.parents_), [-1, 0, 0, 0, 0, 0])


def test_names_stay_text_in_the_graph():
    names = ['a"];evil[label="', "back\\N\\", "<b>&amp;</b>", "two\nlines", "é"]
    X, y, _ = linked(5)
    model = gpuclf.TreeAugmentedNB().fit(pd.DataFrame(X, columns=names).map("v{:.0f}".format), y)
    dot = model.to_graphviz(class_name='"y"')
    labels = re.findall(r'label="((?:[^"\\]|\\.)*)"', dot)
    shown = [html.unescape(re.sub(r"\\(.)", lambda found: found[1].replace("n", "\n"), label)) for label in labels]
    assert shown == [*names, '"y"']
    assert [(names[int(a)], names[int(b)]) for a, b in re.findall(r"(\d) -> (\d);", dot)] == model.edges_
    assert model.categories_[0] == ["v0", "v1"]
    with pytest.raises(ValueError, match="5 names"):
        model.to_graphviz(["one"])


def test_fractions_fail_only_the_members_that_hold_them():
    X, y, _ = linked(6)
    X[0, 0], weights = 0.5, np.ones((1, 2, len(y)))
    weights[0, 1, 0] = 0
    batch = Batch(X[None], y[None, None], weights, np.zeros((1, 1), dtype=int), np.arange(3))
    assert Path.over([gpuclf.TreeAugmentedNB()]).fit(batch).status.ravel().tolist() == [Status.FAILED, Status.OK]


def test_too_many_categories_are_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"Feature 1 has 1e\+09 categories.*'category' dtype"):
        gpuclf.TreeAugmentedNB().fit([[0, 0], [1, 1e9]], [0, 1])
