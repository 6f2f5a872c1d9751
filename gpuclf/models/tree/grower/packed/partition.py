"""Dividing packed lists where they lie.

Entries need no numbers, so the list of the split's feature stays as it is. In each other list, the left child's entries
close up, while the right child's are set aside and then appended. With two features an entry tells its own side.
With more, the rows of one child are marked first.
"""

from typing import Any, NamedTuple

from numpy import int64, uint8

from gpuclf.backend import Array, Spans, helper, kernel
from gpuclf.backend.kernels.teams import lane, lanes, team_cumulative_sum, team_last, team_sync
from gpuclf.models.tree.grower.chunks import WHOLE, Chunks, short_spans, sizes_if_long
from gpuclf.models.tree.grower.packed.entries import packed_rank, packed_row
from gpuclf.models.tree.grower.packed.prefetching import coming_node, prefetch_segment
from gpuclf.models.tree.grower.packed.shares import Share, ShareLaunch, first_in_share, threads_and_warps

LARGE_TEAM = 512
_FEW_SEGMENTS = 2048  # which take large teams less time than a second launch would
_COUNT_BITS = 16  # four counts of lanes fit in one word
_COUNT_MASK = (1 << _COUNT_BITS) - 1
_IN_EVERY_FIELD = 0x0001_0001_0001_0001  # multiplying by it gives each field the sum of the fields up to it


class PackedSamples(NamedTuple):
    lists: Array  # [d, E] packed entries, which ascend within each node
    marks: Array | None  # [T, n] uint8: a bit that is the same for all rows of a node. None for two features
    aside: Array | None  # [d - 1, E] on a GPU. A CPU's thread sets entries aside in its scratch, which stays cached


class Moves(NamedTuple):
    """How each node's segment is divided, each field ``[N]``."""

    tree: Array
    start: Array
    size: Array  # 0 if nothing is to move
    left_size: Array
    feature: Array  # of the split, whose list has the left child's samples first already


def divide_nodes(samples: PackedSamples, moves: Moves, chunks: Chunks, n_rows: int) -> None:
    """Where nodes may be fewer than threads, each of a node's lists is an item of its own."""
    others = samples.lists.shape[0] - 1
    sizes = sizes_if_long(moves.size, samples.lists)
    are_marked = chunks.length != WHOLE and others > 1
    lists = Spans(others, 1 if are_marked else max(others, 1))
    room = n_rows if samples.aside is None else 0
    for share, nodes, team in _launches(samples, chunks):
        if are_marked:
            _mark_nodes[nodes](samples.lists, samples.marks, moves, share, steps=0.3, sizes=sizes, lanes=team)
        _divide_packed_lists[nodes, lists](
            samples, moves, share, are_marked, steps=2, sizes=sizes, scratch=room, lanes=team
        )


def _launches(samples: PackedSamples, chunks: Chunks) -> list[ShareLaunch]:
    """On a GPU, a node has a large team if it is longer than a chunk or is one of few beside such."""
    count = chunks.first.shape[0]
    if samples.aside is None:
        return [ShareLaunch(Share(0, WHOLE), short_spans(chunks, count), 1)]
    most_long_nodes = chunks.n_chunks - count  # so many teams look for them
    if most_long_nodes and count * len(samples.aside) <= _FEW_SEGMENTS:
        return [ShareLaunch(Share(0, WHOLE), Spans(count, 1), LARGE_TEAM)]
    launches = threads_and_warps(count, chunks.length)
    if most_long_nodes:
        launches.append(
            ShareLaunch(Share(chunks.length, WHOLE), Spans(count, -(-count // most_long_nodes)), LARGE_TEAM)
        )
    return launches


@kernel
def _mark_nodes(nodes: range, /, lists: Array, marks: Array, moves: Moves, share: Share) -> None:
    """One item is a span of nodes."""
    node = first_in_share(moves.size, nodes, share)
    while node < nodes.stop:
        _flip_marks(lists, marks, moves, node)
        node = first_in_share(moves.size, range(node + 1, nodes.stop), share)


@kernel
def _divide_packed_lists(
    nodes: range,
    others: range,
    /,
    samples: PackedSamples,
    moves: Moves,
    share: Share,
    are_marked: bool,
    scratch: Array,
) -> None:
    """One item is a span of nodes, and a span of the lists other than that of a node's split."""
    node = first_in_share(moves.size, nodes, share)
    room = moves.start[min(node, nodes.stop - 1)]  # in `aside`, for each node in turn, so that it stays in the cache
    while node < nodes.stop:
        for which in range(others.start, others.stop + 1):
            prefetch_segment(samples.lists, which, moves.start[coming_node(node, moves.start.shape[0])])
        if samples.marks is not None and not are_marked:
            _flip_marks(samples.lists, samples.marks, moves, node)
            team_sync()
        for other in others:
            which = other + (1 if other >= moves.feature[node] else 0)
            if samples.aside is None:
                _divide_alone(samples, moves, node, which, scratch)
            else:
                _divide_together(samples, moves, node, samples.lists[which], samples.aside[other], room)
        node = first_in_share(moves.size, range(node + 1, nodes.stop), share)


@helper
def _flip_marks(lists: Array, marks: Array, moves: Moves, node: int) -> None:
    """A node's rows all have the same mark, so flipping the smaller child's tells the two apart."""
    tree = moves.tree[node]
    which = moves.feature[node]
    left_size = moves.left_size[node]
    right_size = moves.size[node] - left_size
    begin = moves.start[node] + (0 if left_size < right_size else left_size)
    for place in range(begin + lane(), begin + min(left_size, right_size), lanes()):
        marks[tree, packed_row(lists[which, place])] ^= uint8(1)


@helper
def _sign_of_left(samples: PackedSamples, moves: Moves, node: int) -> Any:
    """What the left child is known by: its highest rank, or else its mark."""
    last = samples.lists[moves.feature[node], moves.start[node] + moves.left_size[node] - 1]
    return packed_rank(last) if samples.marks is None else int64(samples.marks[moves.tree[node], packed_row(last)])


@helper
def _goes_right(samples: PackedSamples, tree: int, sign_of_left: int, entry: int) -> Any:
    """1 or 0."""
    row = packed_row(entry)
    return int64(row > sign_of_left) if samples.marks is None else int64(samples.marks[tree, row]) ^ sign_of_left


@helper
def _divide_alone(samples: PackedSamples, moves: Moves, node: int, which: int, aside: Array) -> None:
    """A CPU's thread writes each entry to both sides, so that there is no branch to mispredict."""
    tree = moves.tree[node]
    start = moves.start[node]
    end = start + moves.size[node]
    sign = _sign_of_left(samples, moves, node)
    n_aside = 0
    for place in range(start, end):
        entry = samples.lists[which, place]
        samples.lists[which, place - n_aside] = entry
        aside[n_aside] = entry
        n_aside += _goes_right(samples, tree, sign, entry)
    for step in range(n_aside):
        samples.lists[which, end - n_aside + step] = aside[step]


@helper
def _divide_together(samples: PackedSamples, moves: Moves, node: int, entries: Array, aside: Array, room: int) -> None:
    """A GPU's lane reads four entries in each round, so that it waits for memory once for all of them.

    Those that go right wait in ``aside``, from its place ``room`` on.
    """
    tree = moves.tree[node]
    start = moves.start[node]
    end = start + moves.size[node]
    sign = _sign_of_left(samples, moves, node)
    n_right = 0
    for begin in range(start, end, 4 * lanes()):
        place = begin + lane()
        first = entries[min(place, end - 1)]
        second = entries[min(place + lanes(), end - 1)]
        third = entries[min(place + 2 * lanes(), end - 1)]
        fourth = entries[min(place + 3 * lanes(), end - 1)]
        own = _goes_right(samples, tree, sign, first)
        own |= _goes_right(samples, tree, sign, second) << _COUNT_BITS
        own |= _goes_right(samples, tree, sign, third) << 2 * _COUNT_BITS
        own |= _goes_right(samples, tree, sign, fourth) << 3 * _COUNT_BITS
        so_far = team_cumulative_sum(own)
        # Each field counts the earlier lanes of its own quarter of the round, and all lanes of the earlier quarters.
        quarters = team_last(so_far) * _IN_EVERY_FIELD
        before = so_far - own + (quarters << _COUNT_BITS)
        team_sync()
        for _ in range(4):
            earlier = n_right + (before & _COUNT_MASK)
            if place < end:
                if own & 1 == 0:
                    entries[place - earlier] = first
                else:
                    aside[room + earlier] = first
            first, second, third = second, third, fourth
            own >>= _COUNT_BITS
            before >>= _COUNT_BITS
            place += lanes()
        n_right += quarters >> 3 * _COUNT_BITS
    team_sync()
    middle = start + moves.left_size[node]
    for step in range(lane(), end - middle, lanes()):
        entries[middle + step] = aside[room + step]
