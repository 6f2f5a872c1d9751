"""Drawing the rows of bags. Draws go by rank among a member's present rows, so absent rows change nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from gpuclf.backend import Array, map_arrays, namespace
from gpuclf.core.batch import Batch
from gpuclf.core.rules import BOOLEAN, N_JOBS, NONE, RANDOM_STATE, VERBOSE, Rule, count, integer, is_integer, number
from gpuclf.models.ensemble.bootstrap import Strata, count_draws, tally_draws
from gpuclf.ops.random import Offset, bits
from gpuclf.ops.scatter import repeat_numbers, row_totals, scatter_sum

_MOST_DRAWS = 100_000_000  # for one bag, unless X has more rows

BAG_RULES: Mapping[str, Rule] = {
    "n_estimators": count(1),
    "max_samples": NONE | number(0, ends="()") | Rule("a number of rows", integer(1).accepts),
    "bootstrap": BOOLEAN,
    "oob_score": BOOLEAN,
    "n_jobs": N_JOBS,
    "random_state": RANDOM_STATE,
    "verbose": VERBOSE,
}

_HEAVIEST = 2.0**30  # a weighted draw takes integer weights, and this is the largest
_NEVER = 2**63 - 1


def check_bagging(model: Any) -> None:
    if model.bootstrap:
        return
    if getattr(model, "balanced_bootstrap", False):
        raise ValueError("balanced_bootstrap=True needs bootstrap=True.")
    every_row = model.max_samples is None or (not is_integer(model.max_samples) and model.max_samples == 1)
    if model.oob_score and every_row:
        raise ValueError("oob_score=True needs rows that are left out: set bootstrap=True or a smaller max_samples.")
    if not every_row and not is_integer(model.max_samples) and model.max_samples > 1:
        raise ValueError(f"max_samples={model.max_samples} is more than all the rows, which needs bootstrap=True.")


def bag_keys(batch: Batch, member: Array, bag: Array) -> Array:
    """``[T]``: the stream of each bag."""
    return bits(batch.of_members(batch.seeds, member), bag + Offset.BAGS.value)


def bag_seeds(keys: Array) -> Array:
    """The ``random_state`` of each bag's estimator."""
    return keys >> 32


@dataclass(frozen=True)
class RowDraws:
    """How G = D·M members draw. Each draws separately from Z strata: all its rows, or each class.

    A draw is a random integer in its stratum's part of the cumulative sum of the rows' integer weights.
    """

    batch: Batch
    bootstrap: bool
    quota: Array | None  # [G, Z] draws; None to keep every row
    order: Array  # the present rows of one member after another, stratum by stratum
    first: Array  # [G, Z] the cumulative weight before each stratum
    totals: Array  # [G, Z] the weight of each stratum
    ends: Array | None  # cumulative weights along `order`; None if every row weighs 1

    @classmethod
    def of(cls, batch: Batch, model: Any) -> Self:
        xp = batch.xp
        rows = batch.n_rows
        weights = xp.reshape(batch.row_weights(), (-1, rows))
        members = weights.shape[0]
        present = weights > 0
        balanced = getattr(model, "balanced_bootstrap", False)
        strata = batch.n_classes if balanced else 1
        labels = batch.of_members(batch.y, xp.arange(members, dtype=xp.int64)) if balanced else xp.asarray(0)
        stratum = xp.where(present, labels, strata)
        place = stratum + xp.arange(members, dtype=xp.int64)[:, None] * (strata + 1)
        # Places in the flat table of weights. A spare one ends the list, for an empty stratum to read.
        (listed,) = xp.nonzero(xp.reshape(present, (-1,)))
        if balanced:
            narrow = xp.astype(xp.reshape(place, (-1,)), xp.int16 if members * (strata + 1) < 2**15 else xp.int64)
            listed = listed[xp.argsort(narrow[listed], stable=True)]
        listed = xp.concat([listed, xp.asarray([members * rows - 1])])

        def by_stratum(values: Array | None) -> Array:
            return xp.reshape(scatter_sum(place, values, members * (strata + 1)), (members, -1))[:, :-1]

        sizes = by_stratum(None) if balanced else row_totals(present)[:, None]
        heaviest = None if batch.weights is None else xp.max(weights, axis=1, keepdims=True)
        if heaviest is None or bool(xp.all((weights == heaviest) | ~present)):
            totals = sizes
            ends = None
        else:
            integers = xp.astype(xp.ceil(weights / xp.where(heaviest > 0, heaviest, 1.0) * _HEAVIEST), xp.int64)
            totals = by_stratum(integers) if balanced else row_totals(integers)[:, None]
            ends = xp.cumulative_sum(xp.reshape(integers, (-1,))[listed])
        first = xp.reshape(xp.cumulative_sum(xp.reshape(totals, (-1,))), totals.shape) - totals
        keeps_all = not model.bootstrap and model.max_samples is None
        quota = None if keeps_all else _quota(batch, model, sizes)
        return cls(batch, model.bootstrap, quota, listed % rows, first, totals, ends)

    def weights(self, member: Array, keys: Array) -> Array:
        """``[T, n]`` for bags with these keys: how often each row was drawn, or without replacement its own weight."""
        if not self.bootstrap:
            return self._subset(member, keys)
        return count_draws(self._strata(member, keys), self.order, self.ends, self.batch.n_rows)

    def tallies(self, member: Array, keys: Array) -> tuple[Array, Array]:
        """The `weights` of bags that are drawn with replacement, in the short form of `tally_draws`."""
        return tally_draws(self._strata(member, keys), self.order, self.ends)

    def _strata(self, member: Array, keys: Array) -> Strata:
        xp = self.batch.xp
        quota, first, totals = (xp.take(a, member, axis=0) for a in (self.quota, self.first, self.totals))
        # A class's stream goes by its rank among the classes that the member has.
        stream = xp.cumulative_sum(xp.astype(quota > 0, xp.int64), axis=1)
        return Strata(bits(keys[:, None], stream), quota, first, totals)

    def _subset(self, member: Array, keys: Array) -> Array:
        xp = self.batch.xp
        weights = self.batch.of_members(self.batch.row_weights(), member)
        if self.quota is None:
            return weights
        rank = xp.cumulative_sum(xp.astype(weights > 0, xp.int64), axis=1)
        random = xp.where(weights > 0, bits(keys[:, None], rank), _NEVER)
        last = xp.maximum(xp.take(self.quota, member, axis=0) - 1, 0)
        return xp.where(random <= xp.take_along_axis(xp.sort(random, axis=1, stable=False), last, axis=1), weights, 0.0)


class DrawRecipe(NamedTuple):
    """What the bags of a single fit were drawn from. They are drawn again on request, since they are far larger."""

    seed: Array  # [1, 1]
    n_rows: int
    y: Array | None  # [1, 1, n], if the draws are balanced
    weights: Array | None  # [1, 1, n]
    n_classes: int
    bootstrap: bool
    max_samples: float | None
    balanced_bootstrap: bool

    @classmethod
    def of(cls, batch: Batch, model: Any) -> "DrawRecipe":
        balanced = bool(getattr(model, "balanced_bootstrap", False))
        own = (batch.y if balanced else None, batch.weights)
        y, weights = map_arrays(lambda array: batch.xp.asarray(array, copy=True), own)  # they may be the user's
        wanted = model.max_samples
        wanted = wanted if wanted is None else int(wanted) if is_integer(wanted) else float(wanted)
        return cls(batch.seeds, batch.n_rows, y, weights, batch.n_classes, bool(model.bootstrap), wanted, balanced)

    def rows(self, bags: int) -> list[Array]:
        """Each bag's rows in rising order, as often as they were drawn."""
        xp = namespace(self.seed)
        y = xp.zeros((1, 1, self.n_rows), dtype=xp.int64) if self.y is None else self.y
        batch = Batch(xp.empty((1, self.n_rows, 0)), y, self.weights, self.seed, np.arange(self.n_classes))
        draws = RowDraws.of(batch, self)
        member = xp.zeros(1, dtype=xp.int64)

        def rows_of(bag: int) -> Array:
            weights = draws.weights(member, bag_keys(batch, member, member + bag))[0, :]
            counts = xp.astype(weights if self.bootstrap else weights > 0, xp.int64)
            return repeat_numbers(counts, int(xp.sum(counts)), xp.int64)

        return list(map(rows_of, range(bags)))


def _quota(batch: Batch, model: Any, sizes: Array) -> Array:
    """``[G, Z]`` draws from strata of these sizes: as many from each as the smallest has, scaled by ``max_samples``."""
    xp = batch.xp
    wanted = model.max_samples
    most = max(_MOST_DRAWS, batch.n_rows)
    if (wanted if is_integer(wanted) else (wanted or 1) * batch.n_rows) > most:
        raise ValueError(f"max_samples may ask for at most {most:,} rows in a bag. Got {wanted!r}.")
    smallest = xp.min(xp.where(sizes > 0, sizes, batch.n_rows), axis=1, keepdims=True)
    if is_integer(wanted):
        if wanted > batch.n_rows and not model.bootstrap:
            raise ValueError(f"max_samples is {wanted}, but X has only {batch.n_rows} rows and bootstrap=False.")
        each = int(wanted) // xp.maximum(xp.count_nonzero(sizes, axis=1, keepdims=True), 1)
        each = each if model.bootstrap else xp.minimum(each, smallest)
    else:
        each = xp.astype(xp.astype(smallest, xp.float64) * float(wanted or 1), xp.int64)
    return xp.where(sizes > 0, xp.maximum(each, 1), 0)
