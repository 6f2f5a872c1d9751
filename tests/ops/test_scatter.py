import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpuclf.backend import move, override, to_host
from gpuclf.ops.scatter import put, repeat_numbers, row_totals, scatter_sum


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
@given(pairs=st.lists(st.tuples(st.integers(0, 6), st.integers(-99, 99))))
def test_values_add_up_at_their_indices(either, dtype, pairs):
    index, values = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    totals = scatter_sum(move(index, either), move(values.astype(dtype), either), 8)
    counts = scatter_sum(move(index, either), None, 8)
    expected = np.array([sum(value for at, value in pairs if at == slot) for slot in range(8)], dtype)
    assert_array_equal(to_host(totals), expected, strict=True)
    assert_array_equal(to_host(counts), np.array([(index == slot).sum() for slot in range(8)]), strict=True)


def test_indices_and_values_broadcast(either):
    totals = scatter_sum(either.asarray([[0], [2]]), either.asarray([1.0, 2.0, 4.0]), 3)
    assert to_host(totals).tolist() == [7, 0, 7]


def test_a_huge_sum_does_not_swamp_its_neighbours(either):
    totals = scatter_sum(either.asarray([0, 1, 1]), either.asarray([1e30, 1.0, 2.0]), 2)
    assert to_host(totals).tolist() == [1e30, 3]


@given(index=st.lists(st.integers(0, 5), unique=True))
def test_put_writes_rows_into_a_copy(either, index):
    before, values = np.arange(12.0).reshape(6, 2), -1.0 - np.arange(2 * len(index)).reshape(-1, 2)
    target, expected = move(before.copy(), either), before.copy()
    expected[index] = values
    assert_array_equal(to_host(put(target, move(np.array(index, np.int64), either), move(values, either))), expected)
    assert_array_equal(to_host(target), before)


def test_numbers_are_repeated_as_often_as_their_counts_say(either):
    assert to_host(repeat_numbers(either.asarray([0, 2, 0, 1, 0]), 3, either.int32)).tolist() == [1, 1, 3]


@pytest.mark.parametrize("length", [5, 32_768, 40_001])
def test_totals_of_rows_are_the_same_in_a_gpu_s_runs(length, xp):
    table = np.random.default_rng(0).integers(0, 2**40, (2, 1, length))
    with override(gpu_shapes=True):
        assert_array_equal(to_host(row_totals(move(table, xp))), table.sum(axis=2))
        assert_array_equal(to_host(row_totals(move(table % 3 == 0, xp))), np.count_nonzero(table % 3 == 0, axis=2))
