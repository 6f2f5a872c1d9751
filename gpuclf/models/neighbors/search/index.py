"""The search for neighbours: its portable version, the choice of a faster one, and blocks of queries."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpuclf.backend import Array, batch_size, block_size, map_arrays, map_blocks, namespace, slices
from gpuclf.models.neighbors.search.distances import FAR, Metric, Neighbors, Space, all_totals, nearest_of, to_distances
from gpuclf.models.neighbors.search.kdsearch import Located, locate, put_back, search_tree
from gpuclf.models.neighbors.search.kdtree import KDTree, build_tree
from gpuclf.models.neighbors.search.screens import ScreenedRows, screen_rows
from gpuclf.models.neighbors.search.tallies import Ballots, is_worth_tallying, tally_votes
from gpuclf.models.neighbors.search.tiles import search_tiles
from gpuclf.ops.sparse import SparseRows

_TILE_QUERIES = 512  # on a CPU: enough for a matrix product to reach its full speed
# A k-d tree prunes well with up to this many features, or with up to log₄ n.
_FEW_FEATURES = 4
_DENSE_CELLS = 12  # sparse rows are searched as dense ones, which is quicker, if that takes so few cells an entry
_PAIRS_WORTH_AN_INDEX = 200_000  # of a query and a row: tiles take about as long for these as to set up
_GPU_LEAF_SIZE = 128  # a team measures a few points a lane as quickly as one box, but sorts long lists slowly
# On a GPU, each query of each member also needs these bytes:
_LIST_SLOT_BYTES = 48  # for each slot of its list: a total, a row and a bucket, twice
_TILE_BYTES = 4096  # for its products with a tile of several hundred rows
_WALK_BYTES = 400  # or for the spare room of a tree search's lists

Method: TypeAlias = Literal["auto", "tree", "tiles"]


class Index(NamedTuple):
    """A space, and what makes searching it quick. Neither the tree nor the screen changes a result."""

    space: Space
    tree: KDTree | None = None
    screened: ScreenedRows | None = None


class Majority(NamedTuple):
    """A shorter way to what a search's ``reduce`` gives, for data sets whose k neighbours have one vote each."""

    applies: np.ndarray  # [D] bool, on the host
    labels: Array  # [D, M|1, n] float64 class codes
    classes: int
    reduce: Callable[[Array], Array]  # of the classes' shares [D, M, K, q]


def build_index(space: Space, method: Method, leaf_size: int) -> Index:
    """``"auto"`` takes the k-d tree where it can prune. Gower's distance always takes tiles.

    So does a GPU where the tree cannot prune, since one team would read nearly all the rows in one launch.
    """
    xp = namespace(space.present)
    if isinstance(rows := space.points, SparseRows):
        if xp.compiled and rows.n_rows * rows.n_features > _DENSE_CELLS * (rows.values.shape[0] + rows.n_rows):
            return Index(space, screened=screen_rows(space))
        space = space._replace(points=rows.dense()[None, ...])
    if not xp.compiled:
        return Index(space)
    _, n, features = space.points.shape
    if method == "auto" or (method == "tree" and xp.gpu_shapes):
        method = "tree" if features <= max(_FEW_FEATURES, math.log(n, 4)) else "tiles"
    if method == "tree" and space.metric is not Metric.GOWER:
        return Index(space, tree=build_tree(space, _GPU_LEAF_SIZE if xp.gpu_shapes else leaf_size))
    return Index(space, screened=screen_rows(space))


def wastes_pairs(index: Index, queries: Array) -> bool:
    """Whether members that have their own queries ``[D, M, q, d]`` lack so many rows that each should have an index.

    A CPU's tiles pair a query with every row, present or not.
    """
    xp = namespace(queries)
    _, owners, n = index.space.present.shape
    _, askers, q, _ = queries.shape
    if index.screened is None or isinstance(index.space.points, SparseRows) or xp.gpu_shapes:
        return False
    if min(askers, owners) == 1:
        return False
    absent = float(xp.mean(xp.astype(~xp.any(index.space.present, axis=0), xp.float64)))
    return absent > 1 / 2 and absent * q * n > _PAIRS_WORTH_AN_INDEX


def _search_portably(space: Space, queries: Array, k: int) -> Neighbors:
    xp = namespace(queries)
    n = space.points.shape[1]
    lead = (queries.shape[0], max(queries.shape[1], space.present.shape[1]), queries.shape[2])
    totals = xp.full((*lead, k), FAR, dtype=xp.float64)
    rows = xp.full((*lead, k), n, dtype=xp.int64)
    for block in slices(n, max(k, block_size(xp, 16 * math.prod(lead)))):
        present = space.present[:, :, None, block]
        new_totals, new_rows = xp.broadcast_arrays(
            xp.where(present, all_totals(space, queries, block), FAR),
            xp.where(present, xp.arange(block.start, block.stop, dtype=xp.int64), n),
        )
        totals = xp.concat([totals, new_totals], axis=-1)
        rows = xp.concat([rows, new_rows], axis=-1)
        totals, rows = nearest_of(totals, rows, k, space.metric)
    return Neighbors(to_distances(totals, space.metric).mT, rows.mT)


def _block_queries(index: Index, askers: int, members: int, k: int, width: int, features: int) -> int:
    """How many queries of a data set to search at once, if each has this many features in an array."""
    xp = namespace(index.space.present)
    query_bytes = 8 * members * (6 * k + 2 * width + 3 * features)
    if isinstance(index.space.points, SparseRows):  # a query has a bound for every row
        return block_size(xp, query_bytes + 8 * askers * index.space.points.n_rows)
    if xp.gpu_shapes:  # there every query has scratch of its own
        leaf_size, more = (0, _TILE_BYTES) if index.tree is None else (index.tree.leaf_size, _WALK_BYTES)
        return block_size(xp, query_bytes + members * (_LIST_SLOT_BYTES * (2 * k + leaf_size) + more))
    if index.tree is None:
        return min(batch_size(xp, query_bytes), math.ceil(_TILE_QUERIES / askers))
    return block_size(xp, query_bytes)


def _like_the_rows(queries: Array | SparseRows, block: slice, space: Space) -> Array | SparseRows:
    """A block of the queries, which is sparse if and only if the rows are."""
    xp = namespace(space.present)
    if isinstance(queries, SparseRows):
        some = queries.take(xp.arange(block.start, block.stop))
        return some if isinstance(space.points, SparseRows) else some.dense()[None, None, ...]
    dense = queries[:, :, block, :]
    return SparseRows.of(xp.reshape(dense, (-1, dense.shape[3]))) if isinstance(space.points, SparseRows) else dense


def _tally_first(
    tree: KDTree,
    queries: Array,
    located: Located,
    ballots: Ballots,
    squared: bool,
    reduce: Callable[[Array], Array],
    out: Array,
) -> Located:
    """Write the answers that tallies settle. Returns the queries that are left for any member."""
    xp = namespace(out)
    members, _, q = out.shape[1:]

    def tally_block(block: slice) -> Array:
        places, leaves = (table[:, :, block] for table in located)
        shares, settled = tally_votes(tree, xp.take(queries, places, axis=0), leaves, ballots, members, squared)
        if xp.any(settled):
            put_back(reduce(shares), places, out)
        return xp.all(settled, axis=(0, 1))

    query_bytes = out.shape[0] * members * (8 * (2 * ballots.classes + queries.shape[1]) + ballots.k / 4)
    (left,) = xp.nonzero(~xp.concat(map_blocks(xp, tally_block, q, block_size(xp, query_bytes))))
    return Located(*(xp.take(table, left, axis=2) for table in located))


def map_neighbors(
    index: Index,
    queries: Array | SparseRows,
    k: np.ndarray,
    reduce: Callable[[Neighbors, slice], Array],
    lead: tuple[int, int, int],
    majority: Majority | None = None,
) -> Array:
    """``[D, M, W, q]`` float64: what ``reduce`` makes of the neighbours of float64 queries ``[D, M|1, q, d]``.

    ``k[D]`` on the host is how many neighbours each data set needs at least, and ``lead`` is ``(D, M, W)``.
    ``reduce(neighbors, sets)`` gets the lists of some queries of the data sets ``sets``, and returns W values for
    each. So neither all distances nor all neighbours are ever held at once. Sparse queries need D to be 1.
    """
    xp = namespace(index.space.present)
    n = index.space.present.shape[2]
    squared = index.space.metric is Metric.EUCLIDEAN
    askers, q, features = (
        (1, queries.n_rows, queries.n_features) if isinstance(queries, SparseRows) else queries.shape[1:]
    )
    all_sparse = isinstance(queries, SparseRows) and isinstance(index.space.points, SparseRows)
    out = xp.empty((*lead, q), dtype=xp.float64)
    most = _block_queries(index, askers, lead[1], int(k.max()), lead[2], 0 if all_sparse else features)
    if majority and not (index.tree and majority.applies.any() and is_worth_tallying(index.tree, q, majority.classes)):
        majority = None

    def search_sets(sets: slice) -> None:
        whole = (index, queries)
        (space, tree, screened), asked = whole if lead[0] == 1 else map_arrays(lambda array: array[sets, ...], whole)
        count = int(k[sets].max())

        def search_block(block: slice) -> None:
            some = _like_the_rows(asked, block, space)
            if screened is None or not xp.compiled:
                found = _search_portably(space, some, count)
            else:
                found = search_tiles(space, screened, some, block.stop - block.start, count)
            out[sets, :, :, block] = reduce(found, sets)

        if tree is None or not xp.compiled:
            map_blocks(xp, search_block, q, most)
            return
        dense = xp.contiguous(_like_the_rows(asked, slice(0, q), space))
        flat = xp.reshape(dense, (-1, features))
        located = locate(tree, dense)
        if majority and majority.applies[sets.start]:
            ballots = Ballots(majority.labels[sets, ...], majority.classes, count)
            located = _tally_first(tree, flat, located, ballots, squared, majority.reduce, out[sets, ...])

        def search_nearby(block: slice) -> None:
            places, leaves = (table[:, :, block] for table in located)
            found = search_tree(tree, xp.take(flat, places, axis=0), leaves, count, n, squared)
            put_back(reduce(found, sets), places, out[sets, ...])

        if left := located.places.shape[2]:
            map_blocks(xp, search_nearby, left, most)

    map_blocks(xp, search_sets, lead[0], 1 if majority else max(most // q, 1))  # a tally has one k
    return out
