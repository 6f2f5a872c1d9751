"""The packed layout: presorted lists of packed entries, for trees of up to three classes and no missing values."""

from dataclasses import dataclass
from typing import Self

from numpy import int64

from gpuclf.backend import Array, Namespace, kernel, namespace, spans
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_count, team_count_before
from gpuclf.models.tree.grower.children import make_children
from gpuclf.models.tree.grower.columns import SortedColumns
from gpuclf.models.tree.grower.criteria import ENTROPY, GAIN_RATIO
from gpuclf.models.tree.grower.layouts.base import Layout, RowSize
from gpuclf.models.tree.grower.layouts.presorted import Presorted
from gpuclf.models.tree.grower.packed.entries import (
    MOST_LABELS,
    MOST_ROWS,
    MOST_TOTAL,
    MOST_WEIGHT,
    has_weight,
    pack_entry,
    pack_weight,
    packed_amount,
    unpack_totals,
)
from gpuclf.models.tree.grower.packed.partition import LARGE_TEAM, Moves, PackedSamples, divide_nodes
from gpuclf.models.tree.grower.packed.scan import best_packed_splits
from gpuclf.models.tree.grower.packed.walks import PackedScan
from gpuclf.models.tree.grower.records import Children, Level, PickedNodes, Splits, SplitSearch
from gpuclf.models.tree.grower.roots import TreeRows, add_for_team, roots_with
from gpuclf.models.tree.grower.words import rank_of, row_of

_GPU_CHUNK = 32 * WARP  # since a chunk has a whole warp here
_MANY_TREES = 4096  # which keep a GPU busy with longer chunks, and with smaller teams for their roots
_MANY_TREES_CHUNK = 4 * _GPU_CHUNK
_MANY_TREES_TEAM = 256


@dataclass
class Packed(Layout):
    columns: SortedColumns
    samples: PackedSamples

    columns_class = SortedColumns
    cpu_block_bytes = Presorted.cpu_block_bytes

    @classmethod
    def accepts(cls, search: SplitSearch, columns: SortedColumns, rows: TreeRows, total_weight: Array) -> bool:
        if search.regression or search.criterion == GAIN_RATIO or columns.has_missing:
            return False
        if rows.n_labels > MOST_LABELS or search.n_rows > MOST_ROWS:
            return False
        xp = namespace(total_weight)
        is_light = (xp.max(total_weight) <= MOST_TOTAL) & (xp.max(rows.weights) <= MOST_WEIGHT)
        return bool(is_light & xp.all(search.in_integers))

    @classmethod
    def bytes_per_row(cls, xp: Namespace, size: RowSize) -> int:
        return (16 if xp.gpu_shapes else 8) * size.features

    @classmethod
    def roots(cls, search: SplitSearch, columns: SortedColumns, rows: TreeRows) -> tuple[Self, Level]:
        xp = namespace(rows.weights)
        trees, n_rows = rows.weights.shape
        packed_weights = xp.empty((trees, n_rows), dtype=xp.int16)  # narrow, to stay in the cache
        totals = xp.zeros((trees, rows.n_labels + 1), dtype=xp.int64)
        sizes = xp.zeros((trees, 1), dtype=xp.int64)
        some_rows = spans(xp, n_rows, cpu=n_rows, gpu=_GPU_CHUNK)
        _pack_weights[trees, some_rows](rows, packed_weights, totals, sizes, steps=0.5, lanes=WARP)
        level = roots_with(rows, totals, sizes[:, 0])
        lists = xp.empty((search.n_features, int(level.size.sum())), dtype=xp.int64)
        are_many = trees >= _MANY_TREES
        team = _MANY_TREES_TEAM if are_many else LARGE_TEAM
        _list_present_rows[trees, search.n_features](
            search, columns, packed_weights, level, lists, steps=n_rows, lanes=team
        )
        aside = None
        if xp.gpu_shapes:
            search = search._replace(chunk_length=_MANY_TREES_CHUNK if are_many else _GPU_CHUNK)
            aside = xp.empty_like(lists[1:, :])
        marks = xp.zeros((trees, n_rows), dtype=xp.uint8) if columns.other_ranks is None else None
        return cls(search, columns, PackedSamples(lists, marks, aside)), level

    def best_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        by_entropy = self.search.criterion == ENTROPY or None
        scan = PackedScan(self.search, nodes, features, self.samples.lists, by_entropy)
        return best_packed_splits(scan, self.columns.values)

    def partition(self, nodes: PickedNodes, splits: Splits, *, final: bool) -> Children:
        children, n_moving = make_children(self.search, nodes, splits)
        if not final:
            moves = Moves(nodes.tree, nodes.start, n_moving, splits.left_size, splits.feature)
            divide_nodes(self.samples, moves, nodes.chunks, self.search.n_rows)
        return children


@kernel
def _pack_weights(
    tree: int, span: range, /, rows: TreeRows, packed_weights: Array, totals: Array, sizes: Array
) -> None:
    """One item is a span of one tree's rows, which it also adds to the tree's totals and size."""
    member = rows.member[tree]
    total = 0
    present = 0
    for row in range(span.start + lane(), span.stop, lanes()):
        packed_weight = pack_weight(rows.weights[tree, row], rows.labels[member, row])
        packed_weights[tree, row] = packed_weight
        total += packed_amount(packed_weight)
        present += 1 if has_weight(packed_weight) else 0
    count0, count1, count2 = unpack_totals(total)
    add_for_team(totals, tree, 0, count0)
    add_for_team(totals, tree, 1, count1)
    if rows.n_labels > 2:
        add_for_team(totals, tree, 2, count2)
    add_for_team(totals, tree, rows.n_labels, count0 + count1 + count2)
    add_for_team(sizes, tree, 0, present)


@kernel
def _list_present_rows(
    tree: int,
    feature: int,
    /,
    search: SplitSearch,
    columns: SortedColumns,
    packed_weights: Array,
    roots: Level,
    lists: Array,
) -> None:
    """One item is one list of one tree."""
    data_set = search.data_set[tree]
    filled = roots.start[tree]
    end = filled + roots.size[tree]
    position = lane()
    while filled < end:
        is_inside = lanes() == 1 or position < search.n_rows
        place = position if is_inside else 0
        entry = columns.entries[data_set, feature, place]
        row = row_of(entry)
        packed_weight = int64(packed_weights[tree, row])
        is_present = has_weight(packed_weight) and is_inside
        row_or_rank = (
            int64(row) if columns.other_ranks is None else int64(columns.other_ranks[data_set, feature, place])
        )
        before = filled + team_count_before(is_present)
        if lanes() == 1 or is_present:  # a lone thread saves the branch, since its next row overwrites this one
            lists[feature, before] = pack_entry(rank_of(entry), row_or_rank, packed_weight)
        filled += team_count(is_present)
        position += lanes()
