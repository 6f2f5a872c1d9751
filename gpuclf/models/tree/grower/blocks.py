"""Dividing a fit's trees into the blocks that grow together."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

from gpuclf.backend import Namespace, batch_size, map_blocks, override, parallel_map, thread_count

R = TypeVar("R")

_TREES_TO_FILL_A_THREAD = 4
_WORTH_SHARING = 50_000  # entries of all roots, from which a CPU gives each thread its own trees


def map_tree_blocks(
    xp: Namespace, grow: Callable[[slice], R], trees: int, *, tree_bytes: float, tree_entries: int, cpu_block_bytes: int
) -> list[R]:
    """What ``grow`` gives for each block of trees. Each takes ``tree_bytes``, and its root scans ``tree_entries``."""
    if trees == 1:
        return [grow(slice(0, 1))]
    most = batch_size(xp, tree_bytes)
    if not xp.is_numpy:
        return map_blocks(xp, grow, trees, most)

    def grow_on_a_thread(block: slice) -> R:
        if trees < _TREES_TO_FILL_A_THREAD * thread_count():
            return grow(block)
        with override(threads=1):  # every thread has its own blocks, so slicing kernels for them would only cost time
            return grow(block)

    # Even long trees grow in pairs, which share the cost of their many small last levels.
    most = min(most, max(2, int(cpu_block_bytes // tree_bytes)))
    threads = thread_count() if trees * tree_entries > _WORTH_SHARING else 1
    return parallel_map(grow_on_a_thread, _even_blocks(trees, most, threads))


def _even_blocks(trees: int, most: int, threads: int) -> list[slice]:
    """Blocks of at most so many trees, and as many blocks for one thread as for another."""
    count = min(-(-trees // (most * threads)) * threads, trees)
    each, larger = divmod(trees, count)  # the larger blocks go first, so that the threads end together
    return [slice(*ends) for ends in pairwise(block * each + min(block, larger) for block in range(count + 1))]
