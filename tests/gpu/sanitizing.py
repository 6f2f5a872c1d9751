"""Every kernel on a real GPU, under NVIDIA's ``compute-sanitizer``.

    python -m tests.gpu.sanitizing

A sanitised launch is slow, so each tool gets a few workloads that between them launch all that it can check.
"""

import subprocess
import sys

from gpuclf.backend import host, override, resolve_device, thread_count
from tests.gpu.replay import launches
from tests.gpu.test_kernels import WORKLOADS

TOOLS = {"memcheck": 1, "racecheck": 32, "synccheck": 32}  # the fewest lanes that each has anything to check in


def plan():
    """For each tool, its workloads and the names of its kernels. A kernel's variants and teams count apart."""
    launched = {}
    for name, workload in WORKLOADS.items():
        with launches(replay=False) as launched[name], override(gpu_shapes=True):
            workload(host)
    plans = {}
    for tool, fewest in TOOLS.items():
        reached = {name: {(flat, n) for flat, *_, n in own if n >= fewest} for name, own in launched.items()}
        left = set().union(*reached.values())
        kernels = sorted({flat.function.__name__ for flat, _ in left})
        chosen = []
        while left:
            chosen.append(max(reached, key=lambda name: len(reached[name] & left) / (len(launched[name]) + 100)))
            left -= reached[chosen[-1]]
        plans[tool] = chosen, kernels
    return plans


def sanitize(plans):
    """Runs the tools side by side, and returns how many of their processes failed."""
    shares = min(3, max(1, thread_count() // len(TOOLS)))
    processes = []
    for tool, (names, kernels) in plans.items():
        options = ["--tool", tool, "--error-exitcode", "1", "--kernel-name", f"regex=^({'|'.join(kernels)})$"]
        command = ["compute-sanitizer", *options, sys.executable, "-m", __spec__.name, tool]
        processes += [subprocess.Popen([*command, *names[share::shares]]) for share in range(shares)]
    return sum(process.wait() != 0 for process in processes)


def run(tool, *names):
    import cupy

    if tool == "memcheck":
        cupy.cuda.set_allocator(None)  # within a pool's block, an overrun is a valid address
    xp = resolve_device("cuda")
    for name in names:
        WORKLOADS[name](xp)
    xp.device.synchronize()
    print(f"{tool}: {len(names)} workloads ran.")


if __name__ == "__main__":
    sys.exit(run(*sys.argv[1:]) if sys.argv[1:] else sanitize(plan()))
