"""Tables as file readers give them. Many of these are faults that users have reported against other libraries."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclf

TABLE_MODELS = {
    "tree": lambda: gpuclf.DecisionTreeClassifier(random_state=0),
    "forest": lambda: gpuclf.RandomForestClassifier(5, random_state=0),
    "AdaBoost": lambda: gpuclf.AdaBoostClassifier(n_estimators=4, random_state=0),
    "MixedNB": gpuclf.MixedNB,
    "Gower": lambda: gpuclf.KNeighborsClassifier(3, metric="gower", weights="distance"),
}
each_table_model = pytest.mark.parametrize("make", TABLE_MODELS.values(), ids=TABLE_MODELS)


def csv(frame):
    return io.BytesIO(frame.to_csv(index=False).encode())


def parquet(frame):
    return io.BytesIO(frame.to_parquet())


CONTAINERS = {
    "CSV": lambda frame: pd.read_csv(csv(frame)),
    "CSV as text": lambda frame: pd.read_csv(csv(frame), dtype=str, keep_default_na=False),
    "CSV by Arrow": lambda frame: pyarrow.csv.read_csv(csv(frame)),
    "CSV by polars": lambda frame: pl.read_csv(csv(frame)),
    "Parquet": lambda frame: pd.read_parquet(parquet(frame)),
    "Arrow columns": lambda frame: pd.read_parquet(parquet(frame), dtype_backend="pyarrow"),
    "Arrow": pa.table,
    "nullable": pd.DataFrame.convert_dtypes,
    "object": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
}


def orders(seed, rows=80):
    """A table with every kind of column, gaps in each, and a label that depends on all."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)

    def leaning(count):
        return np.minimum(rng.integers(count, size=rows) + y * rng.integers(count, size=rows) // 2, count - 1)

    frame = pd.DataFrame(
        {
            "weight": (leaning(900) - 300) / 8,
            "items": leaning(6),
            "price": [Decimal(int(cents)).scaleb(-2) for cents in leaning(5000)],
            "town": np.array(["Brno", "Köln", "Oslo", "São Paulo"])[leaning(4)],
            "rooms": np.array(["1", "2", "3+"])[leaning(3)],
            "gift": pd.Series(leaning(3) == 2, dtype=object),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(leaning(300), unit="D"),
            "wait": pd.to_timedelta(leaning(200_000), unit="s"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.08), y


@each_table_model
@pytest.mark.parametrize("seed", range(2))
def test_one_table_gives_the_same_predictions_through_every_container(make, seed):
    (X, y), (queries, _) = orders(seed), orders(seed + 100, rows=30)
    reference = make().fit(X, y)
    expected = reference.predict_proba(queries)
    assert len(np.unique(expected)) > 1
    for name, through in CONTAINERS.items():
        assert_allclose(make().fit(through(X), y).predict_proba(queries), expected, atol=1e-12, err_msg=name)
        # A reader guesses each file's types anew, and guesses differently for a single row.
        for rows in (slice(None), slice(seed, seed + 1)):
            assert_allclose(reference.predict_proba(through(queries[rows])), expected[rows], atol=1e-12, err_msg=name)


@pytest.mark.parametrize("through", CONTAINERS.values(), ids=CONTAINERS)
def test_a_target_is_the_same_through_every_container(through):
    X = np.arange(6.0)[:, None]
    table = through(pd.DataFrame({"price": [Decimal(n) / 4 for n in range(6)], "size": [1, 1, 1, 2, 2, 2]}))
    model = gpuclf.LinearRegression().fit(X, table["price"], sample_weight=table["size"])
    assert_allclose([model.coef_[0], model.score(X, table["price"])], [0.25, 1])
    assert gpuclf.GaussianNB().fit(X, table["size"]).score(X, [1, 1, 1, 2, 2, 2]) == 1


def test_dummy_columns_with_a_limit_on_leaves():
    """Boolean columns are refused where 0 and 1 work: https://github.com/dmlc/xgboost/issues/7157"""
    colour = pd.Series(["red", "green", "blue"] * 5)
    X, y = pd.get_dummies(colour), (colour == "green").to_numpy()
    for model in (gpuclf.DecisionTreeClassifier(max_leaf_nodes=4), gpuclf.RandomForestClassifier(25, max_leaf_nodes=4)):
        assert_array_equal(model.set_params(random_state=0).fit(X, y).predict(X), y)


@each_table_model
def test_decimal_feature_from_parquet(make):
    """Decimal columns as features: https://github.com/NVIDIA/cuml/issues/3580"""

    def prices(cents):
        return CONTAINERS["Arrow columns"](pd.DataFrame({"price": [Decimal(int(c)).scaleb(-2) for c in cents]}))

    cents = np.arange(100, 4100, 100)
    model = make().fit(prices(cents), cents > 2500)
    assert_array_equal(model.predict(prices([150, 1999, 3050, 3999])), [False, False, True, True])


@each_table_model
def test_numbers_held_as_text(make):
    """Numbers stored as strings are not read as numbers: https://github.com/PriorLabs/TabPFN/pull/1201"""
    depth = np.arange(0.25, 10, 0.25)
    model = make().fit(pd.DataFrame({"depth": depth.astype(str)}), depth > 6)
    assert_array_equal(model.predict(pd.DataFrame({"depth": ["0.3", "4.1", "7.7", "9.6"]})), [False, False, True, True])


@each_table_model
def test_identifier_column_left_in_the_table(make):
    """An ID column spoils the model: https://github.com/autogluon/autogluon/issues/370"""
    X = pd.DataFrame({"order": [f"A{n:04}" for n in range(400)], "weight": np.linspace(0, 1, 400)})
    with pytest.raises(ValueError, match=r"'order'.*drop the column"):
        make().fit(X, X.weight > 0.5)


def test_spaces_after_commas_in_one_file_only():
    """Two files spell the same values differently: https://github.com/ludwig-ai/ludwig/pull/1472"""
    train = pd.read_csv(io.StringIO("n,soil,state\n" + "1,clay,wet\n" * 4 + "0,sand,dry\n" * 6))
    test = pd.read_csv(io.StringIO("n,soil,state\n1, clay, wet\n0, sand, dry\n1, clay, wet\n"))
    model = gpuclf.DecisionTreeClassifier(random_state=0).fit(train[["soil"]], train.state)
    assert model.predict(test[["soil"]]).tolist() == ["wet", "dry", "wet"]
    assert model.score(test[["soil"]], test.state) == 1


def test_a_tree_places_a_level_that_no_row_had_by_its_order():
    sizes = pd.CategoricalDtype(["XS", "S", "M", "L", "XL"], ordered=True)
    model = gpuclf.DecisionTreeClassifier().fit(pd.DataFrame({"size": ["S", "M", "L"]}, dtype=sizes), [0, 0, 1])
    assert model.predict(pd.DataFrame({"size": ["XS", "XL"]})).tolist() == [0, 1]


def test_timestamp_column_does_not_blur_the_others():
    rng = np.random.default_rng(2)
    y = rng.integers(2, size=2000)
    X = np.c_[(3 * y + rng.normal(size=2000)) / 100, 1.7e9 + rng.uniform(0, 3e7, 2000)]
    for model in (gpuclf.GaussianNB(), gpuclf.MixedNB()):
        assert model.fit(X, y).score(X, y) > 0.9


def test_large_integer_categories_stay_apart():
    y = np.arange(90) % 3
    X = (y + 2**60)[:, None]
    assert gpuclf.DecisionTreeClassifier(categorical_features=[0]).fit(X, y).score(X, y) == 1
