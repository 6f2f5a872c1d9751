"""CART's search for a node's best split.

For each drawn feature it walks along the node's samples in sorted order, and moves them to the left side one by one.
After each, it scores the split by the formulas of ``criteria.py``, from the totals on the left and on the right. The
best split of each chunk is kept, and ``choose.py`` takes the best of those.
"""

from math import inf
from typing import Any

from gpuclf.backend import Array, helper, kernel, namespace
from gpuclf.backend.kernels.primitives import prefetch
from gpuclf.models.tree.grower.chunks import chunk_places
from gpuclf.models.tree.grower.criteria import (
    SQUARES,
    float_score,
    float_term,
    integer_score,
    integer_term,
    round_score,
    term_growth,
    weight_to_skip,
)
from gpuclf.models.tree.grower.records import Splits
from gpuclf.models.tree.grower.scan.choose import choose_chunks, choose_splits
from gpuclf.models.tree.grower.scan.orderings import (
    NO_LIST,
    Scan,
    ScoredSplits,
    Values,
    empty_scored_splits,
    entry_at,
    find_list,
    most_left_size,
    set_scored_split,
)
from gpuclf.models.tree.grower.scan.portable import portable_splits
from gpuclf.models.tree.grower.scan.totals import total_before_chunk, with_chunk_totals
from gpuclf.models.tree.grower.words import label_of, rank_of, sample_of

_CACHED = 8192  # samples that fit in a CPU's inner caches
_AHEAD = 24  # samples that are fetched early, in a longer chunk


def best_splits(scan: Scan, values: Values) -> Splits:
    """Each node's split, as `Layout.best_splits` describes it."""
    xp = namespace(scan.features)
    if not xp.compiled:
        return portable_splits(scan, values, may_split=xp.ones(scan.lists.entries.shape, dtype=xp.bool))
    scan = with_chunk_totals(scan)
    chunks = scan.nodes.chunks
    width = scan.nodes.totals.shape[1]
    by_chunk = empty_scored_splits(scan, chunks.n_chunks)
    _scan_chunks[chunks.n_chunks, scan.n_orderings](scan, by_chunk, steps=2, sizes=chunks.size, scratch=width)
    return choose_splits(scan, values, choose_chunks(scan, by_chunk))


@kernel
def _scan_chunks(chunk: int, ordering: int, /, scan: Scan, out: ScoredSplits, scratch: Array) -> None:
    """One item finds the best split in one chunk of one ordering. Scratch holds the totals on the left."""
    node, begin, end = chunk_places(scan.nodes.chunks, chunk)
    end = min(end, most_left_size(scan.search, scan.nodes, node))
    which, rotation = find_list(scan, node, ordering)
    score = -inf
    left_size = 0
    left_weight = 0
    if which != NO_LIST and begin < end:
        total_before_chunk(scan, node, ordering, chunk, scratch)
        score, left_size, left_weight = _walk_specialised(scan, node, which, rotation, range(begin, end), scratch)
    set_scored_split(out, chunk, ordering, score, left_size, left_weight)


@helper
def _walk_specialised(scan: Scan, node: int, which: int, rotation: int, places: range, left: Array) -> Any:
    """`walk`, with constant arguments in the common cases. Its loop is then compiled without the tests of them."""
    in_integers = scan.search.in_integers[scan.nodes.tree[node]]
    if scan.search.criterion == SQUARES and not in_integers:
        return walk(scan, node, which, rotation, places, left, False, SQUARES)
    if scan.search.criterion == SQUARES and rotation == 0:
        return walk(scan, node, which, 0, places, left, True, SQUARES)
    return walk(scan, node, which, rotation, places, left, in_integers, scan.search.criterion)


@helper
def walk(
    scan: Scan, node: int, which: int, rotation: int, places: range, left: Array, in_integers: bool, criterion: int
) -> Any:
    """The best split after one of these places of an ordering, as the fields of `ScoredSplits`. The first wins a tie.

    ``left[K + 1]`` comes in with the totals before those places, and is overwritten.
    """
    labels = scan.nodes.totals.shape[1] - 1
    start = scan.lists.start[node]
    size = scan.nodes.size[node]
    weight = scan.nodes.totals[node, labels]
    min_rows = scan.search.min_rows[scan.nodes.tree[node]]
    min_weight = scan.search.min_weight[scan.nodes.tree[node]]
    left_weight = left[labels]
    left_terms = 0
    right_terms = 0
    label = 0
    while in_integers and label < labels:
        left_terms += integer_term(left[label], criterion, scan.search.table)
        right_terms += integer_term(scan.nodes.totals[node, label] - left[label], criterion, scan.search.table)
        label += 1
    best_score = -inf
    best_size = 0
    best_weight = 0
    skip_until = 0  # no split with less weight on its left can beat the best
    following = entry_at(scan.lists.entries, which, start, size, rotation, places.start)
    for left_size in range(places.start + 1, places.stop + 1):
        if places.stop - places.start > _CACHED:
            coming = sample_of(scan.lists.entries[which, start + min(left_size + _AHEAD, places.stop)])
            prefetch(scan.lines.tags, 0, coming)
            prefetch(scan.lines.amounts, 0, coming)
        entry = following
        following = entry_at(scan.lists.entries, which, start, size, rotation, left_size)
        sample = sample_of(entry)
        label = label_of(scan.samples.tags[sample])
        before = left[label]
        moved = scan.samples.weights[sample]
        left_weight += moved
        if in_integers:  # only one label's terms change
            left[label] = before + moved
            left_terms += term_growth(before, moved, criterion, scan.search.table)
            after = scan.nodes.totals[node, label] - before - moved
            right_terms -= term_growth(after, moved, criterion, scan.search.table)
            score = integer_score(left_terms, left_weight, criterion, scan.search.table)
            score += integer_score(right_terms, weight - left_weight, criterion, scan.search.table)
        else:  # a running sum of floats would cancel, so the terms are summed afresh
            left[label] = before + scan.samples.amounts[sample]
            if left_weight < skip_until:
                continue
            score = _float_split_score(scan, node, left, left_weight, criterion)
            if criterion == SQUARES and labels > 1 and score < best_score:
                skip_until = left_weight + weight_to_skip(best_score - score, weight)
        if score > best_score:
            is_big_enough = left_size >= min_rows and min(left_weight, weight - left_weight) >= min_weight
            if is_big_enough and rank_of(entry) < rank_of(following):  # no threshold parts equal values
                best_score = score
                best_size = left_size
                best_weight = left_weight
    return best_score, best_size, best_weight


@helper
def _float_split_score(scan: Scan, node: int, left: Array, left_weight: int, criterion: int) -> Any:
    labels = scan.nodes.totals.shape[1] - 1
    left_terms = 0.0
    right_terms = 0.0
    label = 0
    while label < labels:
        left_terms += float_term(left[label], criterion)
        right_terms += float_term(scan.nodes.totals[node, label] - left[label], criterion)
        label += 1
    score = float_score(left_terms, left_weight, criterion)
    score += float_score(right_terms, scan.nodes.totals[node, labels] - left_weight, criterion)
    return round_score(score)
