"""Rows that are separable, so that without a penalty the loss has no minimum, and the limit of a vanishing penalty.

Rows are separable if some direction of the coefficients favours the true class of some rows, and harms none. Along it
the loss falls for ever, and where a solver stops is an accident of its route. With a penalty there is always one
optimum. As the penalty vanishes, that turns towards the widest margin between the rows that can be separated, and
towards the unpenalised fit of the others.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gpuclf.backend import Array, namespace
from gpuclf.core.batch import Batch
from gpuclf.models.linear.logistic.active_set import ActiveSetNewton
from gpuclf.models.linear.logistic.coordinates import Coordinates
from gpuclf.models.linear.logistic.curvature import Curvature, HessianProducts, StoredHessian
from gpuclf.models.linear.logistic.objective import Evaluation, Objective, dot_points
from gpuclf.models.linear.logistic.solvers import Solution, minimise
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.rows import reduce_blocks

_FLAT = 1e-5  # a curvature of the mean loss, in standardised units
_FIRST_STRENGTH = 1e-3  # of the penalty on the narrowest feature, in those units
_WEAKENING = 100  # of the penalty in each round, which adds about log 100 to the log odds of a separable row
_MOST_ROUNDS = 12
_MOST_STEPS = 60  # in a round
_TOL = 1e-10
_WIDEST = 1000  # times the narrowest feature's spread. A wider one's penalty would be lost in rounding.


class Limit(NamedTuple):
    """Each member's fit with a penalty that has all but vanished."""

    coef: Array  # [D, M|1, 1, K, d + 1]
    separable: Array  # [D, M|1, 1, 1, 1]
    iterations: Array  # [D, M|1, 1, 1, 1]


def may_be_separable(objective: Objective, solution: Solution, unpenalised: Array) -> Array:
    """``[D, M|1, P, 1, 1]``: which of the ``unpenalised`` fits are not shown to be at an optimum.

    On separable rows, Newton's step from any point adds at least 1 to some row's log odds. Where the loss is too flat
    to find that step, a slight push away from zero meets no resistance, and adds more.
    """
    xp = objective.xp
    here = Evaluation(solution.point, solution.loss, solution.gradient, solution.hessian)
    push = _FLAT * here.point - here.gradient
    no_step = xp.zeros_like(push)

    def gives_way(hessian: Curvature, among: Array, stride: int = 1) -> Array:
        """With a ``stride``, only the sampled rows resist, though their ``hessian`` is scaled up to stand for all."""
        ridge = no_step + stride * _FLAT
        target = stride * push
        accuracy = 1e-3 * dot_points(target, target / (hessian.diagonal + ridge))
        step = hessian.solve(target, xp.broadcast_to(among, push.shape), ridge, no_step, accuracy)
        return among & _in_some_row(objective, lambda change: change > 0.3, step)

    if objective.with_hessian:
        return gives_way(StoredHessian(here), unpenalised)
    suspects = unpenalised
    stride = min(objective.batch.n_rows // (20 * math.prod(push.shape[-2:])), 15) | 1  # odd: classes often alternate
    if stride > 1:  # a sample usually resists enough, at a fraction of the cost
        suspects = gives_way(HessianProducts(objective.subsampled(stride), here), suspects, stride)
    return gives_way(HessianProducts(objective, here), suspects) if bool(xp.any(suspects)) else suspects


def vanishing_penalty(
    batch: Batch, unpenalised: Coordinates, l1_ratio: float, with_hessian: bool, wanted: Array
) -> Limit:
    """Weaken the penalty round by round, until it is negligible for the members that are ``wanted[D, M|1, 1, 1, 1]``.

    If there is an optimum, each round moves the log odds a hundredth as far as the one before. On separable rows,
    each moves them about as far.
    """
    xp = batch.xp
    penalised = _with_first_penalty(unpenalised, l1_ratio)
    point = unpenalised.start
    move = xp.zeros_like(point)
    earlier_move = move
    iterations = xp.zeros_like(wanted, dtype=xp.int64)
    running = wanted
    for number in range(_MOST_ROUNDS):
        solution = _solve(batch, penalised, with_hessian, point + move)
        if number > 0:
            earlier_move = xp.where(running, move, earlier_move)
            move = xp.where(running, solution.point - point, move)
        point = xp.where(running, solution.point, point)
        iterations = xp.where(running, iterations + solution.iterations, iterations)
        if number > 1:  # there are two moves to compare
            running = running & (_pull(penalised, point) > 1e-6 * solution.loss + 1e-8)
            if not bool(xp.any(running)):
                break
        penalised = _rescaled(penalised, 1.0, xp.where(running, 1 / _WEAKENING, xp.ones_like(solution.loss)))
    objective = Objective(batch, unpenalised, with_hessian=False)
    keeps_moving = _in_some_row(objective, lambda last, earlier: last > 1 + earlier / 5, move, earlier_move)
    return Limit(penalised.coefficients(point), wanted & keeps_moving, iterations)


def _with_first_penalty(coordinates: Coordinates, l1_ratio: float) -> Coordinates:
    """The model's own kind of penalty, which is in X's units."""
    xp = namespace(coordinates.scale)
    scale = xp.where(coordinates.is_intercept > 0, 0.0, coordinates.scale)  # the intercept has no penalty
    largest = xp.max(scale, axis=-1, keepdims=True)
    relative = xp.where(scale > 0, xp.maximum(safe_divide(scale, largest), 1 / _WIDEST), 0.0)
    l2_share = safe_divide((1 - l1_ratio) * largest, (1 - l1_ratio) * largest + l1_ratio)
    lasso = _FIRST_STRENGTH * (1 - l2_share) * relative if l1_ratio else None
    return replace(coordinates, penalty=_FIRST_STRENGTH * l2_share * relative**2, lasso=lasso)


def _rescaled(coordinates: Coordinates, unit: Array | float, strength: Array | float) -> Coordinates:
    """With points measured in this ``unit``, and the penalty multiplied by ``strength``."""
    lasso = None if coordinates.lasso is None else coordinates.lasso * unit * strength
    penalty = coordinates.penalty * unit**2 * strength
    return replace(coordinates, scale=coordinates.scale * unit, penalty=penalty, lasso=lasso)


def _solve(batch: Batch, coordinates: Coordinates, with_hessian: bool, start: Array) -> Solution:
    """A narrow margin needs huge coefficients, so the solver works in units of their length."""
    xp = batch.xp
    length = xp.sqrt(1 + dot_points(start, start))
    objective = Objective(batch, _rescaled(coordinates, length, 1.0), with_hessian)
    solution = minimise(objective, ActiveSetNewton(objective, _TOL), objective(start / length), _MOST_STEPS)
    return solution._replace(point=solution.point * length)


def _pull(coordinates: Coordinates, point: Array) -> Array:
    """The penalty's slope as the point is stretched, which at the optimum is what the loss would gain by that."""
    xp = namespace(point)
    slopes = coordinates.penalty * point
    return dot_points(slopes if coordinates.lasso is None else slopes + coordinates.lasso * xp.sign(point), point)


def _in_some_row(objective: Objective, holds: Callable[..., Array], *steps: Array) -> Array:
    """``[D, M|1, P, 1, 1]``: whether it ``holds`` of the most that each of these steps changes some row's log odds."""
    xp = objective.xp
    coordinates = objective.coordinates
    coefs = [xp.where(coordinates.absent, 0.0, coordinates.coefficients(step)) for step in steps]

    def count(rows: slice) -> Array:
        scores = [objective.scores(coef, rows) for coef in coefs]
        changes = [xp.max(own, axis=-2, keepdims=True) - xp.min(own, axis=-2, keepdims=True) for own in scores]
        return xp.astype(xp.any(holds(*changes), axis=-1, keepdims=True), xp.float64)

    return reduce_blocks(xp, count, objective.blocks, objective.result_bytes) > 0
