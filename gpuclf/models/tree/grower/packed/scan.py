"""The scan of packed entries. It finds what the general scan does."""

from math import inf
from typing import NamedTuple

from numpy import float64

from gpuclf.backend import Array, helper, kernel, namespace
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_sum
from gpuclf.models.tree.grower.chunks import Chunks, chunk_places, past_last_chunk, short_spans, sizes_if_long
from gpuclf.models.tree.grower.columns import SortedColumns
from gpuclf.models.tree.grower.criteria import SQUARES
from gpuclf.models.tree.grower.packed.entries import pack_totals, packed_amount, packed_rank, unpack_totals
from gpuclf.models.tree.grower.packed.walks import SPAN, PackedScan, branch_score, walk, walk_in_vectors
from gpuclf.models.tree.grower.records import NO_FEATURE, Splits, empty_splits
from gpuclf.models.tree.grower.scan.orderings import most_left_size
from gpuclf.models.tree.grower.thresholds import HALFWAY, missing_left_by_default, set_no_split, threshold_between


class _Parts(NamedTuple):
    """What the chunks of a node need of each other."""

    totals: Array  # [S, chunks] packed, of each chunk in the order of each drawn feature
    slot: Array  # [chunks] of the chunk's best split
    score: Array  # [chunks] of the same


def best_packed_splits(scan: PackedScan, columns: SortedColumns) -> Splits:
    xp = namespace(scan.features)
    chunks = scan.nodes.chunks
    count = chunks.n_chunks
    slots = scan.features.shape[1]
    parts = None
    if not chunks.are_whole_nodes:
        totals = xp.empty((slots, count), dtype=xp.int64)
        parts = _Parts(totals, xp.empty(count, dtype=xp.int64), xp.empty(count, dtype=xp.float64))
        _total_chunks[count, slots](scan, totals, sizes=chunks.size, lanes=WARP)
    in_vectors = True if scan.search.criterion == SQUARES and not xp.gpu_shapes else None
    room, team = (SPAN, 1) if in_vectors else (1, WARP)
    by_chunk = empty_splits(scan.nodes, count)
    sizes = sizes_if_long(chunks.size, scan.lists)
    _scan_packed_chunks[short_spans(chunks, count)](
        scan, columns, parts, in_vectors, by_chunk, steps=slots, sizes=sizes, scratch=room, lanes=team
    )
    if parts is None:
        return by_chunk
    splits = empty_splits(scan.nodes)
    _choose_packed_splits[scan.nodes.n_nodes](chunks, parts, by_chunk, splits, steps=10)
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
def _scan_packed_chunks(
    span: range,
    /,
    scan: PackedScan,
    columns: SortedColumns,
    parts: _Parts | None,
    in_vectors: bool | None,
    out: Splits,
    scratch: Array,
) -> None:
    """One item finds the best split in each of a span of chunks. Without ``parts``, each is a whole node."""
    for chunk in span:
        _scan_chunk(scan, chunk, parts, in_vectors, out, scratch)
    if lane() == 0:
        for chunk in span:  # by itself, this loop overlaps its cache misses
            _set_threshold(scan, columns, chunk, out)


@helper
def _scan_chunk(
    scan: PackedScan, chunk: int, parts: _Parts | None, in_vectors: bool | None, out: Splits, scratch: Array
) -> None:
    """Compare the best splits of the drawn features, and note the winner's gain, feature and left side."""
    if parts is None:
        node = chunk
        begin = 0
        end = most_left_size(scan.search, scan.nodes, node)
    else:
        node, begin, end = chunk_places(scan.nodes.chunks, chunk)
        end = min(end, most_left_size(scan.search, scan.nodes, node))
    own_score = branch_score(scan.search, pack_totals(scan.nodes.totals[node]), 0)
    weight = scan.nodes.totals[node, scan.nodes.totals.shape[1] - 1]
    perfect = float64(weight) if scan.search.criterion == SQUARES else 0.0  # the score of two pure sides
    best_score = -inf
    best_slot = 0
    best_size = 0
    best_left = 0
    for slot in range(scan.features.shape[1]):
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
        out.gain[chunk] = best_score - own_score
        out.feature[chunk] = scan.features[node, best_slot]
        out.left_size[chunk] = best_size
        _set_totals(best_left, out.left_totals, chunk)
        if parts is not None:
            parts.slot[chunk] = best_slot
            parts.score[chunk] = best_score


@helper
def _set_totals(packed: int, totals: Array, line: int) -> None:
    count0, count1, count2 = unpack_totals(packed)
    totals[line, 0] = count0
    totals[line, 1] = count1
    totals[line, 2] = count2  # with two classes this cell is the weight's, which is set next
    totals[line, totals.shape[1] - 1] = count0 + count1 + count2


@helper
def _set_threshold(scan: PackedScan, columns: SortedColumns, chunk: int, out: Splits) -> None:
    node = scan.nodes.chunks.node[chunk]
    feature = out.feature[chunk]
    left_size = out.left_size[chunk]
    if left_size == 0:
        set_no_split(out, chunk)
    else:
        data_set = scan.search.data_set[scan.nodes.tree[node]]
        place = scan.nodes.start[node] + left_size
        low = columns.values[data_set, feature, packed_rank(scan.lists[feature, place - 1])]
        high = columns.values[data_set, feature, packed_rank(scan.lists[feature, place])]
        out.threshold[chunk] = threshold_between(float64(low), float64(high), HALFWAY)
        out.missing_left[chunk] = missing_left_by_default(left_size, scan.nodes.size[node])


@kernel
def _choose_packed_splits(node: int, /, chunks: Chunks, parts: _Parts, by_chunk: Splits, splits: Splits) -> None:
    """One item is one node. Among equal gains the first slot wins, then the highest score, and then the first chunk."""
    best = chunks.first[node]
    for chunk in range(best + 1, past_last_chunk(chunks, node)):
        if by_chunk.gain[chunk] != by_chunk.gain[best]:
            is_better = by_chunk.gain[chunk] > by_chunk.gain[best]
        elif parts.slot[chunk] != parts.slot[best]:
            is_better = parts.slot[chunk] < parts.slot[best]
        else:
            is_better = parts.score[chunk] > parts.score[best]
        if is_better:
            best = chunk
    splits.gain[node] = by_chunk.gain[best]
    splits.feature[node] = by_chunk.feature[best]
    splits.threshold[node] = by_chunk.threshold[best]
    splits.missing_left[node] = by_chunk.missing_left[best]
    splits.left_size[node] = by_chunk.left_size[best]
    for label in range(splits.left_totals.shape[1]):
        splits.left_totals[node, label] = by_chunk.left_totals[best, label]
