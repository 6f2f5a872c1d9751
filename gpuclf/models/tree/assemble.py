"""From the grower's levels to fitted nodes."""

from typing import NamedTuple, Self

from gpuclf.backend import Array, map_arrays, namespace
from gpuclf.models.tree.nodes import Nodes, concat_records, first_children
from gpuclf.models.tree.regression import NodeTargets
from gpuclf.ops.scatter import put, repeat_numbers
from gpuclf.ops.trees.records import Children, Splits, SplitSearch
from gpuclf.ops.trees.routes import Forks, pack_routes
from gpuclf.ops.trees.shares import class_fractions


class Layer(NamedTuple):
    """What is kept of all places of one depth, vacant ones included. The fields are as in `Level`."""

    tree: Array
    size: Array
    totals: Array
    targets: NodeTargets | None  # in regression


class SplitNodes(NamedTuple):
    """What is kept of the nodes of one depth for which a split was sought."""

    node: Array  # its place, counted through all depths
    n_children: Array
    feature: Array
    threshold: Array
    missing_left: Array
    branch: Array | None  # of each child, if splits may be multiway

    @classmethod
    def of(cls, search: SplitSearch, node: Array, splits: Splits, children: Children) -> Self:
        branch = children.branch if search.has_multiway else None
        return cls(node, children.count, splits.feature, splits.threshold, splits.missing_left, branch)


def assemble(search: SplitSearch, layers: list[Layer], split_nodes: list[SplitNodes], unit: Array) -> Nodes:
    """Layered nodes, for trees in which one count has the weight ``unit[T]``."""
    xp, roots = namespace(unit), unit.shape[0]
    places: Layer = concat_records(layers)
    count = places.size.shape[0]
    widths = xp.asarray([layer.size.shape[0] for layer in layers], dtype=xp.int64)
    depth = repeat_numbers(widths, count, xp.int32)
    forks = _forks(search, split_nodes, count)
    if roots + int(xp.sum(forks.n_children)) < count:  # drop the vacant places
        kept = xp.nonzero((places.size > 0) | (depth == 0))[0]
        places, depth, forks = map_arrays(lambda field: xp.take(field, kept, axis=0), (places, depth, forks))
    routes = pack_routes(forks._replace(first_child=first_children(forks.n_children, roots)))
    tree, size, totals, targets = places
    weight = xp.astype(totals[:, -1], xp.float64) * (unit if roots == 1 else unit[tree])
    value, variance = (class_fractions(totals), None) if targets is None else (targets.mean[:, None], targets.variance)
    return Nodes(routes, xp.astype(tree, xp.int32), depth, xp.astype(size, xp.int32), weight, value, variance)


def _forks(search: SplitSearch, split_nodes: list[SplitNodes], count: int) -> Forks:
    """Of all places, without their first children."""
    xp = namespace(search.multiway)
    n_children, category = xp.zeros(count, dtype=xp.int32), xp.zeros(count, dtype=xp.int32)
    feature, threshold = xp.zeros(count, dtype=xp.int64), xp.zeros(count, dtype=xp.float64)
    multiway, missing_left = xp.zeros(count, dtype=xp.bool), xp.zeros(count, dtype=xp.bool)
    if split_nodes:
        split: SplitNodes = concat_records(split_nodes)
        n_children = put(n_children, split.node, split.n_children)
        feature = put(feature, split.node, split.feature)
        threshold = put(threshold, split.node, split.threshold)
        missing_left = put(missing_left, split.node, split.missing_left)
        if split.branch is not None:
            category = xp.concat([category[: count - split.branch.shape[0]], xp.astype(split.branch, xp.int32)])
    if search.has_multiway:
        multiway = search.multiway[feature]
    return Forks(n_children, None, feature, multiway, threshold, missing_left, category)
