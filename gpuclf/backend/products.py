"""Matrix products that a loop makes thousands of times, each into the same memory.

``cupy.matmul`` costs the host about three launches' time, mostly to find what is the same at every step: cuBLAS's
handle, and how to describe the operands. Here those are found once.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from gpuclf.backend.arrays import Array, Namespace, namespace

Product: TypeAlias = Callable[[Array, Array], Array]
Shape: TypeAlias = tuple[int, ...]

_CACHE_LINE_BYTES = 64
_THIN = 32  # rows or columns of a result, up to which a transposed operand is quick as it is

# cuBLAS computes alpha A B + beta C, and reads those two numbers from the host's memory.
_ALPHA_AND_BETA = {np.dtype(kind): np.array([1, 0], dtype=kind) for kind in (np.float64, np.float32)}


def as_operand(stack: Array) -> Array:
    """The stack in a memory order that `Products` takes, which on NumPy is any."""
    xp = namespace(stack)
    return stack if xp.is_numpy else xp.contiguous(stack)


class Products:
    """Makes products of stacks ``[N, rows, columns]``, for the calling thread on the current device.

    All have one dtype, ``float64`` or ``float32``. Except on NumPy, each matrix of a stack must be in C order, though
    there may be gaps between them.
    """

    def __init__(self, xp: Namespace, dtype: Any = None) -> None:
        self.xp = xp
        self.dtype = xp.float64 if dtype is None else dtype
        self._cublas = _Cublas() if xp.is_cupy and xp.compiled else None
        self._transposes: dict[Shape, Array] = {}

    def empty(self, shape: Shape) -> Array:
        """Memory for a result. It starts on a cache line, so that BLAS's vectors do not straddle two."""
        if not self.xp.is_numpy:
            return self.xp.empty(shape, dtype=self.dtype)  # a GPU's memory pool aligns every array
        size = math.prod(shape)
        memory = np.empty(size + _CACHE_LINE_BYTES, dtype=self.dtype)
        start = -memory.ctypes.data % _CACHE_LINE_BYTES // memory.itemsize
        return memory[start : start + size].reshape(shape)

    def into(self, out: Array, *, transpose_left: bool = False, transpose_right: bool = False) -> Product:
        """A function of two stacks that returns their product. It is quickest if it gets the same two each time.

        If ``xp.compiled`` the result is ``out``, which must not overlap an operand. Otherwise it is a new array.
        """
        if self._cublas is not None:
            return self._cublas.into(out, transpose_left, transpose_right)
        in_place = self.xp.compiled
        copies_right = transpose_right and min(out.shape[1:]) > _THIN

        def product(left: Array, right: Array) -> Array:
            left = left.mT if transpose_left else left
            right = right.mT if transpose_right else right
            if not in_place:
                return left @ right
            return np.matmul(left, self._in_c_order(right) if copies_right else right, out=out)

        return product

    def _in_c_order(self, right: Array) -> Array:
        """OpenBLAS takes twice as long over small matrices if the right one is transposed. A copy costs less."""
        if right.strides[2] == right.itemsize:
            return right
        if right.shape not in self._transposes:
            self._transposes[right.shape] = self.empty(right.shape)
        copy = self._transposes[right.shape]
        copy[...] = right
        return copy


class _Cublas:
    """CuPy's binding of the routine that ``cupy.matmul`` itself calls."""

    def __init__(self) -> None:
        import cupy

        self.cuda = cupy.cuda
        self.handle = cupy.cuda.get_cublas_handle()

    def into(self, out: Array, transpose_left: bool, transpose_right: bool) -> Product:
        """cuBLAS stores matrices by columns, so it sees each one's transpose, and is asked for outᵀ = rightᵀ leftᵀ."""
        cublas = self.cuda.cublas
        gemm = cublas.gemmStridedBatchedEx
        dtype = out.dtype
        kind = self.cuda.runtime.CUDA_R_64F if dtype == np.float64 else self.cuda.runtime.CUDA_R_32F
        alpha = _ALPHA_AND_BETA[dtype].ctypes.data
        count, rows, columns = out.shape
        operations = (cublas.CUBLAS_OP_T if flag else cublas.CUBLAS_OP_N for flag in (transpose_right, transpose_left))
        leading = (self.handle, *operations, columns, rows)
        result = (out.data.ptr, kind, *_steps(out.shape, out.strides, dtype))
        trailing = (alpha + dtype.itemsize, *result, count, kind, cublas.CUBLAS_GEMM_DEFAULT)
        last_left = None
        last_right = None
        arguments: tuple[int, ...] = ()

        def product(left: Array, right: Array) -> Array:
            nonlocal last_left, last_right, arguments
            if left is not last_left or right is not last_right:
                inner = left.shape[1 if transpose_left else 2]
                a = (right.data.ptr, kind, *_steps(right.shape, right.strides, dtype))
                b = (left.data.ptr, kind, *_steps(left.shape, left.strides, dtype))
                arguments = (*leading, inner, alpha, *a, *b, *trailing)
                last_left = left
                last_right = right
            gemm(*arguments)
            return out

        return product


@lru_cache(maxsize=256)
def _steps(shape: Shape, strides: Shape, dtype: np.dtype) -> tuple[int, int]:
    """The elements from one row of a stack to the next, and from one matrix to the next."""
    _, rows, columns = shape
    item = dtype.itemsize
    if (columns > 1 and strides[2] != item) or (rows > 1 and strides[1] != columns * item):
        raise ValueError(f"The matrices of a stack of shape {shape} and strides {strides} are not {dtype} in C order.")
    return columns, strides[0] // item
