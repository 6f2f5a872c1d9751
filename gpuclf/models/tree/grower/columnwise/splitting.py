"""From a reader of some nodes to their splits, and on to their children's samples."""

from math import inf
from typing import Any, NamedTuple

from numpy import int64

from gpuclf.backend import Array, Spans, block_size, helper, kernel, namespace, thread_count
from gpuclf.backend.kernels.teams import (
    WARP,
    lane,
    lanes,
    team_cumulative_sum,
    team_last,
    team_max,
    team_min,
    team_sum,
    team_sync,
)
from gpuclf.models.tree.grower.chunks import sizes_if_long
from gpuclf.models.tree.grower.columnwise.best import offer_best
from gpuclf.models.tree.grower.columnwise.buckets import room_to_sort
from gpuclf.models.tree.grower.columnwise.flags import find_sides_of_flag
from gpuclf.models.tree.grower.columnwise.random import offer_at_random
from gpuclf.models.tree.grower.columnwise.reading import Reader, column_at, prefetch_next_node, value_at
from gpuclf.models.tree.grower.columnwise.sides import (
    TILE,
    Offers,
    add_sample,
    clear_near,
    count_labels,
    near,
    pool_near,
    weight_of,
)
from gpuclf.models.tree.grower.compressed import count_at_most, rank_at
from gpuclf.models.tree.grower.criteria import GAIN_RATIO, gain_ratio, node_score
from gpuclf.models.tree.grower.marks import is_flag
from gpuclf.models.tree.grower.records import NO_FEATURE, PickedNodes, Splits, SplitSearch, empty_splits
from gpuclf.models.tree.grower.scan.orderings import NumberedSamples
from gpuclf.models.tree.grower.thresholds import set_no_split
from gpuclf.models.tree.grower.words import row_of

_MOST_TEAMS = 1 << 14  # about twice as many warps as a GPU runs at once
_FEW_SAMPLES = 32  # whose values are fetched sooner than a bisection finds a threshold's rank
_LARGE_TEAM = 256
_LONG_TASK = 1 << 11  # samples, from which a task takes a large team


class _Teams(NamedTuple):
    """How a launch shares out its tasks."""

    tasks: Spans
    lanes: int
    scratch: int


def _teams_for(reader: Reader, tasks: int, samples: int, least_scratch: int = 0) -> _Teams:
    """For tasks of about so many samples. Each team on a GPU has scratch of its own, so one may take many tasks."""
    xp = namespace(reader.samples.tags)
    size = (_LARGE_TEAM if samples >= _LONG_TASK else WARP) if xp.gpu_shapes else 1
    words = max(size * reader.nodes.totals.shape[1] + TILE, least_scratch)
    words += reader.marks.words.shape[2] if reader.listing is None else reader.listing.room
    teams = min(_MOST_TEAMS, block_size(xp, 32 * words)) if xp.gpu_shapes else max(reader.nodes.n_nodes, thread_count())
    return _Teams(Spans(tasks, -(-tasks // teams)), size, words)


def _mean_size(reader: Reader) -> int:
    """At most; the nodes' own sizes would have to be waited for."""
    return min(reader.samples.tags.shape[0] // reader.nodes.n_nodes, reader.search.n_rows)


def find_splits(reader: Reader, features: Array, *, at_random: bool = False) -> Splits:
    """`Layout.best_splits`; or `Layout.random_splits`. The left totals are not yet counted."""
    xp = namespace(features)
    nodes = reader.nodes
    slots = features.shape[1]
    dtypes = (xp.float64, xp.float64, xp.bool, xp.int64, xp.int64)
    offers = Offers(*(xp.empty(features.size, dtype=dtype) for dtype in dtypes))
    samples = _mean_size(reader)
    to_sort = 0
    if reader.listing is not None:
        columns = reader.listing.columns
        most_looked_up = reader.search.n_rows // reader.listing.sorting_cost
        longest = min(int(nodes.size.max()) + 1, columns.longest)
        reader = reader._replace(listing=reader.listing._replace(room=longest + reader.marks.words.shape[2]))
        samples = min(samples, columns.entries.shape[0] // columns.common.shape[0])
        to_sort = room_to_sort(min(longest, most_looked_up))
    tasks, size, words = _teams_for(reader, features.size, samples, to_sort)
    work: dict[str, Any] = {"steps": 4 * samples + 20, "scratch": words, "lanes": size}
    is_dense = reader.listing is None or reader.listing.columns.ranks is not None
    if is_dense and tasks.length == slots and not xp.gpu_shapes:  # an item is one node, and its work follows its size
        work |= {"steps": 4, "sizes": nodes.size}
    if not at_random:
        offer_best[tasks](reader, reader.listing, features, offers, **work)
    else:
        offer_at_random[tasks](reader, features, offers, **work)
    splits = empty_splits(nodes)
    _take_offers[nodes.n_nodes](
        reader.search, nodes, features, offers, splits, steps=slots, lanes=WARP if slots > WARP else 1
    )
    return splits


@kernel
def _take_offers(
    node: int, /, search: SplitSearch, nodes: PickedNodes, features: Array, offers: Offers, splits: Splits
) -> None:
    """One item is one node, which takes the first offer with the most gain or gain ratio."""
    tree = nodes.tree[node]
    slots = features.shape[1]
    own_score = node_score(search, tree, nodes.totals[node])
    best = slots
    best_gain = -inf
    for slot in range(lane(), slots, lanes()):
        gain = offers.score[node * slots + slot] - own_score
        if search.criterion == GAIN_RATIO and gain > -inf:
            left = offers.left_weight[node * slots + slot]
            gain = gain_ratio(search, tree, gain, left, nodes.totals[node, nodes.totals.shape[1] - 1] - left)
        if gain > best_gain:
            best = slot
            best_gain = gain
    gain = team_max(best_gain)
    best = team_min(best if best_gain == gain else slots)
    if lane() == 0:
        splits.gain[node] = gain
        splits.left_size[node] = 0
        set_no_split(splits, node)
        if best < slots:
            splits.feature[node] = features[node, best]
            splits.threshold[node] = offers.threshold[node * slots + best]
            splits.missing_left[node] = offers.missing_left[node * slots + best]
            splits.left_size[node] = offers.left_size[node * slots + best]


def divide_samples(reader: Reader, splits: Splits, out: NumberedSamples) -> None:
    """Write each split node's segment to ``out`` with its left child's samples first, and fill in its left totals."""
    nodes = reader.nodes
    tasks, size, words = _teams_for(reader, nodes.n_nodes, _mean_size(reader))
    sizes = sizes_if_long(nodes.size, out.tags)
    xp = namespace(out.tags)
    sides = xp.empty(out.tags.shape[0], dtype=xp.int8)
    _divide_nodes[tasks](reader, splits, sides, out, steps=4, sizes=sizes, scratch=words, lanes=size)


@kernel
def _divide_nodes(
    span: range, /, reader: Reader, splits: Splits, sides: Array, out: NumberedSamples, scratch: Array
) -> None:
    """One item is a span of nodes."""
    for node in span:
        prefetch_next_node(reader, node)
        if splits.feature[node] != NO_FEATURE:
            if is_flag(reader.marks, splits.feature[node]):
                find_sides_of_flag(reader, node, splits.feature[node], sides)
            else:
                _find_sides(reader, node, splits, sides)
            _divide(reader, node, splits, sides, out)
        team_sync()
        _total_left(reader, node, splits, out, scratch)


@helper
def _total_left(reader: Reader, node: int, splits: Splits, divided: NumberedSamples, scratch: Array) -> None:
    """From the smaller child. In regression only the weight matters, since each child centres its targets afresh."""
    middle = reader.nodes.start[node] + splits.left_size[node]
    is_left = 2 * splits.left_size[node] <= reader.nodes.size[node]
    first = reader.nodes.start[node] if is_left else middle
    stop = middle if is_left else reader.nodes.start[node] + reader.nodes.size[node]
    clear_near(reader, scratch)
    weight = 0
    for sample in range(first + lane(), stop, lanes()):
        weight += add_sample(divided, sample, scratch)
    pool_near(reader, scratch)
    weight = team_sum(weight)
    if lane() == 0:
        label = 0
        while label < count_labels(reader):
            amount = scratch[near(label)]
            splits.left_totals[node, label] = amount if is_left else reader.nodes.totals[node, label] - amount
            label += 1
        splits.left_totals[node, label] = weight if is_left else weight_of(reader, node) - weight


@helper
def _find_sides(reader: Reader, node: int, splits: Splits, sides: Array) -> None:
    """Set 1 for each sample that goes left, and else 0. By themselves, these loops overlap their cache misses."""
    column = column_at(reader, node, splits.feature[node])
    threshold = splits.threshold[node]
    missing_left = splits.missing_left[node]
    first = reader.nodes.start[node] + lane()
    stop = reader.nodes.start[node] + reader.nodes.size[node]
    if reader.listing is not None and reader.nodes.size[node] > _FEW_SAMPLES:
        right = count_at_most(reader.listing.columns, column, threshold)
        left_again = reader.listing.columns.longest
        if missing_left and reader.listing.columns.has_missing:
            left_again = count_at_most(reader.listing.columns, column, inf)
        for sample in range(first, stop, lanes()):
            rank = rank_at(reader.listing.columns, column, row_of(reader.samples.tags[sample]))
            sides[sample] = (rank < right) | (rank >= left_again)
    else:
        for sample in range(first, stop, lanes()):
            value = value_at(reader, column, row_of(reader.samples.tags[sample]))
            sides[sample] = (value <= threshold) | ((value != value) & missing_left)


@helper
def _divide(reader: Reader, node: int, splits: Splits, sides: Array, out: NumberedSamples) -> None:
    tree = reader.nodes.tree[node]
    start = reader.nodes.start[node]
    middle = start + splits.left_size[node]
    stop = start + reader.nodes.size[node]
    left = start  # the next free place on the left
    for together in range(start, stop, lanes()):
        sample = together + lane()
        goes_left = int64(sides[sample]) if sample < stop else 0
        lefts = team_cumulative_sum(goes_left)
        own_left = left + lefts - goes_left
        own_right = middle + sample - own_left
        if sample < stop:
            number = own_right + (own_left - own_right) * goes_left  # with no branch to mispredict
            tag = reader.samples.tags[sample]
            out.tags[number] = tag
            out.weights[number] = reader.samples.weights[sample]
            if reader.listing is not None:
                reader.listing.numbers[tree, row_of(tag)] = number
        left += team_last(lefts)
