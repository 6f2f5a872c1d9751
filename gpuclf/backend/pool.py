"""CPU threads.

The process has one seat per thread that it may use. A caller works on its own items and recruits
helpers only for free seats, so nested calls and calls from other people's threads never oversubscribe.
"""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from gpuclf.backend import settings

T = TypeVar("T")
R = TypeVar("R")


def thread_count() -> int:
    """Threads that gpuclf may use: the CPU affinity, capped by ``OMP_NUM_THREADS``.

    joblib and Dask set that variable in their worker processes.
    """
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if setting.isdecimal() and int(setting) > 0:
        count = min(count, int(setting))
    return min(count, settings.current().threads or count)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Pool:
    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gpuclf")
        self.lock = threading.Lock()
        self.local = threading.local()
        self.seated = 0
        self.blas_users = 0
        self.blas_limit: Any = None

    def adjust(self, seats: int) -> None:
        with self.lock:
            self.seated += seats

    def reserve(self, wanted: int, limit: int) -> int:
        with self.lock:
            granted = max(0, min(wanted, limit - self.seated))
            self.seated += granted
        return granted

    @contextmanager
    def single_threaded_blas(self) -> Iterator[None]:
        with self.lock:
            self.blas_users += 1
            if self.blas_users == 1:
                self.blas_limit = _blas().limit(limits=1)
        try:
            yield
        finally:
            with self.lock:
                self.blas_users -= 1
                if self.blas_users == 0:
                    self.blas_limit.restore_original_limits()


_pool = _Pool()


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)  # a child inherits the pool without its threads


def single_threaded_blas() -> AbstractContextManager[None]:
    """For work on another pool's threads, such as Dask's, which would each start BLAS threads."""
    return _pool.single_threaded_blas()


def parallel_map(function: Callable[[T], R], items: Sequence[T], *, blas: bool = True) -> list[R]:
    """``[function(item) for item in items]`` on the free threads. The first error stops the rest.

    ``blas=False`` promises that the function multiplies no matrices, which saves limiting BLAS.
    """
    if len(items) <= 1:
        return [function(item) for item in items]
    pool = _pool
    results: list[Any] = [None] * len(items)
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        was_seated, pool.local.seated = getattr(pool.local, "seated", False), True
        try:
            while (index := _pop(waiting)) is not None:
                results[index] = function(items[index])
        finally:
            waiting.clear()
            pool.local.seated = was_seated
            pool.adjust(-1)

    nested = getattr(pool.local, "seated", False)
    with pool.single_threaded_blas() if blas else nullcontext():
        pool.adjust(0 if nested else 1)
        recruits = pool.reserve(len(items) - 1, thread_count())
        futures = [pool.executor.submit(contextvars.copy_context().run, work) for _ in range(recruits)]
        try:
            work()
        finally:
            started = [future for future in futures if not future.cancel()]
            pool.adjust(len(started) - len(futures))
            errors = [future.exception() for future in started]
            pool.adjust(1 if nested else 0)
    for error in errors:
        if error is not None:
            raise error
    return results


def _pop(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
