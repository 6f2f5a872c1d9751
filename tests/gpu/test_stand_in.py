"""The paths that only CuPy arrays take, run on a stand-in for CuPy."""

import numpy as np
import pytest

from gpuclf.backend import host
from tests.contracts.table import assert_same
from tests.gpu import fake_cupy
from tests.gpu.test_kernels import WORKLOADS, tolerance_of


@pytest.fixture
def gpu():
    with fake_cupy.installed() as xp:
        yield xp


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_does_nothing_that_cupy_refuses(name, gpu):
    assert_same(WORKLOADS[name](gpu), WORKLOADS[name](host), tolerance_of(name))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, a: np.asarray(a),
        lambda xp, a: a + np.ones(3),
        lambda xp, a: np.ones(3) * a,
        lambda xp, a: xp.maximum(a, [1, 2, 3]),
        lambda xp, a: xp.where(True, a, 0),
        lambda xp, a: range(xp.sum(a)),
        lambda xp, a: xp.zeros(xp.sum(a)),
        lambda xp, a: xp.add.at(xp.zeros(3, dtype=xp.int8), a, 1),
        lambda xp, a: xp.linalg.cholesky(-xp.eye(2)),
        lambda xp, a: a.__setitem__(a * 0, a + 1),
    ],
)
def test_the_stand_in_refuses_what_cupy_does(mistake, gpu):
    with pytest.raises((fake_cupy.Refused, TypeError)):
        mistake(gpu, gpu.arange(3))


def test_the_stand_in_counts_waits_for_the_device(gpu):
    values = gpu.arange(3)
    fake_cupy.counts.clear()
    total = gpu.sum(gpu.where(values > 0, values, 0))
    assert fake_cupy.counts["syncs"] == 0
    assert (int(total), values[values > 0].shape, gpu.nonzero(values)[0].shape) == (3, (2,), (2,))
    assert fake_cupy.counts["syncs"] == 3
