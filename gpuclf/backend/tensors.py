"""PyTorch tensors as NumPy or CuPy arrays, and back, over the same memory. PyTorch is never imported here."""

import sys
from importlib.util import find_spec
from typing import Any

import numpy as np


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever made a tensor has imported it
    return isinstance(value, getattr(torch, "Tensor", ()))


def view_tensor(value: Any) -> Any:
    """A tensor's memory as a NumPy or CuPy array, with no gradients. Anything else stays as it is.

    A tensor on a device that neither library reaches stays a tensor, and takes the portable ops.
    """
    if not is_tensor(value):
        return value
    torch = sys.modules["torch"]
    if value.layout != torch.strided:
        raise TypeError("PyTorch's sparse tensors are not supported. Pass tensor.to_dense(), or a SciPy sparse matrix.")
    tensor = value.detach()
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float32, torch.float64):
        tensor = tensor.float()  # NumPy has no bfloat16 or float8; float32 holds their values exactly
    if tensor.device.type == "cpu":
        return tensor.numpy(force=True)
    if tensor.device.type == "cuda" and find_spec("cupy"):
        import cupy

        with cupy.cuda.Device(tensor.device.index):
            return cupy.from_dlpack(tensor)  # which also orders CuPy's stream after PyTorch's
    return tensor


def as_tensor(array: Any) -> Any:
    """A tensor over an array of numbers. Text and other labels, which no tensor holds, stay as they are."""
    if is_tensor(array):
        return array
    torch = sys.modules["torch"]
    if not isinstance(array, np.ndarray):
        with array.device:
            return torch.from_dlpack(array)
    return torch.from_numpy(np.require(array, requirements=["C", "W"])) if array.dtype.kind in "biuf" else array
