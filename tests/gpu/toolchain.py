"""From a kernel to CUDA source, and from that to a GPU binary or a host library. None of it needs a GPU."""

import ctypes
import hashlib
import importlib.util
import os
import shutil
import subprocess
from collections import namedtuple
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

HEADER = Path(__file__).with_name("emulator.h")
BUILD = Path(__file__).parents[2] / "build" / "kernels"

Source = namedtuple("Source", "name head code options types")


@cache
def missing():
    """The first tool that is not installed, or None."""
    if importlib.util.find_spec("cupy") is None:
        return "CuPy"
    if shutil.which("g++") is None:
        return "g++"
    from cupy_backends.cuda.libs import nvrtc

    try:
        nvrtc.getVersion()
    except RuntimeError:
        return "NVRTC"
    return None


def signature(args):
    """Per argument, its dtype and its number of axes, which is None for a scalar."""
    return tuple((np.asarray(a).dtype.name, a.ndim if isinstance(a, np.ndarray) else None) for a in args)


@cache
def transpile(kernel, kinds):
    """The CUDA source that a launch with this `signature` compiles."""
    from cupyx.jit import _compile, _cuda_types

    from gpuclf.backend.cuda import OVERLOADS

    types = [
        _cuda_types.Scalar(dtype) if ndim is None else _cuda_types.CArray(dtype, ndim, True, True)
        for dtype, ndim in signature((0, 0)) + kinds
    ]
    bound = kernel.on_gpu
    result = _compile.transpile(bound._func, ["__global__"], bound._mode, types, _cuda_types.void)
    includes, code = result.code.split(OVERLOADS)
    return Source(result.func_name, includes + OVERLOADS, code, result.options, tuple(map(str, types)))


def _cached(suffix, recipe, make):
    """The file that ``make(path)`` writes, kept under the hash of its recipe."""
    path = BUILD / (hashlib.sha256(recipe.encode()).hexdigest()[:24] + suffix)
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")  # test workers build side by side
        make(draft)
        draft.replace(path)
    return path


def compile_for_gpu(sources):
    """One ``sm_90`` binary of all the sources, by CuPy's own route to NVRTC."""
    import cupy
    from cupy._core import core
    from cupy.cuda import compiler

    ((head, options),) = {(source.head, source.options) for source in sources}
    code = "\n".join([head, *(f"namespace kernel{i} {{\n{s.code}\n}}" for i, s in enumerate(sources))])

    def make(path):
        def compile_only(whole_source, all_options, *_, **__):
            path.write_bytes(compiler.compile_using_nvrtc(whole_source, all_options)[0])

        # The two steps that would ask the driver: finding the architecture, and loading the result.
        with (
            mock.patch.object(compiler, "_get_arch_for_options_for_nvrtc", return_value=("-arch=sm_90", "cubin")),
            mock.patch.object(compiler, "_compile_module_with_cache", compile_only),
        ):
            core.compile_with_cache(source=code, options=options)

    return _cached(".cubin", f"{cupy.__version__}{options}{code}", make).read_bytes()


def _gxx(path, *arguments, code=None):
    # Integers wrap and products are rounded, as in the GPU's build.
    command = ["g++", "-std=c++17", "-w", "-fPIC", "-fwrapv", "-ffp-contract=off", "-o", path, *arguments]
    done = subprocess.run(command, input=code, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


@cache
def _precompiled_header():
    version = subprocess.run(["g++", "--version"], text=True, capture_output=True, check=True).stdout
    return _cached(".gch", version + HEADER.read_text(), lambda path: _gxx(path, HEADER)).with_suffix("")


@cache
def compile_for_host(source):
    """``launch(blocks, block, fault, arguments)``, built against the stand-ins of ``emulator.h``."""
    arguments = ", ".join(f"*({ctype}*)arguments[{i}]" for i, ctype in enumerate(source.types))
    code = f"""#include "{_precompiled_header()}"
{source.code}
extern "C" bool launch(unsigned blocks, unsigned block, Overrun* fault, void** arguments) {{
  return run_backwards(blocks, block, fault, [&] {{ {source.name}({arguments}); }});
}}
"""
    library = _cached(".so", code, lambda path: _gxx(path, "-shared", "-x", "c++", "-", code=code))
    launch = ctypes.CDLL(str(library)).launch
    launch.argtypes, launch.restype = [ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p], ctypes.c_bool
    return launch
