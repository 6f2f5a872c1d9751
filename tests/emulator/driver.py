"""Stubs for the CUDA runtime and driver: two devices without peer access, one stream, and ordinary memory.

CuPy's compiled modules call each other through a table of function pointers that Cython exports. They read it
when they are first imported, so a pointer that is changed before then takes the place of the real function.
"""

import ctypes
import os
import re
import sys
import traceback
from contextlib import contextmanager

from tests.emulator import building, counting, launching
from tests.emulator.counting import Operation

MEMORY_BYTES = 78 * 10**9  # as an H100 reports, so that work is cut as it would be there
_memory_bytes = MEMORY_BYTES
# By cudaDeviceAttr: the warp size, multiprocessors, major version, and speed of float32 over float64.
_ATTRIBUTES = {10: 32, 16: 132, 75: 9, 87: 2}
_CUDA_VERSION = 13_000
_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = 1, 2, 3  # cudaMemcpyKind

_C_TYPES = {
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "intptr_t": ctypes.c_ssize_t,
    "PyObject *": ctypes.py_object,
}
_signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_point_at = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


@counting.on_device
def _copy(target, source, size, kind, stream=0):
    ctypes.memmove(target, source, size)
    if kind == _DEVICE_TO_HOST:
        counting.note(Operation("copy to the host", launches=0, waits=1))
    elif kind != _HOST_TO_DEVICE:
        counting.note(Operation("copy", array_bytes=2 * size))


def _copy_between_devices(target, target_device, source, source_device, size, stream=0):
    _copy(target, source, size, _DEVICE_TO_DEVICE)


@counting.on_device
def _fill(target, value, size, stream=0):
    ctypes.memset(target, value, size)
    counting.note(Operation("fill", array_bytes=size))


def _free_and_total_memory():
    return max(_memory_bytes - sys.modules["cupy"].get_default_memory_pool().total_bytes(), 0), _memory_bytes


@contextmanager
def share_of_memory(share):
    """A context in which a device reports only that share of its memory."""
    global _memory_bytes
    sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
    _memory_bytes = int(share * MEMORY_BYTES)
    try:
        yield
    finally:
        _memory_bytes = MEMORY_BYTES


def share():
    """Of a whole GPU, that the work in hand has."""
    return _memory_bytes / MEMORY_BYTES


# A string names a function of driver.cpp.
_RUNTIME = {
    "getDeviceCount": "count_devices",
    "getDevice": "get_device",
    "setDevice": "set_device",
    "deviceCanAccessPeer": "return_zero",
    "_ensure_context": "return_none",
    "deviceGetAttribute": lambda attribute, device: _ATTRIBUTES.get(attribute, 0),
    "deviceGetPCIBusId": lambda device: f"0000:0{device}:00.0",
    "getDeviceProperties": lambda device: {"name": b"emulator", "warpSize": 32},
    "runtimeGetVersion": lambda: _CUDA_VERSION,
    "driverGetVersion": lambda: _CUDA_VERSION,
    "malloc": "allocate_on_device",
    "hostAlloc": "allocate",
    "free": "release",
    "freeHost": "release",
    "memGetInfo": _free_and_total_memory,
    "pointerGetMemoryType": lambda pointer: 0,
    "memcpy": _copy,
    "memcpyAsync": _copy,
    "memcpyPeer": _copy_between_devices,
    "memcpyPeerAsync": _copy_between_devices,
    "memset": _fill,
    "memsetAsync": _fill,
    # All work is done by the time that its launch returns.
    "deviceSynchronize": "return_none",
    "streamSynchronize": "return_none",
    "streamIsCapturing": lambda stream: 0,
    "eventCreateWithFlags": lambda flags: 1,
    "eventRecord": "return_none",
    "eventQuery": lambda event: 0,
    "eventSynchronize": "return_none",
    "eventDestroy": "return_none",
}
_DRIVER = {
    "moduleLoadData": int,  # see `building._compile_module`
    "moduleGetFunction": lambda handle, name: building.modules[handle][name],
    "moduleUnload": "return_none",
    "launchKernel": "launch",
}


def _prototype(capsule):
    """The ctypes class of a function in Cython's table."""
    result, parameters = re.fullmatch(r"(.*?) ?\((.*)\)", _signature_of(capsule).decode()).groups()
    kinds = [kind for kind in parameters.split(", ") if kind != "void" and "skip_dispatch" not in kind]
    return ctypes.PYFUNCTYPE(_C_TYPES[result], *(_C_TYPES[kind] for kind in kinds))


def _or_abort(stub):
    """ctypes cannot pass an exception on to CuPy, which would then go on with a result that was never computed."""

    def call(*args):
        try:
            return stub(*args)
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
            os.abort()

    return call


def _replace(module, name, stub):
    capsule = module.__pyx_capi__[name]
    function = _prototype(capsule)((stub, building.stubs()) if isinstance(stub, str) else _or_abort(stub))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(function))  # the table keeps only its address
    _point_at(capsule, ctypes.cast(function, ctypes.c_void_p))
    setattr(module, name, function if isinstance(stub, str) else stub)  # for CuPy's Python


def install():
    from cupy_backends.cuda.api import driver, runtime

    ctypes.py_object.in_dll(building.stubs(), "launch_in_python").value = launching.launch_kernel
    for module, stubs in ((runtime, _RUNTIME), (driver, _DRIVER)):
        for name, stub in stubs.items():
            _replace(module, name, stub)
