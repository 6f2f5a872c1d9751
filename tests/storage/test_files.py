"""Files of every format open, and their models answer as they did."""

import pickle
import pickletools
import zipfile
from pkgutil import resolve_name

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gpuclf
from gpuclf.storage.forms import FORMAT
from tests.storage.cases import CASES, DATA
from tests.storage.comparing import assert_shows
from tests.storage.write_fixtures import FOLDER, IN_OTHER_FILES, read_fixtures
from tests.versions import OLD_SKLEARN

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

FIXTURES = [read_fixtures(number) for number in range(FORMAT + 1)]
MENDED = (0, "bagging one-vs-one")  # its probabilities were wrong


@pytest.fixture
def opened(tmp_path):
    def open_fixture(number, name):
        (tmp_path / "model.pkl").write_bytes(FIXTURES[number][name][0])
        return gpuclf.load_pickle(tmp_path / "model.pkl")

    return open_fixture


@pytest.mark.parametrize(
    ("number", "name"), [(n, name) for n, cases in enumerate(FIXTURES) for name in cases if (n, name) != MENDED]
)
def test_a_stored_object_answers_as_it_did_and_again_in_today_s_format(opened, number, name):
    if OLD_SKLEARN and name == "search" and number < 2:
        pytest.skip("it holds a scorer that a later scikit-learn pickled")
    saved, expected = FIXTURES[number][name]
    if name == "qda":  # its axes had whichever signs LAPACK gave them, and now start with a positive large entry
        axes = expected["rotations_"].mT
        signs = [[np.sign(axis[abs(axis) > 0.6 * abs(axis).max()][0]) for axis in of_class] for of_class in axes]
        expected = expected | {"rotations_": expected["rotations_"] * np.array(signs)[:, None, :]}
    loaded = opened(number, name) if number == 0 else pickle.loads(saved)
    again = pickle.loads(pickle.dumps(loaded))
    for made in (loaded, again):
        assert_shows(CASES[name].observe(made), expected)
    if hasattr(loaded, "get_params"):
        assert clone(loaded).get_params().keys() == loaded.get_params().keys()


def test_the_fixtures_of_the_first_release_hold_all_its_estimators():
    words = {word for saved, _ in FIXTURES[0].values() for _, word, _ in pickletools.genops(saved) if type(word) is str}
    assert "gpuclf.models.features" in words
    assert len({name for name in words & set(gpuclf.__all__) if name[0].isupper()}) == 22


@pytest.mark.parametrize("suffix", ["joblib", "skops"])
@pytest.mark.parametrize("number", range(FORMAT + 1))
def test_files_of_joblib_and_skops_open(number, suffix):
    loaded = gpuclf.load_pickle(str(FOLDER / f"format-{number}.{suffix}"))
    for name in IN_OTHER_FILES:
        assert_shows(CASES[name].observe(loaded[name]), FIXTURES[number][name][1])


def test_a_skops_file_opens_after_its_class_has_moved(tmp_path):
    with zipfile.ZipFile(FOLDER / "format-1.skops") as source, zipfile.ZipFile(tmp_path / "moved", "w") as target:
        assert b"gpuclf.models.bayes.mixed" in source.read("schema.json")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"gpuclf.models.bayes.mixed", b"gpuclf.gone"))
    assert_shows(CASES["mixed"].observe(gpuclf.load_pickle(tmp_path / "moved")["mixed"]), FIXTURES[1]["mixed"][1])


@pytest.mark.parametrize(
    ("released", "today"),
    [
        ("gpuclf.flags.base:Flag", "gpuclf:Flag"),
        ("gpuclf.flags.grid:GridFlag", "gpuclf.flags:GridFlag"),
        ("gpuclf.flags.names:flag_names", "gpuclf.flags:flag_names"),
        ("gpuclf.ops.normal:normal_cdf", "gpuclf.flags:normal_cdf"),
        ("gpuclf.catalogue:problem", "gpuclf:problem"),
        ("gpuclf.models.tan.estimator:TreeAugmentedNB", "gpuclf:TreeAugmentedNB"),
        ("gpuclf.models.tree.export:export_text", "gpuclf:export_text"),
        ("gpuclf.core.base:Classifier", "gpuclf.core.estimator:Classifier"),
    ],
)
def test_a_class_or_a_function_is_found_after_its_module_has_moved(released, today, tmp_path):
    """This is how a pickle names a function, and how cloudpickle names the base of a user's subclass."""
    module, name = released.split(":")
    (tmp_path / "name.pkl").write_bytes(pickle.GLOBAL + f"{module}\n{name}\n".encode() + pickle.STOP)
    assert gpuclf.load_pickle(tmp_path / "name.pkl") is resolve_name(today)


def test_released_trees_refit_with_a_branch_per_category(opened):
    released, (X, y, _) = opened(0, "tree frame"), DATA["frame"]
    assert released.categorical_splits == opened(0, "forest").categorical_splits == "multiway"
    assert clone(released).fit(X[["zone"]], y).tree_.n_children[0] == 3


def test_released_bags_of_an_estimator_without_probabilities_count_its_predictions(opened):
    model, queries = opened(*MENDED), DATA["numbers"].queries
    votes = [np.eye(3)[estimator.predict(queries)] for estimator in model.estimators_]
    assert_array_equal(model.predict_proba(queries), np.mean(votes, axis=0))


@pytest.mark.parametrize("name", ["bagging logistic", "bagging foreign", "one-vs-rest bags"])
def test_released_bags_gain_the_mean_decision_of_their_estimators(opened, name):
    model, queries = opened(0, name), DATA["numbers"].queries
    bags = model.estimators_[0] if name == "one-vs-rest bags" else model
    decisions = [estimator.decision_function(queries) for estimator in bags.estimators_]
    assert_allclose(bags.decision_function(queries), np.mean(decisions, axis=0))


def test_released_neighbours_keep_their_search(opened):
    names = ("neighbours", "neighbours gower", "neighbours regressor")
    assert [opened(0, name)._state.geometry.method for name in names] == ["tree", "auto", "tiles"]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_any_protocol_and_any_container_opens(opened, tmp_path, protocol):
    (tmp_path / "all.pkl").write_bytes(pickle.dumps({"models": [opened(0, "costs")], "note": "kept"}, protocol))
    loaded = gpuclf.load_pickle(tmp_path / "all.pkl")
    assert loaded["note"] == "kept"
    assert_shows(CASES["costs"].observe(loaded["models"][0]), FIXTURES[0]["costs"][1])
