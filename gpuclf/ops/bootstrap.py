"""Drawing rows with replacement."""

from typing import Any, NamedTuple

from numpy import float64, int64

from gpuclf.backend import Array, helper, kernel, namespace, thread, threads
from gpuclf.backend.primitives import atomic_add
from gpuclf.ops.random import draw, uniform
from gpuclf.ops.scatter import scatter_sum

_RUN = 256  # draws that a CPU makes together, in vector registers


class Urns(NamedTuple):
    """T bags, which each draw from Z urns of numbered tickets. Each field is ``[T, Z]``."""

    key: Array  # of the urn's random stream
    quota: Array  # draws
    first: Array  # ticket
    tickets: Array


def count_draws(urns: Urns, holders: Array, ends: Array | None, rows: int) -> Array:
    """``[T, rows]``: how often each bag draws each row.

    ``holders`` lists rows. Each holds the tickets below its running count in ``ends``, or else just one.
    """
    xp, bags = namespace(holders), urns.key.shape[0]
    if xp.compiled and ends is None:
        counts = xp.zeros((bags, rows), dtype=xp.int64)
        if xp.wide:
            _count_stripes_of_draws(bags * rows, urns, holders, counts)
        else:
            _count_draws(bags, urns, holders, counts, steps=5 * rows, scratch=_RUN)
        return counts
    key, quota, first, tickets = (field[..., None] for field in urns)
    number = xp.arange(int(xp.max(quota)), dtype=xp.int64)
    random = uniform(key, number)
    random *= xp.astype(tickets, xp.float64)
    ticket = xp.astype(random, xp.int64)
    ticket += first
    if ends is not None:
        ticket = xp.minimum(ticket, first + tickets - 1)
        ticket = xp.reshape(xp.searchsorted(ends, xp.reshape(ticket, (-1,)), side="right"), ticket.shape)
    # An empty urn's first ticket may lie past the end. Its draws are not counted.
    place = holders[xp.minimum(ticket, holders.shape[0] - 1)]
    place += xp.arange(0, bags * rows, rows, dtype=xp.int64)[:, None, None]
    counts = scatter_sum(xp.where(number < quota, place, bags * rows), None, bags * rows + 1)
    return xp.reshape(counts[:-1], (bags, rows))


@helper
def _ticket(key: int, number: int, tickets: float) -> Any:
    """An urn's draw of that number, counted from its first ticket."""
    random = (float64(draw(key, number) >> 11) + 0.5) * 2.0**-52  # as `uniform` makes it
    return int64(random * tickets)


@kernel
def _count_stripes_of_draws(first: int, last: int, urns: Urns, holders: Array, counts: Array) -> None:
    """One item makes the draws ``stripe::rows`` of one bag, which is mostly one draw."""
    rows = counts.shape[1]
    for item in range(first + thread(), last, threads()):
        bag = item // rows
        for urn in range(urns.key.shape[1]):
            for number in range(item - bag * rows, urns.quota[bag, urn], rows):
                ticket = urns.first[bag, urn] + _ticket(urns.key[bag, urn], number, float64(urns.tickets[bag, urn]))
                atomic_add(counts, bag, holders[ticket], 1)


@kernel
def _count_draws(first: int, last: int, urns: Urns, holders: Array, counts: Array, scratch: Array) -> None:
    """One item is one bag."""
    own = thread()
    for bag in range(first + thread(), last, threads()):
        for urn in range(urns.key.shape[1]):
            key = urns.key[bag, urn]
            tickets = float64(urns.tickets[bag, urn])
            for begin in range(0, urns.quota[bag, urn], _RUN):
                size = min(_RUN, urns.quota[bag, urn] - begin)
                for step in range(size):
                    scratch[own, step] = _ticket(key, begin + step, tickets)
                for step in range(size):  # by itself, this loop overlaps its cache misses
                    scratch[own, step] = holders[urns.first[bag, urn] + scratch[own, step]]
                for step in range(size):
                    counts[bag, scratch[own, step]] += 1
