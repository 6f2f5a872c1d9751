"""The steps of a growing tree, and the kernels that run them.

A step has two stages. The first splits a leaf, and fills a slot from its smaller child's rows; it is divided by spans
of rows. The second searches both children; it is divided by features. Each stage waits for all of the one before it.
So either a stage is a launch, or one team takes a whole tree through all its steps.
"""

from typing import Any, NamedTuple

from gpuclf.backend import Array, helper, kernel
from gpuclf.backend.kernels.launch import with_registers
from gpuclf.backend.kernels.teams import lane, lanes, team_sync
from gpuclf.models.boosting.grower.histograms import add_rows_atomically, add_slot, entries_in_a_row, fill_slot, run_of
from gpuclf.models.boosting.grower.leaves import add_children, pick_leaf, start_tree
from gpuclf.models.boosting.grower.records import (
    NO_NODE,
    Boosters,
    GrownTrees,
    Growth,
    RoundInput,
    TreeTerms,
    row_count_in,
)
from gpuclf.models.boosting.grower.row_lists import RowLists, list_root, partition_rows
from gpuclf.models.boosting.grower.splits import search_feature
from gpuclf.models.boosting.grower.values import node_value


class Workspace(NamedTuple):
    """The memory in which each round's trees grow, but for their histograms."""

    growth: Growth
    lists: RowLists


@helper
def _make_nodes(inputs: RoundInput, space: Workspace, tree: int, span: int, step: int) -> Any:
    """Make the step's nodes and list their rows. Returns the one whose rows fill the step's slot, or `NO_NODE`."""
    node = NO_NODE
    if step == 0:
        if span == 0:
            start_tree(space.growth, tree, inputs.active[tree])
        if inputs.active[tree]:
            list_root(space.lists, tree, span)
            node = 0
    else:
        is_recorder = span == 0 and lane() == 0
        parent, feature = pick_leaf(space.growth, tree, step, is_recorder)
        if parent != NO_NODE:
            node = add_children(inputs.terms, space.growth, tree, step, parent, feature, is_recorder)
            partition_rows(inputs, space.growth.splits, space.lists, tree, span, parent, feature, 2 * step - 1)
    team_sync()
    return node


@helper
def grow_whole_tree(inputs: RoundInput, space: Workspace, histograms: Array, tree: int) -> None:
    """All the steps of a tree whose rows are one span."""
    for step in range(space.growth.searched.shape[1]):
        node = _make_nodes(inputs, space, tree, 0, step)
        if node != NO_NODE:
            fill_slot(inputs, space.lists, tree, 0, node, histograms, step)
            team_sync()
            for feature in range(inputs.bins.used.shape[1]):
                search_feature(inputs, space.growth, histograms, tree, feature, step)
            team_sync()


@with_registers(80)
@kernel
def grow_whole_trees(tree: int, /, inputs: RoundInput, space: Workspace, scratch: Array) -> None:
    """The tree's histograms are the scratch."""
    grow_whole_tree(inputs, space, scratch, tree)


@kernel
def split_leaves(
    tree: int, span: int, /, inputs: RoundInput, space: Workspace, step: int, histograms: Array, share_slot: bool
) -> None:
    """The first stage. If the spans ``share_slot``, it must hold zeros."""
    node = _make_nodes(inputs, space, tree, span, step)
    if node == NO_NODE:
        return
    if share_slot:
        add_rows_atomically(inputs, space.lists, tree, span, node, histograms[tree], step)
    else:
        slot = step if span == 0 else space.growth.searched.shape[1] + span - 1
        fill_slot(inputs, space.lists, tree, span, node, histograms[tree], slot)


@kernel
def search_features(
    tree: int, feature: int, /, inputs: RoundInput, growth: Growth, step: int, histograms: Array
) -> None:
    """The second stage."""
    if growth.searched[tree, step]:
        start, used = run_of(inputs, tree, feature)
        for spare in range(growth.searched.shape[1], histograms.shape[1]):
            add_slot(histograms[tree], start, used, spare, 1, step)
        team_sync()
        search_feature(inputs, growth, histograms[tree], tree, feature, step)


@kernel
def count_visits(tree: int, /, inputs: RoundInput, growth: Growth, step: int, out: Array) -> None:
    """How many bins the first stage of a step after step 0 will read."""
    out[tree] = 0
    parent, feature = pick_leaf(growth, tree, step, False)
    if parent != NO_NODE:
        count_bits = inputs.terms.count_bits[tree]
        rows = row_count_in(growth.nodes.hessian_and_count[tree, parent], count_bits)
        left_rows = row_count_in(growth.splits.left_hessian_and_count[tree, parent, feature], count_bits)
        out[tree] = rows + min(left_rows, rows - left_rows) * entries_in_a_row(inputs.bins)


@helper
def finish_tree(
    terms: TreeTerms, space: Workspace, boosters: Boosters, tree: int, span: int, out: GrownTrees, number: int
) -> None:
    """Add each leaf's value to the scores of its rows in one span, and keep the tree as round ``number`` of ``out``."""
    trees_in_round = terms.l2.shape[0] // boosters.scores.shape[0]
    booster = tree // trees_in_round
    label = boosters.scores.shape[1] - trees_in_round + tree - booster * trees_in_round
    learning_rate = boosters.learning_rate[booster]
    for node in range(1, out.value.shape[2]):
        if space.growth.nodes.hessian_and_count[tree, node] > 0 and space.growth.nodes.first_child[tree, node] == 0:
            value = node_value(terms, space.growth.nodes, tree, node, learning_rate)
            for place in range(
                space.lists.begin[tree, span, node] + lane(), space.lists.end[tree, span, node], lanes()
            ):
                boosters.scores[booster, label, space.lists.rows[tree, place]] += value
    if span == 0:
        for node in range(lane(), out.value.shape[2], lanes()):
            feature = space.growth.nodes.feature[tree, node]
            out.first_child[tree, number, node] = space.growth.nodes.first_child[tree, node]
            out.feature[tree, number, node] = feature
            out.last_left_bin[tree, number, node] = space.growth.splits.last_left_bin[tree, node, feature]
            out.missing_left[tree, number, node] = space.growth.splits.missing_left[tree, node, feature]
            out.value[tree, number, node] = node_value(terms, space.growth.nodes, tree, node, learning_rate)


@kernel
def finish_trees(
    tree: int, span: int, /, terms: TreeTerms, space: Workspace, boosters: Boosters, out: GrownTrees
) -> None:
    finish_tree(terms, space, boosters, tree, span, out, 0)
