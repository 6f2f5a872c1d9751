"""Diagonalising and inverting small covariance matrices, whatever their units and rank."""

import math
from typing import NamedTuple

from gpuclf.backend import Array, batch_size, namespace, slices
from gpuclf.ops.classwise import safe_divide

ROUNDING = 1e-14  # an eigenvalue this far below the largest is rounding error
_SOLVER_BYTES = 8 << 10  # cuSOLVER's workspace for each matrix of a batch, however small the matrix


def eigh(matrices: Array) -> tuple[Array, Array]:
    """``linalg.eigh`` of ``[..., d, d]``, in batches whose workspace stays within the memory budget."""
    xp, (*lead, size, _) = namespace(matrices), matrices.shape
    count = math.prod(lead)
    most = batch_size(xp, _SOLVER_BYTES + 24 * size * size) if xp.wide and count > 1 else count
    if count <= most:
        return xp.linalg.eigh(matrices)
    stack = xp.reshape(matrices, (count, size, size))
    values, vectors = zip(*(xp.linalg.eigh(stack[some, ...]) for some in slices(count, most)), strict=True)
    return xp.reshape(xp.concat(values), (*lead, size)), xp.reshape(xp.concat(vectors), matrices.shape)


class Whitening(NamedTuple):
    basis: Array  # [..., d, d]; basis @ basis.mT inverts the matrix, and a dropped direction is a zero column
    eigenvalues: Array  # [..., d] of the correlation matrix; 0 if dropped
    log_determinant: Array  # [...] which has a meaning at full rank only


def whiten(covariance: Array, cutoff: Array | float = 0.0, noise: Array | None = None) -> Whitening:
    """Whiten finite, positive semi-definite ``[..., d, d]`` matrices.

    Rank is judged on the correlation matrix, so units do not matter. A direction is dropped if its eigenvalue
    is at most ``cutoff``, or if the columns' ``noise[..., d]`` variances account for it.
    """
    xp = namespace(covariance)
    spread = xp.sqrt(xp.linalg.diagonal(covariance))
    scale = safe_divide(xp.ones_like(spread), spread)
    values, vectors = eigh(covariance * scale[..., :, None] * scale[..., None, :])
    floor = xp.maximum(ROUNDING * values[..., -1:], cutoff)
    if noise is not None:
        floor = xp.maximum(floor, ((noise * scale * scale)[..., None, :] @ vectors**2)[..., 0, :])
    kept = values > floor
    roots = xp.sqrt(xp.where(kept, values, 1.0))
    return Whitening(
        basis=scale[..., :, None] * vectors * xp.where(kept, 1 / roots, 0.0)[..., None, :],
        eigenvalues=xp.where(kept, values, 0.0),
        log_determinant=2 * xp.sum(xp.log(roots * xp.where(spread > 0, spread, 1.0)), axis=-1),
    )
