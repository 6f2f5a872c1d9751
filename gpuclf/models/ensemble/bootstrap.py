"""Drawing rows with replacement."""

from typing import Any, NamedTuple

from numpy import float64, int64

from gpuclf.backend import Array, helper, kernel, namespace, spans
from gpuclf.backend.kernels.primitives import atomic_add
from gpuclf.ops.random import uniform, uniform_draw
from gpuclf.ops.scatter import scatter_sum

_DRAWS_TOGETHER = 256  # by a CPU, in vector registers
_GPU_DRAWS = 8  # of one thread
_NO_ROW = 2**63 - 1


class Strata(NamedTuple):
    """T bags, which each draw from Z strata of numbered tickets. Each field is ``[T, Z]``."""

    key: Array  # of the stratum's random stream
    quota: Array  # draws
    first: Array  # ticket
    tickets: Array


def count_draws(strata: Strata, holders: Array, ends: Array | None, rows: int) -> Array:
    """``[T, rows]``: how often each bag draws each row.

    ``holders`` lists rows. Each holds the tickets below its running count in ``ends``, or else just one.
    """
    xp = namespace(holders)
    bags = strata.key.shape[0]
    if xp.compiled and ends is None:
        counts = xp.zeros((bags, rows), dtype=xp.int64)
        numbers = spans(xp, rows, cpu=rows, gpu=_GPU_DRAWS)
        shares_bag = numbers.n_spans > 1
        room = 0 if shares_bag else min(_DRAWS_TOGETHER, rows)
        _count_draws[bags, numbers](strata, holders, shares_bag, counts, steps=5, scratch=room)
        return counts
    place, is_drawn = _list_draws(strata, holders, ends)
    place += xp.arange(0, bags * rows, rows, dtype=xp.int64)[:, None]
    counts = scatter_sum(xp.where(is_drawn, place, bags * rows), None, bags * rows + 1)
    return xp.reshape(counts[:-1], (bags, rows))


def tally_draws(strata: Strata, holders: Array, ends: Array | None) -> tuple[Array, Array]:
    """`count_draws` at the cost of the draws alone: ``[T, q]`` each, the rows drawn in order, and how often each is.

    Each bag's rows are followed by padding, whose rows and counts are 0.
    """
    xp = namespace(holders)
    drawn, is_drawn = _list_draws(strata, holders, ends)
    drawn = xp.sort(xp.where(is_drawn, drawn, _NO_ROW), axis=1, stable=False)
    bags, width = drawn.shape
    is_drawn = drawn != _NO_ROW
    is_new = xp.concat([xp.ones((bags, 1), dtype=xp.bool), drawn[:, 1:] != drawn[:, :-1]], axis=1)
    place = xp.cumulative_sum(xp.astype(is_new, xp.int64), axis=1) - 1
    place += xp.arange(0, bags * width, width, dtype=xp.int64)[:, None]
    rows = scatter_sum(place, xp.where(is_new & is_drawn, drawn, 0), bags * width)
    counts = scatter_sum(place, xp.astype(is_drawn, xp.int64), bags * width)
    return xp.reshape(rows, drawn.shape), xp.reshape(counts, drawn.shape)


def _list_draws(strata: Strata, holders: Array, ends: Array | None) -> tuple[Array, Array]:
    """``[T, q]`` each: the row of each draw, and whether it is within its stratum's quota."""
    xp = namespace(holders)
    bags = strata.key.shape[0]
    key, quota, first, tickets = (field[..., None] for field in strata)
    number = xp.arange(max(int(xp.max(quota)), 1), dtype=xp.int64)
    random = uniform(key, number)
    random *= xp.astype(tickets, xp.float64)
    ticket = xp.astype(random, xp.int64)
    ticket += first
    if ends is not None:
        ticket = xp.minimum(ticket, first + tickets - 1)
        ticket = xp.reshape(xp.searchsorted(ends, xp.reshape(ticket, (-1,)), side="right"), ticket.shape)
    drawn = holders[xp.minimum(ticket, holders.shape[0] - 1)]  # an empty stratum's first ticket may lie past the end
    return xp.reshape(drawn, (bags, -1)), xp.reshape(number < quota, (bags, -1))


@helper
def _ticket(key: int, number: int, tickets: float) -> Any:
    """A stratum's draw of that number, counted from its first ticket."""
    return int64(uniform_draw(key, number) * tickets)


@helper
def _count_shared(strata: Strata, bag: int, stratum: int, numbers: range, holders: Array, counts: Array) -> None:
    """Count a stratum's draws of these numbers, while other items count its others."""
    key = strata.key[bag, stratum]
    first = strata.first[bag, stratum]
    tickets = float64(strata.tickets[bag, stratum])
    for number in numbers:
        atomic_add(counts, bag, holders[first + _ticket(key, number, tickets)], 1)


@helper
def _count_alone(
    strata: Strata, bag: int, stratum: int, numbers: range, holders: Array, counts: Array, rows: Array
) -> None:
    """As `_count_shared`, for an item that has the bag to itself. ``rows`` is room for some of its draws."""
    key = strata.key[bag, stratum]
    tickets = float64(strata.tickets[bag, stratum])
    for begin in range(numbers.start, numbers.stop, _DRAWS_TOGETHER):
        count = min(_DRAWS_TOGETHER, numbers.stop - begin)
        for place in range(count):
            rows[place] = _ticket(key, begin + place, tickets)
        for place in range(count):  # by itself, this loop overlaps its cache misses
            rows[place] = holders[strata.first[bag, stratum] + rows[place]]
        for place in range(count):
            counts[bag, rows[place]] += 1


@kernel
def _count_draws(
    bag: int, own: range, /, strata: Strata, holders: Array, shares_bag: bool, counts: Array, scratch: Array
) -> None:
    """The span has the numbers of the item's draws. If a bag makes more draws than X has rows, it goes round again."""
    for stratum in range(strata.key.shape[1]):
        quota = strata.quota[bag, stratum]
        for lap in range(0, quota, counts.shape[1]):
            stop = min(lap + own.stop, quota)
            if shares_bag:
                _count_shared(strata, bag, stratum, range(lap + own.start, stop), holders, counts)
            else:
                _count_alone(strata, bag, stratum, range(lap + own.start, stop), holders, counts, scratch)
