"""Scoring queries a block of rows at a time, so that memory does not grow with their number."""

from collections.abc import Callable
from typing import Any, TypeVar

from gpuclf.backend import Array, is_array, map_blocks, namespace
from gpuclf.core.batch import Fitted
from gpuclf.ops.rows import is_sparse, take_rows

T = TypeVar("T")


def as_queries(X: Any) -> Any:
    """``[D, 1, n, d]`` from a batch's ``X[D, n, d]`` or a user's ``X[n, d]``. What is not an array stays as it is."""
    if not is_array(X):
        return X
    return X[None, None, ...] if X.ndim == 2 else X[:, None, ...]


def score_in_blocks(fitted: Fitted, queries: Any, n_classes: int, answer: Callable[[Array, slice], T]) -> list[T]:
    """``answer(block, rows)`` for each block of ``queries[D, M|1, q, d]``, in order, where ``rows`` is its place.

    The fit says how large a block may be. On a CPU the blocks run on several threads.
    """
    count = queries.shape[-2]
    features = queries.nnz // count if is_sparse(queries) else queries.shape[-1]

    def answer_block(rows: slice) -> T:
        if is_sparse(queries):
            return answer(take_rows(queries, rows), rows)
        return answer(queries[..., rows, :] if is_array(queries) else queries[rows], rows)

    return map_blocks(namespace(fitted.status), answer_block, count, fitted.block_rows(features + n_classes))
