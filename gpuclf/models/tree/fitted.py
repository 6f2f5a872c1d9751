"""Fitted trees and forests."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from gpuclf.backend import Array, batch_size, namespace
from gpuclf.core.batch import Fitted, Status
from gpuclf.models.tree.nodes import Nodes, extract
from gpuclf.ops.classwise import best_class, safe_divide
from gpuclf.ops.descent.descend import descend
from gpuclf.ops.descent.leaf_sums import LeafSums, Truncations, sum_leaf_values
from gpuclf.ops.descent.packed_nodes import CategoryOrders
from gpuclf.ops.descent.sparse import descend_sparse
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.sparse import SparseRows

NO_WEIGHT = "No row has any weight left to fit on; check sample_weight and class_weight."


@dataclass(frozen=True)
class FittedTrees(Fitted):
    """B trees for each member, of which a candidate averages the first few.

    Trees past the largest of a data set's ``counts`` are not grown: they are empty leaves, which nothing may read.
    """

    nodes: Nodes
    roots: Array  # [D, M, B]
    seeds: Array  # [D, M, B]
    ends: Array | None  # [N, C] as in `Truncations`; None if the trees are truncated already
    cut: Array  # [P] each candidate's truncation
    counts: Array  # [D|1, 1, P] each candidate's number of trees
    status: Array
    gaps: Array  # [d] whether a feature had missing values
    criterion: str
    multiway: bool  # whether any split may have a branch per category
    float32: bool = False  # whether the training data had that dtype
    orders: CategoryOrders | None = None  # with positions [D, M, B, slots], if categories split into two sets
    failure: str = NO_WEIGHT  # why a member failed, if one did

    def leaves(self, X: Array) -> Array:
        """``[D * M, B, q]``: where rows end in the trees before any truncation."""
        xp = namespace(X)
        sets, members, trees = self.roots.shape
        roots = xp.reshape(self.roots, (-1,))
        if is_sparse(X):
            return xp.reshape(descend_sparse(SparseRows.of(X), roots, self.nodes.packed), (sets * members, trees, -1))
        source = xp.arange(sets * members * trees, dtype=xp.int64) // (trees * (members // X.shape[1]))
        tables = xp.reshape(xp.without_repeats(X), (-1, *X.shape[2:]))
        if tables.shape[0] < sets * X.shape[1]:  # small bags are data sets of their own, but share their queries
            source %= tables.shape[0]
        orders = self._orders_of((...,), roots.shape)
        leaves = descend(tables, source, roots, self.nodes.packed, self.multiway, orders)
        return xp.reshape(leaves, (sets * members, trees, -1))

    def _orders_of(self, trees: tuple[Any, ...], shape: tuple[int, ...]) -> CategoryOrders | None:
        """The orders of the trees at an index of ``roots``, with those trees in a new shape."""
        if self.orders is None:
            return None
        positions = self.orders.positions[(*trees, slice(None))]
        return self.orders._replace(positions=namespace(positions).reshape(positions, (*shape, -1)))

    def scores(self, X: Array) -> Array:
        xp = namespace(X)
        shape = self.status.shape
        counts = xp.asarray(xp.reshape(xp.broadcast_to(self.counts, shape), (-1, shape[2])), copy=True)
        truncations = None if self.ends is None else Truncations(self.ends, self.cut)
        sums = LeafSums(counts, truncations=truncations, are_means=True)
        mean = sum_leaf_values(self.leaves(X), self.nodes.value, sums)
        return xp.reshape(mean, (*shape, *mean.shape[2:]))

    def labels(self, X: Array) -> Array:
        if self.roots.shape[2] > 1:
            return super().labels(X)
        xp = namespace(X)
        leaves = self.leaves(X)
        best = self._best_classes
        if self.ends is not None:
            best = best[:, 0][self.ends]
        found = xp.take(xp.take(best, self.cut, axis=1), xp.reshape(leaves, (-1,)), axis=0)
        return xp.permute_dims(xp.reshape(found, (*self.roots.shape[:2], X.shape[-2], -1)), (0, 1, 3, 2))

    @cached_property
    def _best_classes(self) -> Array:
        """``[N, 1]``."""
        xp = namespace(self.roots)
        return xp.astype(best_class(self.nodes.value.T), xp.int32)[:, None]

    def explain(self, status: Status) -> str:
        return self.failure

    def pick(self, data_set: int, member: int, candidate: int) -> Self:
        count = int(self.counts[data_set % self.counts.shape[0], 0, candidate])
        ends = None if self.ends is None else self.ends[:, int(self.cut[candidate])]
        nodes = extract(self.nodes, self.roots[data_set, member, :count], ends)
        xp = namespace(self.roots)
        return replace(
            self,
            nodes=nodes,
            roots=xp.reshape(xp.arange(count, dtype=xp.int64), (1, 1, count)),
            seeds=self.seeds[data_set, member, :count][None, None, :],
            orders=self._orders_of((data_set, member, slice(count)), (1, 1, count)),
            ends=None,
            cut=xp.zeros(1, dtype=xp.int64),
            counts=xp.full((1, 1, 1), count, dtype=xp.int64),
            status=xp.reshape(self.status[data_set, member, candidate], (1, 1, 1)),
        )

    def as_members(self, trees: slice) -> Self:
        """Some trees of one forest, each as a member of its own."""
        xp = namespace(self.roots)
        roots = xp.reshape(self.roots[0, 0, trees], (1, -1, 1))
        seeds = xp.reshape(self.seeds[0, 0, trees], roots.shape)
        orders = self._orders_of((0, 0, trees), roots.shape)
        counts = xp.ones_like(self.counts)
        return replace(self, roots=roots, seeds=seeds, orders=orders, counts=counts, status=xp.zeros_like(roots))

    def block_rows(self, width: int) -> int:
        # Long blocks keep one tree in the cache for many rows.
        sets, members, trees = self.roots.shape
        leaf_bytes = 16 * trees  # for each row and member, with temporaries
        score_bytes = 64 * self.cut.shape[0] * width
        return batch_size(namespace(self.roots), sets * members * (leaf_bytes + score_bytes))

    def importances(self) -> Array:
        """``[d]``: each feature's share of the impurity that splits take off, averaged over one member's trees."""
        xp = namespace(self.roots)
        nodes = self.nodes
        trees = self.roots.shape[2]
        features = self.gaps.shape[0]
        _, decrease = nodes.risk(nodes.impurity(self.criterion), self.roots[0, 0, :])
        place = xp.astype(nodes.tree, xp.int64) * features + nodes.feature
        table = xp.reshape(scatter_sum(place, xp.maximum(decrease, 0.0), trees * features), (trees, features))
        total = xp.sum(safe_divide(table, xp.sum(table, axis=1, keepdims=True)), axis=0)
        return safe_divide(total, xp.sum(total))
