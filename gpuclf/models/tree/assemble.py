"""From the grower's levels to fitted nodes."""

from typing import NamedTuple

from gpuclf.backend import Array, namespace
from gpuclf.models.tree.nodes import Nodes, first_children
from gpuclf.models.tree.regression import NodeTargets
from gpuclf.ops.scatter import put, scatter_sum
from gpuclf.ops.trees.records import Level, Splits, SplitSearch
from gpuclf.ops.trees.routes import Forks, pack_routes
from gpuclf.ops.trees.shares import class_fractions


class Layer(NamedTuple):
    """All nodes of one depth."""

    nodes: Level
    targets: NodeTargets | None  # in regression


class SplitNodes(NamedTuple):
    """The nodes of one depth that were split."""

    node: Array  # numbered through all depths
    splits: Splits
    n_children: Array
    branch: Array  # of each child


def assemble(search: SplitSearch, layers: list[Layer], split_nodes: list[SplitNodes], unit: Array) -> Nodes:
    """Layered nodes, for trees in which one count has the weight ``unit[T]``."""
    xp, roots = namespace(unit), unit.shape[0]
    tree = xp.concat([layer.nodes.tree for layer in layers])
    size = xp.astype(xp.concat([layer.nodes.size for layer in layers]), xp.int32)
    totals = xp.concat([layer.nodes.totals for layer in layers])
    widths = xp.asarray([layer.nodes.size.shape[0] for layer in layers[:-1]], dtype=xp.int64)
    depth = xp.cumulative_sum(scatter_sum(xp.cumulative_sum(widths), None, tree.shape[0]), dtype=xp.int32)
    weight = xp.astype(totals[:, -1], xp.float64) * (unit if roots == 1 else unit[tree])
    if search.regression:
        targets = [layer.targets for layer in layers if layer.targets is not None]
        value = xp.concat([part.mean for part in targets])[:, None]
        variance = xp.concat([part.variance for part in targets])
    else:
        value, variance = class_fractions(totals), None
    routes = pack_routes(_forks(search, split_nodes, tree.shape[0], roots))
    return Nodes(routes, xp.astype(tree, xp.int32), depth, size, weight, value, variance)


def _forks(search: SplitSearch, split_nodes: list[SplitNodes], count: int, roots: int) -> Forks:
    xp = namespace(search.multiway)
    n_children, category = xp.zeros(count, dtype=xp.int32), xp.zeros(count, dtype=xp.int32)
    feature, threshold = xp.zeros(count, dtype=xp.int64), xp.zeros(count, dtype=xp.float64)
    multiway, missing_left = xp.zeros(count, dtype=xp.bool), xp.zeros(count, dtype=xp.bool)
    if split_nodes:
        node = xp.concat([part.node for part in split_nodes])
        n_children = put(n_children, node, xp.concat([part.n_children for part in split_nodes]))
        feature = put(feature, node, xp.concat([part.splits.feature for part in split_nodes]))
        threshold = put(threshold, node, xp.concat([part.splits.threshold for part in split_nodes]))
        missing_left = put(missing_left, node, xp.concat([part.splits.missing_left for part in split_nodes]))
    if search.has_multiway:
        multiway = search.multiway[feature]
        category = xp.concat([category[:roots], *(xp.astype(part.branch, xp.int32) for part in split_nodes)])
    return Forks(n_children, first_children(n_children, roots), feature, multiway, threshold, missing_left, category)
