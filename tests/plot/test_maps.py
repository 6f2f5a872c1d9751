import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

import gpuclf
from gpuclf import plot
from gpuclf.plot.style import look
from tests.plot.canvas import AWKWARD, colours_at, nearest, new_axes, texts

CZECH = gpuclf.flag("czech")


def test_samples_have_their_classes_colours_and_markers(device):
    X, y = CZECH.sample(300)
    ax = plot.samples(*CZECH.sample(300, device=device), CZECH, ax=new_axes())
    for label, points in enumerate(ax.collections):
        assert_array_equal(points.get_offsets(), X[y == label])
        assert matplotlib.colors.same_color(points.get_facecolor()[0], CZECH.colours[label])
    assert len({points.get_paths()[0].vertices.tobytes() for points in ax.collections}) == 3
    assert max(ax.get_facecolor()[:3]) < 0.8, "white points need a darker ground"


def test_samples_of_any_data_keep_their_labels_as_text():
    ax = plot.samples(pd.DataFrame(np.eye(4)), AWKWARD, ax=new_axes())
    assert set(AWKWARD) <= set(texts(ax))


def test_regions_show_the_model_the_bayes_rule_and_the_regret(device):
    model = gpuclf.QuadraticDiscriminantAnalysis().fit(*CZECH.sample(500, device=device))
    panels = plot.regions(model, CZECH, ax=new_axes(3))
    for ax in panels[:2]:
        assert list(nearest(colours_at(ax, [(-0.8, 0), (0.3, -0.6), (0.3, 0.6)]), CZECH.colours)) == [0, 1, 2]
    assert panels[2].images[0].get_array().mean() == pytest.approx(CZECH.excess_risk(model), rel=0.1)


def test_one_axes_gets_the_regions_under_the_bayes_borders():
    poland = gpuclf.flag("poland", extra_features=2)
    ax = plot.regions(KNeighborsClassifier().fit(*poland.sample(100)), poland, ax=new_axes(), resolution=40)
    assert np.abs(ax.collections[0].get_paths()[0].vertices[:, 1]).max() < 0.01
    assert "extra features at 0" in ax.get_title()


def test_a_class_that_is_never_likeliest_and_a_model_with_no_regret_are_drawn():
    canton = gpuclf.flag("canton")
    model = KNeighborsClassifier(100).fit(*canton.sample(100))
    assert not plot.regions(model, canton, ax=new_axes(), resolution=40).collections
    assert "Regret, mean 0.0000" in texts(plot.regret(model, canton, ax=new_axes(), resolution=40))


def test_any_problem_in_the_plane_is_mapped_and_its_regret_is_weighted_by_its_density():
    pair = gpuclf.problem("gaussians", means=[[-2, 0], [2, 0]], covariances=[1, 3], extra_features=1)
    model = gpuclf.LinearDiscriminantAnalysis().fit(*pair.sample(200))
    panels = plot.regions(model, pair, ax=new_axes(3), resolution=40)
    assert list(nearest(colours_at(panels[1], [(-2, 0), (2, 0)]), [look(0).color, look(1).color])) == [0, 1]
    assert float(panels[2].get_title().split()[-1]) == pytest.approx(pair.excess_risk(model), rel=0.15)


def test_a_problem_with_more_features_has_samples_but_no_map():
    waveform = gpuclf.problem("waveform", label_noise=0.1)
    assert plot.samples(*waveform.sample(50), waveform, ax=new_axes()).get_title() == "waveform, label noise 0.1"
    with pytest.raises(ValueError, match=r"waveform cannot be mapped.*it has 21"):
        plot.bayes_rule(waveform, ax=new_axes())


def test_strict_arrays_are_drawn(strict):
    X, y = CZECH.sample(100, device=strict)
    assert sum(len(points.get_offsets()) for points in plot.samples(X, y, CZECH, ax=new_axes()).collections) == 100
    assert plot.regret(gpuclf.GaussianNB().fit(X, y), CZECH, ax=new_axes(), resolution=20).images


def test_pyplot_is_used_only_for_a_missing_axes():
    pyplot.switch_backend("agg")
    settings, figures = dict(matplotlib.rcParams), pyplot.get_fignums()
    plot.bayes_rule(CZECH, ax=new_axes(), resolution=20)
    assert pyplot.get_fignums() == figures
    ax = plot.bayes_rule(CZECH, resolution=20)
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda ax: plot.samples([1, 2], [0, 1], ax=ax), "two or more features"),
        (lambda ax: plot.samples(np.eye(3), [0, 1], ax=ax), "3 rows but y has 2"),
        (lambda ax: plot.samples(np.eye(2), [0, 7], CZECH, ax=ax), "not a class of the flag"),
        (lambda ax: plot.samples(np.eye(99), range(99), ax=ax), "99 classes"),
        (lambda ax: plot.bayes_rule("czech", ax=ax), "must be a Flag"),
        (lambda ax: plot.bayes_rule(CZECH, resolution=10**6, ax=ax), "resolution"),
    ],
)
def test_bad_input_is_named(draw, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        draw(new_axes())
