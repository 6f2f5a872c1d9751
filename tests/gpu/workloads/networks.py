"""Networks on sparse rows, in float32, and with several spans and tiles."""

import warnings

from scipy import sparse

import gpuclf
from gpuclf.backend import to_device
from tests.models.bundled import awkward_sparse_rows


def _fit(xp, is_sparse, hidden=5, rows=24, batch_size=16, **params):
    X, y = awkward_sparse_rows(far=False, rows=rows)
    X = to_device(sparse.csr_array(X) if is_sparse else X, xp)
    model = gpuclf.MLPClassifier(hidden, batch_size=batch_size, max_iter=2, standardize=True, random_state=0, **params)
    with warnings.catch_warnings(action="ignore"):  # of few epochs
        return model.fit(X, y).predict_proba(X)


def sparse_rows(xp):
    return _fit(xp, True)


def many_units_and_rows(xp):
    return _fit(xp, False, hidden=(91, 6), rows=37, batch_size=37)


def single_precision(xp):
    return [xp.astype(_fit(xp, is_sparse, precision="float32"), xp.float32) for is_sparse in (False, True)]
