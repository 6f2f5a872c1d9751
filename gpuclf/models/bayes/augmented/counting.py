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
from gpuclf.ops.rows import columns, reduce_rows
from gpuclf.ops.scatter import scatter_sum

_ROWS_FOR_EACH_CELL = 8  # a table with more cells costs more to sum than its single pass saves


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

    def codes(self, X: Array) -> Array:
        """``[..., d, q]`` from ``X[..., q, d]``, with -1 for anything that has no slot."""
        xp = namespace(X)
        x = columns(X)
        valid = (x >= 0) & (x < xp.astype(self.widths, xp.float64)[:, None]) & (x == xp.floor(x))
        return xp.astype(xp.where(valid, x, -1.0), xp.int64)

    def places(self, codes: Array) -> Array:
        """The slots of codes ``[..., d, q]``, or -1."""
        return namespace(codes).where(codes >= 0, self.starts[:, None] + codes, -1)


def parent_codes(codes: Array, parents: Array) -> Array:
    """``[D, M, d, q]``: each feature's parent's code, or 0 for a root, from ``[D, 1, d, q]`` and ``[D, M, d]``."""
    xp = namespace(codes)
    sets, _, features, rows = codes.shape
    lines = xp.maximum(parents, 0) + xp.arange(sets)[:, None, None] * features
    taken = xp.take(xp.reshape(codes, (-1, rows)), xp.reshape(lines, (-1,)), axis=0)
    return xp.where(parents[..., None] >= 0, xp.reshape(taken, (*lines.shape, rows)), 0)


def count_pairs(batch: Batch, places: Array, others: Array, shape: tuple[int, int]) -> Array:
    """``[D, M, K, *shape]``: the weight of the rows with each class, place and other code.

    ``places`` and ``others`` broadcast to ``[D, M, features, n]``. A pair counts only where neither is -1.
    """
    xp = batch.xp
    lead = (batch.n_sets, batch.n_members)
    padded = (*lead, batch.n_classes, shape[1] + 1, shape[0] + 1)  # each -1 is counted first, and dropped
    first_class = xp.reshape(xp.arange(math.prod(lead)) * batch.n_classes, (*lead, 1))

    def block(rows: slice) -> Array:
        lines = (first_class + batch.y[..., rows])[..., None, :] * padded[-2] + 1 + others[..., rows]
        cells = (lines * padded[-1] + 1) + places[..., rows]
        return scatter_sum(cells, None if batch.weights is None else batch.weights[..., None, rows], math.prod(padded))

    row_bytes = 24 * math.prod(lead) * places.shape[2]
    sums = reduce_rows(xp, block, batch.n_rows, row_bytes=row_bytes, result_bytes=8 * math.prod(padded))
    return xp.astype(xp.reshape(sums, padded)[..., 1:, 1:], xp.float64).mT


def count_with_later(batch: Batch, codes: Array, places: Array, widths: tuple[int, ...]) -> Iterator[Array]:
    """For each feature but the last, ``[D, M, K, its values, later slots]``: `count_pairs` with all later features.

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
        for digit, base in enumerate(bases):
            by_digit = xp.reshape(counts, (*counts.shape[:3], math.prod(bases[:digit]), base, -1, count))
            yield xp.sum(by_digit[..., 1:, :, sum(widths[: first + digit + 1]) :], axis=(3, 5))
        first += len(bases)
