"""Each drawn feature's split at a random fraction of its range in a node. Nothing is sorted.

One pass over the samples finds the least and the greatest value, and another totals one side of the threshold.
"""

from math import inf
from typing import Any

from numpy import int64

from gpuclf.backend import Array, helper, kernel
from gpuclf.backend.kernels.primitives import prefetch
from gpuclf.backend.kernels.teams import lane, lanes, team_max, team_min, team_sum
from gpuclf.models.tree.grower.columnwise.flags import offer_flag
from gpuclf.models.tree.grower.columnwise.reading import (
    Reader,
    append,
    column_at,
    coming_column,
    join_marks,
    list_samples,
    list_start,
    next_slot,
    prefetch_next_node,
    value_at,
)
from gpuclf.models.tree.grower.columnwise.sides import (
    TILE,
    Offers,
    add_picked,
    clear_near,
    first_picked,
    is_perfect,
    pool_near,
    score_side,
    set_sides,
    withhold_offers,
)
from gpuclf.models.tree.grower.compressed import value_of_rank
from gpuclf.models.tree.grower.marks import is_flag
from gpuclf.models.tree.grower.thresholds import random_fraction, threshold_between
from gpuclf.models.tree.grower.words import rank_of, row_of, sample_of


@kernel
def offer_at_random(span: range, /, reader: Reader, features: Array, offers: Offers, scratch: Array) -> None:
    """One item makes a span of offers, given the nodes' ``features[N, S]``."""
    slots = features.shape[1]
    for node in range(span.start // slots, (span.stop - 1) // slots + 1):
        begin, end = withhold_offers(node, slots, span, offers)
        prefetch_next_node(reader, node)
        words = join_marks(reader, node, end - begin, scratch)
        score = -inf
        slot = next_slot(features, node, range(begin, end), words, scratch)
        while slot < end and not is_perfect(reader, node, score):
            following = next_slot(features, node, range(slot + 1, end), words, scratch)
            feature = features[node, slot]
            if is_flag(reader.marks, feature):
                score = offer_flag(reader, node, feature, True, -inf, offers, node * slots + slot, scratch)
            else:
                column = column_at(reader, node, feature)
                coming = coming_column(reader, features, node, range(following, end), column)
                score = _offer_at(reader, node, column, coming, feature, offers, node * slots + slot, scratch)
            slot = following


@helper
def _offer_at(
    reader: Reader, node: int, column: int, coming: int, feature: int, offers: Offers, offer: int, scratch: Array
) -> Any:
    """Returns the offer's score."""
    size = reader.nodes.size[node]
    first = reader.nodes.start[node]
    count = size
    if reader.listing is not None:
        first = list_start(reader.listing, scratch)
        count, _ascends = list_samples(reader, reader.listing, node, column, coming, scratch)
        if count == 0:
            return -inf
    low, high, missing = _extremes(reader, column, coming, range(first, first + count), scratch)
    # The side that is counted lacks this value: the common one, or else any, which is likely to be on the larger side.
    _, far_value = _read(reader, column, first, scratch)
    if reader.listing is not None and count < size:
        far_value = value_of_rank(reader.listing.columns, column, reader.listing.columns.common[column])
        low = min(low, far_value)
        high = max(high, far_value)
    threshold = inf
    if low < high:
        threshold = threshold_between(low, high, random_fraction(reader.nodes.key[node], feature))
    is_left = far_value > threshold
    best = -inf
    for way in range(2 if missing > 0 else int64(low < high)):
        missing_left = way == 1 or missing == 0
        size, weight = _total_side(
            reader, column, range(first, first + count), threshold, missing_left, is_left, scratch
        )
        score = score_side(reader, node, size, weight, scratch)
        if score > best and lane() == 0:
            offers.score[offer] = score
            offers.threshold[offer] = threshold
            set_sides(reader, node, size, weight, is_left, offers, offer)
            if missing > 0:
                offers.missing_left[offer] = missing_left
        best = max(best, score)
    return best


@helper
def _read(reader: Reader, column: int, place: int, scratch: Array) -> Any:
    """The sample at a place of the list, or else the sample of that number; and its value."""
    if reader.listing is not None:
        sample = sample_of(scratch[place])
        value = value_of_rank(reader.listing.columns, column, rank_of(scratch[place]))
    if reader.plain is not None:
        sample = place
        value = value_at(reader, column, row_of(reader.samples.tags[sample]))
    return sample, value


@helper
def _extremes(reader: Reader, column: int, coming: int, places: range, scratch: Array) -> Any:
    """The least and the greatest value, and how many are missing."""
    low = inf
    high = -inf
    missing = 0
    place = places.start + lane()
    while place < places.stop:
        sample, value = _read(reader, column, place, scratch)
        if reader.plain is not None:
            prefetch(reader.plain.values, 0, coming + row_of(reader.samples.tags[sample]) * reader.plain.step)
        low = value if value < low else low
        high = value if value > high else high
        missing += 1 if value != value else 0
        place += lanes()
    return team_min(low), team_max(high), team_sum(missing)


@helper
def _total_side(
    reader: Reader, column: int, places: range, threshold: float, missing_left: bool, is_left: bool, scratch: Array
) -> Any:
    """Total the left side or the right, and return its size and weight.

    Its samples are first picked out, a tile at a time, into the scratch that follows the totals.
    """
    clear_near(reader, scratch)
    picked = first_picked(reader)
    size = 0
    weight = 0
    for tile in range(places.start, places.stop, TILE):
        stop = min(tile + TILE, places.stop)
        end = picked
        for together in range(tile, stop, lanes()):
            place = together + lane()
            sample, value = _read(reader, column, place if lanes() == 1 else min(place, stop - 1), scratch)
            goes_left = (not value > threshold) if missing_left else value <= threshold
            end = append(sample, (place < stop) & (goes_left == is_left), end, scratch)
        weight += add_picked(reader, end, scratch)
        size += end - picked
    pool_near(reader, scratch)
    return size, team_sum(weight)
