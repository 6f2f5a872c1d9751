"""Running jobs in this process."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from gpuclf.backend import Namespace, map_blocks, thread_count
from gpuclf.sweep.machine import describe_machine
from gpuclf.sweep.plan import Job
from gpuclf.sweep.study import Study
from gpuclf.sweep.worker import Worker

_SECONDS_AT_RISK = 0.5  # finished rows wait this long for the rest of their batch, to make fewer files


class _Stopped(Exception):
    """Ends one thread's job because the run is ending."""


class ThisProcess:
    """On a CPU each thread takes whole jobs; a GPU takes one at a time."""

    def __init__(self, xp: Namespace) -> None:
        self.xp = xp
        self.machines = [describe_machine(xp, thread_count())]

    def run(self, study: Study, jobs: Sequence[Job], keep: Callable[[pa.Table], None]) -> None:
        worker, stop = Worker(study, self.xp), threading.Event()

        def work(turn: slice) -> None:
            finished: list[pa.Table] = []
            last_kept = time.monotonic()

            def flush() -> None:
                nonlocal finished, last_kept
                tables, finished, last_kept = finished, [], time.monotonic()
                if tables:
                    keep(pa.concat_tables(tables).combine_chunks())

            def deliver(rows: pa.Table) -> None:
                if stop.is_set():
                    raise _Stopped
                finished.append(rows)
                if time.monotonic() - last_kept > _SECONDS_AT_RISK:
                    flush()

            try:
                try:
                    if not stop.is_set():
                        worker.run(jobs[turn.start], deliver)
                finally:
                    flush()
            except _Stopped:
                pass
            except BaseException:
                stop.set()
                raise

        with _noting_interrupts(stop):
            map_blocks(self.xp, work, len(jobs), 1)
        if stop.is_set():
            raise KeyboardInterrupt


@contextmanager
def _noting_interrupts(stop: threading.Event) -> Iterator[None]:
    """Set ``stop`` on Ctrl-C, so that no later row is kept.

    Some estimators swallow the interrupt and return half fitted, and a compiler may turn it into an error
    that looks like a failed fit or a fault of the machine.
    """
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return

    interrupted = threading.Event()

    def note(*details: Any) -> None:
        interrupted.set()
        stop.set()
        usual(*details)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    except Exception as error:
        if interrupted.is_set():
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.signal(signal.SIGINT, usual)
