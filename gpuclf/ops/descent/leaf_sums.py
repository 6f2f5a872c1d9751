"""Adding up the values of the leaves that rows reach: a forest's mean, and boosting's score."""

from typing import Any, NamedTuple

from numpy import int64

from gpuclf.backend import Array, Spans, helper, kernel, namespace
from gpuclf.ops.segments import gather

_SPAN = 1 << 14  # rows, for which a CPU reads one tree's values while they are in the cache


class Truncations(NamedTuple):
    """How each of P candidates truncates the trees."""

    ends: Array  # [N, C] where a row that reaches a node ends instead, in each of C truncations
    choice: Array  # [P] each candidate's truncation


class LeafSums(NamedTuple):
    """``[G, P]`` sums, each over the first trees of one series, such as a forest."""

    n_trees: Array  # [G, P]
    series: Array | None = None  # [G] which series each line of sums reads. By default, that of its own number
    start: Array | None = None  # [G] float64, to which the values are added. By default, 0
    truncations: Truncations | None = None
    are_means: bool = False  # whether each sum is then divided by its number of trees


def sum_leaf_values(leaves: Array, values: Array, sums: LeafSums) -> Array:
    """``[G, P, K, q]``, from each row's node in ``leaves[series, trees, q]`` and the nodes' ``values[N, K]``.

    The trees are added in order, so every device gets the same bits.
    """
    xp = namespace(leaves)
    _, trees, rows = leaves.shape
    shape = (*sums.n_trees.shape, values.shape[1], rows)
    if not xp.compiled:
        return _portable_sums(leaves, values, sums, shape)
    out = xp.empty(shape, dtype=xp.float64)
    if xp.gpu_shapes:
        _sum_leaves_of_row[*sums.n_trees.shape, rows](leaves, values, sums, out, steps=2 * trees)
    else:
        _sum_leaf_values[*sums.n_trees.shape, Spans(rows, _SPAN)](leaves, values, sums, out, steps=2 * trees)
    return out


def _portable_sums(leaves: Array, values: Array, sums: LeafSums, shape: tuple[int, ...]) -> Array:
    xp = namespace(leaves)
    width = values.shape[1]
    if sums.series is not None:
        leaves = xp.take(leaves, sums.series, axis=0)
    total = xp.zeros(shape, dtype=xp.float64)
    if sums.start is not None:
        total = xp.broadcast_to(sums.start[:, None, None, None], shape)
    for tree in range(leaves.shape[1]):
        node = xp.astype(leaves[:, tree : tree + 1, :], xp.int64)
        if sums.truncations is not None:
            ends, choice = sums.truncations
            node = xp.astype(gather(ends, node * ends.shape[1] + choice[:, None]), xp.int64)
        found = gather(values, node[:, :, None, :] * width + xp.arange(width, dtype=xp.int64)[:, None])
        total = xp.where((tree < sums.n_trees)[..., None, None], total + found, total)
    return total / xp.astype(sums.n_trees, xp.float64)[..., None, None] if sums.are_means else total


@helper
def _one_sum(sums: LeafSums, line: int, candidate: int) -> Any:
    """Its series, start, number of trees and truncation, with the defaults for those that are absent."""
    series = line if sums.series is None else sums.series[line]
    start = 0.0 if sums.start is None else sums.start[line]
    truncation = 0 if sums.truncations is None else sums.truncations.choice[candidate]
    return series, start, sums.n_trees[line, candidate], truncation


@helper
def _end_of(sums: LeafSums, leaf: Any, truncation: int) -> Any:
    return int64(leaf if sums.truncations is None else sums.truncations.ends[leaf, truncation])


@kernel
def _sum_leaves_of_row(
    line: int, candidate: int, row: int, /, leaves: Array, values: Array, sums: LeafSums, out: Array
) -> None:
    """One item is one row in one sum. It keeps three labels' totals at a time, so that no read waits for a write."""
    series, start, n_trees, truncation = _one_sum(sums, line, candidate)
    divisor = n_trees if sums.are_means else 1
    labels = values.shape[1]
    for label in range(0, labels, 3):
        first = start
        second = start
        third = start
        for tree in range(n_trees):
            node = _end_of(sums, leaves[series, tree, row], truncation)
            first += values[node, label]
            second += values[node, label + 1] if label + 1 < labels else 0.0
            third += values[node, label + 2] if label + 2 < labels else 0.0
        out[line, candidate, label, row] = first / divisor
        if label + 1 < labels:
            out[line, candidate, label + 1, row] = second / divisor
        if label + 2 < labels:
            out[line, candidate, label + 2, row] = third / divisor


@kernel
def _sum_leaf_values(
    line: int, candidate: int, rows: range, /, leaves: Array, values: Array, sums: LeafSums, out: Array
) -> None:
    """One item is a span of rows in one sum."""
    series, start, n_trees, truncation = _one_sum(sums, line, candidate)
    for label in range(values.shape[1]):
        for row in rows:
            out[line, candidate, label, row] = start
    for tree in range(n_trees):
        for row in rows:
            _add_value(values, _end_of(sums, leaves[series, tree, row], truncation), out, line, candidate, row)
    if sums.are_means:
        for label in range(values.shape[1]):
            for row in rows:
                out[line, candidate, label, row] /= n_trees


@helper
def _add_value(values: Array, node: Any, out: Array, line: int, candidate: int, row: int) -> None:
    if values.shape[1] <= 3:  # written out, since a loop this short is mostly overhead
        out[line, candidate, 0, row] += values[node, 0]
        if values.shape[1] > 1:
            out[line, candidate, 1, row] += values[node, 1]
        if values.shape[1] > 2:
            out[line, candidate, 2, row] += values[node, 2]
    else:
        for label in range(values.shape[1]):
            out[line, candidate, label, row] += values[node, label]
