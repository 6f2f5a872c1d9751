"""Compiling kernels for the CPU, with Numba. Only `cache`, `inlining`, `intrinsics` and this use its private parts."""

import ast
import copy
import gc
import hashlib
import types
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.compiler import Compiler

from gpuclf.backend.kernels import grids, inlining, intrinsics
from gpuclf.backend.kernels.cache import KernelCache
from gpuclf.backend.kernels.flatten import Flat, rewriting

# Kernels allocate nothing, so they need no reference counts; and they divide by zero as a GPU does.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_OPTIONS |= {"no_rewrites": True}  # those look for array expressions, of which kernels have none
_OWN_FILES = (__file__, grids.__file__, inlining.__file__, intrinsics.__file__)
_OWN_SOURCE = hashlib.sha256(b"".join(Path(file).read_bytes() for file in _OWN_FILES)).hexdigest()


class _UnsignedIndices(ast.NodeTransformer):
    """Rewrites ``a[i, j]`` to index with unsigned integers.

    Numba tests every signed index for wrapping round, which a GPU does not do and which keeps loops
    from being vectorised.
    """

    def visit_Subscript(self, node: ast.Subscript) -> ast.Subscript:
        self.generic_visit(node)
        if isinstance(node.slice, ast.Tuple):
            node.slice.elts = [self._unsigned(index) for index in node.slice.elts]
        else:
            node.slice = self._unsigned(node.slice)
        return node

    @staticmethod
    def _unsigned(index: ast.expr) -> ast.expr:
        if isinstance(index, ast.Constant):
            return index
        return ast.Call(ast.Name("_unsigned", ast.Load()), [index], [])


@cache
def _digest(flat: Flat) -> str:
    """Of all the source and constants behind a function."""
    parts = [flat.function.__module__, ast.unparse(flat.definition), repr(flat.constants)]  # loading imports the module
    parts += map(_digest, flat.helpers.values())
    return hashlib.sha256(repr((parts, _OWN_SOURCE)).encode()).hexdigest()


def _function(flat: Flat, definition: ast.FunctionDef) -> types.FunctionType:
    """The definition, which this changes, as Numba should see it."""
    scope = {"__name__": flat.function.__module__, "_signed": np.int64, "_unsigned": np.uint64, **flat.constants}
    scope |= {name: _compile_helper(callee) for name, callee in flat.helpers.items()}
    tree = _UnsignedIndices().visit(ast.Module([definition], []))
    exec(compile(ast.fix_missing_locations(tree), flat.function.__code__.co_filename, "exec"), scope)
    function: Any = scope.pop(definition.name)
    function.__qualname__ += _digest(flat)[:12]  # it names the machine code's symbols, which must not clash
    return function


@cache
def _compile_helper(flat: Flat) -> Any:
    if flat.function in intrinsics.INTRINSICS:
        return intrinsics.INTRINSICS[flat.function]

    def define() -> types.FunctionType:
        with rewriting:  # under Numba's own lock, so nothing may compile while it holds this one
            return _function(flat, copy.deepcopy(flat.definition))

    return inlining.inlined(flat.function.__name__, len(flat.places), cache(define), _OPTIONS)


class _Compiler(Compiler):
    """Numba makes millions of objects, and Python would search them for garbage again and again."""

    def compile_extra(self, func: Any) -> Any:
        collects = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if collects:
                gc.enable()


def compile_kernel(flat: Flat) -> Callable[..., None]:
    """A dispatcher that compiles the kernel for each signature, or loads it from the cache."""
    dispatcher = numba.njit(pipeline_class=_Compiler, **_OPTIONS)(_function(flat, grids.for_cpu(flat)))
    name = f"{flat.function.__module__}.{flat.function.__name__}"
    dispatcher._cache = KernelCache(name, _digest(flat) + repr(grids.item_names(flat)))
    return dispatcher
