"""Worker processes, for long work on a CPU: threads share one interpreter lock, so they stop scaling.

The pool is loky's. Two things are added: a task can send results while it runs, and no worker outlives this process.
"""

import gc
import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from enum import Enum
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeAlias

import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from gpuclf.backend.interrupts import stop_if_asked

Send: TypeAlias = Callable[[Any], None]

WORKER_BYTES = 300_000_000  # Python with NumPy, Numba, scikit-learn and pandas loaded
_POLL_SECONDS = 0.05
# A worker stands for one core, so no library may start threads or processes in it.
_ONE_CORE = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"),
    "JOBLIB_MULTIPROCESSING": "0",
}
# glibc would hand each batch's arrays back to the system, and fault them in again for the next.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
_PRINT_AT_ONCE = {"PYTHONUNBUFFERED": "1"}  # a worker is killed in the end, and its buffers would be lost
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # in Linux's control groups, version 2 and 1


class _Signal(Enum):
    WANTS_BRIEFING = 1
    DONE = 2


class WorkerLost(Exception):
    """A task did not run to its end. The cause says why."""


def most_workers(extra_bytes: int = 0) -> int:
    """How many workers can run beside this process, if each holds this much more than its imports.

    They get half of the free memory. A process that is itself a worker starts none.
    """
    if multiprocessing.parent_process() is not None:
        return 0
    own = psutil.Process().memory_info().rss
    free = min([psutil.virtual_memory().available, *(limit - own for limit in _memory_limits(Path("/")))])
    return max(0, min(cpu_count() - 1, free // 2 // (WORKER_BYTES + extra_bytes)))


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
    """``count`` workers, and as many channels. Threads may call `run` at once, each on its own channel.

    ``briefing`` is a pickle of what all tasks need. It may be large, so a worker asks for it with its first task.
    """

    def __init__(self, count: int, briefing: bytes) -> None:
        self._briefing = briefing
        self._ours, self._theirs = zip(*(multiprocessing.Pipe() for _ in range(1 + count)), strict=True)
        env = _ONE_CORE | _KEEP_MEMORY | _PRINT_AT_ONCE
        self._pool = ProcessPoolExecutor(count, initializer=_start_worker, initargs=(self._theirs,), env=env)
        with _deaf_to_interrupts():
            self._pool.submit(int)  # the first task starts all workers

    def run(self, channel: int, task: Callable[[Any, Send], None], receive: Send) -> None:
        """Call ``task(briefing, send)`` in a worker, and ``receive`` here with all that it sends."""
        pipe = self._ours[channel]

        def hang_up(future: Future[None]) -> None:
            if isinstance(future.exception(), BrokenExecutor):
                self._theirs[channel].close()  # or half a message from a dead worker would be awaited for ever

        with _as_worker_lost():
            future = self._pool.submit(_run_task, task, channel)
        future.add_done_callback(hang_up)
        while (message := _next_message(pipe, future)) is not _Signal.DONE:
            if message is _Signal.WANTS_BRIEFING:
                with _as_worker_lost():
                    pipe.send_bytes(self._briefing)
            else:
                receive(message)

    def close(self) -> None:
        """End the workers, whatever they are doing."""
        try:
            self._pool.shutdown(kill_workers=True)
        finally:
            for pipe in (*self._ours, *self._theirs):
                pipe.close()


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Processes that this thread starts meanwhile hear no Ctrl-C, even before they can choose to ignore it."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # loky would start it, which unblocks the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _as_worker_lost() -> Iterator[None]:
    try:
        yield
    except (BrokenExecutor, EOFError, OSError) as error:
        raise WorkerLost from error


def _next_message(pipe: Connection, future: Future[None]) -> Any:
    while True:
        stop_if_asked()
        ended = future.done()
        try:
            if pipe.poll(_POLL_SECONDS):
                return pipe.recv()
        except (EOFError, OSError):
            ended = True
        if ended:
            raise WorkerLost from future.exception()


# In a worker.

_channels: list[Connection] = []
_briefings: list[Any] = []


def _start_worker(pipes: Sequence[Connection]) -> None:
    *channels, lifeline = pipes

    def end_with_parent() -> None:
        try:
            lifeline.poll(None)  # the parent sends nothing, so this returns when its end is closed
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to all, and the parent acts on it
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # loky would take a large batch for a leak, and warn
    gc.disable()  # until the imports and the briefing are in: they stay, so no collection need look through them
    _channels.extend(channels)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _run_task(task: Callable[[Any, Send], None], channel: int) -> None:
    pipe, lock = _channels[channel], threading.Lock()

    def send(message: Any) -> None:
        with lock:  # a task may have threads
            pipe.send(message)

    if not _briefings:
        pipe.send(_Signal.WANTS_BRIEFING)
        _briefings.append(pipe.recv())
        gc.freeze()
        gc.enable()
    task(_briefings[0], send)
    send(_Signal.DONE)
