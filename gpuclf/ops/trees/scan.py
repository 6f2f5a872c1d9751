"""The kernels that find each node's best threshold.

A lane is one drawn feature with missing values sent one way: right on even lanes and, if the data has
any, left on odd ones. ``features[node, slot]`` is -1 where a feature is not to be scanned.
"""

from math import inf
from typing import Any

from numpy import float64, int64

from gpuclf.backend import Array, helper, kernel, thread, threads
from gpuclf.ops.trees.chunks import count_missing, turned
from gpuclf.ops.trees.criteria import (
    ENTROPY,
    GAIN_RATIO,
    SQUARES,
    blunt,
    exact_growth,
    exact_score,
    exact_term,
    float_score,
    float_term,
)
from gpuclf.ops.trees.packed import best_packed_cut, is_packed, unpack
from gpuclf.ops.trees.records import LOW, MISSING

_CACHED = 8192  # samples that fit in a CPU's inner caches
_FETCHED = 128


@helper
def _lane(
    lists: Array, features: Array, by_feature: bool, ways: int, node: int, lane: int, start: int, size: int
) -> Any:
    """Which list a lane reads, or -1 if it has nothing to offer, and how far the list is turned."""
    slot = lane >> (ways - 1)
    which = features[node, slot]
    turn = 0
    if which >= 0 and not by_feature:
        which = slot
    if which >= 0 and lane & (ways - 1) == 1:
        turn = count_missing(lists, which, start, size)
        if turn == 0:
            which = -1
    return which, turn


@helper
def _add_samples(
    lists: Array, tags: Array, weights: Array, amounts: Array, which: int, start: int, size: int, turn: int,
    begin: int, end: int, totals: Array, row: int, labels: int,
) -> None:  # fmt: skip
    """Add places ``begin:end`` of a node's list to one row of totals."""
    weight = 0
    for place in range(begin, end):
        sample = turned(lists, which, start, size, turn, place) & LOW
        totals[row, tags[sample] >> 32] += amounts[sample]
        weight += weights[sample]
    totals[row, labels] += weight


@helper
def _start_totals(before: Array, lane: int, chunk: int, first_chunk: int, totals: Array, row: int, labels: int) -> None:
    """Set one row of totals to those of the node's earlier chunks."""
    for label in range(labels + 1):
        totals[row, label] = 0
        if chunk > first_chunk:
            totals[row, label] = before[label, lane, chunk] - before[label, lane, first_chunk]


@kernel
def sum_chunks(
    first: int, last: int, lists: Array, tags: Array, weights: Array, amounts: Array, features: Array,
    by_feature: bool, ways: int, starts: Array, sizes: Array, length: int, owner: Array, first_chunk: Array,
    sums: Array, scratch: Array,
) -> None:  # fmt: skip
    """One item is the totals of one chunk of one lane."""
    labels = sums.shape[0] - 1
    lanes = sums.shape[1]
    own = thread()
    for item in range(first + thread(), last, threads()):
        chunk = item // lanes
        lane = item - chunk * lanes
        node = owner[chunk]
        begin = (chunk - first_chunk[node]) * length
        which, turn = _lane(lists, features, by_feature, ways, node, lane, starts[node], sizes[node])
        for label in range(labels + 1):
            scratch[own, label] = 0
        is_followed = which >= 0 and begin + length < sizes[node]  # nothing comes after a node's last chunk
        if is_followed and is_packed(tags):
            packed = 0
            for place in range(starts[node] + begin, starts[node] + begin + length):
                packed += weights[lists[which, place] & LOW]
            unpack(packed, scratch, own)
        elif is_followed:
            _add_samples(
                lists, tags, weights, amounts, which, starts[node], sizes[node], turn,
                begin, begin + length, scratch, own, labels,
            )  # fmt: skip
        for label in range(labels + 1):
            sums[label, lane, chunk] = scratch[own, label]


@kernel
def scan_chunks(
    first: int, last: int, lists: Array, tags: Array, weights: Array, amounts: Array, features: Array,
    by_feature: bool, ways: int, starts: Array, sizes: Array, length: int, owner: Array, first_chunk: Array,
    before: Array, trees: Array, totals: Array, min_rows: Array, min_weight: Array, exact: Array,
    criterion: int, table: Array, scores: Array, cuts: Array, scratch: Array,
) -> None:  # fmt: skip
    """One item is the best cut in one chunk of one lane: its score, and what is to its left.

    That is the rows, the weight, and for packed rows the totals.
    """
    labels = totals.shape[1] - 1
    lanes = scores.shape[1]
    own = thread()
    for item in range(first + thread(), last, threads()):
        chunk = item // lanes
        lane = item - chunk * lanes
        node = owner[chunk]
        tree = trees[node]
        start = starts[node]
        size = sizes[node]
        which, turn = _lane(lists, features, by_feature, ways, node, lane, start, size)
        begin = (chunk - first_chunk[node]) * length
        end = min(begin + length, size - min_rows[tree])
        score = -inf
        count = 0
        weight = 0
        packed = 0
        if which >= 0 and begin < end:
            _start_totals(before, lane, chunk, first_chunk[node], scratch, own, labels)
            if is_packed(tags):
                score, count, packed = best_packed_cut(
                    lists,
                    weights,
                    which,
                    start,
                    begin,
                    end,
                    totals,
                    node,
                    min_rows[tree],
                    min_weight[tree],
                    scratch,
                    own,
                )
            elif criterion == SQUARES and not exact[tree]:  # constant arguments spare the loop its tests of them
                score, count, weight = _best_cut(
                    lists, tags, weights, amounts, which, start, size, turn, begin, end, totals, node,
                    min_rows[tree], min_weight[tree], False, SQUARES, table, scratch, own,
                )  # fmt: skip
            else:
                score, count, weight = _best_cut(
                    lists, tags, weights, amounts, which, start, size, turn, begin, end, totals, node,
                    min_rows[tree], min_weight[tree], exact[tree], criterion, table, scratch, own,
                )  # fmt: skip
        scores[chunk, lane] = score
        cuts[chunk, lane, 0] = count
        cuts[chunk, lane, 1] = weight
        cuts[chunk, lane, 2] = packed


@helper
def _fetch(
    lists: Array, tags: Array, amounts: Array, which: int, begin: int, count: int, scratch: Array, own: int, spare: int
) -> None:
    """Bring the next samples into the cache. A loop this bare overlaps its misses, which the scan cannot."""
    seen = 0
    for place in range(begin, begin + count):
        sample = lists[which, place] & LOW
        seen += 1 if tags[sample] < amounts[sample] else 0
    scratch[own, spare] = seen  # or the compiler would drop the loop


@helper
def _best_cut(
    lists: Array, tags: Array, weights: Array, amounts: Array, which: int, start: int, size: int, turn: int,
    begin: int, end: int, totals: Array, node: int, fewest: int, lightest: int, is_exact: bool, criterion: int,
    table: Array, scratch: Array, own: int,
) -> Any:  # fmt: skip
    """Move places ``begin:end`` of a list to the left one by one; ``scratch[own]`` holds the totals there."""
    labels = totals.shape[1] - 1
    weight = totals[node, labels]
    left_weight = scratch[own, labels]
    left_terms = 0
    right_terms = 0
    label = 0
    while is_exact and label < labels:
        left_terms += exact_term(scratch[own, label], criterion, table)
        right_terms += exact_term(totals[node, label] - scratch[own, label], criterion, table)
        label += 1
    best_score = -inf
    best_count = 0
    best_weight = 0
    hopeless = 0
    following = turned(lists, which, start, size, turn, begin)
    for count in range(begin + 1, end + 1):
        if count & (_FETCHED - 1) == 0 and end - begin > _CACHED:
            _fetch(lists, tags, amounts, which, start + count, min(_FETCHED, size - count), scratch, own, labels)
        entry = following
        following = turned(lists, which, start, size, turn, count)
        sample = entry & LOW
        label = tags[sample] >> 32
        held = scratch[own, label]
        amount = weights[sample]
        left_weight += amount
        if is_exact:  # only one label's terms change
            scratch[own, label] = held + amount
            left_terms += exact_growth(held, amount, criterion, table)
            right_terms -= exact_growth(totals[node, label] - held - amount, amount, criterion, table)
            score = exact_score(left_terms, left_weight, criterion, table)
            score += exact_score(right_terms, weight - left_weight, criterion, table)
        else:  # a running float sum would cancel
            scratch[own, label] = held + amounts[sample]
            if left_weight < hopeless:
                continue
            score = _float_split(scratch, own, totals, node, left_weight, criterion)
            if criterion == SQUARES and labels > 1 and score < best_score:
                # A Gini score gains at most twice the weight that moves.
                hopeless = left_weight + int64((best_score - score) * 0.49) - (weight >> 36)
        if score > best_score:
            allowed = count >= fewest and min(left_weight, weight - left_weight) >= lightest
            if allowed and entry >> 32 < following >> 32:
                best_score = score
                best_count = count
                best_weight = left_weight
    return best_score, best_count, best_weight


@helper
def _float_split(scratch: Array, own: int, totals: Array, node: int, left_weight: int, criterion: int) -> Any:
    labels = totals.shape[1] - 1
    left_terms = 0.0
    right_terms = 0.0
    label = 0
    while label < labels:  # not a range, which would be vectorised for far more labels than there are
        left_terms += float_term(scratch[own, label], criterion)
        right_terms += float_term(totals[node, label] - scratch[own, label], criterion)
        label += 1
    right_weight = totals[node, labels] - left_weight
    return blunt(float_score(left_terms, left_weight, criterion) + float_score(right_terms, right_weight, criterion))


@kernel
def best_chunk(
    first: int, last: int, scores: Array, cuts: Array, sizes: Array, length: int, first_chunk: Array
) -> None:
    """One item copies the best cut of one node's lane to its first chunk."""
    lanes = scores.shape[1]
    for item in range(first + thread(), last, threads()):
        node = item // lanes
        lane = item - node * lanes
        head = first_chunk[node]
        best = head
        highest = scores[head, lane]
        for chunk in range(head + 1, head + (sizes[node] + length - 1) // length):
            if scores[chunk, lane] > highest:
                highest = scores[chunk, lane]
                best = chunk
        scores[head, lane] = highest
        for field in range(cuts.shape[2]):
            cuts[head, lane, field] = cuts[best, lane, field]


@helper
def _node_score(totals: Array, node: int, is_exact: bool, criterion: int, table: Array) -> Any:
    labels = totals.shape[1] - 1
    if is_exact:
        counted = 0
        for label in range(labels):
            counted += exact_term(totals[node, label], criterion, table)
        return exact_score(counted, totals[node, labels], criterion, table)
    terms = 0.0
    for label in range(labels):
        terms += float_term(totals[node, label], criterion)
    return float_score(terms, totals[node, labels], criterion)


@helper
def _split_information(left: int, weight: int, is_exact: bool, table: Array) -> Any:
    if is_exact:
        return -exact_score(table[left] + table[weight - left], weight, ENTROPY, table)
    return -float_score(float_term(left, ENTROPY) + float_term(weight - left, ENTROPY), weight, ENTROPY)


@helper
def _between(below: float, above: float) -> Any:
    """A threshold that parts two values."""
    middle = below / 2 + above / 2
    return middle if middle >= below and middle < above else below


@kernel
def choose_lanes(
    first: int, last: int, lists: Array, tags: Array, weights: Array, amounts: Array, features: Array,
    by_feature: bool, ways: int, starts: Array, sizes: Array, length: int, first_chunk: Array, before: Array,
    trees: Array, totals: Array, data_set: Array, exact: Array, criterion: int, table: Array, values: Array,
    scores: Array, cuts: Array, gain: Array, feature: Array, threshold: Array, missing_left: Array,
    left_size: Array, left_totals: Array,
) -> None:  # fmt: skip
    """One item is one node's split: that of its best lane, the first on a tie."""
    labels = totals.shape[1] - 1
    for node in range(first + thread(), last, threads()):
        head = first_chunk[node]
        is_exact = exact[trees[node]]
        own_score = _node_score(totals, node, is_exact, criterion, table)
        best_gain = -inf
        best = 0
        for lane in range(scores.shape[1]):
            if ways == 2 and int64(scores[head, lane | 1] > scores[head, lane & ~1]) != lane & 1:
                continue  # a feature offers only the way of its missing values that gains more
            merit = scores[head, lane] - own_score
            if criterion == GAIN_RATIO and merit > -inf:
                information = _split_information(cuts[head, lane, 1], totals[node, labels], is_exact, table)
                merit = merit / information if information > 0 else 0.0
            if merit > best_gain:
                best_gain = merit
                best = lane
        count = cuts[head, best, 0]
        gain[node] = best_gain
        left_size[node] = count
        chunk = 0 if count <= length else (count - 1) // length
        _start_totals(before, best, head + chunk, head, left_totals, node, labels)
        feature[node] = -1
        threshold[node] = 0.0
        missing_left[node] = False
        if count > 0:
            start = starts[node]
            size = sizes[node]
            which, turn = _lane(lists, features, by_feature, ways, node, best, start, size)
            if is_packed(tags):
                unpack(cuts[head, best, 2], left_totals, node)
            else:
                counts_right = size <= length and 2 * count > size  # the shorter side, of a node in one piece
                _add_samples(
                    lists, tags, weights, amounts, which, start, size, turn,
                    count if counts_right else chunk * length, size if counts_right else count,
                    left_totals, node, labels,
                )  # fmt: skip
                for label in range(labels + 1 if counts_right else 0):
                    left_totals[node, label] = totals[node, label] - left_totals[node, label]
            column = features[node, best >> (ways - 1)]
            below = turned(lists, which, start, size, turn, count - 1)
            above = turned(lists, which, start, size, turn, count)
            source = data_set[trees[node]]
            feature[node] = column
            threshold[node] = inf
            if above >> 32 != MISSING:
                below = below >> 32 if by_feature else tags[below & LOW] & LOW
                above = above >> 32 if by_feature else tags[above & LOW] & LOW
                threshold[node] = _between(
                    float64(values[source, column, below]), float64(values[source, column, above])
                )
            # With none to learn from, missing values follow the majority.
            missing_left[node] = turn > 0 or (2 * count > size and count_missing(lists, which, start, size) == 0)
