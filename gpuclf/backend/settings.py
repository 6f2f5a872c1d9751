"""How work is carried out. No setting changes a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Settings:
    kernels: bool = True  # False runs the portable version of every op
    gpu_shapes: bool = False  # True cuts work on a CPU as finely as on a GPU
    threads: int | None = None  # a cap on CPU threads
    budget: int | None = None  # bytes for one batch or block, in place of the device's own figure


_DEFAULTS = Settings()
_current: ContextVar[Settings] = ContextVar("gpuclf_settings", default=_DEFAULTS)
current = _current.get


@contextmanager
def override(**changes: Any) -> Iterator[None]:
    """Change fields of `Settings` for the calling thread and the work that it hands to the pool."""
    token = _current.set(replace(current(), **changes))
    try:
        yield
    finally:
        _current.reset(token)
