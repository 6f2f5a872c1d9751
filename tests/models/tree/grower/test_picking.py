import numpy as np
import pytest

from gpuclf.backend import host, move
from gpuclf.models.tree.grower.chunks import WHOLE, make_chunks
from gpuclf.models.tree.grower.picking import Picker
from gpuclf.models.tree.grower.records import Level
from tests.contracts.table import assert_same


@pytest.mark.parametrize("length", [WHOLE, 7])
@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("rules", [0, 1, 4], ids=["none", "shared", "by tree"])
def test_the_mixed_nodes_that_pass_come_in_order_with_their_chunks(length, share, rules, either):
    rng = np.random.default_rng(0)
    tree = rng.integers(0, 4, 40)
    key, start, size = rng.integers(1, 30, (3, 40))
    level = Level(tree, key, start, size, rng.integers(0, 9, (40, 3)), mixed=rng.random(40) < share)
    limits = ()
    wanted = level.mixed
    if rules:
        limits = max_depth, min_rows = tuple(np.array([[4, 3, 2, 9], [size[0], 0, 0, 20]], dtype=np.int32)[:, :rules])
        wanted = wanted & (max_depth[tree % rules] > 3) & (size >= min_rows[tree % rules])
    nodes = move(Picker(either, length, *move(limits, either)).pick(move(level, either), depth=3), host)
    assert nodes.place.tolist() == np.flatnonzero(wanted).tolist()
    assert_same(list(nodes[1:-1]), [field[wanted] for field in level[:-1]], tolerance=0)
    if share and either.compiled:
        assert_same(list(nodes.chunks[1:]), list(make_chunks(nodes.size, length)[1:]), tolerance=0)
