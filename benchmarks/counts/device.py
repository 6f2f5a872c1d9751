"""Timing whole jobs on a real GPU: the figures to which the model is fitted."""

from typing import Any

from benchmarks.counts.jobs import Job
from benchmarks.timing import clock
from gpuclf.backend import Namespace

_REPEATS = 3
_ADDS = 10_000


def time_job(job: Job, xp: Namespace) -> dict[str, Any]:
    """Wall times, of which the first may include compiling."""
    work = job.whole("cuda")
    first, *seconds = (clock(work, xp)[0] for _ in range(1 + _REPEATS))
    return {"title": job.title, "first_seconds": first, "seconds": seconds}


def time_plain_add(xp: Namespace) -> list[float]:
    """Wall times of CuPy's ``a + a``, the model's unit for the host."""
    a = xp.ones(1)

    def add() -> None:
        for _ in range(_ADDS):
            a + a

    add()
    return [clock(add, xp)[0] / _ADDS for _ in range(_REPEATS)]
