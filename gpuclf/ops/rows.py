"""Sums and products over the rows of X, which is dense or one CSR matrix.

Sparse products are the sparse library's own, and nothing here makes a sparse matrix dense.
"""

import copy
import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any, TypeVar

from scipy.sparse import csc_array

from gpuclf.backend import Array, Namespace, batch_size, block_size, map_blocks, namespace, slices

R = TypeVar("R")

NARROW = 16  # NumPy is slow along an axis shorter than this
_PART_ROWS = 2048  # rows in one partial product on a GPU
_PARTIAL_SUMS = 32  # running totals; fixed, so that rounding does not depend on the number of threads


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def row_width(X: Array) -> int:
    """How many values one row stores, on average."""
    return -(-X.nnz // X.shape[0]) if is_sparse(X) else X.shape[-1]


def take_rows(X: Array, rows: slice) -> Array:
    """A view of some rows, as queries: ``[D, 1, b, d]`` from ``[D, n, d]``, or CSR from CSR."""
    if not is_sparse(X):
        return X[:, None, rows, :]
    rows = slice(*rows.indices(X.shape[0])[:2])
    if rows.stop - rows.start == X.shape[0]:
        return X
    if not namespace(X).is_numpy:
        return X[rows]
    first = X.indptr[rows.start]
    last = X.indptr[rows.stop]
    indptr = X.indptr[rows.start : rows.stop + 1] - first
    return _view(type(X), (rows.stop - rows.start, X.shape[1]), X.data[first:last], X.indices[first:last], indptr)


def take_columns(X: Array, columns: Array) -> Array:
    """A copy of some ``columns``, in rising order, of a dense ``[..., d]`` or a CSR matrix."""
    xp = namespace(X)
    if not is_sparse(X):
        return xp.take(X, columns, axis=-1)
    places = xp.full(X.shape[1], -1, dtype=X.indices.dtype)
    places[columns] = xp.arange(columns.shape[0], dtype=places.dtype)
    indices = xp.take(places, X.indices)
    (kept,) = xp.nonzero(indices >= 0)
    indptr = xp.astype(xp.searchsorted(kept, X.indptr), X.indptr.dtype)
    return _like(X, (X.shape[0], columns.shape[0]), xp.take(X.data, kept), xp.take(indices, kept), indptr)


def _like(X: Array, shape: tuple[int, int], *parts: Array) -> Array:
    """A matrix of X's kind over these values, indices and row starts."""
    return _view(type(X), shape, *parts) if namespace(X).is_numpy else type(X)(parts, shape=shape)


def _view(kind: type, shape: tuple[int, int], data: Array, indices: Array, indptr: Array) -> Any:
    """A SciPy matrix over these arrays. SciPy's slices, constructors and transposes would copy them."""
    matrix = copy.copy(_blank(kind, shape))
    matrix.data = data
    matrix.indices = indices
    matrix.indptr = indptr
    return matrix


@lru_cache(maxsize=64)
def _blank(kind: type, shape: tuple[int, int]) -> Any:
    """A matrix that lacks its arrays. Making one takes SciPy as long as a small product does."""
    matrix = kind(shape)
    matrix.data = matrix.indices = matrix.indptr = None
    return matrix


def stored(X: Array) -> Array:
    """All of a dense X, or the explicit entries of a sparse one."""
    return X.data if is_sparse(X) else X


def map_values(function: Callable[[Array], Array], X: Array) -> Array:
    """``function(X)`` in ``float64``, for an elementwise function that keeps zeros."""
    xp = namespace(X)
    values = xp.astype(function(stored(X)), xp.float64, copy=False)
    if not is_sparse(X):
        return values
    if values is X.data:
        return X
    return _like(X, X.shape, values, X.indices, X.indptr)


def columns(X: Array) -> Array:
    """``[..., d, q]`` float64 in C order, from dense ``[..., q, d]``."""
    xp = namespace(X)
    return xp.astype(xp.contiguous(X.mT), xp.float64, copy=False)


def lines(X: Array) -> Array:
    """`columns` in whichever order is quicker to pass over: a wide X is not worth transposing."""
    xp = namespace(X)
    return columns(X) if X.shape[-1] < NARROW else xp.astype(X, xp.float64, copy=False).mT


def _stacked(table: Array) -> int:
    """How many matrices lie along the last of the leading axes."""
    return table.shape[-3] if table.ndim > 2 else 1


def inner(left: Array, right: Array) -> Array:
    """``[..., a, b]`` sums of products along the rows of ``[..., a, n]`` and ``[..., b, n]``."""
    xp = namespace(left)
    # CuPy takes many launches to broadcast an operand. So lines that meet the same one are stacked in one matrix.
    if xp.gpu_shapes and _stacked(left) == 1 < _stacked(right):
        return inner(right, left).mT
    if xp.gpu_shapes and _stacked(right) == 1 < _stacked(left):
        *lead, matrices, height, rows = left.shape
        products = inner(xp.reshape(left, (*lead, 1, matrices * height, rows)), right)
        return xp.reshape(products, (*products.shape[:-3], matrices, height, right.shape[-2]))
    parts = (left.shape[-1] - 1) // _PART_ROWS
    if not xp.gpu_shapes or parts < 2 or min(left.shape[-2], right.shape[-2]) > 128:
        return left @ right.mT
    # A product with a small result would keep only one thread block busy.
    whole = parts * _PART_ROWS
    a, b = (xp.moveaxis(xp.reshape(x[..., :whole], (*x.shape[:-1], parts, _PART_ROWS)), -2, -3) for x in (left, right))
    return xp.sum(a @ b.mT, axis=-3) + left[..., whole:] @ right[..., whole:].mT


def sum_rows(values: Array) -> Array:
    """``[..., a]`` sums along the rows of ``[..., a, n]`` float64."""
    xp = namespace(values)
    return inner(values, xp.ones((1, values.shape[-1]), dtype=xp.float64))[..., 0]


def project(table: Array, X: Array, centre: Array | None = None) -> Array:
    """``[D, M, ..., q]``: each ``d``-vector of ``table[D, M, ..., d]`` times each query less ``centre[D, M, d]``."""
    xp = namespace(table)
    *lead, features = table.shape
    flat = xp.reshape(table, (*lead[:2], math.prod(lead[2:]), features))
    if is_sparse(X):
        products = xp.contiguous((X @ xp.reshape(flat, (-1, features)).T).T)
        products = xp.reshape(products, (*flat.shape[:3], X.shape[0]))
        if centre is not None:
            products = products - flat @ centre[..., None]
    else:
        x = lines(X) if centre is None else lines(X) - centre[..., None]
        if x.shape[1] == 1 < flat.shape[1]:  # members that meet the same queries share one product
            products = xp.reshape(flat, (flat.shape[0], 1, -1, features)) @ x
            products = xp.reshape(products, (products.shape[0], *flat.shape[1:3], x.shape[-1]))
        else:
            products = flat @ x
    return xp.reshape(products, (*products.shape[:2], *lead[2:], products.shape[-1]))


def accumulate(shares: Array, X: Array) -> Array:
    """``[D, M, a, d]``: the rows of a block from `take_rows`, summed with each of ``shares[D|1, M|1, a, b]``."""
    xp = namespace(shares)
    if not is_sparse(X):
        return inner(shares, xp.astype(X, xp.float64, copy=False).mT)
    transposed = _view(csc_array, X.shape[::-1], X.data, X.indices, X.indptr) if xp.is_numpy else X.T
    sums = transposed @ xp.reshape(shares, (-1, X.shape[0])).T
    return xp.reshape(sums.T, (*shares.shape[:-1], X.shape[1]))


def add_records(first: Any, second: Any) -> Any:
    """The sum of two arrays, or of two tuples of them."""
    if not isinstance(first, tuple):
        return first + second
    return getattr(first, "_make", tuple)(add_records(a, b) for a, b in zip(first, second, strict=True))


def row_blocks(xp: Namespace, rows: int, row_bytes: float, result_bytes: float) -> list[slice]:
    """A block outweighs its result, or combining would cost more than computing.

    On a GPU the blocks follow free memory, so whoever keeps anything by block must keep the blocks too.
    """
    return slices(rows, max(block_size(xp, row_bytes), int(4 * result_bytes // row_bytes)))


def reduce_blocks(
    xp: Namespace,
    function: Callable[[slice], R],
    blocks: list[slice],
    result_bytes: float,
    combine: Callable[[R, R], R] = add_records,
) -> R:
    """The function's results over the blocks, combined in an order that no thread count changes."""
    if len(blocks) == 1:
        return function(blocks[0])
    lanes = min(_PARTIAL_SUMS, max(2, batch_size(xp, result_bytes))) if xp.is_numpy else 1

    def lane(share: slice) -> R:
        return reduce(combine, map(function, blocks[share]))

    return reduce(combine, map_blocks(xp, lane, len(blocks), -(-len(blocks) // lanes)))


def reduce_rows(
    xp: Namespace,
    function: Callable[[slice], R],
    rows: int,
    *,
    row_bytes: float,
    result_bytes: float,
    combine: Callable[[R, R], R] = add_records,
) -> R:
    """`reduce_blocks` over `row_blocks`."""
    return reduce_blocks(xp, function, row_blocks(xp, rows, row_bytes, result_bytes), result_bytes, combine)
