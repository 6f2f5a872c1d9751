"""Searching a k-d tree, for data with few features.

Queries go in leaf order, so the last query's radius is a good guess at the next one's. A query collects all the
points within its guess, which takes no branch per point, and sorts them once. A guess that proves too small is
dropped. One that is too large shrinks each time the list fills up.
"""

import math
from typing import NamedTuple

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.ops.neighbors.distances import FAR, SLACK, Neighbors, precedes, root, term
from gpuclf.ops.neighbors.kdtree import KDTree

_WARP = 32
_BUCKETS_PER_POINT = 2
_MOST_FEATURES_TO_GUESS = 4  # past this, radii vary too much between queries for a guess to pay


class Located(NamedTuple):
    """Queries in leaf order."""

    places: Array  # [D, M|1, q] int64: where each stood among the queries as given
    leaves: Array  # [D, M|1, q] int64


@kernel
def _leaf_keys(first: int, last: int, queries: Array, axes: Array, cuts: Array, bits: int, keys: Array) -> None:
    """One item is one query. Its key is its leaf, followed by its own number in the lowest ``bits``."""
    per_set = queries.shape[0] // axes.shape[0]
    for query in range(first + thread(), last, threads()):
        data_set = query // per_set
        leaf = int64(0)
        step = int64(axes.shape[1] // 2)
        while step > 0:
            leaf += step * int64(queries[query, axes[data_set, leaf + step]] >= cuts[data_set, leaf + step])
            step = step >> 1
        keys[query] = (leaf << bits) | query


def locate(tree: KDTree, queries: Array) -> Located:
    """Order queries ``[D, M|1, q, d]`` by the leaf that each falls in."""
    xp = namespace(queries)
    count = math.prod(queries.shape[:3])
    bits = count.bit_length()
    keys = xp.empty(count, dtype=xp.int64)
    _leaf_keys(count, xp.reshape(queries, (count, -1)), tree.axes, tree.cuts, bits, keys, steps=20)
    keys = xp.reshape(xp.sort(xp.reshape(keys, (-1, queries.shape[2])), axis=1, stable=False), queries.shape[:3])
    return Located(keys & ((1 << bits) - 1), keys >> bits)


@helper
def _gap_to_box(value: float, boxes: Array, node: int, feature: int) -> float:
    below = boxes[node, 2 * feature + 1] - value
    above = boxes[node, 2 * feature + 2] + value
    gap = below if below > above else above
    return gap if gap > 0.0 else 0.0


@helper
def _box_total(queries: Array, query: int, x: float, y: float, boxes: Array, node: int, squared: bool) -> float:
    """No point in the node has a smaller total, even after rounding. x and y are the first two features."""
    total = term(_gap_to_box(x, boxes, node, 0), squared) + term(_gap_to_box(y, boxes, node, 1), squared)
    for feature in range(2, queries.shape[1]):
        total += term(_gap_to_box(queries[query, feature], boxes, node, feature), squared)
    return total


@helper
def _point_total(queries: Array, query: int, x: float, y: float, points: Array, place: int, squared: bool) -> float:
    total = term(x - points[place, 0], squared) + term(y - points[place, 1], squared)
    for feature in range(2, queries.shape[1]):
        total += term(queries[query, feature] - points[place, feature], squared)
    return total


@helper
def _distribute(totals: Array, rows: Array, buckets: Array, source: int, target: int, count: int, lanes: int) -> int:
    """Copy a list from one place to another in nearly sorted order. Returns the size of the fullest bucket."""
    low = FAR
    high = 0.0
    for slot in range(count):
        total = totals[source + slot * lanes]
        low = total if total < low else low
        high = total if total > high else high
    size = count * _BUCKETS_PER_POINT
    scale = (size - 1) / (high - low + 1 / FAR)
    start = min(source, target)
    for bucket in range(size):
        buckets[start + bucket * lanes] = 0
    for slot in range(count):
        buckets[start + int64((totals[source + slot * lanes] - low) * scale) * lanes] += 1
    fullest = 0
    filled = 0
    for bucket in range(size):
        held = buckets[start + bucket * lanes]
        buckets[start + bucket * lanes] = filled
        filled += held
        fullest = max(fullest, held)
    for slot in range(count):
        total = totals[source + slot * lanes]
        counter = start + int64((total - low) * scale) * lanes
        place = target + buckets[counter] * lanes
        buckets[counter] += 1
        totals[place] = total
        rows[place] = rows[source + slot * lanes]
    return fullest


@helper
def _shell_sort(totals: Array, rows: Array, start: int, count: int, disorder: int, lanes: int, squared: bool) -> None:
    """Sort a list whose entries are about ``disorder`` slots from their places at most."""
    gap = disorder // 8 | 1
    while gap > 0:
        step = gap * lanes
        for slot in range(gap, count):
            place = start + slot * lanes
            total = totals[place]
            row = rows[place]
            while place - step >= start and precedes(total, row, totals[place - step], rows[place - step], squared):
                totals[place] = totals[place - step]
                rows[place] = rows[place - step]
                place -= step
            totals[place] = total
            rows[place] = row
        gap = gap // 3 | 1 if gap > 1 else gap - 1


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
    leaves = int64(boxes.shape[0] // (tree_rows.shape[0] * tree_rows.shape[1] * 2))
    leaf_size = tree_rows.shape[2] // leaves
    capacity = room + leaf_size
    runs = (q + run * lanes - 1) // (run * lanes)
    for item in range(first + thread(), last, threads()):
        team = item // lanes
        data_set = team // runs // members
        member = team // runs % members
        owner = min(member, tree_rows.shape[1] - 1)
        asker = min(member, homes.shape[1] - 1)
        nodes = (data_set * tree_rows.shape[1] + owner) * 2 * leaves
        listed = team * lanes * 2 * capacity + item % lanes
        spare = listed + lanes * capacity
        begin = team % runs * run * lanes
        guess = FAR
        for turn in range(begin + item % lanes, min(begin + run * lanes, q), lanes):
            query = (data_set * homes.shape[1] + asker) * q + turn
            x = queries[query, 0]
            y = queries[query, 1]
            # Only what precedes (bound, bound_row) matters. While bound_row is n, the bound is a guess.
            bound = guess
            bound_row = n
            count = 0
            # The walk starts at the query's leaf. Bit i of the trail is set while the sibling of the
            # node's i-th ancestor is still to be visited. At node 0 the walk is over.
            node = leaves + homes[data_set, asker, turn]
            trail = 2 * leaves - 1
            while node > 0:
                enough = room if bound < FAR else k
                reach = bound * SLACK
                while node > 0 and count < enough:
                    total = _box_total(queries, query, x, y, boxes, nodes + node, squared)
                    if precedes(total, boxes[nodes + node, 0], bound, bound_row, squared):
                        if node < leaves:
                            left = nodes + 2 * node
                            to_left = _box_total(queries, query, x, y, boxes, left, squared)
                            to_right = _box_total(queries, query, x, y, boxes, left + 1, squared)
                            # Among duplicates, the lowest rows first.
                            tied = int64(to_right == to_left) & int64(boxes[left + 1, 0] < boxes[left, 0])
                            node = 2 * node + (int64(to_right < to_left) | tied)
                            trail = 2 * trail + (int64(to_left <= reach) & int64(to_right <= reach))
                            continue
                        for place in range((node - leaves) * leaf_size, (node - leaves + 1) * leaf_size):
                            point = data_set * tree_rows.shape[2] + place
                            total = _point_total(queries, query, x, y, points, point, squared)
                            row = tree_rows[data_set, owner, place]
                            totals[listed + count * lanes] = total
                            rows[listed + count * lanes] = row
                            count += (total <= reach) & (row < n)
                    while trail & 1 == 0:
                        node = node >> 1
                        trail = trail >> 1
                    node = node ^ 1
                    trail = trail ^ 1
                if count >= k or bound >= FAR:
                    disorder = _distribute(totals, rows, buckets, listed, spare, count, lanes)
                    listed, spare = spare, listed
                    _shell_sort(totals, rows, listed, count, disorder, lanes, squared)
                    count = min(count, k)
                if count == k and (bound_row < n or totals[listed + (k - 1) * lanes] <= bound):
                    bound = totals[listed + (k - 1) * lanes]
                    bound_row = rows[listed + (k - 1) * lanes]
                elif bound < FAR:
                    bound = bound * margin * margin if bound == guess and bound > 0.0 else FAR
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
    flat_queries, points, boxes = (xp.reshape(a, (-1, a.shape[-1])) for a in (queries, tree.points, tree.boxes))
    _search_runs(
        items,
        *(flat_queries, leaves, points, tree.rows, boxes, n, squared, margin, run, lanes, room, *scratch, *found),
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
