"""NumPy and SciPy in place of NVIDIA's closed libraries, working on the same memory.

Each stand-in sits as low in CuPy as is practical, so that CuPy's own checks and copies still run. A routine that
has none raises ``NotImplementedError`` with its name.
"""

import ctypes
import re
import sys
from functools import partial
from types import ModuleType

import numpy as np

from tests.emulator.counting import Operation, Product, Sort, note, on_device, uncounted

SOLVER_BYTES = 8 << 10  # the workspace that cuSOLVER's batched eigh takes for each matrix
_CUB_TILE = 4096  # the elements that a block of CUB's reductions loads at once
_FLOATS = {0: np.float32, 1: np.float64}  # by cudaDataType
_quiet = np.errstate(all="ignore")  # a GPU warns of nothing


def _at(pointer, dtype, shape, steps=None):
    """Device memory as a NumPy array. ``steps`` are strides, in elements."""
    dtype = np.dtype(dtype)
    if 0 in shape:
        return np.empty(shape, dtype)
    first = np.frombuffer((ctypes.c_char * dtype.itemsize).from_address(pointer), dtype)
    steps = np.cumprod([1, *shape[:0:-1]])[::-1] if steps is None else steps
    return np.lib.stride_tricks.as_strided(first, shape, [step * dtype.itemsize for step in steps][: len(shape)])


def _view(array):
    return _at(array.data.ptr, array.dtype, array.shape, [stride // array.itemsize for stride in array.strides])


def _upload(array, order="C"):
    import cupy

    with uncounted():
        return cupy.asarray(array, order=order)


# ---- cuBLAS, whose matrices are stored by columns. Each product is C[m, n] = A[m, k] @ B[k, n].
# The parameters are cuBLAS's own, in its order: a handle, whether to transpose A and B, and for each matrix its
# address, type, leading dimension and step within a batch. alpha and beta are taken to be 1 and 0, as in a matmul.


def _matrices(pointer, dtype, rows, columns, leading, transposed=False, count=1, step=0):
    return _at(pointer, dtype, (count, rows, columns), (step, leading, 1) if transposed else (step, 1, leading))


def _note_product(dtype, elements, multiplications):
    array_bytes = np.dtype(dtype).itemsize * elements
    note(Product("cuBLAS product", array_bytes=array_bytes, flops=2 * multiplications, is_float64=dtype == np.float64))


@on_device
@_quiet
def _gemm_strided(_, turn_a, turn_b, m, n, k, alpha, a, kind, lda, step_a, b, kind_b, ldb, step_b, beta, c, *rest):
    _kind_c, ldc, step_c, count, *_ = rest
    dtype = _FLOATS[kind]
    left = _matrices(a, dtype, m, k, lda, turn_a, count, step_a)
    right = _matrices(b, dtype, k, n, ldb, turn_b, count, step_b)
    out = _matrices(c, dtype, m, n, ldc, False, count, step_c)
    np.matmul(right.mT, left.mT, out=out.mT)
    _note_product(dtype, left.size + right.size + out.size, count * m * n * k)


def _gemm(_, turn_a, turn_b, m, n, k, alpha, a, kind, lda, b, kind_b, ldb, beta, c, kind_c, ldc, *rest):
    _gemm_strided(_, turn_a, turn_b, m, n, k, alpha, a, kind, lda, 0, b, kind_b, ldb, 0, beta, c, kind_c, ldc, 0, 1)


@on_device
@_quiet
def _gemm_by_pointers(dtype, _, turn_a, turn_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
    lefts, rights, outs = (_at(table, np.int64, (count,)).tolist() for table in (a, b, c))
    for left, right, out in zip(lefts, rights, outs, strict=True):
        left, right = _matrices(left, dtype, m, k, lda, turn_a), _matrices(right, dtype, k, n, ldb, turn_b)
        np.matmul(right.mT, left.mT, out=_matrices(out, dtype, m, n, ldc).mT)
    elements = len(set(lefts)) * m * k + len(set(rights)) * k * n + count * m * n
    _note_product(dtype, elements, count * m * n * k)


@on_device
def _geam(dtype, _, turn_a, turn_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc):
    """CuPy calls this only to copy A into another layout."""
    assert (_at(alpha, dtype, ()), _at(beta, dtype, ())) == (1, 0)
    out = _matrices(c, dtype, m, n, ldc)
    out[...] = _matrices(a, dtype, m, n, lda, turn_a)
    note(Operation("copy", array_bytes=2 * out.nbytes))


# ---- Thrust


def _sorted_order(values):
    """A vector of floats is sorted by its bits, which puts a NaN with a sign bit first."""
    if values.ndim == 1 and values.dtype.kind == "f":
        return np.lexsort((values, ~(np.isnan(values) & np.signbit(values))))
    return np.argsort(values, kind="stable")


def _note_sort(values):
    name = "Thrust sort of rows" if values.ndim > 1 else "Thrust sort"
    note(Sort(name, keys=values.size, key_bytes=values.itemsize, by_rows=values.ndim > 1))


@on_device
def _sort(dtype, data, keys, shape, descending=False):
    assert not descending, "a descending sort has no stand-in"
    values = _at(data, dtype, tuple(shape))
    values[...] = np.take_along_axis(values, _sorted_order(values), axis=-1)
    _note_sort(values)


@on_device
def _argsort(dtype, order, data, keys, shape, descending=False):
    assert not descending, "a descending sort has no stand-in"
    values = _at(data, dtype, tuple(shape))
    _at(order, np.int64, tuple(shape))[...] = _sorted_order(values)
    _note_sort(values)


# ---- CUB


@on_device
@_quiet
def _reduce(array, operation, axes, kept_axes, out=None, keepdims=False, size=0):
    import cupy
    from cupy.cuda import cub

    names = ("sum", "prod", "min", "max", "argmin", "argmax")
    name = {getattr(cub, f"CUPY_CUB_{name.upper()}"): name for name in names}[operation]
    result = getattr(np, name)(_view(array), axis=axes if kept_axes else None, keepdims=keepdims)
    if out is None:
        dtype = np.int64 if name.startswith("arg") else array.dtype
        out = cupy.ndarray(result.shape, dtype, order="C" if array.flags.c_contiguous else "F")
    _view(out)[...] = result
    serial_loads = (
        array.size / out.size / _CUB_TILE if kept_axes else 0
    )  # a segment has one block, and a whole array many
    note(Operation("CUB reduction", array_bytes=array.nbytes + out.nbytes, blocks=out.size, serial_loads=serial_loads))
    return out


@on_device
@_quiet
def _scan(array, operation):
    from cupy.cuda import cub

    values = _view(array)
    values[...] = {cub.CUPY_CUB_CUMSUM: np.cumsum, cub.CUPY_CUB_CUMPROD: np.cumprod}[operation](values)
    note(Operation("CUB scan", array_bytes=2 * array.nbytes, scan_passes=1))
    return array


# ---- cuSOLVER, which reports a failure in an array that CuPy reads only under ``errstate(linalg="raise")``


@on_device
@_quiet
def _solver(routine, *operands):
    """``routine(*operands)`` on the host. After a failure it is run on identity matrices, and spoiled with NaN."""
    from cupy.linalg import _util

    matrices, *others = (_view(operand) for operand in operands)
    note(Operation("cuSOLVER"))
    try:
        if not np.isfinite(matrices).all():
            raise np.linalg.LinAlgError
        results, failed = routine(matrices, *others), False
    except np.linalg.LinAlgError:
        identities = np.broadcast_to(np.eye(*matrices.shape[-2:], dtype=matrices.dtype), matrices.shape)
        results, failed = [result * np.nan for result in routine(identities, *others)], True
    _util._check_cusolver_dev_info_if_synchronization_allowed(_solver, _upload(np.array([failed], dtype=np.int32)))
    return tuple(_upload(result) for result in results)


def _eigh(matrices, triangle="L", with_vectors=True):
    import cupy

    _workspace = cupy.empty(SOLVER_BYTES * (matrices.size // matrices.shape[-1] ** 2), dtype=np.uint8)
    values, vectors = _solver(partial(np.linalg.eigh, UPLO=triangle), matrices.copy())
    _view(vectors)[..., ::2] *= -1  # cuSOLVER's signs are not LAPACK's
    return values, _upload(_view(vectors).mT).swapaxes(-2, -1)  # stored by columns, as CuPy's are


def _svd(matrices, full_matrices=True):
    return _solver(partial(np.linalg.svd, full_matrices=full_matrices), matrices)


def _cholesky(matrices):
    return _solver(lambda a: [np.linalg.cholesky(a)], matrices.copy())[0]


def _solve_batch(matrices, right):
    return _solver(lambda a, b: [np.linalg.solve(a, b)], matrices.copy(), right.copy())[0]


def _solve_in_place(matrix, right):
    _view(right)[...] = _view(_solver(lambda a, b: [np.linalg.solve(a, b)], matrix, right)[0])


# ---- cuSPARSE


@on_device
def _sparse_times_dense(sparse, dense, transa=False):
    from cupyx import cusparse

    assert dense.flags.f_contiguous and sparse.has_canonical_format, "cuSPARSE would misread these"
    sparse, dense = cusparse._cast_common_type(sparse, dense)
    note(Operation("cuSPARSE"))
    with uncounted():
        on_host = sparse.get()
    return _upload((on_host.T if transa else on_host) @ _view(dense), order="F")


@on_device
def _row_of_each_entry(_, row_starts, entries, rows, out, base):
    _at(out, np.int32, (entries,))[...] = np.repeat(np.arange(rows), np.diff(_at(row_starts, np.int32, (rows + 1,))))
    note(Operation("cuSPARSE"))


# ---- Putting them in place


class _NoStandIn(NotImplementedError, AttributeError):
    """Also an ``AttributeError``, for code that searches all modules for a name, as pickle does."""


class _Library(ModuleType):
    """A module of bindings in which constants are 0, handles and versions are made up, and little else exists."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if name.isupper():
            return 0
        if re.match("create|destroy|setMat|getVersion|get_build", name):
            return lambda *_: 13_000
        raise _NoStandIn(f"{self.__name__}.{name} has no stand-in in the emulator.")


_BINDINGS = {
    "cublas": {
        "CUBLAS_OP_T": 1,
        "gemmEx": _gemm,
        "gemmStridedBatchedEx": _gemm_strided,
        "sgemmBatched": partial(_gemm_by_pointers, np.float32),
        "dgemmBatched": partial(_gemm_by_pointers, np.float64),
        "sgeam": partial(_geam, np.float32),
        "dgeam": partial(_geam, np.float64),
    },
    "cusolver": {},
    "cusparse": {"xcsr2coo": _row_of_each_entry},
}


def hide_the_real_ones():
    """Before CuPy is imported: its bindings would load the real libraries."""
    from cupy_backends.cuda import libs

    for name, routines in _BINDINGS.items():
        library = sys.modules[f"{libs.__name__}.{name}"] = _Library(name)
        vars(library).update(routines)
        setattr(libs, name, library)
    sys.modules["cupyx.cusolver"] = _Library("cupyx.cusolver")


def install():
    import cupy
    import cupy.cublas
    import cupyx
    from cupy.cuda import cub, thrust
    from cupyx import cusparse, lapack

    thrust.sort, thrust.argsort = _sort, _argsort
    cub.device_reduce = cub.device_segmented_reduce = _reduce
    cub.device_scan = _scan
    cupyx.cusolver = sys.modules["cupyx.cusolver"]
    cupyx.cusolver.syevj = cupy.linalg._eigenvalue._syevd = _eigh
    cupy.linalg.svd, cupy.linalg.cholesky = _svd, _cholesky
    cupy.cublas.batched_gesv, lapack.gesv = _solve_batch, _solve_in_place
    cusparse.spmm, cusparse.check_availability = _sparse_times_dense, lambda name: name == "spmm"
