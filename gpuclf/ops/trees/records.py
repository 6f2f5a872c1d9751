"""The state of growing trees."""

from typing import NamedTuple

from gpuclf.backend import Array, namespace

LOW = 0xFFFFFFFF  # two 32-bit fields share one int64, so that one load fetches both
MISSING = 0x7FFFFFFF  # the rank and the category of a missing value, which sorts last


class Columns(NamedTuple):
    """The features of D data sets, sorted once for all their trees."""

    values: Array  # [D, d, n] float32 or float64: by row; or if presorted by rank, with infinity for missing
    # [D, d, n]. If presorted, rank << 32 | row in ascending order; if not, each row's rank.
    ranks: Array
    presorted: bool
    has_missing: bool


class Rows(NamedTuple):
    """The samples of a batch of trees. A node owns the same segment of every list."""

    # [d, E] rank << 32 | sample, in order within each node; or [1, E] samples, if not presorted.
    lists: Array
    tags: Array  # [E] label << 32 | row; empty if the labels are packed into the weights
    weights: Array  # [E]
    amounts: Array  # [E] what a sample adds to its label's total: its weight, or its weighted residual


class Limits(NamedTuple):
    """What differs from tree to tree, each ``[T]``."""

    data_set: Array
    min_rows: Array  # in a leaf
    min_weight: Array  # in a leaf
    exact: Array  # whether the weights are small counts, which are scored in integer arithmetic


class Level(NamedTuple):
    """Nodes of one depth, each field ``[N]``."""

    tree: Array
    key: Array
    start: Array
    size: Array
    totals: Array  # [N, K + 1] the amount of each label, then the weight
    mixed: Array  # whether the targets differ

    def select(self, index: Array) -> "Level":
        totals = namespace(index).take(self.totals, index, axis=0)
        return Level(self.tree[index], self.key[index], self.start[index], self.size[index], totals, self.mixed[index])


class Splits(NamedTuple):
    """Each node's best split, each field ``[N]``. A row goes left if its value is at most the threshold."""

    gain: Array  # comparable within a node; -inf if there is no split
    feature: Array  # -1 if there is no split
    threshold: Array  # NaN for a branch per category
    missing_left: Array
    left_size: Array
    left_totals: Array  # [N, K + 1]

    def select(self, index: Array) -> "Splits":
        xp = namespace(index)
        return Splits(*(xp.take(field, index, axis=0) for field in self))


def spread(start: Array, size: Array) -> tuple[Array, Array, Array]:
    """Segments laid end to end: each element's segment and its position, and the segments' new starts."""
    xp = namespace(size)
    offsets = xp.cumulative_sum(size, include_initial=True)
    places = xp.arange(int(offsets[-1]), dtype=xp.int64)
    if xp.is_numpy:
        owner = xp.repeat(xp.arange(size.shape[0], dtype=xp.int64), size)
    else:
        owner = xp.searchsorted(offsets, places, side="right") - 1
    return owner, places + (start - offsets[:-1])[owner], offsets[:-1]


def samples_of(rows: Rows, nodes: Level) -> tuple[Array, Array, Array]:
    """The nodes' samples laid end to end: each one's node and its number, and the nodes' new starts."""
    owner, position, start = spread(nodes.start, nodes.size)
    return owner, rows.lists[0, :][position] & LOW, start


def gather(table: Array, index: Array) -> Array:
    """``table.flat[index]``, in the shape of the index."""
    xp = namespace(table)
    return xp.reshape(table, (-1,))[index]


def read_column(table: Array, data_set: Array, feature: Array, owner: Array, row: Array) -> Array:
    """``[..., E]`` from a ``[D, d, n]`` table, for nodes' features ``[..., N]`` and their samples' rows."""
    xp = namespace(table)
    column = (data_set * table.shape[1] + feature) * table.shape[2]
    return gather(table, xp.take(column, owner, axis=-1) + row)
