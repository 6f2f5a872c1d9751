"""From the grown levels to fitted nodes."""

from itertools import accumulate
from typing import NamedTuple, Self

from numpy import float64

from gpuclf.backend import Array, kernel, map_arrays, namespace
from gpuclf.models.tree.grower.joining import concat_records
from gpuclf.models.tree.grower.records import NO_FEATURE, Branches, Children, Level, PickedNodes, Splits, SplitSearch
from gpuclf.models.tree.grower.residuals import NodeTargets
from gpuclf.models.tree.nodes import Nodes, class_fractions, first_children, set_fractions
from gpuclf.ops.descent.packed_nodes import NodeSplits, pack_nodes, packed_leaves, two_way_link, with_first_children
from gpuclf.ops.scatter import put, repeat_numbers, scatter_sum

_VACANT = -1  # the depth of a vacant place, until it is dropped


class Places(NamedTuple):
    """What is kept of all places of one level, vacant ones included. The fields are as in `Level`."""

    tree: Array
    size: Array
    totals: Array


class Decisions(NamedTuple):
    """What is kept of the picked nodes of one level, from `PickedNodes` and `Splits`."""

    place: Array
    feature: Array
    threshold: Array
    missing_left: Array


class GrownLevel(NamedTuple):
    places: Places
    targets: NodeTargets | None  # of each place, in regression
    decisions: Decisions
    branches: Branches | None  # as in `Children`

    @classmethod
    def of(
        cls, level: Level, targets: NodeTargets | None, nodes: PickedNodes, splits: Splits, children: Children
    ) -> Self:
        decisions = Decisions(nodes.place, splits.feature, splits.threshold, splits.missing_left)
        return cls(Places(level.tree, level.size, level.totals), targets, decisions, children.branches)

    @classmethod
    def of_leaves(cls, level: Level, targets: NodeTargets | None) -> Self:
        """The last level, where nothing is picked."""
        xp = namespace(level.size)
        decisions = Decisions(*(xp.empty(0, dtype=dtype) for dtype in (xp.int64, xp.int64, xp.float64, xp.bool)))
        return cls(Places(level.tree, level.size, level.totals), targets, decisions, branches=None)

    @property
    def n_places(self) -> int:
        return self.places.size.shape[0]


def store_levels(search: SplitSearch, levels: list[GrownLevel], unit: Array) -> Nodes:
    """Layered nodes, for trees in which one count has the weight ``unit[T]``. The list is emptied."""
    xp = namespace(unit)
    roots = unit.shape[0]
    targets: NodeTargets | None = concat_records([level.targets for level in levels])
    if xp.compiled and not search.has_multiway:
        nodes = _store_by_kernels(levels, unit)
    else:
        nodes = _store_by_arrays(search, levels, unit)
    if targets is not None:
        nodes = nodes._replace(value=targets.mean[:, None], variance=targets.variance)
    if roots + int(xp.sum(nodes.packed.n_children, dtype=xp.int64)) == nodes.n_nodes:
        return nodes
    kept = xp.nonzero(nodes.depth != _VACANT)[0]
    nodes = map_arrays(lambda field: xp.take(field, kept, axis=0), nodes)
    return nodes._replace(packed=with_first_children(nodes.packed, first_children(nodes.packed.n_children, roots)))


def _store_by_arrays(search: SplitSearch, levels: list[GrownLevel], unit: Array) -> Nodes:
    xp = namespace(unit)
    roots = unit.shape[0]
    widths = [level.n_places for level in levels]
    count = sum(widths)
    picked = []
    parents = [xp.empty(0, dtype=xp.int64)]
    categories = [xp.zeros(roots, dtype=xp.int64)]
    for level, above in zip(levels, accumulate(widths, initial=0), strict=False):
        picked.append(level.decisions.place + above)
        if level.branches is not None:
            parents.append(picked[-1][level.branches.parent])
            categories.append(level.branches.branch)
    place = xp.concat(picked)
    tree, size, totals = concat_records([level.places for level in levels])
    decisions = concat_records([level.decisions for level in levels])
    levels.clear()
    if search.has_multiway:
        parent = xp.concat(parents)  # of each place but the roots
        category = xp.astype(xp.concat(categories), xp.int32)
    else:
        parent = place[Branches.two_way(xp, place.shape[0]).parent]
        category = xp.zeros(count, dtype=xp.int32)

    def at_places(values: Array) -> Array:
        return put(xp.zeros(count, dtype=values.dtype), place, values)

    feature = at_places(decisions.feature)
    is_split = at_places(decisions.feature != NO_FEATURE)
    places_below = scatter_sum(parent, None, count)
    splits = NodeSplits(
        n_children=xp.astype(xp.where(is_split, places_below, 0), xp.int32),
        first_child=first_children(places_below, roots),
        feature=feature,
        multiway=search.multiway[feature],
        threshold=at_places(decisions.threshold),
        missing_left=at_places(decisions.missing_left),
        category=category,
    )
    depth = repeat_numbers(xp.asarray(widths, dtype=xp.int64), count, xp.int32)
    return Nodes(
        packed=pack_nodes(splits),
        tree=xp.astype(tree, xp.int32),
        depth=xp.concat([depth[:roots], xp.where(is_split[parent], depth[roots:], _VACANT)]),
        size=xp.astype(size, xp.int32),
        weight=xp.astype(totals[:, -1], xp.float64) * unit[tree],
        value=class_fractions(totals),
        variance=None,
    )


def _store_by_kernels(levels: list[GrownLevel], unit: Array) -> Nodes:
    """For two-way splits."""
    xp = namespace(unit)
    count = sum(level.n_places for level in levels)
    tree, depth, size = [xp.empty(count, dtype=xp.int32) for _ in range(3)]
    weight = xp.empty(count, dtype=xp.float64)
    value = xp.empty((count, levels[0].places.totals.shape[1] - 1), dtype=xp.float64)
    nodes = Nodes(packed_leaves(xp, count), tree, depth, size, weight, value, variance=None)
    above = count
    while levels:  # the deepest first, since a level marks the vacant places of the next
        level = levels.pop()
        above -= level.n_places
        _store_level[level.n_places](level.places, level.decisions, unit, len(levels), above, nodes, steps=10)
    return nodes


@kernel
def _store_level(
    item: int, /, places: Places, decisions: Decisions, unit: Array, depth: int, above: int, nodes: Nodes
) -> None:
    """One item is one place, and the decision of the same number if there is one.

    So many places lie ``above`` the level.
    """
    node = above + item
    tree = places.tree[item]
    nodes.tree[node] = tree
    nodes.depth[node] = depth
    nodes.size[node] = places.size[item]
    nodes.weight[node] = float64(places.totals[item, places.totals.shape[1] - 1]) * unit[tree]
    set_fractions(places.totals, item, nodes.value, node)
    if item < decisions.place.shape[0]:
        parent = above + decisions.place[item]
        left_child = above + places.size.shape[0] + 2 * item
        if decisions.feature[item] == NO_FEATURE:
            nodes.depth[left_child] = _VACANT
            nodes.depth[left_child + 1] = _VACANT
        else:
            nodes.packed.link[parent] = two_way_link(decisions.feature[item], decisions.missing_left[item], left_child)
            nodes.packed.threshold[parent] = decisions.threshold[item]
            nodes.packed.n_children[parent] = 2
