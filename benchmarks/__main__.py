"""Time gpuclf and its peers in turn, on the same data and all cores, and print a Markdown table.

A peer that is not installed is skipped. The exit status is 1 only if answers disagree.
`python -m benchmarks counts` counts what jobs ask of a GPU instead, and needs none.
"""

import argparse
import os
import sys
from functools import partial
from importlib.metadata import version

# scikit-learn's array API mode, a peer on the GPU, needs this before SciPy is imported.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

from benchmarks import cliffs, counts, growth, models, sweeps
from benchmarks.table import HEADER, Options
from gpuclf.backend import host, resolve_device, thread_count
from gpuclf.backend.devices import hardware_name

SHARED = {"sweep": sweeps.reference}
ON_CPU = {
    **{name: partial(models.compare, jobs) for name, jobs in models.CPU_JOBS.items()},
    "grid": sweeps.midpoint_grid,
    "cliffs": cliffs.cliffs,
    "scaling": growth.scaling,
    "startup": growth.startup,
    "memory": growth.memory,
}
ON_GPU = {name: partial(models.compare, jobs) for name, jobs in models.GPU_JOBS.items()}
JOBS = SHARED | ON_CPU | ON_GPU


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)}; by default, those meant for the device")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows, timed once; targets do not apply")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"no such job: {', '.join(unknown)}")
    try:
        options = Options(resolve_device(arguments.device), arguments.quick, runs=1 if arguments.quick else 5)
    except RuntimeError as error:
        parser.error(str(error))

    rows, lines = [], []
    for name in arguments.jobs or SHARED | (ON_GPU if options.xp.is_cupy else ON_CPU):
        for row in JOBS[name](options):
            row = row._replace(timing=row.timing._replace(result=None), target="" if options.quick else row.target)
            lines.append(row.line(repeats_job=bool(rows) and rows[-1].job == row.job))
            rows.append(row)
            print(lines[-1], file=sys.stderr)
    hardware = " and ".join(dict.fromkeys(hardware_name(xp) for xp in (options.xp, host)))
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    print(f"\n{hardware}; {thread_count()} threads; Python {sys.version.split()[0]}, {packages}")
    print("A tenth of the rows that the titles give.\n" if options.quick else "", HEADER, *lines, sep="\n")
    return int(any(row.wrong for row in rows))


if __name__ == "__main__":
    sys.exit(counts.main(sys.argv[2:]) if sys.argv[1:2] == ["counts"] else main())
