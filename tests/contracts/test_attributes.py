"""A write into a fitted attribute is refused, so it is never lost and never half obeyed."""

import copy
import pickle

import numpy as np
import pytest

import gpuclf
from gpuclf.backend import map_arrays, move, to_host
from tests.contracts.table import BASIC, classifies, each


def fitted_attributes(model):
    """Those that are properties. What a search assigns, such as ``cv_results_``, keeps a write."""
    names = (name for name in dir(type(model)) if name.endswith("_") and not name.startswith("_"))
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


@each(BASIC)
def test_every_fitted_array_and_list_refuses_a_write(case, xp):
    X, y, _ = move(case.data(rows=60), xp)
    arrays = []
    for value in fitted_attributes(case.make().fit(X, y)).values():
        map_arrays(arrays.append, value)
        if isinstance(value, list):
            with pytest.raises(ValueError, match="read-only"):
                value[0] = value[0]
    assert arrays or not classifies(case)
    for array in arrays:
        with pytest.raises(ValueError, match="read-only"):
            array[...] = array


@pytest.fixture
def model(put):
    X, y = gpuclf.flag("poland").sample(200)
    return gpuclf.LogisticRegression().fit(put(X), y)


@pytest.mark.parametrize(
    "write",
    [
        lambda coef: coef.__imul__(2),
        lambda coef: coef.fill(0),
        lambda coef: coef.sort(),
        lambda coef: coef[0].__setitem__(1, 0),
        lambda coef: coef.T.__setitem__(1, 0),
        lambda coef: coef.ravel().__setitem__(1, 0),
    ],
)
def test_a_write_through_a_view_or_a_method_is_refused(model, write):
    with pytest.raises(ValueError, match="read-only"):
        write(model.coef_)


@pytest.mark.parametrize("derive", [lambda coef: coef.copy(), lambda coef: coef * 1, copy.deepcopy])
def test_what_is_made_from_an_attribute_may_be_changed(model, derive):
    own = derive(model.coef_)
    own *= 2
    own[0, 0] = 0
    assert to_host(own).tolist() == [[0, 2 * float(model.coef_[0, 1])]]


def test_the_copies_of_a_list_are_ordinary_lists():
    counts = gpuclf.CategoricalNB().fit([[0], [1]], [0, 1]).category_count_
    assert {type(made) for made in (counts[:], copy.copy(counts), pickle.loads(pickle.dumps(counts)))} == {list}


def test_a_subclass_keeps_its_own_properties_as_they_are():
    class Noting(gpuclf.GaussianNB):
        notes = np.zeros(2)
        notes_ = property(lambda self: self.notes)

    Noting().notes_[0] = 1
    assert Noting.notes.tolist() == [1, 0]
