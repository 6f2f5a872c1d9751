"""Timing one piece of work, and watching its memory."""

import ctypes
import gc
import statistics
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil

from gpuclf.backend import Namespace

SLOW_SECONDS = 15  # work that takes longer is timed once


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak, above what was in use before
    result: Any


def _in_use(processes: list[psutil.Process]) -> int:
    return sum(process.memory_info().rss for process in processes if process.is_running())


def _finish(xp: Namespace) -> None:
    if xp.is_cupy:
        xp.device.synchronize()


def watch(work: Callable[[], Any], xp: Namespace) -> Timing:
    """Run once, sampling the memory of this process and its workers; on a GPU, reading CuPy's pool instead."""
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier work freed would be reused unseen
    pool = sys.modules["cupy"].get_default_memory_pool() if xp.is_cupy else None
    if pool is not None:
        pool.free_all_blocks()
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    read = pool.total_bytes if pool is not None else lambda: _in_use(processes)
    samples, done = [read()], threading.Event()

    def sample() -> None:
        while not done.wait(0.002 if len(samples) < 1000 else 0.05):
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


def measure(works: list[Work], runs: int) -> list[Timing]:
    """The median of several warm runs of each, taken in turn so that a busy spell slows all alike.

    Work that is slow, and has nothing to compile, is run only once.
    """
    firsts = []
    for work in works:
        if work.compiles:
            work.run()
        firsts.append(watch(work.run, work.xp))
    once = [first.seconds > SLOW_SECONDS and not work.compiles for first, work in zip(firsts, works, strict=True)]
    times = [[first.seconds] if slow else [] for first, slow in zip(firsts, once, strict=True)]
    for _ in range(runs * (20 if max(first.seconds for first in firsts) < 0.02 else 1)):
        for work, slow, own in zip(works, once, times, strict=True):
            if not slow:
                own.append(clock(work.run, work.xp)[0])
    return [first._replace(seconds=statistics.median(own)) for first, own in zip(firsts, times, strict=True)]
