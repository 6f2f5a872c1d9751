"""Small CUDA kernels whose results and counts are known, as g++ builds them and as warps run their PTX."""

import numpy as np
import pytest

from tests.emulator.counting import counted
from tests.emulator.threads import KernelFault

pytestmark = pytest.mark.usefixtures("emulated")

# Each kernel chooses its case at run time, since NVRTC takes a second or two for a module.
HEAD = """
#include <cupy/carray.cuh>
typedef long long Word;
constexpr unsigned ALL = 0xffffffff;
extern "C" __global__ void example(
    int choice, CArray<long long, 1, true, true> in, CArray<long long, 1, true, true> out) {
  const int own = threadIdx.x, thread = blockIdx.x * blockDim.x + own;
"""
COPY = "out[thread * choice] = in[thread * choice];"
CHASE = """
  Word place = 0;
  for (int step = in[thread + 1]; step > 0; step--) place = in[place];
  out[thread] = place;
"""
REWRITE = """
  for (int turn = 0; turn < choice; turn++)
    for (int sector = own; sector < 2048; sector += blockDim.x) out[4 * sector] += 1;
"""
GRID = """
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int within = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int place = block * blockDim.x * blockDim.y * blockDim.z + within;
  out[place] = in[place] + __shfl_xor_sync(ALL, within, 1);
"""
WARP_FUNCTIONS = """
  Word value = in[thread];
  switch (choice) {
    case 0: value = __shfl_xor_sync(ALL, value, 5); break;
    case 1: value = __shfl_up_sync(ALL, value, 3); break;
    case 2: value = __shfl_down_sync(ALL, value, 3, 8); break;
    case 3: value = __shfl_sync(ALL, double(value), 31); break;
    case 4: value = __ballot_sync(ALL, value < 0); break;
    case 5: value = __reduce_max_sync(ALL, int(value >> 20)); break;
    case 6: value = __ffs(__ballot_sync(ALL, value < 0)) + 100 * __any_sync(ALL, value > 0); break;
    default: for (int by = 1; by < 32; by *= 2) value += __shfl_xor_sync(ALL, value, by);
  }
  out[thread] = value;
"""
REVERSE = """
  __shared__ Word values[1024];
  Word value = in[thread];
  for (int round = 0; round < choice; round++) {
    values[own] = value;
    __syncthreads();
    value = values[blockDim.x - 1 - own] + 1;
    __syncthreads();
  }
  out[thread] = value;
"""
BANKS = """
  __shared__ int values[1024];
  values[own * choice] = in[thread];
  __syncthreads();
  out[thread] = values[0];
"""
LOCAL_ARRAY = """
  Word tally[8] = {};
  for (int step = 0; step < choice; step++) tally[(in[thread] + step * step) & 7]++;
  out[thread] = tally[in[thread] & 7];
"""
PARTING = """
  if (choice == 0 && own < 16) out[thread] = __shfl_sync(ALL, in[thread], 0);
  if (choice == 1 && own < 32) __syncthreads();
"""
VALUES = np.random.default_rng(0).integers(-(2**45), 2**45, 2048)


def launch(body, choice, values, grid, block):
    import cupy

    out = cupy.zeros(len(values), np.int64)
    kernel = cupy.RawKernel(f"{HEAD}{body}}}", "example", options=("--fmad=false",))  # the mark of gpuclf's kernels
    kernel(grid, block, (np.int32(choice), cupy.asarray(values, np.int64), out))
    return out.get()


def traced(*arguments):
    with counted(samples=8) as counts:
        launch(*arguments)
    (kernel,) = (event.operation for event in counts.events if event.operation.name == "example")
    return kernel.warps


@pytest.fixture(params=[0, 8], ids=["g++", "PTX"])
def either_build(request):
    with counted(samples=request.param):
        yield


@pytest.mark.parametrize(("stride", "sectors"), [(1, 8), (32, 32)])
def test_consecutive_words_share_sectors(stride, sectors):
    warps = traced(COPY, stride, np.ones(1 << 20), (256,), (128,))
    assert (warps.threads, warps.requests) == (32768, 2048)
    assert (warps.sectors, warps.least_sectors) == (2048 * sectors, 2048 * 8)
    assert warps.work == 32 * warps.issued


def test_what_blocks_write_spills_only_if_many_share_the_caches():
    alone, crowded = (traced(REWRITE, 3, np.ones(8192), (blocks,), (128,)) for blocks in (1, 2112))
    assert alone.spilled_sectors == 0
    assert crowded.spilled_sectors > 2112 * 2048


def test_one_long_lane_holds_its_warp():
    warps = traced(CHASE, 0, [0, 1000] + [0] * 127, (1,), (128,))
    assert warps.work / warps.issued < 3
    assert 1000 < warps.span < 10_000
    assert 40_000 < warps.span_cycles < 65_000  # 1,000 loads in turn from L1, and their addresses


def test_lanes_meet_again_after_a_loop():
    warps = traced(CHASE, 0, [0, *np.arange(128) % 32], (1,), (128,))
    # Each of 4 warps loads 9 sectors of steps, and stores 8 in one request. A load in the loop is one sector.
    assert warps.sectors - warps.requests == 4 * (8 + 7)


def test_a_sample_of_blocks_leaves_no_thread_out():
    with counted(samples=3):
        assert launch(COPY, 1, VALUES, (16,), (128,)).tolist() == VALUES.tolist()


@pytest.mark.usefixtures("either_build")
def test_grids_and_blocks_have_three_axes():
    expected = VALUES[:1536] + (np.arange(1536) % 64 ^ 1)
    assert launch(GRID, 0, VALUES[:1536], (2, 3, 4), (8, 4, 2)).tolist() == expected.tolist()


@pytest.mark.usefixtures("either_build")
def test_warp_functions():
    warps = VALUES.reshape(-1, 32)
    lane = np.arange(32)
    expected = [
        warps[:, lane ^ 5],
        warps[:, np.where(lane >= 3, lane - 3, lane)],
        warps[:, np.where(lane % 8 < 5, lane + 3, lane)],
        warps[:, [31]],
        ((warps < 0) << lane).sum(axis=1, keepdims=True),
        (warps >> 20).max(axis=1, keepdims=True),
        (warps < 0).argmax(axis=1, keepdims=True) + 101,
        warps.sum(axis=1, keepdims=True),
    ]
    for choice, values in enumerate(expected):
        assert (launch(WARP_FUNCTIONS, choice, VALUES, (16,), (128,)).reshape(-1, 32) == values).all(), choice


@pytest.mark.usefixtures("either_build")
@pytest.mark.parametrize("threads", [32, 128, 1024])
def test_a_block_shares_memory_across_barriers(threads):
    expected = VALUES.reshape(-1, threads)[:, ::-1] + 3
    assert launch(REVERSE, 3, VALUES, (2048 // threads,), (threads,)).tolist() == expected.ravel().tolist()


def test_a_barrier_takes_longer_with_more_warps():
    def cycles_a_round(threads):
        few, many = (traced(REVERSE, rounds, VALUES, (1,), (threads,)) for rounds in (100, 200))
        assert many.barriers - few.barriers == 200 * threads // 32
        assert many.requests == few.requests  # shared memory is no part of these
        return (many.span_cycles - few.span_cycles) / 100

    assert 2 * 28 <= cycles_a_round(32) < 120
    # At each of two barriers: 26 cycles, 2 for each warp, and 2 for each warp's 256 bytes of shared memory.
    assert 2 * (26 + 64 + 64) <= cycles_a_round(1024) < 400


@pytest.mark.parametrize(("stride", "cycles"), [(0, 1), (1, 1), (2, 2), (31, 1), (32, 32)])
def test_lanes_take_turns_at_a_bank_of_shared_memory(stride, cycles):
    assert traced(BANKS, stride, VALUES, (1,), (32,)).shared_cycles == cycles + 1


@pytest.mark.usefixtures("either_build")
def test_each_thread_has_its_own_local_array():
    assert (launch(LOCAL_ARRAY, 10, VALUES, (16,), (128,)) == 3).all()  # 0, 16 and 64 are multiples of 8


@pytest.mark.usefixtures("either_build")
@pytest.mark.parametrize("choice", [0, 1], ids=["shuffle", "barrier"])
def test_threads_that_wait_for_others_in_vain_are_a_fault(choice):
    with pytest.raises(KernelFault, match="others do not come"):
        launch(PARTING, choice, VALUES, (1,), (64,))


@pytest.mark.parametrize(("grid", "block"), [((1, 65536), (32,)), ((1,), (1, 1, 65)), ((1,), (64, 32))])
def test_a_launch_that_cuda_refuses_is_a_fault(grid, block):
    with pytest.raises(KernelFault, match="CUDA cannot launch"):
        launch(COPY, 0, VALUES, grid, block)
