"""Timing one piece of work, and watching its memory."""

import ctypes
import gc
import statistics
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

from gpuclf.backend import Namespace

LONG_SECONDS = 2  # work that takes longer is timed once in a run
SLOW_SECONDS = 15  # and past this, that once is while its memory is watched


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak, above what was in use before
    result: Any


class _Resident:
    """The memory that this process and its workers have gained, those that start meanwhile included."""

    def __init__(self) -> None:
        self.listed = 0.0
        self.before = self._sizes()

    def _sizes(self) -> dict[int, int]:
        if time.monotonic() - self.listed > 0.25:  # listing processes takes far longer than reading one
            self.processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            self.listed = time.monotonic()
        sizes = {}
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                sizes[process.pid] = process.memory_info().rss
        return sizes

    def __call__(self) -> int:
        return sum(max(0, size - self.before.get(pid, 0)) for pid, size in self._sizes().items())


def _finish(xp: Namespace) -> None:
    if xp.is_cupy:
        xp.device.synchronize()


def watch(work: Callable[[], Any], xp: Namespace, long: bool = False) -> Timing:
    """Run once, sampling the memory of this process and its workers; on a GPU, reading CuPy's pool instead.

    Sampling takes time from work that uses every core, so it is sparse for work that is known to be ``long``.
    """
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier work freed would be reused unseen
    pool = sys.modules["cupy"].get_default_memory_pool() if xp.is_cupy else None
    if pool is not None:
        pool.free_all_blocks()
    read = pool.used_bytes if pool is not None else _Resident()
    samples = [read()]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(0.5 if long else 0.002 if len(samples) < 1000 else 0.05):
            samples.append(read())

    watcher = threading.Thread(target=sample)
    watcher.start()
    try:
        seconds, result = clock(work, xp)
    finally:
        done.set()
        watcher.join()
    return Timing(seconds, (max(*samples, read()) - samples[0]) / 1e6, result)


def clock(work: Callable[[], Any], xp: Namespace) -> tuple[float, Any]:
    _finish(xp)
    start = time.perf_counter()
    result = work()
    _finish(xp)
    return time.perf_counter() - start, result


class Work(NamedTuple):
    run: Callable[[], Any]
    xp: Namespace
    compiles: bool


def measure(works: list[Work], repeats: int) -> list[Timing]:
    """The median of several warm timings of each, taken in turn so that a busy spell slows all alike."""
    firsts = []
    for work in works:
        if work.compiles:
            work.run()
        firsts.append(watch(work.run, work.xp))
    repeats *= 20 if max(first.seconds for first in firsts) < 0.02 else 1
    counts = [0 if first.seconds > SLOW_SECONDS else 1 if first.seconds > LONG_SECONDS else repeats for first in firsts]
    times = [[] if count else [first.seconds] for first, count in zip(firsts, counts, strict=True)]
    for turn in range(repeats):
        for work, count, own in zip(works, counts, times, strict=True):
            if turn < count:
                own.append(clock(work.run, work.xp)[0])
    return [first._replace(seconds=statistics.median(own)) for first, own in zip(firsts, times, strict=True)]
