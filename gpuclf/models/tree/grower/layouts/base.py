"""What the level loop asks of a layout."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from gpuclf.backend import Array, Namespace, namespace
from gpuclf.models.tree.grower.columns import Columns
from gpuclf.models.tree.grower.records import Children, Level, PickedNodes, Splits, SplitSearch
from gpuclf.models.tree.grower.roots import TreeRows
from gpuclf.models.tree.grower.scan.best_split import best_splits
from gpuclf.models.tree.grower.scan.orderings import NumberedSamples, Scan, SortedLists, Values
from gpuclf.models.tree.grower.words import pair, sample_of
from gpuclf.ops.segments import lay_end_to_end


class RowSize(NamedTuple):
    """What a layout's memory depends on."""

    features: int
    drawn: int  # features, by each node
    labels: int
    has_missing: bool


@dataclass
class Layout(ABC):
    """The samples of a block of growing trees, held in one way. Each node owns a segment of them."""

    search: SplitSearch

    columns_class: ClassVar[type[Columns]]
    # The most memory of a CPU thread's block of trees. Larger blocks are no faster.
    cpu_block_bytes: ClassVar[int]

    @classmethod
    def accepts(cls, search: SplitSearch, columns: Any, rows: TreeRows, total_weight: Array) -> bool:
        """Whether it can hold these trees, whose weights sum to ``total_weight[T]``."""
        return True

    @classmethod
    @abstractmethod
    def bytes_per_row(cls, xp: Namespace, size: RowSize) -> int:
        """What one row of one tree takes in the lists, and while they are scanned."""

    @classmethod
    @abstractmethod
    def roots(cls, search: SplitSearch, columns: Any, rows: TreeRows) -> tuple[Self, Level]:
        """The layout of the trees' rows, given the columns in its `columns_class`; and the first level."""

    @abstractmethod
    def best_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        """Each node's best split between distinct values of ``features[N, S]``, skipping any given as `NO_FEATURE`.

        A feature's threshold is the lowest with the most gain, with missing values on either side. Features are
        then compared by gain or gain ratio, and the first wins a tie.
        """

    def random_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        """As `best_splits`, but a feature's only threshold lies its `random_fraction` of the way across its values.

        A feature with one value offers to part the present from the missing.
        """
        raise NotImplementedError

    @abstractmethod
    def partition(self, nodes: PickedNodes, splits: Splits, *, final: bool) -> Children:
        """Give each node's samples to its children. With ``final`` they will not be read again, and need not move."""


class NodeSamples(NamedTuple):
    """Array code's view of the samples of some nodes, node after node."""

    node: Array  # [E]
    number: Array  # [E]
    start: Array  # [N] where each node's samples begin here
    tree: Array  # [N]


@dataclass
class NumberedLayout(Layout):
    """A layout whose lists hold the numbers of samples."""

    samples: NumberedSamples

    @property
    @abstractmethod
    def any_list(self) -> Array:
        """``[E]``: a word for each sample of each node's segment, with the sample's number in its low half."""

    def samples_in(self, tree: Array, start: Array, size: Array) -> NodeSamples:
        """Of the nodes that have these fields."""
        node, place, new_start = lay_end_to_end(start, size)
        return NodeSamples(node, sample_of(self.any_list[place]), new_start, tree)


def as_lines(samples: NumberedSamples) -> NumberedSamples:
    """In the shape that `prefetch` takes."""
    return NumberedSamples(*(field[None, :] for field in samples))


def number_samples(rows: TreeRows) -> tuple[NumberedSamples, Array]:
    """Samples that keep the numbers ``tree · n + row``, and the numbers of those that are present."""
    xp = namespace(rows.weights)
    labels = xp.take(rows.labels, rows.member, axis=0)
    tags = xp.reshape(pair(labels, xp.arange(rows.weights.shape[1], dtype=xp.int64)), (-1,))
    weights = xp.reshape(rows.weights, (-1,))
    return NumberedSamples(tags, weights, amounts=weights), xp.nonzero(weights > 0)[0]


@dataclass
class GeneralLayout(NumberedLayout):
    """A layout for the general scan."""

    @property
    @abstractmethod
    def values(self) -> Values:
        """Those of its columns."""

    @abstractmethod
    def scan(self, nodes: PickedNodes, features: Array) -> Scan:
        """The nodes' samples in the order of each of their ``features[N, S]``."""

    def best_splits(self, nodes: PickedNodes, features: Array) -> Splits:
        return best_splits(self.scan(nodes, features), self.values)

    def _scan_of(self, nodes: PickedNodes, features: Array, lists: SortedLists, has_missing: bool) -> Scan:
        return Scan(self.search, nodes, features, has_missing, lists, self.samples, as_lines(self.samples))


def chunk_total_bytes(xp: Namespace, size: RowSize) -> int:
    """For each row, of the general scan's totals of chunks. Only a GPU's chunks are short enough to count."""
    return 4 * size.drawn * (1 + size.has_missing) * (size.labels + 1) if xp.gpu_shapes else 0
