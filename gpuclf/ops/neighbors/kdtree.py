"""Building a balanced k-d tree over each data set.

The tree is implicit: node 1 is the root, node i has children 2i and 2i + 1, and all leaves hold equally many
points. Cuts go by rank, so clusters, duplicates and outliers cannot unbalance it. A data set's members share
its order of points, and each has boxes round its own rows.
"""

import math
from typing import NamedTuple

from gpuclf.backend import Array, block_size, helper, kernel, map_blocks, namespace, thread, threads
from gpuclf.ops.neighbors.distances import Space

_INFINITY = math.inf
_FEW_COPIES = 8  # of one value, past which the order of duplicates is worth a stable sort
_TILT = 2.0**-20  # see `tilted`

# A node's box is its lowest row, then each feature's minimum and negated maximum. So a parent's box is the
# elementwise minimum of its children's.
LOWEST_ROW = 0


@helper
def low_at(feature: int) -> int:
    return 2 * feature + 1


@helper
def negated_high_at(feature: int) -> int:
    return 2 * feature + 2


@helper
def box_width(features: int) -> int:
    return 2 * features + 1


class KDTree(NamedTuple):
    """L leaves with N places for points in all. Row n stands for padding and for absent rows."""

    points: Array  # [D, N, d] float64, leaf by leaf
    rows: Array  # [D, M|1, N] int64
    boxes: Array  # [D, M|1, 2L, 1 + 2d] float64, by node
    axes: Array  # [D, L] int64: the feature of the cut between each leaf and the one before it
    cuts: Array  # [D, L] float64: where that cut is, in `tilted` coordinates

    @property
    def leaves(self) -> int:
        return self.axes.shape[1]

    @property
    def leaf_size(self) -> int:
        return self.points.shape[1] // self.leaves


def tilted(points: Array) -> Array:
    """``[D, n, d]`` coordinates in which to cut: each feature plus a trace of all, which orders its equal values.

    Otherwise a cut through a flag or a count would part its ties at random, and both sides would span the same
    box. Cuts decide only where a search starts, so their rounding changes no result.
    """
    xp = namespace(points)
    shares = _TILT * xp.sqrt(xp.arange(1, points.shape[2] + 1, dtype=xp.float64))  # unequal, for lattices
    bounded = xp.minimum(xp.maximum(points, -1 / _TILT), 1 / _TILT)  # so that a huge feature drowns no other
    return points + bounded @ shares[:, None]


@kernel
def _bound_leaves(first: int, last: int, points: Array, rows: Array, n: int, boxes: Array) -> None:
    """One item is one leaf of one member."""
    leaves = boxes.shape[2]
    size = points.shape[1] // leaves
    for item in range(first + thread(), last, threads()):
        leaf = item % leaves
        member = item // leaves % rows.shape[1]
        data_set = item // leaves // rows.shape[1]
        lowest = n
        for place in range(leaf * size, (leaf + 1) * size):
            lowest = min(lowest, rows[data_set, member, place])
        boxes[data_set, member, leaf, LOWEST_ROW] = lowest
        for feature in range(points.shape[2]):
            low = _INFINITY
            high = -_INFINITY
            for place in range(leaf * size, (leaf + 1) * size):
                if rows[data_set, member, place] < n:
                    value = points[data_set, place, feature]
                    low = value if value < low else low
                    high = value if value > high else high
            boxes[data_set, member, leaf, low_at(feature)] = low
            boxes[data_set, member, leaf, negated_high_at(feature)] = -high


def _boxes_by_level(points: Array, rows: Array, n: int, levels: int) -> list[Array]:
    """``[D, M, 2**level, 1 + 2d]`` for each level from the root to the leaves."""
    xp = namespace(points)
    sets, members, places = rows.shape
    boxes = [xp.empty((sets, members, 1 << levels, box_width(points.shape[2])), dtype=xp.float64)]
    steps = points.shape[2] * (places >> levels)
    _bound_leaves(sets * members << levels, points, rows, n, boxes[0], steps=steps)
    for _ in range(levels):
        boxes.insert(0, xp.minimum(boxes[0][:, :, 0::2, :], boxes[0][:, :, 1::2, :]))
    return boxes


def _arrange(points: Array, rows: Array, n: int, levels: int, stable: bool) -> tuple[Array, ...]:
    """The rows ``[G, N]`` of G subtrees in the leaf order of their points ``[G, N, d]``, and their axes and cuts.

    One sort along a subtree's widest feature settles two levels, while enough remain for the other features to
    make the leaves roughly square. More would slice thin clusters the wrong way.
    """
    xp = namespace(points)
    subtrees, size, features = points.shape
    if levels == 0:
        return rows, xp.zeros((subtrees, 1), dtype=xp.int64), xp.zeros((subtrees, 1), dtype=xp.float64)
    settled = 2 if levels > features else 1
    parts = 1 << settled

    box = _boxes_by_level(points, rows[:, None, :], n, levels if xp.wide else 0)[0][:, 0, 0, :]
    axis = xp.argmin(box[:, low_at(0) :: 2] + box[:, negated_high_at(0) :: 2], axis=1)  # the widest feature
    subtree = xp.arange(subtrees)
    values = points[subtree, :, axis]
    if xp.wide:  # a GPU has a radix sort for one long vector only
        order = xp.argsort(xp.reshape(values, (-1,)), stable=True)
        order = order[xp.argsort(xp.astype(order // size, xp.int32), stable=True)]
    else:
        order = xp.argsort(values, axis=1, stable=stable) + size * subtree[:, None]
    order = xp.reshape(order, (subtrees * parts, size // parts))
    points, rows = xp.reshape(points, (-1, features)), xp.reshape(rows, (-1,))

    def arrange_parts(block: slice) -> tuple[Array, ...]:
        places = order[block]
        return _arrange(xp.take(points, places, axis=0), xp.take(rows, places), n, levels - settled, stable)

    done = map_blocks(xp, arrange_parts, subtrees * parts, block_size(xp, 32 * (features + 2) * size / parts))
    rows, axes, cuts = done[0] if len(done) == 1 else (xp.concat(arrays) for arrays in zip(*done, strict=True))
    axes[:, 0] = xp.repeat(axis, parts)
    cuts[:, 0] = xp.take(xp.reshape(values, (-1,)), order[:, 0])
    return tuple(xp.reshape(array, (subtrees, -1)) for array in (rows, axes, cuts))


def _repeats_values(points: Array) -> bool:
    """Whether some value of the first feature stands in a data set more than `_FEW_COPIES` times."""
    xp = namespace(points)
    values = xp.sort(points[:, :, 0], axis=1, stable=False)
    return bool(xp.any(values[:, _FEW_COPIES:] == values[:, :-_FEW_COPIES]))


def build_tree(space: Space, leaf_size: int) -> KDTree:
    """A tree whose leaves hold at most ``leaf_size`` points."""
    xp = namespace(space.points)
    sets, n, features = space.points.shape
    levels = (-(-n // leaf_size) - 1).bit_length()
    places = -(-n >> levels) << levels
    points = xp.empty((sets, places, features), dtype=xp.float64)
    points[:, :n, :] = tilted(space.points)
    points[:, n:, :] = _INFINITY  # padding sorts last along every feature
    rows = xp.tile(xp.minimum(xp.arange(places), n), (sets, 1))
    # Stable sorts keep duplicates in row order, so that a search finds the lowest rows together. A GPU's sorts
    # are stable anyway; on a CPU they are slow, and so kept for data that may have many duplicates.
    rows, axes, cuts = _arrange(points, rows, n, levels, xp.wide or _repeats_values(points[:, :n, :]))
    points[:, :n, :] = space.points
    points = xp.take(xp.reshape(points, (-1, features)), rows + places * xp.arange(sets)[:, None], axis=0)

    members = space.present.shape[1]
    first_row = n * xp.reshape(xp.arange(sets * members), (sets, members, 1))
    present = xp.take(xp.reshape(space.present, (-1,)), first_row + xp.minimum(rows, n - 1)[:, None, :])
    rows = xp.where(present, rows[:, None, :], n)
    boxes = _boxes_by_level(points, rows, n, levels)
    return KDTree(points, rows, xp.concat([boxes[0], *boxes], axis=2), axes, cuts)  # there is no node 0
