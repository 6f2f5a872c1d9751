"""Each drawn feature's split at a given fraction of its range in a node. Nothing is sorted.

One pass over the samples finds the least and the greatest value, and another totals one side of the threshold.
"""

from math import inf
from typing import Any

from numpy import int64

from gpuclf.backend import Array, helper, kernel
from gpuclf.backend.kernels.primitives import prefetch
from gpuclf.backend.kernels.teams import lane, lanes, team_max, team_min, team_sum
from gpuclf.models.tree.grower.columnwise.reading import (
    Reader,
    column_at,
    list_samples,
    list_start,
    next_column,
    plain_value,
)
from gpuclf.models.tree.grower.columnwise.sides import (
    Offers,
    add_sample,
    clear_near,
    integer_terms,
    is_allowed,
    is_perfect,
    near_weight,
    offers_of,
    pool_near,
    score_in_floats,
    score_of_terms,
    set_sides,
    weight_of,
)
from gpuclf.models.tree.grower.compressed import value_of_rank
from gpuclf.models.tree.grower.records import NO_FEATURE
from gpuclf.models.tree.grower.thresholds import threshold_between
from gpuclf.models.tree.grower.words import rank_of, row_of, sample_of


@kernel
def offer_at_fractions(
    span: range, /, reader: Reader, features: Array, fractions: Array, offers: Offers, scratch: Array
) -> None:
    """One item makes a span of offers, given the nodes' ``features`` and ``fractions``, both ``[N, S]``."""
    slots = features.shape[1]
    for node in range(span.start // slots, (span.stop - 1) // slots + 1):
        begin, end = offers_of(node, slots, span)
        is_settled = False
        for offer in range(begin, end):
            slot = offer - node * slots
            if lane() == 0:
                offers.score[offer] = -inf
            if features[node, slot] != NO_FEATURE and not is_settled:
                column = column_at(reader, node, features[node, slot])
                coming = next_column(reader, node, features, slot)
                score = _offer_at(reader, node, column, coming, fractions[node, slot], offers, offer, scratch)
                is_settled = is_perfect(reader, node, score)


@helper
def _offer_at(
    reader: Reader, node: int, column: int, coming: int, fraction: float, offers: Offers, offer: int, scratch: Array
) -> Any:
    """Returns the offer's score."""
    count = reader.nodes.size[node]
    block = inf  # the value of the samples that are not read, if there are any
    if reader.listing is not None:
        count, _ = list_samples(reader, reader.listing, node, column, coming, scratch)
        if count < reader.nodes.size[node]:
            block = value_of_rank(reader.listing.columns, column, reader.listing.columns.common[column])
    low, high, missing = _extremes(reader, node, column, coming, count, scratch)
    if block < inf:
        low = min(low, block)
        high = max(high, block)
    threshold = threshold_between(low, high, fraction) if low < high else inf
    counts_left = block == inf or block > threshold
    best = -inf
    for missing_left in range(2 if missing > 0 else int64(low < high)):
        score, size, weight = _score_side(
            reader, node, column, count, threshold, counts_left, missing_left == int64(counts_left), scratch
        )
        is_better = score > best
        best = max(best, score)
        if is_better and lane() == 0:
            offers.score[offer] = score
            offers.threshold[offer] = threshold
            set_sides(reader, node, size, weight, counts_left, offers, offer)
            if missing > 0:
                offers.missing_left[offer] = missing_left == 1
    return best


@helper
def _read(reader: Reader, node: int, column: int, place: int, scratch: Array) -> Any:
    """One of the samples that are read, and its value."""
    if reader.listing is not None:
        entry = scratch[list_start(reader.listing, scratch) + place]
        sample = sample_of(entry)
        value = value_of_rank(reader.listing.columns, column, rank_of(entry))
    if reader.plain is not None:
        sample = reader.nodes.start[node] + place
        value = plain_value(reader.plain, column, row_of(reader.samples.tags[sample]))
    return sample, value


@helper
def _extremes(reader: Reader, node: int, column: int, coming: int, count: int, scratch: Array) -> Any:
    """The least and the greatest value that is read, and how many are missing."""
    low = inf
    high = -inf
    missing = 0
    for place in range(lane(), count, lanes()):
        sample, value = _read(reader, node, column, place, scratch)
        if reader.plain is not None:
            prefetch(reader.plain.values, 0, coming + row_of(reader.samples.tags[sample]) * reader.plain.step)
        low = value if value < low else low
        high = value if value > high else high
        missing += 1 if value != value else 0
    return team_min(low), team_max(high), team_sum(missing)


@helper
def _score_side(
    reader: Reader, node: int, column: int, count: int, threshold: float, left: bool, missing: bool, scratch: Array
) -> Any:
    """The score, size and weight when the near side is the ``left`` one or not, and has the ``missing`` or not."""
    clear_near(reader, scratch)
    size = int64(0)
    for place in range(lane(), count, lanes()):
        sample, value = _read(reader, node, column, place, scratch)
        is_near = int64(
            ((value <= threshold) & left) | ((value > threshold) & (not left)) | ((value != value) & missing)
        )
        add_sample(reader, sample, is_near, scratch)
        size += is_near
    pool_near(reader, scratch)
    size = team_sum(size)
    weight = near_weight(reader, scratch)
    criterion = reader.search.criterion
    if not is_allowed(reader, node, size, weight):
        score = -inf
    elif reader.search.in_integers[reader.nodes.tree[node]]:
        near_terms, far_terms = integer_terms(reader, node, criterion, scratch)
        score = score_of_terms(reader, near_terms, weight, far_terms, weight_of(reader, node) - weight, criterion)
    else:
        score = score_in_floats(reader, node, weight, criterion, scratch)
    return score, size, weight
