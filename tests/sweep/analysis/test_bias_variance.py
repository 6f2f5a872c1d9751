import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpuclf import plot
from tests.plot.canvas import new_axes
from tests.sweep.samples import KNN, TREE, customers, run, scripted, study_of, table_of

MODELS = {
    "knn": KNN,
    "full tree": {**TREE, "max_depth": "none"},
    "majority": {**KNN, "n_neighbors": 100},
    "broken": scripted("fail"),
}


@pytest.fixture(scope="module")
def results():
    return run(study_of(MODELS, replicates=15, flag="czech", problem="twonorm", n=100, noise=0.2, n_test=2000))


def test_the_parts_are_james_at_each_point(results, device):
    (fits,) = results.subset(flag="czech").bias_variance_fits("knn", device)
    X, _ = fits.problem.sample(50)
    rows = results.to_pandas().query("model == 'knn' and flag == 'czech'")
    predicted = np.array([results.refit(row).model.predict(X) for row in rows.itertuples()])
    parts, bias = fits.decompose(X), fits.problem.regret(X, stats.mode(predicted).mode)
    assert_allclose(parts.bias, bias)
    assert_allclose(
        parts.variance, np.mean([fits.problem.regret(X, each) for each in predicted], axis=0) - bias, atol=1e-12
    )


def test_the_parts_add_up_to_the_excess_risk_and_tell_a_rigid_model_from_a_full_tree(results):
    full, rigid = (results.bias_variance(model) for model in ("full tree", "majority"))
    risks = results.summary().query("model == 'full tree'")["mean"]
    assert_allclose(full["bias"] + full["variance"], risks, atol=0.01)
    assert full["bayes_error"][1] == pytest.approx(0.02275, abs=1e-5)
    assert full["bias"][0] < full["variance"][0] and rigid["bias"][0] > rigid["variance"][0]
    assert results.bias_variance("broken")["replicates"].tolist() == [0, 0]


def test_the_map_shows_the_same_parts(results):
    panels = plot.bias_variance(results, "full tree", flag="czech", resolution=60, ax=new_axes(3))
    expected = results.bias_variance("full tree").iloc[0][["bias", "variance"]].to_numpy(float)
    assert_allclose([panel.images[0].get_array().mean() for panel in panels[1:]], expected, atol=0.015)
    for cell, message in [({}, "as in problem='czech'"), ({"problem": "twonorm"}, "cannot be mapped")]:
        with pytest.raises(ValueError, match=message):
            plot.bias_variance(results, "majority", ax=new_axes(3), **cell)


def test_a_table_has_none():
    with pytest.raises(ValueError, match="which a table lacks"):
        run(study_of({"tree": TREE}, table=table_of(customers()))).bias_variance("tree")
