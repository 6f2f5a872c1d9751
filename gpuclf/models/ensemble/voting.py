"""Fitted bags, and their vote."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpuclf.backend import Array, is_array, namespace
from gpuclf.core.batch import Fitted, Status, explain_first
from gpuclf.core.few_rows import ask_members, member_block_rows, pick_member
from gpuclf.core.foreign import sklearn_private
from gpuclf.core.foreign.fits import Verbatim
from gpuclf.models.meta.multiclass.problems import CERTAIN
from gpuclf.ops.classwise import add_votes, best_class, one_hot, safe_divide
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.sparse import SparseRows


class Part(NamedTuple):
    """The estimators of b consecutive bags of every member."""

    fitted: Fitted  # the bags, as [D, M·b]; or as [D·M·b, 1] if each has its own rows or `features`
    seeds: Array  # [D, M, b]
    features: Array | None  # [D, M, b, f] each bag's own columns
    columns: tuple[int, ...] | None  # columns that all share

    def pick(self, data_set: int, member: int, bag: int, candidate: int) -> "Part":
        _, members, bags = self.seeds.shape
        at = (slice(data_set, data_set + 1), slice(member, member + 1), slice(bag, bag + 1), ...)
        fitted = pick_member(self.fitted, (data_set * members + member) * bags + bag, candidate)
        return Part(fitted, self.seeds[at], None if self.features is None else self.features[at], self.columns)


def own_columns(X: Array, features: Array) -> Array:
    """``[D·M·b, q, f]`` from ``X[D, M|1, q, d]``, or from a CSR matrix."""
    xp = namespace(X)
    if is_sparse(X):
        picked = SparseRows.of(X).transposed().take(xp.reshape(features, (-1,))).dense()
        return xp.permute_dims(xp.reshape(picked, (-1, features.shape[3], X.shape[0])), (0, 2, 1))
    sets, members, rows, width = X.shape
    table = xp.arange(sets * members, dtype=xp.int64) * width
    columns = xp.reshape(features + xp.reshape(table, (sets, members, 1, 1)), (-1,))
    picked = xp.take(xp.reshape(xp.permute_dims(X, (0, 1, 3, 2)), (-1, rows)), columns, axis=0)
    return xp.permute_dims(xp.reshape(picked, (-1, features.shape[3], rows)), (0, 2, 1))


def shared_columns(X: Any, columns: tuple[int, ...]) -> Any:
    if isinstance(X, Verbatim):
        table = np.asarray(X.data) if isinstance(X.data, list) else X.data
        return Verbatim(sklearn_private.take(table, list(columns), axis=1))
    xp = namespace(X)
    return xp.take(X, xp.asarray(columns), axis=-1) if is_array(X) else X[:, xp.asarray(columns)]


@dataclass(frozen=True)
class FittedBags(Fitted):
    parts: tuple[Part, ...]
    counts: Array  # [D|1, 1, P] each candidate's number of bags
    status: Array
    n_classes: int  # 0 for regression
    hard: bool

    def _ask(self, part: Part, X: Any, answer: Callable[[Fitted, Any], Array]) -> Array:
        """``[D, M·b, P, ..., q]``: ``answer(fitted, queries)`` for the bags of a part, each on its own columns."""
        xp = namespace(self.status)
        sets, members, bags = part.seeds.shape
        if part.columns is not None:
            X = shared_columns(X, part.columns)
        if part.features is None:
            return ask_members(part.fitted, X, partial(answer, part.fitted))
        answers = answer(part.fitted, own_columns(X, part.features)[:, None, ...])
        return xp.reshape(answers, (sets, members * bags, *answers.shape[2:]))

    def _vote_of_each(self, fitted: Fitted, X: Any) -> Array:
        if self.hard:
            xp = namespace(self.status)
            return xp.astype(one_hot(fitted.labels(X), self.n_classes), xp.float64)
        scores = fitted.scores(X)
        return fitted.to_proba(scores) if self.n_classes else scores

    def vote(self, part: Part, X: Any) -> Array:
        """``[D, M·b, P, K, q]``: what each bag of a part says."""
        return self._ask(part, X, self._vote_of_each)

    def numbered(self) -> Iterator[tuple[slice, Part]]:
        first = 0
        for part in self.parts:
            yield slice(first, first + part.seeds.shape[2]), part
            first += part.seeds.shape[2]

    def scores(self, X: Array) -> Array:
        return self._mean(X, self._vote_of_each)

    def _mean(self, X: Any, answer: Callable[[Fitted, Any], Array]) -> Array:
        """``[D, M, P, ..., q]``: the mean answer of each candidate's bags."""
        xp = namespace(self.status)
        total: Array = None
        for bags, part in self.numbered():
            votes = self._ask(part, X, answer)
            votes = xp.reshape(votes, (*part.seeds.shape, *votes.shape[2:]))
            counted = xp.arange(bags.start, bags.stop, dtype=xp.int64)[:, None] < self.counts[:, :, None, :]
            total = add_votes(total, xp.where(counted[..., None, None], votes, 0.0), axis=2)
        return total / xp.astype(self.counts, xp.float64)[..., None, None]

    def explain(self, status: Status) -> str:
        return f"In at least one bag: {explain_first((part.fitted for part in self.parts), status)}"

    def bag(self, position: int, data_set: int = 0, member: int = 0, candidate: int = 0) -> Part:
        bags, part = next((bags, part) for bags, part in self.numbered() if position < bags.stop)
        return part.pick(data_set, member, position - bags.start, candidate)

    def pick(self, data_set: int, member: int, candidate: int) -> Self:
        count = self.counts[data_set % self.counts.shape[0], 0, candidate]
        parts = tuple(self.bag(position, data_set, member, candidate) for position in range(int(count)))
        xp = namespace(self.status)
        status = self.status[data_set, member, candidate]
        return replace(self, parts=parts, counts=xp.reshape(count, (1, 1, 1)), status=xp.reshape(status, (1, 1, 1)))

    def block_rows(self, width: int) -> int:
        return min(member_block_rows(part.fitted, self.status.shape[0], 2 * width) for part in self.parts)


@dataclass(frozen=True)
class DecidingBags(FittedBags):
    """Bags of an estimator that has a ``decision_function``.

    The mean decision does not follow from the vote. So `scores` are just the queries, and each ``to_*`` method asks
    the bags for what it needs.
    """

    def scores(self, X: Array) -> Array:
        return X

    def to_labels(self, scores: Array) -> Array:
        return best_class(self.to_proba(scores))

    def to_proba(self, scores: Array) -> Array:
        return self._mean(scores, self._vote_of_each)

    def to_decision(self, scores: Array) -> Array:
        """A bag that lacks a class gives it an infinite decision, which counts only where no bag gives a finite one."""
        xp = namespace(self.status)

        def layers(fitted: Fitted, X: Any) -> Array:
            decision = fitted.to_decision(fitted.scores(X))
            finite = xp.abs(decision) < CERTAIN  # some models give a huge number in place of infinity
            flags = (xp.astype(flag, xp.float64) for flag in (finite, decision > 0))
            return xp.concat([xp.where(finite, decision, 0.0), *flags], axis=-2)

        means = self._mean(scores, layers)
        total, finite, positive = xp.unstack(xp.reshape(means, (*means.shape[:3], 3, -1, means.shape[-1])), axis=3)
        return xp.where(
            finite > 0, safe_divide(total, finite), xp.where(positive > 0.5, xp.asarray(math.inf), -math.inf)
        )
