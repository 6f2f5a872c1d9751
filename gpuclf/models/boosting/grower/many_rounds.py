"""Many short rounds in one launch, for a CPU.

Between the launches of a short round, the interpreter and the waking of threads take much of the time, and no second
thread can share that. Boosters do not depend on each other, so here a thread takes one through many rounds. The trees
are those that the same stages give round by round, which is the portable version.
"""

from typing import NamedTuple

from gpuclf.backend import Array, kernel, progress, slices
from gpuclf.models.boosting.grower.gradients import CPU_SPAN_ROWS, Derivatives, WeighedRows, differentiate_span
from gpuclf.models.boosting.grower.loop import MOST_ITEM_WORK, RoundGrower
from gpuclf.models.boosting.grower.records import Boosters, GrownTrees, RoundInput
from gpuclf.models.boosting.grower.steps import Workspace, finish_tree, grow_whole_tree

_SHORT_ROUND = 2_000_000  # work for one booster. Threads share a longer round more evenly by its trees


class Training(NamedTuple):
    """Boosters with all that their rounds need."""

    boosters: Boosters
    rounds: Array  # [R] how many each takes
    rows: WeighedRows
    derivatives: Derivatives  # room for them


def suits_many_rounds(grower: RoundGrower, n_boosters: int) -> bool:
    """Whether `add_many_rounds` is possible, and quicker than a round at a time."""
    is_possible = grower.xp.compiled and grower.plan.takes_whole_trees and grower.leaves == grower.max_leaves
    is_short = grower.tree_work * grower.trees < _SHORT_ROUND * n_boosters
    return is_possible and is_short and n_boosters > 1 and not grower.xp.gpu_shapes


def add_many_rounds(grower: RoundGrower, training: Training, active: Array, most: int) -> list[GrownTrees]:
    """The ``active[T]`` trees of ``most`` rounds, with no draws of features."""
    xp = grower.xp
    n_boosters = training.rounds.shape[0]
    round_work = grower.tree_work * grower.trees // n_boosters
    inputs = RoundInput(grower.bins, grower.terms, training.derivatives.pairs, active, None)
    histograms = (grower.leaves, grower.bins.words)
    grown = []
    for rounds in slices(most, MOST_ITEM_WORK // round_work):
        count = rounds.stop - rounds.start
        out = grower.new_trees(count, xp.zeros)
        _boost[n_boosters](
            inputs, training, grower.space, rounds.start, out, steps=round_work * count, scratch=histograms
        )
        grown.append(out)
        progress.advance("rounds", count)
    return grown


@kernel
def _boost(
    booster: int,
    /,
    inputs: RoundInput,
    training: Training,
    space: Workspace,
    done: int,
    out: GrownTrees,
    scratch: Array,
) -> None:
    """The booster's rounds after the first ``done``, as far as ``out`` has room. The histograms are the scratch."""
    trees = inputs.active.shape[0] // training.rounds.shape[0]
    n_rows = training.boosters.scores.shape[2]
    for number in range(min(out.value.shape[1], training.rounds[booster] - done)):
        for begin in range(0, n_rows, CPU_SPAN_ROWS):
            end = min(begin + CPU_SPAN_ROWS, n_rows)
            differentiate_span(
                training.rows, training.boosters.scores, booster, range(begin, end), training.derivatives
            )
        for tree in range(booster * trees, (booster + 1) * trees):
            grow_whole_tree(inputs, space, scratch, tree)
            finish_tree(inputs.terms, space, training.boosters, tree, 0, out, number)
