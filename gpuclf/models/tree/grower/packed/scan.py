"""The scan of packed entries. It finds what the general scan does."""

from math import inf
from typing import Any, NamedTuple

from numpy import float64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.backend.kernels.launch import with_registers
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_max, team_min, team_sum, team_sync
from gpuclf.models.tree.grower.chunks import WHOLE, Chunks, chunk_places, past_last_chunk, short_spans, sizes_if_long
from gpuclf.models.tree.grower.packed.entries import pack_totals, packed_amount, packed_rank, unpack_totals
from gpuclf.models.tree.grower.packed.prefetching import coming_node, prefetch_segment
from gpuclf.models.tree.grower.packed.shares import Share, ShareLaunch, is_in_share, threads_and_warps
from gpuclf.models.tree.grower.packed.walks import SPAN, PackedScan, branch_score, walk, walk_in_vectors
from gpuclf.models.tree.grower.records import NO_FEATURE, Splits, empty_splits
from gpuclf.models.tree.grower.scan.orderings import most_left_size
from gpuclf.models.tree.grower.thresholds import HALFWAY, missing_left_by_default, set_no_split, threshold_between

_GPU_ITEMS = 8192  # warps that fill a GPU
_FEWEST_SLOTS = 4  # in an item


class _Parts(NamedTuple):
    """Of nodes that several items share. A *part* is one chunk for one span of the slots."""

    per_chunk: int
    slots: int  # in each
    totals: Array  # [S, chunks] packed, of each chunk in the order of each drawn feature
    best_slot: Array  # [parts]
    best_score: Array  # [parts]


def best_packed_splits(scan: PackedScan, values: Array) -> Splits:
    """Given the columns' sorted ``values[D, d, n]``. Where items share a node, the best of its parts wins."""
    xp = namespace(scan.features)
    chunks = scan.nodes.chunks
    slots = scan.features.shape[1]
    some_slots = spans(xp, slots, cpu=slots, gpu=max(slots * chunks.n_chunks // _GPU_ITEMS, _FEWEST_SLOTS))
    count = chunks.n_chunks * some_slots.n_spans
    parts = None
    if count > scan.nodes.n_nodes:
        totals = xp.empty((slots, chunks.n_chunks), dtype=xp.int64)
        if not chunks.are_whole_nodes:
            _total_chunks[chunks.n_chunks, slots](scan, totals, sizes=chunks.size, lanes=WARP)
        best = (xp.empty(count, dtype=dtype) for dtype in (xp.int64, xp.float64))
        parts = _Parts(some_slots.n_spans, some_slots.length, totals, *best)
    in_vectors = True if scan.by_entropy is None and not xp.gpu_shapes else None
    room = SPAN if in_vectors else 0
    by_part = empty_splits(scan.nodes, count)
    sizes = sizes_if_long(chunks.size, scan.lists)
    if xp.gpu_shapes:
        launches = threads_and_warps(count, WHOLE)
    else:
        launches = [ShareLaunch(Share(0, WHOLE), short_spans(chunks, count), 1)]
    steps = some_slots.length
    for share, some_parts, team in launches:
        _scan_packed_parts[some_parts](
            scan, values, parts, share, in_vectors, by_part, steps=steps, sizes=sizes, scratch=room, lanes=team
        )
    if parts is None:
        return by_part
    splits = empty_splits(scan.nodes)
    _choose_packed_splits[scan.nodes.n_nodes](chunks, parts, by_part, splits, steps=10, lanes=WARP)
    return splits


@kernel
def _total_chunks(chunk: int, slot: int, /, scan: PackedScan, totals: Array) -> None:
    """One item is one chunk for one feature. No chunk needs the totals of a node's last."""
    node, begin, end = chunk_places(scan.nodes.chunks, chunk)
    feature = scan.features[node, slot]
    start = scan.nodes.start[node]
    if feature != NO_FEATURE and end < scan.nodes.size[node]:
        total = 0
        for place in range(start + begin + lane(), start + end, lanes()):
            total += packed_amount(scan.lists[feature, place])
        totals[slot, chunk] = team_sum(total)


@with_registers(64)  # of about 100 that it would take, mostly for values that its inner loop does not use
@kernel
def _scan_packed_parts(
    span: range,
    /,
    scan: PackedScan,
    values: Array,
    parts: _Parts | None,
    share: Share,
    in_vectors: bool | None,
    out: Splits,
    scratch: Array,
) -> None:
    """One item finds the best split in each of a span of parts. Without ``parts``, each is a whole node."""
    for part in span:
        if is_in_share(scan.nodes.size[_node_of(scan, parts, part)], share):
            _scan_part(scan, part, parts, in_vectors, out, scratch)
    team_sync()
    for part in range(span.start + lane(), span.stop, lanes()):  # by itself, this loop overlaps its cache misses
        node = _node_of(scan, parts, part)
        if is_in_share(scan.nodes.size[node], share):
            _set_threshold(scan, values, node, out, part)


@helper
def _node_of(scan: PackedScan, parts: _Parts | None, part: int) -> Any:
    return part if parts is None else scan.nodes.chunks.node[part // parts.per_chunk]


@helper
def _scan_part(
    scan: PackedScan, part: int, parts: _Parts | None, in_vectors: bool | None, out: Splits, scratch: Array
) -> None:
    """Compare the best splits of the drawn features, and note the winner's gain, feature and left side."""
    first_slot = 0
    end_slot = scan.features.shape[1]
    if parts is None:
        node = part
        begin = 0
        end = most_left_size(scan.search, scan.nodes, node)
    else:
        chunk = part // parts.per_chunk
        first_slot = (part - chunk * parts.per_chunk) * parts.slots
        end_slot = min(first_slot + parts.slots, end_slot)
        node, begin, end = chunk_places(scan.nodes.chunks, chunk)
        end = min(end, most_left_size(scan.search, scan.nodes, node))
    own_score = branch_score(scan, pack_totals(scan.nodes.totals[node]))
    weight = scan.nodes.totals[node, scan.nodes.totals.shape[1] - 1]
    perfect = float64(weight) if scan.by_entropy is None else 0.0  # the score of two pure sides
    best_score = -inf
    best_slot = 0
    best_size = 0
    best_left = 0
    coming = coming_node(node, scan.features.shape[0])
    for slot in range(first_slot, end_slot):
        prefetch_segment(scan.lists, scan.features[coming, slot], scan.nodes.start[coming])
        feature = scan.features[node, slot]
        if feature != NO_FEATURE and begin < end and best_score < perfect:
            before = 0
            if parts is not None and begin > 0:
                for earlier in range(scan.nodes.chunks.first[node] + lane(), chunk, lanes()):
                    before += parts.totals[slot, earlier]
                before = team_sum(before)
            if in_vectors is None:
                score, size, left = walk(scan, node, feature, range(begin, end), before)
            else:
                score, size, left = walk_in_vectors(scan, node, feature, range(begin, end), before, best_score, scratch)
            if score - own_score > best_score - own_score:  # features are compared by gain, which may round to a tie
                best_score = score
                best_slot = slot
                best_size = size
                best_left = left
    if lane() == 0:
        out.gain[part] = best_score - own_score
        out.feature[part] = scan.features[node, best_slot]
        out.left_size[part] = best_size
        _set_totals(best_left, out.left_totals, part)
        if parts is not None:
            parts.best_slot[part] = best_slot
            parts.best_score[part] = best_score


@helper
def _set_totals(packed: int, totals: Array, line: int) -> None:
    count0, count1, count2 = unpack_totals(packed)
    totals[line, 0] = count0
    totals[line, 1] = count1
    totals[line, 2] = count2  # with two classes this cell is the weight's, which is set next
    totals[line, totals.shape[1] - 1] = count0 + count1 + count2


@helper
def _set_threshold(scan: PackedScan, values: Array, node: int, out: Splits, part: int) -> None:
    feature = out.feature[part]
    left_size = out.left_size[part]
    if left_size == 0:
        set_no_split(out, part)
    else:
        data_set = scan.search.data_set[scan.nodes.tree[node]]
        place = scan.nodes.start[node] + left_size
        low = values[data_set, feature, packed_rank(scan.lists[feature, place - 1])]
        high = values[data_set, feature, packed_rank(scan.lists[feature, place])]
        out.threshold[part] = threshold_between(float64(low), float64(high), HALFWAY)
        out.missing_left[part] = missing_left_by_default(left_size, scan.nodes.size[node])


@kernel
def _choose_packed_splits(node: int, /, chunks: Chunks, parts: _Parts, by_part: Splits, splits: Splits) -> None:
    """One item is one node. Among equal gains the first slot wins, then the highest score, and then the first chunk."""
    first = chunks.first[node] * parts.per_chunk
    end = past_last_chunk(chunks, node) * parts.per_chunk
    own = first
    for part in range(first + lane(), end, lanes()):
        if _is_better(parts, by_part, part, own):
            own = part
    leads = by_part.gain[own] == team_max(by_part.gain[own])
    leads &= parts.best_slot[own] == team_min(parts.best_slot[own] if leads else parts.totals.shape[0])
    leads &= parts.best_score[own] == team_max(parts.best_score[own] if leads else -inf)
    best = team_min(own if leads else end)
    if lane() == 0:
        splits.gain[node] = by_part.gain[best]
        splits.feature[node] = by_part.feature[best]
        splits.threshold[node] = by_part.threshold[best]
        splits.missing_left[node] = by_part.missing_left[best]
        splits.left_size[node] = by_part.left_size[best]
        for label in range(splits.left_totals.shape[1]):
            splits.left_totals[node, label] = by_part.left_totals[best, label]


@helper
def _is_better(parts: _Parts, by_part: Splits, part: int, other: int) -> Any:
    if by_part.gain[part] != by_part.gain[other]:
        return by_part.gain[part] > by_part.gain[other]
    if parts.best_slot[part] != parts.best_slot[other]:
        return parts.best_slot[part] < parts.best_slot[other]
    return parts.best_score[part] > parts.best_score[other]
