"""The batch: many fits at once.

Axes have these names everywhere:

====  =====================================================================
D     data sets
M     members of each data set: folds, bags, one-vs-rest problems
P     candidates along a path, answered by one fit
n, q  training rows and query rows
d     features
K     classes; 1 for regression
====  =====================================================================

An axis written ``D|1`` or ``M|1`` may have length one, and then broadcasts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from gpuclf.backend import Array, Namespace, block_size, map_arrays, move, namespace
from gpuclf.ops.classwise import best_class, safe_log

T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    """D data sets with M members each.

    A row of weight zero is absent from a member, and a member equals the estimator fitted on its present
    rows with its seed as ``random_state``. It keeps the whole class axis, with probability 0 for a class
    that it lacks, and may have only one class.
    """

    X: Array  # [D, n, d] float32 or float64; or one CSR matrix [n, d], and then D is 1
    y: Array  # [D|1, M|1, n] int64 class codes, or float64 targets
    weights: Array | None  # [D|1, M|1, n] float64; None is all ones. k-NN reads them as copies of a row.
    seeds: Array  # [D|1, M|1] int64
    classes: np.ndarray | None  # [K] labels, on the host; None for regression
    # Per feature, its number of categories or 0 if it is numeric; empty if all are. X holds codes.
    categories: tuple[int, ...] = ()
    table: Any = None  # for a pipeline: the `Table` whose rows X[D, n, 1] numbers. Queries are padded with -1.
    _memo: dict[Any, tuple[Array, Any]] = field(default_factory=dict, repr=False, compare=False)

    @property
    def xp(self) -> Namespace:
        return namespace(self.y)

    @property
    def n_sets(self) -> int:
        return self.X.shape[0] if self.X.ndim == 3 else 1

    @property
    def n_members(self) -> int:
        return max(a.shape[1] for a in (self.y, self.weights, self.seeds) if a is not None)

    @property
    def n_rows(self) -> int:
        return self.X.shape[-2]

    @property
    def n_features(self) -> int:
        return self.X.shape[-1]

    @property
    def n_classes(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    def row_weights(self) -> Array:
        """``[D, M, n]`` weights, as a broadcast view."""
        xp = self.xp
        weights = xp.ones((), dtype=xp.float64) if self.weights is None else self.weights
        return xp.broadcast_to(weights, (self.n_sets, self.n_members, self.n_rows))

    def of_members(self, table: Array, members: Array) -> Array:
        """``[T, ...]``: a ``[D|1, M|1, ...]`` table at members numbered ``data_set * M + member``."""
        xp = self.xp
        sets, each, *rest = table.shape
        if each > 1:
            place = members if sets == self.n_sets else members % each
        else:
            place = members // self.n_members if sets > 1 else xp.zeros_like(members)
        return xp.take(xp.reshape(table, (sets * each, *rest)), place, axis=0)

    def once(self, name: Any, compute: Callable[[], T]) -> T:
        """Something that depends on X alone, such as its order. Copies made by ``replace`` share it."""
        known = self._memo.get(name)
        if known is None or known[0] is not self.X:
            known = self._memo[name] = (self.X, compute())
        return known[1]

    def latest(self, key: Any, compute: Callable[[], T]) -> T:
        """Something large that depends on all of this batch. It is kept until another is asked for, and by no copy."""
        known = self._latest.copy()
        if not known or known[0] != key:
            known = self._latest[:] = [key, compute()]
        return known[1]

    @cached_property
    def _latest(self) -> list[Any]:
        return []


@dataclass(frozen=True)
class Path:
    """The candidates that one fit answers: estimators that differ only in their path parameters."""

    models: tuple[Any, ...]
    index: np.ndarray  # [D|1, P] positions in models; a refit has each data set's winner, as [D, 1]

    @classmethod
    def over(cls, models: Sequence[Any]) -> Self:
        """Every model for every data set."""
        return cls(tuple(models), np.arange(len(models))[None, :])

    @property
    def length(self) -> int:
        return self.index.shape[1]

    def table(self, read: Callable[[Any], Any], dtype: type = np.float64) -> np.ndarray:
        """``[D|1, 1, P, ...]`` on the host: a number or array read from each candidate."""
        return np.asarray([read(model) for model in self.models], dtype=dtype)[self.index[:, None, :]]

    def values(self, xp: Namespace, read: Callable[[Any], Any], dtype: type = np.float64) -> Array:
        """`table` on the device."""
        return move(self.table(read, dtype), xp)

    def nested(self, read: Callable[[Any], Any]) -> "Path":
        """The same path over an estimator inside each candidate."""
        return Path(tuple(read(model) for model in self.models), self.index)

    def fit(self, batch: Batch) -> "Fitted":
        """Fit every member of the batch for every candidate.

        If a wrapper has made several data sets of each, they all take the candidates of the one that they came from.
        """
        path = self
        sets = len(self.index)
        if 1 < sets < batch.n_sets:
            path = Path(self.models, np.repeat(self.index, batch.n_sets // sets, axis=0))
        return self.models[0]._fit_batch(batch, path)


class MemberSize(NamedTuple):
    """The size of one member's problem, from which a model estimates its memory."""

    rows: int
    features: int
    classes: int  # 1 for regression
    candidates: int  # along the path
    sparse_features: int = 0  # the columns of a sparse X, for which `features` is 1


class Memory(NamedTuple):
    """The bytes that one member takes, apart from X and its scores. Both figures err high."""

    kept: float  # held by all members of a batch at the same time, so batches are sized by it
    working: float = 0.0  # held by a few members at a time, because the model itself keeps it within the budget


class Status(IntEnum):
    """How one member's fit ended. A failed member still gives finite scores, and spoils no other."""

    OK = 0
    NOT_CONVERGED = 1
    FAILED = 2


class Fitted(ABC):
    """What a batch has learned. Subclasses are frozen dataclasses of arrays on one device.

    Queries are ``[D, M|1, q, d]``, or one CSR matrix ``[q, d]`` for models that take sparse input.
    """

    status: Array  # [D, M, P] int64 `Status` values

    @abstractmethod
    def scores(self, X: Array) -> Array:
        """``[D, M, P, K, q]`` float64 evidence for each class, which the methods below interpret."""

    def labels(self, X: Array) -> Array:
        """``to_labels(scores(X))``, for callers that need nothing else. Some models have a shorter way."""
        return self.to_labels(self.scores(X))

    def to_labels(self, scores: Array) -> Array:
        """``[D, M, P, q]`` class codes. A regressor's predictions are ``scores[..., 0, :]`` instead."""
        return best_class(scores)

    def to_proba(self, scores: Array) -> Array:
        """``[D, M, P, K, q]`` probabilities."""
        return scores

    def to_log_proba(self, scores: Array) -> Array:
        return safe_log(self.to_proba(scores))

    def to_decision(self, scores: Array) -> Array:
        """``[D, M, P, K, q]`` as ``decision_function`` gives it, but ``[D, M, P, 1, q]`` for two classes."""
        return scores[..., 1:, :] - scores[..., :1, :] if scores.shape[-2] == 2 else scores

    def unanswered(self) -> np.ndarray | bool:
        """``[D, M, 1]`` on the host: the members that have refused queries, and so count as failed."""
        return False

    def explain(self, status: Status) -> str:
        """What went wrong in a member with this status, and what the user can do about it."""
        return "The fit failed." if status is Status.FAILED else "The fit did not converge."

    def explain_each(self, status: np.ndarray) -> np.ndarray:
        """``[D, M, P]`` objects: `explain` for each fit, or "" if it is OK, given `status` on the host."""
        messages = np.full(status.shape, "", dtype=object)
        for kind in (Status.NOT_CONVERGED, Status.FAILED):
            if np.any(status == kind):
                messages[status == kind] = self.explain(kind)
        return messages

    def pick(self, data_set: int, member: int, candidate: int) -> Self:
        """One fit, as a batch of one. This default needs arrays that start ``[D|1, M|1, P|1]``."""

        def narrow(array: Array) -> Array:
            places = zip((data_set, member, candidate), array.shape, strict=False)
            return array[(*(slice(i, i + 1) if size > 1 else slice(None) for i, size in places), ...)]

        return map_arrays(narrow, self)

    def block_rows(self, width: int) -> int:
        """How many query rows to score at once, where ``width`` is features plus classes."""
        sets, members, candidates = self.status.shape
        return block_size(namespace(self.status), 24 * sets * members * candidates * width)


def explain_first(parts: Iterable[Fitted], status: Status, otherwise: str = "") -> str:
    """For a fit that is made of other fits: the explanation of the first part in which this status occurs."""
    for part in parts:
        if bool(namespace(part.status).any(part.status == int(status))):
            return part.explain(status)
    return otherwise
