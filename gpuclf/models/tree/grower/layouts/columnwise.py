"""The columnwise layouts, whose kernels are in ``grower/columnwise/``."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from gpuclf.backend import Array, Namespace, namespace
from gpuclf.models.tree.grower.children import make_children
from gpuclf.models.tree.grower.columns import PlainColumns
from gpuclf.models.tree.grower.columnwise.reading import Listing, Reader
from gpuclf.models.tree.grower.columnwise.splitting import divide_samples, find_splits
from gpuclf.models.tree.grower.compressed import CompressedColumns
from gpuclf.models.tree.grower.layouts.base import NumberedLayout, RowSize, as_lines, number_samples
from gpuclf.models.tree.grower.records import NO_FEATURE, Children, Level, PickedNodes, Splits, SplitSearch
from gpuclf.models.tree.grower.roots import TreeRows, root_level
from gpuclf.models.tree.grower.scan.orderings import NumberedSamples

# As in `Listing`
_DENSE_LOOKUP_COST = 1
_SPARSE_LOOKUP_COST = 20
_CPU_SORTING_COST = 6
_GPU_SORTING_COST = 32  # a team filters well, and sorts badly
_MANY_DRAWN = 64  # beyond this, the level loop takes fewer nodes at a time


@dataclass
class _Columnwise(NumberedLayout):
    """Samples are numbered by their places, and so move at each level."""

    spare: NumberedSamples  # the arrays that they move into

    cpu_block_bytes = 32 << 20

    @classmethod
    def bytes_per_row(cls, xp: Namespace, size: RowSize) -> int:
        return 16 + 4 * min(size.drawn, _MANY_DRAWN)  # the spare arrays, and a share of the offers

    @property
    def any_list(self) -> Array:
        return namespace(self.spare.tags).arange(self.spare.tags.shape[0])

    @abstractmethod
    def _reader(self, nodes: PickedNodes) -> Reader: ...

    def best_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        return find_splits(self._reader(nodes), features)

    def random_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        return find_splits(self._reader(nodes), features, at_random=True)

    def partition(self, nodes: PickedNodes, splits: Splits, *, final: bool) -> Children:
        divide_samples(self._reader(nodes), splits, self.spare)
        self.samples, self.spare = self.spare, self.samples._replace(amounts=self.samples.weights)
        return make_children(self.search, nodes, splits)[0]


def _present_samples(rows: TreeRows) -> tuple[NumberedSamples, NumberedSamples]:
    """The roots' samples end to end, and spare arrays."""
    xp = namespace(rows.weights)
    samples, present = number_samples(rows)
    weights = samples.weights[present]
    spare = xp.empty_like(weights)
    return NumberedSamples(samples.tags[present], weights, weights), NumberedSamples(xp.empty_like(spare), spare, spare)


@dataclass
class Compressed(_Columnwise):
    """For sparse X, and dense X of which the trees read little."""

    listing: Listing
    is_empty: Array | None  # [d] whether a column is all zeros, if most are, as after hashing words

    columns_class = CompressedColumns

    @classmethod
    def roots(cls, search: SplitSearch, columns: Any, rows: TreeRows) -> tuple[Self, Level]:
        xp = namespace(rows.weights)
        is_present = xp.reshape(rows.weights > 0, (-1,))
        numbers = xp.where(is_present, xp.cumsum(is_present, dtype=xp.int32) - 1, -1)
        lookup_cost = _SPARSE_LOOKUP_COST if columns.ranks is None else _DENSE_LOOKUP_COST
        sorting_cost = _GPU_SORTING_COST if xp.gpu_shapes else _CPU_SORTING_COST
        numbers = xp.reshape(numbers, rows.weights.shape)
        listing = Listing(columns, numbers, columns.entries[None, :], lookup_cost, sorting_cost)
        is_empty = columns.stops - columns.starts == 1
        if columns.by_row is None or 2 * int(xp.count_nonzero(is_empty)) < is_empty.shape[0]:
            is_empty = None
        return cls(search, *_present_samples(rows), listing, is_empty), root_level(rows)

    def best_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        return super().best_splits(nodes, self._without_empty(features))

    def random_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        return super().random_splits(nodes, self._without_empty(features))

    def _without_empty(self, features: Array) -> Array:
        """This small table stays in the cache, while the kernels would fetch several words of each column."""
        if self.is_empty is None:
            return features
        return namespace(features).where(self.is_empty[features], NO_FEATURE, features)

    def _reader(self, nodes: PickedNodes) -> Reader:
        return Reader(
            self.search, nodes, self.samples, as_lines(self.samples), self.listing.columns.marks, None, self.listing
        )


@dataclass
class Plain(_Columnwise):
    """For random thresholds in dense X. It has no `best_splits`."""

    columns: PlainColumns

    columns_class = PlainColumns

    @classmethod
    def roots(cls, search: SplitSearch, columns: Any, rows: TreeRows) -> tuple[Self, Level]:
        return cls(search, *_present_samples(rows), columns), root_level(rows)

    def _reader(self, nodes: PickedNodes) -> Reader:
        return Reader(self.search, nodes, self.samples, as_lines(self.samples), self.columns.marks, self.columns, None)
