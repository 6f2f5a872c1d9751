"""Comparing every query with every row, a tile at a time, for data with many features.

A screen gives each pair of a tile a lower bound on its total. A pair is skipped only if that bound proves it beyond
the query's k-th neighbour so far, and all others are measured. A team scans the bounds of one query.
"""

import math
from typing import Any, NamedTuple

from numpy import float32, float64, int32

from gpuclf.backend import Array, block_size, helper, kernel, namespace
from gpuclf.backend.kernels.launch import MOST_LANE_STEPS
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_max, team_min, team_sync
from gpuclf.models.neighbors.search.distances import (
    FAR,
    ROOT_SLACK,
    Metric,
    Neighbors,
    Space,
    pair_total,
    precedes,
    to_distances,
)
from gpuclf.models.neighbors.search.screens import Bounds, ProductScreen, ScreenedRows
from gpuclf.ops.sparse import SparseRows, sum_of_gaps

_INFINITY = math.inf
_BUNDLE = 64  # rows whose bounds a CPU tests together
_LANE_BUNDLE = 8  # and that each lane of a GPU does
_GROUPS_AT_ONCE = 64  # groups come in multiples of this, which fill a CPU's vector loops
_MOST_GROUPS = 512  # ranking more would cost more than it saves
_GPU_LANES = 1 << 17  # lanes that fill a GPU
_LARGE_TEAM = 256  # for too few queries to fill a GPU even so
_SCREENED_STEPS = 0.2  # the work of testing one bound, in the launcher's simple steps
_FEATURE_STEPS = 0.25  # and of measuring one feature


class DensePairs(NamedTuple):
    queries: Array  # [D, M|1, q, d] float64, flat
    points: Array  # [D, n, d] float64, flat
    features: int


class SparsePairs(NamedTuple):
    queries: SparseRows
    points: SparseRows


class Scan(NamedTuple):
    """What is the same for every tile. If it has neither kind of pairs, the bounds are the totals themselves."""

    dense: DensePairs | None
    sparse: SparsePairs | None
    present: Array  # [D · M|1, n] bool, in visiting order
    stride: int  # of that order
    squared: bool
    members: int
    askers: int  # of each data set: M, or 1 if its members share their queries
    owners: int  # and likewise their rows


class Heaps(NamedTuple):
    """For each query of each member, its k nearest rows so far, as a binary heap with the last of them at the top."""

    totals: Array  # [D · M · q, k] float64
    rows: Array  # [D · M · q, k] int64


@helper
def _precedes_slot(heaps: Heaps, heap: int, slot: int, total: float, row: int, squared: bool) -> bool:
    return precedes(total, row, heaps.totals[heap, slot], heaps.rows[heap, slot], squared)


@helper
def _replace_top(heaps: Heaps, heap: int, size: int, total: float, row: int, squared: bool) -> None:
    """Put a neighbour in place of the last of those in the first ``size`` slots."""
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        other = min(child + 1, size - 1)
        if _precedes_slot(heaps, heap, other, heaps.totals[heap, child], heaps.rows[heap, child], squared):
            child = other
        if not _precedes_slot(heaps, heap, child, total, row, squared):
            break
        heaps.totals[heap, slot] = heaps.totals[heap, child]
        heaps.rows[heap, slot] = heaps.rows[heap, child]
        slot = child
    heaps.totals[heap, slot] = total
    heaps.rows[heap, slot] = row


@kernel
def _sort_heaps(heap: int, /, heaps: Heaps, squared: bool) -> None:
    """Heapsort, which leaves the nearest first."""
    size = heaps.totals.shape[1] - 1
    while size > 0:
        total = heaps.totals[heap, size]
        row = heaps.rows[heap, size]
        heaps.totals[heap, size] = heaps.totals[heap, 0]
        heaps.rows[heap, size] = heaps.rows[heap, 0]
        _replace_top(heaps, heap, size, total, row, squared)
        size -= 1


@helper
def _low_bound(scan: Scan, bounds: Bounds, line: int, owner: int, minima: Array, heap: int, k: int) -> float:
    """A bound that a little over k present rows are within: the (k + 1)-th lowest minimum of groups of rows."""
    groups = minima.shape[1]
    for group in range(lane(), groups, lanes()):
        minima[heap, group] = _INFINITY
    for first in range(0, bounds.table.shape[1], groups):
        for group in range(lane(), min(groups, bounds.table.shape[1] - first), lanes()):
            bound = bounds.table[line, first + group]
            lowest = minima[heap, group]
            is_lower = scan.present[owner, bounds.first_place + first + group] & (bound < lowest)
            minima[heap, group] = bound if is_lower else lowest
    team_sync()
    kth = _INFINITY
    for group in range(lane(), groups, lanes()):
        lowest = minima[heap, group]
        if lowest < kth:
            rank = 0
            for other in range(groups):
                rank += minima[heap, other] <= lowest
            if rank > k:
                kth = float64(lowest)
    return team_min(kth)


@helper
def _next_bundle(table: Array, line: int, start: int, size: int, high: Any) -> int:
    """Pass over whole bundles whose bounds are all above ``high``. Most of a search is spent here."""
    while start + size <= table.shape[1]:
        within = False
        for turn in range(size // lanes()):
            within |= table[line, start + lane() + turn * lanes()] <= high
        if team_max(int32(within)) > 0:
            break
        start += size
    return start


@helper
def _next_place(scan: Scan, bounds: Bounds, line: int, owner: int, start: int, low: float, high: float) -> int:
    """Pass over the places from ``start`` on that have an absent row, or a bound outside ``(low, high]``."""
    above = float32(low) if scan.dense is not None else low  # no float32 lies between a number and its rounding
    within = float32(high) if scan.dense is not None else high
    end = bounds.table.shape[1]
    size = max(_BUNDLE, _LANE_BUNDLE * lanes())
    found = end
    if start < end and bounds.table[line, start] > above and bounds.table[line, start] <= within:
        found = start  # where many rows tie, this spares a bundle's test for each
    while start < end and found == end:
        start = _next_bundle(bounds.table, line, start, size, within)
        for place in range(start + lane(), min(start + size, end), lanes()):
            bound = bounds.table[line, place]
            wanted = (bound > above) & (bound <= within) & scan.present[owner, bounds.first_place + place]
            found = min(found, place if wanted else end)
        found = team_min(found)
        start += size
    return found


@helper
def _total(scan: Scan, data_set: int, line: int, row: int, bound: float) -> float:
    if scan.dense is not None:
        features = scan.dense.features
        point = (data_set * scan.present.shape[1] + row) * features
        return pair_total(scan.dense.queries, line * features, scan.dense.points, point, features, True)
    elif scan.sparse is not None:
        return sum_of_gaps(scan.sparse.queries, line, scan.sparse.points, row, scan.squared)
    else:
        return bound


@helper
def _offer(heaps: Heaps, heap: int, wanted: bool, total: float, row: int, squared: bool) -> None:
    """The lanes that have a neighbour take turns to put it in the heap."""
    turn = team_min(lane() if wanted else lanes())
    while turn < lanes():
        team_sync()
        if lane() == turn and _precedes_slot(heaps, heap, 0, total, row, squared):
            _replace_top(heaps, heap, heaps.totals.shape[1], total, row, squared)
        team_sync()
        turn = team_min(lane() if wanted and lane() > turn else lanes())


@kernel
def _scan_tile(
    data_set: int, member: int, query: int, /, scan: Scan, bounds: Bounds, heaps: Heaps, minima: Array
) -> None:
    """One query of one member meets the rows of a tile.

    While its heap is not full, it takes the lowest bounds first, and the others in a second pass. That spares
    measuring rows that later ones would push out.
    """
    q = bounds.table.shape[0] // (bounds.scale.shape[0] * scan.askers)
    heap = (data_set * scan.members + member) * q + query
    line = (data_set * scan.askers + min(member, scan.askers - 1)) * q + query
    owner = data_set * scan.owners + min(member, scan.owners - 1)
    end = bounds.table.shape[1]
    unit = bounds.scale[data_set] * bounds.scale[data_set] * ROOT_SLACK
    low = -_INFINITY
    high = _INFINITY  # a pass takes the bounds in (low, high]
    if heaps.totals[heap, 0] == FAR and minima.shape[1] > 0:
        high = _low_bound(scan, bounds, line, owner, minima, heap, heaps.totals.shape[1])
    start = 0
    while low < _INFINITY:
        limit = min(heaps.totals[heap, 0] * unit - bounds.offsets[line], high)  # a higher bound proves a row too far
        start = _next_place(scan, bounds, line, owner, start, low, limit) if limit > low else end
        place = start + lane()
        bound = float64(bounds.table[line, place]) if place < end else -_INFINITY
        wanted = bound > low and bound <= limit and scan.present[owner, bounds.first_place + place]
        row = (bounds.first_place + place) * scan.stride % scan.present.shape[1]
        _offer(heaps, heap, wanted, _total(scan, data_set, line, row, bound) if wanted else FAR, row, scan.squared)
        start += lanes()
        if start >= end:  # the next pass, if there is one
            start = 0
            low = high
            high = _INFINITY


def search_tiles(space: Space, rows: ScreenedRows, queries: Array | SparseRows, q: int, k: int) -> Neighbors:
    """The neighbours of queries ``[D, M|1, q, d]``, whose leading axes are merged if the rows are sparse."""
    xp = namespace(space.present)
    sets, owners, n = space.present.shape
    dense = sparse = None
    if isinstance(queries, SparseRows):
        sparse = SparsePairs(queries, space.points)
        askers = queries.n_rows // q
        measured = space.points.values.shape[0] / n + queries.values.shape[0] / queries.n_rows
    else:
        if space.ranges is not None and queries.shape[1] < owners:
            queries = xp.repeat(queries, owners, axis=1)
        if isinstance(rows.screen, ProductScreen):
            dense = DensePairs(xp.reshape(queries, (-1,)), xp.reshape(space.points, (-1,)), queries.shape[3])
        askers = queries.shape[1]
        measured = 0 if dense is None else queries.shape[3]
    members = max(askers, owners)
    items = sets * members * q
    squared = space.metric is Metric.EUCLIDEAN
    scan = Scan(dense, sparse, xp.reshape(rows.present, (-1, n)), rows.stride, squared, members, askers, owners)
    heaps = Heaps(xp.full((items, k), FAR), xp.full((items, k), n))

    # A GPU's launch must be short even if the bounds rule nothing out.
    steps = 1 + measured * _FEATURE_STEPS if xp.gpu_shapes else _SCREENED_STEPS
    team = _LARGE_TEAM if items * _LARGE_TEAM <= _GPU_LANES else WARP
    pair_bytes = 8 if dense is not None else 16
    most_rows = min(block_size(xp, pair_bytes * sets * askers * q), MOST_LANE_STEPS * team // math.ceil(steps))
    length = max(most_rows // _BUNDLE, 1) * _BUNDLE if sparse is None else n
    tiles = [slice(start, min(start + length, n)) for start in range(0, n, length)]
    groups = _GROUPS_AT_ONCE * math.ceil(2 * k / _GROUPS_AT_ONCE)
    bound_type = xp.float64 if dense is None else xp.float32
    minima = xp.empty((items, groups if groups <= _MOST_GROUPS else 0), dtype=bound_type)  # for `_low_bound`
    for bounds in rows.screen.bounds(queries, tiles):
        _scan_tile[sets, members, q](scan, bounds, heaps, minima, steps=bounds.table.shape[1] * steps, lanes=team)
        del bounds  # so that the next tile can take its memory
    _sort_heaps[items](heaps, squared, steps=20 * k)
    totals, found = (xp.reshape(table, (sets, members, q, k)).mT for table in heaps)
    return Neighbors(to_distances(totals, space.metric), found)
