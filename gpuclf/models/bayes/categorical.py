"""Naive Bayes for categories.

Tables are ``[..., K, d, C]``, with as many slots C as the feature with the most categories needs, and one
more. The last slot stands for a missing or unknown value, and always holds 0.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from gpuclf.backend import Array, move, namespace, to_host
from gpuclf.core.batch import Batch, Path
from gpuclf.core.input.features import Accepts
from gpuclf.core.rules import ARRAY, NONE, integer, number
from gpuclf.docstrings import documented
from gpuclf.models.bayes.base import Evidence, NaiveBayes
from gpuclf.models.bayes.descriptions import NAIVE_BAYES
from gpuclf.models.bayes.smoothing import DISCRETE_RULES, DiscreteBayes, Outcomes, Smoothing
from gpuclf.ops.labels import as_array
from gpuclf.ops.rows import columns, reduce_rows, take_rows
from gpuclf.ops.scatter import scatter_sum

_MOST_CELLS = 50_000_000  # classes × features × slots, for one member


def _slots(X: Array, count: int) -> Array:
    """``[..., d, q]``: where the values of ``X[..., q, d]`` lie in a flat ``[d, count]`` table."""
    xp, x = namespace(X), columns(X)
    codes = xp.where((x >= 0) & (x < count) & (x == xp.floor(x)), x, float(count - 1))
    return xp.astype(codes, xp.int64) + count * xp.arange(x.shape[-2])[:, None]


def _more_slots(table: Array, count: int) -> Array:
    xp = namespace(table)
    return xp.concat([table, xp.zeros((*table.shape[:-1], count - table.shape[-1]), dtype=table.dtype)], axis=-1)


@dataclass(frozen=True)
class CategoryCounts:
    counts: Array  # [D, M, 1, K, d, C]
    invalid: Array  # [D, M, 1]
    named: tuple[bool, ...]  # per feature, whether its codes stand for names, rather than being the user's own
    least: tuple[int, ...]  # per feature, the fewest categories to assume

    @classmethod
    def of(cls, X: Array, batch: Batch, named: tuple[bool, ...], least: tuple[int, ...]) -> Self:
        """From some columns ``X[D, n, d]`` of the batch."""
        xp, weights = batch.xp, batch.row_weights()
        sets, members, classes, features = batch.n_sets, batch.n_members, batch.n_classes, X.shape[-1]
        used = xp.any(weights > 0, axis=1)[..., None] & ~xp.isnan(X)
        count = max(int(xp.max(xp.where(used, X, 0.0))) + 1, *least) + 1
        if classes * features * count > _MOST_CELLS:
            raise ValueError(
                f"A feature has {count - 1:.6g} categories, but classes × features × categories may be at most "
                f"{_MOST_CELLS:,}. Number the categories from 0, or give the column the 'category' dtype."
            )
        shape = (sets, members, 1, classes, features, count)
        first_class = xp.reshape(xp.arange(sets * members) * classes, (sets, members, 1))

        def block(rows: slice) -> Array:
            cells = ((first_class + batch.y[..., rows]) * (features * count))[..., None, :]
            cells = cells + _slots(take_rows(X, rows), count)
            return scatter_sum(cells, weights[..., None, rows], math.prod(shape))

        sums = reduce_rows(
            xp, block, batch.n_rows, row_bytes=40 * sets * members * features, result_bytes=8 * math.prod(shape)
        )
        odd_rows = xp.any(used & ((X < 0) | (xp.floor(X) != X)), axis=-1)[:, None, :]
        invalid = xp.any(odd_rows & (weights > 0), axis=-1, keepdims=True)
        return cls(_more_slots(xp.reshape(sums, shape)[..., :-1], count), invalid, named, least)

    def merged(self, other: Self) -> Self:
        count = max(self.counts.shape[-1], other.counts.shape[-1])
        counts = _more_slots(self.counts, count) + _more_slots(other.counts, count)
        return type(self)(counts, self.invalid | other.invalid, other.named, other.least)

    def problems(self) -> dict[str, Array]:
        message = (
            "Negative values in data, or fractions, cannot be categories. Numeric columns must hold the codes "
            "0, 1, 2 and so on; give any other column the 'category' dtype, or use MixedNB."
        )
        return {message: self.invalid}


@dataclass(frozen=True)
class CategoryLikelihood:
    outcomes: Outcomes  # [D, M, P, K, d, C]; 0 in the slots that a member does not know
    known: Array  # [D, M, 1, 1, d, C]

    @classmethod
    def of(cls, counts: CategoryCounts, path: Path) -> Self:
        xp, table = namespace(counts.counts), counts.counts
        seen = xp.astype(xp.any(table > 0, axis=-3, keepdims=True), xp.float64)
        least = move(np.asarray(counts.least, dtype=np.float64), xp)[:, None]
        # The user's own codes run from 0 to the highest seen, whether or not all of those occur.
        slot = xp.arange(table.shape[-1], dtype=xp.float64)
        coded = slot < xp.maximum(xp.max(seen * (slot + 1), axis=-1, keepdims=True), least)
        known = xp.where(move(np.asarray(counts.named), xp)[:, None], seen > 0, coded)
        choices = xp.maximum(xp.sum(xp.astype(known, xp.float64), axis=-1, keepdims=True), least)
        alpha, positive = Smoothing.of(path, xp, table.shape[-2])
        total = xp.sum(table, axis=-1, keepdims=True) + alpha[..., None] * choices
        outcomes = Outcomes.estimate(table + alpha[..., None], total, choices, positive)
        return cls(outcomes.map(lambda values: xp.where(known, values, 0.0)), known)

    def evidence(self, X: Array) -> Evidence:
        xp, (*_, features, count) = namespace(X), self.known.shape
        slots = xp.reshape(_slots(X, count), (*X.shape[:2], 1, 1, -1))

        def over_features(table: Array) -> Array:
            factors = xp.take_along_axis(xp.reshape(table, (*table.shape[:4], -1)), slots, axis=-1)
            return xp.sum(xp.reshape(factors, (*factors.shape[:4], features, -1)), axis=-2)

        return self.outcomes.evidence(over_features)

    def block_rows(self, fitting: int, width: int) -> int:
        classes, features = self.outcomes.log.shape[-3:-1]
        return max(1, fitting * width // (width + classes * features // 3))


class CategoricalMixin(NaiveBayes):
    """Fitted attributes of the models that have categorical features. Each has one item for each of those."""

    def _categorical(self) -> tuple[CategoryCounts, CategoryLikelihood]:
        return self._state.counts, self._state.likelihood

    def _by_feature(self, table: Array) -> list[Array]:
        """``table[K, d, C]`` without its unknown slots."""
        xp, known = namespace(table), to_host(self._categorical()[1].known)[0, 0, 0, 0]
        with xp.active():
            return [xp.take(table[:, j, :], move(np.flatnonzero(row), xp), axis=1) for j, row in enumerate(known)]

    @property
    def category_count_(self) -> list[Array]:
        return self._by_feature(self._categorical()[0].counts[0, 0, 0, ...])

    @property
    def feature_log_prob_(self) -> list[Array]:
        return self._by_feature(self._categorical()[1].outcomes.log_probability())

    @property
    def n_categories_(self) -> np.ndarray:
        return to_host(self._categorical()[1].known)[0, 0, 0, 0].sum(axis=-1)

    @property
    def categories_(self) -> list[list[Any]]:
        """What the columns of ``category_count_`` and ``feature_log_prob_`` stand for."""
        counts, likelihood = self._categorical()
        names = iter([known for known in self._schema.categories if known is not None])
        slots = (np.flatnonzero(row) for row in to_host(likelihood.known)[0, 0, 0, 0])
        return [
            (np.fromiter(next(names), dtype=object)[codes] if named else codes).tolist()
            for codes, named in zip(slots, counts.named, strict=True)
        ]


@documented(NAIVE_BAYES)
class CategoricalNB(CategoricalMixin, DiscreteBayes):
    """Naive Bayes for categories: P(value | class) = (count + alpha) / (rows + categories · alpha).

    Columns hold text, categories, booleans, or the codes 0, 1, 2 and so on. A missing value is left out, and
    so is one that the fit never met.

    Parameters
    ----------
    $alpha
    $force_alpha
    $discrete_priors
    min_categories : int, array-like of shape (n_features,) or None, default=None
        The fewest categories that smoothing assumes, for all features or for each. None counts those in the data.

    Attributes
    ----------
    $categorical_attributes
    $class_log_prior_
    $common_attributes

    Examples
    --------
    >>> from gpuclf import CategoricalNB
    >>> model = CategoricalNB().fit([["sun"], ["sun"], ["rain"], ["rain"]], ["out", "out", "in", "in"])
    >>> model.categories_
    [['rain', 'sun']]
    >>> model.predict_proba([["sun"], ["fog"]])  # fog is unknown, so only the priors count
    array([[0.25, 0.75],
           [0.5 , 0.5 ]])
    """

    _rules: ClassVar = {"alpha": number(0), "min_categories": NONE | integer(1) | ARRAY, **DISCRETE_RULES}

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.min_categories = min_categories

    def _accepts(self) -> Accepts:
        return Accepts(missing=True, categorical="from_dtype", ordinal=False, codes=True)

    def _count(self, batch: Batch) -> CategoryCounts:
        features = batch.n_features
        least = to_host(as_array(1 if self.min_categories is None else self.min_categories))
        if least.dtype.kind not in "iu" or least.shape not in ((), (features,)) or (least < 1).any():
            raise ValueError(f"min_categories must be a positive integer, or {features} of them; got {least}.")
        named = tuple(count > 0 for count in batch.categories or (0,) * features)
        return CategoryCounts.of(batch.X, batch, named, tuple(np.broadcast_to(least, features).tolist()))

    def _likelihood(self, counts: CategoryCounts, path: Path) -> CategoryLikelihood:
        return CategoryLikelihood.of(counts, path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags
