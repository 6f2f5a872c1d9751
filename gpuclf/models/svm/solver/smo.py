"""Sequential minimal optimisation (SMO) within each working set.

A step raises one coefficient and lowers another by the same amount. The *riser* has the highest residual of those
that can rise. Of those that can fall, the *faller* promises the greatest gain, ``difference² / curvature``, where the
difference is that of the two residuals and the curvature is ``K[i, i] + K[j, j] - 2 K[i, j]`` (Fan, Chen and Lin,
2005). The best amount is ``difference / curvature``, or as much as the bounds allow.

Departures from the textbook:

- Choices compare *grades*, which are residuals or gains scaled and rounded to integers, and slots settle ties. Values
  that are equal on paper are common, and rounding errors would otherwise send each device along its own path.
- Once a round has taken more steps than it has slots, it is zigzagging, and its steps overshoot (over-relaxation).

On a GPU a team takes each problem. Its lanes share the loops over the slots, and all of them do the scalar work.
"""

from typing import Any

from numpy import absolute, float64, int32, int64

from gpuclf.backend import Array, helper, kernel, namespace
from gpuclf.backend.kernels.teams import keep_on_chip, lane, lanes, team_max, team_min, team_sync
from gpuclf.models.svm.solver.records import Duals, Lookup, Submatrices, Terms, WorkingSets
from gpuclf.models.svm.solver.teamwork import Queue, team_size
from gpuclf.models.svm.solver.working_sets import MOST_SLOTS
from gpuclf.models.svm.solver.workspace import (
    Workspace,
    cache_row,
    cached,
    clear_changes,
    copy_in,
    copy_out,
    set_coef,
    to_itself,
)

_GAP_LEFT = 0.1  # a round ends once this share of its gap is left
_TOL_LEFT = 0.9  # or this share of tol
_MOST_STEPS = 4000  # of one round, which keeps a launch short
_OVERSHOOT = 1.5
_FLAT = 1e-13  # the least curvature, as a share of the riser's similarity to itself
_FLATTEST = 1e-200  # and where that similarity is 0
_LEAST_SQUARE = 1e-220  # of a difference: its gain has the grade 0, and a GPU divides 0 itself slowly
_REACHED = 1e-12  # a coefficient that ends within this share of its size from a bound is on it

# An argmax key has a grade in its high bits and a slot in its low bits, so the greatest key names the best slot.
_SLOT_BITS = 32  # so that a GPU has each in a register
_SLOT_MASK = 2**_SLOT_BITS - 1
_TOP_GRADE = 2.0**30
_TOP_KEY = (int(_TOP_GRADE) + 1) << _SLOT_BITS

# Grades drop their fractions. The 0.37s keep round numbers, such as a difference of 0 or a ratio of 1, away from the
# edge between two grades, where a rounding error would decide.
_MIDDLE_GRADE = 2.0**29 + 0.37
_GRADES_IN_GAP = 2.0**20
_GRADES_IN_GAIN = 1000.37


@helper
def _argmax_key(grade: float, slot: int) -> Any:
    """For a grade from 0 to `_TOP_GRADE`. More CPUs vectorise a conversion to 32 bits than one to 64."""
    return (int64(int32(grade)) << _SLOT_BITS) | slot


@helper
def _with_slot(work: Workspace, problem: int, slot: int, distance: float, highest: Any, lowest: Any) -> tuple[Any, Any]:
    """The keys of the highest residual that can rise and of the lowest that can fall, after one more slot.

    A residual's grade is its scaled ``distance`` from an origin, which must lie near both.
    """
    key = _argmax_key(min(max(distance + _MIDDLE_GRADE, 1.0), _TOP_GRADE), slot)
    as_riser = key if work.rises[problem, slot] else 0
    as_faller = key if work.falls[problem, slot] else _TOP_KEY
    return max(highest, as_riser), min(lowest, as_faller)


@helper
def _curvature(gram: Submatrices, work: Workspace, problem: int, riser: int, faller: int) -> float:
    itself = to_itself(gram, work, problem, riser)
    curvature = itself + to_itself(gram, work, problem, faller) - 2.0 * cached(work, problem, riser, faller)
    return max(curvature, _FLAT * absolute(itself) + _FLATTEST)


@helper
def _best_faller(gram: Submatrices, work: Workspace, problem: int, size: int, riser: int, lowest: int) -> int:
    """The slot with the greatest gain. Gains are graded against that of the slot with the lowest residual."""
    top = work.residual[problem, riser]
    scale = 1.0 / (top - work.residual[problem, lowest])
    weight = _GRADES_IN_GAIN * _curvature(gram, work, problem, riser, lowest)
    best = 0
    for slot in range(lane(), size, lanes()):
        falls = work.falls[problem, slot]
        difference = (top - work.residual[problem, slot]) * scale
        square = max(difference * absolute(difference) * weight, _LEAST_SQUARE)
        key = _argmax_key(min(square / _curvature(gram, work, problem, riser, slot), _TOP_GRADE), slot)
        best = max(best, key if falls else 0)
    return team_max(best) & _SLOT_MASK


@helper
def _take_step(
    gram: Submatrices, work: Workspace, problem: int, riser: int, faller: int, stretch: float
) -> tuple[float, float]:
    """Move the two coefficients by ``stretch`` times the best amount, within their bounds.

    Returns that amount, and the residual that the riser will have.
    """
    rising = work.coef[problem, riser]
    falling = work.coef[problem, faller]
    riser_limit = work.limit[problem, riser]
    faller_limit = work.limit[problem, faller]
    high = max(riser_limit, 0.0)
    low = min(faller_limit, 0.0)
    top = work.residual[problem, riser]
    amount = stretch * (top - work.residual[problem, faller]) / _curvature(gram, work, problem, riser, faller)
    amount = min(amount, min(high - rising, falling - low))
    reach = amount + _REACHED * (amount + absolute(rising) + absolute(falling))
    team_sync()  # every lane has read the old values
    if lane() == 0:
        set_coef(work, problem, riser, high if high - rising <= reach else rising + amount, riser_limit)
        set_coef(work, problem, faller, low if falling - low <= reach else falling - amount, faller_limit)
    team_sync()
    return amount, top - amount * (cached(work, problem, riser, riser) - cached(work, problem, faller, riser))


@helper
def _optimise_set(
    duals: Duals, sets: WorkingSets, gram: Submatrices, tol: float, work: Workspace, problem: int
) -> None:
    size = sets.size[problem]
    origin = sets.highest[problem]
    gap = origin - sets.lowest[problem]
    scale = _GRADES_IN_GAP / gap
    goal = max(_GAP_LEFT * gap, _TOL_LEFT * tol)
    most_steps = min(_MOST_STEPS, duals.most_steps[problem] - duals.steps[problem])
    copy_in(duals, sets, gram, work, problem)

    high_key = 0
    low_key = _TOP_KEY
    for slot in range(lane(), size, lanes()):
        distance = (work.residual[problem, slot] - origin) * scale
        high_key, low_key = _with_slot(work, problem, slot, distance, high_key, low_key)

    cache_end = 0
    steps = 0
    while steps < most_steps:
        riser = team_max(high_key) & _SLOT_MASK
        lowest = team_min(low_key) & _SLOT_MASK
        if not work.residual[problem, riser] - work.residual[problem, lowest] > goal:
            break
        cache_end = cache_row(gram, work, problem, size, riser, cache_end)
        faller = _best_faller(gram, work, problem, size, riser, lowest)
        cache_end = cache_row(gram, work, problem, size, faller, cache_end)
        amount, origin = _take_step(gram, work, problem, riser, faller, 1.0 if steps < size else _OVERSHOOT)

        high_key = 0
        low_key = _TOP_KEY
        riser_row = work.row_start[problem, riser]
        faller_row = work.row_start[problem, faller]
        for slot in range(lane(), size, lanes()):
            change = float64(work.cache[problem, riser_row + slot]) - float64(work.cache[problem, faller_row + slot])
            residual = work.residual[problem, slot] - amount * change
            high_key, low_key = _with_slot(work, problem, slot, (residual - origin) * scale, high_key, low_key)
            work.residual[problem, slot] = residual
        team_sync()
        steps += 1

    count = copy_out(duals, sets, work, problem)
    if lane() == 0:
        work.changes.count[problem] = count
        duals.steps[problem] += steps
        duals.running[problem] = count > 0


@kernel
def _optimise_sets(
    place: int, /, order: Array, duals: Duals, sets: WorkingSets, gram: Submatrices, tol: float, work: Workspace
) -> None:
    """One item is one round of one problem."""
    keep_on_chip(work.coef, MOST_SLOTS)
    keep_on_chip(work.residual, MOST_SLOTS)
    keep_on_chip(work.limit, MOST_SLOTS)
    keep_on_chip(work.diagonal, MOST_SLOTS)
    keep_on_chip(work.distances, MOST_SLOTS)
    keep_on_chip(work.rises, MOST_SLOTS)
    keep_on_chip(work.falls, MOST_SLOTS)
    keep_on_chip(work.row_start, MOST_SLOTS)
    problem = order[place]
    clear_changes(work.changes, problem)
    if duals.running[problem]:
        _optimise_set(duals, sets, gram, tol, work, problem)


def optimise_sets(
    duals: Duals, sets: WorkingSets, gram: Submatrices, tol: float, work: Workspace, queue: Queue
) -> Terms:
    """Advance the coefficients and steps of the running problems, in place.

    Returns the rows of the Gram matrices that must be added to the residuals, which are left as they were. A problem
    that changes nothing stops running: its steps are lost in rounding, and it would repeat them for ever.
    """
    xp = namespace(duals.coef)
    problems, width = sets.rows.shape
    if not xp.compiled:
        assert gram.lookup is not None
        return _optimise_portably(duals, sets, gram.lookup, tol)
    team = team_size(queue.running, width)
    _optimise_sets[problems](queue.order, duals, sets, gram, tol, work, steps=400 * (width + 50), lanes=team)
    return work.changes


def _optimise_portably(duals: Duals, sets: WorkingSets, gram: Lookup, tol: float) -> Terms:
    """All problems take their steps together. A number for each problem is a column ``[T, 1]``."""
    xp = namespace(duals.coef)
    slots = xp.arange(sets.rows.shape[1])
    going = duals.running[:, None]
    used = going & (slots < sets.size[:, None])
    side = gram.values.shape[1]
    values = xp.reshape(gram.values, (-1,))
    row_starts = (gram.matrix[:, None] * side + gram.places) * side

    def at(table: Array, places: Array) -> Array:
        return xp.take_along_axis(table, places, axis=1)

    def in_set(table: Array) -> Array:
        return xp.where(used, at(table, sets.rows), 0.0)

    def similarities(starts: Array) -> Array:
        found = xp.take(values, xp.reshape(starts + gram.places, (-1,)))
        return xp.where(used, xp.reshape(xp.astype(found, xp.float64), used.shape), 0.0)

    def argmax_keys(grades: Array, allowed: Array, otherwise: int) -> Array:
        keys = (xp.astype(xp.floor(xp.minimum(grades, _TOP_GRADE)), xp.int64) << _SLOT_BITS) | slots
        return xp.where(allowed, keys, otherwise)

    coef = in_set(duals.coef)
    residual = in_set(duals.residual)
    low = xp.minimum(in_set(duals.limit), 0.0)
    high = xp.maximum(in_set(duals.limit), 0.0)
    diagonal = similarities(row_starts)
    origin = xp.where(going, sets.highest[:, None], 0.0)
    gap = xp.where(going, origin - sets.lowest[:, None], 1.0)
    goal = xp.maximum(_GAP_LEFT * gap, _TOL_LEFT * tol)
    steps = duals.steps[:, None]
    for step in range(_MOST_STEPS):
        grades = xp.maximum((residual - origin) * (_GRADES_IN_GAP / gap) + _MIDDLE_GRADE, 1.0)
        riser = xp.argmax(argmax_keys(grades, coef < high, 0), axis=1, keepdims=True)
        lowest = xp.argmin(argmax_keys(grades, coef > low, _TOP_KEY), axis=1, keepdims=True)
        differences = at(residual, riser) - residual
        going = going & (at(differences, lowest) > goal) & (steps < duals.most_steps[:, None])
        if not bool(xp.any(going)):
            break

        riser_row = similarities(at(row_starts, riser))
        itself = at(diagonal, riser)
        curvature = xp.maximum(itself + diagonal - 2.0 * riser_row, _FLAT * xp.abs(itself) + _FLATTEST)
        shares = xp.maximum(differences, 0.0) * (1.0 / xp.where(going, at(differences, lowest), 1.0))
        gains = shares**2 * (_GRADES_IN_GAIN * at(curvature, lowest)) / curvature
        faller = xp.argmax(argmax_keys(gains, coef > low, 0), axis=1, keepdims=True)

        amount = at(differences / curvature, faller)
        amount = xp.where(step < sets.size[:, None], amount, _OVERSHOOT * amount)
        amount = xp.where(going, xp.minimum(amount, xp.minimum(at(high - coef, riser), at(coef - low, faller))), 0.0)
        reach = amount + _REACHED * (amount + xp.abs(at(coef, riser)) + xp.abs(at(coef, faller)))
        coef = xp.where(going & (slots == riser), xp.where(high - coef <= reach, high, coef + amount), coef)
        coef = xp.where(going & (slots == faller), xp.where(coef - low <= reach, low, coef - amount), coef)
        residual = residual - amount * (riser_row - similarities(at(row_starts, faller)))
        origin = at(residual, riser)
        steps = steps + xp.astype(going, xp.int64)

    changes = Terms.nonzero(sets.rows, in_set(duals.coef) - coef)
    holds = used[..., None] & (sets.rows[..., None] == xp.arange(duals.coef.shape[1]))  # [T, w, r]
    duals.coef[...] = xp.where(xp.any(holds, axis=1), xp.sum(xp.where(holds, coef[..., None], 0.0), axis=1), duals.coef)
    duals.steps[...] = steps[:, 0]
    duals.running[...] = changes.count > 0
    return changes
