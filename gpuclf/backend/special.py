"""Each library's own special functions."""

from importlib import import_module
from typing import Any

from gpuclf.backend.arrays import Namespace


def special_functions(xp: Namespace) -> Any:
    """``scipy.special`` for NumPy, and its counterpart for CuPy."""
    return import_module("cupyx.scipy.special" if xp.is_cupy else "scipy.special")
