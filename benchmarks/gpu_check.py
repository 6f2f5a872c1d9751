"""Everything that only a real GPU can show, with no network.

    python -m benchmarks.gpu_check [--device emulated] [STEP ...]

Runs the suite on the device, compares CPU and GPU sweeps row by row, runs the kernels under ``compute-sanitizer``, runs
the benchmarks, and times the jobs of ``python -m benchmarks counts``. These steps share ten minutes, not counting the
time in which kernels compile, and one that is named alone has all ten. The last step, which needs no GPU and has no
limit, sets the modelled times beside the measured ones. ``--device emulated`` rehearses with no GPU, on fewer tests and
smaller data.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import gpuclf
from benchmarks.sweeps import SMALL_DATA
from gpuclf.backend import resolve_device, thread_count
from gpuclf.backend.devices import hardware_name
from gpuclf.backend.kernels import cache
from gpuclf.sweep.study.reading import bundled_study
from tests import emulator

ROOT = Path(__file__).parents[1]
KEYS = ["problem", "noise", "label_noise", "n", "extra_features", "replicate", "model"]
SCORES = ["val_score", "accuracy", "excess_risk", "macro_f1", "log_loss", "brier", "excess_log_loss", "excess_brier"]
# Trees and neighbours decide alike on every device. The others may move a point that lies on a boundary.
EXACT_MODELS = ["tree", "forest", "knn", "boosting"]
EXACT = 1e-9
CLOSE = 1e-3
# The steps share these seconds in these proportions, and what one leaves goes to those after it.
SECONDS = 580
SHARES = {"suite": 5, "sweeps": 1, "sanitizer": 3, "benchmarks": 3, "jobs": 2}
STEPS = [*SHARES, "model"]
STUDIES = ["reference", "contenders"]
FIGURES = ROOT / "build" / "gpu-check.json"
POLL_SECONDS = 5  # longer than most kernels take to compile
_BYTES_FOR_A_COUNT = 3e9


def differing_rows(expected: pd.DataFrame, actual: pd.DataFrame) -> pd.DataFrame:
    """The rows that either sweep lacks or failed, or whose winners or scores differ, with both sides' values."""
    columns = [*KEYS, "params", "status", *SCORES]
    both = expected[columns].merge(actual[columns], how="outer", on=KEYS, suffixes=("", "_device"))
    same = (both["status"] == "ok") & (both["status_device"] == "ok") & (both["params"] == both["params_device"])
    tolerance = np.where(both["model"].isin(EXACT_MODELS), EXACT, CLOSE)
    for score in SCORES:
        same &= np.isclose(both[score], both[f"{score}_device"], rtol=0, atol=tolerance, equal_nan=True)
    return both[~same]


def compare_sweeps(name: str, small: bool) -> bool:
    """Whether a bundled study gives the same rows on the CPU and on the GPU. What differs is printed."""
    study = bundled_study(name)
    study |= {"replicates": 1, "data": SMALL_DATA if small else study["data"]}
    expected, actual = (gpuclf.run_sweep(study, device=on, progress=False).to_pandas() for on in ("cpu", "cuda"))
    differing = differing_rows(expected, actual)
    if len(differing):
        print(differing.to_string(index=False))
    print(f"{name}: {len(expected) - len(differing)} of {len(expected)} rows agree")
    return differing.empty


def _cache_changes() -> list[int]:
    """When CuPy and Numba last kept a kernel that they had compiled."""
    folders = [Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser(), *cache.folders()]
    return [folder.stat().st_mtime_ns for folder in folders if folder.exists()]


def run_step(arguments: list[str], limit: float) -> tuple[str, float]:
    """Run Python in a process of its own, since a GPU fault spoils the whole process.

    Returns the outcome, and the seconds that counted against the limit: those of the polls in which nothing compiled.
    """
    print(f"\n$ python {' '.join(arguments)}", flush=True)
    spent = 0.0
    with subprocess.Popen([sys.executable, *arguments], cwd=ROOT) as process:
        while process.poll() is None:
            if spent >= limit:
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):  # workers would go on using the GPU in the next step
                        member.kill()
                return "TIMED OUT", spent
            before = _cache_changes()
            start = time.monotonic()
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            if _cache_changes() == before:
                spent += time.monotonic() - start
    return "passed" if process.returncode == 0 else "FAILED", spent


def _commands(device: str) -> dict[str, list[str]]:
    emulated = device == "emulated"
    on_device = ["--device", device]
    workers = min(thread_count(), 12)  # most of the suite's time on a GPU goes to compiling
    tests = ["-m", "essential" if emulated else "on_device"]
    figures = FIGURES.with_stem("gpu-check-rehearsal") if emulated else FIGURES
    counts = ["-m", "benchmarks", "counts", "--json", str(figures), *(["--shrunk"] if emulated else [])]
    counters = max(1, min(workers, int(psutil.virtual_memory().available / _BYTES_FOR_A_COUNT)))
    return {
        "suite": ["-m", "pytest", "-q", "--tb=short", "-n", str(workers), *tests, *on_device],
        "sweeps": ["-m", "benchmarks.gpu_check", "--sweeps-only", *on_device],
        "sanitizer": ["-m", "tests.gpu.sanitizing"],
        "benchmarks": ["-m", "benchmarks", "--quick", *on_device],
        "jobs": [*counts, "--time-on", device],
        "model": [*counts, "--processes", str(counters), "--kernels", "3"],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", help=f"of {', '.join(STEPS)}; by default, all")
    parser.add_argument("--device", choices=["cuda", "emulated"], default="cuda")
    parser.add_argument("--sweeps-only", action="store_true", help="compare the sweeps here, with no time limit")
    options = parser.parse_args()
    if unknown := [name for name in options.steps if name not in STEPS]:
        parser.error(f"no such step: {', '.join(unknown)}")
    emulated = options.device == "emulated"
    try:
        if emulated:
            emulator.install()
        hardware = hardware_name(resolve_device("cuda"))
    except RuntimeError as error:
        parser.error(str(error))
    if options.sweeps_only:
        return sum(not compare_sweeps(name, small=emulated) for name in STUDIES)

    commands = _commands(options.device)
    steps = options.steps or STEPS
    seconds_left = SECONDS
    rows = []
    for place, name in enumerate(steps):
        if name == "model" and (need := emulator.missing()):
            print(f"\nNo times are modelled, since the emulator needs {need}.")
            continue
        if name == "sanitizer" and (emulated or not shutil.which("compute-sanitizer")):
            print("\nNo kernel is sanitised, since that needs a GPU and the CUDA toolkit's compute-sanitizer.")
            continue
        limit = math.inf
        if name in SHARES and not emulated:
            limit = seconds_left * SHARES[name] / sum(SHARES.get(later, 0) for later in steps[place:])
        start = time.monotonic()
        outcome, spent = run_step(commands[name], limit)
        seconds_left -= spent if name in SHARES else 0
        rows.append((name, outcome, round(time.monotonic() - start)))
    table = pd.DataFrame(rows, columns=["step", "outcome", "seconds"])
    print(f"\ngpuclf {gpuclf.__version__} on {options.device} ({hardware})\n{table.to_string(index=False)}")
    return int((table["outcome"] != "passed").any())


if __name__ == "__main__":
    sys.exit(main())
