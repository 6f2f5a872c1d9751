"""Time gpuclf and its peers in turn, on the same data and all cores, and print a Markdown table.

A peer that is not installed is skipped. The exit status is 1 only if answers disagree.
`python -m benchmarks counts` counts what jobs ask of a GPU instead, and needs none.
`--device emulated` rehearses the GPU's jobs on few rows.
"""

import argparse
import os
import sys
from functools import partial
from importlib.metadata import version
from itertools import groupby

# scikit-learn's array API mode, a peer on the GPU, needs this before SciPy is imported.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

from benchmarks import cliffs, growth, models, shapes, starting, sweeps
from benchmarks.counts import command as counts
from benchmarks.table import HEADER, REHEARSAL, Options, Row, line
from gpuclf.backend import host, resolve_device, thread_count
from gpuclf.backend.devices import hardware_name
from tests import emulator

SHARED = {"sweep": sweeps.reference}
ON_CPU = {
    **{name: partial(models.compare, jobs) for name, jobs in (models.CPU_JOBS | shapes.SHAPE_JOBS).items()},
    "grid": sweeps.midpoint_grid,
    "cliffs": cliffs.cliffs,
    "scaling": growth.scaling,
    "startup": starting.startup,
    "cold": starting.cold_start,
    "memory": growth.memory,
}
ON_GPU = {
    **{name: partial(models.compare, jobs) for name, jobs in models.GPU_JOBS.items()},
    "gpu-contenders-sweep": sweeps.contenders,
}
JOBS = SHARED | ON_CPU | ON_GPU
_REHEARSED = "A rehearsal on the emulator, with few rows. Its times say nothing about a GPU.\n"


def run_jobs(names: list[str], options: Options) -> list[Row]:
    """One whole run. Each row is shown as it comes."""
    rows = []
    for name in names:
        for row in JOBS[name](options):
            targets = row.targets if options.shrink == 1 else ()
            rows.append(row._replace(timing=row.timing._replace(result=None), targets=targets))
            print(line(rows[-1:]), file=sys.stderr)
    return rows


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)}; by default, those meant for the device")
    parser.add_argument("--device", choices=["cpu", "cuda", "emulated"], default="cpu")
    parser.add_argument("--runs", type=int, default=1, help="whole runs, of which the table has the median and range")
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows, timed once; targets do not apply")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"no such job: {', '.join(unknown)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    try:
        if emulated := arguments.device == "emulated":
            emulator.install()
        xp = resolve_device("cuda" if emulated else arguments.device)
    except RuntimeError as error:
        parser.error(str(error))
    shrink = REHEARSAL if emulated else 10 if arguments.quick else 1
    options = Options(xp, shrink, repeats=3 if shrink == 1 else 1)

    names = arguments.jobs or list(SHARED | (ON_GPU if xp.is_cupy else ON_CPU))
    runs = [run_jobs(names, options) for _ in range(arguments.runs)]
    hardware = " and ".join(dict.fromkeys(hardware_name(on) for on in (xp, host)))
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    print(f"\n{hardware}; {thread_count()} threads; Python {sys.version.split()[0]}, {packages}")
    print({1: "", 10: "A tenth of the rows that the titles give.\n", REHEARSAL: _REHEARSED}[shrink], HEADER, sep="\n")
    for _, same_job in groupby(zip(*runs, strict=True), key=lambda rows: rows[0].job):
        for place, rows in enumerate(same_job):
            print(line(rows, repeats_job=place > 0))
    return int(any(row.wrong for rows in runs for row in rows))


if __name__ == "__main__":
    sys.exit(counts.main(sys.argv[2:]) if sys.argv[1:2] == ["counts"] else main())
