import itertools

import numpy as np
import pytest
from scipy import stats

from gpuclf.sweep.analysis.statistics import Sampling, estimate_differences, estimate_means, holm
from tests.sweep.samples import BAYES, run, study


@pytest.fixture(scope="module")
def risks():
    """``[models, 4000, 10]``: groups of ten from 1,000 replicates on Poland, where risks are most skewed."""
    models = {
        "bayes": BAYES,
        "lda": {"class": "LinearDiscriminantAnalysis"},
        "tree": {"class": "DecisionTreeClassifier", "max_depth": 2},
    }
    rows = run(study(models, replicates=1000, flag="poland", n=200, n_test=500)).to_pandas()
    return rows["excess_risk"].to_numpy().reshape(-1, 3).T[:, np.random.default_rng(0).integers(1000, size=(4000, 10))]


def test_intervals_cover_a_skewed_risk_where_students_do_not(risks):
    truth, estimate = risks.mean(axis=(1, 2))[:, None], estimate_means(risks, 0.95, Sampling())
    reach = stats.t.ppf(0.975, 9) * stats.sem(risks, axis=2)
    assert np.mean(abs(estimate.mean - truth) <= reach, axis=1).min() < 0.9
    assert np.mean((estimate.low <= truth) & (truth <= estimate.high), axis=1).min() >= 0.92
    assert np.median((estimate.high - estimate.low) / (2 * reach), axis=1).max() <= 1.5


def test_false_findings_stay_at_their_level_where_students_do_not(risks):
    differences = np.array([a - b for a, b in itertools.combinations(risks, 2)])
    differences -= differences.mean(axis=(1, 2), keepdims=True)
    _, p_values = estimate_differences(differences, 0.95, Sampling())
    assert np.mean(stats.ttest_1samp(differences, 0, axis=2).pvalue < 0.05, axis=1).max() > 0.08
    assert np.mean(p_values < 0.05, axis=1).max() <= 0.05
    assert np.mean([holm(family).min() < 0.05 for family in p_values.T]) <= 0.05


def test_splits_of_a_table_take_nadeau_and_bengios_correction():
    values = np.random.default_rng(0).normal(0.3, 1, 12)
    law, splits = stats.t(11, values.mean(), stats.sem(values) * (1 + 12 * 0.25) ** 0.5), Sampling(False, 0.25)
    difference, p_value = estimate_differences(values, 0.9, splits)
    for estimate in (estimate_means(values, 0.9, splits), difference):
        assert (estimate.low, estimate.high) == pytest.approx(law.interval(0.9))
    assert p_value == pytest.approx(2 * min(law.cdf(0), law.sf(0)))


def test_holms_correction_on_a_worked_example():
    adjusted = holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005, 0.6]))
    np.testing.assert_allclose(adjusted, [0.04, 0.09, np.nan, 0.09, 0.025, 0.6])


def test_too_few_or_equal_replicates_claim_no_certainty():
    nan = np.nan
    values = np.array([[nan, nan, nan], [1, nan, nan], [1, 1, nan], [1e-17, 1e-17, 1e-17]])
    estimate, p_values = estimate_differences(values, 0.95, Sampling())
    np.testing.assert_allclose(estimate.mean, [nan, 1, 1, 1e-17])
    np.testing.assert_allclose(p_values, [nan, nan, 0.5, 1])
    assert np.isnan(estimate.low[:2]).all()
