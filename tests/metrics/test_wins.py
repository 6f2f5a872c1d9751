import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import mannwhitneyu

from gpuclf.backend import move, override, to_host
from gpuclf.metrics.wins import count_wins


@pytest.mark.parametrize("gpu_shapes", [False, True])
@pytest.mark.parametrize("rows", [1, 2, 90])
def test_wins_are_those_of_all_pairs_with_ties_as_halves(either, rows, gpu_shapes):
    rng = np.random.default_rng(rows)
    positive = rng.random((4, 1, rows)) < np.array([0, 0.2, 0.7, 1])[:, None, None]
    tied = rng.choice([-np.inf, -1.0, -0.0, 0.0, 0.3, 0.1 + 0.2, np.inf], (4, rows))
    scores = np.stack([tied, rng.normal(size=(4, rows)), np.ones((4, rows))], axis=1)
    mine, theirs = scores[..., :, None], scores[..., None, :]
    pairs = positive[..., :, None] & ~positive[..., None, :]
    expected = (pairs * ((mine > theirs) + (mine == theirs) / 2)).sum(axis=(-2, -1))
    with override(gpu_shapes=gpu_shapes):
        assert_array_equal(to_host(count_wins(*move((positive, scores), either))), expected)
        chances = move((positive, np.where(scores == 0, scores, np.abs(scores))), either)
        assert_array_equal(to_host(count_wins(*chances, signed=False)), to_host(count_wins(*chances)))


def test_a_row_of_several_spans_gives_scipys_statistic(either):
    rng = np.random.default_rng(0)
    positive, scores = rng.random(12_000) < 0.8, rng.normal(size=12_000).round(2)
    expected = mannwhitneyu(scores[positive], scores[~positive]).statistic
    assert to_host(count_wins(*move((positive, scores), either))) == expected


@pytest.mark.parametrize("gpu_shapes", [False, True])
def test_a_nan_on_either_side_gives_nan_in_its_own_table_only(either, gpu_shapes):
    scores = np.array([[np.nan, 2, 1, 3], [0, -np.nan, 1, 3], [0, 2, 1, 3]])
    with override(gpu_shapes=gpu_shapes):
        wins = count_wins(*move((np.array([False, True, False, True]), scores), either))
    assert_array_equal(to_host(wins), [np.nan, np.nan, 4])
