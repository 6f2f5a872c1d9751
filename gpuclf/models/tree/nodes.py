"""Fitted trees as flat arrays."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from gpuclf.backend import Array, namespace, to_host
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.trees.descend import FEATURE_SHIFT, Routes
from gpuclf.ops.trees.records import LOW, spread


class Nodes(NamedTuple):
    """The nodes of some trees, each field ``[N]``. Within a tree they are in breadth-first order.

    Trees that were grown or extracted together are also *layered*: roots first, then each depth in turn.
    """

    routes: Routes
    tree: Array  # int32
    depth: Array  # int32
    size: Array  # int32 distinct rows
    weight: Array
    value: Array  # [N, K] class fractions, or the mean target
    variance: Array | None  # of the target, in regression

    @property
    def n_nodes(self) -> int:
        return self.tree.shape[0]

    @property
    def first_child(self) -> Array:
        return self.routes.link & LOW

    @property
    def feature(self) -> Array:
        """0 at leaves."""
        return self.routes.link >> FEATURE_SHIFT

    def layers(self) -> list[slice]:
        """The nodes of each depth, if layered."""
        xp = namespace(self.depth)
        depths = xp.arange(int(self.depth[-1]) + 2, dtype=xp.int32)
        return [slice(*ends) for ends in pairwise(to_host(xp.searchsorted(self.depth, depths)).tolist())]

    def edges(self) -> tuple[Array, Array]:
        """Every parent and child, in the parents' order."""
        xp = namespace(self.depth)
        return spread(self.first_child, xp.astype(self.routes.n_children, xp.int64))[:2]

    def parents(self) -> Array:
        """``[N]``, if layered. A root is its own parent."""
        xp = namespace(self.depth)
        parent, _ = self.edges()
        return xp.concat([xp.arange(self.n_nodes - parent.shape[0], dtype=xp.int64), parent])

    def impurity(self, criterion: str) -> Array:
        return impurity_of(self.value, criterion) if self.variance is None else self.variance

    def risk(self, impurity: Array, roots: Array) -> tuple[Array, Array]:
        """Each node's impurity times its share of its tree's weight, and how much its split takes off that."""
        xp = namespace(impurity)
        total = xp.take(self.weight[roots], self.tree)
        risk = impurity * (self.weight / xp.where(total > 0, total, 1.0))
        parent, child = self.edges()
        return risk, xp.where(self.routes.link != 0, risk - scatter_sum(parent, risk[child], self.n_nodes), 0.0)


def impurity_of(fractions: Array, criterion: str) -> Array:
    """``[N]`` Gini impurity, or entropy in bits, of class fractions ``[N, K]``."""
    xp = namespace(fractions)
    terms = 1 - fractions if criterion == "gini" else -xp.log2(xp.where(fractions > 0, fractions, 1.0))
    return (fractions * terms) @ xp.ones(fractions.shape[1], dtype=xp.float64) + 0.0


def link_children(link: Array, n_children: Array, roots: int) -> Array:
    """The links of layered nodes, given all but their first children."""
    xp = namespace(link)
    first = xp.cumulative_sum(n_children, dtype=xp.int64) + (roots - n_children)
    return (link | first) * xp.astype(n_children > 0, xp.int64)


def extract(nodes: Nodes, roots: Array, ends: Array | None = None) -> Nodes:
    """The trees at ``roots``, layered and numbered afresh, without nodes that ``ends[N]`` sends elsewhere."""
    xp = namespace(roots)
    index, tree = roots, xp.arange(roots.shape[0], dtype=xp.int32)
    layers = []
    while index.shape[0]:
        first = nodes.routes.link[index] & LOW
        n_children = nodes.routes.n_children[index]
        if ends is not None:
            n_children = xp.where(ends[first] == first, n_children, 0)
        layers.append((index, tree, n_children))
        parent, index, _ = spread(first, xp.astype(n_children, xp.int64))
        tree = tree[parent]
    index, tree, n_children = (xp.concat(parts) for parts in zip(*layers, strict=True))
    routes = Routes(
        link=link_children(nodes.routes.link[index] & ~LOW, n_children, roots.shape[0]),
        threshold=xp.where(n_children > 0, nodes.routes.threshold[index], math.nan),
        n_children=n_children,
        category=nodes.routes.category[index],
    )
    return Nodes(routes, tree, *(None if field is None else xp.take(field, index, axis=0) for field in nodes[2:]))


def join(parts: Sequence[tuple[Nodes, Array | None]], trees: Sequence[int]) -> tuple[Nodes, Array | None, Array]:
    """Layered groups of ``trees[i]`` trees, each with its ends, as one set of nodes, ends and roots."""
    xp = namespace(parts[0][0].tree)
    if len(parts) == 1:
        return *parts[0], xp.arange(trees[0], dtype=xp.int64)
    columns, first_node, first_tree = [], 0, 0
    for (nodes, ends), count in zip(parts, trees, strict=True):
        link, *routes = nodes.routes
        link = link + xp.astype(link != 0, xp.int64) * first_node
        roots = xp.arange(first_node, first_node + count, dtype=xp.int64)
        ends = None if ends is None else ends + first_node
        columns.append((link, *routes, nodes.tree + first_tree, *nodes[2:], ends, roots))
        first_node, first_tree = first_node + nodes.n_nodes, first_tree + count
    if first_node >= 2**31:
        raise MemoryError("The trees of one batch have more than 2**31 nodes.")
    *fields, ends, roots = (None if pieces[0] is None else xp.concat(pieces) for pieces in zip(*columns, strict=True))
    return Nodes(Routes(*fields[:4]), *fields[4:]), ends, roots
