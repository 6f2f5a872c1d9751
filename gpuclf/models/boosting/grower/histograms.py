"""Adding up a node's pairs by feature and bin.

A tree's histograms are a table of ``int64`` whose lines are called **slots**, each with a pair for every feature and
bin. Step t fills slot t from the rows of its smaller node. The larger node takes over the parent's slot, less the
smaller one's sums. Only the bins that a feature uses and its missing bin are kept up; the other words are arbitrary.
A row adds only to the features that it lists, and the search puts what a feature lacks of the node's pair in bin 0.

On a GPU, all spans of a tree add to that one slot, atomically. On a CPU atomics are too slow, so each span after the
first fills a spare slot, from slot L on, and those are added to slot t afterwards.
"""

from typing import Any

from numpy import int64

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.primitives import add_pair, atomic_add, prefetch
from gpuclf.backend.kernels.teams import lane, lanes, team_sum, team_sync
from gpuclf.models.boosting.grower.records import HISTOGRAM_WORDS, MISSING_BIN, RoundInput
from gpuclf.models.boosting.grower.row_lists import RowLists

_ROWS_AHEAD = 16  # a small leaf's rows lie far apart, so a CPU asks for each this long before it reads it


@helper
def word_of(feature: Any, own_bin: Any) -> Any:
    """Where a bin's pair starts in a slot."""
    return feature * HISTOGRAM_WORDS + 2 * own_bin


@helper
def bins_used(inputs: RoundInput, tree: int, feature: int) -> Any:
    """How many bins the feature's values have."""
    return inputs.bins.used[inputs.terms.table[tree], feature]


@helper
def omits_features(inputs: RoundInput) -> Any:
    return inputs.bins.listed.shape[2] > 0


@helper
def _word_of_entry(inputs: RoundInput, table: int, row: Any, entry: int) -> Any:
    """Where the pair starts to which one of a row's entries adds."""
    feature = int64(inputs.bins.listed[table, row, entry]) if omits_features(inputs) else int64(entry)
    return word_of(feature, int64(inputs.bins.by_row[table, row, entry]))


@helper
def add_rows_atomically(
    inputs: RoundInput, lists: RowLists, tree: int, span: int, node: int, histograms: Array, slot: int
) -> None:
    """Two neighbouring lanes take a row, one for each word of its pair, so that their additions share a sector."""
    table = inputs.terms.table[tree]
    for place in range(2 * lists.begin[tree, span, node] + lane(), 2 * lists.end[tree, span, node], lanes()):
        row = int64(lists.rows[tree, place >> 1])
        word = place & 1
        amount = inputs.pairs[tree, 2 * row + word]
        if amount != 0:
            for entry in range(inputs.bins.by_row.shape[2]):
                atomic_add(histograms, slot, _word_of_entry(inputs, table, row, entry) + word, amount)


@helper
def _add_rows_alone(
    inputs: RoundInput, lists: RowLists, tree: int, span: int, node: int, histograms: Array, slot: int
) -> None:
    """For a thread that has the slot to itself."""
    table = inputs.terms.table[tree]
    end = lists.end[tree, span, node]
    for place in range(lists.begin[tree, span, node], end):
        ahead = int64(lists.rows[tree, min(place + _ROWS_AHEAD, end - 1)])
        prefetch(inputs.bins.by_row, table, ahead)
        if omits_features(inputs):
            prefetch(inputs.bins.listed, table, ahead)
        prefetch(inputs.pairs, tree, 2 * ahead)
        row = int64(lists.rows[tree, place])
        gradient = inputs.pairs[tree, 2 * row]
        hessian_and_count = inputs.pairs[tree, 2 * row + 1]
        for entry in range(inputs.bins.by_row.shape[2]):
            add_pair(histograms, slot, _word_of_entry(inputs, table, row, entry), gradient, hessian_and_count)


@helper
def fill_slot(
    inputs: RoundInput, lists: RowLists, tree: int, span: int, node: int, histograms: Array, slot: int
) -> None:
    """Set a slot of the item's own to the histogram of a node's rows in one span."""
    for feature in range(inputs.bins.used.shape[1]):
        for word in range(word_of(feature, 0) + lane(), word_of(feature, bins_used(inputs, tree, feature)), lanes()):
            histograms[slot, word] = 0
        if lane() == 0:
            histograms[slot, word_of(feature, MISSING_BIN)] = 0
            histograms[slot, word_of(feature, MISSING_BIN) + 1] = 0
    team_sync()
    if lanes() == 1:
        _add_rows_alone(inputs, lists, tree, span, node, histograms, slot)
    else:
        add_rows_atomically(inputs, lists, tree, span, node, histograms, slot)


@helper
def add_slot(histograms: Array, feature: int, used: int, source: int, sign: int, target: int) -> None:
    """Add ``sign`` times one feature's bins in one slot to those in another."""
    for word in range(word_of(feature, 0) + lane(), word_of(feature, used), lanes()):
        histograms[target, word] += sign * histograms[source, word]
    if lane() == 0:
        missing = word_of(feature, MISSING_BIN)
        histograms[target, missing] += sign * histograms[source, missing]
        histograms[target, missing + 1] += sign * histograms[source, missing + 1]


@helper
def total_pair(histograms: Array, slot: int, feature: int, used: int) -> Any:
    """The sum of a feature's bins. It is the pair of the slot's node if all rows list the feature."""
    gradient = int64(0)
    hessian_and_count = int64(0)
    for own_bin in range(lane(), used, lanes()):
        gradient += histograms[slot, word_of(feature, own_bin)]
        hessian_and_count += histograms[slot, word_of(feature, own_bin) + 1]
    missing = word_of(feature, MISSING_BIN)
    return team_sum(gradient) + histograms[slot, missing], team_sum(hessian_and_count) + histograms[slot, missing + 1]
