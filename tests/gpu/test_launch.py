"""The launcher, on CuPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclf import KNeighborsClassifier
from gpuclf.backend import kernel, move, to_host
from gpuclf.backend.kernels.launch import Variant


@kernel
def _scale(item, /, factor, values, negate, scratch):
    scratch[1] = item
    values[scratch[1]] *= -factor if negate else factor


def test_each_signature_is_transpiled_once_and_then_called_directly(gpu, monkeypatch):
    from cupyx.jit import _compile

    transpiled, transpile = [], _compile.transpile
    monkeypatch.setattr(_compile, "transpile", lambda *args: transpiled.append(args) or transpile(*args))
    for dtype, negate in [(np.float32, True), (np.float64, False), (np.float32, False), (np.float64, True)]:
        values = gpu.arange(301, dtype=dtype)
        _scale[300](0.5, values, negate, scratch=2)
        assert values.get().tolist() == [*(np.arange(300) * (-0.5 if negate else 0.5)), 300]
    assert len(transpiled) == 2


@pytest.fixture
def weak_card(gpu, monkeypatch):
    """A launch may take 100,000 steps. The list gains the name and the number of items of each."""
    from gpuclf.backend.kernels import cuda

    launched, launchers, compile_kernel = [], {}, cuda._compile_kernel

    def recording(signature):
        compiled = compile_kernel(signature)

        def launch(grid, block, arguments):
            launched.append((compiled.name, arguments[1] - arguments[0]))
            compiled(grid, block, arguments)

        return launch

    def own_launcher(variant):
        return launchers.setdefault(variant, cuda.Launcher(variant.flat, variant.in_c_order))

    monkeypatch.setattr(cuda, "most_steps", lambda device: 100_000)
    monkeypatch.setattr(cuda, "_compile_kernel", recording)
    monkeypatch.setattr(Variant, "on_gpu", property(own_launcher))
    return launched


@pytest.mark.parametrize(("steps", "items"), [(1, [300]), (300, [300]), (900, [100] * 3), (10**6, [1] * 300)])
def test_a_long_launch_is_cut_into_slices_that_take_each_item_once(gpu, weak_card, steps, items):
    values = gpu.arange(301.0)
    _scale[300](0.5, values, False, scratch=2, steps=steps)
    assert values.get().tolist() == [*(np.arange(300) * 0.5), 300]
    assert [count for _, count in weak_card] == items


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "gower"])
def test_no_launch_of_a_neighbour_search_could_measure_too_many_pairs(gpu, weak_card, metric):
    rng = np.random.default_rng(0)
    X, y, queries = rng.random((2000, 40)), rng.integers(0, 2, 2000), rng.random((50, 40))
    model = KNeighborsClassifier(metric=metric, algorithm="auto" if metric == "gower" else "kd_tree").fit(X, y)
    assert_array_equal(to_host(model.kneighbors(move(queries, gpu))[1]), model.kneighbors(queries)[1])
    scans = [name for name, _ in weak_card].count("_scan_tile" if metric == "euclidean" else "_measure_tile")
    assert scans >= 2000 * 50 * 40 / 4 / 100_000


def test_the_first_compilation_is_announced_once(gpu, monkeypatch, capsys):
    import cupy

    from gpuclf.backend.kernels import cuda

    class Uncached(cupy.RawKernel):
        def compile(self, log_stream):
            log_stream.write("")  # as CuPy does after NVRTC has run

    monkeypatch.setattr(cuda, "_notice", cuda._Notice())
    monkeypatch.setattr(cupy, "RawKernel", Uncached)
    for dtype in (np.int32, np.int64):
        _scale[3](3, gpu.ones(3, dtype=dtype), False, scratch=2)
    assert capsys.readouterr().err.count("compiling GPU kernels. This happens once") == 1
