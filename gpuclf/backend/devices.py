"""Choosing a device by name."""

import platform
import sys
from functools import cache
from typing import Any

import numpy as np

from gpuclf.backend.arrays import Namespace, host, is_array, move, namespace

_INSTALL = (
    'From the gpuclf folder, run pip install ".[cuda13]" (or ".[cuda12]" for a CUDA 12 driver) '
    "on a machine with an NVIDIA GPU and its driver."
)


@cache
def cuda_problem() -> str | None:
    """Why there is no working GPU, or None if there is one."""
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed"
    try:
        # Counting devices proves nothing about NVRTC or cuBLAS, so use both.
        square = cupy.ones((2, 2))
        float((square @ square + 1).sum())
    except Exception as error:  # drivers, loaders and the compiler each raise their own kind
        first_line = str(error).partition("\n")[0]
        return f"CuPy cannot use a GPU ({first_line})"
    return None


def resolve_device(device: str | Namespace) -> Namespace:
    """The namespace for ``"cpu"``, ``"cuda"`` or ``"auto"``, which says on stderr what it took."""
    if isinstance(device, Namespace):
        return device
    if device not in ("cpu", "cuda", "auto"):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'auto'; got {device!r}.")
    if device == "cpu":
        return host
    problem = cuda_problem()
    if device == "auto":
        _announce(f"the CPU: {problem}" if problem else "the GPU")
    elif problem:
        raise RuntimeError(f"device='cuda' needs a working GPU, but {problem}. {_INSTALL}")
    if problem:
        return host
    import cupy

    return namespace(cupy.empty(0))


def is_device_fault(error: BaseException) -> bool:
    """Whether the GPU, its driver or its compiler raised this, so that it says nothing about a model."""
    return type(error).__module__.partition(".")[0] in ("cupy", "cupy_backends")


def hardware_name(xp: Namespace) -> str:
    """The GPU's model, or the CPU's architecture."""
    if not xp.is_cupy:
        return platform.machine()
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(xp.device.id)["name"].decode()


@cache
def _announce(choice: str) -> None:
    print(f"gpuclf: device 'auto' took {choice}", file=sys.stderr)


def to_device(array: Any, device: str | Namespace) -> Any:
    """The array on ``"cpu"``, ``"cuda"`` or ``"auto"``. Sparse matrices stay sparse."""
    xp = resolve_device(device)
    if hasattr(array, "tocsr"):
        return _sparse_to(array, xp)
    if not is_array(array):
        array = np.asarray(array)
    if xp is not host and isinstance(array, np.ndarray) and array.dtype.kind not in "biuf":
        raise TypeError(f"Only numbers can move to a GPU, not {array.dtype}. Text labels may stay on the CPU.")
    return move(array, xp)


def _sparse_to(matrix: Any, xp: Namespace) -> Any:
    if namespace(matrix) is xp:
        return matrix
    on_host = matrix if namespace(matrix) is host else matrix.get()
    if xp is host:
        return on_host
    from cupyx.scipy import sparse

    with xp.active():  # CuPy's sparse matrices hold no integers
        return sparse.csr_matrix(on_host.tocsr().astype(np.result_type(on_host.dtype, np.float32)))
