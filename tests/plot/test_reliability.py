import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.calibration import calibration_curve

from gpuclf import plot
from tests.plot.canvas import bars, new_axes


def test_a_reliability_diagram_has_scikit_learns_bins_and_wilsons_intervals(put):
    rng = np.random.default_rng(0)
    chance = rng.random(500)
    y = (rng.random(500) < chance**2).astype(int)
    share, predicted = calibration_curve(y, chance, n_bins=5, strategy="uniform")
    for proba in (chance, np.column_stack([1 - chance, chance])):
        ax = plot.reliability(put(y), put(proba), bins=5, ax=new_axes())
        assert_allclose(ax.lines[0].get_data(), [predicted, share])
    first = y[chance < 0.2]
    assert_allclose(bars(ax)[0, 0], stats.binomtest(first.sum(), len(first)).proportion_ci(method="wilson"), 1e-5)


def test_columns_follow_the_given_labels_and_mistakes_are_named():
    proba = np.eye(3)[[2, 1]]
    ax = plot.reliability(["a", "b"], {"sure": proba}, labels=["c", "b", "a"], ax=new_axes())
    assert_allclose(ax.lines[0].get_data(), [[0, 1], [0, 1]])
    with pytest.raises(ValueError, match=r"labels=model\.classes_"):
        plot.reliability(["a", "b"], proba, ax=new_axes())
    with pytest.raises(ValueError, match="from 0 to 1"):
        plot.reliability([0, 1], [-2.0, 3.0], ax=new_axes())
