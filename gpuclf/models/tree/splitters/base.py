"""What the grower asks of a splitter."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from gpuclf.backend import Array
from gpuclf.models.tree.grower.columns import Columns
from gpuclf.models.tree.grower.layouts.base import Layout
from gpuclf.models.tree.grower.records import Children, PickedNodes, Splits, SplitSearch
from gpuclf.models.tree.nodes import Nodes


class Splitter(ABC):
    """Proposes a two-way split for each node of a level.

    The grower draws the features, weighs multiway splits against the proposal, and applies the stopping rules.
    An instance stands for some nodes. One that keeps something about each overrides the ``for_`` methods.
    """

    # What it asks of a layout. With neither, it counts in array code and always gets `Unsorted`.
    scans: ClassVar[bool] = False  # whether the layout's kernels score its splits, as in `random_splits`
    takes_best_splits: ClassVar[bool] = False  # whether it needs only `best_splits`, so that any `Layout` will do

    @abstractmethod
    def propose(self, layout: Layout, nodes: PickedNodes, features: Array) -> Splits:
        """Each node's split on one of its ``features[N, S]``, passing over any given as `NO_FEATURE`."""

    @classmethod
    def for_roots(cls, search: SplitSearch, columns: Columns, weights: Array) -> Self:
        """The splitter of the roots of trees with ``weights[T, n]``."""
        return cls()

    def for_nodes(self, index: Array) -> Self:
        """The splitter of some of its nodes."""
        return self

    def for_children(self, search: SplitSearch, splits: Splits, children: Children) -> Self:
        """The splitter of the next level, once all its nodes are split."""
        return self

    def finish(self, nodes: Nodes) -> Nodes:
        """The grown trees, with any last change that its splits call for."""
        return nodes
