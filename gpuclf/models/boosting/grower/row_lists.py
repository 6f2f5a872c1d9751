"""Keeping each leaf's rows together, so that a step visits only the leaf that it splits.

So that many threads can share one tree, its rows are divided once into S spans, and each span is partitioned apart.
"""

from typing import Any, NamedTuple

from numpy import int64

from gpuclf.backend import Array, helper, namespace
from gpuclf.backend.kernels.teams import lane, lanes, team_count, team_count_before
from gpuclf.models.boosting.grower.records import RoundInput, Splits, goes_right


class RowLists(NamedTuple):
    """Where each tree's rows are."""

    present: Array  # [G, n] int32: the member's rows, those that are held out included, and then padding
    n_present: Array  # [G]
    rows: Array  # [T, 2n] int32. A partition copies a node's rows from one half to the same places in the other
    begin: Array  # [T, S, N] a node has ``rows[begin:end]`` in each span
    end: Array  # [T, S, N]


def empty_lists(present: Array, trees: int, n_spans: int, places: int) -> RowLists:
    """For the rows that ``present[G, n]`` marks, and trees with so many places for nodes."""
    xp = namespace(present)
    return RowLists(
        present=xp.astype(xp.argsort(~present, axis=1, stable=True), xp.int32),
        n_present=xp.count_nonzero(present, axis=1),
        rows=xp.empty((trees, 2 * present.shape[1]), dtype=xp.int32),
        begin=xp.empty((trees, n_spans, places), dtype=xp.int64),
        end=xp.empty((trees, n_spans, places), dtype=xp.int64),
    )


@helper
def _set_list(lists: RowLists, tree: int, span: int, node: int, begin: Any, end: Any) -> None:
    if lane() == 0:
        lists.begin[tree, span, node] = begin
        lists.end[tree, span, node] = end


@helper
def row_at(lists: RowLists, tree: int, place: int, end: int) -> Any:
    """Or 0 from the end on. A loop asks for its next turn's row first, so that a GPU waits for two reads at once."""
    return int64(lists.rows[tree, place]) if place < end else int64(0)


@helper
def list_root(lists: RowLists, tree: int, span: int) -> None:
    member = tree // (lists.rows.shape[0] // lists.present.shape[0])
    n_spans = lists.begin.shape[1]
    begin = lists.n_present[member] * span // n_spans
    end = lists.n_present[member] * (span + 1) // n_spans
    for place in range(begin + lane(), end, lanes()):
        lists.rows[tree, place] = lists.present[member, place]
    _set_list(lists, tree, span, 0, begin, end)


@helper
def partition_rows(
    inputs: RoundInput, splits: Splits, lists: RowLists, tree: int, span: int, parent: int, feature: int, left: int
) -> None:
    """List the children ``left`` and ``left + 1``. They fill the parent's places from opposite ends."""
    table = inputs.terms.table[tree]
    last_left_bin = splits.last_left_bin[tree, parent, feature]
    missing_left = splits.missing_left[tree, parent, feature]
    half = lists.present.shape[1]
    shift = half if lists.begin[tree, span, parent] < half else -half
    begin = lists.begin[tree, span, parent] + shift
    end = lists.end[tree, span, parent] + shift
    n_right = int64(0)
    row = row_at(lists, tree, begin + lane() - shift, end - shift)
    for first in range(begin, end, lanes()):
        place = first + lane()
        next_row = row_at(lists, tree, place + lanes() - shift, end - shift)
        has_row = lanes() == 1 or place < end  # a CPU's compiler would not see that it always has
        right = has_row & goes_right(int64(inputs.bins.by_feature[table, feature, row]), last_left_bin, missing_left)
        right_before = n_right + team_count_before(right)
        if has_row:
            lists.rows[tree, (end - 1 if right else place) - right_before] = row
        n_right += team_count(right)
        row = next_row
    _set_list(lists, tree, span, left, begin, end - n_right)
    _set_list(lists, tree, span, left + 1, end - n_right, end)
