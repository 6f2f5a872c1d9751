"""Putting rows in the order of their features, and features in each node's random order."""

import math
from typing import NamedTuple

from gpuclf.backend import Array, block_size, kernel, map_blocks, namespace, thread, threads
from gpuclf.ops.random import bits, draw
from gpuclf.ops.scatter import put
from gpuclf.ops.trees.records import LOW, MISSING, Columns, Level, Limits, Rows, read_column, samples_of

_FEATURE_DRAWS = 1 << 32  # a node's lower counters key its children
_LONG_COLUMN = 1 << 17  # from here on, a GPU sorts columns faster one by one


def sort_columns(X: Array, presorted: bool) -> Columns:
    """Rank every feature of ``X[D, n, d]``. A value's rank is the number of smaller ones."""
    xp = namespace(X)
    sets, rows, features = X.shape
    flat = xp.reshape(xp.contiguous(xp.permute_dims(X, (0, 2, 1))), (-1, rows))
    has_missing = bool(xp.any(xp.isnan(flat)))

    def rank(block: slice) -> tuple[Array, Array]:
        values = xp.where(xp.isnan(flat[block, :]), math.inf, flat[block, :]) if has_missing else flat[block, :]
        count = values.shape[0]
        order = xp.argsort(values[0, :] if count == 1 else values, axis=-1, stable=False)
        starts = xp.arange(count, dtype=xp.int64)[:, None] * rows
        place = xp.reshape(order + starts, (-1,))
        ordered = xp.reshape(values, (-1,))[place]
        is_new = xp.concat([xp.ones(1, dtype=xp.bool), ordered[1:] != ordered[:-1]])
        firsts = xp.nonzero(is_new)[0][xp.cumulative_sum(xp.astype(is_new, xp.int64)) - 1]
        ranks, ordered = xp.maximum(xp.reshape(firsts, (count, rows)) - starts, 0), xp.reshape(ordered, (count, rows))
        if has_missing:
            ranks = xp.where(xp.isinf(ordered), MISSING, ranks)
        if presorted:
            return ordered, ranks << 32 | order
        ranks = xp.astype(xp.reshape(ranks, (-1,)), xp.int32)
        return flat[block, :], xp.reshape(put(ranks, place, ranks), (count, rows))

    most = 1 if rows >= _LONG_COLUMN else block_size(xp, 64 * rows)
    values, ranks = zip(*map_blocks(xp, rank, flat.shape[0], most), strict=True)
    shape = (sets, features, rows)
    values = xp.concat(values) if presorted else flat
    return Columns(xp.reshape(values, shape), xp.reshape(xp.concat(ranks), shape), presorted, has_missing)


class Ordered(NamedTuple):
    """Each node's samples in the order of each of its drawn features."""

    lists: Array  # rank << 32 | sample; [d, E] by feature if the columns are presorted, else [S, E] by draw
    start: Array  # [N]


def order_rows(columns: Columns, rows: Rows, nodes: Level, features: Array, limits: Limits) -> Ordered:
    """Sort the nodes' samples by ``features[N, S]``, unless they are kept sorted."""
    if columns.presorted:
        return Ordered(rows.lists, nodes.start)
    xp = namespace(features)
    owner, samples, start = samples_of(rows, nodes)
    ranks = read_column(columns.ranks, limits.data_set[nodes.tree], features.T, owner, rows.tags[samples] & LOW)
    highest = columns.ranks.shape[2]
    if columns.has_missing:
        ranks = xp.minimum(ranks, highest)
    # One integer holds node, rank and place in the node: sorting values is much faster than sorting indices.
    first, size = start[owner], nodes.size[owner]
    base = first * (highest + 1)
    keys = ranks * size
    keys += base + (xp.arange(owner.shape[0], dtype=xp.int64) - first)
    if xp.wide:  # a GPU has a radix sort for one long vector only
        base = base + xp.arange(keys.shape[0], dtype=xp.int64)[:, None] * (keys.shape[1] * (highest + 1))
        keys = xp.reshape(xp.sort(xp.reshape(keys + (base - base[:1, :]), (-1,)), stable=False), keys.shape)
    else:
        keys = xp.sort(keys, axis=-1, stable=False)
    keys -= base
    ranks = keys // size
    keys -= ranks * size
    keys += first
    if columns.has_missing:
        ranks = xp.where(ranks == highest, MISSING, ranks)
    ranks <<= 32
    ranks |= samples[keys]
    return Ordered(ranks, start)


@kernel
def _shuffle(first: int, last: int, keys: Array, order: Array, count: int) -> None:
    """One item is the first steps of one node's Fisher–Yates shuffle."""
    features = order.shape[1]
    for node in range(first + thread(), last, threads()):
        for place in range(features):
            order[node, place] = place
        for place in range(min(count, features - 1)):
            other = place + (((draw(keys[node], _FEATURE_DRAWS + place) >> 31) * (features - place)) >> 32)
            chosen = order[node, other]
            order[node, other] = order[node, place]
            order[node, place] = chosen


def shuffle_features(keys: Array, features: int, count: int) -> Array:
    """``[N, count]``: the first features in each key's random order."""
    xp = namespace(keys)
    if xp.compiled:
        order = xp.empty((keys.shape[0], features), dtype=xp.int64)
        _shuffle(keys.shape[0], keys, order, count, steps=10 * count)
        return order if count == features else xp.contiguous(order[:, :count])
    places = xp.arange(features, dtype=xp.int64)
    order = xp.broadcast_to(places, (keys.shape[0], features))
    for place in range(min(count, features - 1)):
        other = (place + (((bits(keys, _FEATURE_DRAWS + place) >> 31) * (features - place)) >> 32))[:, None]
        source = xp.where(places == place, other, xp.where(places == other, place, places))
        order = xp.take_along_axis(order, source, axis=1)
    return order[:, :count]
