"""Count what jobs ask of a GPU, on real CuPy with no GPU, and model an H100's time from the counts.

docs/dev/gpu-testing.md defines the counts, and says how far to trust the model.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

from benchmarks.counts import device, host, measuring, report
from benchmarks.counts.jobs import JOBS, LARGE, Job
from benchmarks.counts.summary import summarise
from gpuclf.backend import resolve_device
from gpuclf.backend.devices import hardware_name
from tests import emulator

Figures = dict[str, Any]  # as the JSON has them


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks counts", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)}; by default, all but the small ones")
    parser.add_argument("--json", type=Path, help="a file to write the figures to; others that it has are kept")
    parser.add_argument("--kernels", type=int, default=8, help="how many kernels to show for each job")
    parser.add_argument("--lines", type=int, help="also show that many source lines by launches, waits and bytes")
    parser.add_argument("--samples", type=int, default=measuring.SAMPLES, help="how many blocks of a launch to trace")
    parser.add_argument("--processes", type=int, default=1, help="how many jobs to count at once; one takes up to 3 GB")
    parser.add_argument("--shrunk", action="store_true", help="a rehearsal, with a few hundred rows")
    parser.add_argument("--time-on", choices=["cuda", "emulated"], help="count nothing, but time the whole jobs there")
    return parser


def _job(name: str, arguments: argparse.Namespace) -> Job:
    return JOBS[name].shrunk() if arguments.shrunk else JOBS[name]


def _count_one(name: str, arguments: argparse.Namespace) -> tuple[str, Figures]:
    """A job's tables, and its figures."""
    emulator.install()  # in a worker process
    job = _job(name, arguments)
    with threadpool_limits(1), measuring.cut_short():  # BLAS's idle threads would count as the host's time
        measuring.check_tracer(job)
        adds_a_launch = host.adds_a_launch(job)
        counts = measuring.count(job, arguments.samples)
    summary = summarise(job, counts.events, adds_a_launch)
    tables = [report.kernel_table(name, summary, arguments.kernels)]
    if arguments.lines:
        tables.append(report.line_table(counts, arguments.lines))
    return "\n\n".join(tables), report.as_json(summary)


def _count(names: list[str], arguments: argparse.Namespace, figures: Figures) -> Iterator[str]:
    """Adds to the figures, and yields what to print after each addition."""
    with threadpool_limits(1):
        figures["adds_a_kernel_launch"] = host.adds_a_kernel_launch()
    yield f"One launch of a kernel with 21 arguments takes {figures['adds_a_kernel_launch']:.2f} plain adds.\n"
    in_processes = joblib.Parallel(arguments.processes, return_as="generator")
    results = in_processes(joblib.delayed(_count_one)(name, arguments) for name in names)
    for name, (tables, own) in zip(names, results, strict=True):
        figures["jobs"][name] = own
        yield f"{tables}\n"


def _time(names: list[str], arguments: argparse.Namespace, figures: Figures) -> Iterator[str]:
    """As `_count`."""
    xp = resolve_device("cuda")
    if figures.get("hardware") != hardware_name(xp):
        figures.update(hardware=hardware_name(xp), measured={})
    figures["plain_add_seconds"] = device.time_plain_add(xp)
    for name in names:
        with measuring.cut_short():
            figures["measured"][name] = device.time_job(_job(name, arguments), xp)
        yield f"Timed {name}."


def main(argv: list[str]) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"no such job: {', '.join(unknown)}")
    if min(arguments.samples, arguments.processes) < 1:
        parser.error("--samples and --processes must be at least 1")
    try:
        if arguments.time_on != "cuda":
            emulator.install()
        resolve_device("cuda")
    except RuntimeError as error:
        parser.error(str(error))
    figures = {"jobs": {}}
    if arguments.json and arguments.json.exists():
        figures |= json.loads(arguments.json.read_text() or "{}")

    for text in (_time if arguments.time_on else _count)(arguments.jobs or list(LARGE), arguments, figures):
        print(text, flush=True)
        if arguments.json:  # each time, so that a run which is stopped keeps what it has
            arguments.json.parent.mkdir(parents=True, exist_ok=True)
            arguments.json.write_text(json.dumps(figures, indent=1))
    if "measured" in figures:
        print(report.comparison(figures))
    return 0
