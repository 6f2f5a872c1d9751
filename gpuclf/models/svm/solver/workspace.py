"""Each problem's copy of its working set, in which SMO takes a round's steps.

The copy is contiguous, where the set's rows lie scattered among all rows. It includes a cache of the rows of the set's
Gram matrix, each of which is filled when a step first needs it: most rounds need under a third of them.
"""

from typing import Any, NamedTuple

from numpy import float64

from gpuclf.backend import Array, helper, namespace
from gpuclf.backend.kernels.teams import lane, lanes, team_sync
from gpuclf.models.svm.solver.distances import fill_distances
from gpuclf.models.svm.solver.records import Duals, Submatrices, Terms, WorkingSets
from gpuclf.models.svm.solver.similarity import radial_value
from gpuclf.models.svm.solver.teamwork import append_place

_NOT_CACHED = -1


class Workspace(NamedTuple):
    """It is allocated once for all rounds. Only the changes outlast a launch."""

    coef: Array  # [T, w] float64, as are the next four
    residual: Array
    limit: Array
    diagonal: Array  # of the Gram matrix, unless its values are computed
    distances: Array  # for the row that is being computed
    rises: Array  # [T, w] bool, as is the next: whether the coefficient can rise
    falls: Array
    row_start: Array  # [T, w] int32 positions in the cache, or _NOT_CACHED
    points: Array  # [T, d, w] float64, where kernel values are computed
    cache: Array  # [T, w * w] rows of the Gram matrix, end to end
    changes: Terms  # of the last round, with w entries for each problem

    @classmethod
    def like(cls, sets: WorkingSets, features: int, dtype: Any) -> "Workspace":
        """For kernel values of that dtype. ``features`` is 0 unless they are computed."""
        xp = namespace(sets.rows)
        problems, width = sets.rows.shape

        def by_slot(kind: Any) -> Array:
            return xp.empty((problems, width), dtype=kind)

        return cls(
            coef=by_slot(xp.float64),
            residual=by_slot(xp.float64),
            limit=by_slot(xp.float64),
            diagonal=by_slot(xp.float64),
            distances=by_slot(xp.float64),
            rises=by_slot(xp.bool),
            falls=by_slot(xp.bool),
            row_start=by_slot(xp.int32),
            points=xp.empty((problems, features, width), dtype=xp.float64),
            cache=xp.empty((problems, width * width), dtype=dtype),
            changes=Terms(
                rows=xp.empty(problems * width, dtype=xp.int64),
                weights=xp.zeros(problems * width, dtype=xp.float64),
                start=xp.arange(0, problems * width, width),
                count=xp.zeros(problems, dtype=xp.int64),
            ),
        )


@helper
def clear_changes(changes: Terms, problem: int) -> None:
    for place in range(lane(), changes.count[problem], lanes()):
        changes.weights[changes.start[problem] + place] = 0.0
    team_sync()
    if lane() == 0:
        changes.count[problem] = 0


@helper
def set_coef(work: Workspace, problem: int, slot: int, coef: float, limit: float) -> None:
    work.coef[problem, slot] = coef
    work.rises[problem, slot] = coef < max(limit, 0.0)
    work.falls[problem, slot] = coef > min(limit, 0.0)


@helper
def copy_in(duals: Duals, sets: WorkingSets, gram: Submatrices, work: Workspace, problem: int) -> None:
    """Copy a problem's working set, and empty its cache."""
    for slot in range(lane(), sets.size[problem], lanes()):
        row = sets.rows[problem, slot]
        coef = duals.coef[problem, row]
        limit = duals.limit[problem, row]
        work.residual[problem, slot] = duals.residual[problem, row]
        work.limit[problem, slot] = limit
        set_coef(work, problem, slot, coef, limit)
        work.row_start[problem, slot] = _NOT_CACHED
        if gram.lookup is not None:
            place = gram.lookup.places[problem, slot]
            work.diagonal[problem, slot] = gram.lookup.values[gram.lookup.matrix[problem], place, place]
        if gram.radial is not None:
            for feature in range(work.points.shape[1]):
                work.points[problem, feature, slot] = gram.radial.points[gram.radial.group[problem], feature, row]
    team_sync()


@helper
def _fill_row(gram: Submatrices, work: Workspace, problem: int, size: int, slot: int, start: int) -> None:
    if gram.lookup is not None:
        matrix = gram.lookup.matrix[problem]
        place = gram.lookup.places[problem, slot]
        for other in range(lane(), size, lanes()):
            work.cache[problem, start + other] = gram.lookup.values[matrix, place, gram.lookup.places[problem, other]]
    if gram.radial is not None:
        gamma = gram.radial.gamma[problem]
        rounded = gram.radial.rounded[problem]
        fill_distances(work.points, problem, slot, range(lane(), size, lanes()), work.distances, problem)
        for other in range(lane(), size, lanes()):
            work.cache[problem, start + other] = radial_value(work.distances[problem, other], gamma, rounded)


@helper
def cache_row(gram: Submatrices, work: Workspace, problem: int, size: int, slot: int, end: int) -> int:
    """See that the slot's row is in the cache, which is in use up to ``end``. Returns the new end."""
    if work.row_start[problem, slot] != _NOT_CACHED:
        return end
    _fill_row(gram, work, problem, size, slot, end)
    team_sync()  # every lane has seen that the row was missing
    if lane() == 0:
        work.row_start[problem, slot] = end
    team_sync()
    return end + size


@helper
def cached(work: Workspace, problem: int, slot: int, other: int) -> float:
    """The similarity of two slots, from the row of the first."""
    return float64(work.cache[problem, work.row_start[problem, slot] + other])


@helper
def to_itself(gram: Submatrices, work: Workspace, problem: int, slot: int) -> float:
    """The slot's similarity to itself."""
    return 1.0 if gram.radial is not None else work.diagonal[problem, slot]


@helper
def copy_out(duals: Duals, sets: WorkingSets, work: Workspace, problem: int) -> int:
    """Copy the coefficients back. Each that has changed gives a term, whose weight is its fall. Returns their count."""
    size = sets.size[problem]
    start = work.changes.start[problem]
    count = 0
    for first in range(0, size, lanes()):
        slot = first + lane()
        fall = 0.0
        if slot < size:
            fall = duals.coef[problem, sets.rows[problem, slot]] - work.coef[problem, slot]
        place, count = append_place(count, fall != 0.0)
        if fall != 0.0:
            row = sets.rows[problem, slot]
            work.changes.rows[start + place] = row
            work.changes.weights[start + place] = fall
            duals.coef[problem, row] = work.coef[problem, slot]
    return count
