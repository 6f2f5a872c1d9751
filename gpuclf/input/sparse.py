"""Sparse matrices: as CSR for the models that work on one, and as dense columns for all others."""

from typing import Any

import numpy as np

from gpuclf.backend import Array, batch_size, host, namespace, slices

# The most that is ever made dense at once. It is the same on every device, so that they all take the same input.
MOST_DENSE_BYTES = 1 << 30


def canonical_csr(matrix: Any, additive: bool = False) -> Any:
    """CSR of float32 or float64, with sorted rows and no repeated entries unless the model is ``additive``."""
    xp = namespace(matrix)
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported in X.")
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    if matrix.format == "coo" and matrix.dtype.kind in "iu":
        matrix = matrix.astype(np.float64)  # tocsr adds duplicates up, which small integers cannot hold
    csr = matrix.tocsr()
    # Text vectorisers leave rows unsorted, and sorting costs more than counting. CuPy would sort in place.
    if not (additive and xp is host) and not csr.has_canonical_format:
        csr = csr.astype(dtype, copy=True) if xp is host else csr.copy()
        csr.sum_duplicates()
    return type(csr)((xp.astype(csr.data, dtype, copy=False), csr.indices, csr.indptr), shape=csr.shape)


def _dense_row_bytes(matrix: Any) -> int:
    return matrix.shape[1] * (4 if matrix.dtype == np.float32 else 8)


def make_dense(matrix: Any, owner: str) -> Array:
    """The matrix as an array on its device. One that would pass `MOST_DENSE_BYTES` is refused before any work."""
    rows, features = matrix.shape
    if (size := rows * _dense_row_bytes(matrix)) > MOST_DENSE_BYTES:
        raise ValueError(
            f"{owner} needs dense columns, and this sparse X of {rows:,} × {features:,} would take "
            f"{size / 2**30:,.2f} GiB, past the limit of {MOST_DENSE_BYTES / 2**30:g} GiB. Keep fewer columns, as "
            "TruncatedSVD does; use a model that works on sparse data, such as LogisticRegression, SVC or a forest; "
            "or pass X.toarray() if there is memory for it."
        )
    xp = namespace(matrix)
    csr = canonical_csr(matrix)
    if xp is host:
        return csr.toarray()
    dense = xp.zeros((rows, features), dtype=csr.dtype)  # CuPy's toarray copies and sorts the matrix again
    dense[entry_rows(csr), csr.indices] = csr.data
    return dense


def entry_rows(csr: Any) -> Array:
    """The row of each stored entry."""
    xp = namespace(csr)
    return xp.searchsorted(csr.indptr, xp.arange(csr.nnz, dtype=csr.indptr.dtype), side="right") - 1


def dense_blocks(matrix: Any) -> list[slice]:
    """Blocks of rows, each few enough to be made dense within the memory budget."""
    row_bytes = max(_dense_row_bytes(matrix), 1)
    return slices(matrix.shape[0], min(batch_size(namespace(matrix), row_bytes), max(MOST_DENSE_BYTES // row_bytes, 1)))
