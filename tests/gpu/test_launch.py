"""The launcher, on CuPy arrays that point at host memory. Only the driver is left out."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from gpuclf.backend import kernel, thread, threads

pytestmark = pytest.mark.usefixtures("cuda_tools")


@kernel
def _scale(first, last, values, factor, negate, scratch):
    for item in range(first + thread(), last, threads()):
        scratch[thread(), 0] = item
        values[item] *= -factor if negate else factor


@pytest.fixture
def driver(monkeypatch):
    """Records what is compiled and launched, and makes arrays."""
    import cupy

    from gpuclf.backend import cuda

    def empty(shape, dtype):
        memory = np.empty(shape, dtype)
        owned = cupy.cuda.UnownedMemory(memory.ctypes.data, memory.nbytes, memory, device_id=0)
        return cupy.ndarray(memory.shape, memory.dtype, cupy.cuda.MemoryPointer(owned, 0))

    def compile_module(source, **_):
        seen.sources.append(source)
        return SimpleNamespace(get_function=lambda _: lambda *call: seen.launches.append((source, *call[:3])))

    seen = SimpleNamespace(sources=[], launches=[], empty=empty)
    monkeypatch.setattr(cuda, "_loaded", {})
    monkeypatch.setattr(cupy, "empty", empty)
    monkeypatch.setattr(cupy.cuda, "Device", nullcontext)
    monkeypatch.setattr(cupy.cuda, "get_device_id", lambda: 0)
    monkeypatch.setattr(cupy._core.core, "compile_with_cache", compile_module)
    return seen


def test_later_launches_skip_the_transpiler_and_pass_what_it_passed(driver):
    values = driver.empty(300, np.float32)
    for _ in range(2):
        _scale(300, values, 0.5, True, scratch=2)
    assert len(driver.sources) == 1
    for source, grid, block, args in driver.launches:
        assert (source, grid, block) == (driver.sources[0], (3,), (128,))
        assert [(type(a), a) for a in (*args[:2], *args[3:5])] == [
            (np.int64, 0),
            (np.int64, 300),
            (np.float64, 0.5),
            (np.bool_, True),
        ]
        assert args[2] is values
        assert (args[5].shape, args[5].dtype) == ((300, 2), np.int64)


def test_each_signature_has_its_own_function(driver):
    for dtype in (np.float32, np.float64, np.float32):
        _scale(5, driver.empty(5, dtype), 2.0, False, scratch=1)
    assert ["CArray<double" in source for source, *_ in driver.launches] == [False, True, False]
    assert len(driver.sources) == 2
