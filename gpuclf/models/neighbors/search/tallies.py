"""Plain majority votes in a k-d tree, without listing or sorting any neighbours.

The queries that fall in one leaf share a *pool*: all the points within a *reach* of the box round those queries. Each
query then looks for a bound that exactly k of the pool are within, and counts their classes. Those are loops with no
branch, which a CPU vectorises.

A query is *settled* only if that proves which k rows are nearest. Others, such as one with a tie for the last place,
are left to the ordinary search.
"""

import math
from typing import NamedTuple

from numpy import float64

from gpuclf.backend import Array, Spans, helper, kernel, namespace
from gpuclf.models.neighbors.search.distances import FAR, NEAR, ROOT_SLACK, term
from gpuclf.models.neighbors.search.kdtree import KDTree, Measure, low_at, measure_of, negated_high_at

_INFINITY = math.inf
_MOST_FEATURES = 2  # with more, a pool is too much larger than a query's neighbourhood
_MOST_CLASSES = 12  # each takes a pass over the pool
_FEWEST_QUERIES = 500  # of a member, to repay the launches
_FEWEST_IN_A_LEAF = 3  # on average, to repay the pooling
_SPAN = 2048  # queries of one item
_PATIENCE = 16  # an item gives up after so many failures, since its data is then likely to be full of ties
_VECTOR = 32  # a pool is padded to a multiple of this, so that its loops have no remainder
_MOST_POOLINGS = 6  # for one query
_MOST_COUNTS = 24  # likewise
_SHRINKAGE = 1 / 8  # of a reach that overfills the pool
_WITHIN_REACH = 1 - 2.0**-48  # a bound of this share of the reach is still within it after `ROOT_SLACK`


class Ballots(NamedTuple):
    labels: Array  # [D, M|1, n] float64 class codes
    classes: int
    k: int


class Pools(NamedTuple):
    """One for each item."""

    points: Array  # [items, d, slots] float64, padded with infinity
    labels: Array  # [items, slots] float64
    totals: Array  # [items, slots] float64, with the query in hand
    lows: Array  # [items, d] float64: the box round the queries
    highs: Array


class Tally(NamedTuple):
    """All that is fixed during a launch."""

    queries: Array  # [D, M|1, q, d] float64, in leaf order
    homes: Array  # [D, M|1, q] int64 leaves
    tree: KDTree
    measure: Measure | None
    ballots: Ballots
    pools: Pools
    capacity: int  # of a pool, which has spare slots for one more leaf and for padding
    margin: float  # from the usual bound to a reach


@helper
def _padded(size: int) -> int:
    return (size + _VECTOR - 1) & -_VECTOR


@helper
def _box_queries(tally: Tally, item: int, data_set: int, asker: int, first: int, end: int) -> tuple[int, float]:
    """Box the queries from ``first`` on that share its leaf. Returns where they stop, and the diagonal's total."""
    features, squared = measure_of(tally.measure)
    stop = first + 1
    while stop < end and tally.homes[data_set, asker, stop] == tally.homes[data_set, asker, first]:
        stop += 1
    diagonal = NEAR
    for feature in range(features):
        low = _INFINITY
        high = -_INFINITY
        for query in range(first, stop):
            low = min(low, tally.queries[data_set, asker, query, feature])
            high = max(high, tally.queries[data_set, asker, query, feature])
        tally.pools.lows[item, feature] = low
        tally.pools.highs[item, feature] = high
        diagonal += term(high - low, squared)
    return stop, diagonal


@helper
def _gap(pools: Pools, item: int, feature: int, low: float, high: float) -> float:
    """Between an interval and the box round the queries. No query's own gap is smaller, even after rounding."""
    return max(max(low - pools.highs[item, feature], pools.lows[item, feature] - high), 0.0)


@helper
def _fill_pool(tally: Tally, item: int, data_set: int, member: int, reach: float) -> int:
    """Walk the tree from left to right, and pool the points within reach. Returns their number, or more than fit."""
    features, squared = measure_of(tally.measure)
    owner = min(member, tally.tree.rows.shape[1] - 1)
    voter = min(member, tally.ballots.labels.shape[1] - 1)
    n = tally.ballots.labels.shape[2]
    leaves = tally.tree.boxes.shape[2] // 2
    leaf_size = tally.tree.points.shape[1] // leaves
    size = 0
    node = 1
    while node > 0 and size <= tally.capacity:
        total = 0.0
        for feature in range(features):
            low = tally.tree.boxes[data_set, owner, node, low_at(feature)]
            high = -tally.tree.boxes[data_set, owner, node, negated_high_at(feature)]
            total += term(_gap(tally.pools, item, feature, low, high), squared)
        if total <= reach and node < leaves:
            node = 2 * node
        else:
            first = (node - leaves) * leaf_size
            for place in range(first, first + leaf_size if total <= reach else first):
                # Every point is written. One that is not wanted is not counted, so the next takes its slot.
                total = 0.0
                for feature in range(features):
                    value = tally.tree.points[data_set, place, feature]
                    total += term(_gap(tally.pools, item, feature, value, value), squared)
                    tally.pools.points[item, feature, size] = value
                row = tally.tree.rows[data_set, owner, place]
                tally.pools.labels[item, size] = tally.ballots.labels[data_set, voter, min(row, n - 1)]
                size += (total <= reach) & (row < n)
            while node & 1 == 1:  # climb out of right children
                node = node >> 1
            node += node > 0
    for slot in range(size, _padded(size)):
        for feature in range(features):
            tally.pools.points[item, feature, slot] = _INFINITY
    return size


@helper
def _measure_pool(tally: Tally, item: int, size: int, data_set: int, asker: int, query: int) -> None:
    features, squared = measure_of(tally.measure)
    for slot in range(_padded(size)):
        total = -0.0
        for feature in range(features):
            gap = tally.queries[data_set, asker, query, feature] - tally.pools.points[item, feature, slot]
            total += term(gap, squared)
        tally.pools.totals[item, slot] = total


@helper
def _bound_k(pools: Pools, item: int, size: int, k: int, guess: float, most: float) -> tuple[float, int]:
    """Search for a bound, up to ``most``, that k totals are within. Returns the last one tried, and its count."""
    low = 0.0
    high = _INFINITY
    bound = min(guess, most)
    counts = 0
    while True:
        count = 0
        for slot in range(_padded(size)):
            count += pools.totals[item, slot] <= bound
        counts += 1
        if count == k or (count < k and bound == most) or counts == _MOST_COUNTS:
            break
        low = bound if count < k else low
        high = bound if count > k else high
        bound *= (k + 1.0) / (count + 1.0)  # about right, if the points lie evenly in a plane
        bound = min(bound if low < bound and bound < high else (low + high) / 2, most)
    return bound, count


@helper
def _count_label(pools: Pools, item: int, size: int, label: float, bound: float) -> int:
    count = 0
    for slot in range(_padded(size)):
        count += (pools.totals[item, slot] <= bound) & (pools.labels[item, slot] == label)
    return count


@kernel
def _tally_spans(data_set: int, member: int, span: range, /, tally: Tally, shares: Array, settled: Array) -> None:
    """A span of one member's queries. Each turn of the outer loop fills a pool, and takes the queries it serves."""
    k = tally.ballots.k
    asker = min(member, tally.homes.shape[1] - 1)
    item = (span.start // _SPAN * shares.shape[0] + data_set) * shares.shape[1] + member
    usual = 0.0  # a running mean of the last bounds
    reach = 0.0
    poolings = 0  # that have not served the query in hand
    failures = 0
    query = span.start
    while query < span.stop and failures < _PATIENCE:
        stop, diagonal = _box_queries(tally, item, data_set, asker, query, span.stop)
        if poolings == 0:
            reach = usual * tally.margin if usual > 0.0 else diagonal
        size = _fill_pool(tally, item, data_set, member, reach)
        most = reach * _WITHIN_REACH
        growth = _SHRINKAGE
        while query < stop and size <= tally.capacity and failures < _PATIENCE:
            _measure_pool(tally, item, size, data_set, asker, query)
            bound, count = _bound_k(tally.pools, item, size, k, usual if usual > 0.0 else most, most)
            if count < k and bound == most:
                growth = tally.margin * (k + 1.0) / (count + 1.0)
                break
            votes = 0  # over k if another row's distance may round to the k-th one's
            for label in range(tally.ballots.classes):
                tallied = _count_label(tally.pools, item, size, float64(label), bound * ROOT_SLACK)
                shares[data_set, member, label, query] = tallied / k
                votes += tallied
            settled[data_set, member, query] = count == k and votes == k
            failures += votes != k
            usual = (usual + bound) / 2
            poolings = 0
            query += 1
        if query < stop:
            reach = min(reach * growth, FAR)
            poolings += 1
        if poolings == _MOST_POOLINGS:  # give up this leaf, and start afresh in the next
            failures += 1
            usual = 0.0
            poolings = 0
            query = stop


def is_worth_tallying(tree: KDTree, q: int, classes: int) -> bool:
    """A GPU has a thread for each query, and so nothing to share."""
    xp = namespace(tree.points)
    few = tree.points.shape[2] <= _MOST_FEATURES and classes <= _MOST_CLASSES
    return few and q >= max(_FEWEST_QUERIES, _FEWEST_IN_A_LEAF * tree.leaves) and not xp.gpu_shapes


def tally_votes(
    tree: KDTree, queries: Array, leaves: Array, ballots: Ballots, members: int, squared: bool
) -> tuple[Array, Array]:
    """For queries ``[D, M|1, q, d]`` in leaf order: the classes' shares ``[D, M, K, q]``, and which are settled."""
    xp = namespace(queries)
    sets, _, q, features = queries.shape
    spans = Spans(q, _SPAN)
    items = sets * members * spans.n_spans
    capacity = min((ballots.k + tree.leaf_size) << (features + 2), tree.points.shape[1])
    slots = _padded(capacity + tree.leaf_size)
    shapes = [(features, slots), (slots,), (slots,), (features,), (features,)]
    pools = Pools(*(xp.zeros((items, *shape), dtype=xp.float64) for shape in shapes))
    # As in the ordinary search, but a reach must serve the farthest of many queries.
    margin = (1.1 + 2.5 / math.sqrt(ballots.k)) ** ((2 if squared else 1) / features)
    tally = Tally(queries, leaves, tree, Measure.of(features, squared), ballots, pools, capacity, margin)
    shares = xp.zeros((sets, members, ballots.classes, q), dtype=xp.float64)
    settled = xp.zeros((sets, members, q), dtype=xp.bool)
    _tally_spans[sets, members, spans](tally, shares, settled, steps=capacity / 8)
    return shares, settled
