import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn.exceptions import NotFittedError

import gpuclf
from gpuclf import plot
from gpuclf.plot.style import tint
from tests.plot.canvas import AWKWARD, lines, nearest, new_axes, texts

NORWAY = gpuclf.flag("norway")
X, y = NORWAY.sample(300)
TREES = {
    "best": lambda **limits: gpuclf.DecisionTreeClassifier(random_state=0, **limits),
    "midpoint": lambda **limits: gpuclf.DecisionTreeClassifier(splitter="midpoint", random_state=0, **limits),
    "scikit-learn": lambda **limits: sklearn.tree.DecisionTreeClassifier(random_state=0, **limits),
}


@pytest.mark.parametrize("kind", TREES)
def test_boxes_tile_the_flag_in_the_colours_that_the_tree_predicts(kind):
    model = TREES[kind](min_samples_split=10).fit(X, y)
    boxes, cuts = plot.partition(model, NORWAY, ax=new_axes()).collections
    corners = np.array([path.vertices[:4] for path in boxes.get_paths()])
    assert np.ptp(corners, axis=1).prod(axis=1).sum() == pytest.approx(4)
    shown = nearest(boxes.get_facecolor()[:, :3], [tint(colour, 0.7) for colour in NORWAY.colours])
    assert_array_equal(shown, model.predict(corners.mean(axis=1)))
    assert len(cuts.get_segments()) == model.get_n_leaves() - 1


@pytest.mark.parametrize(("max_depth", "expected"), [(0, "1 leaf, depth 0"), (2, "4 leaves, depth 2")])
def test_a_partition_can_stop_early_and_show_the_rows(max_depth, expected, put):
    model = TREES["midpoint"]().fit(put(X), put(y))
    assert expected in texts(plot.partition(model, X=put(X), y=put(y), max_depth=max_depth, ax=new_axes()))


@pytest.mark.parametrize("kind", ["best", "midpoint"])
def test_entropy_by_depth_is_that_of_trees_limited_to_each_depth(kind, put):
    curve = plot.entropy_by_depth(TREES[kind]().fit(put(X), put(y)), ax=new_axes()).lines[0].get_ydata()
    expected = [entropy(TREES[kind](max_depth=d).fit(X, y).predict_proba(X), base=2, axis=1).mean() for d in (1, 3, 7)]
    assert_allclose(curve[[0, 1, 3, 7, -1]], [entropy(np.bincount(y), base=2), *expected, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (gpuclf.flag("japan", noise=0, label_noise=0.1), entropy([0.9, 0.1], base=2)),
        (gpuclf.flag("japan", noise=0.3, class_shares=[0.2, 0.8]), None),
        (gpuclf.problem("gaussians", means=np.zeros((2, 3)), class_shares=[0.8, 0.2]), entropy([0.8, 0.2], base=2)),
    ],
)
def test_the_entropy_floor_is_the_log_loss_of_the_posterior(problem, expected):
    points, labels = problem.sample(20_000, seed=1)
    expected = expected or -np.log2(problem.posterior(points)[np.arange(len(labels)), labels]).mean()
    ax = plot.entropy_by_depth({"theirs": TREES["scikit-learn"]().fit(X, y)}, problem, ax=new_axes())
    assert lines(ax)["Bayes rule"].get_ydata()[0] == pytest.approx(expected, abs=0.02)


def test_a_partition_takes_its_limits_from_any_mappable_problem_and_else_from_x():
    plane, space = (gpuclf.problem("twonorm", dimensions=count) for count in (2, 3))
    points, labels = plane.sample(100)
    model = TREES["best"](max_depth=2).fit(points, labels)
    assert plot.partition(model, plane, ax=new_axes()).get_xlim() == plane.box[0]
    assert plot.partition(model, space, X=points, ax=new_axes()).get_xlim() == (points[:, 0].min(), points[:, 0].max())
    with pytest.raises(ValueError, match="mappable"):
        plot.partition(model, space, ax=new_axes())


def categorical_tree(splits="multiway"):
    table = pd.DataFrame({"$cost$": AWKWARD * 2, "size": range(8)})
    return gpuclf.DecisionTreeClassifier(categorical_splits=splits).fit(table, ["$a$", "b", "c", "d"] * 2), table


def test_a_diagram_has_a_branch_for_each_category_and_keeps_names_as_text():
    model, _ = categorical_tree()
    assert {*AWKWARD, "$cost$?", "$a$ 100%", "8 rows"} <= set(texts(plot.tree(model, ax=new_axes())))
    assert_allclose(plot.entropy_by_depth(model, ax=new_axes()).lines[0].get_ydata(), [2, 0])


def test_a_diagram_lists_the_categories_that_fit_and_counts_the_rest():
    table = pd.DataFrame({"state": [f"s{number:02}" for number in range(20)] * 4})
    model = gpuclf.DecisionTreeClassifier().fit(table, table.state.isin(["s03", "s11"]))
    assert {"s03, s11", "s00, s01, s02,", "+ 15 more"} <= set(texts(plot.tree(model, ax=new_axes())))


def test_a_deep_tree_is_drawn_as_far_as_fits_without_overlap(put):
    ax = plot.tree(TREES["best"]().fit(put(X), put(y)), NORWAY, ax=new_axes())
    ax.figure.draw_without_rendering()
    frames = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert all(frame.count_overlaps(frames) == 1 for frame in frames)
    assert any(text.get_text().endswith("…") for text in ax.texts)


def test_a_regression_tree_and_a_lone_leaf_have_diagrams():
    model = gpuclf.DecisionTreeRegressor().fit([[0], [1]], [2.5, 2.5])
    assert texts(plot.tree(model, ax=new_axes())) == ["2.500", "2 rows"]


def test_what_cannot_be_drawn_is_named():
    for splits in ("binary", "multiway"):
        with pytest.raises(ValueError, match="first two features"):
            plot.partition(categorical_tree(splits)[0], X=X, ax=new_axes())
    with pytest.raises(ValueError, match="flag or X"):
        plot.partition(TREES["best"]().fit(X, y), ax=new_axes())
    with pytest.raises(TypeError, match="estimators_"):
        plot.entropy_by_depth(gpuclf.RandomForestClassifier(2).fit(X, y), ax=new_axes())
    with pytest.raises(NotFittedError):
        plot.tree(TREES["best"](), ax=new_axes())
    with pytest.raises(ValueError, match="Lower max_depth"):
        plot.tree(TREES["midpoint"]().fit(X, y), max_depth=50, ax=new_axes())
