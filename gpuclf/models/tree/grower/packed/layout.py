"""The packed layout: presorted lists of packed entries, for trees of up to three classes and no missing values."""

from dataclasses import dataclass
from typing import Self

from numpy import int64

from gpuclf.backend import Array, Namespace, kernel, namespace, spans
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_cumulative_sum, team_last
from gpuclf.models.tree.grower.children import make_children
from gpuclf.models.tree.grower.columns import SortedColumns
from gpuclf.models.tree.grower.criteria import GAIN_RATIO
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
)
from gpuclf.models.tree.grower.packed.partition import LARGE_TEAM, Moves, PackedSamples, divide_nodes
from gpuclf.models.tree.grower.packed.scan import best_packed_splits
from gpuclf.models.tree.grower.packed.walks import PackedScan
from gpuclf.models.tree.grower.records import Children, Level, PickedNodes, Splits, SplitSearch
from gpuclf.models.tree.grower.roots import TreeRows, root_level
from gpuclf.models.tree.grower.words import rank_of, row_of

_GPU_CHUNK = 32 * WARP  # since a chunk has a whole warp here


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
        level = root_level(rows)
        packed_weights = xp.empty((trees, n_rows), dtype=xp.int16)  # narrow, to stay in the cache
        _pack_weights[trees, spans(xp, n_rows, cpu=n_rows)](rows, packed_weights, steps=0.25)
        lists = xp.empty((search.n_features, int(level.size.sum())), dtype=xp.int64)
        _list_present_rows[trees, search.n_features](
            search, columns, packed_weights, level, lists, steps=n_rows, lanes=LARGE_TEAM
        )
        aside = None
        if xp.gpu_shapes:
            search = search._replace(chunk_length=_GPU_CHUNK)
            aside = xp.empty_like(lists[1:, :])
        return cls(search, columns, PackedSamples(lists, xp.zeros((trees, n_rows), dtype=xp.uint8), aside)), level

    def best_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        return best_packed_splits(PackedScan(self.search, nodes, features, self.samples.lists), self.columns)

    def partition(self, nodes: PickedNodes, splits: Splits, *, final: bool) -> Children:
        children, n_moving = make_children(self.search, nodes, splits)
        if not final:
            moves = Moves(nodes.tree, nodes.start, n_moving, splits.left_size, splits.feature)
            divide_nodes(self.samples, moves, nodes.chunks)
        return children


@kernel
def _pack_weights(tree: int, span: range, /, rows: TreeRows, packed_weights: Array) -> None:
    """One item is a span of one tree's rows."""
    for row in span:
        packed_weights[tree, row] = pack_weight(rows.weights[tree, row], rows.labels[tree, row])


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
        entry = columns.entries[data_set, feature, position if is_inside else 0]
        row = row_of(entry)
        packed_weight = int64(packed_weights[tree, row])
        is_present = int64(has_weight(packed_weight) & is_inside)
        after = filled + team_cumulative_sum(is_present)
        if lanes() == 1 or is_present == 1:  # a lone thread saves the branch, since its next row overwrites this one
            lists[feature, after - is_present] = pack_entry(rank_of(entry), row, packed_weight)
        filled = team_last(after)
        position += lanes()
