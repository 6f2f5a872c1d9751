"""Building with ``g++``, and keeping what is built, as CuPy and Numba do."""

import hashlib
import os
import subprocess
import threading
from functools import cache
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpuclf", "test-builds")


def cached(suffix, recipe, make):
    """The file that ``make(path)`` writes, kept under the hash of its recipe."""
    path = CACHE / (hashlib.sha256(recipe.encode()).hexdigest()[:24] + suffix)
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")  # others may be building it too
        make(draft)
        draft.replace(path)
    return path


@cache
def _version():
    return subprocess.run(["g++", "--version"], text=True, capture_output=True, check=True).stdout


def _build(suffix, code, options):
    # Integers wrap and products are rounded, as in the GPU's build of gpuclf's kernels.
    command = ["g++", "-std=c++17", "-w", "-pipe", "-fPIC", "-fwrapv", "-ffp-contract=off", *options]

    def make(path):
        source = cached(".cpp", code, lambda draft: draft.write_text(code))
        done = subprocess.run([*command, source, "-o", path], text=True, capture_output=True)
        if done.returncode:
            raise OSError(f"g++ failed on {source}:\n{done.stderr[:3000]}")

    return cached(suffix, f"{_version()}{command}{code}", make)


def precompiled_header(code, *options):
    """The line that includes this code. It must come first in a `shared_library` with the same options."""
    return f'#include "{_build(".gch", code, [*options, "-x", "c++-header"]).with_suffix("")}"\n'


def shared_library(code, *options):
    """The path of a library built from this C++."""
    return str(_build(".so", code, [*options, "-shared", "-x", "c++"]))
