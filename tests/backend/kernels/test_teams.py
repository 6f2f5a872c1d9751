"""On a CPU these hold the teams of one. ``--device emulated`` runs the warps and blocks of ``teams.cuh``."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclf.backend import kernel, to_host
from gpuclf.backend.kernels.teams import (
    keep_on_chip,
    lane,
    lanes,
    team_count,
    team_count_before,
    team_cumulative_sum,
    team_last,
    team_max,
    team_min,
    team_sum,
    team_sync,
)


@kernel
def describe_rows(row, /, table, sums, found):
    width = table.shape[1]
    least = 1e9
    most = -1e9
    odd = 0
    total = 0
    for start in range(0, width, lanes()):
        column = start + lane()
        value = table[row, column] if column < width else 0
        total = team_last(total) + team_cumulative_sum(value)
        if column < width:
            sums[row, column] = total
            least = min(least, value / 2)
            most = max(most, value / 2)
            odd += value & 1
    least = team_min(least)
    most = team_max(most)
    odd = team_sum(odd)
    team_sync()
    if lane() == 0:
        found[row, 0] = least
        found[row, 1] = most
        found[row, 2] = odd
        found[row, 3] = sums[row, width - 1]


@pytest.mark.parametrize("team", [1, 32, 64, 512])
@pytest.mark.parametrize("width", [1, 33, 700])
def test_a_team_of_any_size_gives_the_same_results(team, width, put, xp):
    table = np.random.default_rng(width).integers(-1000, 1000, (5, width))
    sums = xp.empty(table.shape, dtype=xp.int64)
    found = xp.empty((5, 4))
    describe_rows[5](put(table), sums, found, lanes=team)
    assert_array_equal(to_host(sums), table.cumsum(axis=1))
    expected = [table.min(axis=1) / 2, table.max(axis=1) / 2, (table % 2).sum(axis=1), table.sum(axis=1)]
    assert_array_equal(to_host(found).T, expected)


@kernel
def list_positives(row, /, table, lists):
    count = 0
    for start in range(0, table.shape[1], lanes()):
        column = start + lane()
        is_positive = column < table.shape[1] and table[row, column] > 0
        slot = count + team_count_before(is_positive)
        if is_positive:
            lists[row, slot] = column
        count += team_count(is_positive)


@pytest.mark.parametrize("team", [1, 32, 128])
def test_a_team_lists_the_flagged_elements_in_order(team, put, xp):
    table = np.random.default_rng(0).integers(-3, 4, (3, 300)) + np.array([[0], [-9], [9]])
    lists = xp.full(table.shape, -1)
    list_positives[3](put(table), lists, lanes=team)
    for row, listed in zip(table, to_host(lists), strict=True):
        assert_array_equal(listed[listed >= 0], np.flatnonzero(row > 0))


@kernel
def extremes_of_rows(row, /, table, found):
    least = table[row, 0]
    most = least
    for column in range(lane(), table.shape[1], lanes()):
        least = min(least, table[row, column])
        most = max(most, table[row, column])
    found[row, 0] = team_min(least)
    found[row, 1] = team_max(most)


@pytest.mark.parametrize("team", [32, 128])
def test_extremes_of_integers_heed_both_halves_and_the_sign(team, put, xp):
    rng = np.random.default_rng(0)
    high = rng.integers(-1, 2, (4, 150)) + np.array([[0], [-5], [2**31 - 2], [1 - 2**31]])
    table = high << 32 | rng.integers(0, 2**32, high.shape)
    found = xp.empty((4, 2), dtype=xp.int64)
    extremes_of_rows[4](put(table), found, lanes=team)
    assert_array_equal(to_host(found).T, [table.min(axis=1), table.max(axis=1)])


@kernel
def add_reversed(row, /, table, once, twice):
    keep_on_chip(once, 200)
    keep_on_chip(twice, 200)
    width = table.shape[1]
    for column in range(lane(), width, lanes()):
        once[row, column] = table[row, column]
        twice[row, column] = 2 * table[row, column]
    team_sync()
    for column in range(lane(), width, lanes()):
        table[row, column] = once[row, column] + twice[row, width - 1 - column]


@pytest.mark.parametrize("team", [1, 32, 128])
def test_each_table_that_is_kept_on_chip_has_a_row_for_each_team(team, put):
    table = np.random.default_rng(0).normal(size=(5, 150))
    found, once, twice = (put(table.copy()) for _ in range(3))
    add_reversed[5](found, once, twice, lanes=team)
    assert_array_equal(to_host(found), table + 2 * table[:, ::-1])
