"""The solver's outer loop: rounds of choosing a working set, optimising it by SMO, and updating all residuals.

Many two-class problems take their rounds together, and each stops by itself. `Duals` states the problem.
"""

import itertools
import math
from typing import NamedTuple

from gpuclf.backend import Array, namespace, progress
from gpuclf.models.svm.solver.gram import Gram
from gpuclf.models.svm.solver.records import Duals, WorkingSets, chosen_first
from gpuclf.models.svm.solver.smo import optimise_sets
from gpuclf.models.svm.solver.teamwork import Queue
from gpuclf.models.svm.solver.working_sets import Shortlists, choose_sets, empty_sets
from gpuclf.models.svm.solver.workspace import Workspace
from gpuclf.ops.classwise import safe_divide

# Limits that end a hopeless fit. Each grows with the present rows.
_MOST_STEPS = 10_000_000
_MORE_STEPS_FOR_A_ROW = 1000
_MOST_ROUNDS = 10_000
_MORE_ROUNDS_FOR_A_ROW = 1

# Asking whether any problem still runs makes the host wait for a GPU. A round in which none does changes nothing.
_ROUNDS_BETWEEN_WAITS = 4


class Stopping(NamedTuple):
    tol: float  # the gap at which a problem is solved
    max_steps: int | None  # of one problem, over all rounds


class DualResults(NamedTuple):
    """``[T]`` each."""

    intercept: Array
    largest_coef: Array  # in magnitude
    steps: Array
    converged: Array


def solve_duals(gram: Gram, limit: Array, stop: Stopping) -> tuple[Array, DualResults]:
    """The optimal ``[T, r]`` coefficients between 0 and ``limit[T, r]``, whose signs are the labels."""
    xp = namespace(limit)
    duals = starting_duals(limit, stop.max_steps)
    sets = empty_sets(duals)
    shortlists = Shortlists.like(duals)
    workspace = Workspace.like(sets, gram.computed_features, gram.matrices.dtype)
    queue = Queue(xp.arange(limit.shape[0]), limit.shape[0])
    between_checks = _ROUNDS_BETWEEN_WAITS if xp.gpu_shapes and not gram.waits else 1

    progress.expect("rounds", None)
    for rounds in itertools.count(1):
        choose_sets(duals, sets, stop.tol, shortlists)
        if rounds % between_checks == 0:
            queue = queue.renewed(duals)
            if queue.running == 0:
                break
        changes = optimise_sets(duals, sets, gram.submatrices(sets, duals.running), stop.tol, workspace, queue)
        gram.add_to(duals.residual, changes)
        progress.advance("rounds")
    return duals.coef, _results(duals, sets, stop.tol)


def starting_duals(limit: Array, max_steps: int | None) -> Duals:
    """All coefficients are 0. That already solves a problem that lacks one of its classes."""
    xp = namespace(limit)
    n_present = xp.astype(xp.count_nonzero(limit, axis=1), xp.int64)
    by_default = _MOST_STEPS + _MORE_STEPS_FOR_A_ROW * n_present
    return Duals(
        coef=xp.zeros(limit.shape, dtype=xp.float64),
        residual=2.0 * xp.astype(limit > 0, xp.float64) - 1.0,
        limit=limit,
        present=chosen_first(limit != 0, limit.shape[1]),
        n_present=n_present,
        steps=xp.zeros(limit.shape[0], dtype=xp.int64),
        most_steps=by_default if max_steps is None else xp.full_like(n_present, max_steps),
        rounds_left=_MOST_ROUNDS + _MORE_ROUNDS_FOR_A_ROW * n_present,
        running=xp.any(limit > 0, axis=1) & xp.any(limit < 0, axis=1),
    )


def _results(duals: Duals, sets: WorkingSets, tol: float) -> DualResults:
    xp = namespace(duals.coef)
    return DualResults(
        intercept=_intercepts(duals),
        largest_coef=xp.max(xp.abs(duals.coef), axis=1),
        steps=duals.steps,
        converged=sets.highest - sets.lowest < tol,
    )


def _intercepts(duals: Duals) -> Array:
    """``[T]``, as in libsvm: the mean residual of the free rows, or without any, the middle of the optimal range."""
    xp = namespace(duals.coef)
    rises, falls = duals.movable()
    free = rises & falls
    n_free = xp.sum(xp.astype(free, xp.float64), axis=1)
    mean = safe_divide(xp.sum(xp.where(free, duals.residual, 0.0), axis=1), n_free)
    highest = xp.max(xp.where(rises, duals.residual, -math.inf), axis=1)
    lowest = xp.min(xp.where(falls, duals.residual, math.inf), axis=1)
    middle = (highest + lowest) / 2
    return xp.where(n_free > 0, mean, xp.where(xp.isfinite(middle), middle, 0.0))
