"""What the stages of a level hand to each other, whatever the layout."""

from typing import NamedTuple, Self

from gpuclf.backend import Array, Namespace, namespace
from gpuclf.models.tree.grower.chunks import Chunks, make_chunks

NO_FEATURE = -1


class SplitSearch(NamedTuple):
    """What stays the same while a block of trees grows."""

    data_set: Array  # [T] whose columns the tree reads
    min_rows: Array  # [T] in a leaf
    min_weight: Array  # [T] in a leaf
    in_integers: Array  # [T] whether scores are summed as integers; see ``criteria.py``
    criterion: int  # one of those in ``criteria.py``
    table: Array  # from `entropy_table`
    regression: bool
    multiway: Array  # [d] whether a feature splits into a branch per category
    has_multiway: bool
    n_rows: int
    chunk_length: int

    @property
    def n_features(self) -> int:
        return self.multiway.shape[0]


class Level(NamedTuple):
    """The nodes of one depth, each field ``[N]``."""

    tree: Array
    key: Array  # of the node's random stream
    start: Array  # of its segment: the places that its samples have in each of the layout's lists
    size: Array
    totals: Array  # [N, K + 1] the amount of each label, then the weight
    mixed: Array  # whether the targets differ


class PickedNodes(NamedTuple):
    """The nodes of a level for which a split is sought. The fields from ``tree`` to ``totals`` are as in `Level`."""

    place: Array  # [N] in the level
    tree: Array
    key: Array
    start: Array
    size: Array
    totals: Array
    chunks: Chunks

    @property
    def n_nodes(self) -> int:
        return self.place.shape[0]

    def subset(self, index: Array) -> Self:
        place, tree, key, start, size, totals = (take_nodes(field, index) for field in self[:-1])
        return type(self)(place, tree, key, start, size, totals, make_chunks(size, self.chunks.length))


class Splits(NamedTuple):
    """Each node's split, each field ``[N]``. A row goes left if its value is at most the threshold."""

    gain: Array  # or the gain ratio. It is comparable within a node, and -inf if there is no split
    feature: Array  # or `NO_FEATURE`
    threshold: Array  # of no meaning for a multiway feature
    missing_left: Array
    # `Unsorted` counts the children itself, so a splitter that takes no other layout may leave these two at 0.
    left_size: Array
    left_totals: Array  # [N, K + 1]


class Branches(NamedTuple):
    """How children hang from their parents."""

    parent: Array  # [children]
    branch: Array  # [children] 0 for left and 1 for right, or a multiway branch

    @classmethod
    def two_way(cls, xp: Namespace, parents: int) -> Self:
        child = xp.arange(2 * parents, dtype=xp.int64)
        return cls(parent=child >> 1, branch=child & 1)


class Children(NamedTuple):
    """The next level. A node's children are consecutive, and in the order of their parents.

    A node without a split still has two places. They are *vacant*: their size is 0. So no one need wait for a GPU to
    say how many children there are.
    """

    level: Level
    branches: Branches | None = None  # only if splits may be multiway; otherwise they are `Branches.two_way`


def empty_splits(nodes: PickedNodes, count: int | None = None) -> Splits:
    """One for each node, or so many."""
    xp = namespace(nodes.totals)
    count = nodes.n_nodes if count is None else count
    return Splits(
        gain=xp.empty(count, dtype=xp.float64),
        feature=xp.empty(count, dtype=xp.int64),
        threshold=xp.empty(count, dtype=xp.float64),
        missing_left=xp.empty(count, dtype=xp.bool),
        left_size=xp.empty(count, dtype=xp.int64),
        left_totals=xp.empty((count, nodes.totals.shape[1]), dtype=xp.int64),
    )


def is_mixed(totals: Array) -> Array:
    """``[N]``: whether more than one label has weight."""
    return namespace(totals).max(totals[:, :-1], axis=1) < totals[:, -1]


def take_nodes(field: Array, index: Array) -> Array:
    """Some lines of ``field[N, ...]``."""
    return field[index] if field.ndim == 1 else namespace(field).take(field, index, axis=0)


def prefer(best: Splits, other: Splits, better: Array) -> Splits:
    """``other`` where it is better, else ``best``."""
    xp = namespace(better)
    fields = zip(best, other, strict=True)
    return Splits(*(xp.where(better if old.ndim == 1 else better[:, None], new, old) for old, new in fields))
