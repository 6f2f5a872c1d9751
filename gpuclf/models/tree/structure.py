"""One fitted tree under scikit-learn's array names."""

import math
from dataclasses import dataclass
from typing import Self

from gpuclf.backend import Array, namespace
from gpuclf.models.tree.nodes import Nodes
from gpuclf.ops.trees.words import MISSING

LEAF = -1
UNDEFINED = -2
MISSING_CATEGORY = -1


@dataclass(frozen=True)
class Tree:
    """A tree's nodes in breadth-first order, as arrays on the model's device.

    A node's children are the consecutive nodes from ``children_left`` to ``children_right``; both are -1 at a
    leaf. A split with a branch per category has a NaN threshold.
    """

    children_left: Array
    children_right: Array
    n_children: Array
    feature: Array
    threshold: Array
    missing_go_to_left: Array
    category: Array  # on the branch into a node: a position in ``categories_``, -1 for missing, -2 if there is none
    impurity: Array
    n_node_samples: Array
    weighted_n_node_samples: Array
    value: Array  # [nodes, 1, K] class fractions, or the mean target
    depth: Array

    @classmethod
    def of(cls, nodes: Nodes, criterion: str) -> Self:
        xp, forks, leaf = namespace(nodes.tree), nodes.forks(), nodes.is_leaf
        n_children = xp.astype(forks.n_children, xp.int64)
        category = xp.astype(xp.where(forks.category == MISSING, MISSING_CATEGORY, forks.category), xp.int64)
        return cls(
            children_left=xp.where(leaf, LEAF, forks.first_child),
            children_right=xp.where(leaf, LEAF, forks.first_child + n_children - 1),
            n_children=n_children,
            feature=xp.where(leaf, UNDEFINED, forks.feature),
            threshold=xp.where(leaf, float(UNDEFINED), xp.where(forks.multiway, math.nan, forks.threshold)),
            missing_go_to_left=forks.missing_left & ~(leaf | forks.multiway),
            category=xp.where(forks.multiway[nodes.parents()] & (nodes.depth > 0), category, UNDEFINED),
            impurity=nodes.impurity(criterion),
            n_node_samples=xp.astype(nodes.size, xp.int64),
            weighted_n_node_samples=nodes.weight,
            value=nodes.value[:, None, :],
            depth=xp.astype(nodes.depth, xp.int64),
        )

    @property
    def node_count(self) -> int:
        return self.depth.shape[0]

    @property
    def max_depth(self) -> int:
        return int(self.depth[-1])

    @property
    def n_leaves(self) -> int:
        xp = namespace(self.depth)
        with xp.active():
            return int(xp.count_nonzero(self.n_children == 0))
