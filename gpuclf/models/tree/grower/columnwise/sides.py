"""Totalling one side of a split, scoring it, and recording it as an offer.

The side that is counted is the *near* one, whether left or right, and the *far* one is the rest of the node. Each lane
keeps the near side's totals at the start of scratch.
"""

from math import inf
from typing import Any, NamedTuple

from numpy import float64

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.teams import lane, lanes, team_sum, team_sync
from gpuclf.models.tree.grower.columnwise.reading import Reader
from gpuclf.models.tree.grower.criteria import (
    SQUARES,
    float_score,
    float_term,
    integer_score,
    integer_term,
    round_score,
)
from gpuclf.models.tree.grower.scan.orderings import NumberedSamples
from gpuclf.models.tree.grower.thresholds import missing_left_by_default
from gpuclf.models.tree.grower.words import label_of

TILE = 256  # samples; no fewer than a team has lanes


class Offers(NamedTuple):
    """A split for each drawn feature of each node. Each field is ``[N · S]``."""

    score: Array  # -inf if no split is allowed or can win, and then the other fields are not written
    threshold: Array
    missing_left: Array
    left_size: Array
    left_weight: Array


@helper
def near(label: int) -> Any:
    """The place in scratch of this lane's total."""
    return label * lanes() + lane()


@helper
def count_labels(reader: Reader) -> Any:
    return reader.nodes.totals.shape[1] - 1


@helper
def clear_near(reader: Reader, scratch: Array) -> None:
    label = 0
    while label < count_labels(reader):
        scratch[near(label)] = 0
        label += 1


@helper
def add_sample(samples: NumberedSamples, sample: int, scratch: Array) -> Any:
    """To the totals. Returns its weight."""
    scratch[near(label_of(samples.tags[sample]))] += samples.amounts[sample]
    return samples.weights[sample]


@helper
def pool_near(reader: Reader, scratch: Array) -> None:
    """Give each lane the whole team's totals."""
    if lanes() > 1:
        for label in range(count_labels(reader)):
            scratch[near(label)] = team_sum(scratch[near(label)])


@helper
def withhold_offers(node: int, slots: int, span: range, offers: Offers) -> Any:
    """Start those of a node's offers that lie in a span as none. Returns where their slots begin and end."""
    begin = max(span.start, node * slots)
    end = min(span.stop, (node + 1) * slots)
    for offer in range(begin, end if lane() == 0 else begin):
        offers.score[offer] = -inf
    return begin - node * slots, end - node * slots


@helper
def is_perfect(reader: Reader, node: int, score: float) -> Any:
    """Whether it is known to be the score of two pure sides, which no other feature can beat."""
    is_integer_gini = reader.search.criterion == SQUARES and reader.search.in_integers[reader.nodes.tree[node]]
    return is_integer_gini and score >= float64(weight_of(reader, node))


@helper
def integer_terms(reader: Reader, node: int, criterion: int, scratch: Array) -> Any:
    """The sums of `integer_term` on the near side and on the far one."""
    near_terms = 0
    far_terms = 0
    label = 0
    while label < count_labels(reader):
        amount = scratch[near(label)]
        near_terms += integer_term(amount, criterion, reader.search.table)
        far_terms += integer_term(reader.nodes.totals[node, label] - amount, criterion, reader.search.table)
        label += 1
    return near_terms, far_terms


@helper
def score_of_terms(reader: Reader, near_terms: int, weight: int, far_terms: int, far: int, criterion: int) -> Any:
    score = integer_score(near_terms, weight, criterion, reader.search.table)
    return score + integer_score(far_terms, far, criterion, reader.search.table)


@helper
def score_in_floats(reader: Reader, node: int, weight: int, criterion: int, scratch: Array) -> Any:
    near_terms = 0.0
    far_terms = 0.0
    label = 0
    while label < count_labels(reader):
        amount = scratch[near(label)]
        near_terms += float_term(amount, criterion)
        far_terms += float_term(reader.nodes.totals[node, label] - amount, criterion)
        label += 1
    far = weight_of(reader, node) - weight
    return round_score(float_score(near_terms, weight, criterion) + float_score(far_terms, far, criterion))


@helper
def weight_of(reader: Reader, node: int) -> Any:
    return reader.nodes.totals[node, count_labels(reader)]


@helper
def is_allowed(reader: Reader, node: int, size: int, weight: int) -> Any:
    """Whether both sides may be leaves, given one of them."""
    tree = reader.nodes.tree[node]
    has_rows = min(size, reader.nodes.size[node] - size) >= reader.search.min_rows[tree]
    return has_rows & (min(weight, weight_of(reader, node) - weight) >= reader.search.min_weight[tree])


@helper
def set_sides(reader: Reader, node: int, size: int, weight: int, is_left: bool, offers: Offers, offer: int) -> None:
    """From the near side. Missing values go the default way."""
    left_size = size if is_left else reader.nodes.size[node] - size
    offers.left_size[offer] = left_size
    offers.left_weight[offer] = weight if is_left else weight_of(reader, node) - weight
    offers.missing_left[offer] = missing_left_by_default(left_size, reader.nodes.size[node])


@helper
def score_side(reader: Reader, node: int, size: int, weight: int, scratch: Array) -> Any:
    criterion = reader.search.criterion
    if not is_allowed(reader, node, size, weight):
        return -inf
    if reader.search.in_integers[reader.nodes.tree[node]]:
        near_terms, far_terms = integer_terms(reader, node, criterion, scratch)
        return score_of_terms(reader, near_terms, weight, far_terms, weight_of(reader, node) - weight, criterion)
    return score_in_floats(reader, node, weight, criterion, scratch)


@helper
def first_picked(reader: Reader) -> Any:
    """Where a `TILE` of samples that are to be totalled may be appended in scratch."""
    return count_labels(reader) * lanes()


@helper
def add_picked(reader: Reader, end: int, scratch: Array) -> Any:
    """Add them to the totals, and return the weight of this lane's share."""
    team_sync()
    weight = 0
    place = first_picked(reader) + lane()
    while place < end:
        weight += add_sample(reader.samples, scratch[place], scratch)
        place += lanes()
    team_sync()
    return weight
