"""Growing each round's trees, in the way that suits their number and size.

============  ==========================================================================================
Whole trees   One launch, in which a team takes each tree through all its steps. For many or small trees
Step by step  Two launches a step, with each tree's rows in spans. For few and large trees
============  ==========================================================================================

A CPU takes the first way further in ``many_rounds.py``.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpuclf.backend import MOST_LANE_STEPS, Array, Namespace, namespace, thread_count
from gpuclf.backend.kernels.teams import WARP
from gpuclf.models.boosting.grower import portable
from gpuclf.models.boosting.grower.histograms import entries_in_a_row
from gpuclf.models.boosting.grower.records import (
    Bins,
    Boosters,
    GrownTrees,
    Growth,
    Nodes,
    RoundInput,
    Splits,
    Tournament,
    TreeTerms,
)
from gpuclf.models.boosting.grower.row_lists import empty_lists
from gpuclf.models.boosting.grower.steps import (
    Workspace,
    count_visits,
    finish_trees,
    grow_whole_trees,
    search_features,
    split_leaves,
)
from gpuclf.ops.random import bits

_FIRST_ROOM = 64  # leaves. A high limit is seldom reached, so more room is made only once a tree fills this

# Work is counted in the simple operations that a launch calls its `steps`.
MOST_ITEM_WORK = 500_000_000  # about half a second of one CPU thread
_CPU_WORK_WORTH_SPANS = 6_000_000  # in one tree. A smaller one takes less time than waking threads at each step
_GPU_WORK_WORTH_SPANS = 20_000  # for each leaf. A team does this much while the host makes a step's launches
_CPU_SPAN_ROWS = 1 << 14  # the fewest that repay a spare slot
_GPU_SPAN_ROWS = 256
_GPU_WARPS = 2048  # of these kernels, that a GPU holds at once
_BLOCK_LANES = 128  # for items that are too few to fill a GPU with a warp each. A search takes at most 256, one a bin
_ROWS_WORTH_A_BLOCK = 512  # in a tree. With a warp each, so many trees grow at once that they overflow L2


class _Plan(NamedTuple):
    takes_whole_trees: bool
    n_spans: int


def _plan(xp: Namespace, trees: int, rows: int, leaves: int, tree_work: int) -> _Plan:
    if xp.gpu_shapes:
        fills_device = trees * _BLOCK_LANES >= _GPU_WARPS * WARP
        work_worth_spans = leaves * _GPU_WORK_WORTH_SPANS
        # A span keeps a begin and an end for each node, which should take no more memory than its rows.
        n_spans = rows // max(_GPU_SPAN_ROWS, 4 * leaves)
    else:
        workers = thread_count()
        fills_device = trees % workers == 0 or trees > 2 * workers
        work_worth_spans = _CPU_WORK_WORTH_SPANS
        n_spans = 1 if fills_device else min(workers, rows // _CPU_SPAN_ROWS)
    most_work = WARP * MOST_LANE_STEPS if xp.gpu_shapes else MOST_ITEM_WORK
    if tree_work < (most_work if fills_device else min(most_work, work_worth_spans)):
        return _Plan(takes_whole_trees=True, n_spans=1)
    return _Plan(takes_whole_trees=False, n_spans=max(n_spans, 1))


def _zeros(xp: Namespace, shape: tuple[int, ...], count: int) -> Any:
    """Several ``int64`` arrays from one launch."""
    return xp.zeros((count, *shape), dtype=xp.int64)


def _empty_growth(xp: Namespace, trees: int, leaves: int, features: int) -> Growth:
    by_node = (trees, 2 * leaves - 1)
    by_feature = (*by_node, features)
    return Growth(
        nodes=Nodes(*_zeros(xp, by_node, len(Nodes._fields))),
        splits=Splits(xp.empty(by_feature, dtype=xp.float64), *_zeros(xp, by_feature, len(Splits._fields) - 1)),
        tournament=Tournament(xp.empty(by_node, dtype=xp.float64), xp.empty((trees, 2 * by_node[1]), dtype=xp.int64)),
        searched=xp.empty((trees, leaves), dtype=xp.bool),
        runner_up=xp.empty((trees, leaves), dtype=xp.int64),
    )


class RoundGrower:
    """Grows T trees at a time, and keeps the memory that all rounds use."""

    def __init__(self, bins: Bins, terms: TreeTerms, present: Array, max_leaves: int, n_drawn: int) -> None:
        """``present[G, n]`` marks the rows whose scores matter. Each node chooses among ``n_drawn`` features."""
        self.xp = namespace(present)
        self.bins = bins
        self.terms = terms
        self.present = present
        self.max_leaves = max_leaves
        self.n_drawn = n_drawn
        self.trees = terms.table.shape[0]
        _, self.features, self.rows = bins.by_feature.shape
        self._make_room(min(max_leaves, _FIRST_ROOM))

    def _make_room(self, leaves: int) -> None:
        xp = self.xp
        self.leaves = leaves
        self.places = 2 * leaves - 1
        self.tree_work = 3 * self.rows * (entries_in_a_row(self.bins) + 4) + 2 * leaves * self.bins.words
        self.plan = _plan(xp, self.trees, self.rows, leaves, self.tree_work)
        suits_a_warp = self.trees >= _GPU_WARPS and self.rows < _ROWS_WORTH_A_BLOCK
        self.lanes = _BLOCK_LANES if self.plan.takes_whole_trees and not suits_a_warp else WARP
        if xp.compiled and not self.plan.takes_whole_trees:
            spare_slots = 0 if xp.gpu_shapes else self.plan.n_spans - 1
            self.histograms = xp.empty((self.trees, leaves + spare_slots, self.bins.words), dtype=xp.int64)
        if xp.compiled:
            growth = _empty_growth(xp, self.trees, leaves, self.features)
            self.space = Workspace(growth, empty_lists(self.present, self.trees, self.plan.n_spans, self.places))

    def add_round(self, boosters: Boosters, pairs: Array, active: Array, keys: Array | None) -> GrownTrees:
        """Grow the ``active[T]`` trees for ``pairs[T, 2n]``, and add their values to the scores.

        ``keys[T]`` seed the draws of features, if there are any.
        """
        xp = self.xp
        while True:
            drawn = None if keys is None else self._draw_features(keys)
            inputs = RoundInput(self.bins, self.terms, pairs, active, drawn)
            if xp.compiled:
                self._grow_by_kernels(inputs)
                sums = self.space.growth.nodes.hessian_and_count
            else:
                trees = portable.grow_trees(inputs, self.leaves)
                sums = trees.nodes.hessian_and_count
            if self.leaves == self.max_leaves or not bool(xp.any(sums[:, -1] > 0)):  # no tree fills its room
                break
            self._make_room(min(2 * self.leaves, self.max_leaves))
        if not xp.compiled:
            return portable.finish_trees(self.terms, trees, boosters)
        out = self.new_trees(1, xp.empty)
        finish_trees[self.trees, self.plan.n_spans](
            self.terms, self.space, boosters, out, steps=self.rows / self.plan.n_spans, lanes=self.lanes
        )
        return out

    def new_trees(self, rounds: int, make: Callable[..., Array]) -> GrownTrees:
        """Room for the trees of some rounds, from ``xp.empty`` or ``xp.zeros``."""
        shape = (self.trees, rounds, self.places)
        return GrownTrees(*(make(shape, dtype=dtype) for dtype in [self.xp.int64] * 4 + [self.xp.float64]))

    def _draw_features(self, keys: Array) -> Array:
        """``[T, N, d]``: each node takes the features that have its least random numbers."""
        xp = self.xp
        counters = xp.arange(self.places * self.features, dtype=xp.int64)
        draws = xp.reshape(bits(keys[:, None], counters), (self.trees, self.places, self.features))
        return draws <= xp.sort(draws, axis=2)[..., self.n_drawn - 1 : self.n_drawn]

    def _grow_by_kernels(self, inputs: RoundInput) -> None:
        if self.plan.takes_whole_trees:
            histograms = (self.leaves, self.bins.words)
            grow_whole_trees[self.trees](inputs, self.space, steps=self.tree_work, scratch=histograms, lanes=self.lanes)
        else:
            self._grow_step_by_step(inputs)

    def _grow_step_by_step(self, inputs: RoundInput) -> None:
        n_spans = self.plan.n_spans
        histograms = self.histograms
        share_slot = self.xp.gpu_shapes
        search_work = 2 * self.bins.words / self.features
        if share_slot:
            histograms[...] = 0
        for step in range(self.leaves):
            work = self._visits(inputs, step) / (self.trees * n_spans)
            split_leaves[self.trees, n_spans](inputs, self.space, step, histograms, share_slot, steps=work, lanes=WARP)
            if step == 0 and not share_slot:  # all searches read feature 0 for the root's pair, so it must be whole
                histograms[:, 0] += histograms[:, self.leaves :].sum(axis=1)
                histograms[:, self.leaves :] = 0
            if step + 1 < self.leaves:
                search_features[self.trees, self.features](
                    inputs, self.space.growth, step, histograms, steps=search_work, lanes=_BLOCK_LANES
                )

    def _visits(self, inputs: RoundInput, step: int) -> int:
        """The work of a step's first stage, so that no CPU thread is woken for a small leaf."""
        if step == 0 or self.xp.gpu_shapes:  # a GPU takes the most that it can be, to spare a wait
            return self.trees * self.rows * entries_in_a_row(self.bins)
        visits = self.xp.empty(self.trees, dtype=self.xp.int64)
        count_visits[self.trees](inputs, self.space.growth, step, visits)
        return int(visits.sum())
