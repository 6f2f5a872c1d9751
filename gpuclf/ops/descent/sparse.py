"""Sending sparse rows down trees of numeric splits."""

from typing import Any

from numpy import int64, uint64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.ops.descent.descend import descend
from gpuclf.ops.descent.packed_nodes import PackedNodes, feature_of, first_child_of, missing_side_of
from gpuclf.ops.sparse import SparseRows

_CPU_TREES = 16  # that take each step together, so that their cache misses overlap
_CPU_NOTES = 1 << 12  # a power of two, well above the entries of most rows


def descend_sparse(X: SparseRows, roots: Array, nodes: PackedNodes) -> Array:
    """``[T, q]`` int32: the leaf of each row in the tree at each of ``roots[T]``."""
    xp = namespace(roots)
    if not xp.compiled:
        return descend(X.dense()[None, ...], xp.zeros_like(roots), roots, nodes, multiway=False)
    trees = roots.shape[0]
    leaves = xp.empty((trees, X.n_rows), dtype=xp.int32)
    together = spans(xp, trees, cpu=_CPU_TREES)
    notes = 1 if xp.gpu_shapes else _CPU_NOTES
    _descend_sparse_rows[together, X.n_rows](
        X, roots, nodes, notes, leaves, steps=50, scratch=notes + 2 * together.length
    )
    return leaves


@kernel
def _descend_sparse_rows(
    trees: range,
    row: int,
    /,
    X: SparseRows,
    roots: Array,
    nodes: PackedNodes,
    notes: int,
    leaves: Array,
    scratch: Array,
) -> None:
    """One item is one row in a span of trees.

    Most splits are on features that the row lacks. So a CPU first notes each entry in scratch, under the last bits of
    its feature. What scratch held before does no harm. After the notes come the trees and nodes still on their way.
    """
    scratch[0] = X.starts[row]
    for entry in range(X.starts[row], X.starts[row + 1 if notes > 1 else row]):
        scratch[X.columns[entry] & (notes - 1)] = entry
    end = notes
    for tree in trees:
        scratch[end] = tree
        scratch[end + 1] = roots[tree]
        end += 2
    while end > notes:
        kept = notes
        for place in range(notes, end, 2):
            tree = scratch[place]
            node = scratch[place + 1]
            link = nodes.link[node]
            if link == 0:
                leaves[tree, row] = node
                continue
            value = _value_of(X, row, feature_of(link), scratch[feature_of(link) & (notes - 1)])
            goes_right = int64(value > nodes.threshold[node]) | (int64(value != value) & missing_side_of(link))
            scratch[kept] = tree
            scratch[kept + 1] = first_child_of(link) + goes_right
            kept += 2
        end = kept


@helper
def _value_of(X: SparseRows, row: int, feature: int, noted: int) -> Any:
    """The row is searched only if the ``noted`` entry is another of its own."""
    first = X.starts[row]
    count = X.starts[row + 1] - first
    if uint64(noted - first) >= uint64(count):
        return 0.0
    entry = noted if X.columns[noted] == feature else _search(X.columns, first, count, feature)
    return X.values[entry] if X.columns[entry] == feature else 0.0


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
