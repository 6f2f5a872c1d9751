import numpy as np
import pytest

from gpuclf.backend import host
from gpuclf.ops.trees.chunks import WHOLE
from gpuclf.ops.trees.packed import can_pack
from gpuclf.ops.trees.thresholds import best_splits
from tests.contracts.table import assert_same
from tests.ops.trees.levels import Route, assert_best, drawn_features, every_gap, made_up, roots


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("length", [WHOLE, 7, 150])
@pytest.mark.parametrize("limits", [{}, {"min_rows": 60, "min_weight": 130}], ids=str)
def test_the_packed_scan_finds_the_best_split_as_the_general_one_does(classes, length, limits):
    rows = made_up(classes, rows=400, classes=classes, gaps=False, trees=3)
    features = drawn_features(rows)
    packed, general = (
        best_splits(*roots(rows, Route(chunk_length=length, packed=packed), host, **limits), features)
        for packed in (True, False)
    )
    assert_best(packed, rows, features, every_gap, **limits)
    assert_same(packed, general, tolerance=0)


def test_only_totals_that_fit_their_fields_are_packed():
    search, *_ = roots(made_up(0, gaps=False), Route(), host)
    assert can_pack(search, 3, np.array([2**21 - 1]))
    assert not can_pack(search, 3, np.array([5, 2**21]))
    assert not can_pack(search, 4, np.array([5]))
    assert not can_pack(roots(made_up(0), Route(), host)[0], 3, np.array([5]))
