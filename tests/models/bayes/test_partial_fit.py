import numpy as np
import pytest

from gpuclf import BernoulliNB, CategoricalNB, GaussianNB, MixedNB, MultinomialNB
from gpuclf.backend import to_host
from tests.models.bundled import blobs, close

KINDS = [GaussianNB, BernoulliNB, MultinomialNB, CategoricalNB, lambda: MixedNB(categorical_features=[1])]


def counts():
    X, y = blobs()
    return np.floor(np.abs(X)), np.array(["cat", "ant", "bee"])[y]


@pytest.mark.parametrize("make", KINDS)
def test_chunks_give_the_fit_on_all_rows(make, put):
    X, y = counts()
    X[5, 0] = X[9, 1] = np.nan
    weights, model = 1.0 + np.arange(len(y)) % 3, make()
    # Chunks in this order lack classes and categories, and only some have gaps.
    for rows in np.split(np.lexsort((X[:, 1], y)), [1, 30, 100]):
        model.partial_fit(put(X[rows]), y[rows], classes=["bee", "cat", "ant"], sample_weight=weights[rows])
        close(to_host(model.predict_proba(put(X))).sum(axis=1), 1)
    close(model.predict_proba(put(X)), make().fit(X, y, weights).predict_proba(X))


@pytest.mark.parametrize("make", KINDS)
def test_partial_fit_continues_a_fit_and_fit_starts_afresh(make):
    X, y = counts()
    model = make().fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    close(model.predict_proba(X), make().fit(X, y).predict_proba(X))
    assert model.fit(X[:100], y[:100]).class_count_.sum() == 100


def test_a_refused_chunk_is_named_and_loses_nothing():
    X, y = counts()
    with pytest.raises(ValueError, match="classes must be passed"):
        MultinomialNB().partial_fit(X, y)
    model = MultinomialNB().fit(X, y)
    before = model.predict_proba(X)
    for chunk, message in [
        ((X[:1], ["dog"]), "dog"),
        ((-X, y), "Negative"),
        ((X[:, :2], y), "2 features"),
        ((X, y, ["ant", "bee"]), "not the same"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*chunk)
    close(model.predict_proba(X), before, 0)
