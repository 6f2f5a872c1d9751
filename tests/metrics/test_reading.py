"""What all metrics take, refuse and warn of."""

import itertools

import array_api_strict
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import UndefinedMetricWarning

from gpuclf import metrics
from gpuclf.backend import is_array, move, namespace, to_host
from tests.metrics.samples import RATES


def test_every_metric_stays_on_any_array_api_device(strict):
    rng = np.random.default_rng(0)
    y, predicted = rng.integers(0, 3, (2, 40))
    proba, weights, table = rng.dirichlet(np.ones(3), 40).round(3), rng.integers(0, 4, 40), rng.integers(0, 2, (40, 3))
    proba[:, 0] = 1 - proba[:, 1:].sum(axis=1)
    calls = [
        *((name, (y, predicted), {}) for name in ("accuracy_score", "balanced_accuracy_score", "confusion_matrix")),
        *(
            (name, pair, {"average": average})
            for name in (*RATES, "specificity_score")
            for average in (None, "micro", "weighted")
            for pair in ((y, predicted), (table, table[::-1]))
        ),
        ("fbeta_score", (table, table[::-1]), {"beta": 2, "average": "samples", "zero_division": 1}),
        ("classification_report", (y, predicted), {}),
        ("expected_cost", (y, predicted, proba[:3]), {}),
        ("roc_curve", (y == 1, proba[:, 1]), {}),
        ("precision_recall_curve", (y == 1, proba[:, 1]), {"drop_intermediate": True}),
        ("roc_auc_score", (y == 1, proba[:, 1]), {"max_fpr": 0.3}),
        ("roc_auc_score", (y, proba), {"multi_class": "ovo", "average": "weighted"}),
        ("roc_auc_score", (y, proba), {"multi_class": "ovr", "average": None}),
        ("average_precision_score", (table, proba), {"average": "micro"}),
        ("log_loss", (np.eye(3)[y], proba), {}),
        ("brier_score_loss", (y == 1, proba[:, 1]), {}),
        *((name, (y, proba[:, 1]), {}) for name in ("r2_score", "mean_absolute_error", "mean_squared_error")),
    ]
    assert {name for name, _, _ in calls} == set(metrics.__all__)
    for (name, args, options), sample_weight in itertools.product(calls, (None, weights)):
        expected = getattr(metrics, name)(*args, sample_weight=sample_weight, **options)
        with array_api_strict.ArrayAPIStrictFlags(boolean_indexing=False):
            result = getattr(metrics, name)(*move(args, strict), sample_weight=sample_weight, **options)
        for one, other in zip(*(r if isinstance(r, tuple) else (r,) for r in (result, expected)), strict=True):
            assert not is_array(other) or namespace(one) is strict
            assert one == other if isinstance(one, str) else np.allclose(to_host(one), other), name


def test_labels_may_come_in_any_container():
    y, predicted = ["b", "a", "c", "a"], ["b", "c", "c", "a"]
    forms = [tuple, np.array, pd.Series, pd.Categorical, lambda v: pd.Series(v, dtype=object, index=[3, 2, 1, 0])]
    for one, other in itertools.product(forms, repeat=2):
        assert_array_equal(metrics.confusion_matrix(one(y), other(predicted)), [[1, 0, 1], [0, 1, 0], [0, 0, 1]])
    assert metrics.f1_score([True, False, True], pd.Series([1.0, 0.0, 0.0], dtype="Float64")) == 2 / 3
    table = np.array([[1, 0], [1, 1], [0, 1]])
    assert metrics.accuracy_score(sparse.csr_array(table), pd.DataFrame(table[::-1]).convert_dtypes()) == 1 / 3


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("precision_score", ([0, 1], [0, 0])),
        ("recall_score", ([0, 0], [0, 1])),
        ("specificity_score", ([1, 1], [0, 1])),
        ("f1_score", ([0, 0], [0, 0])),
        ("roc_auc_score", ([1, 1], [0.2, 0.4])),
        ("roc_curve", ([1, 1], [0.2, 0.4])),
        ("precision_recall_curve", ([0, 0], [0.2, 0.4])),
        ("average_precision_score", ([0, 0], [0.2, 0.4])),
    ],
)
def test_an_undefined_value_warns(name, args):
    with pytest.warns(UndefinedMetricWarning):
        getattr(metrics, name)(*args)


@pytest.mark.parametrize(
    ("name", "args", "options", "cause"),
    [
        ("accuracy_score", ([0, 1], [0]), {}, "inconsistent"),
        ("accuracy_score", ([], []), {}, "empty"),
        ("accuracy_score", ([0, 1], [0.2, 0.9]), {}, "continuous"),
        ("accuracy_score", ([0, 1], ["0", "1"]), {}, "text and number"),
        ("accuracy_score", ([0, np.nan], [0, 1]), {}, "NaN"),
        ("accuracy_score", ([[0, 1]], [[0.2, 0.8]]), {}, "zeros and ones"),
        ("accuracy_score", ([0, 1], [0, 1]), {"sample_weight": [1, -1]}, "Negative"),
        ("confusion_matrix", ([0, 1], [0, 1]), {"labels": [5]}, "must be in y_true"),
        ("confusion_matrix", ([0, 1], [0, 1]), {"labels": [0, 0]}, "twice"),
        ("f1_score", ([0, 1, 2], [0, 1, 2]), {}, "multiclass"),
        ("f1_score", (["a", "b"], ["a", "b"]), {}, "pos_label"),
        ("f1_score", ([0, 1], [0, 1]), {"average": "mean"}, "average"),
        ("f1_score", ([0, 1], [0, 1]), {"zero_division": 0.5}, "zero_division"),
        ("roc_curve", (["a", "b"], [0.1, 0.2]), {}, "pos_label"),
        ("roc_curve", ([0, 1], [0.1, np.nan]), {}, "NaN"),
        ("roc_auc_score", ([0, 1], np.eye(2)), {}, "one score per row"),
        ("roc_auc_score", ([0, 1, 2], np.eye(3)), {}, "multi_class"),
        ("roc_auc_score", ([0, 1, 2], np.eye(3, 4)), {"multi_class": "ovr"}, "one column for each"),
        ("log_loss", ([0, 1], [0.5, 1.5]), {}, "not probabilities"),
        ("log_loss", ([0, 0], [0.5, 0.5]), {}, "pass labels"),
        ("expected_cost", ([0, 1], [0, 1], np.ones((3, 3))), {}, "a row and a column"),
        ("expected_cost", ([0, 1], [0, 2], np.ones((2, 2))), {"labels": [0, 1]}, "lacks"),
    ],
)
def test_bad_input_is_named(name, args, options, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(metrics, name)(*args, **options)


@pytest.mark.parametrize(
    "call",
    [
        lambda: metrics.accuracy_score([" yes", "no"], ["yes", "no"]),
        lambda: metrics.accuracy_score(np.array(["yes", "no"]), np.array([" yes", "no"])),
        lambda: metrics.f1_score([" yes", "no"], [" yes", "no"], labels=["yes"], average="macro"),
        lambda: metrics.confusion_matrix(["caf\u00e9", "tea"], ["cafe\u0301", "tea"]),
        lambda: metrics.roc_auc_score(["yes", "yes "], [0.2, 0.7]),
    ],
)
def test_one_label_in_two_spellings_is_refused(call):
    with pytest.raises(ValueError, match="spells one label in two ways"):
        call()


def test_labels_that_differ_in_case_are_two_classes():
    assert metrics.accuracy_score(["A", "a"], ["a", "a"]) == 0.5
    assert metrics.accuracy_score(np.array(["A", "a"]), np.array(["a", "a"]), sample_weight=[3, 1]) == 0.25
