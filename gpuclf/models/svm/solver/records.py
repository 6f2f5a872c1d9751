"""What the stages of the solver pass to each other."""

from typing import NamedTuple

from gpuclf.backend import Array, helper, namespace


class Duals(NamedTuple):
    """Two-class problems in dual form, on their way to the optimum.

    With labels y of +1 and -1, each maximises ``y·coef - coef·K·coef / 2``, where the coefficients add up to 0 and
    each lies between 0 and its limit. The gradient is the residual. The *gap* is the highest residual of a row whose
    coefficient can rise, minus the lowest of one that can fall, and at the optimum it is not positive.
    """

    coef: Array  # [T, r] float64: y times the textbook's alpha
    residual: Array  # [T, r] float64: y - K·coef
    limit: Array  # [T, r] float64: y times C times the row's weight, so 0 for an absent row
    present: Array  # [T, r] int64: the rows whose limit is not 0, in order, and then the others
    n_present: Array  # [T] int64
    steps: Array  # [T] int64: the SMO steps so far
    most_steps: Array  # [T] int64
    rounds_left: Array  # [T] int64
    running: Array  # [T] bool; the stages skip the other problems

    def movable(self) -> tuple[Array, Array]:
        """``[T, r]`` each: `can_rise` and `can_fall` for every row."""
        xp = namespace(self.coef)
        return self.coef < xp.maximum(self.limit, 0.0), self.coef > xp.minimum(self.limit, 0.0)


@helper
def can_rise(duals: Duals, problem: int, row: int) -> bool:
    return duals.coef[problem, row] < max(duals.limit[problem, row], 0.0)


@helper
def can_fall(duals: Duals, problem: int, row: int) -> bool:
    return duals.coef[problem, row] > min(duals.limit[problem, row], 0.0)


class WorkingSets(NamedTuple):
    """The rows whose coefficients may change in one round."""

    rows: Array  # [T, w] int64; slots past the size hold any valid row
    size: Array  # [T] int64
    highest: Array  # [T] float64: the highest residual of a row that can rise
    lowest: Array  # [T] float64: the lowest residual of a row that can fall


class Radial(NamedTuple):
    """What radial kernel values are computed from."""

    points: Array  # [G, d, r] float64
    group: Array  # [T] int64
    gamma: Array  # [T] float64
    rounded: Array  # [T] bool


class Lookup(NamedTuple):
    """For slots i and j of problem t, the kernel value is ``values[matrix[t], places[t, i], places[t, j]]``."""

    values: Array  # [matrices, any, any] float32 or float64
    matrix: Array  # [T] int64
    places: Array  # [T, w] int64


class Submatrices(NamedTuple):
    """The Gram matrices of the working sets, in one of two forms. Both give the same bits."""

    lookup: Lookup | None = None
    radial: Radial | None = None  # with few features, computing a value is quicker than fetching it from a large table


class Terms(NamedTuple):
    """For each problem, a weighted sum of rows. Its terms are ``count`` entries of two long lists, from ``start``."""

    rows: Array  # [entries] int64
    weights: Array  # [entries] float64; 0 exactly in the gaps between problems
    start: Array  # [T] int64, ascending
    count: Array  # [T] int64

    @classmethod
    def packed(cls, rows: Array, weights: Array, count: Array) -> "Terms":
        """From lists that have no gaps."""
        return cls(rows, weights, namespace(count).cumulative_sum(count) - count, count)

    @classmethod
    def nonzero(cls, rows: Array, weights: Array) -> "Terms":
        """From ``[T, any]`` rows and weights, without the terms of weight 0."""
        xp = namespace(rows)
        count = xp.astype(xp.count_nonzero(weights, axis=1), xp.int64)
        return cls.packed(xp.reshape(rows, (-1,)), xp.reshape(weights, (-1,)), count).without_gaps()

    def without_gaps(self) -> "Terms":
        xp = namespace(self.count)
        (entries,) = xp.nonzero(self.weights)
        return self.packed(xp.take(self.rows, entries), xp.take(self.weights, entries), self.count)

    def owners(self) -> Array:
        """``[entries]``: the problem of each term."""
        xp = namespace(self.count)
        return xp.searchsorted(self.start, xp.arange(self.rows.shape[0]), side="right") - 1

    def of_problems(self, problems: Array) -> "Terms":
        """The terms of the given problems, in that order."""
        xp = namespace(problems)
        count = xp.take(self.count, problems)
        places = xp.arange(int(xp.sum(count)))
        own = self.packed(places, places, count)  # the new layout, whose rows and weights are filled in below
        entries = places + xp.take(xp.take(self.start, problems) - own.start, own.owners())
        return own._replace(rows=xp.take(self.rows, entries), weights=xp.take(self.weights, entries))


def chosen_first(chosen: Array, width: int) -> Array:
    """``[T, width]``: the positions at which ``chosen[T, any]`` holds, in order, and then other positions."""
    xp = namespace(chosen)
    return xp.contiguous(xp.argsort(xp.astype(~chosen, xp.int8), axis=1, stable=True)[:, :width])
