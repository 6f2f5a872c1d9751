"""Compiling and launching kernels on a GPU. Every use of ``cupyx.jit`` is in this file."""

import types
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gpuclf.backend.kernels import is_helper, thread, threads, used_globals

_BLOCK = 128
_MOST_BLOCKS = 1 << 20  # past this, each thread takes several items

# The transpiler runs at each signature's first launch, and reads our decorators in the source.
warnings.filterwarnings("ignore", r"Decorator (kernel|helper) may not supported in JIT", RuntimeWarning)


def _for_gpu(value: Any) -> Any:
    if value is thread:
        return _compile(_thread, device=True)
    if value is threads:
        return _compile(_threads, device=True)
    if is_helper(value):
        return _compile(value, device=True)
    return getattr(cupy, value.__name__) if isinstance(value, np.ufunc) else value


def _thread() -> Any:
    return np.int64(jit.grid(1))


def _threads() -> Any:
    return np.int64(jit.gridsize(1))


@cache
def _compile(function: Callable[..., Any], *, device: bool) -> Any:
    scope = {name: _for_gpu(value) for name, value in used_globals(function).items()}
    rebound = types.FunctionType(function.__code__, {"__name__": function.__module__, **scope})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental", FutureWarning)
        return jit.rawkernel(mode="numpy", device=device)(rebound)


def compile_kernel(function: Callable[..., None]) -> Any:
    """The kernel with its helpers and maths functions bound to CuPy's."""
    return _compile(function, device=False)


def launch(compiled: Any, items: int, args: Sequence[Any]) -> None:
    """Start one thread per work item on the device of the first argument."""
    with cupy.cuda.Device(args[0].device.id):
        ready = [cupy.ascontiguousarray(a) if isinstance(a, cupy.ndarray) else a for a in args]
        compiled((min(-(-items // _BLOCK), _MOST_BLOCKS),), (_BLOCK,), (0, items, *ready))
