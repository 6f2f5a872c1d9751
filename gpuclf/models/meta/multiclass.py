"""One-vs-rest and one-vs-one: J two-class problems for each member, fitted as further members of its batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.metaestimators import available_if

from gpuclf.backend import Array, Namespace, batch_size, is_array, move, namespace, slices
from gpuclf.core.base import DecisionMixin, Model
from gpuclf.core.batch import Batch, Fitted, Path, Status, explain_first
from gpuclf.core.foreign import inner_has
from gpuclf.core.rules import ESTIMATOR, N_JOBS
from gpuclf.core.weighting import present_classes
from gpuclf.core.wrapper import Wrapper, inner_path
from gpuclf.metrics.reading import is_multilabel, read_indicators
from gpuclf.ops.classwise import best_class, log_softmax, safe_log, softmax

# How a two-class model shows its confidence. "log_odds" is a decision_function from which the probabilities
# follow, and "both" has probabilities that do not.
Confidence: TypeAlias = Literal["log_odds", "both", "decision", "proba", "regression"]

_BINARY = np.array([0, 1])
_CERTAIN = 1e100  # stands for infinite confidence, which could not be summed


def _confidence_of(estimator: Model) -> Confidence:
    if is_regressor(estimator):
        return "regression"
    if not hasattr(estimator, "decision_function"):
        return "proba"
    if isinstance(estimator, DecisionMixin):
        return "log_odds"
    return "both" if hasattr(estimator, "predict_proba") else "decision"


def _finite(values: Array) -> Array:
    xp = namespace(values)
    return xp.minimum(xp.maximum(values, -_CERTAIN), _CERTAIN)


def _for_each_problem(array: Array, members: int, problems: int) -> Array:
    """``[D|1, M * J, ...]`` from ``[D|1, M|1, J|1, ...]``, or ``[D|1, 1, ...]`` if all are the same."""
    xp, (sets, _, _, *rest) = namespace(array), array.shape
    if array.shape[1:3] != (1, 1):
        array = xp.broadcast_to(array, (sets, members, problems, *rest))
    return xp.contiguous(xp.reshape(array, (sets, -1, *rest)))


def _fit_problems(
    batch: Batch, path: Path, count: int, pose: Callable[[slice], tuple[Array, Array]]
) -> tuple[Fitted, ...]:
    """Fit ``count`` problems per member. ``pose`` gives some of them as sides and weights ``[D|1, M|1, J|1, n]``."""
    xp, members, inner = batch.xp, batch.n_members, inner_path(path)
    regression = is_regressor(inner.models[0])

    def fit(some: slice) -> Fitted:
        spread = partial(_for_each_problem, members=members, problems=some.stop - some.start)
        sides, weights = pose(some)
        problems = replace(
            batch,
            y=spread(xp.astype(sides, xp.float64 if regression else xp.int64)),
            weights=None if weights is None else spread(weights),
            seeds=spread(batch.seeds[:, :, None]),
            classes=None if regression else _BINARY,
        )
        return inner.fit(problems)

    return tuple(map(fit, slices(count, batch_size(xp, 16 * batch.n_sets * members * batch.n_rows))))


def _side_by_side(tables: list[Array], members: int) -> Array:
    """``[D, M, P, J, ...]`` from each part's ``[D, M * j, P, ...]``."""
    xp = namespace(tables[0])
    return xp.concat(
        [xp.moveaxis(xp.reshape(t, (t.shape[0], members, -1, *t.shape[2:])), 2, 3) for t in tables], axis=3
    )


def _worst(parts: tuple[Fitted, ...], needed: Array) -> Array:
    """``[D, M, P]``: the worst status among the problems that are ``needed[D, M, J]``."""
    xp = namespace(needed)
    status = _side_by_side([part.status for part in parts], needed.shape[1])
    return xp.max(xp.where(needed[:, :, None, :], status, int(Status.OK)), axis=3)


@dataclass(frozen=True)
class _Problems(Fitted):
    status: Array
    parts: tuple[Fitted, ...]  # each holds j of the J problems of every member; one part if memory allows
    present: Array  # [D, M, K] whether a member has the class
    confidence: Confidence

    def _ask(self, X: Array, read: Callable[[Fitted, Array], Array]) -> Array:
        """``[D, M, P, J, ..., q]``: ``read(part, scores)`` for every problem."""
        members = self.status.shape[1]

        def ask(part: Fitted) -> Array:
            problems = part.status.shape[1] // members
            return read(
                part, part.scores(_for_each_problem(X[:, :, None, ...], members, problems) if is_array(X) else X)
            )

        return _side_by_side([ask(part) for part in self.parts], members)

    def explain(self, status: Status) -> str:
        return explain_first(self.parts, status)

    def pick(self, data_set: int, member: int, candidate: int) -> Self:
        parts = []
        for part in self.parts:
            problems = part.status.shape[1] // self.status.shape[1]
            parts += [part.pick(data_set, member * problems + problem, candidate) for problem in range(problems)]
        at = (slice(data_set, data_set + 1), slice(member, member + 1))
        status, present = self.status[(*at, slice(candidate, candidate + 1))], self.present[(*at, ...)]
        return replace(self, status=status, parts=tuple(parts), present=present)

    def block_rows(self, width: int) -> int:
        return self.parts[0].block_rows(width + len(self.parts))


@dataclass(frozen=True)
class RestFit(_Problems):
    """Each class's score is positive where its model takes the row. For "both", K rows of log odds follow."""

    multilabel: bool

    def _read(self, part: Fitted, scores: Array) -> Array:
        if self.confidence == "regression":
            return scores - 0.5
        xp = namespace(part.status)
        layers = [] if self.confidence == "proba" else [part.to_decision(scores)]
        if self.confidence in ("proba", "both"):
            log_chance = part.to_log_proba(scores)[..., 1:, :]
            layers.append(log_chance - safe_log(1 - xp.exp(log_chance)))
        return xp.concat(layers, axis=-2)

    def scores(self, X: Array) -> Array:
        xp, scores = namespace(self.status), _finite(self._ask(X, self._read))
        if scores.shape[3] == 1:  # two classes need one model
            scores = xp.concat([-scores, scores], axis=3)
        scores = xp.where(self.present[:, :, None, :, None, None], scores, -math.inf)
        return xp.reshape(xp.moveaxis(scores, 4, 3), (*scores.shape[:3], -1, scores.shape[-1]))

    def to_labels(self, scores: Array) -> Array:
        xp, scores = namespace(scores), scores[..., : self.present.shape[2], :]
        return xp.astype(scores > 0, xp.int64) if self.multilabel else best_class(scores)

    def _log_chances(self, scores: Array) -> Array:
        """Each model's own log probability. They are normalised as logarithms, since all may be tiny."""
        xp = namespace(scores)
        return -xp.logaddexp(xp.zeros(()), -scores[..., -self.present.shape[2] :, :])

    def to_proba(self, scores: Array) -> Array:
        return (namespace(scores).exp if self.multilabel else softmax)(self._log_chances(scores))

    def to_log_proba(self, scores: Array) -> Array:
        logs = self._log_chances(scores)
        logs = logs if self.multilabel else log_softmax(logs)
        return namespace(logs).where(logs <= -_CERTAIN, -math.inf, logs)

    def to_decision(self, scores: Array) -> Array:
        classes = self.present.shape[2]
        return scores[..., int(classes == 2 and not self.multilabel) : classes, :]


def _pairs(n_classes: int, xp: Namespace) -> tuple[Array, Array]:
    """``[J]`` each: the classes on side 0 and on side 1 of every pair."""
    first, second = np.triu_indices(n_classes, 1)
    return move(first, xp), move(second, xp)


def _contested(present: Array) -> Array:
    """``[D, M, J]``: whether a member has both classes of a pair."""
    xp = namespace(present)
    first, second = _pairs(present.shape[2], xp)
    return xp.take(present, first, axis=2) & xp.take(present, second, axis=2)


@dataclass(frozen=True)
class PairsFit(_Problems):
    """A class's score is its votes, plus less than a third of a vote for its summed confidence."""

    def _read(self, part: Fitted, scores: Array) -> Array:
        xp = namespace(part.status)
        if self.confidence == "regression":
            second_wins, confidence = scores > 0.5, scores - 0.5
        else:
            second_wins = part.to_labels(scores)[..., None, :]
            confidence = part.to_proba(scores)[..., 1:, :] if self.confidence == "proba" else part.to_decision(scores)
        return xp.concat([xp.astype(second_wins, xp.float64), _finite(confidence)], axis=-2)

    def scores(self, X: Array) -> Array:
        xp, classes = namespace(self.status), self.present.shape[2]
        first, second = (xp.astype(side == xp.arange(classes)[:, None], xp.float64) for side in _pairs(classes, xp))
        contested, answers = _contested(self.present)[:, :, None, :, None], self._ask(X, self._read)
        second_wins, confidence = (xp.where(contested, answers[..., layer, :], 0.0) for layer in (0, 1))
        votes = first @ xp.astype(contested, xp.float64) + (second - first) @ second_wins
        lead = (second - first) @ confidence
        return xp.where(self.present[:, :, None, :, None], votes + lead / (3 * (xp.abs(lead) + 1)), -math.inf)

    def to_decision(self, scores: Array) -> Array:
        if scores.shape[-2] > 2:
            return scores
        return scores[..., 1:, :] - (0.5 if self.confidence == "proba" else 0.0)


class _Reduction(Wrapper):
    _rules: ClassVar = {"estimator": ESTIMATOR, "n_jobs": N_JOBS}

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    @property
    def n_classes_(self) -> int:
        return self._state.present.shape[2]

    @property
    def estimators_(self) -> list[Any]:
        """The fitted two-class models, whose labels are 0 and 1."""
        classes = None if self._state.confidence == "regression" else _BINARY
        return [self._inner_at_fit._holding(part, self._schema, classes) for part in self._state.pick(0, 0, 0).parts]


class OneVsRestClassifier(_Reduction):
    """One two-class model for each class, against all the others. The most confident one wins.

    If ``y`` is a table of zeros and ones, there is a model for each column and each decides alone (multilabel).

    Parameters
    ----------
    estimator : any two-class classifier, or a regressor
    n_jobs : a cap on CPU threads

    Attributes
    ----------
    estimators_ : the models, in the order of ``classes_``; just one for two classes
    multilabel_ : whether ``y`` was a table
    """

    def _gives_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def _n_copies(self, n_classes: int) -> int:
        return n_classes

    def _read_targets(self, y: Any, rows: int, xp: Namespace) -> tuple[Array, np.ndarray | None]:
        if is_multilabel(y):  # each label is a member, and there is no class axis
            return xp.astype(read_indicators(y, "y", xp, rows), xp.int64), None
        return super()._read_targets(y, rows, xp)

    def _fit_batch(self, batch: Batch, path: Path) -> RestFit:
        xp, weights = batch.xp, None if batch.weights is None else batch.weights[:, :, None, :]
        if multilabel := batch.classes is None:
            table, batch = batch.y[:, None, :, :], replace(batch, y=batch.y[:, :1, :])
            needed = present = xp.ones(table.shape[:3], dtype=xp.bool)
        else:
            skipped, present = int(batch.n_classes == 2), present_classes(batch)
            needed = present[..., skipped:]

        def pose(some: slice) -> tuple[Array, Array]:
            if multilabel:
                return table[:, :, some, :], weights
            return batch.y[:, :, None, :] == skipped + xp.arange(some.start, some.stop)[:, None], weights

        parts = _fit_problems(batch, path, needed.shape[2], pose)
        return RestFit(_worst(parts, needed), parts, present, _confidence_of(self._inner), multilabel)

    def predict(self, X: Any) -> Array:
        """The class of each row; for multilabel data, ``[q, L]`` zeros and ones."""
        return self._codes(X) if self.multilabel_ else super().predict(X)

    @available_if(inner_has("decision_function"))
    def decision_function(self, X: Any) -> Array:
        """``[q, K]``: each model's decision function; ``[q]`` for two classes."""
        return self._decide(X)

    @property
    def multilabel_(self) -> bool:
        return self._state.multilabel

    @property
    def classes_(self) -> Array:
        """The sorted labels, or the column numbers of multilabel data."""
        return namespace(self._state.status).arange(self.n_classes_) if self.multilabel_ else super().classes_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class OneVsOneClassifier(_Reduction):
    """One two-class model for each pair of classes. The most votes win, and summed confidence breaks ties.

    Parameters
    ----------
    estimator : any two-class classifier, or a regressor
    n_jobs : a cap on CPU threads

    Attributes
    ----------
    estimators_ : the K(K - 1)/2 models, for the pairs (0, 1), (0, 2), ... of ``classes_``
    """

    def _gives_probabilities(self) -> bool:
        return False

    def _n_copies(self, n_classes: int) -> int:
        return math.comb(n_classes, 2)

    def _fit_batch(self, batch: Batch, path: Path) -> PairsFit:
        xp, y = batch.xp, batch.y[:, :, None, :]
        first, second = _pairs(batch.n_classes, xp)
        present = present_classes(batch)

        def pose(some: slice) -> tuple[Array, Array]:
            sides = y == second[some][:, None]
            within = xp.astype(sides | (y == first[some][:, None]), xp.float64)
            return sides, within if batch.weights is None else within * batch.weights[:, :, None, :]

        parts = _fit_problems(batch, path, first.shape[0], pose)
        return PairsFit(_worst(parts, _contested(present)), parts, present, _confidence_of(self._inner))

    def decision_function(self, X: Any) -> Array:
        """``[q, K]`` votes with their tie-breaks; for two classes ``[q]``, positive for the second."""
        return self._decide(X)
