"""Elementwise formulas, which a GPU computes in one launch.

A formula is array code whose first parameter is the namespace, and its callers leave that out. It may use operators,
``where`` and elementwise functions, but no indexing, reduction, cast or other formula. ``cupy.fuse`` adds two rules:

- Each result takes the shape of all the operands broadcast together, so each must depend on enough of them.
- A plain number takes its precision from the array that it meets, so ``where(condition, 1.0, 0.0)`` is not float64.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any

from gpuclf.backend.arrays import Array, namespace

formulas: list["Formula"] = []


class Formula:
    """A formula with its launcher."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        update_wrapper(self, function)
        formulas.append(self)

    @cached_property
    def on_gpu(self) -> Callable[..., Any]:
        import cupy

        return cupy.fuse(kernel_name=self.function.__name__)(lambda *operands: self.function(cupy, *operands))

    def __call__(self, first: Array, *others: Array | float) -> Any:
        xp = namespace(first)
        return self.on_gpu(first, *others) if xp.is_cupy and xp.compiled else self.function(xp, first, *others)


def fused(function: Callable[..., Any]) -> Formula:
    """Make a function a formula. Call the result with an array, and then arrays or Python floats."""
    return Formula(function)
