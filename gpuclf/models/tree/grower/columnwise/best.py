"""Each drawn feature's best split, from the list of a node's samples.

One walk goes up the list to the common value, and another comes down to it. Each moves samples to the near side, so
the block of common values always stays on the far one. If there are missing values, both walks are made again on the
*rotated* list, which has those first.
"""

from math import inf
from typing import Any

from numpy import float64

from gpuclf.backend import Array, helper, kernel
from gpuclf.backend.kernels.teams import lane, lanes, team_cumulative_sum, team_max, team_min
from gpuclf.models.tree.grower.columnwise.buckets import sort_entries
from gpuclf.models.tree.grower.columnwise.flags import offer_flag
from gpuclf.models.tree.grower.columnwise.reading import (
    Listing,
    Reader,
    column_at,
    coming_column,
    count_ranks_below,
    join_marks,
    list_samples,
    list_start,
    next_slot,
    prefetch_next_node,
)
from gpuclf.models.tree.grower.columnwise.sides import (
    Offers,
    add_sample,
    clear_near,
    count_labels,
    integer_terms,
    is_allowed,
    is_perfect,
    near,
    score_in_floats,
    score_of_terms,
    set_sides,
    weight_of,
    withhold_offers,
)
from gpuclf.models.tree.grower.compressed import value_of_rank
from gpuclf.models.tree.grower.criteria import GAIN_RATIO, SQUARES, term_growth, weight_to_skip
from gpuclf.models.tree.grower.marks import is_flag
from gpuclf.models.tree.grower.packed.bounds import ROUNDING
from gpuclf.models.tree.grower.thresholds import HALFWAY, threshold_between
from gpuclf.models.tree.grower.words import label_of, rank_of, sample_of

_UP = 1
_DOWN = -1
_NEVER = 1 << 62


@kernel
def offer_best(
    span: range, /, reader: Reader, listing: Listing, features: Array, offers: Offers, scratch: Array
) -> None:
    """One item makes a span of offers, given the nodes' ``features[N, S]``."""
    slots = features.shape[1]
    for node in range(span.start // slots, (span.stop - 1) // slots + 1):
        begin, end = withhold_offers(node, slots, span, offers)
        prefetch_next_node(reader, node)
        words = join_marks(reader, node, end - begin, scratch)
        to_beat = -inf
        slot = next_slot(features, node, range(begin, end), words, scratch)
        while slot < end and not is_perfect(reader, node, to_beat):
            following = next_slot(features, node, range(slot + 1, end), words, scratch)
            feature = features[node, slot]
            offer = node * slots + slot
            score = to_beat
            if is_flag(reader.marks, feature):
                score = offer_flag(reader, node, feature, False, to_beat, offers, offer, scratch)
            else:
                column = column_at(reader, node, feature)
                coming = coming_column(reader, features, node, range(following, end), column)
                count, ascends = list_samples(reader, listing, node, column, coming, scratch)
                if count > 0:
                    first = list_start(listing, scratch)
                    if not ascends and count > 1:
                        sort_entries(scratch, first, count, scratch)
                    score = _offer_from_list(
                        reader, listing, node, column, range(first, first + count), to_beat, offers, offer, scratch
                    )
            to_beat = -inf if reader.search.criterion == GAIN_RATIO else score
            slot = following


@helper
def _offer_from_list(
    reader: Reader,
    listing: Listing,
    node: int,
    column: int,
    listed: range,
    to_beat: float,
    offers: Offers,
    offer: int,
    scratch: Array,
) -> Any:
    """Offer the best split if its score is above ``to_beat``, and return the higher of the two."""
    count = listed.stop - listed.start
    common = listing.columns.common[column]
    below = count_ranks_below(common, listed, scratch) if common > 0 else 0
    missing = 0
    if listing.columns.has_missing:
        last = rank_of(scratch[listed.stop - 1])
        value = value_of_rank(listing.columns, column, last)
        if value != value:
            missing = count - count_ranks_below(last, listed, scratch)
    best = to_beat
    for walk in range(4 if missing > 0 else 2):
        rotation = missing if walk >= 2 else 0
        way = _DOWN if walk & 1 == 1 else _UP
        length = below + rotation if way == _UP else count - below - rotation
        if length == 0:
            continue
        origin = (0 if way == _UP else count - 1) - rotation
        score, size, weight = _walk_together(reader, node, listed, origin, way, length, best, scratch)
        if score > best:
            best = score
            inner = rank_of(_entry(listed, origin + way * (size - 1), scratch))
            outer = common
            if size < length or count == reader.nodes.size[node]:
                outer = rank_of(_entry(listed, origin + way * size, scratch))
            low = value_of_rank(listing.columns, column, min(inner, outer))
            high = value_of_rank(listing.columns, column, max(inner, outer))
            if lane() == 0:
                offers.score[offer] = score
                offers.threshold[offer] = threshold_between(low, high, HALFWAY) if high == high else inf
                set_sides(reader, node, size, weight, way == _UP, offers, offer)
                if missing > 0:
                    offers.missing_left[offer] = rotation > 0
    return best


@helper
def _entry(listed: range, place: int, scratch: Array) -> Any:
    """A negative place counts from the end of the list."""
    return scratch[place + (listed.stop if place < 0 else listed.start)]


@helper
def _walk_together(
    reader: Reader, node: int, listed: range, origin: int, way: int, length: int, to_beat: float, scratch: Array
) -> Any:
    """The score, near size and near weight of the best split in a walk of so many steps from a place of the list."""
    criterion = reader.search.criterion
    in_integers = reader.search.in_integers[reader.nodes.tree[node]]
    if in_integers and criterion == SQUARES:  # with constants, the loop is compiled without its tests of them
        score, size, weight = _walk(reader, node, listed, origin, way, length, to_beat, True, SQUARES, scratch)
    else:
        score, size, weight = _walk(reader, node, listed, origin, way, length, to_beat, in_integers, criterion, scratch)
    best = team_max(score)
    lowest = team_min(way * size if score == best else _NEVER)
    return best, way * lowest, team_max(weight if way * size == lowest else 0)


@helper
def _total_earlier_lanes(reader: Reader, listed: range, origin: int, way: int, steps: range, scratch: Array) -> Any:
    """Start a lane's totals as those of the steps before its own, and return their weight."""
    clear_near(reader, scratch)
    if lanes() == 1:
        return 0
    weight = 0
    for step in steps:
        weight += add_sample(reader.samples, sample_of(_entry(listed, origin + way * step, scratch)), scratch)
    for label in range(count_labels(reader)):
        scratch[near(label)] = team_cumulative_sum(scratch[near(label)]) - scratch[near(label)]
    return team_cumulative_sum(weight) - weight


@helper
def _walk(
    reader: Reader,
    node: int,
    listed: range,
    origin: int,
    way: int,
    length: int,
    to_beat: float,
    in_integers: bool,
    criterion: int,
    scratch: Array,
) -> Any:
    """As `_walk_together`, for this lane's span of the steps. The lowest threshold wins a tie."""
    begin = length * lane() // lanes()
    end = length * (lane() + 1) // lanes()
    whole = weight_of(reader, node)
    weight = _total_earlier_lanes(reader, listed, origin, way, range(begin, end), scratch)
    near_terms = 0
    far_terms = 0
    if in_integers:
        near_terms, far_terms = integer_terms(reader, node, criterion, scratch)
    best_score = to_beat
    best_size = 0
    best_weight = 0
    skip_until = 0  # no split with less weight on its near side can match the best
    for size in range(begin + 1, end + 1):
        entry = _entry(listed, origin + way * (size - 1), scratch)
        sample = sample_of(entry)
        label = label_of(reader.samples.tags[sample])
        before = scratch[near(label)]
        moved = reader.samples.weights[sample]
        weight += moved
        if in_integers:  # only one label's terms change
            scratch[near(label)] = before + moved
            near_terms += term_growth(before, moved, criterion, reader.search.table)
            after = reader.nodes.totals[node, label] - before - moved
            far_terms -= term_growth(after, moved, criterion, reader.search.table)
        else:
            scratch[near(label)] = before + reader.samples.amounts[sample]
        if in_integers and criterion == SQUARES:
            if _scores_below(best_score - ROUNDING * whole, near_terms, weight, far_terms, whole - weight):
                continue
        elif weight < skip_until:
            continue
        is_tied = size < length and rank_of(entry) == rank_of(_entry(listed, origin + way * size, scratch))
        if is_tied or weight == whole:  # no threshold parts equal values
            continue
        if in_integers:
            score = score_of_terms(reader, near_terms, weight, far_terms, whole - weight, criterion)
        else:  # a running sum of floats would cancel, so the terms are summed afresh
            score = score_in_floats(reader, node, weight, criterion, scratch)
            if criterion == SQUARES and count_labels(reader) > 1 and score < best_score:
                skip_until = weight + weight_to_skip(best_score - score, whole)
        if score >= best_score and (way == _DOWN or score > best_score) and is_allowed(reader, node, size, weight):
            best_score = score
            best_size = size
            best_weight = weight
    return best_score, best_size, best_weight


@helper
def _scores_below(score: float, near_terms: int, weight: int, far_terms: int, far: int) -> Any:
    """Whether a Gini split does, up to rounding. Both sides are multiplied by the weights, so nothing is divided."""
    one = float64(weight)
    other = float64(far)
    return float64(near_terms) * other + float64(far_terms) * one < score * one * other
