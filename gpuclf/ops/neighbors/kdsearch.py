"""Searching a k-d tree, for data with few features.

Queries go in leaf order, so the last query's radius is a good guess at the next one's. A query collects all the
points within its guess, which takes no branch per point, and sorts them once. A guess that proves too small is
dropped. One that is too large shrinks each time the list fills up.
"""

import math
from typing import NamedTuple

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.ops.neighbors.distances import FAR, SLACK, Neighbors, pair_total, precedes, root, term
from gpuclf.ops.neighbors.kdtree import KDTree, tilted
from gpuclf.ops.neighbors.sorting import distribute, shell_sort

_WARP = 32
_MOST_FEATURES_TO_GUESS = 4  # past this, radii vary too much between queries for a guess to pay


class Located(NamedTuple):
    """Queries in leaf order."""

    places: Array  # [D, M|1, q] int64: where each stood in the flattened queries as given
    leaves: Array  # [D, M|1, q] int64


@kernel
def _descend(first: int, last: int, queries: Array, axes: Array, cuts: Array, run: int, leaves: Array) -> None:
    """One item is a run of one data set's queries, which descend in step so that a CPU overlaps their loads."""
    runs = (queries.shape[1] + run - 1) // run
    for item in range(first + thread(), last, threads()):
        data_set = item // runs
        begin = item % runs * run
        step = int64(axes.shape[1] // 2)
        while step > 0:
            for query in range(begin, min(begin + run, queries.shape[1])):
                middle = leaves[data_set, query] + step
                beyond = queries[data_set, query, axes[data_set, middle]] > cuts[data_set, middle]
                leaves[data_set, query] += step * int64(beyond)
            step = step >> 1


def locate(tree: KDTree, queries: Array) -> Located:
    """Order queries ``[D, M|1, q, d]`` by the leaf that each falls in."""
    xp = namespace(queries)
    sets, askers, q, features = queries.shape
    run = 1 if xp.wide else 64
    leaves = xp.zeros((sets, askers * q), dtype=xp.int64)
    by_set = tilted(xp.reshape(queries, (sets, askers * q, features)))
    _descend(sets * -(-askers * q // run), by_set, tree.axes, tree.cuts, run, leaves, steps=20 * run)
    # One flat sort of integers that hold the group, the leaf and the place is much quicker than argsort.
    bits, n_leaves = leaves.size.bit_length(), tree.axes.shape[1]
    keys = xp.reshape(leaves, (sets * askers, q)) + n_leaves * xp.arange(sets * askers)[:, None]
    keys = xp.sort(xp.reshape(keys << bits, (-1,)) | xp.arange(leaves.size), stable=False)
    keys = xp.reshape(keys, (sets, askers, q))
    return Located(keys & ((1 << bits) - 1), (keys >> bits) & (n_leaves - 1))


@helper
def _box_total(queries: Array, query: int, boxes: Array, box: int, features: int, squared: bool) -> float:
    """No point in the box has a smaller total, even after rounding."""
    total = -0.0
    for feature in range(features):
        below = boxes[box + 2 * feature + 1] - queries[query + feature]
        above = boxes[box + 2 * feature + 2] + queries[query + feature]
        gap = below if below > above else above
        total += term(gap if gap > 0.0 else 0.0, squared)
    return total


@helper
def _collect(
    queries: Array, query: int, points: Array, first_point: int, tree_rows: Array, boxes: Array, owner: int,
    leaves: int, leaf_size: int, n: int, bound: float, bound_row: int, node: int, trail: int,
    totals: Array, rows: Array, listed: int, count: int, enough: int, lanes: int, features: int, squared: bool,
) -> tuple[int, int, int]:  # fmt: skip
    """Walk on and list the points within the bound, until the walk is over or the list has ``enough``.

    Bit i of the trail is set while the sibling of the node's i-th ancestor is still to be visited. The root's
    sibling is node 0, where the walk is over.
    """
    first_node = owner * 2 * leaves
    first_row = owner * leaves * leaf_size
    width = 2 * features + 1
    reach = bound * SLACK
    while node > 0 and count < enough:
        box = (first_node + node) * width
        total = _box_total(queries, query, boxes, box, features, squared)
        while precedes(total, boxes[box], bound, bound_row, squared):
            if node >= leaves:
                begin = (node - leaves) * leaf_size
                for place in range(begin, begin + leaf_size):
                    total = pair_total(queries, query, points, (first_point + place) * features, features, squared)
                    row = tree_rows[first_row + place]
                    totals[listed + count * lanes] = total
                    rows[listed + count * lanes] = row
                    count += (total <= reach) & (row < n)
                break
            box = (first_node + 2 * node) * width
            left = _box_total(queries, query, boxes, box, features, squared)
            right = _box_total(queries, query, boxes, box + width, features, squared)
            # The nearer child first; among duplicates, the one with the lowest row.
            side = (right < left) | ((right == left) & (boxes[box + width] < boxes[box]))
            node = 2 * node + side
            box = (first_node + node) * width
            trail = 2 * trail + ((left <= reach) & (right <= reach))
            total = left if left < right else right
        while trail & 1 == 0:
            node = node >> 1
            trail = trail >> 1
        node = node ^ 1
        trail = trail ^ 1
    return node, trail, count


@kernel
def _search_runs(
    first: int,
    last: int,
    queries: Array,
    homes: Array,
    points: Array,
    tree_rows: Array,
    boxes: Array,
    n: int,
    features: int,
    owners: int,
    leaves: int,
    leaf_size: int,
    squared: bool,
    margin: float,
    run: int,
    lanes: int,
    room: int,
    totals: Array,
    rows: Array,
    buckets: Array,
    distances: Array,
    found: Array,
) -> None:
    """One item is a run of one member's queries. ``lanes`` items interleave their queries and their scratch."""
    members = found.shape[1]
    k = found.shape[2]
    q = found.shape[3]
    runs = (q + run * lanes - 1) // (run * lanes)
    capacity = (room + leaf_size) * lanes
    for item in range(first + thread(), last, threads()):
        team = item // lanes
        data_set = team // runs // members
        member = team // runs % members
        owner = data_set * owners + min(member, owners - 1)
        asker = min(member, homes.shape[1] - 1)
        first_point = data_set * leaves * leaf_size
        listed = 2 * team * capacity + item % lanes
        spare = listed + capacity
        begin = team % runs * run * lanes
        guess = FAR
        bound = FAR
        count = 0
        for turn in range(begin + item % lanes, min(begin + run * lanes, q), lanes):
            query = ((data_set * homes.shape[1] + asker) * q + turn) * features
            node = leaves + homes[data_set, asker, turn]
            trail = 2 * leaves - 1
            # Only what precedes (bound, bound_row) matters. While bound_row is n, the bound is a guess.
            bound_row = n
            earlier = query - lanes * features
            if turn >= begin + lanes and pair_total(queries, query, queries, earlier, features, False) == 0.0:
                node = 0  # the same query again, whose answer is still listed
            else:
                bound = guess
                count = 0
            while node > 0:
                enough = room if bound < FAR else k
                if features == 2 and squared:  # the same call; as constants they unroll the loops over features
                    node, trail, count = _collect(
                        queries, query, points, first_point, tree_rows, boxes, owner, leaves, leaf_size, n,
                        bound, bound_row, node, trail, totals, rows, listed, count, enough, lanes, 2, True,
                    )  # fmt: skip
                else:
                    node, trail, count = _collect(
                        queries, query, points, first_point, tree_rows, boxes, owner, leaves, leaf_size, n,
                        bound, bound_row, node, trail, totals, rows, listed, count, enough, lanes, features, squared,
                    )  # fmt: skip
                if count >= k or bound >= FAR:
                    disorder = distribute(totals, rows, buckets, listed, spare, count, lanes)
                    listed, spare = spare, listed
                    shell_sort(totals, rows, listed, count, disorder, lanes, squared)
                    count = min(count, k)
                if count == k and (bound_row < n or totals[listed + (k - 1) * lanes] <= bound):
                    bound = totals[listed + (k - 1) * lanes]
                    bound_row = rows[listed + (k - 1) * lanes]
                elif bound < FAR:  # the guess was too small: try a larger one, and then none
                    bound = bound * margin * margin if bound == guess and bound > 1 / FAR else FAR
                    count = 0
                    node = leaves + homes[data_set, asker, turn]
                    trail = 2 * leaves - 1
            for slot in range(k):
                total = totals[listed + slot * lanes] if slot < count else FAR
                distances[data_set, member, slot, turn] = root(total, squared)
                found[data_set, member, slot, turn] = rows[listed + slot * lanes] if slot < count else n
            guess = min(bound * margin, FAR) if margin > 1.0 else FAR


def search_tree(tree: KDTree, queries: Array, leaves: Array, k: int, n: int, squared: bool) -> Neighbors:
    """The neighbours of queries ``[D, M|1, q, d]`` that fall in ``leaves``, quickest in leaf order."""
    xp = namespace(queries)
    sets, _, q, features = queries.shape
    members = max(queries.shape[1], tree.rows.shape[1])
    lanes, run = (_WARP, min(max(sets * members * q >> 18, 1), 8)) if xp.wide else (1, 256)
    items = sets * members * lanes * -(-q // (run * lanes))
    # The number of points within the last radius varies by about its square root.
    margin = (1 + 1.7 / math.sqrt(k)) ** ((1 + squared) / features) if features <= _MOST_FEATURES_TO_GUESS else 1.0
    room = 2 * k + 8
    leaf_size = tree.points.shape[1] // tree.axes.shape[1]
    scratch = [xp.empty(items * 2 * (room + leaf_size), dtype=dtype) for dtype in (xp.float64, xp.int64, xp.int64)]
    found = Neighbors(*(xp.empty((sets, members, k, q), dtype=dtype) for dtype in (xp.float64, xp.int64)))
    flat_queries, *flat_tree = (xp.reshape(a, (-1,)) for a in (queries, tree.points, tree.rows, tree.boxes))
    _search_runs(
        items,
        *(flat_queries, leaves, *flat_tree, n, features, tree.rows.shape[1], tree.axes.shape[1], leaf_size, squared),
        *(margin, run, lanes, room, *scratch, *found),
        steps=min(run, q) * (200 + 20 * k),
    )
    return found


@kernel
def _put_back(first: int, last: int, values: Array, places: Array, out: Array) -> None:
    """One item is one query of one member."""
    q = values.shape[3]
    for item in range(first + thread(), last, threads()):
        turn = item % q
        member = item // q % values.shape[1]
        data_set = item // q // values.shape[1]
        place = places[data_set, min(member, places.shape[1] - 1), turn] % out.shape[3]
        for line in range(values.shape[2]):
            out[data_set, member, line, place] = values[data_set, member, line, turn]


def put_back(values: Array, places: Array, out: Array) -> None:
    """Write ``[D, M, W, c]`` values of located queries to their places in ``[D, M, W, q]``."""
    sets, members, width, count = values.shape
    _put_back(sets * members * count, values, places, out, steps=2 * width)
