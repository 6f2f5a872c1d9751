"""What the stages pass to each other.

All sums are of integers, so that no order of adding changes them. A row, a bin or a node has a **pair** of ``int64``:
its ``gradient``, and its ``hessian_and_count``, which holds two sums in one word::

    hessian << count_bits  |  number of training rows

A tree grows in **steps**. Step 0 makes the root, and step t splits one leaf into the nodes 2t − 1 and 2t.
"""

from typing import Any, NamedTuple

from gpuclf.backend import Array, helper

MISSING_BIN = 255  # bins are bytes, and values take those below this one
HISTOGRAM_WORDS = 2 * (MISSING_BIN + 2)  # the most that one feature takes in one node
NO_NODE = -1


class Bins(NamedTuple):
    """Each value's bin, laid out twice: a partition reads one feature, and a histogram whole rows.

    A node's histogram has a run of pairs for each feature: that of its missing values, and then one for each used bin.
    If most values are in bin 0, as those of one-hot columns are, each row lists only w of its features. They include
    feature 0 and all that are in another bin. Either `by_row` or `listed` is empty.
    """

    by_feature: Array  # [B, d, n] uint8
    by_row: Array  # [B, n, d or 0] uint8: each value's place in its feature's run
    listed: Array  # [B, n, 0 or w] int32: the word of the histogram at which each value's pair starts
    starts: Array  # [B, d + 1] the word at which each feature's run starts
    used: Array  # [B, d] how many bins the feature's values have
    words: int  # that hold any table's histogram


class TreeTerms(NamedTuple):
    """What holds for each of the T trees in every round."""

    table: Array  # [T] its table of bins
    count_bits: Array  # [T]
    l2: Array  # [T] float64, in the units of the pairs
    least_hessian: Array  # [T] in a leaf; at least 1
    least_rows: int  # in a leaf
    max_depth: int


class RoundInput(NamedTuple):
    """All that decides one round's trees."""

    bins: Bins
    terms: TreeTerms
    pairs: Array  # [T, 2n] each row's pair, which is 0, 0 if the row does not train
    active: Array  # [T] whether to grow the tree at all
    drawn: Array | None  # [T, N, d] whether a node may split on a feature; None if on any


class Boosters(NamedTuple):
    """R boosters, each with C consecutive trees of the T in a round. Those are for its last C classes."""

    scores: Array  # [R, K, n], which each round adds to
    learning_rate: Array  # [R]


class GrownTrees(NamedTuple):
    """What is kept of some rounds' trees, each field ``[T, rounds, N]``. Places after a tree's nodes mean nothing."""

    first_child: Array  # 0 at a leaf, where the next three fields mean nothing, and after the tree's nodes
    feature: Array
    last_left_bin: Array
    missing_left: Array  # 1 or 0
    value: Array  # what a leaf adds to the scores


class Nodes(NamedTuple):
    """The nodes of the growing trees, each field ``[T, N]``."""

    gradient: Array
    hessian_and_count: Array  # 0 at a place that holds no node
    first_child: Array  # 0 at a leaf
    feature: Array  # that of its best split
    depth: Array
    slot: Array  # which of the tree's histograms is the leaf's


class Splits(NamedTuple):
    """Each node's best split on each feature, each field ``[T, N, d]``."""

    gain: Array  # float64; 0 if there is no split, and then the other fields mean nothing
    last_left_bin: Array
    missing_left: Array
    left_gradient: Array
    left_hessian_and_count: Array


class Tournament(NamedTuple):
    """For each tree, a tournament tree that ranks its leaves by gain."""

    gain: Array  # [T, N] float64: that of a leaf's best split; 0 for any other node
    winners: Array  # [T, 2N] place p has the better of places 2p and 2p + 1, and node i enters at place N + i


class Growth(NamedTuple):
    """What the kernels keep from step to step."""

    nodes: Nodes
    splits: Splits
    tournament: Tournament
    searched: Array  # [T, L] whether the step's new nodes were searched for splits
    runner_up: Array  # [T, L] the best leaf that the step left as it was, or `NO_NODE` if none of those can split


@helper
def row_count_in(hessian_and_count: Any, count_bits: Any) -> Any:
    return hessian_and_count - (hessian_and_count >> count_bits << count_bits)


@helper
def hessian_in(hessian_and_count: Any, count_bits: Any) -> Any:
    return hessian_and_count >> count_bits


@helper
def goes_right(own_bin: Any, last_left_bin: Any, missing_left: Any) -> Any:
    """Whether a row does. With ``missing_left``, 1 is added to each bin modulo 256, so the missing bin becomes 0."""
    return (own_bin + missing_left) & MISSING_BIN > last_left_bin + missing_left
