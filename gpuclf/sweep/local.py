"""Running jobs in this process."""

import time
from collections.abc import Callable, Sequence

import pyarrow as pa

from gpuclf.backend import Namespace, map_blocks, thread_count
from gpuclf.sweep.machine import describe_machine
from gpuclf.sweep.plan import Job
from gpuclf.sweep.study import Study
from gpuclf.sweep.worker import Worker

_SECONDS_AT_RISK = 0.5  # finished rows wait this long for the rest of their batch, to make fewer files


class ThisProcess:
    """On a CPU each thread takes whole jobs; a GPU takes one at a time."""

    def __init__(self, xp: Namespace) -> None:
        self.xp = xp
        self.machines = [describe_machine(xp, thread_count())]

    def run(self, study: Study, jobs: Sequence[Job], keep: Callable[[pa.Table], None]) -> None:
        worker = Worker(study, self.xp)

        def work(turn: slice) -> None:
            finished: list[pa.Table] = []
            last_kept = time.monotonic()

            def flush() -> None:
                nonlocal finished, last_kept
                tables, finished, last_kept = finished, [], time.monotonic()
                if tables:
                    keep(pa.concat_tables(tables).combine_chunks())

            def deliver(rows: pa.Table) -> None:
                finished.append(rows)
                if time.monotonic() - last_kept > _SECONDS_AT_RISK:
                    flush()

            try:
                worker.run(jobs[turn.start], deliver)
            finally:
                flush()

        map_blocks(self.xp, work, len(jobs), 1)
