"""Dividing packed lists where they lie.

Entries need no numbers, so the list of the split's feature stays as it is. The rows of one child are marked, and each
other list is divided by the marks: the left child's entries close up, while the right child's are set aside and then
appended.
"""

from functools import partial
from typing import Any, NamedTuple

from numpy import int64, uint8

from gpuclf.backend import Array, Spans, helper, kernel
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_cumulative_sum, team_last, team_sync
from gpuclf.models.tree.grower.chunks import WHOLE, Chunks, short_spans, sizes_if_long
from gpuclf.models.tree.grower.packed.entries import packed_row
from gpuclf.models.tree.grower.packed.prefetching import coming_node, prefetch_segment

LARGE_TEAM = 512
_FEW_SEGMENTS = 2048  # which take large teams less time than a second launch would


class PackedSamples(NamedTuple):
    lists: Array  # [d, E] packed entries, which ascend within each node
    marks: Array  # [T, n] uint8: a bit that is the same for all rows of a node
    aside: Array | None  # [d - 1, E] on a GPU. A CPU's thread sets entries aside in its scratch, which stays cached


class Moves(NamedTuple):
    """How each node's segment is divided, each field ``[N]``."""

    tree: Array
    start: Array
    size: Array  # 0 if nothing is to move
    left_size: Array
    feature: Array  # of the split, whose list has the left child's samples first already


class _Share(NamedTuple):
    """The nodes that a launch takes: those with more samples to move than the one, and at most the other."""

    above: int
    most: int


def divide_nodes(samples: PackedSamples, moves: Moves, chunks: Chunks) -> None:
    """On a GPU, a node has a warp, or a large team if it is longer than a chunk or is one of few beside such."""
    count = moves.size.shape[0]
    divide = partial(_divide_share, samples, moves, shares_nodes=chunks.length != WHOLE)
    if samples.aside is None:
        divide(_Share(0, WHOLE), short_spans(chunks, count), 1)
        return
    most_long_nodes = chunks.n_chunks - count  # so many teams look for them
    if most_long_nodes and count * len(samples.aside) <= _FEW_SEGMENTS:
        divide(_Share(0, WHOLE), Spans(count, 1), LARGE_TEAM)
        return
    divide(_Share(0, chunks.length), Spans(count, 1), WARP)
    if most_long_nodes:
        divide(_Share(chunks.length, WHOLE), Spans(count, -(-count // most_long_nodes)), LARGE_TEAM)


def _divide_share(
    samples: PackedSamples, moves: Moves, share: _Share, nodes: Spans, team: int, *, shares_nodes: bool
) -> None:
    """There may be fewer nodes than threads. With ``shares_nodes``, each of a node's lists is an item of its own."""
    others = samples.lists.shape[0] - 1
    sizes = sizes_if_long(moves.size, samples.lists)
    are_marked = shares_nodes and others > 1
    if are_marked:
        _mark_nodes[nodes](samples, moves, share, steps=0.3, sizes=sizes, lanes=team)
    lists = Spans(others, 1 if are_marked else max(others, 1))
    room = samples.marks.shape[1] if samples.aside is None else 0
    _divide_packed_lists[nodes, lists](
        samples, moves, share, are_marked, steps=2, sizes=sizes, scratch=room, lanes=team
    )


@kernel
def _mark_nodes(nodes: range, /, samples: PackedSamples, moves: Moves, share: _Share) -> None:
    """One item is a span of nodes."""
    for node in nodes:
        if moves.size[node] > share.above and moves.size[node] <= share.most:
            _flip_marks(samples, moves, node)


@kernel
def _divide_packed_lists(
    nodes: range,
    others: range,
    /,
    samples: PackedSamples,
    moves: Moves,
    share: _Share,
    are_marked: bool,
    scratch: Array,
) -> None:
    """One item is a span of nodes, and a span of the lists other than that of a node's split."""
    for node in nodes:
        for which in range(others.start, others.stop + 1):
            prefetch_segment(samples.lists, which, moves.start[coming_node(node, moves.start.shape[0])])
        if moves.size[node] > share.above and moves.size[node] <= share.most:
            if not are_marked:
                _flip_marks(samples, moves, node)
                team_sync()
            for other in others:
                which = other + (1 if other >= moves.feature[node] else 0)
                if samples.aside is None:
                    _divide_by_marks(samples, moves, node, which, scratch, 0)
                else:
                    _divide_by_marks(samples, moves, node, which, samples.aside[other], moves.start[node])


@helper
def _flip_marks(samples: PackedSamples, moves: Moves, node: int) -> None:
    """A node's rows all have the same mark, so flipping the smaller child's tells the two apart."""
    tree = moves.tree[node]
    which = moves.feature[node]
    left_size = moves.left_size[node]
    right_size = moves.size[node] - left_size
    begin = moves.start[node] + (0 if left_size < right_size else left_size)
    for place in range(begin + lane(), begin + min(left_size, right_size), lanes()):
        samples.marks[tree, packed_row(samples.lists[which, place])] ^= uint8(1)


@helper
def _mark_of(samples: PackedSamples, tree: int, entry: int) -> Any:
    return int64(samples.marks[tree, packed_row(entry)])


@helper
def _divide_by_marks(samples: PackedSamples, moves: Moves, node: int, which: int, aside: Array, first: int) -> None:
    """The right child's entries wait in ``aside``, from its place ``first`` on."""
    tree = moves.tree[node]
    start = moves.start[node]
    end = start + moves.size[node]
    left_mark = _mark_of(samples, tree, samples.lists[moves.feature[node], start])
    is_alone = samples.aside is None  # a CPU's thread writes to both sides, so that there is no branch to mispredict
    n_aside = 0
    for begin in range(start, end, lanes()):
        place = begin + lane()
        entry = 0
        goes_right = 0
        if is_alone or place < end:
            entry = samples.lists[which, place]
            goes_right = _mark_of(samples, tree, entry) ^ left_mark
        before = n_aside + team_cumulative_sum(goes_right) - goes_right
        team_sync()
        if is_alone or (place < end and goes_right == 0):
            samples.lists[which, place - before] = entry
        if is_alone or goes_right == 1:
            aside[first + before] = entry
        n_aside = team_last(before + goes_right)
    team_sync()
    for step in range(lane(), n_aside, lanes()):
        samples.lists[which, end - n_aside + step] = aside[first + step]
