import numpy as np
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from gpuclf.backend import to_host
from gpuclf.models.tree.grower.drawing import shuffle_features


def test_every_order_of_features_is_as_likely_and_a_shorter_draw_is_its_start(either):
    keys = either.arange(4800, dtype=either.int64)
    orders = to_host(shuffle_features(keys, 4, 4))
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    assert_array_equal(np.sort(distinct), np.tile(np.arange(4), (24, 1)))
    assert chisquare(counts).pvalue > 0.001
    assert_array_equal(to_host(shuffle_features(keys, 4, 2)), orders[:, :2])


def test_a_few_of_many_features_are_the_start_of_the_whole_order(either):
    keys = either.arange(3000, dtype=either.int64)  # so many that places are drawn twice, and collide in the table
    assert_array_equal(to_host(shuffle_features(keys, 200, 3)), to_host(shuffle_features(keys, 200, 4))[:, :3])
