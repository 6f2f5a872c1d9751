"""log P(x | k) in a tree-augmented network, with missing values summed out.

Messages pass from the leaves to the root. A slot's *belief* is log P(what is seen of its feature and of that one's
descendants | its value, k). See ``counting.py`` for the S slots and C codes.
"""

import math
from typing import Any, NamedTuple

from numpy import exp, floor, inf, int64, log

from gpuclf.backend import MOST_LANE_STEPS, Array, helper, kernel, namespace
from gpuclf.models.bayes.augmented.counting import ValueSlots, whole_numbers
from gpuclf.ops.classwise import safe_log
from gpuclf.ops.rows import columns


class Network(NamedTuple):
    """Each member has T tables, one for each candidate and class."""

    slots: ValueSlots
    parents: Array  # [D, M, d]; -1 for a root
    order: Array  # [D, M, d] the features, with each parent before its children
    known: Array  # [D, M, S] whether the member met the value
    tables: Array  # [D, M, T, S, C] P(value | parent's code, class); a root uses code 0
    log_tables: Array


class Messages(NamedTuple):
    """What the kernel writes."""

    codes: Array  # [D, M, d, q] of the queries; -1 for a value that is missing or not known
    beliefs: Array  # [D, M, T, S, q], which are set only for such features
    evidence: Array  # [D, M, T, q]


def _can_be_long(network: Network) -> bool:
    """Whether a query's gaps can take more steps than one item of a kernel should."""
    return math.prod(network.tables.shape[-2:]) > MOST_LANE_STEPS


def row_bytes(network: Network) -> int:
    """The working memory of `log_likelihood` for one query."""
    by_kernel = namespace(network.tables).compiled and not _can_be_long(network)
    return (8 if by_kernel else 48) * math.prod(network.tables.shape[:-1])


def log_likelihood(network: Network, X: Array) -> Array:
    """``[D, M, T, q]`` for the queries ``X[D, M|1, q, d]``."""
    xp = namespace(X)
    if not xp.compiled:
        return _portable_log_likelihood(network, X)
    sets, members, tables, count, widest = network.tables.shape
    *_, rows, features = X.shape
    out = Messages(
        codes=xp.empty((sets, members, features, rows), dtype=xp.int64),
        beliefs=xp.empty((sets, members, tables, count, rows), dtype=xp.float64),
        evidence=xp.zeros((sets, members, tables, rows), dtype=xp.float64),
    )
    X = xp.astype(X, xp.float64, copy=False)
    _read_codes[sets, members, rows](network, X, out, steps=features)
    if _can_be_long(network) and bool(xp.any(out.codes < 0)):
        return _portable_log_likelihood(network, X)
    _pass_messages[sets, members, tables, rows](network, out, steps=count * widest / 4)
    return out.evidence


def _portable_log_likelihood(network: Network, X: Array) -> Array:
    """Every feature sends a message for every code of its parent, as if all were missing."""
    xp = namespace(X)
    slots = network.slots
    *lead, count, widest = network.tables.shape
    codes = slots.codes(whole_numbers(columns(X)))
    known = network.known[..., None]
    codes = xp.where(xp.take_along_axis(known, xp.maximum(slots.places(codes), 0), axis=2), codes, -1)
    seen = xp.take(codes, slots.features, axis=2)
    possible = known & ((seen < 0) | (seen == slots.values[:, None]))
    beliefs = safe_log(xp.astype(possible, xp.float64))[:, :, None, ...]  # [D, M, T, S, q]
    evidence = xp.zeros((*lead, codes.shape[-1]), dtype=xp.float64)
    values = xp.arange(widest, dtype=xp.int64)
    for step in reversed(range(X.shape[-1])):
        feature = network.order[..., step : step + 1]  # [D, M, 1]
        start, width = (xp.take_along_axis(a[None, None, :], feature, axis=2) for a in (slots.starts, slots.widths))
        own = xp.minimum(start + values, count - 1)[..., None, :, None]
        belief = xp.where((values < width)[..., None, :, None], xp.take_along_axis(beliefs, own, axis=3), -math.inf)
        top = xp.max(belief, axis=3, keepdims=True)
        top = xp.where(top > -math.inf, top, 0.0)
        sums = xp.take_along_axis(network.tables, own, axis=3).mT @ xp.exp(belief - top)
        # Only a feature with no known value at all has sums of 0, and it says nothing.
        message = xp.log(xp.where(sums > 0, sums, 1.0)) + top  # for each code of the parent
        parent = xp.take_along_axis(network.parents, feature, axis=2)[..., None]
        evidence = evidence + xp.where(parent < 0, message[..., 0, :], 0.0)
        beliefs = beliefs + xp.where((slots.features == parent)[..., None], xp.take(message, slots.values, axis=3), 0.0)
    return evidence


@kernel
def _read_codes(data_set: int, member: int, row: int, /, network: Network, X: Array, out: Messages) -> None:
    """One item is one query. The beliefs about its gaps start at 0, or at minus infinity for values never met."""
    source = member if X.shape[1] > 1 else 0
    for feature in range(X.shape[3]):
        start = network.slots.starts[feature]
        width = network.slots.widths[feature]
        value = X[data_set, source, row, feature]
        code = int64(-1)
        if value >= 0 and value < width and value == floor(value):
            code = int64(value) if network.known[data_set, member, start + int64(value)] else code
        out.codes[data_set, member, feature, row] = code
        if code < 0:
            for table in range(out.beliefs.shape[2]):
                for slot in range(start, start + width):
                    out.beliefs[data_set, member, table, slot, row] = (
                        0.0 if network.known[data_set, member, slot] else -inf
                    )


@helper
def _exponentiate(data_set: int, member: int, table: int, row: int, slots: range, beliefs: Array) -> float:
    """Replace a feature's beliefs by their powers, less the highest belief, which is returned."""
    top = -inf
    for slot in slots:
        top = max(top, beliefs[data_set, member, table, slot, row])
    top = top if top > -inf else 0.0
    for slot in slots:
        beliefs[data_set, member, table, slot, row] = exp(beliefs[data_set, member, table, slot, row] - top)
    return top


@helper
def _summed_out(
    data_set: int, member: int, table: int, row: int, slots: range, given: Any, tables: Array, powers: Array
) -> float:
    """log Σ P(value | the parent's ``given`` code) × the value's power; or 0 for a feature with no known value."""
    total = 0.0
    for slot in slots:
        total += tables[data_set, member, table, slot, given] * powers[data_set, member, table, slot, row]
    return log(total) if total > 0 else 0.0


@kernel
def _pass_messages(data_set: int, member: int, table: int, row: int, /, network: Network, out: Messages) -> None:
    """One item is one query under one table. A parent that is seen needs one message, which is part of the evidence."""
    evidence = 0.0
    for step in range(out.codes.shape[2] - 1, -1, -1):
        feature = network.order[data_set, member, step]
        start = network.slots.starts[feature]
        code = out.codes[data_set, member, feature, row]
        parent = network.parents[data_set, member, feature]
        given = out.codes[data_set, member, parent, row] if parent >= 0 else int64(0)
        if code >= 0 and given >= 0:
            evidence += network.log_tables[data_set, member, table, start + code, given]
        elif code >= 0:
            first = network.slots.starts[parent]
            for other in range(network.slots.widths[parent]):
                message = network.log_tables[data_set, member, table, start + code, other]
                out.beliefs[data_set, member, table, first + other, row] += message
        else:
            stop = start + network.slots.widths[feature]
            evidence += _exponentiate(data_set, member, table, row, range(start, stop), out.beliefs)
            if given >= 0:
                evidence += _summed_out(
                    data_set, member, table, row, range(start, stop), given, network.tables, out.beliefs
                )
            else:
                first = network.slots.starts[parent]
                for other in range(network.slots.widths[parent]):
                    message = _summed_out(
                        data_set, member, table, row, range(start, stop), other, network.tables, out.beliefs
                    )
                    out.beliefs[data_set, member, table, first + other, row] += message
    out.evidence[data_set, member, table, row] = evidence
