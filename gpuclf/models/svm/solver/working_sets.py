"""Choosing the rows of each round.

A round's *shortlist* has two parts. It *keeps* the rows of the last working set that are free, which means strictly
between their bounds. The other present rows are divided among *shards*, by their rank modulo the number of shards, and
each shard *nominates* its highest residual that can rise and its lowest that can fall. So the shortlist holds the pair
that makes the gap, and nothing is sorted. Its rows join the working set if they are far enough from optimal.

So that a large problem has many teams on a GPU, its present rows are cut into *stretches*, which first nominate apart.
"""

import math
from typing import Any, NamedTuple

from numpy import floor

from gpuclf.backend import Array, helper, kernel, namespace
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_max, team_min, team_sync
from gpuclf.models.svm.solver.records import Duals, WorkingSets, can_fall, can_rise, chosen_first
from gpuclf.models.svm.solver.teamwork import append_place

SHARDS = 127  # a prime, so that classes that come in turn are spread over all shards
MOST_KEPT = 256
MOST_SLOTS = 2 * SHARDS + MOST_KEPT
_GPU_STRETCH = 12 * SHARDS
_NO_ROW = -1
_INFINITY = math.inf
_GRADES_IN_TOL = 1024.0  # nominations compare rounded residuals, so that equal ones tie on every device
_LEAST_VIOLATION = 0.1  # of a row that joins the set, as a share of the gap


class Shortlists(NamedTuple):
    """Memory for choosing, which is allocated once for all rounds.

    A list has each shard's riser and faller, and then the kept rows. The next set has the same order, so when there
    are too many free rows to keep, those that have been kept longest are dropped.
    """

    rows: Array  # [T, 2 * shards + most kept] int64, or _NO_ROW
    length: Array  # [T] int64
    nominees: Array  # [T, stretches, 2 * shards] int64, or _NO_ROW
    scores: Array  # [T, stretches, 2 * shards] float64: their rounded residuals, negated for fallers
    is_kept: Array  # [T, r] bool, all False between rounds
    shards: int
    stretch: int  # its rows

    @classmethod
    def like(cls, duals: Duals) -> "Shortlists":
        xp = namespace(duals.coef)
        problems, rows = duals.coef.shape
        shards = min(SHARDS, rows)
        stretch = _GPU_STRETCH if xp.gpu_shapes else rows
        by_stretch = (problems, -(-rows // stretch), 2 * shards)
        return cls(
            rows=xp.empty((problems, 2 * shards + min(MOST_KEPT, rows)), dtype=xp.int64),
            length=xp.empty(problems, dtype=xp.int64),
            nominees=xp.empty(by_stretch, dtype=xp.int64),
            scores=xp.empty(by_stretch, dtype=xp.float64),
            is_kept=xp.zeros((problems, rows), dtype=xp.bool),
            shards=shards,
            stretch=stretch,
        )


def empty_sets(duals: Duals) -> WorkingSets:
    xp = namespace(duals.coef)
    problems, rows = duals.coef.shape
    return WorkingSets(
        rows=xp.zeros((problems, min(rows, MOST_SLOTS)), dtype=xp.int64),
        size=xp.zeros(problems, dtype=xp.int64),
        highest=xp.zeros(problems, dtype=xp.float64),
        lowest=xp.zeros(problems, dtype=xp.float64),
    )


@helper
def _keep_free_rows(duals: Duals, sets: WorkingSets, lists: Shortlists, problem: int, own: range) -> int:
    """List those among the ``own`` rows behind the nominees, as far as they fit. Returns the whole list's length."""
    size = sets.size[problem]
    length = 2 * lists.shards
    for first in range(0, size, lanes()):
        slot = first + lane()
        row = sets.rows[problem, min(slot, size - 1)]
        is_free = (slot < size) & can_rise(duals, problem, row) & can_fall(duals, problem, row)
        place, length = append_place(length, is_free)
        if row >= own.start and row < own.stop and is_free and place < lists.rows.shape[1]:
            lists.rows[problem, place] = row
            lists.is_kept[problem, row] = True
    return min(length, lists.rows.shape[1])


@helper
def _offer(lists: Shortlists, problem: int, stretch: int, place: int, row: int, score: float) -> None:
    """The row becomes the nominee at that place if it has the best score so far."""
    best = lists.scores[problem, stretch, place]
    nominee = lists.nominees[problem, stretch, place]
    lists.nominees[problem, stretch, place] = row if score > best else nominee
    lists.scores[problem, stretch, place] = max(score, best)


@kernel
def _nominate(problem: int, stretch: int, /, duals: Duals, sets: WorkingSets, scale: float, lists: Shortlists) -> None:
    """One item is one stretch of one problem. A lane has shards of its own, and a CPU reads the rows in order."""
    start = stretch * lists.stretch
    stop = min(start + lists.stretch, duals.n_present[problem])
    if not duals.running[problem] or start >= stop:
        return
    first_row = duals.present[problem, start]
    length = _keep_free_rows(duals, sets, lists, problem, range(first_row, duals.present[problem, stop - 1] + 1))
    if stretch == 0 and lane() == 0:
        lists.length[problem] = length
    team_sync()

    for shard in range(lane(), lists.shards, lanes()):
        for place in range(2 * shard, 2 * shard + 2):
            lists.nominees[problem, stretch, place] = _NO_ROW
            lists.scores[problem, stretch, place] = -_INFINITY
    origin = duals.residual[problem, duals.present[problem, 0]]
    for first in range(start, stop, lists.shards):
        for shard in range(lane(), min(lists.shards, stop - first), lanes()):
            row = duals.present[problem, first + shard]
            is_new = not lists.is_kept[problem, row]
            grade = floor((duals.residual[problem, row] - origin) * scale + 0.5)
            as_riser = grade if is_new & can_rise(duals, problem, row) else -_INFINITY
            as_faller = -grade if is_new & can_fall(duals, problem, row) else -_INFINITY
            _offer(lists, problem, stretch, 2 * shard, row, as_riser)
            _offer(lists, problem, stretch, 2 * shard + 1, row, as_faller)


@helper
def _best_nominee(lists: Shortlists, problem: int, stretches: int, place: int) -> int:
    best = 0
    best_score = -_INFINITY
    for stretch in range(stretches):
        score = lists.scores[problem, stretch, place]
        best = stretch if score > best_score else best
        best_score = max(best_score, score)
    return lists.nominees[problem, best, place]


@helper
def _extreme_residuals(duals: Duals, lists: Shortlists, problem: int, length: int) -> tuple[float, float]:
    """Of the listed rows, the highest residual that can rise and the lowest that can fall."""
    highest = -_INFINITY
    lowest = _INFINITY
    for place in range(lane(), length, lanes()):
        row = lists.rows[problem, place]
        if row != _NO_ROW:
            residual = duals.residual[problem, row]
            highest = max(highest, residual if can_rise(duals, problem, row) else -_INFINITY)
            lowest = min(lowest, residual if can_fall(duals, problem, row) else _INFINITY)
    return team_max(highest), team_min(lowest)


@helper
def _violates(duals: Duals, problem: int, row: int, highest: float, lowest: float) -> bool:
    """Whether the row is far enough from optimal to join the set."""
    margin = _LEAST_VIOLATION * (highest - lowest)
    should_rise = can_rise(duals, problem, row) and duals.residual[problem, row] > lowest + margin
    should_fall = can_fall(duals, problem, row) and duals.residual[problem, row] < highest - margin
    return should_rise or should_fall


@helper
def _goes_on(gap: Any, tol: float, steps_left: Any, rounds_left: Any) -> Any:
    """libsvm's rule, that a problem is solved once its gap is under tol, and the limits."""
    return (gap >= tol) & (steps_left > 0) & (rounds_left > 0)


@kernel
def _choose_sets(problem: int, /, duals: Duals, tol: float, lists: Shortlists, sets: WorkingSets) -> None:
    """One item is one problem."""
    if not duals.running[problem]:
        return
    length = lists.length[problem]
    stretches = (duals.n_present[problem] - 1) // lists.stretch + 1
    for shard in range(lane(), lists.shards, lanes()):
        riser = _best_nominee(lists, problem, stretches, 2 * shard)
        faller = _best_nominee(lists, problem, stretches, 2 * shard + 1)
        lists.rows[problem, 2 * shard] = riser
        lists.rows[problem, 2 * shard + 1] = _NO_ROW if faller == riser else faller
    team_sync()
    highest, lowest = _extreme_residuals(duals, lists, problem, length)

    size = 0
    for first in range(0, length, lanes()):
        row = lists.rows[problem, first + lane()] if first + lane() < length else _NO_ROW
        joins = False
        if row != _NO_ROW:
            joins = _violates(duals, problem, row, highest, lowest)
            lists.is_kept[problem, row] = False
        slot, size = append_place(size, joins)
        if joins:
            sets.rows[problem, slot] = row
    if lane() == 0:
        sets.size[problem] = size
        sets.highest[problem] = highest
        sets.lowest[problem] = lowest
        steps_left = duals.most_steps[problem] - duals.steps[problem]
        duals.running[problem] = _goes_on(highest - lowest, tol, steps_left, duals.rounds_left[problem])
        duals.rounds_left[problem] -= 1


def choose_sets(duals: Duals, sets: WorkingSets, tol: float, lists: Shortlists) -> None:
    """Replace the working sets of the running problems, and stop those that are solved or have reached a limit.

    Residuals within about ``tol / 1000`` count as tied.
    """
    problems, rows = duals.coef.shape
    width = sets.rows.shape[1]
    scale = _GRADES_IN_TOL / tol
    if not namespace(duals.coef).compiled:
        _choose_portably(duals, sets, lists.shards, scale, tol)
        return
    stretches = lists.scores.shape[1]
    team = WARP if rows <= SHARDS else 4 * WARP  # a lane for each shard
    _nominate[problems, stretches](duals, sets, scale, lists, steps=2 * rows / stretches + width, lanes=team)
    _choose_sets[problems](duals, tol, lists, sets, steps=(1 + stretches) * width, lanes=team)


def _choose_portably(duals: Duals, sets: WorkingSets, shards: int, scale: float, tol: float) -> None:
    xp = namespace(duals.coef)
    problems, rows = duals.coef.shape
    width = sets.rows.shape[1]
    rises, falls = duals.movable()

    def at(table: Array, places: Array) -> Array:
        return xp.take_along_axis(table, places, axis=1)

    free = at(rises & falls, sets.rows) & (xp.arange(width) < sets.size[:, None])
    kept = xp.where(free & (xp.cumulative_sum(xp.astype(free, xp.int64), axis=1) <= MOST_KEPT), sets.rows, _NO_ROW)
    is_kept = xp.any(kept[:, :, None] == xp.arange(rows), axis=1)

    ranks = xp.arange(-(-rows // shards) * shards)
    ranked = xp.take(duals.present, xp.minimum(ranks, rows - 1), axis=1)
    is_new = (ranks < duals.n_present[:, None]) & ~at(is_kept, ranked)
    grades = xp.floor((at(duals.residual, ranked) - at(duals.residual, ranked[:, :1])) * scale + 0.5)

    def nominate(movable: Array, scores: Array) -> Array:
        scores = xp.reshape(xp.where(is_new & at(movable, ranked), scores, -math.inf), (problems, -1, shards))
        best = at(ranked, xp.argmax(scores, axis=1) * shards + xp.arange(shards))
        return xp.where(xp.max(scores, axis=1) > -math.inf, best, _NO_ROW)

    risers = nominate(rises, grades)
    fallers = nominate(falls, -grades)
    nominees = xp.stack([risers, xp.where(fallers == risers, _NO_ROW, fallers)], axis=2)
    listed = xp.concat([xp.reshape(nominees, (problems, -1)), kept], axis=1)
    is_row = listed != _NO_ROW
    listed = xp.maximum(listed, 0)

    rising = xp.where(is_row & at(rises, listed), at(duals.residual, listed), -math.inf)
    falling = xp.where(is_row & at(falls, listed), at(duals.residual, listed), math.inf)
    highest = xp.max(rising, axis=1)
    lowest = xp.min(falling, axis=1)
    margin = _LEAST_VIOLATION * xp.where(duals.running, highest - lowest, 0.0)
    joins = (rising > (lowest + margin)[:, None]) | (falling < (highest - margin)[:, None])
    size = xp.sum(xp.astype(joins, xp.int64), axis=1)
    renewed = duals.running[:, None] & (xp.arange(width) < size[:, None])
    sets.rows[...] = xp.where(renewed, at(listed, chosen_first(joins, width)), sets.rows)
    sets.size[...] = xp.where(duals.running, size, sets.size)
    sets.highest[...] = xp.where(duals.running, highest, sets.highest)
    sets.lowest[...] = xp.where(duals.running, lowest, sets.lowest)
    goes_on = _goes_on(sets.highest - sets.lowest, tol, duals.most_steps - duals.steps, duals.rounds_left)
    duals.rounds_left[...] -= xp.astype(duals.running, xp.int64)
    duals.running[...] &= goes_on
