"""J two-class problems for each member, fitted as further members of its batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from sklearn.base import is_regressor

from gpuclf.backend import Array, batch_size, is_array, namespace, slices
from gpuclf.core.base import DecisionMixin, Model
from gpuclf.core.batch import Batch, Fitted, Path, Status, explain_first
from gpuclf.core.rules import ESTIMATOR, N_JOBS
from gpuclf.core.wrapper import Wrapper, inner_path

# How a two-class model shows its confidence. "log_odds" is a decision_function from which the probabilities
# follow, and "both" has probabilities that do not.
Confidence: TypeAlias = Literal["log_odds", "both", "decision", "proba", "regression"]

_BINARY = np.array([0, 1])
CERTAIN = 1e100  # stands for infinite confidence, which could not be summed

REDUCTION_DOCS = {
    "reduction_parameters": """
        estimator : estimator
            Any two-class classifier, or a regressor, which is fitted to 0 and 1. gpuclf's models fit all the problems
            as one batch. Others are fitted one by one on the CPU.
        $n_jobs
    """,
    "reduction_attributes": """
        $classes_
        n_classes_ : int
            The number of classes.
        $n_features_in_
        $feature_names_in_
    """,
}


def confidence_of(estimator: Model) -> Confidence:
    if is_regressor(estimator):
        return "regression"
    if not hasattr(estimator, "decision_function"):
        return "proba"
    if isinstance(estimator, DecisionMixin):
        return "log_odds"
    return "both" if hasattr(estimator, "predict_proba") else "decision"


def clip_infinities(values: Array) -> Array:
    xp = namespace(values)
    return xp.minimum(xp.maximum(values, -CERTAIN), CERTAIN)


def _for_each_problem(array: Array, members: int, problems: int) -> Array:
    """``[D|1, M * J, ...]`` from ``[D|1, M|1, J|1, ...]``, or ``[D|1, 1, ...]`` if all are the same."""
    xp, (sets, _, _, *rest) = namespace(array), array.shape
    if array.shape[1:3] != (1, 1):
        array = xp.broadcast_to(array, (sets, members, problems, *rest))
    return xp.contiguous(xp.reshape(array, (sets, -1, *rest)))


def fit_problems(
    batch: Batch, path: Path, count: int, make_problems: Callable[[slice], tuple[Array, Array]]
) -> tuple[Fitted, ...]:
    """Fit ``count`` problems per member.

    ``make_problems`` gives some of them as sides and weights ``[D|1, M|1, J|1, n]``.
    """
    xp, members, inner = batch.xp, batch.n_members, inner_path(path)
    regression = is_regressor(inner.models[0])

    def fit(some: slice) -> Fitted:
        spread = partial(_for_each_problem, members=members, problems=some.stop - some.start)
        sides, weights = make_problems(some)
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


def worst_status(parts: tuple[Fitted, ...], needed: Array) -> Array:
    """``[D, M, P]``: the worst status among the problems that are ``needed[D, M, J]``."""
    xp = namespace(needed)
    status = _side_by_side([part.status for part in parts], needed.shape[1])
    return xp.max(xp.where(needed[:, :, None, :], status, int(Status.OK)), axis=3)


@dataclass(frozen=True)
class ProblemsFit(Fitted):
    """The fitted problems. A subclass combines their answers into a score for each class."""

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


class Reduction(Wrapper):
    """A classifier that reduces its problem to two-class problems for its estimator."""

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
