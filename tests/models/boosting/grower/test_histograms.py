import numpy as np
from numpy.testing import assert_array_equal

from gpuclf.models.boosting.grower.bins import lay_out_bins
from gpuclf.models.boosting.grower.records import MISSING_BIN, goes_right
from tests.models.boosting.grower.rounds import grow, naive_splits, random_round, splits_of


def test_a_leaf_holds_the_exact_sums_of_its_rows_even_after_subtractions(way):
    bins, gradient, hessian = random_round(2, rows=400, used=255)
    gradient = gradient * 2**20 + hessian
    hessian = hessian * 2**20 + hessian
    _, added = grow(way, bins, gradient, hessian, 12)
    values = np.unique(added)
    assert len(values) == 12
    assert_array_equal(values, [-gradient[added == value].sum() / hessian[added == value].sum() for value in values])


def test_rows_that_list_few_features_give_the_tree_that_trying_every_split_gives(way):
    bins, gradient, hessian = random_round(3, rows=300, features=18, used=3)
    rng = np.random.default_rng(0)
    bins *= (rng.integers(0, 18, (4, 1, 300)) == np.arange(18)[:, None]).any(axis=0)  # up to four are not in bin 0
    assert lay_out_bins(bins[None].astype(np.uint8), np.full((1, 18), 3)).listed.shape == (1, 300, 5)
    nodes, added = grow(way, bins, gradient, hessian, 6, least_rows=3)
    splits, expected = naive_splits(bins, gradient, hessian, 6, least_rows=3)
    assert splits_of(nodes) == splits
    assert_array_equal(added, expected)


def test_every_bin_goes_the_right_way_at_every_split():
    own, last, missing_left = np.meshgrid(np.arange(256), np.arange(255), [0, 1])
    assert_array_equal(goes_right(own, last, missing_left), np.where(own == MISSING_BIN, missing_left == 0, own > last))
