"""Arrays that refuse to be written to."""

from collections.abc import Callable
from functools import cache
from typing import Any

from gpuclf.backend.arrays import Array, namespace

_OPERATORS = (
    "add",
    "sub",
    "mul",
    "matmul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
)
_CUPY_WRITERS = ("__setitem__", "fill", "partition", "put", "set", "sort", *(f"__i{name}__" for name in _OPERATORS))


def read_only(array: Array) -> Array:
    """The array's values, through which it cannot be changed. On NumPy and CuPy a write raises ``ValueError``."""
    xp = namespace(array)
    if xp.is_numpy:
        view = array.view()
        view.flags.writeable = False
        return view
    # Other libraries have no such flag. With a copy, a write that gets past the guard still harms nothing.
    with xp.active():
        copy = xp.asarray(array, copy=True)
        if not xp.is_cupy:
            return copy
        guarded = copy.view(type=_guarded_cupy_array())
    guarded.guarded_memory = copy.data.mem
    return guarded


@cache
def _guarded_cupy_array() -> type:
    import cupy

    class GuardedArray(cupy.ndarray):
        """CuPy hands this type on to views and to new arrays alike. Only the views share the guarded memory."""

        def __array_finalize__(self, source: Any) -> None:
            self.guarded_memory = getattr(source, "guarded_memory", None)

    def guard(write: Callable[..., Any]) -> Callable[..., Any]:
        def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
            if self.data.mem is self.guarded_memory:
                raise ValueError("This array is read-only. Change a copy of it.")
            return write(self, *args, **kwargs)

        return checked

    for name in _CUPY_WRITERS:
        if hasattr(cupy.ndarray, name):
            setattr(GuardedArray, name, guard(getattr(cupy.ndarray, name)))
    return GuardedArray
