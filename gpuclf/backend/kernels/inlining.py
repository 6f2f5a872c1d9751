"""Compiling a helper for the CPU, only as far as the kernels that inline it need.

Through ``numba.njit``, each helper would also be optimised by itself and turned into machine code that nothing calls,
and once more for each constant that it is passed. That is a third of the time that a kernel takes to compile.
"""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.extending import intrinsic


class _OnlyLinked(codegen.JITCodeLibrary):
    """LLVM's intermediate code, which goes no further."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def inlined(name: str, n_parameters: int, define: Callable[[], Any], options: dict[str, Any]) -> Any:
    """What compiled code can call for the function that ``define`` gives. ``options`` are those of ``numba.njit``.

    A kernel that comes from the cache never has its helpers defined.
    """

    def compile_for(typing: Any, *types: Any) -> Any:
        function = define()
        flags: Any = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, options | {"nopython": True, "forceinline": True})
        flags.no_compile = flags.no_cpython_wrapper = True
        target = cpu_target.target_context
        library = _OnlyLinked(target.codegen(), function.__qualname__)
        compiled = compiler.compile_extra(typing, target, function, types, None, flags, {}, library)

        def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            context.add_linking_libs([library])
            return context.call_internal(builder, compiled.fndesc, signature, args)

        return compiled.signature, call

    parameters = [Parameter(f"_{place}", Parameter.POSITIONAL_OR_KEYWORD) for place in range(1 + n_parameters)]
    compile_for.__dict__["__signature__"] = Signature(parameters)  # Numba would pass *types as one tuple
    compile_for.__name__ = name
    return intrinsic(compile_for)
