"""Kernels and their launches. ``docs/dev/kernels.md`` has the rules for writing one.

A kernel's body handles one item. Its parameters before the ``/`` come from the grid, which a launch has in brackets::

    @kernel
    def _add_to_rows(row: int, columns: range, /, amounts: Array, table: Array) -> None:
        for column in columns:
            table[row, column] += amounts[row]

    _add_to_rows[n_rows, spans(xp, n_columns, cpu=4096)](amounts, table)
"""

import inspect
import math
from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from gpuclf.backend.arrays import Namespace
from gpuclf.backend.interrupts import stop_if_asked
from gpuclf.backend.kernels import grids
from gpuclf.backend.kernels.flatten import (
    Flat,
    Place,
    flatten,
    optional_places,
    record_class,
    remember_source,
    rewriting,
)
from gpuclf.backend.kernels.grids import Grid, Spans
from gpuclf.backend.memory import slices
from gpuclf.backend.pool import parallel_map, thread_count

# Waking a thread takes about as long as this many simple steps.
_STEPS_WORTH_A_THREAD = 60_000
_SLICES_PER_THREAD = 4
_MOST_STEPS_IN_A_SLICE = 50_000_000  # a fraction of a second, since Ctrl-C waits for compiled code to return
_CACHE_LINES = 16  # int64 words that keep two threads' scratch out of each other's cache lines

_SCALARS = frozenset({bool, int, float})

# A launch cannot be sliced within an item, and a lone GPU thread may take a microsecond for a step.
MOST_LANE_STEPS = 1 << 20

registry: list["Kernel"] = []


class Variant:
    """A kernel for one choice of its optional values."""

    def __init__(self, flat: Flat, names: list[str]) -> None:
        self.flat = flat
        self.places = [place for place in flat.places if place[0] in names]
        if flat.written.isdisjoint(self.places):
            raise TypeError(f"{flat.function.__name__} writes to none of its arguments.")
        self.first_output = min(map(self.places.index, flat.written.intersection(self.places)))  # it tells the device
        # From a launch's arguments to the compiled kernel's. It is generated, since it runs at every launch.
        self.flat_arguments = eval(f"lambda {', '.join(names)}: [{', '.join(map('.'.join, self.places))}]")

    @cached_property
    def on_cpu(self) -> Callable[..., None]:
        from gpuclf.backend.kernels.cpu import compile_kernel  # Numba is slow to import

        with rewriting:
            return compile_kernel(self.flat)

    @cached_property
    def on_gpu(self) -> Any:
        from gpuclf.backend.kernels.cuda import Launcher  # only users with a GPU have CuPy

        return Launcher(self.flat, self.in_c_order)

    def in_c_order(self, arguments: list[Any]) -> list[Any]:
        """The arguments with a copy of each array that has another layout, so that one compilation serves all."""
        return [a if type(a) in _SCALARS or a.flags.c_contiguous else self._copy(a, arguments) for a in arguments]

    def _copy(self, array: Any, arguments: list[Any]) -> Any:
        for place, value in zip(self.places, arguments, strict=True):
            if value is array and place in self.flat.written:
                name = ".".join(place)
                raise ValueError(f"{self.flat.function.__name__} writes to {name}, which must be C-contiguous.")
        return array.copy()


class Kernel:
    """A kernel with its launcher."""

    def __init__(self, function: Callable[..., None]) -> None:
        remember_source(function)
        self.function = function
        self.variants: dict[tuple[bool, ...], Variant] = {}  # by which optional values are None
        registry.append(self)

    @cached_property
    def _names(self) -> list[str]:
        """The parameters that a launch passes."""
        parameters = inspect.signature(self.function).parameters.values()
        return [p.name for p in parameters if p.kind is not p.POSITIONAL_ONLY and p.name != "scratch"]

    @cached_property
    def _optional(self) -> list[Place]:
        return list(optional_places(self.function))

    @cached_property
    def _which_are_none(self) -> Callable[..., tuple[bool, ...]]:
        """A generated function of a launch's arguments. It also checks that each record is of its class."""
        classes = {name: kind for name in self._names if (kind := record_class(self.function, (name,)))}
        checks = [f"({name}.__class__ is _classes['{name}'] or {name} is None)" for name in classes]
        tests = []
        for place in self._optional:
            outer = [other for other in self._optional if place[: len(other)] == other]
            tests.append(" or ".join(f"{'.'.join(other)} is None" for other in outer) + ",")

        def refuse(*args: Any) -> NoReturn:
            given = dict(zip(self._names, args, strict=True))
            name = next(name for name, kind in classes.items() if not isinstance(given[name], kind | None))
            wanted = classes[name].__name__
            raise TypeError(f"{self.function.__name__} takes a {wanted} as {name}, not {type(given[name])}.")

        names = ", ".join(self._names)
        source = f"lambda {names}: ({' '.join(tests)}) if {' and '.join(checks) or True} else _refuse({names})"
        return eval(source, {"_classes": classes, "_refuse": refuse})

    def variant(self, *args: Any) -> Variant:
        """The variant that a launch with these arguments takes."""
        are_none = self._which_are_none(*args)
        with rewriting:
            if are_none not in self.variants:
                absent = frozenset(place for place, is_none in zip(self._optional, are_none, strict=True) if is_none)
                self.variants[are_none] = Variant(flatten(self.function, absent), self._names)
        return self.variants[are_none]

    def __getitem__(self, grid: Grid | int | Spans) -> Callable[..., None]:
        return partial(self.launch, grid if type(grid) is tuple else (grid,))

    def launch(
        self,
        grid: Any,
        *args: Any,
        steps: float = 1,
        sizes: Any = None,
        scratch: int | tuple[int, ...] = (),
        lanes: int = 1,
    ) -> None:
        """Run every item of the grid, where the arrays live. Scalars are Python's ``int``, ``float`` and ``bool``.

        steps
            About how many simple steps one element of the grid takes. A span has as many elements as its length.
        sizes
            Where items are uneven, this array scales the steps of each equal share of them. A GPU's is not read,
            since that would be a wait.
        scratch
            The shape of a last argument of that name: ``int64`` memory of the item's own, with arbitrary contents.
        lanes
            The threads of each item's team on a GPU: 1, or a power of two from 32 to 1024.
        """
        stop_if_asked()
        layout = items, numbers, _ = grids.lay_out(grid)
        if items == 0:
            return
        variant = self.variants.get(self._which_are_none(*args)) or self.variant(*args)
        arguments = variant.flat_arguments(*args)
        shape = scratch if isinstance(scratch, tuple) else (scratch,)
        output = arguments[variant.first_output]
        for axis in grid:
            steps *= axis.extent if type(axis) is Spans else int(axis)
        if not isinstance(output, np.ndarray):
            variant.on_gpu.launch(output.data.device_id, layout, arguments, shape, lanes, steps)
            return

        parts = _count_slices(steps if sizes is None else steps * int(np.add.reduce(sizes)) / len(sizes))
        arguments = [*numbers, *variant.in_c_order(arguments)]
        if parts < 2:
            _run_on_cpu(variant.on_cpu, arguments, shape, slice(0, items))
            return
        shares = slices(items, -(-items // parts)) if sizes is None else _even_shares(items, sizes.cumsum(), parts)
        parallel_map(partial(_run_on_cpu, variant.on_cpu, arguments, shape), shares, blas=False)


def launch_steps(xp: Namespace) -> float:
    """The most steps in a launch that is not sliced. A caller that can shorten its items should keep within them.

    Slices of a few long items would leave most of a GPU idle. A CPU needs only an item for each thread.
    """
    if not xp.is_cupy:
        return math.inf
    from gpuclf.backend.kernels.cuda import most_steps

    return most_steps(xp.device.id)


def _run_on_cpu(compiled: Callable[..., None], arguments: list[Any], scratch: tuple[int, ...], items: slice) -> None:
    if scratch:  # a thread's items take turns with one piece of memory, which stays in its cache
        size = math.prod(scratch)
        arguments = [*arguments, np.empty(size + _CACHE_LINES, dtype=np.int64)[:size].reshape(scratch)]
    compiled(items.start, items.stop, *arguments)


def _count_slices(steps: float) -> int:
    """Enough slices to keep all threads busy, and to keep each one short."""
    worth_a_thread = int(steps // _STEPS_WORTH_A_THREAD)
    if worth_a_thread < 2:
        return 1
    count = thread_count()
    shared = 1 if count == 1 else min(worth_a_thread, count * _SLICES_PER_THREAD)
    return max(shared, int(steps // _MOST_STEPS_IN_A_SLICE))


def _even_shares(items: int, work: np.ndarray, parts: int) -> list[slice]:
    """Slices of the items with about equal work, given its running total."""
    ends = np.interp(np.arange(1, parts) * (work[-1] / parts), np.append(0, work), np.arange(len(work) + 1))
    bounds = sorted({0, items, *np.rint(ends * (items / len(work))).astype(int).tolist()})
    return [slice(*pair) for pair in pairwise(bounds)]


def kernel(function: Callable[..., None]) -> Kernel:
    """Make a function a kernel."""
    return Kernel(function)


def with_registers(most: int) -> Callable[[Kernel], Kernel]:
    """Limit the registers of a kernel's threads on a GPU. More of them then run at once, but the rest is spilled."""

    def limit(limited: Kernel) -> Kernel:
        limited.function.__dict__["gpu_options"] = (f"--maxrregcount={most}",)
        return limited

    return limit
