import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import naive_bayes

from gpuclf import CategoricalNB, GaussianNB, MixedNB
from tests.models.bundled import blobs, close, each_data_set, load


def table():
    """A frame with two numeric and two categorical columns, and those two as codes."""
    X, y = blobs(features=4)
    codes = np.c_[np.digitize(X[:, 2], [-1, 1]), X[:, 3] > 0]
    colour = np.array(["blue", "green", "red"])[codes[:, 0]]
    return pd.DataFrame({"a": X[:, 0], "colour": colour, "b": X[:, 1], "big": X[:, 3] > 0}), codes, y


@each_data_set
@pytest.mark.parametrize("least", [None, 12])
def test_agrees_with_scikit_learn(name, least, put):
    X, y = load(name)
    X = np.floor(X / np.maximum(X.max(axis=0), 1) * 9)
    model = CategoricalNB(min_categories=least).fit(put(X), y)
    oracle = naive_bayes.CategoricalNB(min_categories=least).fit(X, y)
    close(model.predict_proba(put(X)), oracle.predict_proba(X), 1e-10)
    assert model.n_categories_.tolist() == oracle.n_categories_.tolist()
    for attribute in ("category_count_", "feature_log_prob_"):
        for ours, theirs in zip(getattr(model, attribute), getattr(oracle, attribute), strict=True):
            close(ours, theirs)


def test_text_and_boolean_columns_equal_their_codes():
    frame, codes, y = table()
    frame = frame[["colour", "big"]]
    model = CategoricalNB().fit(frame, y)
    close(model.predict_proba(frame), naive_bayes.CategoricalNB().fit(codes, y).predict_proba(codes))
    assert model.categories_ == [["blue", "green", "red"], [False, True]]


def test_an_unseen_or_missing_category_drops_its_factor(put):
    frame, codes, y = table()
    expected = naive_bayes.CategoricalNB().fit(codes[:, 1:], y).predict_proba([[1]] * 2)
    queries = pd.DataFrame({"colour": ["pink", None], "big": True})
    close(CategoricalNB().fit(frame[["colour", "big"]], y).predict_proba(queries), expected)
    model = CategoricalNB().fit(put(codes), y)
    close(model.predict_proba(put([[3, 1], [1e30, 1]])), expected)
    close(model.predict_proba(put([[-1, 1], [np.nan, 1]])), expected)


def test_a_missing_value_is_not_counted(put):
    model = CategoricalNB(alpha=0).fit(put([[0], [1], [1], [np.nan], [0]]), [0, 0, 0, 0, 1])
    close(model.category_count_[0], [[1, 2], [1, 0]])
    close(model.predict_proba(put([[0.0]])), [[4 / 7, 3 / 7]])


def test_a_category_seen_only_in_rows_of_weight_zero_does_not_exist():
    frame, _, y = table()
    frame, kept = frame[["colour", "big"]], (frame["colour"] != "green").to_numpy()
    expected = CategoricalNB().fit(frame[kept], y[kept]).predict_proba(frame)
    close(CategoricalNB().fit(frame, y, kept * 1.0).predict_proba(frame), expected)


@pytest.mark.parametrize(("value", "message"), [(0.5, "fractions"), (1e12, "at most")])
def test_numbers_that_are_not_small_codes_are_refused(value, message):
    with pytest.raises(ValueError, match=message):
        CategoricalNB().fit([[0], [1], [value]], [0, 1, 1])


def test_a_wide_feature_does_not_widen_the_others(put):
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.integers(2, size=(300, 30)), np.append(rng.integers(10_000, size=299), 9999)], np.arange(300) % 2
    model = CategoricalNB().fit(put(X), y)
    close(model.predict_proba(put(X)), naive_bayes.CategoricalNB().fit(X, y).predict_proba(X))
    assert len(pickle.dumps(model)) < 3 * (2 * 10_060 * 8)  # counts and logarithms, for two classes


def test_fractional_codes_are_refused_at_prediction_too(put):
    model = CategoricalNB().fit(put([[0, 0], [1, 1]]), [0, 1])
    with pytest.raises(ValueError, match=r"row 1 of column 0 holds 0\.5"):
        model.predict(put([[1, 1], [0.5, 1]]))


def test_a_later_chunk_may_spell_categories_and_labels_in_another_way():
    model = CategoricalNB().fit([["clay"], ["sand"]], [0, 1]).partial_fit([[" Clay"], ["peat"]], ["0", "1"])
    assert model.categories_ == [["clay", "sand", "peat"]]
    close(model.category_count_[0], [[2, 0, 0], [0, 1, 1]])


def test_mixed_is_the_product_of_gaussian_and_categorical_factors(put):
    frame, codes, y = table()
    numbers = frame[["a", "b"]].to_numpy()
    gaussian, categorical = naive_bayes.GaussianNB().fit(numbers, y), naive_bayes.CategoricalNB(alpha=0.5).fit(codes, y)
    joint = gaussian.predict_joint_log_proba(numbers) + categorical.predict_joint_log_proba(codes)
    joint -= categorical.class_log_prior_
    model = MixedNB(alpha=0.5, var_smoothing=1e-9).fit(frame, y)
    close(model.predict_joint_log_proba(frame), joint)
    close(model.theta_, gaussian.theta_)
    assert model.is_categorical_.tolist() == [False, True, False, True]

    X = put(np.c_[codes * 7.5 - 3, numbers])  # any numbers may name categories
    close(
        MixedNB(categorical_features=[0, 1], alpha=0.5, var_smoothing=1e-9).fit(X, y).predict_joint_log_proba(X), joint
    )


def test_mixed_with_one_kind_of_column_is_that_kind_of_model():
    frame, _, y = table()
    for columns, kind, lacking in [(["a", "b"], GaussianNB, "category_count_"), (["colour"], CategoricalNB, "var_")]:
        model = MixedNB().fit(frame[columns], y)
        close(model.predict_proba(frame[columns]), kind().fit(frame[columns], y).predict_proba(frame[columns]))
        assert not hasattr(model, lacking)


def test_a_row_with_every_value_missing_gets_the_priors():
    frame, _, y = table()
    blank = pd.DataFrame([[None] * 4], columns=frame.columns)
    close(MixedNB(alpha=0).fit(frame, y).predict_proba(blank), [[0.25, 0.25, 0.5]])


def test_later_chunks_may_bring_new_categories():
    frame, _, y = table()
    model = MixedNB()
    for colour in ("red", "blue", "green"):
        rows = (frame["colour"] == colour).to_numpy()
        model.partial_fit(frame[rows], y[rows], classes=[0, 1, 2])
    close(model.predict_proba(frame), MixedNB().fit(frame, y).predict_proba(frame))
    assert model.categories_[0] == ["red", "blue", "green"]
