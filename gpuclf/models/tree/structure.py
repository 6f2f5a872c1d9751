"""One fitted tree under scikit-learn's array names."""

from dataclasses import dataclass
from typing import Self

from gpuclf.backend import Array, namespace
from gpuclf.models.tree.nodes import Nodes
from gpuclf.ops.trees.descend import MISSING_RIGHT, MULTIWAY
from gpuclf.ops.trees.records import MISSING

LEAF = -1
UNDEFINED = -2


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
        xp, (link, threshold, n_children, category) = namespace(nodes.tree), nodes.routes
        leaf, n_children = link == 0, xp.astype(n_children, xp.int64)
        by_category = (link[nodes.parents()] & MULTIWAY != 0) & (nodes.depth > 0)
        return cls(
            children_left=xp.where(leaf, LEAF, nodes.first_child),
            children_right=xp.where(leaf, LEAF, nodes.first_child + n_children - 1),
            n_children=n_children,
            feature=xp.where(leaf, UNDEFINED, nodes.feature),
            threshold=xp.where(leaf, float(UNDEFINED), threshold),
            missing_go_to_left=~leaf & (link & (MISSING_RIGHT | MULTIWAY) == 0),
            category=xp.astype(xp.where(by_category, xp.where(category == MISSING, -1, category), UNDEFINED), xp.int64),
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
