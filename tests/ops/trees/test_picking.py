import numpy as np
import pytest

from gpuclf.backend import host, move
from gpuclf.ops.trees.chunks import WHOLE, cut_nodes
from gpuclf.ops.trees.picking import pick_nodes
from gpuclf.ops.trees.records import Level
from tests.contracts.table import assert_same


@pytest.mark.parametrize("length", [WHOLE, 7])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_wanted_nodes_come_in_order_with_their_chunks(length, share, xp):
    rng = np.random.default_rng(0)
    fields = [*rng.integers(1, 30, (4, 20)), rng.integers(0, 9, (20, 3)), rng.random(20) < 0.5]
    wanted = rng.random(20) < share
    places, nodes = move(pick_nodes(*move((Level(*fields), wanted), xp), length), host)
    assert places.tolist() == np.flatnonzero(wanted).tolist()
    assert_same(list(nodes[:-1]), [field[wanted] for field in fields], tolerance=0)
    if share:
        assert_same(list(nodes.chunks[1:]), list(cut_nodes(nodes.size, length)[1:]), tolerance=0)
