"""Worker processes, for long work on a CPU: threads share one interpreter lock, so they stop scaling.

The pool is loky's. Two things are added: a task can send results while it runs, and no worker outlives this process.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeAlias

import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from gpuclf.backend.interrupts import stop_if_asked

Send: TypeAlias = Callable[[Any], None]

WORKER_BYTES = 300_000_000  # Python with NumPy, Numba, scikit-learn and pandas loaded
_POLL_SECONDS = 0.05
# A worker stands for one core, so no library may start threads or processes in it.
_ONE_CORE = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"),
    "JOBLIB_MULTIPROCESSING": "0",
}
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # in Linux's control groups, version 2 and 1


class WorkerLost(Exception):
    """A task did not run to its end. The cause says why."""


def most_workers(extra_bytes: int = 0) -> int:
    """How many workers can run beside this process, if each holds this much more than its imports.

    They get half of the free memory. A process that is itself a worker starts none.
    """
    if multiprocessing.parent_process() is not None:
        return 0
    free = min([psutil.virtual_memory().available, *_memory_limits(Path("/"))])
    return min(cpu_count() - 1, free // 2 // (WORKER_BYTES + extra_bytes))


def _memory_limits(root: Path) -> Iterator[int]:
    """The limits of the containers and batch jobs around this process."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controller, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents) if controller in _LIMIT_FILES else ():
            file = root / "sys/fs/cgroup" / controller / folder.relative_to("/") / _LIMIT_FILES[controller]
            if file.is_file() and (limit := file.read_text().strip()).isdecimal():
                yield int(limit)


class Processes:
    """``count`` workers, and as many channels. Threads may call `run` at once, each on its own channel."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._ours, self._theirs = zip(*(multiprocessing.Pipe() for _ in range(count)), strict=True)
        self._pool = ProcessPoolExecutor(count, initializer=_start_worker, initargs=(self._theirs,), env=_ONE_CORE)

    def run(self, channel: int, task: Callable[[Send], None], receive: Send) -> None:
        """Call ``task(send)`` in a worker, and ``receive`` here with all that it sends, which is never None."""
        pipe = self._ours[channel]

        def hang_up(future: Future[None]) -> None:
            if isinstance(future.exception(), BrokenExecutor):
                self._theirs[channel].close()  # or half a message from a dead worker would be awaited for ever

        try:
            future = self._pool.submit(_run_task, task, channel)
        except (BrokenExecutor, OSError) as error:
            raise WorkerLost from error
        future.add_done_callback(hang_up)
        while (message := _next_message(pipe, future)) is not None:
            receive(message)

    def close(self) -> None:
        """End the workers, whatever they are doing."""
        try:
            self._pool.shutdown(kill_workers=True)
        finally:
            for pipe in (*self._ours, *self._theirs):
                pipe.close()


def _next_message(pipe: Connection, future: Future[None]) -> Any:
    while True:
        stop_if_asked()
        ended = future.done()
        if pipe.poll(_POLL_SECONDS):
            try:
                return pipe.recv()
            except (EOFError, OSError) as error:
                raise WorkerLost from future.exception() or error
        if ended:
            raise WorkerLost from future.exception()


# In a worker.

_channels: list[Connection] = []


def _start_worker(channels: Sequence[Connection]) -> None:
    def end_with_parent() -> None:
        try:
            channels[0].poll(None)  # the parent sends nothing, so this returns when its end is closed
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to all, and the parent acts on it
    _channels.extend(channels)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _run_task(task: Callable[[Send], None], channel: int) -> None:
    task(_channels[channel].send)
    _channels[channel].send(None)
