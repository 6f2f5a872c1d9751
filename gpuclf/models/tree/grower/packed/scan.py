"""The scan of packed entries. It finds what the general scan does."""

from math import inf
from typing import Any, NamedTuple

from numpy import float64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_max, team_min, team_sum
from gpuclf.models.tree.grower.chunks import Chunks, chunk_places, past_last_chunk, short_spans, sizes_if_long
from gpuclf.models.tree.grower.columns import SortedColumns
from gpuclf.models.tree.grower.criteria import SQUARES
from gpuclf.models.tree.grower.packed.entries import pack_totals, packed_amount, packed_rank, unpack_totals
from gpuclf.models.tree.grower.packed.prefetching import coming_node, prefetch_segment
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


def best_packed_splits(scan: PackedScan, columns: SortedColumns) -> Splits:
    """Where an item is a whole node, one launch finds the splits. Otherwise the best of each node's parts wins."""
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
    in_vectors = True if scan.search.criterion == SQUARES and not xp.gpu_shapes else None
    room, team = (SPAN, 1) if in_vectors else (0, WARP)
    by_part = empty_splits(scan.nodes, count)
    sizes = sizes_if_long(chunks.size, scan.lists)
    _scan_packed_parts[short_spans(chunks, count)](
        scan, columns, parts, in_vectors, by_part, steps=some_slots.length, sizes=sizes, scratch=room, lanes=team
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


@kernel
def _scan_packed_parts(
    span: range,
    /,
    scan: PackedScan,
    columns: SortedColumns,
    parts: _Parts | None,
    in_vectors: bool | None,
    out: Splits,
    scratch: Array,
) -> None:
    """One item finds the best split in each of a span of parts. Without ``parts``, each is a whole node."""
    for part in span:
        _scan_part(scan, part, parts, in_vectors, out, scratch)
    if lane() == 0:
        for part in span:  # by itself, this loop overlaps its cache misses
            node = part if parts is None else scan.nodes.chunks.node[part // parts.per_chunk]
            _set_threshold(scan, columns, node, out, part)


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
    own_score = branch_score(scan.search, pack_totals(scan.nodes.totals[node]), 0)
    weight = scan.nodes.totals[node, scan.nodes.totals.shape[1] - 1]
    perfect = float64(weight) if scan.search.criterion == SQUARES else 0.0  # the score of two pure sides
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
def _set_threshold(scan: PackedScan, columns: SortedColumns, node: int, out: Splits, part: int) -> None:
    feature = out.feature[part]
    left_size = out.left_size[part]
    if left_size == 0:
        set_no_split(out, part)
    else:
        data_set = scan.search.data_set[scan.nodes.tree[node]]
        place = scan.nodes.start[node] + left_size
        low = columns.values[data_set, feature, packed_rank(scan.lists[feature, place - 1])]
        high = columns.values[data_set, feature, packed_rank(scan.lists[feature, place])]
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
