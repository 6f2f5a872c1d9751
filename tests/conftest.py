"""``pytest --device cuda`` runs every test that takes ``xp`` or ``put`` on a real GPU.

``pytest --device stand-in`` rehearses that without one, on ``tests/gpu/fake_cupy.py``.
"""

import importlib
import os
import sys
from contextlib import ExitStack

# scikit-learn's array API checks need this before SciPy is first imported.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

import array_api_strict
import pytest
from hypothesis import HealthCheck, settings

from gpuclf import backend
from tests.gpu import toolchain

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda", "stand-in"], default="cpu", help="where the suite computes")
    parser.addoption("--require-cuda-tools", action="store_true", help="fail, not skip, without CuPy, NVRTC or g++")


def pytest_configure(config):
    if config.getoption("--device") == "stand-in":
        from tests.gpu import fake_cupy

        stack = ExitStack()
        config.add_cleanup(stack.close)
        stack.enter_context(fake_cupy.installed())
        config.option.ignore = [*(config.option.ignore or []), config.rootpath / "tests" / "gpu"]  # needs real CuPy
        return
    try:
        backend.resolve_device(config.getoption("--device"))
    except RuntimeError as error:
        raise pytest.UsageError(str(error)) from error


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("last") is not None)


@pytest.fixture(scope="session")
def device(request):
    """The name of the device under test."""
    return "cpu" if request.config.getoption("--device") == "cpu" else "cuda"


@pytest.fixture(scope="session")
def xp(device):
    """The namespace of the device under test."""
    return backend.resolve_device(device)


@pytest.fixture(scope="session")
def put(xp):
    """Moves data to the device under test. Bring results back with ``backend.to_host``."""
    return lambda data: backend.to_device(data, xp)


@pytest.fixture(scope="session")
def strict():
    """array-api-strict's second device, where a stray NumPy call or a mixed device raises."""
    return backend.namespace(array_api_strict.empty(0, device=array_api_strict.Device("device1")))


@pytest.fixture(scope="session")
def cuda_tools(request):
    """For tests that compile kernels for a GPU without having one."""
    if tool := toolchain.missing():
        stop = pytest.fail if request.config.getoption("--require-cuda-tools") else pytest.skip
        stop(f'{tool} is not installed; pip install ".[nvrtc]" brings all but g++')


@pytest.fixture(params=["compiled", "portable"])
def either(request, xp, strict):
    """Each of the two namespaces between which an op chooses its version."""
    return xp if request.param == "compiled" else strict


@pytest.fixture
def imblearn():
    """imbalanced-learn, which works up to scikit-learn 1.9 and so is installed on Python 3.11 only."""
    if sys.version_info < (3, 12):
        return importlib.import_module("imblearn")
    return pytest.importorskip("imblearn", exc_type=ImportError)
