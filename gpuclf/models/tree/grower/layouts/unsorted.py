"""The unsorted layout: one list of samples, which each level sorts by the features that its nodes drew.

It is array code, and serves multiway splits, splitters that count in array code, and array libraries without kernels.
"""

from dataclasses import dataclass
from typing import Self

from gpuclf.backend import Array, Namespace, namespace
from gpuclf.models.tree.grower.columns import PlainColumns, RankedColumns
from gpuclf.models.tree.grower.columnwise.reading import Reader
from gpuclf.models.tree.grower.columnwise.splitting import find_splits
from gpuclf.models.tree.grower.layouts.base import (
    GeneralLayout,
    NodeSamples,
    RowSize,
    as_lines,
    chunk_total_bytes,
    number_samples,
)
from gpuclf.models.tree.grower.layouts.branches import branch_of
from gpuclf.models.tree.grower.records import (
    NO_FEATURE,
    Branches,
    Children,
    Level,
    PickedNodes,
    Splits,
    SplitSearch,
    is_mixed,
)
from gpuclf.models.tree.grower.roots import TreeRows, root_level
from gpuclf.models.tree.grower.scan.at_fractions import splits_at
from gpuclf.models.tree.grower.scan.orderings import NumberedSamples, Scan, SortedLists, Values
from gpuclf.models.tree.grower.thresholds import random_fractions
from gpuclf.models.tree.grower.words import MISSING_RANK, high_half, label_of, low_half, pair, row_of
from gpuclf.ops.random import bits
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.segments import gather


@dataclass
class Unsorted(GeneralLayout):
    columns: RankedColumns
    numbers: Array  # [E] each sample's ``tree · n + row``, which ascend within each node

    columns_class = RankedColumns
    cpu_block_bytes = 32 << 20  # sorting makes even a small block's levels long

    @classmethod
    def bytes_per_row(cls, xp: Namespace, size: RowSize) -> int:
        return 96 * size.drawn + chunk_total_bytes(xp, size)  # the temporaries of array code

    @classmethod
    def roots(cls, search: SplitSearch, columns: RankedColumns, rows: TreeRows) -> tuple[Self, Level]:
        samples, numbers = number_samples(rows)
        return cls(search, samples, columns, numbers), root_level(rows)

    @property
    def values(self) -> Values:
        return Values(by_row=self.columns.X)

    @property
    def any_list(self) -> Array:
        return self.numbers

    def scan(self, nodes: PickedNodes, features: Array) -> Scan:
        return self._scan_of(nodes, features, self._sort_by_keys(nodes, features), self.columns.has_missing)

    def random_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        if not namespace(features).compiled:
            return splits_at(self.scan(nodes, features), self.values, random_fractions(nodes.key, features))
        samples = NumberedSamples(*(field[self.numbers] for field in self.samples))
        columns = PlainColumns.view_of(self.columns)
        reader = Reader(self.search, nodes, samples, as_lines(samples), columns.marks, columns, listing=None)
        return find_splits(reader, features, at_random=True)

    def _sort_by_keys(self, nodes: PickedNodes, features: Array) -> SortedLists:
        """Sorting values is much faster than sorting indices, so one key holds all that is sorted by.

        It is ``base + rank * the node's size + the sample's place in the node``, where each node of each list has a
        base that keeps its keys apart from the others'. One sort then serves all, and a GPU's is a radix sort.
        """
        xp = namespace(features)
        held = self.samples_in(nodes.tree, nodes.start, nodes.size)
        count = held.node.shape[0]
        ranks = self._read_ranks(xp.maximum(features, 0).T, held)
        highest = self.search.n_rows  # stands for `MISSING_RANK` in the keys, which it would overflow
        if self.columns.has_missing:
            ranks = xp.minimum(ranks, highest)
        slots = xp.arange(features.shape[1], dtype=xp.int64)
        first = held.start[held.node]
        size = nodes.size[held.node]
        base = (slots[:, None] * count + first) * (highest + 1)
        keys = ranks * size
        keys += base
        keys += xp.arange(count, dtype=xp.int64) - first
        keys = xp.reshape(xp.sort(xp.reshape(keys, (-1,)), stable=False), keys.shape)
        keys -= base
        ranks = keys // size
        keys -= ranks * size
        keys += first
        if self.columns.has_missing:
            ranks = xp.where(ranks == highest, MISSING_RANK, ranks)
        return SortedLists(pair(ranks, held.number[keys]), held.start, which=slots[None, :])

    def partition(self, nodes: PickedNodes, splits: Splits, *, final: bool) -> Children:
        """Read each sample's value, and sort the samples by child."""
        xp = namespace(nodes.size)
        is_split = splits.feature != NO_FEATURE
        held = self.samples_in(nodes.tree, nodes.start, xp.where(is_split, nodes.size, 0))
        values = self.read_values(splits.feature, held)
        goes_right = (values > splits.threshold[held.node]) | (xp.isnan(values) & ~splits.missing_left[held.node])
        side = xp.astype(goes_right, xp.int64)
        parent, branch = Branches.two_way(xp, nodes.n_nodes)
        if self.search.has_multiway:
            # A two-way split has both children, even an empty one. A multiway split has those that get samples.
            multiway = self.search.multiway[splits.feature] & is_split
            by_category = multiway[held.node]
            category = branch_of(self, held, xp.where(by_category, values, 0.0))
            wanted = pair(held.node, xp.where(by_category, category, side))
            two_way = pair(parent, branch)[xp.nonzero(~multiway[parent])[0]]
            edges = xp.sort(xp.unique_values(xp.concat([wanted, two_way])))
            parent = high_half(edges)
            branches = Branches(parent, low_half(edges))
            child = xp.searchsorted(edges, wanted)
            # A child is keyed by its place among its siblings, since codes also count categories that the tree lacks.
            sibling = xp.arange(parent.shape[0], dtype=xp.int64) - xp.searchsorted(parent, parent)
        else:
            branches = None
            child = 2 * held.node + side
            sibling = branch
        size = scatter_sum(child, None, parent.shape[0])
        start = xp.cumulative_sum(size) - size
        totals = self.total_by_group(held, child, parent.shape[0], nodes.totals.shape[1] - 1)
        level = Level(nodes.tree[parent], bits(nodes.key[parent], sibling), start, size, totals, is_mixed(totals))
        if not final:
            self.numbers = low_half(xp.sort(pair(child, held.number), stable=False))
        return Children(level, branches)

    def read_values(self, feature: Array, held: NodeSamples) -> Array:
        """``[..., E]``: each held sample's value of its node's ``feature[..., N]``."""
        xp = namespace(feature)
        _, rows, features = self.columns.X.shape
        in_first_row = xp.take(self.search.data_set[held.tree] * (rows * features) + feature, held.node, axis=-1)
        return gather(self.columns.X, in_first_row + row_of(self.samples.tags[held.number]) * features)

    def _read_ranks(self, feature: Array, held: NodeSamples) -> Array:
        """As `read_values`, for the ranks."""
        xp = namespace(feature)
        _, features, rows = self.columns.ranks.shape
        in_first_row = xp.take((self.search.data_set[held.tree] * features + feature) * rows, held.node, axis=-1)
        return gather(self.columns.ranks, in_first_row + row_of(self.samples.tags[held.number]))

    def total_by_group(self, held: NodeSamples, group: Array, groups: int, labels: int) -> Array:
        """``[groups, K + 1]``: the totals of the groups, given each held sample's ``group[..., E]``."""
        xp = namespace(group)
        cell = group * labels + label_of(self.samples.tags[held.number])
        amounts = scatter_sum(cell, self.samples.amounts[held.number], groups * labels)
        weights = scatter_sum(group, self.samples.weights[held.number], groups)
        return xp.concat([xp.reshape(amounts, (groups, labels)), weights[:, None]], axis=1)
