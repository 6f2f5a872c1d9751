"""Solving small symmetric systems by Cholesky's method, one system to a team.

A library's routine fails the whole batch for one matrix that is not definite. This one says which those are, and
leaves them to the caller, whose general method is also the portable version.
"""

from numpy import sqrt

from gpuclf.backend import Array, helper, kernel, namespace
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_sync

_LARGEST_SIDE = 64  # past this, the kernel is slow beside a library


def suits_cholesky(matrices: Array) -> bool:
    """Whether float64 ``[..., s, s]`` matrices should go to the kernel."""
    return namespace(matrices).compiled and matrices.shape[-1] <= _LARGEST_SIDE


@helper
def _factorise(matrices: Array, system: int, shift: float, factors: Array) -> bool:
    """Find the lower triangle L for which L Lᵀ = matrix − shift I, and say whether there is one.

    It goes a column at a time, and the lanes share the column's rows.
    """
    side = matrices.shape[1]
    definite = True
    for column in range(side):
        for row in range(column + lane(), side, lanes()):
            rest = matrices[system, row, column]
            for earlier in range(column):
                rest -= factors[system, row, earlier] * factors[system, column, earlier]
            factors[system, row, column] = rest
        team_sync()
        pivot = factors[system, column, column] - shift
        team_sync()
        definite = pivot > 0
        if not definite:
            break
        root = sqrt(pivot)
        for row in range(column + lane(), side, lanes()):
            factors[system, row, column] = root if row == column else factors[system, row, column] / root
        team_sync()
    return definite


@helper
def _solve_for(unknown: int, factors: Array, system: int, vectors: Array) -> float:
    """An unknown of a triangular system, once the terms of all the others have been subtracted."""
    team_sync()
    value = vectors[system, unknown] / factors[system, unknown, unknown]
    team_sync()
    if lane() == 0:
        vectors[system, unknown] = value
    return value


@helper
def _substitute(factors: Array, system: int, vectors: Array) -> None:
    """Replace a vector b by the x for which L Lᵀ x = b: forwards through L, and then backwards through Lᵀ."""
    side = factors.shape[1]
    for column in range(side):
        value = _solve_for(column, factors, system, vectors)
        for row in range(column + 1 + lane(), side, lanes()):
            vectors[system, row] -= factors[system, row, column] * value
    for row in range(side - 1, -1, -1):
        value = _solve_for(row, factors, system, vectors)
        for column in range(lane(), row, lanes()):
            vectors[system, column] -= factors[system, row, column] * value


@helper
def solve_if_definite(matrices: Array, system: int, least: float, factors: Array, vectors: Array) -> bool:
    """Replace a vector by the solution, if the matrix's eigenvalues are all above ``least``, and say whether they are.

    They are if and only if ``matrix − least I`` is definite.
    """
    definite = _factorise(matrices, system, least, factors)
    if definite:
        _factorise(matrices, system, 0.0, factors)
        _substitute(factors, system, vectors)
    return definite


@kernel
def _solve_each(system: int, /, matrices: Array, least: float, factors: Array, vectors: Array, solved: Array) -> None:
    definite = solve_if_definite(matrices, system, least, factors, vectors)
    if lane() == 0:
        solved[system] = definite


def solve_definite(matrices: Array, targets: Array, least: float) -> tuple[Array, Array]:
    """``[T, s]`` solutions of ``matrices[T, s, s] @ x = targets[T, s]``, and ``[T]``, which of them hold.

    They hold for the matrices whose eigenvalues are all above ``least``. The matrices must suit the kernel.
    """
    xp = namespace(matrices)
    count, side = targets.shape
    factors = xp.empty((count, side, side), dtype=xp.float64)
    solved = xp.empty(count, dtype=xp.bool)
    solutions = targets.copy()
    _solve_each[count](matrices, least, factors, solutions, solved, steps=side**3 / 3, lanes=WARP)
    return solutions, solved
