import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclf.backend import host, move, to_host
from gpuclf.models.tree.grower.layouts.presorted import Presorted
from gpuclf.models.tree.grower.records import NO_FEATURE
from gpuclf.models.tree.grower.words import label_of, rank_of, row_of, sample_of
from gpuclf.ops.descent.packed_nodes import MISSING
from gpuclf.ops.random import draw
from tests.models.tree.grower.levels import CASES, each_case, goes_left, made_up, pick, roots, smaller_values, totals


def assert_holds(layout, level, node, rows, mask):
    """A node has just the masked rows, with their labels and weights, in every list; and presorted lists ascend."""
    is_presorted = isinstance(layout, Presorted)
    lists = to_host(layout.lists) if is_presorted else to_host(layout.any_list)[None]
    samples = move(layout.samples, host)
    level = move(level, host)
    tree = level.tree[node]
    assert level.size[node] == mask.sum()
    assert_array_equal(level.totals[node], totals(rows, tree, mask))
    assert level.mixed[node] == (len(set(rows.y[mask])) > 1)
    for feature, entries in enumerate(lists[:, level.start[node] :][:, : mask.sum()] if level.mixed[node] else []):
        number = sample_of(entries)
        row = row_of(samples.tags[number])
        assert sorted(row) == np.flatnonzero(mask).tolist()
        assert_array_equal(label_of(samples.tags[number]), rows.y[row])
        assert_array_equal(samples.weights[number], rows.weights[tree, row])
        if is_presorted:
            ranks = smaller_values(rows.X[:, feature])
            assert_array_equal(rank_of(entries), ranks[row])
            assert_array_equal(rank_of(entries), np.sort(ranks[mask]))


@each_case
def test_every_level_holds_the_rows_that_the_splits_above_it_send_there(case, on):
    rows = made_up(4, rows=70)
    layout, nodes = roots(rows, case, on)
    masks = list(rows.weights > 0)
    ways = set()
    for _ in range(4):
        splits = layout.best_splits(nodes, move(np.tile([0, 1, 2], (nodes.n_nodes, 1)), on))
        found = on.nonzero(splits.feature >= 0)[0]
        nodes = nodes.subset(found)
        splits = layout.best_splits(nodes, move(np.tile([0, 1, 2], (nodes.n_nodes, 1)), on))
        children = layout.partition(nodes, splits, final=False)
        parents = [masks[place] for place in to_host(nodes.place)]
        splits = move(splits, host)
        masks = []
        for mask, feature, threshold, way in zip(parents, *splits[1:4], strict=True):
            left = goes_left(rows.X[:, feature], threshold, way)
            masks += [mask & left, mask & ~left]
            ways |= {way} if np.isnan(rows.X[mask, feature]).any() else set()
        for node, mask in enumerate(masks):
            assert_holds(layout, children.level, node, rows, mask)
        parent, side = np.divmod(np.arange(len(masks)), 2)
        assert_array_equal(to_host(children.level.key), draw(to_host(nodes.key)[parent], side))
        nodes = pick(layout, children.level)
    assert ways == {False, True}


@each_case
def test_a_node_without_a_split_leaves_two_vacant_places(case, on):
    rows = made_up(6, trees=3)
    layout, nodes = roots(rows, case, on)
    splits = layout.best_splits(nodes, on.asarray([[2], [0], [NO_FEATURE]]))
    children = move(layout.partition(nodes, splits, final=False), host)
    assert (children.level.size[4:].tolist(), children.level.mixed[4:].tolist()) == ([0, 0], [False, False])
    splits = move(splits, host)
    left = goes_left(rows.X[:, 0], splits.threshold[1], splits.missing_left[1])
    for child, side in ((2, left), (3, ~left)):
        assert_holds(layout, children.level, child, rows, side & (rows.weights[1] > 0))


@each_case
def test_a_level_without_any_split_leaves_nothing_to_pick(case, on):
    layout, nodes = roots(made_up(6, trees=3), case, on)
    children = layout.partition(nodes, layout.best_splits(nodes, on.full((3, 1), NO_FEATURE)), final=False)
    assert to_host(children.level.size).tolist() == [0] * 6
    assert pick(layout, children.level).n_nodes == 0


@pytest.mark.parametrize("split_trees", [3, 2, 0])
def test_a_multiway_split_has_a_child_for_each_category_present(split_trees, either):
    rows = made_up(5, trees=3)
    layout, nodes = roots(
        rows, CASES["unsorted"], either, multiway=(False, True, True), min_weight=2 * (not split_trees)
    )
    splits = layout.best_splits(nodes, either.zeros((3, 1), dtype=either.int64))
    splits = splits._replace(feature=move(np.where(np.arange(3) < split_trees, 1, NO_FEATURE), either))
    children = move(layout.partition(nodes, splits, final=False), host)
    codes = np.nan_to_num(rows.X[:, 1], nan=MISSING)
    expected = [(tree, code) for tree in range(split_trees) for code in np.unique(codes[rows.weights[tree] > 0])]
    vacant = [(tree, side) for tree in range(split_trees, 3) for side in (0, 1)]
    assert list(zip(*children.branches, strict=True)) == expected + vacant
    assert not children.level.size[len(expected) :].any()
    for child, (tree, code) in enumerate(expected):
        assert_holds(layout, children.level, child, rows, (codes == code) & (rows.weights[tree] > 0))
