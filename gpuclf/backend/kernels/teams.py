"""Teams: the threads that share one item.

A launch with ``lanes=32`` gives each item a warp on a GPU, and one with more gives it a thread block. On a CPU a team
is always one thread. The bodies here are those of a team of one, so ``range(lane(), n, lanes())`` is a plain loop
there. ``teams.cuh`` has the GPU's versions.

All lanes of a team must reach each ``team_`` call together. Only `team_sync` orders their reads and writes.
"""

from typing import Any

from gpuclf.backend.arrays import Array
from gpuclf.backend.kernels.flatten import helper

WARP = 32


@helper
def lane() -> int:
    """This thread's place in its team."""
    return 0


@helper
def lanes() -> int:
    """The size of the team, which the compilers know."""
    return 1


@helper
def team_sync() -> None:
    """Whatever any lane reads or writes before this call, it has done before any lane goes on."""


@helper
def team_max(value: Any) -> Any:
    """The greatest of the lanes' values, none of which is NaN."""
    return value


@helper
def team_min(value: Any) -> Any:
    """The least of the lanes' values, none of which is NaN."""
    return value


@helper
def team_sum(value: Any) -> Any:
    """The sum of the lanes' integers. A sum of floats would depend on the size of the team."""
    return value


@helper
def team_cumulative_sum(value: Any) -> Any:
    """The sum of this lane's integer and those of the lanes before it."""
    return value


@helper
def team_count(flag: bool) -> int:
    """How many lanes have the flag. For a warp this is one vote, where a sum takes five shuffles."""
    return 1 if flag else 0


@helper
def team_count_before(flag: bool) -> int:
    """How many of the lanes before this one have the flag."""
    return 0


@helper
def team_last(value: Any) -> Any:
    """The last lane's value."""
    return value


@helper
def keep_on_chip(table: Array, length: int) -> None:
    """Let a thread block keep its row of ``table[items, at most length]`` in shared memory, which is quicker.

    From here on, the team may use only that row, which holds anything at first and is lost when the item ends. Only a
    kernel's own body may call this, with a constant length. Its rows must fit in 48 kB together.
    """
