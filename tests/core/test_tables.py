import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpuclf.backend import move, to_host
from gpuclf.core.input.features import Accepts, read_features

NAN = np.nan
WEATHER = pd.DataFrame(
    {
        "sky": ["sun", "rain", None],
        "windy": [True, False, True],
        "grade": pd.Categorical([30, 10, 30], categories=[30, 20, 10]),
        "heat": [1.5, 2.5, 1.5],
    }
)


def read(X, choice="from_dtype", schema=None):
    return read_features(X, Accepts(missing=True, categorical=choice), "Model", schema)


def test_text_boolean_and_category_columns_become_sorted_codes():
    codes, schema = read(WEATHER)
    assert schema.categories == (("rain", "sun"), (False, True), (10, 30), None)
    assert schema.category_counts == (2, 2, 2, 0)
    assert_array_equal(codes, [[1, 1, 1, 1.5], [0, 0, 0, 2.5], [NAN, 1, 1, 1.5]])


@pytest.mark.parametrize("form", [lambda X: X, pd.DataFrame.convert_dtypes, lambda X: X.to_numpy().tolist()])
def test_queries_are_coded_by_value_with_minus_one_for_the_unseen(form):
    queries = pd.DataFrame({"sky": ["snow", "sun"], "windy": [None, False], "grade": [10, 20], "heat": [0, 1]})
    assert_array_equal(read(form(queries), schema=read(WEATHER)[1])[0], [[-1, NAN, 0, 0], [1, 0, -1, 1]])


def test_a_boolean_column_may_come_back_as_zeros_and_ones():
    _, schema = read(WEATHER[["windy"]])
    for queries in (pd.DataFrame({"windy": [1, 0]}), np.array([[1.0], [0.0]]), [[True], [False]]):
        assert read(queries, schema=schema)[0].tolist() == [[1], [0]]


@pytest.mark.parametrize("choice", [["b"], [1], [False, True], np.array([1]), pd.Index(["b"])])
def test_columns_are_chosen_by_name_position_or_mask(choice):
    assert read(pd.DataFrame({"a": [5, 6], "b": [8, 7]}), choice)[1].categories == (None, (7, 8))


@pytest.mark.parametrize(("choice", "cause"), [(["c"], "'c'"), ([2], "names 2"), ([True], "1 flags for 2")])
def test_a_wrong_choice_of_columns_is_named(choice, cause):
    with pytest.raises(ValueError, match=cause):
        read(pd.DataFrame({"a": [5], "b": [8]}), choice)


def test_numeric_categories_are_coded_on_the_device(either):
    codes, schema = read(move(np.array([[7.0, 0.5], [NAN, 1.5], [-2.0, 2.5]]), either), [0])
    assert_array_equal(to_host(codes), [[1, 0.5], [NAN, 1.5], [0, 2.5]])
    assert to_host(read(move(np.array([[3, 1], [7, 1]]), either), schema=schema)[0]).tolist() == [[-1, 1], [1, 1]]


def test_a_column_that_is_all_missing_has_one_empty_category():
    codes, schema = read(np.full((2, 1), NAN), "all")
    assert np.isnan(codes).all()
    assert schema.category_counts == (1,)


def test_numbers_in_place_of_text_categories_are_named():
    with pytest.raises(ValueError, match="text"):
        read(np.zeros((1, 1)), schema=read(WEATHER[["sky"]])[1])


@pytest.mark.parametrize(("fitted", "asked"), [(["1", "2", "3+"], [1, 2]), ([True, False], ["True", None])])
def test_categories_read_as_another_type_are_refused_rather_than_unseen(fitted, asked):
    accepts = Accepts(missing=True, categorical="from_dtype")
    schema = read_features(pd.DataFrame({"rooms": fitted}), accepts, "Model")[1]
    with pytest.raises(ValueError, match=r"'rooms'.*same dtype"):
        read_features(pd.DataFrame({"rooms": asked}), accepts, "Model", schema)
    assert np.isnan(read_features(pd.DataFrame({"rooms": [NAN]}), accepts, "Model", schema)[0]).all()


@pytest.mark.parametrize("column", [pd.cut([1, 2], 2), pd.date_range("2020", periods=2).date])
def test_a_column_of_other_objects_is_named(column):
    with pytest.raises(TypeError, match="column 'when'"):
        read_features(pd.DataFrame({"when": column}), Accepts(), "Model")
