"""The checks catch kernels that are broken on purpose."""

import re

import numpy as np
import pytest
from numpy import int64

import gpuclf
from gpuclf.backend import kernel
from gpuclf.backend.kernels.flatten import flatten
from gpuclf.backend.kernels.primitives import add_pair, atomic_add, prefetch
from gpuclf.backend.kernels.teams import lane, lanes, team_max, team_sum, team_sync
from tests.gpu import toolchain
from tests.gpu.replay import KernelFault, checked_launch, launches

pytestmark = pytest.mark.usefixtures("cuda_tools")


@kernel
def square(item, /, values, out):
    out[item] = int64(values[item]) * values[item]


@kernel
def square_in_32_bits(item, /, values, out):
    out[item] = values[item] * values[item]


@kernel
def next_column(row, /, table, out):
    out[row] = table[row, table.shape[1]]


@kernel
def running_total(item, /, values, out):
    out[item + 1] = out[item] + values[item]


@kernel
def histogram(item, /, values, out):
    out[values[item] % 2] += 1


@kernel
def atomic_histogram(item, /, values, peek, out):
    atomic_add(out, 0, values[item] % 2, -int64(values[item]))
    if item == peek:
        out[1, 0] = out[0, 0]


@kernel
def pairs_in_a_row(item, /, stride, out):
    prefetch(out, 0, item)
    add_pair(out, 1, item * stride, item, -1)


@kernel
def float_in_an_integer_variable(item, /, values, out):
    half = 0
    half = values[item] / 2
    out[item] = half


@kernel
def reserved_word(item, /, values, out):
    register = values[item]
    out[item] = register


@kernel
def sums_of_shapes(item, /, table, out):
    rows = table.shape[0]
    out[item] = min(item, rows) + min(rows, item) + max(item, rows) + max(rows, item)
    out[item] += rows // table.shape[1] + item // rows + rows // 2


@kernel
def reverse_twice(row, /, left_out, work, table):
    """Lanes read what other lanes have written, and then write what others have read."""
    last = table.shape[1] - 1
    for column in range(lane(), last + 1, lanes()):
        work[row, column] = table[row, last - column]
    if left_out != 1:
        team_sync()
    for column in range(lane(), last + 1, lanes()):
        table[row, column] += work[row, last - column]
    if left_out != 2:
        team_sync()
    for column in range(lane(), last + 1, lanes()):
        work[row, column] = -1


@kernel
def write_together(row, /, way, out):
    if way == 0:  # every lane writes the same, and reads it back
        out[row, 0] = 7
        out[row, 1] = team_max(lane() * 0) + out[row, 0]
    elif way == 1:
        out[row, 0] += 1
    elif way == 2:
        out[0, 0] = 7
    elif way == 3:
        if lane() == 0:
            out[row, 0] = 7
        out[row, 1] = team_max(lane() * 0) + out[row, 0]
    elif lane() < 5:
        out[row, 0] = team_sum(lane() * 0)


@kernel
def sum_of_a_team(row, /, out):
    out[row, 0] = team_sum(int64(lane() == 0))


VALUES = np.arange(50_000, 50_010, dtype=np.int32)


def test_a_sound_kernel_passes_and_leaves_its_result():
    out = np.zeros(10, np.int64)
    checked_launch(square, 10, VALUES, out)
    assert out.tolist() == [value**2 for value in VALUES.tolist()]


@pytest.mark.parametrize(
    ("broken", "values", "message"),
    [
        (square, VALUES[:9], "values is overrun: index 9 on an axis of length 9"),
        (next_column, np.zeros((11, 2), np.int32), "table is overrun: index 2 on an axis of length 2"),
        (square_in_32_bits, VALUES, "out differs: element 0 is -1794967296 on a GPU and 2500000000"),
        (running_total, VALUES, "out has a race"),
        (histogram, VALUES, "out has a race"),
    ],
    ids=["overrun", "overrun of an inner axis", "overflow", "order", "unguarded sum"],
)
def test_a_broken_kernel_is_caught(broken, values, message):
    with pytest.raises(KernelFault, match=message):
        checked_launch(broken, 10, values, np.zeros(11, np.int64))


def test_threads_may_share_an_element_through_atomic_adds():
    out = np.zeros((2, 2), np.int64)
    checked_launch(atomic_histogram, 10, VALUES, -1, out)
    assert out[0].tolist() == [-VALUES[::2].sum(), -VALUES[1::2].sum()]


@pytest.mark.parametrize("reader", [0, 4, 9])
def test_a_plain_read_beside_atomic_adds_is_a_race(reader):
    with pytest.raises(KernelFault, match="out has a race"):
        checked_launch(atomic_histogram, 10, VALUES, reader, np.zeros((2, 2), np.int64))


def test_a_pair_is_added_to_neighbours_that_must_be_the_item_s_own():
    out = np.ones((2, 6), np.int64)
    checked_launch(pairs_in_a_row, 3, 2, out)
    assert out.tolist() == [[1] * 6, [1, 0, 2, 0, 3, 0]]
    with pytest.raises(KernelFault, match="out has a race"):
        checked_launch(pairs_in_a_row, 3, 1, out)


@pytest.mark.parametrize("n_lanes", [32, 256])
def test_a_team_passes_with_its_synchronisations_and_fails_without_either(n_lanes):
    table = np.arange(1500).reshape(5, 300)
    checked_launch(reverse_twice, 5, 0, np.zeros_like(table), table, lanes=n_lanes)
    assert table.ravel().tolist() == list(range(0, 3000, 2))
    for left_out in (1, 2):
        with pytest.raises(KernelFault, match="has a race"):
            checked_launch(reverse_twice, 5, left_out, np.zeros_like(table), table, lanes=n_lanes)


@pytest.mark.parametrize("which", [0, 1], ids=["before its writes", "after them"])
def test_the_svms_step_is_caught_without_one_of_its_synchronisations(which, monkeypatch):
    def without_one(*launch):
        source = transpile(*launch)
        if source.name != "_optimise_sets":
            return source
        start = re.search(r"__device__ .* _take_step\w*\(", source.code).start()
        call = list(re.compile(r"team_sync\(\);").finditer(source.code, start))[which]
        code = source.code[: call.start()] + source.code[call.end() :]
        return source._replace(code=code, module=source.module.replace(source.code, code))

    X, y = gpuclf.flag("japan").sample(30, seed=0)
    with launches(replay=True):
        gpuclf.SVC().fit(X, y)
    transpile = toolchain.transpile
    monkeypatch.setattr(toolchain, "transpile", without_one)
    with launches(replay=True), pytest.raises(KernelFault, match=r"_optimise_sets: work\.\w+ has a race"):
        gpuclf.SVC().fit(X, y)


def test_a_race_in_shared_memory_is_caught(monkeypatch):
    def without_barriers(*launch):
        source = transpile(*launch)
        return source._replace(module=source.module.replace("__syncthreads();", ";"))

    out = np.zeros((2, 1), np.int64)
    checked_launch(sum_of_a_team, 2, out, lanes=64)
    assert (out == 1).all()
    transpile = toolchain.transpile
    monkeypatch.setattr(toolchain, "transpile", without_barriers)
    with pytest.raises(KernelFault, match="shared memory has a race"):
        checked_launch(sum_of_a_team, 2, out, lanes=64)


def test_the_lanes_of_a_team_may_all_write_one_value():
    out = np.zeros((6, 2), np.int64)
    checked_launch(write_together, 6, 0, out, lanes=32)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("way", "message"),
    [(1, "out has a race"), (2, "out has a race"), (3, "out has a race"), (4, "others do not come")],
    ids=["every lane adds", "two teams write one value", "a shuffle for a synchronisation", "some lanes reduce"],
)
def test_a_broken_team_is_caught(way, message):
    with pytest.raises(KernelFault, match=message):
        checked_launch(write_together, 3, way, np.zeros((3, 2), np.int64), lanes=32)


def test_a_variable_that_changes_type_is_caught():
    with pytest.raises(TypeError, match="Cannot cast"):
        checked_launch(float_in_an_integer_variable, 10, VALUES, np.zeros(10))


def test_source_that_nvrtc_refuses_is_caught():
    from cupy.cuda.compiler import CompileException

    source = toolchain.transpile(flatten(reserved_word.function), toolchain.signature((VALUES, VALUES)))
    with pytest.raises(CompileException, match="register"):
        toolchain.compile_for_gpu([source])


def test_shapes_mix_with_other_integers():
    source = toolchain.transpile(flatten(sums_of_shapes.function), toolchain.signature((np.eye(2), VALUES)))
    assert b"sums_of_shapes" in toolchain.compile_for_gpu([source])


def test_the_gpu_rounds_every_product_as_the_cpu_does():
    assert (
        "--fmad=false" in toolchain.transpile(flatten(square.function), toolchain.signature((VALUES, VALUES))).options
    )


def test_teams_and_atomic_adds_compile_for_the_oldest_card_of_this_cuda():
    from cupy_backends.cuda.libs import nvrtc

    table = np.zeros((2, 2), np.int64)
    with launches(replay=False) as launched:
        atomic_histogram[10](VALUES, -1, table)
        sum_of_a_team[2](table, lanes=64)
    sources = [toolchain.transpile(*launch) for launch in launched]
    binary = toolchain.compile_for_gpu(sources, card=str(min(nvrtc.getSupportedArchs())))
    assert b"atomic_histogram" in binary and b"sum_of_a_team" in binary
