"""Picking the nodes of a level that are to be split. For a GPU, the host waits here to learn how many there are."""

from typing import Any, NamedTuple

from numpy import int64

from gpuclf.backend import Array, Namespace, helper, kernel, namespace, spans
from gpuclf.backend.kernels.launch import with_registers
from gpuclf.backend.kernels.teams import lane, lanes, team_cumulative_sum, team_last, team_sum, team_sync
from gpuclf.models.tree.grower.chunks import WHOLE, chunks_in, list_chunks, make_chunks
from gpuclf.models.tree.grower.records import Level, PickedNodes, take_nodes
from gpuclf.models.tree.grower.words import high_half, low_half, pair
from gpuclf.models.tree.stopping import NO_LIMIT, at_nodes

_TEAM = 1024
_REGISTERS = 64  # with more, a GPU could not launch so large a team
_GPU_SPAN = 4 * _TEAM
_LEAST_ROOM = 256  # nodes


class Limits(NamedTuple):
    """What a mixed node must pass to be split."""

    depth: int  # of the level
    max_depth: Array  # [T|1] int32
    min_rows: Array  # [T|1] int32


class _Picks(NamedTuple):
    """Room for the fields of `PickedNodes` that last only a level, with the first of each node's chunks."""

    tree: Array
    key: Array
    start: Array
    size: Array
    totals: Array
    first_chunk: Array


class Picker:
    """Picks from one level after another. Each overwrites the nodes picked before it, but for their places."""

    def __init__(
        self, xp: Namespace, chunk_length: int, max_depth: Array | None = None, min_rows: Array | None = None
    ) -> None:
        self.xp = xp
        self.chunk_length = chunk_length
        # A limit that does not apply gets an array too, so that one compilation serves all.
        self.max_depth = xp.full(1, NO_LIMIT, dtype=xp.int32) if max_depth is None else max_depth
        self.min_rows = xp.zeros(1, dtype=xp.int32) if min_rows is None else min_rows
        self.total = xp.empty(1, dtype=xp.int64)
        self.room: _Picks | None = None

    def pick(self, level: Level, depth: int) -> PickedNodes:
        """The mixed nodes that pass the limits, in order.

        Each counts as the pair of its number of chunks and 1, so that one running sum numbers both chunks and nodes.
        """
        xp = self.xp
        limits = Limits(depth, self.max_depth, self.min_rows)
        if not xp.compiled:
            return _portable_pick(level, limits)
        places = level.size.shape[0]
        some_places = spans(xp, places, cpu=places, gpu=_GPU_SPAN)
        counts = None
        if some_places.length < places:
            counts = xp.empty(some_places.n_spans, dtype=xp.int64)
            _count_picks[some_places](level, limits, self.chunk_length, counts, lanes=_TEAM)
        if self.room is None or self.room.size.shape[0] <= places:
            self.room = _make_room(xp, max(places + 1, _LEAST_ROOM), level.totals.shape[1])
        place = xp.empty(places + 1, dtype=xp.int64)
        _pick[some_places](level, limits, self.chunk_length, counts, place, self.room, self.total, lanes=_TEAM)
        count = self.total.item()
        used = slice(low_half(count))
        tree, key, start, size, totals, first = [field[used] for field in self.room]
        chunks = list_chunks(size, first, high_half(count), self.chunk_length)
        return PickedNodes(place[used], tree, key, start, size, totals, chunks)


def _make_room(xp: Namespace, nodes: int, width: int) -> _Picks:
    tree, key, start, size, first_chunk = [xp.empty(nodes, dtype=xp.int64) for _ in range(5)]
    return _Picks(tree, key, start, size, xp.empty((nodes, width), dtype=xp.int64), first_chunk)


def _portable_pick(level: Level, limits: Limits) -> PickedNodes:
    passes = level.mixed & (limits.depth < at_nodes(limits.max_depth, level.tree))
    passes = passes & (level.size >= at_nodes(limits.min_rows, level.tree))
    place = namespace(passes).nonzero(passes)[0]
    tree, key, start, size, totals, _ = (take_nodes(field, place) for field in level)
    return PickedNodes(place, tree, key, start, size, totals, make_chunks(size, WHOLE))


@helper
def _passes(level: Level, limits: Limits, node: int) -> Any:
    passes = level.mixed[node] & (limits.depth < _of_tree(limits.max_depth, level.tree[node]))
    return passes & (level.size[node] >= _of_tree(limits.min_rows, level.tree[node]))


@helper
def _of_tree(limit: Array, tree: int) -> Any:
    return limit[min(tree, limit.shape[0] - 1)]


@helper
def _count_of(level: Level, limits: Limits, chunk_length: int, node: int) -> Any:
    size = level.size[node]
    chunks = 1 if size <= chunk_length else chunks_in(size, chunk_length)  # which saves most nodes a division
    return pair(chunks, 1) * int64(_passes(level, limits, node))


@with_registers(_REGISTERS)
@kernel
def _count_picks(span: range, /, level: Level, limits: Limits, chunk_length: int, counts: Array) -> None:
    """One item is a span of the level."""
    count = 0
    for node in range(span.start + lane(), span.stop, lanes()):
        count += _count_of(level, limits, chunk_length, node)
    counts[span.start // _GPU_SPAN] = team_sum(count)


@with_registers(_REGISTERS)
@kernel
def _pick(
    span: range,
    /,
    level: Level,
    limits: Limits,
    chunk_length: int,
    counts: Array | None,
    place: Array,
    picks: _Picks,
    total: Array,
) -> None:
    """One item is a span of the level. ``counts`` are those of the spans, unless there is only one."""
    running = 0
    is_alone = counts is None and lanes() == 1  # it saves a branch: its next node overwrites one that does not pass
    if counts is not None:
        for earlier in range(lane(), span.start // _GPU_SPAN, lanes()):
            running += counts[earlier]
        running = team_sum(running)
    first_pick = low_half(running)
    for begin in range(span.start, span.stop, lanes()):
        node = begin + lane()
        count = _count_of(level, limits, chunk_length, node) if node < span.stop else 0
        before = running + team_cumulative_sum(count) - count
        if is_alone or count > 0:
            _number(place, picks, before, node)
        running = team_last(before + count)
    team_sync()
    for pick in range(first_pick + lane(), low_half(running), lanes()):
        _copy_node(level, place[pick], picks, pick)
    if span.stop == level.size.shape[0]:
        total[0] = running
        _number(place, picks, running, span.stop)  # the spare line, so that it too is the same for any team


@helper
def _number(place: Array, picks: _Picks, before: int, node: int) -> None:
    place[low_half(before)] = node
    picks.first_chunk[low_half(before)] = high_half(before)


@helper
def _copy_node(level: Level, node: int, picks: _Picks, pick: int) -> None:
    picks.tree[pick] = level.tree[node]
    picks.key[pick] = level.key[node]
    picks.start[pick] = level.start[node]
    picks.size[pick] = level.size[node]
    label = 0
    while label < level.totals.shape[1]:
        picks.totals[pick, label] = level.totals[node, label]
        label += 1
