from unittest import mock

import numpy as np
import pytest

import gpuclf
from gpuclf.backend import override
from gpuclf.models.tree.grower import loop

NARROW = {"max_features": None}
WIDE = {"max_features": 1}
ON_A_GPU = {"gpu_shapes": True}


@pytest.mark.parametrize(
    ("params", "settings", "expected"),
    [
        (NARROW, {}, "Packed"),
        (NARROW | {"criterion": "entropy"}, {}, "Packed"),
        (NARROW | {"criterion": "gain_ratio"}, {}, "Presorted"),
        (NARROW | {"splitter": "random"}, {}, "Plain"),
        (NARROW | {"splitter": "midpoint"}, {}, "Unsorted"),
        (NARROW | {"categorical_features": [0], "categorical_splits": "multiway"}, {}, "Unsorted"),
        (NARROW, ON_A_GPU, "Packed"),
        (NARROW, {"kernels": False}, "Unsorted"),
        (WIDE, {}, "Compressed"),
        (WIDE, ON_A_GPU, "Compressed"),
        (NARROW | {"categorical_features": [0]}, {}, "Compressed"),
    ],
    ids=str,
)
def test_a_fit_takes_the_quickest_layout_that_can_hold_it(params, settings, expected):
    """Every layout gives the same tree, so no other test would notice that a shortcut is no longer taken."""
    X = np.random.default_rng(0).integers(0, 4, (20, 12)).astype(float)
    with override(**settings), mock.patch.object(loop, "_find_splits", wraps=loop._find_splits) as find_splits:
        gpuclf.DecisionTreeClassifier(max_depth=1, **params).fit(X, np.arange(20) % 2)
    assert type(find_splits.call_args.args[1]).__name__ == expected


def test_one_hot_columns_are_compressed():
    X = np.eye(12)[np.arange(60) % 12]
    with mock.patch.object(loop, "_find_splits", wraps=loop._find_splits) as find_splits:
        gpuclf.DecisionTreeClassifier(max_depth=1).fit(X, np.arange(60) % 2)
    assert type(find_splits.call_args.args[1]).__name__ == "Compressed"
