"""CPU threads.

The process has one seat per thread that it may use. A caller works on its own items and recruits
helpers only for free seats, so nested calls and calls from other people's threads never oversubscribe.
"""

import contextvars
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from gpuclf.backend import settings
from gpuclf.backend.interrupts import Stop, await_error, is_interrupt, stop_if_asked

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
        self.has_seat = contextvars.ContextVar("gpuclf_has_seat", default=False)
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
    """``[function(item) for item in items]`` on the free threads.

    After an error no further item starts. An error on the calling thread, such as Ctrl-C, also ends the items that
    are under way. Either is raised once all threads have let go.

    ``blas=False`` promises that the function multiplies no matrices and calls no estimator, which saves some set-up.
    """
    stop_if_asked()
    if len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        try:
            while (index := _pop(waiting)) is not None:
                stop_if_asked()
                results[index] = function(items[index])
        finally:
            waiting.clear()

    with _pool.single_threaded_blas() if blas else nullcontext():
        _share(_pool, _configured(work) if blas else work, len(items) - 1)
    return results


def _configured(work: Callable[[], None]) -> Callable[[], None]:
    """The work under this thread's scikit-learn settings, which other threads do not inherit."""
    if (sklearn := sys.modules.get("sklearn")) is None:
        return work
    return sklearn.config_context(**sklearn.get_config())(work)


def _share(pool: _Pool, work: Callable[[], None], most_helpers: int) -> None:
    """Run ``work`` on this thread and on helpers at once. Each thread gives up its seat when it is done."""
    stop, nested = Stop(), pool.has_seat.get()
    futures: list[Future[None]] = []

    def assist() -> None:
        try:
            stop.run(work)
        finally:
            pool.adjust(-1)

    token = pool.has_seat.set(True)
    pool.adjust(0 if nested else 1)
    recruits = pool.reserve(most_helpers, thread_count())
    try:
        try:
            futures.extend(pool.executor.submit(contextvars.copy_context().run, assist) for _ in range(recruits))
            work()
        finally:
            futures = [future for future in futures if not future.cancel()]
            pool.adjust(len(futures) - recruits - 1)
        errors = [await_error(future) for future in futures]
    except BaseException as own_error:
        stop.end(futures, force=is_interrupt(own_error))
        wait(futures)
        raise
    finally:
        pool.adjust(1 if nested else 0)
        pool.has_seat.reset(token)
    for error in errors:
        if error is not None:
            raise error


def _pop(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None
