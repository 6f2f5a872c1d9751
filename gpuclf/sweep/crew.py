"""The worker processes of one run. They only add speed: whatever they cannot do is done again in this process."""

import gc
import sys
import threading
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import sklearn

from gpuclf.backend import override, settings
from gpuclf.backend.processes import Processes, Send, WorkerLost, most_workers
from gpuclf.sweep.plan import Job
from gpuclf.sweep.shipping import pack_study, worker_for
from gpuclf.sweep.study import Study
from gpuclf.sweep.worker import Finished


class _Surroundings(NamedTuple):
    """The caller's state that can change what a fit does or prints."""

    settings: dict[str, Any]
    config: dict[str, Any]
    filters: list[Any]

    @classmethod
    def here(cls) -> "_Surroundings":
        # A filter for another library's kind of warning would make every worker import that library.
        filters = [rule for rule in warnings.filters if rule[2].__module__.startswith(("builtins", "sklearn."))]
        return cls(asdict(settings.current()), sklearn.get_config(), filters)


def _work_on(study: bytes, surroundings: _Surroundings, job: Job, send: Send) -> None:
    """In a worker process."""
    worker = worker_for(study, "cpu")
    if not gc.get_freeze_count():
        gc.freeze()  # the imports stay, so collections need not look through them
    with override(**surroundings.settings), sklearn.config_context(**surroundings.config), warnings.catch_warnings():
        warnings.filters = surroundings.filters
        worker.run(job, send)


class Crew:
    """Up to ``wanted`` workers, numbered from 0, which start when one is first asked for."""

    def __init__(self, study: Study, wanted: int) -> None:
        self.study, self.count, self.surroundings = study, wanted, _Surroundings.here()
        self.processes: Processes | None = None
        self.packed = b""
        self.lock = threading.RLock()

    def has(self, number: int) -> bool:
        """Whether that worker can be given a job."""
        with self.lock:
            if self.processes is None and number < self.count:
                try:
                    self._start()
                except Exception as error:  # pickling may raise anything
                    self._give_up(error)
            return number < self.count

    def _start(self) -> None:
        self.packed = pack_study(self.study)
        # A worker holds the study as it came, as it is kept for comparison, and unpacked.
        self.count = min(self.count, most_workers(3 * len(self.packed)))
        self.processes = Processes(self.count) if self.count else None

    def run(self, number: int, job: Job, deliver: Callable[[Finished], None]) -> None:
        """If the worker fails, only some of the rows are delivered, and `has` is false from then on."""
        assert self.processes is not None
        try:
            self.processes.run(number, partial(_work_on, self.packed, self.surroundings, job), deliver)
        except WorkerLost as lost:
            self._give_up(lost.__cause__)

    def _give_up(self, cause: BaseException | None) -> None:
        with self.lock:
            if self.count:
                reason = f"{type(cause).__name__}: {cause}".splitlines()[0]
                print(f"\ngpuclf: going on without worker processes, more slowly. {reason}", file=sys.stderr)
            self.count = 0

    def close(self) -> None:
        if self.processes is not None:
            self.processes.close()
