"""Small levels for the tests of each stage, and brute-force answers that work on the rows themselves."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import xlogy

from gpuclf.backend import host, move, namespace
from gpuclf.models.tree.grower.chunks import WHOLE
from gpuclf.models.tree.grower.criteria import GAIN_RATIO, SQUARES, TABLE_UNIT, entropy_table
from gpuclf.models.tree.grower.layouts.columnwise import Compressed
from gpuclf.models.tree.grower.layouts.presorted import Presorted
from gpuclf.models.tree.grower.layouts.unsorted import Unsorted
from gpuclf.models.tree.grower.picking import Picker
from gpuclf.models.tree.grower.records import NO_FEATURE, SplitSearch
from gpuclf.models.tree.grower.roots import TreeRows
from gpuclf.models.tree.grower.words import MISSING_RANK


class Case(NamedTuple):
    """One of the ways to hold and scan samples."""

    layout: type
    chunk_length: int = WHOLE
    portable: bool = False


CASES = {
    "portable": Case(Unsorted, portable=True),
    "presorted": Case(Presorted),
    "presorted-chunks": Case(Presorted, chunk_length=7),
    "unsorted": Case(Unsorted),
    "unsorted-chunks": Case(Unsorted, chunk_length=7),
    "compressed": Case(Compressed),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


class Rows(NamedTuple):
    """One data set, and the weights ``[T, n]`` of its trees."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    classes: int


def made_up(seed, *, rows=40, classes=3, gaps=True, trees=5):
    """Many tied values, one constant feature and some absent rows. The last tree has two rows."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=rows).round(2), rng.integers(0, 4, rows), np.ones(rows)])
    X[rng.random(X.shape) < 0.2 * gaps] = np.nan
    weights = rng.integers(0, 4, (trees, rows))
    weights[-1] = np.arange(rows) < 2
    return Rows(X, rng.integers(0, classes, rows), weights, classes)


def search_for(
    rows,
    xp,
    *,
    criterion=SQUARES,
    in_integers=True,
    min_rows=1,
    min_weight=0,
    multiway=(False,) * 3,
    chunk_length=WHOLE,
):
    trees = len(rows.weights)
    return SplitSearch(
        *move([np.full(trees, value) for value in (0, min_rows, min_weight, in_integers)], xp),
        criterion=criterion,
        table=entropy_table(xp, int(rows.weights.sum(axis=1).max())),
        regression=False,
        multiway=xp.asarray(multiway),
        has_multiway=any(multiway),
        n_rows=len(rows.y),
        chunk_length=chunk_length,
    )


def tree_rows(rows, xp):
    trees = len(rows.weights)
    member = np.zeros(trees, dtype=np.int64)
    return move(TreeRows(rows.y[None], member, rows.weights.copy(), np.arange(trees), rows.classes), xp)


def is_accepted(kind, rows, **options):
    columns = kind.columns_class.of(rows.X[None])
    return kind.accepts(search_for(rows, host, **options), columns, tree_rows(rows, host), rows.weights.sum(axis=1))


def pick(layout, level):
    """The level's mixed nodes."""
    return Picker(namespace(level.size), layout.search.chunk_length).pick(level, 0)


def roots(rows, case, xp, **options):
    """The layout of the trees, and all their roots, mixed or not."""
    search = search_for(rows, xp, chunk_length=case.chunk_length, **options)
    columns = case.layout.columns_class.of(move(rows.X[None], xp))
    layout, level = case.layout.roots(search, columns, tree_rows(rows, xp))
    return layout, pick(layout, level._replace(mixed=xp.ones_like(level.mixed)))


def splits_of_roots(rows, case, xp, features, **options):
    layout, nodes = roots(rows, case, xp, **options)
    return counted(layout, nodes, layout.best_splits(nodes, move(np.asarray(features), xp)))


def counted(layout, nodes, splits):
    """The splits with their left totals, which some layouts count only as they partition."""
    return splits._replace(left_totals=layout.partition(nodes, splits, final=True).level.totals[::2, :])


def smaller_values(column):
    return np.where(np.isnan(column), MISSING_RANK, (column[:, None] > column).sum(axis=1))


def drawn_features(rows):
    """``[T, 3]`` in varying orders. The second tree may scan only one."""
    features = np.array([np.roll([0, 1, 2], tree) for tree in range(len(rows.weights))])
    features[1, :2] = NO_FEATURE
    return features


def goes_left(values, threshold, missing_left):
    return np.where(np.isnan(values), missing_left, values <= threshold)


def totals(rows, tree, mask):
    by_class = np.bincount(rows.y, rows.weights[tree] * mask, rows.classes)
    return np.append(by_class, by_class.sum())


def impurity(weights, criterion):
    """The textbook's Gini impurity or entropy, times the total weight."""
    shares = weights / weights.sum()
    return weights.sum() * (1 - shares @ shares if criterion == SQUARES else -xlogy(shares, shares).sum() / np.log(2))


def judge(rows, tree, left, criterion, min_rows, min_weight):
    """The gain of a division of the rows, and what features are compared by. Both are -inf if it is not allowed."""
    present = rows.weights[tree] > 0
    whole, *sides = (totals(rows, tree, mask)[:-1] for mask in (present, left, ~left))
    weights = np.array([side.sum() for side in sides])
    if min((left & present).sum(), (~left & present).sum()) < min_rows or weights.min() < min_weight:
        return -np.inf, -np.inf
    gain = impurity(whole, criterion) - sum(impurity(side, criterion) for side in sides)
    return gain, gain / impurity(weights, criterion) if criterion == GAIN_RATIO else gain


def assert_best(splits, rows, features, candidates, *, criterion=SQUARES, in_integers=True, min_rows=1, min_weight=0):
    """Each split is a best one among ``candidates(tree, slot, values)``, and is described truly."""
    splits = move(splits, host)
    limits = (criterion, min_rows, min_weight)
    for tree, drawn in enumerate(features):
        present = rows.weights[tree] > 0
        offers = [-np.inf]
        allowed = {}
        for slot, feature in enumerate(drawn):
            if feature != NO_FEATURE:
                column = rows.X[:, feature]
                allowed[feature] = candidates(tree, slot, np.unique(column[present & ~np.isnan(column)]))
                sides = [goes_left(column, at, way) for way in (False, True) for at in allowed[feature]]
                judged = [judge(rows, tree, left, *limits) for left in sides]
                offers.append(max(judged, key=lambda both: round(both[0], 6))[1])
        if max(offers) == -np.inf:
            assert (splits.feature[tree], splits.gain[tree]) == (NO_FEATURE, -np.inf)
            continue
        column = rows.X[:, splits.feature[tree]]
        left = goes_left(column, splits.threshold[tree], splits.missing_left[tree]) & present
        unit = TABLE_UNIT if in_integers and criterion not in (SQUARES, GAIN_RATIO) else 1
        assert np.isclose(allowed[splits.feature[tree]], splits.threshold[tree], rtol=1e-12).any()
        assert judge(rows, tree, left, *limits)[1] == pytest.approx(max(offers), abs=1e-6)
        assert splits.gain[tree] / unit == pytest.approx(max(offers), abs=1e-6)
        assert splits.left_size[tree] == left.sum()
        assert_array_equal(splits.left_totals[tree], totals(rows, tree, left))
        if not np.isnan(column[present]).any():
            assert splits.missing_left[tree] == (2 * left.sum() > present.sum())


def every_gap(tree, slot, values):
    return [*(values[:-1] + values[1:]) / 2, np.inf]
