"""Running a study from start to end."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from gpuclf.backend import Namespace, resolve_device
from gpuclf.sweep.cluster import Cluster, connected
from gpuclf.sweep.errors import NoDeviceError, SweepError
from gpuclf.sweep.local import ThisProcess
from gpuclf.sweep.plan import Job, describe_plan, missing_rows, plan_jobs
from gpuclf.sweep.results import SweepResults
from gpuclf.sweep.rows import ROWS, arrange
from gpuclf.sweep.store import Record, RunFolder
from gpuclf.sweep.study import Source, Study, read_study


def run_sweep(
    study: Source,
    out: str | os.PathLike[str] | None = None,
    device: str | Namespace = "auto",
    replicates: int | None = None,
    client: Any = None,
    report: bool = True,
    progress: bool = True,
) -> SweepResults:
    """Run a study and return its results.

    ``study`` is a TOML file, the name of a bundled study, or a dict of the same shape; ``replicates`` replaces
    its number. With ``out``, rows are kept in that folder as they finish, rows that it has are not computed
    again, and ``report`` writes its ``report.html``. ``client`` is a Dask client or a scheduler's address.

    A mistake in the study, or a folder that cannot take it, raises `SweepError` before any work.
    """
    checked = read_study(study, replicates)
    spec, folder = checked.spec, None if out is None else RunFolder(out)
    with ExitStack() as stack:
        runner = stack.enter_context(_runner(device, client))
        record = Record(spec) if folder is None else stack.enter_context(folder.claimed(spec))
        rows = ROWS.empty_table() if folder is None else folder.read_rows(record.spec)
        missing = missing_rows(spec, rows)
        if missing.any():
            for machine in runner.machines:
                record = record.worked_on_by(machine.versions, machine.device)
            if folder is not None:
                folder.write_record(record)
            rows = arrange([rows, *_compute(checked, missing, runner, folder, progress)], record.spec)
        elif progress:
            print(f"gpuclf: {out} has all {spec.n_rows:,} rows already", file=sys.stderr)
        if folder is not None:
            folder.gather(rows, record.spec)
            if report:
                from gpuclf.sweep.report import write_report

                write_report(SweepResults(record, rows, folder.path), folder.report)
    return SweepResults(replace(record, spec=spec), arrange([rows], spec), None if folder is None else folder.path)


def dry_run(
    study: Source,
    out: str | os.PathLike[str] | None = None,
    device: str | Namespace = "auto",
    replicates: int | None = None,
    client: Any = None,
) -> dict[str, str]:
    """Check a study as `run_sweep` does, and say by heading what it would do. Nothing is written."""
    checked, rows = read_study(study, replicates), ROWS.empty_table()
    if out is not None:
        folder = RunFolder(out)
        rows = folder.read_rows(folder.extended_by(checked.spec).spec)
    missing = missing_rows(checked.spec, rows)
    with _runner(device, client) as runner:
        devices = ", ".join(dict.fromkeys(machine.device for machine in runner.machines))
        plan = describe_plan(checked, missing, _plan(checked, missing, runner), _slots(runner))
    return {**plan, "device": devices}


@contextmanager
def _runner(device: str | Namespace, client: Any) -> Iterator[ThisProcess | Cluster]:
    if client is None:
        try:
            xp = resolve_device(device)
        except RuntimeError as error:
            raise NoDeviceError(str(error)) from None
        yield ThisProcess(xp)
    elif device in ("auto", "cpu", "cuda"):
        with connected(client) as connection:
            yield Cluster(connection, str(device))
    else:
        raise SweepError(f"With Dask, device must be 'cpu', 'cuda' or 'auto'; got {device!r}.")


def _slots(runner: ThisProcess | Cluster) -> int:
    return sum(machine.slots for machine in runner.machines)


def _plan(study: Study, missing: np.ndarray, runner: ThisProcess | Cluster) -> list[Job]:
    return plan_jobs(study, missing, _slots(runner), max(machine.budget for machine in runner.machines))


def _compute(
    study: Study, missing: np.ndarray, runner: ThisProcess | Cluster, folder: RunFolder | None, progress: bool
) -> list[pa.Table]:
    tables: list[pa.Table] = []
    lock = threading.Lock()
    # A text bar needs no widgets, so it shows in every notebook. A log gets few updates.
    interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 5
    done = int(missing.size - missing.sum())
    with tqdm(total=missing.size, initial=done, unit=" rows", mininterval=interval, disable=not progress) as bar:

        def keep(rows: pa.Table) -> None:
            if folder is not None:
                folder.add(rows)
            with lock:
                tables.append(rows)
                bar.update(len(rows))

        runner.run(study, _plan(study, missing, runner), keep)
    return tables
