"""What the columns need to know of trees that each put categories in an order of their own."""

from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, move, namespace
from gpuclf.ops.segments import gather


class OwnCategories(NamedTuple):
    """Of c categorical features, the widest of which has L slots: its categories, and a last one for missing."""

    features: np.ndarray  # [c]
    slots: Array  # [D, c, n] each row's
    sizes: Array  # [D, c, L] the rows in each slot
    positions: Array  # [T, c, L] each slot's in each tree, which that tree takes as its value

    def values(self, data_set: Array) -> Array:
        """``[T, c, n]`` float64, for trees on ``data_set[T]``."""
        xp = namespace(data_set)
        trees, count, width = self.positions.shape
        first = width * xp.reshape(xp.arange(trees * count, dtype=xp.int64), (trees, count, 1))
        return gather(xp.astype(self.positions, xp.float64), first + xp.take(self.slots, data_set, axis=0))

    def replace_in(self, table: Array, own: Array, axis: int = 1) -> Array:
        """The table of T trees, with ``own`` in place of these features along an axis."""
        xp = namespace(table)
        source = np.arange(table.shape[axis])
        source[self.features] = len(source) + np.arange(len(self.features))
        own = xp.reshape(own, (*table.shape[:axis], len(self.features), *table.shape[axis + 1 :]))
        return xp.take(xp.concat([table, own], axis=axis), move(source, xp), axis=axis)
