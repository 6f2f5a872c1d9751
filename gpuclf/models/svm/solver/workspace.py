"""Each team's copy of a working set, in which SMO takes a round's steps.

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

MOST_TEAMS = 4096  # enough for any GPU. Each needs up to 2 MB, so more problems take turns.
_NOT_CACHED = -1
FETCHED_TOGETHER = 8  # float32 values, from a GPU's memory


class Workspace(NamedTuple):
    """It is allocated once for all rounds. Only the changes outlast a launch."""

    coef: Array  # [teams, w] float64, as are the next four
    residual: Array
    limit: Array
    diagonal: Array  # of the Gram matrix, unless its values are computed
    distances: Array  # for the row that is being computed
    rises: Array  # [teams, w] bool, as is the next: whether the coefficient can rise
    falls: Array
    row_start: Array  # [teams, w] int32 positions in the cache, or _NOT_CACHED
    points: Array  # [teams, d, w] float64, where kernel values are computed
    cache: Array  # [teams, w * w] rows of the Gram matrix, end to end
    changes: Terms  # of the last round, with w entries for each problem

    @classmethod
    def like(cls, sets: WorkingSets, features: int, dtype: Any) -> "Workspace":
        """For kernel values of that dtype. ``features`` is 0 unless they are computed."""
        xp = namespace(sets.rows)
        problems, width = sets.rows.shape
        teams = min(problems, MOST_TEAMS)

        def by_slot(kind: Any) -> Array:
            return xp.empty((teams, width), dtype=kind)

        return cls(
            coef=by_slot(xp.float64),
            residual=by_slot(xp.float64),
            limit=by_slot(xp.float64),
            diagonal=by_slot(xp.float64),
            distances=by_slot(xp.float64),
            rises=by_slot(xp.bool),
            falls=by_slot(xp.bool),
            row_start=by_slot(xp.int32),
            points=xp.empty((teams, features, width), dtype=xp.float64),
            cache=xp.empty((teams, width * width), dtype=dtype),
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
def set_coef(work: Workspace, team: int, slot: int, coef: float, limit: float) -> None:
    work.coef[team, slot] = coef
    work.rises[team, slot] = coef < max(limit, 0.0)
    work.falls[team, slot] = coef > min(limit, 0.0)


@helper
def copy_in(duals: Duals, sets: WorkingSets, gram: Submatrices, problem: int, work: Workspace, team: int) -> None:
    """Copy a problem's working set, and empty its cache."""
    for slot in range(lane(), sets.size[problem], lanes()):
        row = sets.rows[problem, slot]
        coef = duals.coef[problem, row]
        limit = duals.limit[problem, row]
        work.residual[team, slot] = duals.residual[problem, row]
        work.limit[team, slot] = limit
        set_coef(work, team, slot, coef, limit)
        work.row_start[team, slot] = _NOT_CACHED
        if gram.lookup is not None:
            place = gram.lookup.places[problem, slot]
            work.diagonal[team, slot] = gram.lookup.values[gram.lookup.matrix[problem], place, place]
        if gram.radial is not None:
            for feature in range(work.points.shape[1]):
                work.points[team, feature, slot] = gram.radial.points[gram.radial.group[problem], feature, row]
    team_sync()


@helper
def _fill_row(gram: Submatrices, problem: int, work: Workspace, team: int, size: int, slot: int, start: int) -> None:
    if gram.lookup is not None:
        matrix = gram.lookup.matrix[problem]
        place = gram.lookup.places[problem, slot]
        for other in range(lane(), size, lanes()):
            work.cache[team, start + other] = gram.lookup.values[matrix, place, gram.lookup.places[problem, other]]
    if gram.radial is not None:
        gamma = gram.radial.gamma[problem]
        rounded = gram.radial.rounded[problem]
        fill_distances(work.points, team, slot, range(lane(), size, lanes()), work.distances, team)
        for other in range(lane(), size, lanes()):
            work.cache[team, start + other] = radial_value(work.distances[team, other], gamma, rounded)


@helper
def cache_row(gram: Submatrices, problem: int, work: Workspace, team: int, size: int, slot: int, end: int) -> int:
    """See that the slot's row is in the cache, which is in use up to ``end``. Returns the new end."""
    if work.row_start[team, slot] != _NOT_CACHED:
        return end
    _fill_row(gram, problem, work, team, size, slot, end)
    team_sync()  # every lane has seen that the row was missing
    if lane() == 0:
        work.row_start[team, slot] = end
    team_sync()
    return end + size


@helper
def cached(work: Workspace, team: int, slot: int, other: int) -> float:
    """The similarity of two slots, from the row of the first."""
    return float64(work.cache[team, work.row_start[team, slot] + other])


@helper
def fetch_row(work: Workspace, team: int, size: int, slot: int, unused: Array) -> None:
    """Read a cached row at one go, or a loop over it would wait for a GPU's memory in each turn.

    Only a read whose value is stored takes place. The last lanes do it, since they have the fewest slots.
    """
    piece = lanes() - 1 - lane()
    if lanes() > 1 and piece * FETCHED_TOGETHER < size:
        unused[piece] = cached(work, team, slot, piece * FETCHED_TOGETHER) > 0


@helper
def to_itself(gram: Submatrices, work: Workspace, team: int, slot: int) -> float:
    """The slot's similarity to itself."""
    return 1.0 if gram.radial is not None else work.diagonal[team, slot]


@helper
def copy_out(duals: Duals, sets: WorkingSets, problem: int, work: Workspace, team: int) -> int:
    """Copy the coefficients back. Each that has changed gives a term, whose weight is its fall. Returns their count."""
    size = sets.size[problem]
    start = work.changes.start[problem]
    count = 0
    for first in range(0, size, lanes()):
        slot = first + lane()
        fall = 0.0
        if slot < size:
            fall = duals.coef[problem, sets.rows[problem, slot]] - work.coef[team, slot]
        place, count = append_place(count, fall != 0.0)
        if fall != 0.0:
            row = sets.rows[problem, slot]
            work.changes.rows[start + place] = row
            work.changes.weights[start + place] = fall
            duals.coef[problem, row] = work.coef[team, slot]
    return count
