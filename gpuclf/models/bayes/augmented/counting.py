"""Counting the values of categorical features, alone and in pairs.

The values of all features lie side by side in S *slots*, and the widest feature has C of them. A missing value has
the code -1.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from gpuclf.backend import Array, Namespace, move, namespace
from gpuclf.core.batch import Batch
from gpuclf.ops.rows import reduce_rows
from gpuclf.ops.scatter import scatter_sum

_ROWS_FOR_EACH_CELL = 8  # a table with more cells costs more to sum than its single pass saves


def whole_numbers(x: Array) -> Array:
    """The floats ``x``, with -1 for any but 0, 1, 2 and so on."""
    xp = namespace(x)
    return xp.where((x >= 0) & (x == xp.floor(x)), x, -1.0)


class ValueSlots(NamedTuple):
    """Which slot stands for which value of which feature."""

    widths: Array  # [d]
    starts: Array  # [d] each feature's first slot
    features: Array  # [S] each slot's feature
    values: Array  # [S] each slot's code

    @classmethod
    def of(cls, widths: tuple[int, ...], xp: Namespace) -> Self:
        starts = np.cumsum([0, *widths[:-1]])
        features = np.repeat(np.arange(len(widths)), widths)
        return move(cls(np.array(widths), starts, features, np.arange(len(features)) - starts[features]), xp)

    def membership(self) -> Array:
        """``[S, d]`` of 0 and 1. A product with it sums over each feature's slots."""
        xp = namespace(self.features)
        return xp.astype(self.features[:, None] == xp.arange(self.widths.shape[0]), xp.float64)

    def codes(self, numbers: Array) -> Array:
        """From `whole_numbers` ``[..., d, q]``, with -1 for any that has no slot."""
        xp = namespace(numbers)
        return xp.astype(xp.where(numbers < xp.astype(self.widths, xp.float64)[:, None], numbers, -1.0), xp.int64)

    def places(self, codes: Array) -> Array:
        """The slots of codes ``[..., d, q]``, or -1."""
        return namespace(codes).where(codes >= 0, self.starts[:, None] + codes, -1)


def count_pairs(batch: Batch, places: Array, others: Array, shape: tuple[int, int]) -> Array:
    """``[D, M, K, *shape]``: the weight of each class's rows for each pair of a place and another number.

    ``places`` and ``others`` broadcast to ``[D, M, features, n]``. A place of -1 is not counted.
    """
    xp = batch.xp
    lead = (batch.n_sets, batch.n_members)
    padded = (*lead, batch.n_classes, shape[1], shape[0] + 1)  # the place -1 is counted first, and dropped
    first_class = xp.reshape(xp.arange(math.prod(lead)) * batch.n_classes, (*lead, 1))
    first_cells = ((first_class + batch.y) * math.prod(padded[-2:]) + 1)[..., None, :]

    def block(rows: slice) -> Array:
        cells = (first_cells[..., rows] + others[..., rows] * padded[-1]) + places[..., rows]
        return scatter_sum(cells, None if batch.weights is None else batch.weights[..., None, rows], math.prod(padded))

    row_bytes = 24 * math.prod(lead) * places.shape[2]
    sums = reduce_rows(xp, block, batch.n_rows, row_bytes=row_bytes, result_bytes=8 * math.prod(padded))
    return xp.astype(xp.reshape(sums, padded)[..., 1:], xp.float64).mT


def count_with_parents(batch: Batch, codes: Array, places: Array, parents: Array, widths: tuple[int, ...]) -> Array:
    """``[D, M, K, S, 1 + C]``: `count_pairs` with the codes of the ``parents[D, M, d]``, from -1 up. A root's is 0."""
    xp = batch.xp
    sets, _, features, rows = codes.shape
    digits = xp.concat([xp.ones((sets, 1, 1, rows), dtype=xp.int64), codes + 1], axis=2)  # roots take the first line
    lines = parents + 1 + xp.arange(sets)[:, None, None] * (features + 1)
    taken = xp.take(xp.reshape(digits, (-1, rows)), xp.reshape(lines, (-1,)), axis=0)
    return count_pairs(batch, places, xp.reshape(taken, (*lines.shape, rows)), (sum(widths), 1 + max(widths)))


def count_with_later(
    batch: Batch, codes: Array, places: Array, widths: tuple[int, ...]
) -> Iterator[tuple[slice, Array]]:
    """A few features at a time, and ``[D, M, K, their slots, later slots]``: their pairs with all after their first.

    One pass over the rows serves several narrow features, whose codes are the digits of one number.
    """
    xp = batch.xp
    count = sum(widths)
    most_codes = batch.n_rows * len(widths) // (_ROWS_FOR_EACH_CELL * batch.n_classes * count)
    first = 0
    while first < len(widths) - 1:
        bases = [widths[first] + 1]  # a missing value is the digit 0
        number = codes[:, :, first : first + 1, :] + 1
        for feature in range(first + 1, len(widths) - 1):
            if math.prod(bases) * (widths[feature] + 1) > most_codes:
                break
            bases.append(widths[feature] + 1)
            number = number * bases[-1] + (codes[:, :, feature : feature + 1, :] + 1)
        counts = count_pairs(batch, places[:, :, first + 1 :, :], number, (count, math.prod(bases))).mT
        counts = counts[..., sum(widths[: first + 1]) :]
        own_counts = []
        for digit, base in enumerate(bases):
            by_digit = xp.reshape(counts, (*counts.shape[:3], math.prod(bases[:digit]), base, -1, counts.shape[-1]))
            own_counts.append(xp.sum(by_digit[..., 1:, :, :], axis=(3, 5)))
        yield slice(first, first + len(bases)), xp.concat(own_counts, axis=3)
        first += len(bases)
