"""Each node's random order of the features, of which it draws the first few."""

from typing import Any

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.models.tree.grower.words import high_half, low_half, pair
from gpuclf.ops.random import Offset, bits, draw

_FIRST_COUNTER = Offset.NODE_FEATURES.value
_FEW_DRAWN = 64  # with more features than this for each one drawn, only those that move are kept track of
_VACANT = -1
_CPU_NODES = 64


def shuffle_features(keys: Array, features: int, count: int) -> Array:
    """``[N, count]``: the first features in each key's random order."""
    xp = namespace(keys)
    if xp.compiled:
        order = xp.empty((keys.shape[0], count), dtype=xp.int64)
        if features > _FEW_DRAWN * count:
            _shuffle_few[keys.shape[0]](keys, features, order, steps=15 * count, scratch=4 << count.bit_length())
        else:
            nodes = spans(xp, keys.shape[0], cpu=_CPU_NODES)
            _shuffle[nodes](keys, features, order, steps=10 * count, scratch=max(features, nodes.length))
        return order
    places = xp.arange(features, dtype=xp.int64)
    order = xp.broadcast_to(places, (keys.shape[0], features))
    for place in range(min(count, features - 1)):
        other = (place + _below(bits(keys, _FIRST_COUNTER + place), features - place))[:, None]
        source = xp.where(places == place, other, xp.where(places == other, place, places))
        order = xp.take_along_axis(order, source, axis=1)
    return order[:, :count]


@helper
def _below(random_bits: Any, count: int) -> Any:
    """A number in ``range(count)``, from the highest 32 of 63 random bits."""
    return ((random_bits >> 31) * count) >> 32


@helper
def _swaps_with(key: int, features: int, place: int) -> Any:
    """The place with which a Fisher–Yates shuffle swaps this one."""
    return place + _below(draw(key, _FIRST_COUNTER + place), features - place)


@kernel
def _shuffle(nodes: range, /, keys: Array, features: int, order: Array, scratch: Array) -> None:
    """One item is the first steps of the shuffles of a span of nodes. Scratch then has each place's feature."""
    for place in range(order.shape[1]):
        for step in range(nodes.stop - nodes.start):  # by itself, this loop is vectorised
            scratch[step] = _swaps_with(keys[nodes.start + step], features, place)
        for node in nodes:
            order[node, place] = scratch[node - nodes.start]
    for node in nodes:
        for place in range(features):
            scratch[place] = place
        for place in range(order.shape[1]):
            other = order[node, place]
            order[node, place] = scratch[other]
            scratch[other] = scratch[place]


@kernel
def _shuffle_few(node: int, /, keys: Array, features: int, order: Array, scratch: Array) -> None:
    """As `_shuffle`, but scratch is a hash table, of the pairs of a place and a feature that has moved there."""
    for place in range(order.shape[1]):  # by itself, this loop is vectorised
        order[node, place] = _swaps_with(keys[node], features, place)
    for cell in range(scratch.shape[0]):
        scratch[cell] = _VACANT
    for place in range(order.shape[1]):
        other = order[node, place]
        _, moving = _find(place, scratch)
        cell, chosen = _find(other, scratch)
        order[node, place] = chosen
        scratch[cell] = pair(other, moving)


@helper
def _find(place: int, table: Array) -> Any:
    """A place's cell in a table whose length is a power of two, and its feature."""
    cell = place & (table.shape[0] - 1)
    while table[cell] != _VACANT and high_half(table[cell]) != place:
        cell = (cell + 1) & (table.shape[0] - 1)
    return cell, place if table[cell] == _VACANT else low_half(table[cell])
