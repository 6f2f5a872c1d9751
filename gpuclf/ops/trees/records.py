"""The state of growing trees."""

from typing import NamedTuple, TypeVar

from gpuclf.backend import Array, namespace

NO_FEATURE = -1

R = TypeVar("R", bound=tuple)


class Columns(NamedTuple):
    """The features of D data sets, ranked once for all their trees. A tree that orders categories has its own."""

    values: Array  # [D, d, n] floats. If presorted, ascending with infinity for missing; otherwise by row
    ranks: Array  # [D, d, n]. If presorted, entries in ascending order; otherwise each row's rank
    presorted: bool  # whether trees keep every feature's samples in order, or sort what each node draws
    has_missing: bool


class Limits(NamedTuple):
    """What differs from tree to tree, each ``[T]``."""

    data_set: Array  # which table of `Columns` the tree reads
    min_rows: Array  # in a leaf
    min_weight: Array  # in a leaf
    exact: Array  # whether the weights are small counts, which are scored in integer arithmetic


class SplitSearch(NamedTuple):
    """What stays the same while a batch of trees grows."""

    columns: Columns
    limits: Limits
    criterion: int  # one of those in ``criteria.py``
    table: Array  # from `entropy_table`
    regression: bool
    multiway: Array  # [d] whether a feature splits into a branch per category
    has_multiway: bool
    chunk_length: int
    packed: bool  # whether labels are packed into the weights; see ``packed.py``


class Spare(NamedTuple):
    """The arrays that presorted samples move into. They change places with the samples' own at every level."""

    lists: Array
    tags: Array
    weights: Array
    numbers: Array  # [E] int32, each sample's new number


class Samples(NamedTuple):
    """The samples of a batch of trees. A node owns the same segment of every list."""

    lists: Array  # if presorted, [d, E] entries that ascend within each node; otherwise [1, E] samples' numbers
    tags: Array  # [E] by number; not kept in a packed search
    weights: Array  # [E] by number
    amounts: Array  # [E] what a sample adds to its label's total: its weight, or its weighted residual
    spare: Spare | None = None  # only presorted samples need it


class Level(NamedTuple):
    """Nodes of one depth, each field ``[N]``."""

    tree: Array
    key: Array  # of the node's random stream
    start: Array  # of its segment
    size: Array
    totals: Array  # [N, K + 1] the amount of each label, then the weight
    mixed: Array  # whether the targets differ


class Splits(NamedTuple):
    """Each node's split, each field ``[N]``. A row goes left if its value is at most the threshold."""

    gain: Array  # comparable within a node; -inf if there is no split
    feature: Array  # or `NO_FEATURE`
    threshold: Array  # of no meaning for a multiway feature
    missing_left: Array
    # Only the partition of presorted samples reads these two. The other counts the children itself.
    left_size: Array
    left_totals: Array  # [N, K + 1]


class Children(NamedTuple):
    """The next level. A node's children are consecutive, and in the order of their parents."""

    nodes: Level
    parent: Array  # [children]
    branch: Array  # [children] 0 for left and 1 for right, or a multiway branch
    count: Array  # [parents] int32


def select(record: R, index: Array) -> R:
    """Some of the nodes that a record of arrays ``[N, ...]`` describes."""
    xp = namespace(index)
    return type(record)(*[field[index] if field.ndim == 1 else xp.take(field, index, axis=0) for field in record])


def prefer(best: Splits, other: Splits, better: Array) -> Splits:
    """``other`` where it is better, else ``best``."""
    xp = namespace(better)
    fields = zip(best, other, strict=True)
    return Splits(*(xp.where(better if old.ndim == 1 else better[:, None], new, old) for old, new in fields))
