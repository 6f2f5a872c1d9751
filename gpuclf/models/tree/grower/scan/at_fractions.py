"""Splits at given fractions of the features' ranges, in array code. It specifies ``columnwise/random.py``."""

from math import inf

from gpuclf.backend import Array, namespace
from gpuclf.models.tree.grower.records import Splits
from gpuclf.models.tree.grower.scan.orderings import Scan, Values
from gpuclf.models.tree.grower.scan.portable import portable_splits, values_of
from gpuclf.models.tree.grower.thresholds import thresholds_between
from gpuclf.ops.segments import lay_end_to_end


def splits_at(scan: Scan, values: Values, fractions: Array) -> Splits:
    """`Layout.random_splits` at ``fractions[N, S]``, from the lists of the `Unsorted` layout."""
    xp = namespace(fractions)
    node, _, start = lay_end_to_end(scan.lists.start, scan.nodes.size)
    listed = values_of(scan, values, node, xp.take(scan.features.T, node, axis=1), scan.lists.entries)  # [S, E]
    present = xp.cumulative_sum(xp.astype(~xp.isnan(listed), xp.int64), axis=1, include_initial=True)
    present = xp.take(present, start + scan.nodes.size, axis=1) - xp.take(present, start, axis=1)
    low = xp.take(listed, start, axis=1)
    high = xp.take_along_axis(listed, start + xp.maximum(present - 1, 0), axis=1)
    thresholds = xp.where(low < high, thresholds_between(low, high, fractions.T), inf)
    limit = xp.take(thresholds, node, axis=1)
    is_last_on_the_left = (listed <= limit) & ~(xp.roll(listed, -1, axis=1) <= limit)
    splits = portable_splits(scan, values, may_split=is_last_on_the_left)
    slot = xp.argmax(xp.astype(scan.features == splits.feature[:, None], xp.int8), axis=1, keepdims=True)
    return splits._replace(threshold=xp.take_along_axis(thresholds.T, slot, axis=1)[:, 0])
