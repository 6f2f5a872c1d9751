"""The step of Newton's method, for many problems at once."""

import math
from typing import NamedTuple

from numpy import sqrt

from gpuclf.backend import Array, helper, kernel, namespace
from gpuclf.ops.linalg.cholesky import solve_definite, solve_if_definite, suits_cholesky
from gpuclf.ops.linalg.jacobi import diagonalise, jacobi_steps, suits_jacobi
from gpuclf.ops.linalg.whitening import ROUNDING, eigh

_SAFELY_CURVED = 1e-10  # an eigenvalue of a scaled Hessian that is surely no rounding error


class NewtonSystems(NamedTuple):
    """Each has s unknowns. The leading axes of all fields are the same."""

    hessian: Array  # [..., s, s]
    gradient: Array  # [..., 1, s]
    damping: Array  # [..., 1, 1] Levenberg's, which is added to each eigenvalue


def newton_step(systems: NewtonSystems) -> Array:
    """``[..., 1, s]``: minus the gradient over the damped Hessian, and 0 along directions with no curvature.

    Unknowns are first scaled so that no diagonal entry is above 1. Otherwise a far outlier's curvature would pass the
    other directions off as rounding error.
    """
    xp = namespace(systems.hessian)
    *lead, size, _ = systems.hessian.shape
    count = math.prod(lead)
    stack = NewtonSystems(*(xp.reshape(field, (count, *field.shape[-2:])) for field in systems))
    if xp.gpu_shapes and suits_jacobi(stack.hessian):  # one launch, and no wait to learn which Hessians are definite
        damped, work = xp.empty((2, count, size, size), dtype=xp.float64)
        step = xp.empty((count, size), dtype=xp.float64)
        _step_of_each[count](stack, damped, work, step, steps=jacobi_steps(size))
    else:
        scale = 1 / xp.sqrt(xp.maximum(xp.linalg.diagonal(stack.hessian), 1.0))
        damped = stack.hessian * scale[:, None, :] * scale[..., None] + stack.damping * xp.eye(size, dtype=xp.float64)
        step = -scale * _solve_damped(damped, stack.gradient[:, 0, :] * scale)
    return xp.reshape(step, systems.gradient.shape)


def _solve_damped(matrices: Array, targets: Array) -> Array:
    """`_solve_where_curved`, by Cholesky's much quicker method for the matrices that have no flat direction."""
    if not suits_cholesky(matrices):
        return _solve_where_curved(matrices, targets)
    solutions, solved = solve_definite(matrices, targets, _SAFELY_CURVED)
    (others,) = namespace(solved).nonzero(~solved)
    if others.shape[0]:
        solutions[others] = _solve_where_curved(matrices[others], targets[others])
    return solutions


def _solve_where_curved(matrices: Array, targets: Array) -> Array:
    """``[T, s]``: the ``targets[T, s]`` over the ``matrices[T, s, s]``, leaving out eigenvalues that are rounding."""
    xp = namespace(matrices)
    values, vectors = eigh(matrices)
    curved = values > ROUNDING * xp.maximum(values[:, -1:], 1.0)
    along = xp.where(curved, (targets[:, None, :] @ vectors)[:, 0, :] / xp.where(curved, values, 1.0), 0.0)
    return (vectors @ along[..., None])[..., 0]


@helper
def _scale_of(systems: NewtonSystems, item: int, unknown: int) -> float:
    return 1 / sqrt(max(systems.hessian[item, unknown, unknown], 1.0))


@helper
def _step_where_curved(systems: NewtonSystems, item: int, damped: Array, vectors: Array, step: Array) -> None:
    """`_solve_where_curved` for one system, along each of its eigenvectors."""
    size = step.shape[1]
    diagonalise(damped, vectors, item)
    largest = 1.0
    for direction in range(size):
        step[item, direction] = 0.0
        largest = max(largest, damped[item, direction, direction])
    for direction in range(size):
        curvature = damped[item, direction, direction]
        if curvature > ROUNDING * largest:
            slope = 0.0
            for row in range(size):
                slope += systems.gradient[item, 0, row] * _scale_of(systems, item, row) * vectors[item, row, direction]
            for row in range(size):
                step[item, row] += slope / curvature * vectors[item, row, direction]


@kernel
def _step_of_each(item: int, /, systems: NewtonSystems, damped: Array, work: Array, step: Array) -> None:
    """One item is one system."""
    size = step.shape[1]
    for row in range(size):
        step[item, row] = systems.gradient[item, 0, row] * _scale_of(systems, item, row)
        for column in range(row + 1):
            scale = _scale_of(systems, item, row) * _scale_of(systems, item, column)
            damped[item, row, column] = systems.hessian[item, row, column] * scale
        damped[item, row, row] += systems.damping[item, 0, 0]
    if not solve_if_definite(damped, item, _SAFELY_CURVED, work, step):
        _step_where_curved(systems, item, damped, work, step)
    for row in range(size):
        step[item, row] *= -_scale_of(systems, item, row)
