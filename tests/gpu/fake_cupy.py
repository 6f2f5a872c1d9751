"""A stand-in for CuPy that computes with NumPy, for the compiled paths that array-api-strict never takes.

It refuses what CuPy refuses or gets silently wrong, and counts calls, launches and waits for the device. Where
CuPy is installed, each name and its arguments are checked against the real one. It proves nothing about
CuPy's own arithmetic.
"""

import importlib.util
import inspect
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from types import ModuleType, SimpleNamespace

import array_api_compat.numpy
import numpy as np
import pytest
import scipy.sparse
import scipy.special

from gpuclf.backend import devices, resolve_device
from gpuclf.backend.kernels import Kernel

counts = Counter()  # "calls", "launches", "uploads" and "syncs"

# These need a number from the device to shape their result, or to check their input.
_SYNCING = {"argpartition", "argwhere", "bincount", "clip", "flatnonzero", "item", "lstsq", "nanmax", "nanmin"}
_SYNCING |= {"nonzero", "pinv", "sign", "tolist", "unique", "unique_all", "unique_counts", "unique_inverse"}
_SYNCING |= {"unique_values"}
_FROM_SHAPES = {"arange", "empty", "eye", "linspace", "ones", "zeros"}
_FROM_HOST_VALUES = _FROM_SHAPES | {"array", "asarray", "broadcast_shapes", "full"}
_FROM_HOST_VALUES |= {"finfo", "iinfo", "isdtype", "result_type"}


class Refused(BaseException):
    """CuPy would raise, or go wrong in silence. No ``except Exception`` can turn this into a failed fit."""


class Device(nullcontext):
    mem_info = (8 << 30, 8 << 30)

    def __init__(self, id=0):
        super().__init__(self)
        self.id = id

    def __eq__(self, other):
        return isinstance(other, Device)

    def __repr__(self):
        return "<stand-in GPU>"


def _leaves(value):
    return [leaf for part in value for leaf in _leaves(part)] if isinstance(value, list | tuple) else [value]


def _unwrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value.values if isinstance(value, Array) else value


def _wrap(value):
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(map(_wrap, value))
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.kind not in "biufc":
        raise Refused(f"CuPy has no arrays of {value.dtype}.")
    return Array(np.asarray(value))


def _check(name, args, options):
    leaves = _leaves([*args, *options.values()])
    if any(isinstance(leaf, np.ndarray) for leaf in leaves):
        raise Refused(f"{name} was given a NumPy array.")
    if name in _FROM_SHAPES or name in ("reshape", "broadcast_to", "tile"):
        sizes = leaves if name in _FROM_SHAPES else leaves[1:]
        if any(isinstance(size, Array) for size in sizes):
            raise Refused(f"{name} needs Python numbers for its shape.")
    if name == "at" and (args[0].dtype.kind == "b" or args[0].dtype.itemsize < 4):
        raise Refused(f"CuPy cannot scatter into {args[0].dtype}.")
    if name == "solve" and args[1].ndim > 1 and args[0].shape[:-2] != args[1].shape[:-2]:
        raise Refused("CuPy's solve does not broadcast.")
    if name == "argpartition" and not isinstance(args[1], int):
        raise Refused("argpartition needs a Python int.")


def _call(name, function, *args, **options):
    counts["calls"] += 1
    counts["syncs"] += name in _SYNCING or (name == "repeat" and isinstance(args[1], Array))
    options.pop("device", None)
    if name in ("asarray", "array") and not isinstance(args[0], Array):
        counts["uploads"] += 1
        return _wrap(np.array(args[0], options.get("dtype")))
    _check(name, args, options)
    try:
        result = function(*_unwrap(args), **{key: _unwrap(value) for key, value in options.items()})
    except np.linalg.LinAlgError as error:
        raise Refused(f"CuPy's {name} would return rubbish here, and no error.") from error
    if name in ("empty", "empty_like"):  # a GPU's memory pool hands out old contents
        result[...] = np.nan if result.dtype.kind == "f" else 101
    if args and isinstance(args[0], Array) and result is args[0].values:
        return args[0]
    return _wrap(result)


class Function:
    def __init__(self, name, function, real=None):
        self.name, self.function, self.real, self.signature = name, function, real, None
        if inspect.isfunction(real):
            self.signature = inspect.signature(real)

    def __call__(self, *args, **options):
        if self.signature:
            try:
                self.signature.bind(*args, **options)
            except TypeError as error:
                raise Refused(f"CuPy's {self.name}: {error}") from None
        if isinstance(self.function, np.ufunc) and any(isinstance(arg, list | tuple) for arg in args):
            raise Refused(f"{self.name} was given a list.")
        takes_host_values = self.name in _FROM_HOST_VALUES or isinstance(self.function, np.ufunc)
        if args and not takes_host_values and not isinstance(_leaves(args[0])[0], Array):
            raise Refused(f"CuPy's {self.name} needs an array first, not {args[0]!r}.")
        return _call(self.name, self.function, *args, **options)

    def at(self, *args):
        if self.name not in ("add", "maximum", "minimum"):
            raise Refused(f"CuPy has no {self.name}.at for most dtypes.")
        return _call("at", self.function.at, *args)


class Module(ModuleType):
    """The functions of ``source`` on stand-in arrays, as far as ``real`` has them too."""

    def __init__(self, name, source, real):
        super().__init__(name)
        self._source, self._real = source, real

    def __getattr__(self, name):
        value = getattr(self._source, name)
        if name.startswith("__"):
            return value
        if self._real is not None and not hasattr(self._real, name):
            raise AttributeError(f"{self.__name__} has no {name}.")
        real = getattr(self._real, name, None)
        if isinstance(value, ModuleType):
            value = Module(f"{self.__name__}.{name}", value, real)
        elif callable(value) and not isinstance(value, type):
            value = Function(name, value, real)
        setattr(self, name, value)
        return value


def _index(key):
    """The key for NumPy. A boolean mask or a bound on the device makes CuPy wait."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice):
            part = slice(*(int(b) if isinstance(b, Array) else b for b in (part.start, part.stop, part.step)))
        counts["uploads"] += isinstance(part, np.ndarray | list)
        counts["syncs"] += isinstance(part, Array) and part.dtype == bool
        parts.append(_unwrap(part))
    counts["calls"] += 1
    return tuple(parts)


class Array(np.lib.mixins.NDArrayOperatorsMixin):
    """Like ``cupy.ndarray``, it has no ``__index__``, and reductions give arrays with no axes."""

    device = Device()
    shape, ndim, size, dtype, itemsize, nbytes, flags, strides = (
        property(lambda self, name=name: getattr(self.values, name))
        for name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "flags", "strides")
    )
    T, mT = property(lambda self: Array(self.values.T)), property(lambda self: Array(self.values.mT))

    def __init__(self, values):
        self.values = values

    def __getattr__(self, name):
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            raise AttributeError(name)
        return partial(_call, name, getattr(np.ndarray, name), self)

    def __array_namespace__(self, api_version=None):
        return sys.modules["cupy"].standard

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return getattr(Function(ufunc.__name__, ufunc), method)(*args, **options)

    def get(self):
        counts["syncs"] += 1
        return self.values.copy()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return repr(self.get())

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key):
        return _wrap(self.values[_index(key)])

    def __setitem__(self, key, value):
        _check("assignment", [value], {})
        key, value = _index(key), np.array(_unwrap(value), self.dtype)
        self.values[key] = value
        stored = self.values[key]
        if not ((stored == value) | (stored != stored)).all():
            raise Refused("With an index that repeats, CuPy keeps an arbitrary value.")


class csr_matrix:
    """The little of CuPy's sparse matrix that gpuclf uses."""

    __module__ = "cupyx.scipy.sparse"
    shape, ndim, nnz, dtype, format, has_canonical_format = (
        property(lambda self, name=name: getattr(self.values, name))
        for name in ("shape", "ndim", "nnz", "dtype", "format", "has_canonical_format")
    )
    data, indices, indptr = (
        property(lambda self, name=name: Array(getattr(self.values, name))) for name in ("data", "indices", "indptr")
    )

    def __init__(self, parts, shape=None):
        _check("csr_matrix", [parts], {})
        self.values = scipy.sparse.csr_matrix(_unwrap(parts), shape)
        if self.dtype.kind in "iu":
            raise Refused("CuPy's sparse matrices hold no integers.")

    def __getitem__(self, rows):
        counts["syncs"] += 1
        return csr_matrix(self.values[_index(rows)])

    def __matmul__(self, dense):
        return _call("matmul", self.values.__matmul__, dense)

    @property
    def T(self):
        return csr_matrix(self.values.T)

    def tocsr(self):
        return self

    def copy(self):
        return csr_matrix(self.values.copy())

    def sum_duplicates(self):
        self.values.sum_duplicates()

    def get(self):
        counts["syncs"] += 1
        return self.values.copy()


def _real(name):
    with suppress(ImportError):
        return importlib.import_module(name)


def _modules():
    cupy = Module("cupy", np, _real("cupy"))
    cupy.ndarray = type("ndarray", (), {})  # so that array-api-compat asks a stand-in array for its namespace
    cupy.standard, cupy.__all__ = _STANDARD, []
    cupy.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=lambda: 0, get_limit=lambda: 0)
    # With no device to count, scikit-learn leaves out its own checks of CuPy.
    runtime = SimpleNamespace(getDeviceCount=lambda: 0, getDeviceProperties=lambda _: {"name": b"stand-in"})
    cupy.cuda = SimpleNamespace(runtime=runtime)
    special = Module("cupyx.scipy.special", scipy.special, _real("cupyx.scipy.special"))
    cupyx_scipy = SimpleNamespace(sparse=SimpleNamespace(csr_matrix=csr_matrix))
    cupyx = SimpleNamespace(errstate=lambda linalg: nullcontext())
    return {"cupy": cupy, "cupyx": cupyx, "cupyx.scipy": cupyx_scipy, "cupyx.scipy.special": special}


_STANDARD = Module("array_api_compat.cupy", array_api_compat.numpy, _real("array_api_compat.cupy"))


@contextmanager
def installed():
    """Makes the stand-in the device ``"cuda"``, and yields its namespace."""
    on_host = Kernel.__call__

    def launch(kernel, items, *args, **options):
        if any(isinstance(arg, Array) for arg in args):
            _check(kernel.function.__name__, args, {})
            if isinstance(items, Array) or any(isinstance(arg, Array) and arg.ndim == 0 for arg in args):
                raise Refused(f"{kernel.function.__name__} was given an array in place of a number.")
            counts["launches"] += items > 0
            options = {"scratch": options.get("scratch", 0)}  # the others only share work among CPU threads
        on_host(kernel, items, *_unwrap(args), **options)

    with pytest.MonkeyPatch.context() as patch:
        for name, module in _modules().items():
            patch.setitem(sys.modules, name, module)
        patch.setattr(Kernel, "__call__", launch)
        devices.cuda_problem.cache_clear()
        try:
            yield resolve_device("cuda")
        finally:
            devices.cuda_problem.cache_clear()
