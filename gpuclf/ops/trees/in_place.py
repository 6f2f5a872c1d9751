"""The partitions that a CPU makes within the lists, which then stay in its cache. Samples keep their numbers.

A list is divided in one pass that keeps its order. The left child's samples close up towards the node's start, while
the right child's are set aside, to be put back behind them.
"""

from gpuclf.backend import Array, helper, kernel, thread, threads
from gpuclf.ops.trees.children import Moves
from gpuclf.ops.trees.chunks import work_of
from gpuclf.ops.trees.packed import packed_row
from gpuclf.ops.trees.records import Level, Samples, Splits, SplitSearch
from gpuclf.ops.trees.words import row_of


def divide_packed(samples: Samples, nodes: Level, moves: Moves) -> None:
    """Divide each packed list but that of the split's own feature, which tells the sides."""
    count, lists, room = moves.size.shape[0], samples.lists.shape[0], samples.marks.shape[1]
    sizes = work_of(moves.size, samples.lists)
    _flip_marks(count, samples, nodes, moves, steps=0.3, sizes=sizes)
    _divide_by_marks(count * lists, samples, nodes, moves, sizes=sizes, scratch=room)


def divide_unsorted(search: SplitSearch, samples: Samples, nodes: Level, splits: Splits, moves: Moves) -> None:
    """Divide the one list of samples that are not presorted, by their values."""
    count, room = moves.size.shape[0], search.columns.values.shape[2]
    _divide_by_values(count, search, samples, nodes, splits, moves, steps=2, sizes=moves.size, scratch=room)


@kernel
def _flip_marks(first: int, last: int, samples: Samples, nodes: Level, moves: Moves) -> None:
    """One item is one node. Its rows all have the same mark, so flipping the smaller child's tells the two apart."""
    for node in range(first + thread(), last, threads()):
        tree = nodes.tree[node]
        which = moves.settled[node]
        begin = moves.start[node]
        end = begin + moves.size[node]
        if 2 * moves.left_size[node] < moves.size[node]:
            end = begin + moves.left_size[node]
        else:
            begin += moves.left_size[node]
        for place in range(begin, end):
            row = packed_row(samples.lists[which, place])
            samples.marks[tree, row] = not samples.marks[tree, row]


@kernel
def _divide_by_marks(first: int, last: int, samples: Samples, nodes: Level, moves: Moves, scratch: Array) -> None:
    """One item is one list of one node."""
    own = thread()
    for item in range(first + thread(), last, threads()):
        node = item // samples.lists.shape[0]
        which = item - node * samples.lists.shape[0]
        if which == moves.settled[node] or moves.size[node] == 0:
            continue
        tree = nodes.tree[node]
        start = moves.start[node]
        end = start + moves.size[node]
        left_mark = samples.marks[tree, packed_row(samples.lists[moves.settled[node], start])]
        aside = 0
        for place in range(start, end):
            entry = samples.lists[which, place]
            _write_to_both_sides(entry, samples.lists, which, place, scratch, own, aside)
            aside += 1 if samples.marks[tree, packed_row(entry)] != left_mark else 0
        _append_right_side(samples.lists, which, end, scratch, own, aside)


@kernel
def _divide_by_values(
    first: int,
    last: int,
    search: SplitSearch,
    samples: Samples,
    nodes: Level,
    splits: Splits,
    moves: Moves,
    scratch: Array,
) -> None:
    """One item is one node."""
    own = thread()
    for node in range(first + thread(), last, threads()):
        data_set = search.limits.data_set[nodes.tree[node]]
        feature = splits.feature[node]
        threshold = splits.threshold[node]
        missing_right = not splits.missing_left[node]
        end = moves.start[node] + moves.size[node]
        aside = 0
        for place in range(moves.start[node], end):
            sample = samples.lists[0, place]
            value = search.columns.values[data_set, feature, row_of(samples.tags[sample])]
            _write_to_both_sides(sample, samples.lists, 0, place, scratch, own, aside)
            aside += 1 if (value > threshold) | ((value != value) & missing_right) else 0
        _append_right_side(samples.lists, 0, end, scratch, own, aside)


@helper
def _write_to_both_sides(word: int, lists: Array, which: int, place: int, scratch: Array, own: int, aside: int) -> None:
    """To each side's next free place, so that there is no branch to mispredict. Only one side will keep it."""
    lists[which, place - aside] = word
    scratch[own, aside] = word


@helper
def _append_right_side(lists: Array, which: int, end: int, scratch: Array, own: int, aside: int) -> None:
    for step in range(aside):
        lists[which, end - aside + step] = scratch[own, step]
