"""Picking the nodes of a level that are to be split. This is the one step of a level that waits for a GPU."""

from gpuclf.backend import Array, kernel, namespace, thread, threads
from gpuclf.ops.trees.chunks import WHOLE, chunks_in, cut_nodes, list_chunks
from gpuclf.ops.trees.records import Level, empty_level, select
from gpuclf.ops.trees.words import high_half, low_half, pair


def pick_nodes(level: Level, wanted: Array, chunk_length: int) -> tuple[Array, Level]:
    """The places of the nodes that are ``wanted[N]``, and those nodes, with their chunks if kernels are in use."""
    xp = namespace(wanted)
    if not xp.compiled:
        places = xp.nonzero(wanted)[0]
        return places, select(level, places)
    if chunk_length == WHOLE:  # by the arrays' own methods, which cost a small tree's levels less than the standard's
        (places,) = wanted.nonzero()
        tree, key, start, size, totals, mixed = [field.take(places, 0) for field in level[:-1]]
        return places, Level(tree, key, start, size, totals, mixed, cut_nodes(size, WHOLE))
    # One running total of pairs numbers both the nodes and their chunks, and its end says how many there are.
    count, width = level.totals.shape
    tallies = xp.empty(count, dtype=xp.int64)
    _tally(count, level, wanted, chunk_length, tallies)
    tallies = xp.cumsum(tallies)
    total = int(tallies[-1])
    places, first_chunk = (xp.empty(low_half(total), dtype=xp.int64) for _ in range(2))
    nodes = empty_level(xp, low_half(total), width)
    _copy_wanted(count, level, wanted, tallies, places, nodes, first_chunk, steps=10)
    return places, nodes._replace(chunks=list_chunks(nodes.size, first_chunk, high_half(total), chunk_length))


@kernel
def _tally(first: int, last: int, level: Level, wanted: Array, chunk_length: int, tallies: Array) -> None:
    """One item is one node, which counts as its chunks and itself if it is wanted."""
    for node in range(first + thread(), last, threads()):
        tallies[node] = pair(chunks_in(level.size[node], chunk_length), 1) if wanted[node] else 0


@kernel
def _copy_wanted(
    first: int, last: int, level: Level, wanted: Array, tallies: Array, places: Array, out: Level, first_chunk: Array
) -> None:
    """One item is one node."""
    for node in range(first + thread(), last, threads()):
        if wanted[node]:
            before = tallies[node - 1] if node > 0 else 0
            row = low_half(before)
            places[row] = node
            first_chunk[row] = high_half(before)
            out.tree[row] = level.tree[node]
            out.key[row] = level.key[node]
            out.start[row] = level.start[node]
            out.size[row] = level.size[node]
            out.mixed[row] = level.mixed[node]
            for label in range(level.totals.shape[1]):
                out.totals[row, label] = level.totals[node, label]
