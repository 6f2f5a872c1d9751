"""What the kernels that give each problem a team have in common."""

from typing import NamedTuple

from gpuclf.backend import Array, helper, namespace
from gpuclf.backend.kernels.teams import WARP, team_count, team_count_before
from gpuclf.models.svm.solver.records import Duals

_SLOTS_FOR_A_WARP = 128
_GPU_PROBLEMS = 512  # which a GPU works on at once


class Queue(NamedTuple):
    """The order in which a round starts its problems. It changes no result."""

    order: Array  # [T] int64
    running: int  # at most so many of them still run

    def renewed(self, duals: Duals) -> "Queue":
        """It waits for the device. Where a GPU cannot start all at once, those that have taken most steps go first."""
        xp = namespace(self.order)
        is_long = xp.gpu_shapes and self.running > _GPU_PROBLEMS
        order = xp.argsort(xp.where(duals.running, -duals.steps, 0)) if is_long else self.order
        return Queue(order, int(xp.count_nonzero(duals.running)))


def team_size(problems: int, slots: int) -> int:
    """The lanes for each problem. More make a step quicker but dearer, since every warp repeats its scalar work."""
    if slots <= _SLOTS_FOR_A_WARP:
        return WARP
    return 4 * WARP if problems >= 4 * _GPU_PROBLEMS else 8 * WARP  # most running problems end their round early


@helper
def append_place(length: int, appends: bool) -> tuple[int, int]:
    """Lanes append to a list in order, or pass. Returns the place for this lane's entry, and the list's new length."""
    return length + team_count_before(appends), length + team_count(appends)
