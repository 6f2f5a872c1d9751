"""The first level."""

from typing import NamedTuple

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.backend.kernels.primitives import atomic_add
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_sum
from gpuclf.models.tree.grower.records import Level, is_mixed
from gpuclf.ops.scatter import scatter_sum

_ROWS_OF_A_LANE = 256


class TreeRows(NamedTuple):
    """What the roots of T trees are given. A row of weight zero is in no node."""

    labels: Array  # [G, n] class codes; 0 in regression
    member: Array  # [T] each tree's line of the labels
    weights: Array  # [T, n] integers, which growing may overwrite
    keys: Array  # [T] of the roots' random streams
    n_labels: int


def root_level(rows: TreeRows, start: Array | None = None) -> Level:
    """Roots whose segments begin at ``start[T]``, or else lie end to end."""
    totals, size = _count_rows(rows)
    return roots_with(rows, totals, size, start)


def roots_with(rows: TreeRows, totals: Array, size: Array, start: Array | None = None) -> Level:
    """`root_level`, for rows that are counted already."""
    xp = namespace(size)
    if start is None:
        start = xp.cumulative_sum(size) - size
    return Level(xp.arange(size.shape[0], dtype=xp.int64), rows.keys, start, size, totals, is_mixed(totals))


def _count_rows(rows: TreeRows) -> tuple[Array, Array]:
    """Each tree's totals, ``[T, K + 1]``, and its number of present rows, ``[T]``."""
    xp = namespace(rows.weights)
    trees, n_rows = rows.weights.shape
    if not xp.compiled:
        cell = xp.take(rows.labels, rows.member, axis=0) + xp.arange(trees, dtype=xp.int64)[:, None] * rows.n_labels
        amounts = xp.reshape(scatter_sum(cell, rows.weights, trees * rows.n_labels), (trees, -1))
        totals = xp.concat([amounts, xp.sum(amounts, axis=1, keepdims=True)], axis=1)
        return totals, xp.count_nonzero(rows.weights, axis=1)
    totals = xp.zeros((trees, rows.n_labels + 1), dtype=xp.int64)
    sizes = xp.zeros((trees, 1), dtype=xp.int64)
    some_rows = spans(xp, n_rows, cpu=n_rows, gpu=WARP * _ROWS_OF_A_LANE)
    _add_rows[trees, some_rows](rows, totals, sizes, scratch=(WARP, rows.n_labels), lanes=WARP)
    return totals, sizes[:, 0]


@kernel
def _add_rows(tree: int, span: range, /, rows: TreeRows, totals: Array, sizes: Array, scratch: Array) -> None:
    """One item adds a span of one tree's rows to its totals and its size. Each lane has its own line of scratch."""
    for label in range(rows.n_labels):
        scratch[lane(), label] = 0
    member = rows.member[tree]
    present = 0
    weight = 0
    for row in range(span.start + lane(), span.stop, lanes()):
        own = rows.weights[tree, row]
        scratch[lane(), rows.labels[member, row]] += own
        weight += own
        present += 1 if own > 0 else 0
    for label in range(rows.n_labels):
        add_for_team(totals, tree, label, scratch[lane(), label])
    add_for_team(totals, tree, rows.n_labels, weight)
    add_for_team(sizes, tree, 0, present)


@helper
def add_for_team(table: Array, line: int, place: int, own: int) -> None:
    total = team_sum(own)
    if lane() == 0:
        atomic_add(table, line, place, total)
