"""How much of a run goes to Numba, and so says nothing about the pace of its work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def compile_clock() -> Iterator[Callable[[], float]]:
    """Yields a function for the seconds spent so far on compiling kernels, or on loading them from the cache."""
    from numba.core import event

    with event.install_listener("numba:compiler_lock", event.TimingListener()) as timer:
        yield lambda: timer.duration if timer.done else 0.0
