"""Tracing one launch."""

import ctypes
import math
from functools import cache
from pathlib import Path

from tests import compiler
from tests.emulator import driver, threads
from tests.emulator.warps import nvrtc, ptx, translation
from tests.emulator.warps.records import SMS, WarpCounts

_OPTIONS = ("-O1", "-fno-strict-aliasing", "-march=x86-64-v3")


def _after_threads_header(*files):
    return threads.HEADER + "".join(Path(__file__).with_name(file).read_text() for file in files)


@cache
def _trace_grid():
    threads.library()
    code = _after_threads_header("program.h", "timing.h", "lockstep.cpp")
    function = ctypes.PyDLL(compiler.shared_library(code, *_OPTIONS, "-O2")).trace_grid
    word = ctypes.c_uint64
    function.argtypes = [ctypes.c_void_p, ctypes.POINTER(threads.Launch), word, word, word, ctypes.c_void_p]
    function.restype = ctypes.c_bool
    return function


@cache
def _program(source, options):
    """The address of the kernel's ``Program``, and its `Resources`."""
    compiled = nvrtc.compile_for_sm_90(source, options)
    header = compiler.precompiled_header(_after_threads_header("program.h"), *_OPTIONS)
    library = ctypes.CDLL(compiler.shared_library(header + translation.translate(ptx.parse(compiled.ptx)), *_OPTIONS))
    return ctypes.addressof(ctypes.c_char.in_dll(library, "program")), compiled.resources


def trace(kernel, launch, samples, seed):
    """Run the launch, with ``samples`` of its blocks in warps. Returns the kernel's `Resources` and the `WarpCounts`.

    Where threads wait for one another, every block is traced: it is hardly slower, and a sample could miss the longest.
    """
    program, resources = _program(kernel.source, kernel.options)
    if resources.resident_warps * 32 < launch.block_threads:
        raise threads.KernelFault(
            f"{kernel.name}: {launch.block_threads} threads of {resources.registers} registers do not fit in an SM"
        )
    counts = (ctypes.c_double * len(WarpCounts._fields))()
    samples = launch.blocks if kernel.threads_wait else min(samples, launch.blocks)
    at_once = min(resources.resident_blocks(launch.block_threads), math.ceil(launch.blocks / (SMS * driver.share())))
    if not _trace_grid()(program, launch, samples, at_once, seed, counts):
        raise threads.parted(kernel.name)
    return resources, WarpCounts(*counts)
