"""Compiling and launching kernels on a GPU. Every use of CuPy's private parts is in this file.

``cupyx.jit`` translates a kernel to CUDA C++, which is compiled behind ``prelude.cuh`` as a ``cupy.RawKernel``.
"""

import ast
import linecache
import sys
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import runtime
from cupy.cuda.runtime import getDevice
from cupyx import jit
from cupyx.jit import _compile, _cuda_types
from cupyx.jit._internal_types import BuiltinFunc, Data

from gpuclf.backend.interrupts import stop_if_asked
from gpuclf.backend.kernels import grids, teams
from gpuclf.backend.kernels.flatten import Flat, rewriting
from gpuclf.backend.kernels.primitives import add_rotate_xor, atomic_add
from gpuclf.backend.memory import slices

OPTIONS = ("--std=c++17", "--fmad=false")  # a * b + c is rounded twice, so that near ties fall as on a CPU
_BLOCK_THREADS = 128  # unless a team needs more
# For one multiprocessor, if float64 were as quick as float32. On a GeForce this leaves a step 80 float64 operations
# or more, or eight reads from anywhere in memory, for a launch to end within a second.
_MULTIPROCESSOR_STEPS = 1 << 30
_INT64 = _cuda_types.Scalar(np.int64)


class Signature(NamedTuple):
    """All that one compilation of a kernel depends on."""

    flat: Flat
    kinds: tuple[Any, ...]  # of the arguments: a scalar's class, or an array's dtype, axes and if it is small
    single: tuple[int, ...]  # the axes of the grid whose spans have one element
    lanes: int


class _CudaFunction(BuiltinFunc):
    """A function of ``prelude.cuh`` or ``teams.cuh``. By default its result has its argument's type, or int64."""

    def __init__(self, name: str, result: Any = None) -> None:
        self.name = name
        self.result = result

    def call(self, env: Any, *given: Any) -> Any:
        values = [Data.init(value, env) for value in given]
        result = self.result or (values[0].ctype if values else _INT64)
        return Data(f"{self.name}({', '.join(value.code for value in values)})", result)


class _Extreme(_CudaFunction):
    """``max`` or ``min`` of two numbers, in their common type."""

    def call(self, env: Any, *given: Any) -> Any:
        one, other = (Data.init(value, env) for value in given)
        ctype = _cuda_types.Scalar(np.result_type(one.ctype.dtype, other.ctype.dtype))
        return Data(f"{self.name}<{ctype}>({one.code}, {other.code})", ctype)


class _AddAtomically(BuiltinFunc):
    """CUDA's atomic add takes no signed 64-bit integers, but unsigned ones wrap round to the same bits."""

    def call(self, env: Any, table: Any, line: Any, place: Any, amount: Any) -> Any:
        if table.ctype.dtype != np.int64:
            raise TypeError(f"atomic_add takes a table of int64, not of {table.ctype.dtype}.")
        line, place, amount = (Data.init(value, env).code for value in (line, place, amount))
        element = f"{table.code}._indexing(STD::make_pair({line}, {place}))"
        return Data(f"atomicAdd((unsigned long long*)&{element}, (unsigned long long){amount})", _cuda_types.void)


def _function(flat: Flat, definition: ast.FunctionDef, in_team: bool) -> Any:
    """The definition as a function whose helpers and maths functions are CuPy's."""
    scope = {"_own_item": _CudaFunction("own_item"), "_signed": np.int64, "_unsigned": np.uint64}
    scope |= {"max": _Extreme("python_max"), "min": _Extreme("python_min")}
    scope |= {name: _helper(callee, in_team) for name, callee in flat.helpers.items()}
    for name, value in flat.constants.items():
        scope[name] = getattr(cupy, value.__name__) if isinstance(value, np.ufunc) else value
    # The transpiler asks `inspect` for the source, which finds it in the line cache.
    source = ast.unparse(definition) + "\n"
    file = f"<{flat.function.__module__}.{definition.name} {hash(source):x}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), scope)
    return scope[definition.name]


@cache
def _helper(flat: Flat, in_team: bool) -> Any:
    if flat.function is atomic_add:
        return _AddAtomically()
    if flat.function is add_rotate_xor:
        return _CudaFunction("add_rotate_xor", _cuda_types.Tuple([_INT64, _INT64]))
    if in_team and flat.function.__module__ == teams.__name__:
        counts = flat.function in (teams.team_count, teams.team_count_before)
        return _CudaFunction(flat.function.__name__, _INT64 if counts else None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental", FutureWarning)
        return jit.rawkernel(mode="numpy", device=True)(_function(flat, flat.definition, in_team))


def transpile(signature: Signature) -> str:
    """The kernel and its helpers in CUDA C++, with no headers."""
    types = [
        _cuda_types.Scalar(kind) if isinstance(kind, type) else _cuda_types.CArray(kind[0], kind[1], True, kind[2])
        for kind in signature.kinds
    ]
    with rewriting:
        definition = grids.for_gpu(signature.flat, signature.single)
        types = [_INT64] * (len(definition.args.args) - len(types)) + types  # the grid's numbers come first
        function = _function(signature.flat, definition, signature.lanes > 1)
        code = _compile.transpile(function, ['extern "C"', "__global__"], "numpy", types, _cuda_types.void).code
    lines = [line for line in code.splitlines() if not line.startswith("#include")]
    return "\n".join(lines).replace("ptrdiff_t", "long long")  # one type for int64, as templates need


def module_source(signature: Signature) -> str:
    """All that NVRTC compiles for a kernel."""
    files = ["prelude.cuh", "teams.cuh"] if signature.lanes > 1 else ["prelude.cuh"]
    headers = [Path(__file__).with_name(file).read_text(encoding="utf-8") for file in files]
    parts = [f"constexpr int LANES = {signature.lanes};", *headers, transpile(signature)]
    return "\n".join(["namespace gpuclf {", *parts, "}", "using namespace gpuclf;"])


class _Notice:
    """Takes NVRTC's log, of which there is one only if a kernel was not in CuPy's cache."""

    given = False

    def write(self, log: str) -> None:
        if not self.given:
            self.given = True
            print("gpuclf: compiling GPU kernels. This happens once; CuPy keeps them on disk.", file=sys.stderr)


_notice = _Notice()


def _compile_kernel(signature: Signature) -> Any:
    function = signature.flat.function
    options = OPTIONS + getattr(function, "gpu_options", ())
    compiled = cupy.RawKernel(module_source(signature), function.__name__, options)
    compiled.compile(log_stream=_notice)
    return compiled


@cache
def most_steps(device: int) -> int:
    """The steps that one launch may take. A GPU that drives a display is reset if a launch takes about two seconds."""
    multiprocessors = runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, device)
    slowness = runtime.deviceGetAttribute(runtime.cudaDevAttrSingleToDoublePrecisionPerfRatio, device)
    return multiprocessors * _MULTIPROCESSOR_STEPS // slowness


@cache
def _no_scratch(device: int) -> Any:
    """For any number of items that need none."""
    return cupy.empty((2**31 - 1, 0), dtype=np.int64)


class Launcher:
    """Launches one variant of a kernel. Its own time adds to every launch's, so it does as little as it can."""

    def __init__(self, flat: Flat, in_c_order: Callable[[list[Any]], list[Any]]) -> None:
        self.flat = flat
        self.in_c_order = in_c_order
        self.compiled: dict[tuple[Any, ...], Any] = {}
        self.describe: Callable[..., tuple[Any, ...]] = self._describe_first

    def _describe_first(self, *arguments: Any) -> tuple[Any, ...]:
        """Whether all arrays are C-contiguous, whether all are under 2 GiB, and each argument's dtype or class.

        The first launch shows which arguments are arrays, and a generated function takes over from there.
        The kernel's own code fixes their numbers of axes.
        """
        names = [f"a{position}" for position in range(len(arguments))]
        arrays = [name for name, value in zip(names, arguments, strict=True) if type(value) is cupy.ndarray]
        contiguous = " and ".join(f"{name}._c_contiguous" for name in arrays)
        small = " and ".join(f"{name}._index_32_bits" for name in arrays)
        kinds = ", ".join(f"{name}.dtype" if name in arrays else f"{name}.__class__" for name in names)
        self.describe = eval(f"lambda {', '.join(names)}: ({contiguous}, {small}, {kinds})")
        return self.describe(*arguments)

    def launch(
        self, device: int, layout: grids.Layout, arguments: list[Any], scratch: Any, lanes: int, steps: float
    ) -> None:
        """Start a team for each item, in as many slices as the ``steps`` of them all call for."""
        if device != getDevice():
            with cupy.cuda.Device(device):
                return self.launch(device, layout, arguments, scratch, lanes, steps)
        items, numbers, single = layout
        given = arguments
        if scratch:
            given = [*given, _no_scratch(device) if scratch == (0,) else cupy.ndarray((items, *scratch), np.int64)]
        key = (self.describe(*given), single, lanes)
        compiled = self.compiled.get(key)
        if compiled is None:
            contiguous, small = key[0][:2]
            if not contiguous:
                return self.launch(device, layout, self.in_c_order(arguments), scratch, lanes, steps)
            kinds = tuple((a.dtype, a.ndim, small) if type(a) is cupy.ndarray else type(a) for a in given)
            compiled = self.compiled[key] = _compile_kernel(Signature(self.flat, kinds, single, lanes))
        threads = _BLOCK_THREADS if lanes <= teams.WARP else lanes
        most = most_steps(device)
        if 2 * steps <= most:
            compiled((-(-items * lanes // threads),), (threads,), (0, items, *numbers, *given))
            return
        for share in slices(items, max(int(items * most / steps), 1)):
            blocks = -(-(share.stop - share.start) * lanes // threads)
            compiled((blocks,), (threads,), (share.start, share.stop, *numbers, *given))
            cupy.cuda.get_current_stream().synchronize()  # or long launches would queue up, and Ctrl-C wait for all
            stop_if_asked()
