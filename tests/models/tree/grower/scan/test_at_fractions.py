import numpy as np
import pytest

from gpuclf.backend import move
from gpuclf.models.tree.grower.criteria import GAIN_RATIO, SQUARES
from gpuclf.models.tree.grower.layouts.columnwise import Plain
from gpuclf.ops.random import Offset, uniform
from tests.models.tree.grower.levels import CASES, Case, assert_best, counted, drawn_features, made_up, roots


@pytest.mark.parametrize(
    "case",
    [CASES["portable"], CASES["unsorted"], CASES["compressed"], Case(Plain)],
    ids=["portable", "unsorted", "compressed", "plain"],
)
@pytest.mark.parametrize(
    "options", [{}, {"criterion": GAIN_RATIO, "min_rows": 5}, {"in_integers": False, "min_weight": 9}]
)
@pytest.mark.parametrize("gaps", [False, True])
def test_the_split_is_the_best_of_one_threshold_for_each_feature(case, options, gaps, on):
    rows = made_up(3, gaps=gaps, trees=9)
    options = {"criterion": SQUARES, **options}
    features = drawn_features(rows)
    fractions = uniform(np.arange(len(features))[:, None], Offset.NODE_THRESHOLDS.value + features)

    def one_point(tree, slot, values):
        return [values[0] + fractions[tree, slot] * np.ptp(values) if len(values) > 1 else np.inf]

    layout, nodes = roots(rows, case, on, **options)
    splits = layout.random_splits(nodes, move(features, on))
    assert_best(counted(layout, nodes, splits), rows, features, one_point, **options)
