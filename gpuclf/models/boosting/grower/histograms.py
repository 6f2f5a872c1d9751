"""Adding up a node's pairs by feature and bin.

A tree's histograms are a table of ``int64`` whose lines are called **slots**, each laid out as `Bins` says. Step t
fills slot t from the rows of its smaller node. The larger node takes over the parent's slot, less the smaller one's.
A row adds only to the features that it lists, and the search puts what a feature lacks of the node's pair in bin 0.

On a GPU, all spans of a tree add to that one slot, atomically. On a CPU atomics are too slow, so each span after the
first fills a spare slot, from slot L on, and those are added to slot t afterwards.
"""

from typing import Any

from numpy import int64

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.primitives import add_pair, atomic_add, prefetch
from gpuclf.backend.kernels.teams import lane, lanes, team_sum, team_sync
from gpuclf.models.boosting.grower.records import Bins, RoundInput
from gpuclf.models.boosting.grower.row_lists import RowLists, row_at

_ROWS_AHEAD = 16  # a small leaf's rows lie far apart, so a CPU asks for each this long before it reads it


@helper
def run_of(inputs: RoundInput, tree: int, feature: int) -> Any:
    """The word at which the feature's missing pair starts in a slot, and how many bins follow it."""
    table = inputs.terms.table[tree]
    return inputs.bins.starts[table, feature], inputs.bins.used[table, feature]


@helper
def entries_in_a_row(bins: Bins) -> Any:
    return bins.by_row.shape[2] + bins.listed.shape[2]


@helper
def omits_features(inputs: RoundInput) -> Any:
    return inputs.bins.listed.shape[2] > 0


@helper
def _word_of_entry(inputs: RoundInput, table: int, row: Any, entry: int) -> Any:
    """Where the pair starts to which one of a row's entries adds."""
    if omits_features(inputs):
        return int64(inputs.bins.listed[table, row, entry])
    return inputs.bins.starts[table, entry] + 2 * int64(inputs.bins.by_row[table, row, entry])


@helper
def add_rows_atomically(
    inputs: RoundInput, lists: RowLists, tree: int, span: int, node: int, histograms: Array, slot: int
) -> None:
    """Two neighbouring lanes take a row, one for each word of its pair, so that their additions share a sector."""
    table = inputs.terms.table[tree]
    first = 2 * lists.begin[tree, span, node] + lane()
    end = lists.end[tree, span, node]
    row = row_at(lists, tree, first >> 1, end)
    for place in range(first, 2 * end, lanes()):
        next_row = row_at(lists, tree, (place + lanes()) >> 1, end)
        word = place & 1
        amount = inputs.pairs[tree, 2 * row + word]
        if amount != 0:
            for entry in range(entries_in_a_row(inputs.bins)):
                atomic_add(histograms, slot, _word_of_entry(inputs, table, row, entry) + word, amount)
        row = next_row


@helper
def _add_rows_alone(
    inputs: RoundInput, lists: RowLists, tree: int, span: int, node: int, histograms: Array, slot: int
) -> None:
    """For a thread that has the slot to itself."""
    table = inputs.terms.table[tree]
    end = lists.end[tree, span, node]
    for place in range(lists.begin[tree, span, node], end):
        ahead = int64(lists.rows[tree, min(place + _ROWS_AHEAD, end - 1)])
        prefetch(inputs.pairs, tree, 2 * ahead)
        row = int64(lists.rows[tree, place])
        gradient = inputs.pairs[tree, 2 * row]
        hessian_and_count = inputs.pairs[tree, 2 * row + 1]
        if omits_features(inputs):
            prefetch(inputs.bins.listed, table, ahead)
            for entry in range(inputs.bins.listed.shape[2]):
                add_pair(histograms, slot, inputs.bins.listed[table, row, entry], gradient, hessian_and_count)
        else:
            prefetch(inputs.bins.by_row, table, ahead)
            for entry in range(inputs.bins.by_row.shape[2]):
                add_pair(histograms, slot, _word_of_entry(inputs, table, row, entry), gradient, hessian_and_count)


@helper
def fill_slot(
    inputs: RoundInput, lists: RowLists, tree: int, span: int, node: int, histograms: Array, slot: int
) -> None:
    """Set a slot of the item's own to the histogram of a node's rows in one span."""
    end_of_runs = inputs.bins.starts[inputs.terms.table[tree], inputs.bins.used.shape[1]]
    for word in range(lane(), end_of_runs, lanes()):
        histograms[slot, word] = 0
    team_sync()
    if lanes() == 1:
        _add_rows_alone(inputs, lists, tree, span, node, histograms, slot)
    else:
        add_rows_atomically(inputs, lists, tree, span, node, histograms, slot)


@helper
def add_slot(histograms: Array, start: int, used: int, source: int, sign: int, target: int) -> None:
    """Add ``sign`` times one feature's run in one slot to that in another."""
    for word in range(start + lane(), start + 2 * (used + 1), lanes()):
        histograms[target, word] += sign * histograms[source, word]


@helper
def total_pair(histograms: Array, slot: int, start: int, used: int) -> Any:
    """The sum of a feature's run. It is the pair of the slot's node if all rows list the feature."""
    gradient = int64(0)
    hessian_and_count = int64(0)
    for place in range(lane(), used + 1, lanes()):
        gradient += histograms[slot, start + 2 * place]
        hessian_and_count += histograms[slot, start + 2 * place + 1]
    return team_sum(gradient), team_sum(hessian_and_count)
