"""Choosing each feature's parent: the maximum spanning tree of class-conditional mutual information."""

import math

from gpuclf.backend import Array, namespace
from gpuclf.core.batch import Batch
from gpuclf.models.bayes.augmented.counting import ValueSlots, count_with_later
from gpuclf.ops.classwise import safe_divide, small_product

# Informations that are equal on paper differ by rounding, and by device. Within this many nats, the first one wins.
_TIE = 1e-10


def conditional_information(batch: Batch, codes: Array, places: Array, widths: tuple[int, ...], total: Array) -> Array:
    """``[D, M, d, d]``: I(Xᵢ; Xⱼ | class) = Σ p(a, b, k) log [p(a, b, k) p(k) / (p(a, k) p(b, k))].

    A pair uses the rows that have both values, but p is their share of the member's ``total[D, M]`` weight. So a pair
    that is seldom seen counts for little, and one that is never seen gets minus infinity.
    """
    xp = batch.xp
    d = len(widths)
    membership = ValueSlots.of(widths, xp).membership()
    information = xp.full((*total.shape, d, d), -math.inf, dtype=xp.float64)
    for some, counts in count_with_later(batch, codes, places, widths):
        earlier = membership[sum(widths[: some.start]) : sum(widths[: some.stop]), some].T
        later = membership[sum(widths[: some.start + 1]) :, some.start + 1 :]
        joint = safe_divide(counts, total[..., None, None, None])  # p(a, b, k)
        own = _by_feature(joint, later)  # p(a, k)
        other = small_product(earlier, joint)  # p(b, k)
        classes = _by_feature(other, later)  # p(k)
        by_slot = small_product(earlier, _p_log_p(joint)) - _p_log_p(other)
        pairs = xp.sum(_by_feature(by_slot, later) - small_product(earlier, _p_log_p(own)) + _p_log_p(classes), axis=2)
        information[:, :, some, some.start + 1 :] = xp.where(xp.any(classes > 0, axis=2), pairs, -math.inf)
    above_diagonal = xp.where(xp.arange(d)[:, None] < xp.arange(d), information, -math.inf)
    return xp.maximum(above_diagonal, above_diagonal.mT)


def _by_feature(table: Array, membership: Array) -> Array:
    """``table @ membership`` as one product, since CuPy takes many launches to broadcast an operand."""
    xp = namespace(table)
    return xp.reshape(xp.reshape(table, (-1, table.shape[-1])) @ membership, (*table.shape[:-1], membership.shape[1]))


def _p_log_p(p: Array) -> Array:
    xp = namespace(p)
    return p * xp.log(xp.where(p > 0, p, 1.0))


def spanning_tree(information: Array, filled: Array) -> tuple[Array, Array]:
    """Prim's algorithm for all members at once: ``[D, M, d]`` parents, or -1, and an order with parents first.

    The root is the feature with the greatest ``filled[D, M, d]`` share of rows, since gaps in a parent cost its
    children rows. A feature that no pair can reach starts a tree of its own.
    """
    xp = namespace(information)
    d = information.shape[-1]
    features = xp.arange(d, dtype=xp.int64)
    link = filled - 2  # each feature's best link to the tree so far. Any real one is at least 0, and beats this
    parents = xp.full(link.shape, -1, dtype=xp.int64)
    order = []
    for _ in range(d):
        tied = link >= xp.max(link, axis=-1, keepdims=True) - _TIE
        chosen = xp.argmax(xp.astype(tied, xp.int8), axis=-1, keepdims=True)
        order.append(chosen)
        link = xp.where(features == chosen, -math.inf, link)
        offered = xp.take_along_axis(information, chosen[..., None], axis=2)[:, :, 0, :]
        better = (offered > link + _TIE) & (link > -math.inf)
        link = xp.where(better, offered, link)
        parents = xp.where(better, chosen, parents)
    return parents, xp.concat(order, axis=-1)
