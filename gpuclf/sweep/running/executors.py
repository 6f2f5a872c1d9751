"""Where jobs run: on this machine's threads and worker processes, or on a Dask cluster. Both are `loop.Workers`."""

import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import pyarrow.compute as pc

from gpuclf.backend import Namespace, release_gpu_memory
from gpuclf.backend.interrupts import stop_if_asked
from gpuclf.backend.kernels import activity
from gpuclf.backend.pool import ReservedThreads
from gpuclf.backend.processes import WorkerProcess, most_workers
from gpuclf.sweep.folder.rows import failure_kinds
from gpuclf.sweep.running.caller_settings import CallerSettings
from gpuclf.sweep.running.cluster import Devices
from gpuclf.sweep.running.job import WorkerContext, run_job
from gpuclf.sweep.running.loop import Keep
from gpuclf.sweep.running.machine import Machine
from gpuclf.sweep.running.memory import jobs_at_once
from gpuclf.sweep.running.own_packages import find_own_packages
from gpuclf.sweep.running.plan import Job, plan_rehearsals
from gpuclf.sweep.running.remote import PackedContext, Reply, keep_context, run_job_in_kept_context, run_remote_job
from gpuclf.sweep.study.reading import Study

WARM_UP_SECONDS = 2.0  # a run's start goes to imports and to loading kernels, which says nothing about its pace
LONG_SECONDS = 8.0  # still to go. A worker process takes about two to start, and must win them back.


class LocalWorkers:
    """One job for each core, or for the GPU. Jobs start on threads, and move to worker processes if the run is long.

    Processes only add speed. Whatever they cannot do is done again on a thread, so a run has one set of errors.
    """

    def __init__(
        self, study: Study, jobs: Sequence[Job], keep: Keep, *, xp: Namespace, machine: Machine, processes: bool
    ) -> None:
        self._context = WorkerContext(study, CallerSettings.here(), xp)
        self._keep = keep
        self._budget = machine.budget
        self._pace = Pace(jobs)
        self._failures_on_threads: set[tuple[str, str]] = set()
        slots = jobs_at_once(study, jobs, [machine])
        self._threads = ReservedThreads(slots) if slots > 1 else _CallingThread()
        others = self._threads.cores - 1 if processes else 0
        self._processes = _Processes(self._context, others)
        self._kernels_kept = activity.kernels_kept
        self._rehearsals = plan_rehearsals(study, jobs, others, machine.budget)
        self._rehearsing: list[Future[Reply]] = []

    def capacity(self, n_unfinished: int) -> int:
        stop_if_asked()
        self._share_compiling()
        self._threads.release_all_but(n_unfinished)  # so that the last jobs can share their work with idle cores
        return self._threads.cores

    def _share_compiling(self) -> None:
        """A process compiles on one core. Once this one has had to, others rehearse the run and fill the cache."""
        if activity.kernels_kept > self._kernels_kept:
            self._rehearsing += filter(None, map(self._processes.submit, self._rehearsals))
            self._rehearsals = []
        for future in [future for future in self._rehearsing if future.done()]:
            self._rehearsing.remove(future)
            self._processes.collect(future)

    def submit(self, job: Job, n_waiting: int) -> Future[Any]:
        # Only on a thread can a large data set use the cores that are about to be idle.
        is_last_and_large = n_waiting < self._threads.cores and job.bytes_per_set > self._budget
        wants_process = self._pace.is_long() and not job.is_retry and not is_last_and_large
        self._pace.count_started(job)
        if wants_process and (future := self._processes.submit(job)):
            return future
        return self._threads.submit(self._run_on_thread, job)

    def _run_on_thread(self, job: Job) -> None:
        with closing(run_job(self._context, job)) as finished:
            for rows in finished:
                self._failures_on_threads.update(failure_kinds(rows))
                self._keep(rows)

    def collect(self, job: Job, future: Future[Any]) -> list[Job]:
        if future not in self._processes.busy:
            future.result()  # its rows are kept already
            return []
        if (reply := self._processes.collect(future)) is None:
            return [job._replace(is_retry=True)]
        rows = reply.receive()
        # A kind of failure that no thread has had may be the worker's fault.
        suspects = {model for model, _ in failure_kinds(rows) - self._failures_on_threads}
        if not suspects:
            self._keep(rows)
            return []
        self._keep(rows.filter(~pc.field("model").isin(suspects)))
        return [job._replace(models=tuple(name for name in job.models if name in suspects), is_retry=True)]

    def close(self) -> None:
        with closing(self._processes):
            self._threads.shutdown(cancel_futures=True)
        release_gpu_memory()


class _CallingThread(Executor):
    """For one job at a time. It stays on the caller's thread, which has the GPU's current stream and hears Ctrl-C."""

    cores = 1

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = Future[Any]()
        future.set_result(function(*args, **kwargs))
        return future

    def release_all_but(self, cores: int) -> None:
        pass


class Pace:
    """Tells a long run from a short one by how it has gone so far, since another library's model may take any time."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._start = time.monotonic()
        self._total = sum(job.size for job in jobs)
        self._started = 0.0  # jobs that are under way count as done, since they may be about to end
        self._is_long = False

    def count_started(self, job: Job) -> None:
        self._started += job.size

    def is_long(self) -> bool:
        """Once it is, it stays so."""
        seconds = max(0.0, time.monotonic() - self._start - WARM_UP_SECONDS)
        to_go = seconds * max(0.0, self._total / self._started - 1) if self._started else 0.0
        self._is_long |= to_go >= LONG_SECONDS
        return self._is_long


class _Processes:
    """Up to ``most`` worker processes, each started when there is a job for it. After any error, none gets another."""

    def __init__(self, context: WorkerContext, most: int) -> None:
        self._context = context
        self._most = most
        self._packed: PackedContext | None = None
        self._kill_all = ExitStack()
        self._idle: list[WorkerProcess] = []
        self.busy: dict[Future[Reply], WorkerProcess] = {}

    def submit(self, job: Job) -> Future[Reply] | None:
        """None if no process can take the job."""
        try:
            if self._packed is None and self._most:
                self._pack()
            if len(self.busy) >= self._most:
                return None
            process = self._idle.pop() if self._idle else self._start()
            future = process.submit(run_job_in_kept_context, job)
        except Exception as error:  # pickling may raise anything
            self._give_up(error)
            return None
        self.busy[future] = process
        return future

    def _pack(self) -> None:
        self._most = min(self._most, most_workers())
        if self._most:
            own = find_own_packages()
            settings = self._context.settings.for_workers(own, collects_prints=False)
            self._packed = PackedContext.of(self._context.study, settings, Devices("cpu", {}), own)
            self._most = min(self._most, most_workers(2 * len(self._packed.pickled)))  # as it comes, and unpacked

    def _start(self) -> WorkerProcess:
        assert self._packed is not None
        process = WorkerProcess(partial(keep_context, self._packed))
        self._kill_all.callback(process.kill)
        return process

    def collect(self, future: Future[Reply]) -> Reply | None:
        """None if the process died, or the job raised an error there."""
        self._idle.append(self.busy.pop(future))
        if (error := future.exception()) is not None:
            self._give_up(error)
        while self._idle and not self._most:  # the threads may need their memory
            self._idle.pop().kill()
        return None if error else future.result()

    def _give_up(self, error: BaseException) -> None:
        if self._most:
            reason = "One has died." if isinstance(error, BrokenExecutor) else f"{type(error).__name__}: {error}"
            first_line = reason.splitlines()[0]
            print(f"\ngpuclf: going on without worker processes, more slowly. {first_line}", file=sys.stderr)
        self._most = 0

    def close(self) -> None:
        self._kill_all.close()


class DaskWorkers:
    """Workers draw their own data and send back rows, so they share no disk. Dask runs a lost worker's jobs again."""

    def __init__(self, study: Study, jobs: Sequence[Job], keep: Keep, *, client: Any, devices: Devices) -> None:
        self._client = client
        self._keep = keep
        self._executor = client.get_executor(pure=False)
        settings = CallerSettings.here().for_workers([], collects_prints=True)
        packed = PackedContext.of(study, settings, devices, [])
        # The context is the result of a task that all jobs depend on. Dask copies it to each worker that needs it,
        # makes it again if all copies are lost, and forgets it with the client.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # whose advice is to do just this
            self._context = client.submit(PackedContext, packed.pickled, devices, [], pure=False)

    def capacity(self, n_unfinished: int) -> int:
        """Enough to keep every thread busy, also those of workers that joined late."""
        return 2 * max(1, sum(self._client.nthreads().values()))

    def submit(self, job: Job, n_waiting: int) -> Future[Reply]:
        return self._executor.submit(run_remote_job, self._context, job)

    def collect(self, job: Job, future: Future[Reply]) -> list[Job]:
        self._keep(future.result().receive())
        return []

    def close(self) -> None:
        self._executor.shutdown(wait=False)  # which cancels the jobs
        self._context.release()
