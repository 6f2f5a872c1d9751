import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuclf
from gpuclf.backend import override
from gpuclf.models.tree.grower.marks import Marks

NOT_FLAGS = [0, 1, 2, 3]


def flags_and_others(rows):
    """Two words of marks. The flags lie on both sides of their common values."""
    rng = np.random.default_rng(0)
    is_set = rng.random((rows, 70)) < 0.2
    X = is_set * rng.choice([1, -2.5], 70)
    X[:, 0] *= rng.normal(size=rows)
    X[:, 1] = np.where(is_set[:, 1], np.nan, 0)
    X[::9, 2] = np.nan
    X[:, 3] = 0
    return X, is_set[:, [0, 1, 2, 5, 6, 63, 64, 69]].sum(axis=1) % 3, rng.integers(0, 3, rows)


def test_a_flag_has_two_values_and_no_gaps():
    X, _, _ = flags_and_others(100)
    for form in (X[None] + 3, sparse.csr_array(X)):
        assert np.flatnonzero(~Marks.of(form).are_flags(70)).tolist() == NOT_FLAGS


def test_features_that_share_a_bit_are_not_flags():
    assert not Marks.of(sparse.csr_array(np.eye(70))).are_flags(70).any()


@pytest.mark.parametrize("params", [{}, {"splitter": "random"}, {"criterion": "gain_ratio"}], ids=str)
def test_flags_give_the_tree_that_array_code_grows(params):
    X, y, weights = flags_and_others(500)  # the root has more samples than a tile
    frame = pd.DataFrame(X - 1).astype({5: "category", 64: "category"})

    def grown(X):
        model = gpuclf.DecisionTreeClassifier(max_features=20, max_depth=7, random_state=0, **params)
        tree = model.fit(X, y, sample_weight=weights).tree_
        return np.nan_to_num([tree.feature, tree.threshold, tree.n_node_samples])

    with override(kernels=False):
        expected = grown(X), grown(frame)
    assert_array_equal(grown(X), expected[0])
    assert_array_equal(grown(sparse.csr_array(X)), expected[0])
    assert_array_equal(grown(frame), expected[1])
