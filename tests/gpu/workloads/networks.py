"""Networks on sparse rows, and in float32."""

import warnings

from scipy import sparse

import gpuclf
from gpuclf.backend import to_device
from tests.models.bundled import awkward_sparse_rows


def _fit(xp, is_sparse, **params):
    X, y = awkward_sparse_rows(far=False, rows=24)
    rows = to_device(sparse.csr_array(X) if is_sparse else X, xp)
    model = gpuclf.MLPClassifier(5, batch_size=16, max_iter=2, standardize=True, random_state=0, **params)
    with warnings.catch_warnings(action="ignore"):  # of few epochs
        return model.fit(rows, y).predict_proba(rows)


def sparse_rows(xp):
    return _fit(xp, True)


def single_precision(xp):
    return [xp.astype(_fit(xp, is_sparse, precision="float32"), xp.float32) for is_sparse in (False, True)]
