"""Every workload on a real GPU, with gpuclf's kernels under NVIDIA's ``compute-sanitizer``.

python -m tests.gpu.sanitizing
"""

import importlib
import pkgutil
import subprocess
import sys

import gpuclf
from gpuclf.backend import resolve_device, thread_count
from gpuclf.backend.kernels.launch import registry
from tests.gpu.test_kernels import WORKLOADS

PROGRAM = "compute-sanitizer"
TOOLS = ("memcheck", "racecheck", "synccheck")


def run_share(share, shares):
    import cupy

    cupy.cuda.set_allocator(None)  # within a pool's block, an overrun is a valid address
    xp = resolve_device("cuda")
    names = list(WORKLOADS)[share::shares]
    for name in names:
        WORKLOADS[name](xp)
    xp.device.synchronize()
    print(f"{len(names)} workloads ran.")


def main():
    for module in pkgutil.walk_packages(gpuclf.__path__, "gpuclf."):
        importlib.import_module(module.name)
    kernels = "|".join(sorted({kernel.function.__name__ for kernel in registry}))
    options = ["--error-exitcode", "1", "--kernel-name", f"regex=^({kernels})$"]
    shares = max(1, thread_count() // len(TOOLS))
    processes = [
        subprocess.Popen(
            [PROGRAM, "--tool", tool, *options, sys.executable, "-m", __spec__.name, str(share), str(shares)]
        )
        for tool in TOOLS
        for share in range(shares)
    ]
    return sum(process.wait() != 0 for process in processes)


if __name__ == "__main__":
    sys.exit(run_share(*map(int, sys.argv[1:])) if sys.argv[1:] else main())
