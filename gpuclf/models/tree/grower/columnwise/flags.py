"""A flag's one split, from the rows' marks. Its column is not read."""

from typing import Any

from numpy import int64

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.teams import lane, lanes, team_sum
from gpuclf.models.tree.grower.columnwise.reading import Reader, append
from gpuclf.models.tree.grower.columnwise.sides import (
    TILE,
    Offers,
    add_picked,
    clear_near,
    first_picked,
    pool_near,
    score_side,
    set_sides,
)
from gpuclf.models.tree.grower.marks import mark_of
from gpuclf.models.tree.grower.thresholds import HALFWAY, random_fraction, threshold_between
from gpuclf.models.tree.grower.words import row_of


@helper
def offer_flag(
    reader: Reader, node: int, feature: int, at_random: bool, to_beat: float, offers: Offers, offer: int, scratch: Array
) -> Any:
    """Offer the split if its score is above ``to_beat``, and return the higher of the two."""
    size, weight = _total_marked(reader, node, feature, scratch)
    score = score_side(reader, node, size, weight, scratch)
    if score > to_beat and lane() == 0:
        common = reader.marks.values[feature, 0]
        other = reader.marks.values[feature, 1]
        fraction = random_fraction(reader.nodes.key[node], feature) if at_random else HALFWAY
        offers.score[offer] = score
        offers.threshold[offer] = threshold_between(min(common, other), max(common, other), fraction)
        set_sides(reader, node, size, weight, other < common, offers, offer)
    return max(score, to_beat)


@helper
def _total_marked(reader: Reader, node: int, feature: int, scratch: Array) -> Any:
    """Total the samples that have the flag's other value, and return their size and weight."""
    data_set = reader.search.data_set[reader.nodes.tree[node]]
    end_of_node = reader.nodes.start[node] + reader.nodes.size[node]
    clear_near(reader, scratch)
    size = 0
    weight = 0
    for tile in range(reader.nodes.start[node], end_of_node, TILE):
        stop = min(tile + TILE, end_of_node)
        end = first_picked(reader)
        for together in range(tile, stop, lanes()):
            sample = together + lane()
            row = row_of(reader.samples.tags[sample if lanes() == 1 else min(sample, stop - 1)])
            end = append(sample, (sample < stop) & (mark_of(reader.marks, data_set, row, feature) == 1), end, scratch)
        weight += add_picked(reader, end, scratch)
        size += end - first_picked(reader)
    pool_near(reader, scratch)
    return size, team_sum(weight)


@helper
def find_sides_of_flag(reader: Reader, node: int, feature: int, sides: Array) -> None:
    """Set 1 for each sample that goes left, and else 0."""
    data_set = reader.search.data_set[reader.nodes.tree[node]]
    left_mark = int64(reader.marks.values[feature, 1] < reader.marks.values[feature, 0])
    start = reader.nodes.start[node]
    for sample in range(start + lane(), start + reader.nodes.size[node], lanes()):
        sides[sample] = mark_of(reader.marks, data_set, row_of(reader.samples.tags[sample]), feature) == left_mark
