"""What a regression tree adds: its samples' residuals take the place of a class's weights."""

from typing import NamedTuple

from gpuclf.backend import Array, namespace
from gpuclf.models.tree.grower.layouts.base import Layout, NumberedLayout
from gpuclf.models.tree.grower.records import Level
from gpuclf.models.tree.grower.words import row_of
from gpuclf.models.tree.weights import FIXED_POINT_BITS
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.scatter import put, scatter_sum
from gpuclf.ops.segments import gather


class NodeTargets(NamedTuple):
    """Each field is ``[N]``."""

    mean: Array
    variance: Array


def centre_targets(layout: Layout, level: Level, targets: Array, member: Array) -> tuple[Level, NodeTargets]:
    """Each node's mean and variance of ``targets[member[tree], n]``. Its samples' amounts become weighted residuals.

    Residuals are taken and scaled afresh in every node, so an outlier costs no precision once it is split off.
    """
    assert isinstance(layout, NumberedLayout)
    xp = namespace(targets)
    count = level.size.shape[0]
    samples = layout.samples
    node, number, start, _ = layout.samples_in(level.tree, level.start, level.size)
    if node.shape[0] == 0:
        return level, NodeTargets(xp.zeros(count, dtype=xp.float64), xp.zeros(count, dtype=xp.float64))
    y = gather(targets, (member[level.tree] * targets.shape[1])[node] + row_of(samples.tags[number]))
    weight = level.totals[:, -1]
    share = xp.astype(samples.weights[number], xp.float64) / xp.astype(weight, xp.float64)[node]
    origin = y[xp.minimum(start, y.shape[0] - 1)]  # one of the node's own targets, so that equal ones cancel exactly
    shifted = y - origin[node]
    shift = scatter_sum(node, share * shifted, count)
    residual = shifted - shift[node]
    variance = scatter_sum(node, share * residual**2, count)
    deviation = scatter_sum(node, share * xp.abs(residual), count)
    amounts = xp.astype(xp.round(safe_divide(share * residual, deviation[node]) * 2.0**FIXED_POINT_BITS), xp.int64)
    totals = xp.stack([scatter_sum(node, amounts, count), weight], axis=1)
    layout.samples = samples._replace(amounts=put(samples.weights, number, amounts))
    return level._replace(totals=totals, mixed=deviation > 0), NodeTargets(origin + shift, variance)
