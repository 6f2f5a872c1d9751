"""Searching a k-d tree, for data with few features.

A query starts at its *home*, the leaf that it falls in, and walks outwards. It lists every point within a *bound*
on the total, which takes no branch per point, and then sorts the list once.

Queries go in leaf order, so the last queries' k-th totals give a good first guess at the next one's bound. If the
guess is too small, the walk starts again with a larger one. If it is too large, the list fills up, is truncated
to its first k, and the last of those becomes the bound.

On a GPU a team walks as one thread would, and its lanes share the points of each leaf and the entries of the list.
With a list for each thread, the lists would overflow the caches.

A walk keeps no stack. Its state is the next node to visit and a *trail*, in which bit i is set while the sibling of
that node's i-th ancestor is still to be visited. Bit 0 is for the node's own sibling. The root's sibling is node 0.
"""

import math
from typing import NamedTuple

from numpy import int64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_count, team_count_before, team_sync
from gpuclf.models.neighbors.search.distances import FAR, NEAR, ROOT_SLACK, Neighbors, pair_total, precedes, root, term
from gpuclf.models.neighbors.search.kdtree import (
    LOWEST_ROW,
    KDTree,
    Measure,
    box_width,
    low_at,
    measure_of,
    negated_high_at,
    tilted,
)
from gpuclf.models.neighbors.search.sorting import Lists, sort_list

_WALK_OVER = 0  # the root's sibling

_GPU_ITEMS = 1 << 15  # enough to fill a GPU; only with more queries than this does an item take several
_MOST_GPU_QUERIES = 32  # of one item
_MOST_IN_A_TEAM = 1400  # neighbours. A team's sort takes a time that grows as their square

_MOST_FEATURES_TO_GUESS = 4  # past this, radii vary too much between queries for a guess to pay
_GUESS_DEVIATIONS = 1.7  # a guess aims at k points and this many standard deviations more
_SPARE_SLOTS = 8  # a list holds 2k points and this many more before it is truncated


class Located(NamedTuple):
    """Queries in leaf order."""

    places: Array  # [D, M|1, q] int64: where each stood in the flattened queries as given
    leaves: Array  # [D, M|1, q] int64


class FlatTree(NamedTuple):
    """A `KDTree` with flat arrays, and their sizes. An *owner* is a position on the merged axes ``[D, M|1]``."""

    points: Array
    rows: Array
    boxes: Array
    owners: int  # of each data set: M, or 1 if its members share their rows
    leaves: int
    leaf_size: int
    no_row: int  # n, which stands for padding and for absent rows


class TreeSearch(NamedTuple):
    """All that is fixed during one launch of the search."""

    queries: Array  # [D, M|1, q, d] float64, flat
    homes: Array  # [D, M|1, q] int64 leaves
    tree: FlatTree
    lists: Lists  # two for each item, since sorting moves a list from one to the other
    measure: Measure | None
    k: int
    capacity: int  # a list is truncated once it has this many points; the leaf that fills it may add more
    span_length: int  # in queries
    n_spans: int  # of each member
    guessing: bool
    margin: float  # a guess is the usual bound of the last queries times this


@kernel
def _find_homes(asker: int, own: range, /, queries: Array, tree: KDTree, place_bits: int, keys: Array) -> None:
    """A span's queries descend in step, so that a CPU overlaps their loads.

    A query's key holds its node on the way down. In the end it holds, from its high bits down, its asker, its leaf
    and its place. An *asker* is a position on the merged axes ``[D, M|1]`` of the queries.
    """
    data_set = asker // (queries.shape[0] // tree.axes.shape[0])
    leaves = tree.axes.shape[1]
    for query in own:
        keys[asker, query] = 1
    while keys[asker, own.start] < leaves:
        for query in own:
            node = keys[asker, query]
            beyond = queries[asker, query, tree.axes[data_set, node]] > tree.thresholds[data_set, node]
            keys[asker, query] = 2 * node + int64(beyond)
    for query in own:
        leaf = keys[asker, query] - leaves
        keys[asker, query] = ((asker * leaves + leaf) << place_bits) | (asker * queries.shape[1] + query)


def locate(tree: KDTree, queries: Array) -> Located:
    """Order each member's queries ``[D, M|1, q, d]`` by the leaf that each falls in."""
    xp = namespace(queries)
    sets, askers, q, features = queries.shape
    keys = xp.empty((sets * askers, q), dtype=xp.int64)
    place_bits = keys.size.bit_length()
    by_asker = tilted(xp.reshape(queries, (sets * askers, q, features)))
    _find_homes[sets * askers, spans(xp, q, cpu=64)](by_asker, tree, place_bits, keys, steps=20)
    keys = xp.reshape(xp.sort(xp.reshape(keys, (-1,)), stable=False), (sets, askers, q))  # far quicker than argsort
    return Located(places=keys & ((1 << place_bits) - 1), leaves=(keys >> place_bits) & (tree.leaves - 1))


@helper
def _box_total(search: TreeSearch, query: int, box: int) -> float:
    """No point in the box has a smaller total, even after rounding."""
    features, squared = measure_of(search.measure)
    total = -0.0
    for feature in range(features):
        below = search.tree.boxes[box + low_at(feature)] - search.queries[query + feature]
        above = search.tree.boxes[box + negated_high_at(feature)] + search.queries[query + feature]
        gap = below if below > above else above
        total += term(gap if gap > 0.0 else 0.0, squared)
    return total


@helper
def _list_leaf(
    search: TreeSearch, query: int, first_point: int, first_row: int, reach: float, start: int, count: int
) -> int:
    """Add a leaf's points within ``reach`` to the list at ``start``, and return its new length."""
    features, squared = measure_of(search.measure)
    size = search.tree.leaf_size
    for first in range(0, size, lanes()):
        place = min(first + lane(), size - 1)
        point = (first_point + place) * features
        total = pair_total(search.queries, query, search.tree.points, point, features, squared)
        row = search.tree.rows[first_row + place]
        is_wanted = (total <= reach) & (row < search.tree.no_row) & (first + lane() < size)
        slot = start + count + team_count_before(is_wanted)
        # A lone thread writes every point. One that is not wanted is not counted, so the next takes its slot.
        if search.lists.team is None or is_wanted:
            search.lists.totals[slot] = total
            search.lists.rows[slot] = row
        count += team_count(is_wanted)
    return count


@helper
def _next_node(node: int, trail: int) -> tuple[int, int]:
    """Climb to the nearest sibling that is still to be visited."""
    while trail & 1 == 0:
        node = node >> 1
        trail = trail >> 1
    return node ^ 1, trail ^ 1


@helper
def _walk(
    search: TreeSearch,
    query: int,
    owner: int,
    bound: float,
    bound_row: int,
    node: int,
    trail: int,
    start: int,
    count: int,
) -> tuple[int, int, int]:
    """Walk on and list the points within the bound, until the walk is over or the list is full.

    Returns the new node, trail and count.
    """
    features, squared = measure_of(search.measure)
    width = box_width(features)
    places = search.tree.leaves * search.tree.leaf_size
    first_node = owner * 2 * search.tree.leaves
    first_point = owner // search.tree.owners * places
    reach = bound * ROOT_SLACK
    enough = search.capacity if bound < FAR else search.k
    while node != _WALK_OVER and count < enough:
        box = (first_node + node) * width
        total = _box_total(search, query, box)
        while precedes(total, search.tree.boxes[box + LOWEST_ROW], bound, bound_row, squared):
            if node >= search.tree.leaves:
                leaf = (node - search.tree.leaves) * search.tree.leaf_size
                count = _list_leaf(search, query, first_point + leaf, owner * places + leaf, reach, start, count)
                break
            box = (first_node + 2 * node) * width
            left = _box_total(search, query, box)
            right = _box_total(search, query, box + width)
            # The nearer child first; among duplicates, the one with the lowest row.
            right_is_lower = search.tree.boxes[box + width + LOWEST_ROW] < search.tree.boxes[box + LOWEST_ROW]
            node = 2 * node + ((right < left) | ((right == left) & right_is_lower))
            box = (first_node + node) * width
            trail = 2 * trail + ((left <= reach) & (right <= reach))
            total = left if left < right else right
        node, trail = _next_node(node, trail)
    return node, trail, count


@helper
def _search_query(
    search: TreeSearch, query: int, owner: int, home: int, guess: float, start: int, spare: int
) -> tuple[int, int, int, float]:
    """List one query's neighbours in order, using the two lists at ``start`` and ``spare``.

    Returns where the answer starts, where the other list does, the answer's length, and the final bound.
    """
    _, squared = measure_of(search.measure)
    whole_trail = 2 * search.tree.leaves - 1  # every ancestor's sibling is still to be visited
    node = search.tree.leaves + home
    trail = whole_trail
    count = 0
    # Only what precedes (bound, bound_row) matters. Until k points are found, the bound is a guess, with no row.
    bound = guess
    bound_row = search.tree.no_row
    while node != _WALK_OVER:
        team_sync()
        node, trail, count = _walk(search, query, owner, bound, bound_row, node, trail, start, count)
        if count >= search.k or bound >= FAR:
            sort_list(search.lists, start, spare, count, search.tree.no_row, squared)
            start, spare = spare, start
            count = min(count, search.k)
        kth = start + search.k - 1
        if count == search.k and (bound_row != search.tree.no_row or search.lists.totals[kth] <= bound):
            bound = search.lists.totals[kth]
            bound_row = search.lists.rows[kth]
        elif bound < FAR:  # the guess was too small: try a larger one, and then none
            bound = bound * search.margin * search.margin if bound == guess and bound > NEAR else FAR
            node = search.tree.leaves + home
            trail = whole_trail
            count = 0
    return start, spare, count, bound


@kernel
def _search_spans(data_set: int, member: int, span: range, /, search: TreeSearch, found: Neighbors) -> None:
    features, squared = measure_of(search.measure)
    q = found.rows.shape[3]
    askers = search.homes.shape[1]
    owner = data_set * search.tree.owners + min(member, search.tree.owners - 1)
    asker = min(member, askers - 1)
    item = (data_set * found.rows.shape[1] + member) * search.n_spans + span.start // search.span_length
    list_words = search.capacity + search.tree.leaf_size
    start = 2 * item * list_words
    spare = start + list_words
    count = 0
    usual = FAR  # a running mean of the last bounds, which starts afresh where they fall sharply
    for place in span:
        query = ((data_set * askers + asker) * q + place) * features
        # If the query repeats the last one, its answer is still listed.
        last = query - features
        if place == span.start or pair_total(search.queries, query, search.queries, last, features, False) > 0:
            guess = min(usual * search.margin, FAR) if search.guessing else FAR
            home = search.homes[data_set, asker, place]
            start, spare, count, bound = _search_query(search, query, owner, home, guess, start, spare)
            usual = (usual + bound) / 2 if usual < 2 * bound else bound
        for slot in range(lane(), search.k, lanes()):
            total = search.lists.totals[start + slot] if slot < count else FAR
            row = search.lists.rows[start + slot] if slot < count else search.tree.no_row
            found.distances[data_set, member, slot, place] = root(total, squared)
            found.rows[data_set, member, slot, place] = row


def search_tree(tree: KDTree, queries: Array, leaves: Array, k: int, n: int, squared: bool) -> Neighbors:
    """The neighbours of queries ``[D, M|1, q, d]`` that fall in ``leaves``, quickest in leaf order."""
    xp = namespace(queries)
    sets, askers, q, features = queries.shape
    members = max(askers, tree.rows.shape[1])
    team = WARP if xp.gpu_shapes and k <= _MOST_IN_A_TEAM else 1
    in_a_gpu_item = min(max(sets * members * q // _GPU_ITEMS, 1), _MOST_GPU_QUERIES)
    groups = spans(xp, q, cpu=256, gpu=in_a_gpu_item)  # only an item's first query has no guess
    items = sets * members * groups.n_spans
    capacity = 2 * k + _SPARE_SLOTS
    # The number of points within a radius varies by about its square root, and grows as the radius to the power d.
    margin = (1 + _GUESS_DEVIATIONS / math.sqrt(k)) ** ((2 if squared else 1) / features)
    search = TreeSearch(
        queries=xp.reshape(queries, (-1,)),
        homes=leaves,
        tree=FlatTree(
            points=xp.reshape(tree.points, (-1,)),
            rows=xp.reshape(tree.rows, (-1,)),
            boxes=xp.reshape(tree.boxes, (-1,)),
            owners=tree.rows.shape[1],
            leaves=tree.leaves,
            leaf_size=tree.leaf_size,
            no_row=n,
        ),
        lists=Lists.empty(xp, 2 * items * (capacity + tree.leaf_size), team),
        measure=Measure.of(features, squared),
        k=k,
        capacity=capacity,
        span_length=groups.length,
        n_spans=groups.n_spans,
        guessing=features <= _MOST_FEATURES_TO_GUESS,
        margin=margin,
    )
    found = Neighbors.empty(xp, (sets, members, k, q))
    measured = min((k + tree.leaf_size) << features, n)  # each feature about doubles the points that a walk meets
    sorting = 20 * k if team == 1 else (k + tree.leaf_size) ** 2
    _search_spans[sets, members, groups](search, found, steps=sorting + measured * features, lanes=team)
    return found


@kernel
def _put_back(data_set: int, member: int, query: int, /, values: Array, places: Array, out: Array) -> None:
    place = places[data_set, min(member, places.shape[1] - 1), query] % out.shape[3]
    for line in range(values.shape[2]):
        out[data_set, member, line, place] = values[data_set, member, line, query]


def put_back(values: Array, places: Array, out: Array) -> None:
    """Write ``[D, M, W, c]`` values of located queries to their places in ``[D, M, W, q]``."""
    sets, members, width, count = values.shape
    _put_back[sets, members, count](values, places, out, steps=2 * width)
