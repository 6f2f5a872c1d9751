"""The presorted layout: every feature's list stays sorted from level to level, so that no node sorts anything.

The partition first renumbers a node's samples by their place in the ordering of its split. The left child's then come
first, so a sample's number tells its side, and a node's tags and weights stay together in memory. Each other list
is then divided by that number, keeping its order.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from numpy import int64

from gpuclf.backend import Array, Namespace, helper, kernel, namespace, spans
from gpuclf.models.tree.grower.children import CPU_NODES, empty_children, set_children
from gpuclf.models.tree.grower.chunks import (
    Chunks,
    accumulate_chunks,
    chunk_places,
    chunks_in,
    list_chunks,
    sum_before,
)
from gpuclf.models.tree.grower.columns import SortedColumns
from gpuclf.models.tree.grower.layouts.base import GeneralLayout, RowSize, chunk_total_bytes
from gpuclf.models.tree.grower.records import Children, Level, PickedNodes, Splits, SplitSearch
from gpuclf.models.tree.grower.roots import TreeRows, root_level
from gpuclf.models.tree.grower.scan.orderings import (
    NO_LIST,
    NumberedSamples,
    Scan,
    SortedLists,
    Values,
    count_missing,
)
from gpuclf.models.tree.grower.words import pair, sample_of, with_sample

_ABSENT = (1 << 31) - 1  # the number of a row of weight zero, which is above every boundary
_SIGN_BIT = 63


class PresortedSamples(NamedTuple):
    lists: Array  # [d, E] entries, which ascend within each node
    tags: Array  # [E] by number
    weights: Array  # [E] by number


class _Moves(NamedTuple):
    """How each node's segment is divided, each field ``[N]``."""

    start: Array
    size: Array  # 0 if nothing is to move
    left_size: Array
    boundary: Array  # samples whose new numbers are lower go left
    settled: Array  # a list that the renumbering has divided already, or `NO_LIST`


@dataclass
class Presorted(GeneralLayout):
    columns: SortedColumns
    lists: Array  # as in `PresortedSamples`
    spare: PresortedSamples  # the arrays that the samples move into at the next level
    new_numbers: Array  # [E] int32, by each sample's old number

    columns_class = SortedColumns
    cpu_block_bytes = 128 << 20

    @classmethod
    def bytes_per_row(cls, xp: Namespace, size: RowSize) -> int:
        return 16 * size.features + chunk_total_bytes(xp, size)  # a list and a spare

    @classmethod
    def roots(cls, search: SplitSearch, columns: SortedColumns, rows: TreeRows) -> tuple[Self, Level]:
        """Each root has n places, and its present rows come first in every list."""
        xp = namespace(rows.weights)
        trees, n_rows = rows.weights.shape
        level = root_level(rows, start=xp.arange(0, trees * n_rows, n_rows, dtype=xp.int64))
        lists = xp.empty((search.n_features, trees * n_rows), dtype=xp.int64)
        own = PresortedSamples(lists, xp.empty(trees * n_rows, dtype=xp.int64), xp.reshape(rows.weights, (-1,)))
        numbers = xp.empty(trees * n_rows, dtype=xp.int32)
        _list_all_rows[trees, spans(xp, n_rows, cpu=1 << 14)](
            search, columns.entries, rows, own, numbers, steps=search.n_features
        )
        spare = PresortedSamples(*map(xp.empty_like, own))
        if int(xp.min(level.size)) < n_rows:
            _put_absent_rows_last(search, level, numbers, lists, spare.lists)
            lists = spare.lists
            spare = spare._replace(lists=own.lists)
        samples = NumberedSamples(own.tags, own.weights, amounts=own.weights)
        return cls(search, samples, columns, lists, spare, numbers), level

    @property
    def values(self) -> Values:
        return Values(by_rank=self.columns.values)

    @property
    def any_list(self) -> Array:
        return self.lists[0, :]

    def scan(self, nodes: PickedNodes, features: Array) -> Scan:
        lists = SortedLists(self.lists, nodes.start, which=features)
        return self._scan_of(nodes, features, lists, self.columns.has_missing)

    def partition(self, nodes: PickedNodes, splits: Splits, *, final: bool) -> Children:
        xp = namespace(nodes.size)
        children = empty_children(nodes)
        n_moving, boundary, settled, rotation = [xp.empty(nodes.n_nodes, dtype=xp.int64) for _ in range(4)]
        moves = _Moves(nodes.start, n_moving, splits.left_size, boundary, settled)
        _plan_moves[spans(xp, nodes.n_nodes, cpu=CPU_NODES)](
            self.search, self.columns.has_missing, self.lists, nodes, splits, children, moves, rotation, steps=20
        )
        if not final:
            self._move(nodes.chunks, splits, moves, rotation)
        return Children(children)

    def _move(self, chunks: Chunks, splits: Splits, moves: _Moves, rotation: Array) -> None:
        old = PresortedSamples(self.lists, self.samples.tags, self.samples.weights)
        new = self.spare
        # A GPU gives each place a thread of its own, so that neighbouring threads write neighbouring words.
        longest = min(chunks.length, self.search.n_rows)
        _renumber[chunks.n_chunks, spans(namespace(rotation), longest, cpu=longest)](
            chunks, splits, moves, rotation, old, new, self.new_numbers, steps=1 / longest, sizes=chunks.size
        )
        _divide_lists(chunks, moves, self.new_numbers, old.lists, new.lists)
        self.lists = new.lists
        self.samples = NumberedSamples(new.tags, new.weights, amounts=new.weights)
        self.spare = old


def _put_absent_rows_last(search: SplitSearch, roots: Level, numbers: Array, lists: Array, out: Array) -> None:
    """As a split of all n rows with the absent ones on the right, where nothing looks at them again."""
    xp = namespace(numbers)
    size = xp.full_like(roots.start, search.n_rows)
    moves = _Moves(roots.start, size, roots.size, roots.start + search.n_rows, xp.full_like(size, NO_LIST))
    each = chunks_in(search.n_rows, search.chunk_length)
    chunks = list_chunks(size, roots.tree * each, size.shape[0] * each, search.chunk_length)
    _divide_lists(chunks, moves, numbers, lists, out)


def _divide_lists(chunks: Chunks, moves: _Moves, new_numbers: Array, lists: Array, out: Array) -> None:
    """Write each list to ``out`` with its samples' new numbers, the left child's first."""
    xp = namespace(lists)
    grid = (chunks.n_chunks, lists.shape[0])
    lefts = None
    if not chunks.are_whole_nodes:
        previous = xp.empty((lists.shape[0], chunks.n_chunks), dtype=xp.int64)
        _count_previous_lefts[grid](chunks, moves, new_numbers, lists, previous, sizes=chunks.size)
        lefts = accumulate_chunks(previous)
    _divide[grid](chunks, moves, new_numbers, lists, lefts, out, sizes=chunks.size)


@kernel
def _list_all_rows(
    tree: int,
    span: range,
    /,
    search: SplitSearch,
    entries: Array,
    rows: TreeRows,
    samples: PresortedSamples,
    numbers: Array,
) -> None:
    """One item is a span of one tree's rows, and the same places of each of its lists."""
    data_set = search.data_set[tree]
    start = tree * search.n_rows  # a sample's number is this plus its row
    member = rows.member[tree]
    for row in span:
        samples.tags[start + row] = pair(rows.labels[member, row], row)
        numbers[start + row] = start + row if rows.weights[tree, row] > 0 else _ABSENT
    for feature in range(samples.lists.shape[0]):
        for place in span:  # a column's entry has the row in its low half, so adding the start makes that a number
            samples.lists[feature, start + place] = entries[data_set, feature, place] + start


@kernel
def _plan_moves(
    span: range,
    /,
    search: SplitSearch,
    has_missing: bool,
    lists: Array,
    nodes: PickedNodes,
    splits: Splits,
    children: Level,
    moves: _Moves,
    rotation: Array,
) -> None:
    """One item makes the children of a span of nodes, and finds the ``rotation`` of each split's ordering."""
    set_children(span, search, nodes, splits, children, moves.size)
    for node in span:
        feature = splits.feature[node]
        missing_first = 0
        if has_missing and splits.missing_left[node]:
            missing_first = count_missing(lists, feature, nodes.start[node], nodes.size[node])
        rotation[node] = missing_first
        moves.boundary[node] = nodes.start[node] + splits.left_size[node]
        moves.settled[node] = feature if missing_first == 0 else NO_LIST


@helper
def _places_to_move(chunks: Chunks, moves: _Moves, chunk: int) -> Any:
    """As `chunk_places`, but with no places if the node's samples stay."""
    node, begin, end = chunk_places(chunks, chunk)
    return node, begin, min(end, moves.size[node])


@kernel
def _renumber(
    chunk: int,
    span: range,
    /,
    chunks: Chunks,
    splits: Splits,
    moves: _Moves,
    rotation: Array,
    old: PresortedSamples,
    new: PresortedSamples,
    new_numbers: Array,
) -> None:
    """One item numbers the samples in a span of one chunk of the split's ordering by their places."""
    node, begin, end = _places_to_move(chunks, moves, chunk)
    end = min(end, begin + span.stop)
    begin += span.start
    which = splits.feature[node]
    start = moves.start[node]
    missing = rotation[node]
    if begin < missing:  # the ordering's first places are the list's last
        ahead = moves.size[node] - missing
        _give_numbers(range(start + begin, start + min(end, missing)), which, ahead, old, new, new_numbers)
    _give_numbers(range(start + max(begin, missing), start + end), which, -missing, old, new, new_numbers)


@helper
def _give_numbers(
    numbers: range, which: int, ahead: int, old: PresortedSamples, new: PresortedSamples, new_numbers: Array
) -> None:
    """Give each number to the sample whose place in a list is so much ``ahead`` of that number."""
    for number in numbers:
        entry = old.lists[which, number + ahead]
        sample = sample_of(entry)
        weight = old.weights[sample]
        new.tags[number] = old.tags[sample]
        new_numbers[sample] = number
        new.weights[number] = weight
        new.lists[which, number] = with_sample(entry, number)


@kernel
def _count_previous_lefts(
    chunk: int, which: int, /, chunks: Chunks, moves: _Moves, new_numbers: Array, lists: Array, previous: Array
) -> None:
    """One item counts the samples that go left in the chunk before its own, in one list."""
    node, begin, end = _places_to_move(chunks, moves, chunk)
    count = 0
    if begin > 0 and begin < end:
        for place in range(moves.start[node] + begin - chunks.length, moves.start[node] + begin):
            count += 1 if new_numbers[sample_of(lists[which, place])] < moves.boundary[node] else 0
    previous[which, chunk] = count


@kernel
def _divide(
    chunk: int,
    which: int,
    /,
    chunks: Chunks,
    moves: _Moves,
    new_numbers: Array,
    lists: Array,
    lefts: Array | None,
    out: Array,
) -> None:
    """One item moves one chunk of one list. ``lefts`` is `_count_previous_lefts`, accumulated."""
    node, begin, end = _places_to_move(chunks, moves, chunk)
    if which == moves.settled[node]:
        return
    start = moves.start[node]
    boundary = moves.boundary[node]
    middle = start + moves.left_size[node]
    left = start + sum_before(lefts, which, chunks, node, chunk)  # the next free place on the left
    for place in range(start + begin, start + end):
        entry = lists[which, place]
        number = int64(new_numbers[sample_of(entry)])
        goes_left = (number - boundary) >> _SIGN_BIT  # all ones or none, so there is no branch to mispredict
        right = middle + place - left
        out[which, right + ((left - right) & goes_left)] = with_sample(entry, number)
        left -= goes_left
