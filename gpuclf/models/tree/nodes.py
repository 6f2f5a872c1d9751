"""Fitted trees as flat arrays."""

import math
from itertools import pairwise
from typing import NamedTuple

from numpy import float64

from gpuclf.backend import Array, helper, kernel, map_arrays, namespace, to_host
from gpuclf.ops.descent.packed_nodes import (
    NodeSplits,
    PackedNodes,
    feature_of,
    first_child_of,
    pack_nodes,
    unpack_nodes,
    with_first_children,
)
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.segments import lay_end_to_end

_FEW_NODES = 1 << 20  # among which one tree is found sooner by its number than by walking down it


class Nodes(NamedTuple):
    """The nodes of some trees, each field ``[N]``. Within a tree they are in breadth-first order.

    Trees that were grown or extracted together are also *layered*: roots first, then each depth in turn.
    """

    packed: PackedNodes  # for the descent; `splits` says what they mean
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
        return first_child_of(self.packed.link)

    @property
    def feature(self) -> Array:
        """0 at leaves."""
        return feature_of(self.packed.link)

    @property
    def is_leaf(self) -> Array:
        return self.packed.n_children == 0

    def splits(self) -> NodeSplits:
        """The splits, as plain arrays."""
        return unpack_nodes(self.packed)

    def layers(self) -> list[slice]:
        """The nodes of each depth, if layered."""
        xp = namespace(self.depth)
        depths = xp.arange(int(self.depth[-1]) + 2, dtype=xp.int32)
        return [slice(*ends) for ends in pairwise(to_host(xp.searchsorted(self.depth, depths)).tolist())]

    def edges(self) -> tuple[Array, Array]:
        """Every parent and child, in the parents' order."""
        xp = namespace(self.depth)
        return lay_end_to_end(self.first_child, xp.astype(self.packed.n_children, xp.int64))[:2]

    def parents(self) -> Array:
        """``[N]``, if layered. A root is its own parent."""
        xp = namespace(self.depth)
        parent, _ = self.edges()
        return xp.concat([xp.arange(self.n_nodes - parent.shape[0], dtype=xp.int64), parent])

    def tree_by_tree(self) -> Array:
        """``[N]``: each node's number, if the trees lay one after another."""
        xp = namespace(self.tree)
        return xp.argsort(xp.argsort(self.tree, stable=True))

    def bounds(self) -> tuple[Array, Array]:
        """``[N]`` twice, if layered: to reach a node, its parent's feature must be above one and at most the other.

        They are the tightest thresholds on the way down to it, and infinite where there is none.
        """
        xp = namespace(self.depth)
        parents = self.parents()
        node = xp.arange(self.n_nodes, dtype=xp.int64)
        feature = self.feature[parents]  # of the branch into each node
        threshold = self.packed.threshold[parents]
        is_left = node == self.first_child[parents]
        low = xp.full(self.n_nodes, -math.inf, dtype=xp.float64)
        high = xp.full(self.n_nodes, math.inf, dtype=xp.float64)
        for _ in range(int(self.depth[-1])):
            applies = (feature[node] == feature) & (self.depth[node] > 0)
            low = xp.where(applies & ~is_left[node] & (threshold[node] > low), threshold[node], low)
            high = xp.where(applies & is_left[node] & (threshold[node] < high), threshold[node], high)
            node = parents[node]
        return low, high

    def impurity(self, criterion: str) -> Array:
        return impurity_of(self.value, criterion) if self.variance is None else self.variance

    def risk(self, impurity: Array, roots: Array) -> tuple[Array, Array]:
        """Each node's impurity times its share of its tree's weight, and how much its split takes off that."""
        xp = namespace(impurity)
        total = xp.take(self.weight[roots], self.tree)
        risk = impurity * (self.weight / xp.where(total > 0, total, 1.0))
        parent, child = self.edges()
        return risk, xp.where(self.is_leaf, 0.0, risk - scatter_sum(parent, risk[child], self.n_nodes))


def class_fractions(totals: Array) -> Array:
    """``[N, K]`` float64 from totals ``[N, K + 1]``. An empty node's are all 0."""
    xp = namespace(totals)
    count, width = totals.shape
    if not xp.compiled:
        amounts = xp.astype(totals, xp.float64)
        return amounts[:, :-1] / xp.maximum(amounts[:, -1:], 1.0)
    fractions = xp.empty((count, width - 1), dtype=xp.float64)
    _class_fractions[count](totals, fractions, steps=width)
    return fractions


@kernel
def _class_fractions(node: int, /, totals: Array, fractions: Array) -> None:
    """One item is one node. Array code is slow along so short an axis."""
    set_fractions(totals, node, fractions, node)


@helper
def set_fractions(totals: Array, node: int, out: Array, line: int) -> None:
    labels = out.shape[1]
    weight = max(float64(totals[node, labels]), 1.0)
    label = 0
    while label < labels:
        out[line, label] = float64(totals[node, label]) / weight
        label += 1


def impurity_of(fractions: Array, criterion: str) -> Array:
    """``[N]`` Gini impurity, or entropy in bits, of class fractions ``[N, K]``.

    This is the figure that users see and set limits on. Splits are compared by the scores of ``criteria.py``.
    """
    xp = namespace(fractions)
    terms = 1 - fractions if criterion == "gini" else -xp.log2(xp.where(fractions > 0, fractions, 1.0))
    return (fractions * terms) @ xp.ones(fractions.shape[1], dtype=xp.float64) + 0.0


def first_children(n_children: Array, roots: int) -> Array:
    """``[N]``: where the children of layered nodes begin."""
    xp = namespace(n_children)
    return xp.cumulative_sum(n_children, dtype=xp.int64) + (roots - n_children)


def extract(nodes: Nodes, roots: Array, ends: Array | None = None) -> Nodes:
    """The trees at ``roots``, layered and numbered afresh, without nodes that ``ends[N]`` sends elsewhere."""
    xp = namespace(roots)
    if roots.shape[0] == 1 and ends is None and nodes.n_nodes <= _FEW_NODES:
        (index,) = xp.nonzero(nodes.tree == nodes.tree[roots])
        kept = map_arrays(lambda field: xp.take(field, index, axis=0), nodes)
        packed = with_first_children(kept.packed, first_children(kept.packed.n_children, 1))
        return kept._replace(packed=packed, tree=xp.zeros_like(kept.tree))
    index = roots
    tree = xp.arange(roots.shape[0], dtype=xp.int32)
    layers = []
    while index.shape[0]:
        first = first_child_of(nodes.packed.link[index])
        n_children = nodes.packed.n_children[index]
        if ends is not None:
            n_children = xp.where(ends[first] == first, n_children, 0)
        layers.append((index, tree, n_children))
        parent, index, _ = lay_end_to_end(first, xp.astype(n_children, xp.int64))
        tree = tree[parent]
    index, tree, n_children = (xp.concat(parts) for parts in zip(*layers, strict=True))
    kept = map_arrays(lambda field: xp.take(field, index, axis=0), nodes)
    splits = kept.splits()._replace(n_children=n_children, first_child=first_children(n_children, roots.shape[0]))
    return kept._replace(packed=pack_nodes(splits), tree=tree)
