"""Weighted means and scatter by class."""

import math
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from gpuclf.backend import Array, Namespace, fused, namespace
from gpuclf.ops.classwise import one_hot, safe_divide, small_product
from gpuclf.ops.elementwise import product
from gpuclf.ops.rows import NARROW, accumulate, inner, is_sparse, lines, reduce_rows, sum_rows, take_rows
from gpuclf.ops.scatter import scatter_sum

Form: TypeAlias = Literal["diagonal", "full", "pooled"]

_MOST_UNSORTED = 64  # classes × features, up to which a product for every class costs less than sorting by class
# Squares of values this large or small, and sums of them, are still ordinary float64 numbers.
_LARGEST = 1e120
_SMALLEST = 1e-120
OUT_OF_RANGE = (
    "A column's values are too large or too small to square in float64: their mean magnitude must be 0, "
    f"or between {_SMALLEST:g} and {_LARGEST:g}. Multiply that column by a constant."
)


class Moments(NamedTuple):
    """Leading axes are ``[D, M|1]``. A class with no weight has mean 0; a constant has scatter exactly 0."""

    weight: Array  # [..., K, 1]; or [..., K, d], of the values that are not missing
    mean: Array  # [..., K, d]
    scatter: Array  # sums of centred products: [..., K, d] diagonal, [..., K, d, d] full, [..., 1, d, d] pooled
    magnitude: Array  # [..., 1, d] sums of absolute values, over all classes

    def centre(self) -> Array:
        """``[..., 1, d]``: the mean over all classes."""
        xp = namespace(self.mean)
        shares = self.shares()
        rough = xp.sum(shares * self.mean, axis=-2, keepdims=True)
        drift = xp.sum(_weighted_gap(shares, self.mean, rough), axis=-2, keepdims=True)
        return rough + drift  # this makes a constant exact

    def variance(self, centre: Array) -> Array:
        """``[..., 1, d]``: the variance over all classes, from diagonal scatter and the `centre`."""
        squares = safe_divide(self.scatter, self.weight) + (self.mean - centre) ** 2
        return namespace(squares).sum(self.shares() * squares, axis=-2, keepdims=True)

    def shares(self) -> Array:
        """Each class's share of the weight, in the shape of ``weight``."""
        return safe_divide(self.weight, namespace(self.weight).sum(self.weight, axis=-2, keepdims=True))

    @np.errstate(all="ignore")
    def usable(self) -> tuple["Moments", Array]:
        """The moments, zero for members that are `OUT_OF_RANGE`; and ``[...]``, which members are in range."""
        xp = namespace(self.mean)
        lead = self.mean.ndim - 2
        largest_scatter = xp.max(self.scatter, axis=tuple(range(lead, self.scatter.ndim - 1)))
        good = in_range(self.magnitude[..., 0, :], xp.sum(self.weight, axis=-2), largest_scatter)

        def kept(values: Array) -> Array:
            return xp.where(xp.reshape(good, good.shape + (1,) * (values.ndim - lead)), values, 0.0)

        return Moments(*map(kept, self)), good


@fused
def _weighted_gap(xp: Namespace, shares: Array, mean: Array, centre: Array) -> Array:
    return shares * (mean - centre)


def in_range(magnitude: Array, weight: Array, scatter: Array) -> Array:
    """``[...]``: whether no feature is `OUT_OF_RANGE`, given the ``[..., d]`` sums over rows of this weight."""
    return namespace(magnitude).all(_can_be_squared(magnitude, weight, scatter), axis=-1)


@fused
def _can_be_squared(xp: Namespace, magnitude: Array, weight: Array, scatter: Array) -> Array:
    mean = magnitude / xp.where(weight > 0, weight, 1.0)
    return ((mean == 0) | ((mean >= _SMALLEST) & (mean <= _LARGEST))) & (scatter < math.inf)


def class_shares(y: Array, weights: Array | None, n_classes: int, rows: slice) -> tuple[Array, Array]:
    """``[D|1, M|1, K, b]`` float64 for a block of rows: class indicators, and those times the row weights."""
    xp = namespace(y)
    member = xp.astype(one_hot(y[..., rows], n_classes), xp.float64)
    return member, member if weights is None else member * weights[..., None, rows]


def class_sums(block: Array, y: Array, weights: Array | None, n_classes: int, rows: slice) -> Array:
    """``[D, M|1, K, d]`` weighted sums by class, where ``block`` is those ``rows`` of X, dense or sparse."""
    xp = namespace(y)
    if not (is_sparse(block) and xp.is_numpy and n_classes > 4):
        return accumulate(class_shares(y, weights, n_classes, rows)[1], block)
    # A product would visit each entry once for every class.
    members = max(y.shape[1], 1 if weights is None else weights.shape[1])
    features = block.shape[1]
    lengths = xp.diff(block.indptr)
    cells = xp.repeat((xp.arange(members)[:, None] * n_classes + y[0, :, rows]) * features, lengths, axis=1)
    cells += block.indices
    values = block.data if weights is None else block.data * xp.repeat(weights[0, :, rows], lengths, axis=1)
    return xp.reshape(scatter_sum(cells, values, members * n_classes * features), (1, members, n_classes, features))


def _products(weight: Array, gap: Array, like: Array) -> Array:
    """``weight * gap * gap`` for ``gap[..., K, d]``, in the form of the scatter ``like``."""
    if like.ndim == gap.ndim:
        return product(weight, gap, gap)
    if like.shape[-3] == gap.shape[-2]:
        return product(weight[..., None], gap[..., :, None], gap[..., None, :])
    return ((weight * gap).mT @ gap)[..., None, :, :]


@np.errstate(all="ignore")
def merge(first: Moments, second: Moments) -> Moments:
    """The moments of two sets of rows together, by the pairwise update of Chan, Golub and LeVeque."""
    weight = first.weight + second.weight
    share = safe_divide(second.weight, weight)
    gap = second.mean - first.mean
    scatter = first.scatter + second.scatter + _products(first.weight * share, gap, first.scatter)
    return Moments(weight, first.mean + share * gap, scatter, first.magnitude + second.magnitude)


def _without_drift(scatter: Array, drift: Array, full: bool) -> Array:
    """Scatter about the mean, from scatter about a rounded mean. Where only rounding is left, it is 0."""
    if not full:
        constant = _is_all_drift(scatter, drift)
        return _less_drift(scatter, drift, constant, constant)
    xp = namespace(scatter)
    constant = _is_all_drift(xp.linalg.diagonal(scatter), xp.linalg.diagonal(drift))
    return _less_drift(scatter, drift, constant[..., :, None], constant[..., None, :])


@fused
def _is_all_drift(xp: Namespace, scatter: Array, drift: Array) -> Array:
    return scatter - drift <= 1e-9 * drift


@fused
def _less_drift(xp: Namespace, scatter: Array, drift: Array, one_is_constant: Array, other_is_constant: Array) -> Array:
    return xp.where(one_is_constant | other_is_constant, 0.0, scatter - drift)


@np.errstate(all="ignore")
def class_moments(
    X: Array,
    y: Array,
    weights: Array | None,
    n_classes: int,
    form: Form,
    *,
    missing: bool = False,
) -> Moments:
    """Moments of ``X[D, n, d]`` by the classes ``y[D|1, M|1, n]``, in one pass.

    With ``missing``, which needs the diagonal form, NaNs are left out. Overflow shows in `Moments.usable`.
    """
    xp = namespace(X)
    sets, rows, features = X.shape

    def block(part: slice) -> Moments:
        x = lines(take_rows(X, part))
        member, shares = class_shares(y, weights, n_classes, part)
        if missing:
            gaps = xp.isnan(x)
            x = xp.where(gaps, 0.0, x)
            observed = xp.astype(~gaps, xp.float64)
        weight = inner(shares, observed) if missing else sum_rows(shares)[..., None]
        rough = safe_divide(inner(shares, x), weight)
        if n_classes == 1:
            residual = x - rough.mT
        else:  # in the memory order of x
            residual = x - (small_product(rough.mT, member) if features < NARROW else (member.mT @ rough).mT)
        if missing:
            residual *= observed
        drift = safe_divide(inner(shares, residual), weight)
        # Weights multiply first, so that an absent row cannot overflow.
        if form == "full":
            lead = residual.shape[:2]
            by_class = xp.reshape(shares[..., None, :] * residual[..., None, :, :], (*lead, n_classes * features, -1))
            scatter = xp.reshape(inner(by_class, residual), (*lead, n_classes, features, features))
        else:
            weighted = residual if weights is None else residual * weights[..., None, part]
            if form == "pooled":
                scatter = inner(weighted, residual)[:, :, None, ...]
            else:
                weighted *= residual
                scatter = inner(member, weighted)
        scatter = _without_drift(scatter, _products(weight, drift, scatter), form != "diagonal")
        weight = xp.broadcast_to(weight, (*rough.shape[:-1], weight.shape[-1]))
        magnitude = inner(xp.sum(shares, axis=-2, keepdims=True), xp.abs(x))
        return Moments(weight, rough + drift, scatter, magnitude)

    def block_in_tiles(part: slice) -> Moments:
        return _tiled_moments(X[:, part, :], y[..., part], None if weights is None else weights[..., part], n_classes)

    fits = sets * max(y.shape[1], 1 if weights is None else weights.shape[1])
    copies = n_classes if form == "full" else 1
    tiled = copies > 1 and copies * features > _MOST_UNSORTED
    scatters = 3 * n_classes if tiled else copies  # each tile has one, and there are about three tiles for each class
    row_values = 4 * features if tiled else (copies + (4 if features < NARROW else 2)) * features + 2 * n_classes
    return reduce_rows(
        xp,
        block_in_tiles if tiled else block,
        rows,
        row_bytes=8 * fits * row_values,
        result_bytes=8 * fits * features * (n_classes if form == "diagonal" else scatters * features),
        combine=merge,
    )


class _Tiles(NamedTuple):
    """Rows in order of class, cut into T tiles of L rows, so that no tile holds two classes."""

    rows: Array  # [D|1, M|1, T, L]
    filled: Array  # [D|1, M|1, T, L] booleans; the other places are padding
    membership: Array  # [D|1, M|1, K, T] 1 where the tile is of that class, and else 0

    @classmethod
    def of(cls, y: Array, n_classes: int) -> Self:
        xp = namespace(y)
        *lead, count = y.shape
        length = -(-count // (2 * n_classes))
        numbers = xp.arange(count // length + n_classes)  # enough, since a class has at most one tile that is not full
        first_class = xp.reshape(xp.arange(math.prod(lead)) * n_classes, (*lead, 1))
        sizes = xp.reshape(scatter_sum(y + first_class, None, math.prod(lead) * n_classes), (*lead, n_classes, 1))
        tiles = (sizes + (length - 1)) // length
        ends = xp.cumulative_sum(sizes, axis=-2)
        within = numbers - (xp.cumulative_sum(tiles, axis=-2) - tiles)  # [..., K, T] a tile's place in each class
        owned = (within >= 0) & (within < tiles)
        start, stop = (
            xp.sum(xp.where(owned, at, 0), axis=-2)[..., None] for at in (ends - sizes + within * length, ends)
        )
        places = start + xp.arange(length)
        order = xp.argsort(xp.astype(y, xp.int16) if n_classes < 2**15 else y, axis=-1)  # NumPy sorts those by radix
        rows = xp.take_along_axis(order[..., None, :], xp.minimum(places, count - 1), axis=-1)
        return cls(rows, places < stop, xp.astype(owned, xp.float64))


def _tiled_moments(X: Array, y: Array, weights: Array | None, n_classes: int) -> Moments:
    """Moments in the full form, with one product for each row, whatever the number of classes."""
    xp = namespace(X)
    sets, count, features = X.shape
    tiles = _Tiles.of(y, n_classes)
    rows = tiles.rows + xp.reshape(xp.arange(sets) * count, (sets, 1, 1, 1))
    x = xp.take(xp.reshape(X, (-1, features)), xp.reshape(rows, (-1,)), axis=0)
    x = xp.reshape(xp.astype(x, xp.float64, copy=False), (*rows.shape, features))
    shares = xp.astype(tiles.filled, xp.float64)
    if weights is not None:
        shares = shares * xp.take_along_axis(weights[..., None, :], tiles.rows, axis=-1)

    def class_totals(values: Array) -> Array:
        return tiles.membership @ (shares[..., None, :] @ values)[..., 0, :]

    weight = tiles.membership @ xp.sum(shares, axis=-1, keepdims=True)
    rough = safe_divide(class_totals(x), weight)
    residual = x - (tiles.membership.mT @ rough)[..., None, :]
    drift = safe_divide(class_totals(residual), weight)
    by_tile = (residual * shares[..., None]).mT @ residual
    scatter = tiles.membership @ xp.reshape(by_tile, (*by_tile.shape[:3], -1))
    scatter = xp.reshape(scatter, (*rough.shape, features))
    scatter = _without_drift(scatter, _products(weight, drift, scatter), full=True)
    magnitude = xp.sum(class_totals(xp.abs(x)), axis=-2, keepdims=True)
    return Moments(xp.broadcast_to(weight, (*rough.shape[:-1], 1)), rough + drift, scatter, magnitude)


def column_moments(X: Array, weights: Array | None, form: Form, *, missing: bool = False) -> Moments:
    """`class_moments` with all rows in one class."""
    xp = namespace(X)
    one_class = xp.broadcast_to(xp.zeros((), dtype=xp.int64), (1, 1, X.shape[1]))
    return class_moments(X, one_class, weights, 1, form, missing=missing)


@np.errstate(all="ignore")
def chosen_moments(x: Array, chosen: Array, weights: Array) -> Moments:
    """Diagonal `column_moments` of the values of ``x[..., d, b]`` that are ``chosen``, with ``weights[..., 1, b]``.

    Their magnitude is not measured, and is 0.
    """
    xp = namespace(x)
    mask = xp.astype(chosen, xp.float64)
    residual = mask * x
    weight = inner(weights, mask)
    rough = safe_divide(inner(weights, residual), weight)
    residual -= rough.mT
    residual *= mask
    drift = safe_divide(inner(weights, residual), weight)
    residual *= residual
    scatter = _without_drift(inner(weights, residual), product(weight, drift, drift), full=False)
    return Moments(weight, rough + drift, scatter, xp.zeros_like(weight))
