"""Each member's bins, from its own training rows."""

import math
from typing import NamedTuple

from gpuclf.backend import Array, block_size, map_blocks
from gpuclf.core.batch import Batch
from gpuclf.models.boosting.categories import SMOOTHING_ROWS, as_ranks, rank_levels
from gpuclf.models.boosting.grower.bins import assign_bins, lay_out_bins, quantile_edges
from gpuclf.models.boosting.grower.records import Bins
from gpuclf.models.boosting.settings import BoostSettings, trees_per_round
from gpuclf.models.boosting.weights import FixedPoint
from gpuclf.ops.fixed_point import whole_weights

_QUANTILE_BITS = 27
_BYTES_PER_VALUE = 64  # while a feature is sorted


class BinnedMembers(NamedTuple):
    bins: Bins
    edges: Array  # [B, d, 255]
    ranks: Array  # [G, C, levels of all features]


def bin_members(batch: Batch, y: Array, weights: Array, training: FixedPoint, settings: BoostSettings) -> BinnedMembers:
    """From the classes ``y[G, n]``, and the training rows' ``weights[G, n]`` as given and in fixed point."""
    xp = batch.xp
    members, rows = y.shape
    trees = trees_per_round(batch.n_classes)

    def columns(features: slice) -> Array:
        """``[G, f, n]`` float64."""
        own = xp.astype(xp.contiguous(batch.X[..., features].mT), xp.float64, copy=False)
        return xp.repeat(own, batch.n_members, axis=0)

    least_rows = min(settings.min_samples_leaf, SMOOTHING_ROWS)
    parts = [
        rank_levels(columns(slice(at, at + 1))[:, 0, :], levels, y, training, batch.n_classes, least_rows)
        for at, levels in enumerate(batch.categories)
        if levels
    ]
    ranks = xp.concat([xp.empty((members, batch.n_classes, 0), dtype=xp.float64), *parts], axis=2)
    ranks = xp.contiguous(ranks[:, batch.n_classes - trees :, :])

    shares = whole_weights(weights, _QUANTILE_BITS)
    if bool(xp.all((shares == 0) | (shares == xp.max(shares, axis=1, keepdims=True)))):
        shares = shares > 0  # which gives the same edges from a quicker sort
    if parts:
        shares = xp.repeat(shares, trees, axis=0)

    def bin_features(features: slice) -> tuple[Array, Array]:
        values = columns(features)
        if parts:
            values = xp.reshape(as_ranks(values, batch.categories, ranks, features), (members * trees, -1, rows))
        edges = quantile_edges(values, shares, settings.max_bins)
        return edges, assign_bins(values, edges)

    most = block_size(xp, _BYTES_PER_VALUE * shares.shape[0] * rows)
    blocks = map_blocks(xp, bin_features, batch.n_features, most)
    edges, by_feature = (xp.concat(pieces, axis=1) for pieces in zip(*blocks, strict=True))
    used = xp.count_nonzero(edges < math.inf, axis=2) + 1
    return BinnedMembers(lay_out_bins(by_feature, used), edges, ranks)
