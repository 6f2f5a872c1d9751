"""Building a balanced k-d tree over each data set.

The tree is implicit: node 1 is the root, node i has children 2i and 2i + 1, and all leaves hold equally many
points. Splits go by rank, so clusters, duplicates and outliers cannot unbalance it. A data set's members share
its order of points, and each has boxes round its own rows.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, block_size, helper, kernel, map_blocks, move, namespace
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_max, team_min
from gpuclf.models.neighbors.search.distances import FAR, Space
from gpuclf.ops.segments import order_lines

_INFINITY = math.inf
_CPU_SPAN_LEVELS = 11  # a CPU thread bounds the points under this many levels at once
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


class Measure(NamedTuple):
    """How totals are taken. None stands for the Euclidean plane, where it is compiled in, so that loops unroll."""

    features: int
    squared: bool  # Euclidean; else Manhattan

    @classmethod
    def of(cls, features: int, squared: bool) -> "Measure | None":
        return None if features == 2 and squared else cls(features, squared)


@helper
def measure_of(measure: Measure | None) -> tuple[int, bool]:
    return (2, True) if measure is None else (measure.features, measure.squared)


class KDTree(NamedTuple):
    """L leaves with N places for points in all. Row n stands for padding and for absent rows."""

    points: Array  # [D, N, d] float64, leaf by leaf
    rows: Array  # [D, M|1, N] int64
    boxes: Array  # [D, M|1, 2L, 1 + 2d] float64, by node
    axes: Array  # [D, L] int64, by node: the feature of the split between its children
    thresholds: Array  # [D, L] float64: where that split is, in `tilted` coordinates

    @property
    def leaves(self) -> int:
        return self.axes.shape[1]

    @property
    def leaf_size(self) -> int:
        return self.points.shape[1] // self.leaves


@kernel
def _tilt_each(point: int, /, points: Array, shares: Array, out: Array) -> None:
    trace = 0.0
    for feature in range(points.shape[1]):
        bounded = min(max(points[point, feature], -1 / _TILT), 1 / _TILT)  # so that a huge feature drowns no other
        trace += shares[feature] * bounded
    for feature in range(points.shape[1]):
        out[point, feature] = points[point, feature] + trace


def tilted(points: Array) -> Array:
    """``[..., d]`` coordinates in which to split: each feature plus a trace of all, which orders its equal values.

    Otherwise a split through a boolean or a count would part its ties at random, and both sides would span the same
    box. Splits decide only where a search starts, so their rounding changes no result.
    """
    xp = namespace(points)
    features = points.shape[-1]
    shares = move(_TILT * np.sqrt(np.arange(1, features + 1)), xp)  # unequal, for lattices
    flat = xp.reshape(points, (-1, features))
    out = xp.empty(flat.shape, dtype=xp.float64)
    _tilt_each[flat.shape[0]](flat, shares, out, steps=2 * features)
    return xp.reshape(out, points.shape)


@kernel
def _bound_leaves(data_set: int, member: int, leaf: int, /, points: Array, rows: Array, n: int, boxes: Array) -> None:
    """A team shares a leaf's points, if they are many."""
    size = points.shape[1] // boxes.shape[2]
    lowest = n
    for place in range(leaf * size + lane(), (leaf + 1) * size, lanes()):
        lowest = min(lowest, rows[data_set, member, place])
    lowest = team_min(lowest)
    if lane() == 0:
        boxes[data_set, member, leaf, LOWEST_ROW] = lowest
    for feature in range(points.shape[2]):
        low = _INFINITY
        high = -_INFINITY
        for place in range(leaf * size + lane(), (leaf + 1) * size, lanes()):
            if rows[data_set, member, place] < n:
                value = points[data_set, place, feature]
                low = value if value < low else low
                high = value if value > high else high
        low = team_min(low)
        high = team_max(high)
        if lane() == 0:
            boxes[data_set, member, leaf, low_at(feature)] = low
            boxes[data_set, member, leaf, negated_high_at(feature)] = -high


def _leaf_boxes(points: Array, rows: Array, n: int, levels: int) -> Array:
    """``[D, M, 2**levels, 1 + 2d]``: the boxes round that many equal spans of the points."""
    xp = namespace(points)
    sets, members, places = rows.shape
    boxes = xp.empty((sets, members, 1 << levels, box_width(points.shape[2])), dtype=xp.float64)
    size = places >> levels
    team = WARP if size > 2 * WARP else 1
    _bound_leaves[sets, members, 1 << levels](points, rows, n, boxes, steps=points.shape[2] * size, lanes=team)
    return boxes


def _node_boxes(points: Array, rows: Array, n: int, levels: int) -> Array:
    """``[D, M, 2L, 1 + 2d]``: the box of every node. The place of node 0, which does not exist, is never read."""
    xp = namespace(points)
    leaves = _leaf_boxes(points, rows, n, levels)
    boxes = xp.concat([leaves, leaves], axis=2)
    for level in reversed(range(levels)):
        children = boxes[:, :, 2 << level : 4 << level, :]
        boxes[:, :, 1 << level : 2 << level, :] = xp.minimum(children[:, :, 0::2, :], children[:, :, 1::2, :])
    return boxes


def _subtree_boxes(points: Array, rows: Array, n: int, levels: int) -> Array:
    """``[G, 1 + 2d]``: the box round each subtree's points ``[G, N, d]``."""
    xp = namespace(points)
    # Spans are bounded side by side, and are few enough that the minimum over them is short work.
    span_levels = levels - levels // 3 if xp.gpu_shapes else max(levels - _CPU_SPAN_LEVELS, 0)
    boxes = _leaf_boxes(points, rows[:, None, :], n, span_levels)[:, 0, :, :]
    return xp.min(boxes, axis=1) if span_levels else boxes[:, 0, :]


def _order_on_cpu(values: np.ndarray, lowest: np.ndarray, part: int) -> np.ndarray:
    """`order_lines`, but exact only across the splits at multiples of ``part``.

    NumPy sorts values several times as fast as it ranks them. So each key is a value's height above its line's
    ``lowest``, whose bits order as integers do, with its place written over the last few. If that loses the
    difference between the two values beside a split, as it does above a far outlier, they are ranked after all.
    """
    places = np.arange(values.size).reshape(values.shape)
    place_mask = (1 << values.size.bit_length()) - 1
    keys = (values - np.minimum(lowest, FAR)[:, None]).view(np.int64)  # a line may be all padding
    keys &= ~place_mask
    keys |= places
    keys.sort(axis=1)
    before = keys[:, part - 1 : -1 : part]
    after = keys[:, part::part]
    same_height = (before ^ after) <= place_mask
    if np.any(values.take(before[same_height] & place_mask) != values.take(after[same_height] & place_mask)):
        return (np.argsort(values, axis=1, stable=True) + places[:, :1]).reshape(-1)
    keys &= place_mask
    return keys.reshape(-1)


def _arrange(points: Array, rows: Array, n: int, levels: int) -> tuple[Array, ...]:
    """The rows ``[G, N]`` of G subtrees in the leaf order of their points ``[G, N, d]``, and their axes and thresholds.

    Axes and thresholds are ``[G, L]``, and describe the split between each leaf and the one before it.

    One sort along a subtree's widest feature settles two levels, while enough remain for the other features to
    make the leaves roughly square. More would slice thin clusters the wrong way.
    """
    xp = namespace(points)
    subtrees, size, features = points.shape
    if levels == 0:
        return rows, xp.zeros((subtrees, 1), dtype=xp.int64), xp.zeros((subtrees, 1), dtype=xp.float64)
    settled = 2 if levels > features else 1
    parts = 1 << settled

    box = _subtree_boxes(points, rows, n, levels)
    lows = box[:, low_at(0) :: 2]
    subtree = xp.arange(subtrees)
    axis = xp.argmin(lows + box[:, negated_high_at(0) :: 2], axis=1)  # the widest feature
    values = points[subtree, :, axis]
    # Both keep duplicates in row order, so that a search finds the lowest rows together.
    order = order_lines(values) if xp.gpu_shapes else _order_on_cpu(values, lows[subtree, axis], size // parts)
    order = xp.reshape(order, (subtrees * parts, size // parts))
    points = xp.reshape(points, (-1, features))
    rows = xp.reshape(rows, (-1,))

    def arrange_parts(block: slice) -> tuple[Array, ...]:
        places = order[block]
        return _arrange(xp.take(points, places, axis=0), xp.take(rows, places), n, levels - settled)

    done = map_blocks(xp, arrange_parts, subtrees * parts, block_size(xp, 32 * (features + 2) * size / parts))
    rows, axes, thresholds = done[0] if len(done) == 1 else (xp.concat(arrays) for arrays in zip(*done, strict=True))
    xp.reshape(axes, (subtrees, parts, -1))[:, :, 0] = axis[:, None]
    thresholds[:, 0] = xp.take(xp.reshape(values, (-1,)), order[:, 0])
    return tuple(xp.reshape(array, (subtrees, -1)) for array in (rows, axes, thresholds))


def _by_node(by_leaf: Array) -> Array:
    """``[D, L]``: at each inner node, the entry of its right child's first leaf.

    A descent then finds the top levels close together, in the cache.
    """
    xp = namespace(by_leaf)
    leaves = by_leaf.shape[1]
    levels = [np.arange(leaves >> depth, leaves, 2 * leaves >> depth) for depth in range(1, leaves.bit_length())]
    return xp.take(by_leaf, move(np.concatenate([[0], *levels]), xp), axis=1)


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
    rows, axes, thresholds = _arrange(points, rows, n, levels)
    points[:, :n, :] = space.points
    first_place = xp.arange(0, sets * places, places)[:, None]
    points = xp.take(xp.reshape(points, (-1, features)), rows + first_place, axis=0)

    members = space.present.shape[1]
    first_row = xp.reshape(xp.arange(0, sets * members * n, n), (sets, members, 1))
    present = xp.take(xp.reshape(space.present, (-1,)), first_row + xp.minimum(rows, n - 1)[:, None, :])
    rows = xp.where(present, rows[:, None, :], n)
    return KDTree(points, rows, _node_boxes(points, rows, n, levels), _by_node(axes), _by_node(thresholds))
