"""What a job asks of a GPU, by the line of gpuclf that asks. Nothing here is a time, or an estimate of one.

- A **launch** is one kernel, one call into a CUDA library, or one copy or fill on the device.
- A **wait** is a copy to the host, which must wait for all the work before it.
- **Array bytes** are the sizes of the operands and results of CuPy's own kernels, matrix products, sums and scans.
  gpuclf's kernels touch only parts of their arguments, so they count as launches alone.
- **Scan passes** are the launches that belong to CuPy's scans, which take two more for every 512-fold in length.
"""

import ctypes
import math
import re
import sys
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import cache

_ITEM_BYTES = {"bool": 1, "signed char": 1, "unsigned char": 1, "short": 2, "unsigned short": 2, "float16": 2}
_ITEM_BYTES |= {"int": 4, "unsigned int": 4, "float": 4}  # the rest have 8
_SCAN = re.compile("scan|bsum")
_ARRAY = re.compile(r"CArray<(?P<item>[\w ]+), (?P<axes>\d+)")


class Counts:
    """Counters of ``launches``, ``waits``, ``array_bytes`` and ``scan_passes``."""

    def __init__(self):
        self.by_line = defaultdict(Counter)

    @property
    def total(self):
        return sum(self.by_line.values(), Counter())


_current = None


@contextmanager
def _recording_in(counts):
    global _current
    before, _current = _current, counts
    try:
        yield counts
    finally:
        _current = before


def counted():
    """A context that yields the `Counts` of all that runs in it."""
    return _recording_in(Counts())


def uncounted():
    """A context for the copies that a stand-in makes and the real library would not."""
    return _recording_in(None)


def _source_line():
    """The innermost line of gpuclf on the stack, outside the backend."""
    frame = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("gpuclf.") and not module.startswith("gpuclf.backend"):
            return f"{frame.f_code.co_filename.rpartition('/gpuclf/')[2]}:{frame.f_lineno}"
        frame = frame.f_back
    return "elsewhere"


def note(**amounts):
    if _current is not None:
        _current.by_line[_source_line()].update(amounts)


@cache
def _array_type(parameter):
    """The bytes of an item and the number of axes, or None if the parameter is no array."""
    found = _ARRAY.search(parameter)
    return found and (_ITEM_BYTES.get(found["item"], 8), int(found["axes"]))


def _elements(address, axes):
    """The distinct elements of a ``CArray``, whose words are its pointer, its size, its shape and its strides."""
    words = (ctypes.c_int64 * (2 + 2 * axes)).from_address(address)
    return math.prod(length for length, stride in zip(words[2 : 2 + axes], words[2 + axes :], strict=True) if stride)


def note_kernel(kernel, arguments, threads):
    """Count a launch, given the address of the pointers to its arguments."""
    if _current is None:
        return
    total = 0
    addresses = (ctypes.c_void_p * len(kernel.parameters)).from_address(arguments)
    for parameter, address in zip(kernel.parameters, addresses, strict=True):
        if not kernel.is_ours and (array := _array_type(parameter)):
            item_bytes, axes = array
            # An elementwise kernel, such as take, indexes some arguments freely and reads one element a thread.
            indexed = "CIndexer" not in kernel.source or "_raw_" not in parameter
            most = threads if indexed and not kernel.threads_wait else math.inf
            total += item_bytes * min(_elements(address, axes), most)
    note(launches=1, array_bytes=total, scan_passes=int(not kernel.is_ours and bool(_SCAN.search(kernel.name))))
