"""From the best cuts of chunks to each node's split."""

from math import inf
from typing import Any

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.ops.trees.criteria import ENTROPY, GAIN_RATIO, exact_score, exact_term, float_score, float_term
from gpuclf.ops.trees.lanes import (
    Cuts,
    Scan,
    count_missing,
    empty_cuts,
    entry_at,
    open_lane,
    set_cut,
    slot_of,
    value_of,
)
from gpuclf.ops.trees.records import NO_FEATURE, Level, Splits, SplitSearch
from gpuclf.ops.trees.words import MISSING, rank_of


def choose_chunks(scan: Scan, cuts: Cuts) -> Cuts:
    """The best cut of each lane of each node, from those of its chunks. The first wins a tie."""
    if scan.chunks.are_whole_nodes:
        return cuts
    count = scan.features.shape[0]
    best = empty_cuts(scan, count)
    _choose_chunks(count * scan.n_lanes, scan, cuts, best)
    return best


def choose_lanes(scan: Scan, cuts: Cuts) -> tuple[Array, Splits]:
    """Each node's best lane, the first on a tie, and its split. The caller fills in ``left_totals``."""
    xp, (count, width) = namespace(scan.features), scan.nodes.totals.shape
    lanes = xp.empty(count, dtype=xp.int64)
    splits = Splits(
        gain=xp.empty(count, dtype=xp.float64),
        feature=xp.empty(count, dtype=xp.int64),
        threshold=xp.empty(count, dtype=xp.float64),
        missing_left=xp.empty(count, dtype=xp.bool),
        left_size=xp.empty(count, dtype=xp.int64),
        left_totals=xp.empty((count, width), dtype=xp.int64),
    )
    _choose_lanes(count, scan, cuts, lanes, splits, steps=30)
    return lanes, splits


@kernel
def _choose_chunks(first: int, last: int, scan: Scan, cuts: Cuts, best: Cuts) -> None:
    """One item is one lane of one node."""
    lanes = cuts.score.shape[1]
    for item in range(first + thread(), last, threads()):
        node = item // lanes
        lane = item - node * lanes
        head = scan.chunks.first[node]
        winner = head
        highest = cuts.score[head, lane]
        for chunk in range(head + 1, head + (scan.nodes.size[node] + scan.chunks.length - 1) // scan.chunks.length):
            if cuts.score[chunk, lane] > highest:
                highest = cuts.score[chunk, lane]
                winner = chunk
        set_cut(best, node, lane, highest, cuts.left_size[winner, lane], cuts.left_weight[winner, lane])


@kernel
def _choose_lanes(first: int, last: int, scan: Scan, cuts: Cuts, lanes: Array, splits: Splits) -> None:
    """One item is one node."""
    for node in range(first + thread(), last, threads()):
        lane, gain = _best_lane(scan, cuts, node)
        left_size = cuts.left_size[node, lane]
        lanes[node] = lane
        splits.gain[node] = gain
        splits.left_size[node] = left_size
        if left_size > 0:
            _describe_split(scan, node, lane, left_size, splits)
        else:
            splits.feature[node] = NO_FEATURE
            splits.threshold[node] = 0.0
            splits.missing_left[node] = False


@helper
def _best_lane(scan: Scan, cuts: Cuts, node: int) -> Any:
    """The lane with the most gain or gain ratio, and that figure."""
    own_score = _node_score(scan.search, scan.nodes, node)
    best = 0
    best_gain = -inf
    for lane in range(cuts.score.shape[1]):
        if scan.ways == 2 and int64(cuts.score[node, lane | 1] > cuts.score[node, lane & ~1]) != lane & 1:
            continue  # of a feature's two lanes, only the one with the higher score competes
        gain = cuts.score[node, lane] - own_score
        if scan.search.criterion == GAIN_RATIO and gain > -inf:
            information = _split_information(scan.search, scan.nodes, node, cuts.left_weight[node, lane])
            gain = gain / information if information > 0 else 0.0
        if gain > best_gain:
            best = lane
            best_gain = gain
    return best, best_gain


@helper
def _node_score(search: SplitSearch, nodes: Level, node: int) -> Any:
    labels = nodes.totals.shape[1] - 1
    if search.limits.exact[nodes.tree[node]]:
        counted = 0
        for label in range(labels):
            counted += exact_term(nodes.totals[node, label], search.criterion, search.table)
        return exact_score(counted, nodes.totals[node, labels], search.criterion, search.table)
    terms = 0.0
    for label in range(labels):
        terms += float_term(nodes.totals[node, label], search.criterion)
    return float_score(terms, nodes.totals[node, labels], search.criterion)


@helper
def _split_information(search: SplitSearch, nodes: Level, node: int, left: int) -> Any:
    weight = nodes.totals[node, nodes.totals.shape[1] - 1]
    if search.limits.exact[nodes.tree[node]]:
        return -exact_score(search.table[left] + search.table[weight - left], weight, ENTROPY, search.table)
    return -float_score(float_term(left, ENTROPY) + float_term(weight - left, ENTROPY), weight, ENTROPY)


@helper
def _describe_split(scan: Scan, node: int, lane: int, left_size: int, splits: Splits) -> None:
    """Set the feature, the threshold and the way of missing values."""
    start = scan.start[node]
    size = scan.nodes.size[node]
    feature = scan.features[node, slot_of(scan, lane)]
    which, rotation = open_lane(scan, node, lane)
    below = entry_at(scan.lists, which, start, size, rotation, left_size - 1)
    above = entry_at(scan.lists, which, start, size, rotation, left_size)
    threshold = inf  # parts the present from the missing
    if rank_of(above) != MISSING:
        low = value_of(scan, node, feature, below)
        high = value_of(scan, node, feature, above)
        middle = low / 2 + high / 2
        threshold = middle if middle >= low and middle < high else low
    splits.feature[node] = feature
    splits.threshold[node] = threshold
    # With none to learn from, missing values follow the majority.
    follows_majority = 2 * left_size > size and count_missing(scan.lists, which, start, size) == 0
    splits.missing_left[node] = rotation > 0 or follows_majority
