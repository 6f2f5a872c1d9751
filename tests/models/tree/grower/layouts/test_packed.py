from unittest import mock

import numpy as np
import pytest

from gpuclf.backend import host, move, override
from gpuclf.models.tree.grower.chunks import WHOLE
from gpuclf.models.tree.grower.criteria import ENTROPY, GAIN_RATIO, SQUARES
from gpuclf.models.tree.grower.drawing import shuffle_features
from gpuclf.models.tree.grower.layouts.presorted import Presorted
from gpuclf.models.tree.grower.packed.entries import packed_rank
from gpuclf.models.tree.grower.packed.layout import Packed
from gpuclf.models.tree.grower.words import rank_of
from tests.contracts.table import assert_same
from tests.models.tree.grower.levels import (
    Case,
    Rows,
    assert_best,
    drawn_features,
    every_gap,
    is_accepted,
    made_up,
    pick,
    roots,
    search_for,
    splits_of_roots,
    tree_rows,
)


@pytest.mark.parametrize(("classes", "criterion"), [(2, SQUARES), (3, SQUARES), (2, ENTROPY), (3, ENTROPY)])
@pytest.mark.parametrize("length", [WHOLE, 7, 150])
@pytest.mark.parametrize("limits", [{}, {"min_rows": 60, "min_weight": 130}], ids=str)
def test_the_packed_scan_finds_the_best_split_as_the_general_one_does(classes, criterion, length, limits, xp):
    rows = made_up(classes, rows=400, classes=classes, gaps=False, trees=4)
    features = drawn_features(rows)
    features[2] = 2  # which is constant, so that there is no split
    options = {"criterion": criterion, **limits}
    with mock.patch("gpuclf.models.tree.grower.packed.layout._GPU_CHUNK", length):
        packed = splits_of_roots(rows, Case(Packed, length), xp, features, **options)
    assert_best(packed, rows, features, every_gap, **options)
    general = splits_of_roots(rows, Case(Presorted, length), host, features, **options)
    assert_same(move(packed, host), general, tolerance=0)


def test_only_gini_and_entropy_in_integers_without_gaps_are_packed():
    whole = made_up(0, gaps=False)
    assert is_accepted(Packed, whole)
    assert is_accepted(Packed, whole, criterion=ENTROPY)
    assert not is_accepted(Packed, made_up(0))
    assert not is_accepted(Packed, whole, criterion=GAIN_RATIO)
    assert not is_accepted(Packed, whole, in_integers=False)


def test_only_totals_that_fit_their_fields_are_packed():
    data = made_up(0, gaps=False)
    search = search_for(data, host)
    columns = Packed.columns_class.of(data.X[None])
    light = tree_rows(data, host)._replace(weights=np.array([[255, 0]]))
    few = np.array([5])
    assert Packed.accepts(search, columns, light, np.array([2**21 - 1]))
    assert not Packed.accepts(search, columns, light, np.array([5, 2**21]))
    assert not Packed.accepts(search, columns, light._replace(n_labels=4), few)
    assert not Packed.accepts(search, columns, light._replace(weights=light.weights + 1), few)
    assert not Packed.accepts(search._replace(n_rows=2**22 + 1), columns, light, few)


@pytest.mark.parametrize(
    ("classes", "length", "gpu_shapes"), [(2, WHOLE, False), (3, WHOLE, False), (3, 500, False), (3, 32, True)]
)
def test_packed_levels_have_the_general_ones_splits_and_order(classes, length, gpu_shapes):
    """The rows are many and their labels follow a feature, so that most spans of splits are passed over."""
    rng = np.random.default_rng(classes)
    X = rng.normal(size=(3000, 3)).round(2)
    y = np.digitize(X[:, 0] + rng.normal(size=3000), [0, 1][: classes - 1])
    rows = Rows(X, y, rng.choice([0, 1, 2, 255], (2, 3000), p=[0.3, 0.4, 0.299, 0.001]), classes)

    def levels(kind, ranks_of):
        layout, nodes = roots(rows, Case(kind, length), host)
        for _ in range(8):
            splits = layout.best_splits(nodes, shuffle_features(nodes.key, 3, 3))
            nodes = pick(layout, layout.partition(nodes, splits, final=False).level)
            segments = zip(nodes.start, nodes.size, strict=True)
            yield splits, np.hstack([ranks_of(layout)[:, start : start + size] for start, size in segments])

    packed = levels(Packed, lambda layout: packed_rank(layout.samples.lists))
    general = levels(Presorted, lambda layout: rank_of(layout.lists))
    with override(gpu_shapes=gpu_shapes):
        assert_same(list(packed), list(general), tolerance=0)
