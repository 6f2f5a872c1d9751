"""Diagonalising and inverting covariance matrices, whatever their units and rank."""

import math
from typing import NamedTuple

from gpuclf.backend import Array, Namespace, batch_size, fused, namespace, slices
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.elementwise import inverse_root, log_or_zero, product
from gpuclf.ops.linalg.jacobi import jacobi_eigh, suits_jacobi

ROUNDING = 1e-14  # an eigenvalue this far below the largest is rounding error
_SOLVER_BYTES = 8 << 10  # cuSOLVER's workspace for each matrix of a batch, however small the matrix
# CuPy gives any stack, even of one matrix, to cuSOLVER's batched Jacobi solver, which is made for small matrices. Only
# a lone 2-D matrix is solved by divide and conquer. That takes a call for each, so it suits a stack that is short.
_LARGEST_BATCHED_SIDE = 32
_SIDE_FOR_EACH_CALL = 4  # a short stack has at most one matrix for this many rows of each


def eigh(matrices: Array) -> tuple[Array, Array]:
    """``linalg.eigh`` of finite ``[..., d, d]``, by the solver that suits their number and size."""
    if suits_jacobi(matrices):
        return jacobi_eigh(matrices)
    xp = namespace(matrices)
    *lead, side, _ = matrices.shape
    count = math.prod(lead)
    if not xp.gpu_shapes or count == 0:
        return xp.linalg.eigh(matrices)
    stack = xp.reshape(matrices, (count, side, side))
    most = min(count, batch_size(xp, _SOLVER_BYTES + 24 * side * side))
    is_short = side > _LARGEST_BATCHED_SIDE and most * _SIDE_FOR_EACH_CALL <= side
    parts = [xp.linalg.eigh(stack[part, ...]) for part in (range(count) if is_short else slices(count, most))]
    values, vectors = parts[0] if len(parts) == 1 else map(xp.concat, zip(*parts, strict=True))
    return xp.reshape(values, (*lead, side)), xp.reshape(vectors, matrices.shape)


def principal_axes(rows: Array) -> tuple[Array, Array]:
    """`eigh` of ``rows.mT @ rows`` for ``rows[..., n, d]`` with n < d, through the small matrix ``rows @ rows.mT``.

    It gives the n largest eigenvalues, and axes ``[..., d, n]``. Where a value is rounding error, both are zero.
    """
    xp = namespace(rows)
    values, vectors = eigh(rows @ rows.mT)
    values = xp.where(values > ROUNDING * values[..., -1:], values, 0.0)
    return values, rows.mT @ safe_divide(vectors, xp.sqrt(values)[..., None, :])


class Whitening(NamedTuple):
    """There are r = d directions, or r = n from `whiten_rows`."""

    basis: Array  # [..., d, r]; basis @ basis.mT inverts the matrix, and a dropped direction is a zero column
    eigenvalues: Array  # [..., r] of the correlation matrix; 0 if dropped
    log_determinant: Array  # [...] which has a meaning at full rank only


def whiten(covariance: Array, cutoff: Array | float = 0.0, noise: Array | None = None) -> Whitening:
    """Whiten finite, positive semi-definite ``[..., d, d]`` matrices.

    Rank is judged on the correlation matrix, so units do not matter. A direction is dropped if its eigenvalue
    is at most ``cutoff``, or if the columns' ``noise[..., d]`` variances account for it.
    """
    scale = inverse_root(namespace(covariance).linalg.diagonal(covariance))
    return _whitening(*eigh(product(covariance, scale[..., :, None], scale[..., None, :])), scale, cutoff, noise)


def whiten_definite(covariance: Array) -> Whitening:
    """`whiten` by Cholesky's method, which is several times quicker, for matrices that are surely far from singular.

    The squared pivots stand in for the eigenvalues.
    """
    xp = namespace(covariance)
    factor = xp.linalg.cholesky(covariance)
    identity = xp.broadcast_to(xp.eye(factor.shape[-1], dtype=xp.float64), factor.shape)
    pivots = xp.linalg.diagonal(factor) ** 2
    return Whitening(xp.linalg.solve(factor, identity).mT, pivots, xp.sum(xp.log(pivots), axis=-1))


def whiten_rows(rows: Array, cutoff: Array | float = 0.0, noise: Array | None = None) -> Whitening:
    """`whiten` of ``rows.mT @ rows`` for ``rows[..., n, d]`` with n < d, with no d × d matrix."""
    scale = inverse_root(namespace(rows).sum(rows * rows, axis=-2))
    return _whitening(*principal_axes(rows * scale[..., None, :]), scale, cutoff, noise)


def _whitening(values: Array, vectors: Array, scale: Array, cutoff: Array | float, noise: Array | None) -> Whitening:
    """From the eigenpairs of the correlation matrix, and the ``scale[..., d]`` that standardises each feature."""
    xp = namespace(values)
    if noise is not None:
        cutoff = xp.maximum(((noise * scale * scale)[..., None, :] @ vectors**2)[..., 0, :], cutoff)
    values = _kept_eigenvalues(values, values[..., -1:], cutoff)
    return Whitening(
        basis=product(scale[..., :, None], vectors, inverse_root(values)[..., None, :]),
        eigenvalues=values,
        log_determinant=xp.sum(log_or_zero(values), axis=-1) - 2 * xp.sum(log_or_zero(scale), axis=-1),
    )


@fused
def _kept_eigenvalues(xp: Namespace, values: Array, largest: Array, cutoff: Array | float) -> Array:
    return xp.where((values > ROUNDING * largest) & (values > cutoff), values, 0.0)
