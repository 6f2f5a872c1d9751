"""``pytest --device cuda`` runs every test that takes ``xp`` or ``put`` on a real GPU.

``pytest --device emulated`` does so on real CuPy with no GPU; see ``tests/emulator``. ``-m on_device`` leaves out
the other tests, and ``-m essential`` keeps only those that CI runs on the emulator.
"""

import importlib
import os
import sys

# scikit-learn's array API checks need this before SciPy is first imported.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

import array_api_strict
import pytest
from hypothesis import HealthCheck, settings

from gpuclf import backend
from tests import emulator
from tests.gpu import toolchain

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ESSENTIAL = (
    "backend/kernels/",
    "contracts/",
    "gpu/",
    "metrics/",
    "models/boosting/grower/",
    "models/boosting/test_fit",
    "models/meta/test_calibration",
    "models/svm/solver/",
    "models/test_ties",
    "models/tree/grower/",
    "models/tree/test_weights",
    "ops/",
    "problems/",
    "selection/",
    "sweep/test_run",
)


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda", "emulated"], default="cpu", help="where the suite computes")
    parser.addoption("--require-cuda-tools", action="store_true", help="fail, not skip, without CuPy, NVRTC or g++")


def pytest_configure(config):
    chosen = config.getoption("--device")
    try:
        if chosen == "emulated":
            emulator.install()
        backend.resolve_device("cpu" if chosen == "cpu" else "cuda")
    except RuntimeError as error:
        raise pytest.UsageError(str(error)) from error


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "device" in getattr(item, "fixturenames", ()):
            item.add_marker("on_device")
            if item.nodeid.removeprefix("tests/").startswith(ESSENTIAL):
                item.add_marker("essential")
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
def gpu(xp):
    """The namespace of a real or an emulated GPU, for tests that mean nothing on a CPU."""
    if not xp.is_cupy:
        pytest.skip("needs --device emulated or --device cuda")
    return xp


@pytest.fixture(scope="session")
def emulated(request, xp):
    """The emulator's namespace, for tests that count what a GPU is asked for."""
    if request.config.getoption("--device") != "emulated":
        pytest.skip("needs --device emulated")
    return xp


@pytest.fixture(scope="session")
def cuda_tools(request):
    """For tests that compile kernels for a GPU without having one."""
    if request.config.getoption("--device") == "emulated":
        pytest.skip("the emulator has taken NVRTC's place")
    if tool := toolchain.missing():
        stop = pytest.fail if request.config.getoption("--require-cuda-tools") else pytest.skip
        stop(f'{tool} is not installed; pip install ".[nvrtc13]" brings all but g++')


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
