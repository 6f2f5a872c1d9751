"""Sending sparse rows down trees of numeric splits."""

from typing import Any

from numpy import int64, uint64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.ops.descent.descend import descend
from gpuclf.ops.descent.packed_nodes import PackedNodes, feature_of, first_child_of, missing_side_of
from gpuclf.ops.sparse import SparseRows

_CPU_MARKS = 1 << 12  # a power of two, well above the entries of most rows


def descend_sparse(X: SparseRows, roots: Array, nodes: PackedNodes) -> Array:
    """``[T, q]`` int32: the leaf of each row in the tree at each of ``roots[T]``."""
    xp = namespace(roots)
    if not xp.compiled:
        return descend(X.dense()[None, ...], xp.zeros_like(roots), roots, nodes, multiway=False)
    trees = roots.shape[0]
    leaves = xp.empty((trees, X.n_rows), dtype=xp.int32)
    marks = 1 if xp.gpu_shapes else _CPU_MARKS
    _descend_sparse_rows[spans(xp, trees, cpu=16), X.n_rows](X, roots, nodes, leaves, steps=50, scratch=marks)
    return leaves


@kernel
def _descend_sparse_rows(
    trees: range, row: int, /, X: SparseRows, roots: Array, nodes: PackedNodes, leaves: Array, scratch: Array
) -> None:
    """One item is one row in a span of trees.

    Most splits are on features that the row lacks. So a CPU first notes each entry under the last bits of its feature,
    and searches the row only where that finds another of its entries. What scratch held before does no harm.
    """
    first = X.starts[row]
    count = X.starts[row + 1] - first
    mask = scratch.shape[0] - 1
    scratch[0] = first
    for entry in range(first, first + count if mask > 0 else first):
        scratch[X.columns[entry] & mask] = entry
    for tree in trees:
        node = roots[tree]
        link = nodes.link[node]
        while link != 0:
            feature = feature_of(link)
            entry = scratch[feature & mask]
            value = 0.0
            if uint64(entry - first) < uint64(count):
                if X.columns[entry] != feature:
                    entry = _search(X.columns, first, count, feature)
                value = X.values[entry] if X.columns[entry] == feature else 0.0
            goes_right = int64(value > nodes.threshold[node]) | (int64(value != value) & missing_side_of(link))
            node = first_child_of(link) + goes_right
            link = nodes.link[node]
        leaves[tree, row] = node


@helper
def _search(columns: Array, first: int, length: int, feature: int) -> Any:
    """The one of some entries that may have the feature."""
    entry = first
    count = length
    while count > 1:
        half = count >> 1
        entry += half if columns[entry + half - 1] < feature else 0
        count -= half
    return entry
