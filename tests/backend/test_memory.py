import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuclf.backend import batch_size, block_size, map_blocks, override, slices

GIB = 2**30


@given(st.integers(0, 500), st.integers(1, 600))
def test_slices_are_the_fewest_nearly_equal_cover(count, most):
    parts = [range(count)[part] for part in slices(count, most)]
    assert [item for part in parts for item in part] == list(range(count))
    assert len(parts) == len(range(0, count, most))
    assert all(0 < len(part) <= most and len(part) >= count // len(parts) for part in parts)


def test_sizes_fit_the_budget_but_never_fall_below_one(xp):
    with override(budget=1000):
        assert [size(xp, cost) for size in (batch_size, block_size) for cost in (300, 5000, 0)] == [3, 1, 1000] * 2


def test_the_default_budget_keeps_arrays_under_two_to_the_31_items(xp):
    assert 1000 < block_size(xp, 4) <= 2**31
    assert block_size(xp, 16) <= batch_size(xp, 16) <= 2**31


@pytest.mark.parametrize(("free", "batch", "block"), [(12, 4, 4), (78, 26, 8), (138, 32, 8)])
def test_a_gpu_batch_follows_the_free_memory_of_the_card(free, batch, block, monkeypatch):
    pool = SimpleNamespace(free_bytes=lambda: GIB, get_limit=lambda: 0)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(get_default_memory_pool=lambda: pool))
    card = SimpleNamespace(is_cupy=True, active=nullcontext, device=SimpleNamespace(mem_info=[(free - 1) * GIB]))
    assert (batch_size(card, GIB), block_size(card, GIB)) == (batch, block)


def test_blocks_come_back_in_order(xp, strict):
    for place in (xp, strict):
        assert map_blocks(place, lambda block: (block.start, block.stop), 10, 4) == [(0, 3), (3, 6), (6, 10)]
