"""Each feature's best split in a step's new nodes, from their histograms.

Rows with the gradient G and the hessian H have the **structure score** ``G² / (H + l2)``, twice the fall in loss that
their Newton step promises. A split gains the scores of its sides less that of the node. Of equal splits the first wins,
taking those with missing values on the right first, and then lower bins first.
"""

from typing import Any

from numpy import float64, int64

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.teams import lane, lanes, team_cumulative_sum, team_max, team_min, team_sync
from gpuclf.models.boosting.grower.histograms import add_slot, omits_features, run_of, total_pair
from gpuclf.models.boosting.grower.records import (
    MISSING_BIN,
    Growth,
    RoundInput,
    TreeTerms,
    hessian_in,
    row_count_in,
)

# A split must beat its node's score by this factor. Less is rounding, as when all rows have the same derivatives.
LEAST_SCORE_RATIO = 1 + 1e-10
_BINS = MISSING_BIN + 1
_LAST_PLACE = 2**31 - 1


@helper
def score_of_sides(left_gradient: Any, left_curvature: Any, right_gradient: Any, right_curvature: Any) -> Any:
    """From floats, where a curvature is ``H + l2``. A common denominator saves a division."""
    top = left_gradient * left_gradient * right_curvature + right_gradient * right_gradient * left_curvature
    return top / (left_curvature * right_curvature)


@helper
def may_split(terms: TreeTerms, rows: int, depth: int) -> Any:
    return depth < terms.max_depth and rows >= 2 * terms.least_rows


@helper
def fills_a_leaf(hessian_and_count: Any, count_bits: Any, least_rows: int, least_hessian: Any) -> Any:
    has_rows = row_count_in(hessian_and_count, count_bits) >= least_rows
    return has_rows & (hessian_and_count >= least_hessian << count_bits)


@helper
def first_of_best(score: float, place: int) -> Any:
    """Each lane offers a place with its score. This is the least of the places that have the highest score."""
    highest = team_max(score)
    return team_min(place if score == highest else _LAST_PLACE)


@helper
def _pair_before(histograms: Array, slot: int, words: range) -> Any:
    """The sum of the pairs of the lanes before this one, whose own are at these words."""
    gradient = int64(0)
    hessian_and_count = int64(0)
    if lanes() > 1:
        word = words.start
        while word < words.stop:
            gradient += histograms[slot, word]
            hessian_and_count += histograms[slot, word + 1]
            word += 2
    return team_cumulative_sum(gradient) - gradient, team_cumulative_sum(hessian_and_count) - hessian_and_count


@helper
def _scan_bins(
    inputs: RoundInput,
    growth: Growth,
    histograms: Array,
    tree: int,
    node: int,
    feature: int,
    gradient: int,
    hessian_and_count: int,
) -> None:
    """Write the feature's best split in a node that has this pair. Each lane takes some consecutive bins."""
    slot = growth.nodes.slot[tree, node]
    start, used = run_of(inputs, tree, feature)
    count_bits = inputs.terms.count_bits[tree]
    least_rows = inputs.terms.least_rows
    least_hessian = inputs.terms.least_hessian[tree]
    l2 = inputs.terms.l2[tree]
    rows = row_count_in(hessian_and_count, count_bits)
    missing_gradient = histograms[slot, start]
    missing_hessian_and_count = histograms[slot, start + 1]
    own_score = float64(gradient) * float64(gradient) / (float64(hessian_in(hessian_and_count, count_bits)) + l2)
    share = used // lanes() + 1
    first = lane() * share
    end = min(first + share, used)
    gradient_before, before = _pair_before(histograms, slot, range(start + 2 * first + 2, start + 2 * end + 2))
    if omits_features(inputs):  # some rows are in bin 0 but not in the histogram
        listed_gradient, listed = total_pair(histograms, slot, start, used)
        gradient_before += gradient - listed_gradient
        before += hessian_and_count - listed

    best_score = own_score * LEAST_SCORE_RATIO
    best_split = first  # missing_left * 256 + last_left_bin, and so never that of another lane
    best_gradient = 0
    best_hessian_and_count = 0
    for missing_left in range(1 + int64(missing_hessian_and_count > 0)):
        left_gradient = gradient_before + missing_gradient * missing_left
        left = before + missing_hessian_and_count * missing_left
        own_bin = first
        while own_bin < end and row_count_in(hessian_and_count - left, count_bits) >= least_rows:
            left_gradient += histograms[slot, start + 2 * own_bin + 2]
            left += histograms[slot, start + 2 * own_bin + 3]
            right = hessian_and_count - left
            if fills_a_leaf(left, count_bits, least_rows, least_hessian):
                left_curvature = float64(hessian_in(left, count_bits)) + l2
                right_curvature = float64(hessian_in(right, count_bits)) + l2
                right_gradient = float64(gradient - left_gradient)
                score = score_of_sides(float64(left_gradient), left_curvature, right_gradient, right_curvature)
                if score > best_score and fills_a_leaf(right, count_bits, least_rows, least_hessian):
                    best_score = score
                    best_split = missing_left * _BINS + own_bin
                    best_gradient = left_gradient
                    best_hessian_and_count = left
            own_bin += 1

    if best_split == first_of_best(best_score, best_split):
        left_is_larger = 2 * row_count_in(best_hessian_and_count, count_bits) > rows
        missing_goes_left = best_split >= _BINS if missing_hessian_and_count > 0 else left_is_larger
        growth.splits.gain[tree, node, feature] = best_score - own_score if best_hessian_and_count > 0 else 0.0
        growth.splits.last_left_bin[tree, node, feature] = best_split & MISSING_BIN
        growth.splits.missing_left[tree, node, feature] = int64(missing_goes_left)
        growth.splits.left_gradient[tree, node, feature] = best_gradient
        growth.splits.left_hessian_and_count[tree, node, feature] = best_hessian_and_count


@helper
def search_feature(inputs: RoundInput, growth: Growth, histograms: Array, tree: int, feature: int, step: int) -> None:
    """Search the step's new nodes, once its slot is complete."""
    start, used = run_of(inputs, tree, feature)
    for node in range(max(2 * step - 1, 0), 2 * step + 1):
        slot = growth.nodes.slot[tree, node]
        if slot != step:
            add_slot(histograms, start, used, step, -1, slot)
            team_sync()
        if node == 0:  # every row lists feature 0, whose run starts the slot
            gradient, hessian_and_count = total_pair(histograms, slot, 0, inputs.bins.used[inputs.terms.table[tree], 0])
            if feature == 0 and lane() == 0:
                growth.nodes.gradient[tree, node] = gradient
                growth.nodes.hessian_and_count[tree, node] = hessian_and_count
        else:
            gradient = growth.nodes.gradient[tree, node]
            hessian_and_count = growth.nodes.hessian_and_count[tree, node]
        rows = row_count_in(hessian_and_count, inputs.terms.count_bits[tree])
        is_wanted = may_split(inputs.terms, rows, growth.nodes.depth[tree, node])
        if inputs.drawn is not None:
            is_wanted = is_wanted and inputs.drawn[tree, node, feature]
        if is_wanted:
            _scan_bins(inputs, growth, histograms, tree, node, feature, gradient, hessian_and_count)
        elif lane() == 0:
            growth.splits.gain[tree, node, feature] = 0.0
