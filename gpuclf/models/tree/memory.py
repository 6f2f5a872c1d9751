"""The memory that trees take. The figures follow the peaks of CuPy's pool, and of ``tracemalloc`` on a CPU.

How many nodes a tree will have is not known in advance, so the figures are for full trees on noisy data.
"""

import numpy as np

from gpuclf.core.batch import Batch, MemberSize, Memory
from gpuclf.models.tree.grower.columns import RankedColumns, SortedColumns
from gpuclf.models.tree.grower.layouts.base import Layout, RowSize
from gpuclf.models.tree.settings import TreeSettings

_RANKED_VALUE = 24  # bytes: the value, its entry, and its share of the sort
_SAMPLE = 70  # bytes: its label, its tag and its weight, their spares, and its share of the levels so far
_MOST_LISTS = 20  # features, beyond which a tree usually draws some and keeps no sorted lists
_IN_BAG = 0.65  # the share of the rows that a bootstrap draws


def _nodes_per_row(classes: int) -> float:
    """Regression, which counts as one class, splits until nearly every row has its own leaf."""
    return 1.5 if classes == 1 else 0.5


def _storing_bytes(classes: int) -> float:
    """For each row, while a tree's levels become its nodes. With few features, this is the peak."""
    return _nodes_per_row(classes) * (130 + 16 * classes)


def tree_memory(size: MemberSize) -> Memory:
    """One tree, with its ranked columns. Its samples and their lists are kept only while its block of trees grows."""
    kept = size.rows * (_RANKED_VALUE * size.features + _storing_bytes(size.classes))
    return Memory(kept, working=size.rows * (_SAMPLE + 16 * min(size.features, _MOST_LISTS)))


def forest_memory(size: MemberSize, trees: int) -> Memory:
    """A forest keeps its nodes twice while its blocks are joined."""
    tree = tree_memory(size)
    nodes = trees * size.rows * _IN_BAG * _nodes_per_row(size.classes)
    return Memory(tree.kept + 2 * nodes * (44 + 8 * size.classes), trees * tree.working)


def growing_bytes(batch: Batch, settings: TreeSettings, layouts: tuple[type[Layout], ...], has_missing: bool) -> float:
    """What each tree of a block takes while it is grown and truncated, beside the columns that they share."""
    classes = batch.n_classes
    size = RowSize(batch.n_features, settings.n_drawn, classes, has_missing)
    growing = _SAMPLE + max(layout.bytes_per_row(batch.xp, size) for layout in layouts)
    if any(settings.multiway) or not settings.splitter.scans:
        growing += 16 * settings.n_drawn * classes  # the totals of branches that are counted in array code
    per_row = max(growing, _storing_bytes(classes), 16 * settings.n_truncations)
    total = batch.n_rows * per_row
    if settings.orders_categories:  # its own columns, and the tables that order its categories
        each_value = 32 if layouts[-1].columns_class in (SortedColumns, RankedColumns) else 0  # which copy them all
        per_feature = (24 + each_value) * batch.n_rows + 48 * classes * (max(batch.categories) + 1)
        total += each_value * batch.n_features * batch.n_rows + per_feature * int(np.count_nonzero(batch.categories))
    return total
