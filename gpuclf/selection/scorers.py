"""scikit-learn's ``scoring`` argument, with scorers that work on any device."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
import sklearn  # whose slower parts load at their first use
from sklearn.base import is_classifier, is_regressor

from gpuclf.backend import Array, host, move, namespace, to_device, to_host
from gpuclf.core.foreign import sklearn_private
from gpuclf.input.labels import encode, read_numbers, read_vector, read_weights, spell_as_classes
from gpuclf.metrics.reading import device_of, is_multilabel, read_labels, read_scores, union
from gpuclf.metrics.scoring import Needs, get_scorer, scorer_names
from gpuclf.storage import Storable

SINGLE = "score"  # the key of the only score, where ``scoring`` gives no keys


@dataclass(frozen=True)
class NamedScorer(Storable):
    """``scorer(estimator, X, y)`` for a scikit-learn scoring name, or for None: the estimator's ``score``."""

    name: str | None

    def batched_name(self, estimator: Any) -> str | None:
        """The batched scorer that gives this score for one of gpuclf's estimators, if there is one."""
        regression = is_regressor(estimator)
        name = self.name or ("r2" if regression else "accuracy")
        return name if name in scorer_names(regression) else None

    def __call__(self, estimator: Any, X: Any, y: Any = None, **weighting: Any) -> float:
        if self.name is None:
            return estimator.score(X, **weighting) if y is None else estimator.score(X, y, **weighting)
        supervised = y is not None and (is_classifier(estimator) or is_regressor(estimator))
        one_target = supervised and not is_multilabel(y)
        if one_target and is_classifier(estimator):
            with namespace(y).active():
                y = spell_as_classes(read_vector(y, "y"), to_host(estimator.classes_))
        if not one_target or self.batched_name(estimator) is None:
            return call_scorer(sklearn.metrics.check_scoring(estimator, self.name), estimator, X, y, **weighting)
        xp = device_of(X, y)
        classes = None
        with xp.active():
            if is_regressor(estimator):
                truth = read_numbers(y, "y", len(y) if isinstance(y, list | tuple) else y.shape[0], xp)
            else:
                labels, present = read_labels(y, "y")
                classes = union(to_host(estimator.classes_), present)
                truth = encode(labels, classes, xp)
            scorer = get_scorer(self.name, classes)
            rows = truth.shape[0]
            answer = move(_answer(estimator, X, scorer.needs, classes, rows), xp)
            return float(scorer(truth, answer, read_weights(weighting.get("sample_weight"), rows, xp)))


def _answer(estimator: Any, X: Any, needs: Needs, classes: np.ndarray | None, rows: int) -> Array:
    """What a batched scorer needs, over ``classes``, of which the estimator may not have seen some."""
    xp = namespace(X)
    if classes is None:
        return read_numbers(estimator.predict(X), "The prediction", rows, xp)
    if needs == "labels":
        return encode(read_labels(estimator.predict(X), "The prediction", rows)[0], classes, xp)
    decides = needs == "ranking" and hasattr(estimator, "decision_function")
    table = (estimator.decision_function if decides else estimator.predict_proba)(X)
    table = xp.astype(read_scores(table, "The prediction", rows, xp), xp.float64, copy=False)
    if table.ndim == 1:
        table = xp.stack([-table, table]) if decides else table[None, :]
    table = xp.concat([table, xp.full((1, rows), -np.inf if decides else 0.0)])
    return xp.take(table, encode(classes, to_host(estimator.classes_), xp) % table.shape[0], axis=0)


class _AnswersOnHost:
    """A fitted estimator as scikit-learn's scorers can use it when X is on a GPU."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def __sklearn_tags__(self) -> Any:
        return self._estimator.__sklearn_tags__()

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._estimator, name)
        return wraps(value)(lambda X: to_host(value(X))) if callable(value) else move(value, host)


def _from_sklearn(scorer: Any) -> bool:
    return type(scorer).__module__.startswith("sklearn.metrics")


def call_scorer(scorer: Callable[..., Any], estimator: Any, X: Any, y: Any, **weighting: Any) -> Any:
    """Call any scorer. Those of ``make_scorer`` get predictions on the host, and others the data as it is."""
    if _from_sklearn(scorer) and device_of(X, y, *weighting.values()) is not host:
        estimator = _AnswersOnHost(estimator)
        weighting = {name: to_host(w) for name, w in weighting.items()}
        y = None if y is None else to_device(y, host)
    return scorer(estimator, X, **weighting) if y is None else scorer(estimator, X, y, **weighting)


def takes_weights(scorer: Callable[..., Any], estimator: Any) -> bool:
    """Whether the scorer can weigh its rows."""
    if isinstance(scorer, NamedScorer):
        scorer = estimator.score if scorer.name is None else sklearn.metrics.check_scoring(estimator, scorer.name)
    # A scorer from make_scorer lists sample_weight whether or not its metric does.
    return "sample_weight" in inspect.signature(sklearn_private.metric_of(scorer)).parameters


def _read_one(estimator: Any, scoring: Any) -> Callable[..., Any]:
    if scoring is None and not hasattr(estimator, "score"):
        raise TypeError(f"{type(estimator).__name__} has no score method, so pass scoring.")
    if scoring is None or (isinstance(scoring, str) and scoring in sklearn.metrics.get_scorer_names()):
        return NamedScorer(scoring)
    if not callable(scoring):
        raise ValueError(
            f"scoring takes a name from sklearn.metrics.get_scorer_names(), a callable, or a list or dict of them; "
            f"got {scoring!r}."
        )
    if inspect.isfunction(scoring) and scoring.__module__.startswith(("gpuclf.metrics", "sklearn.metrics")):
        raise ValueError(f"scoring needs a scorer, not a metric: pass make_scorer({scoring.__name__}).")
    return scoring


def read_scoring(estimator: Any, scoring: Any) -> dict[str, Callable[..., Any]]:
    """The scorers by the key of their results."""
    if isinstance(scoring, list | tuple | set):
        if not all(isinstance(name, str) for name in scoring) or len(set(scoring)) != len(scoring):
            raise ValueError(f"A scoring list must hold distinct names; put callables in a dict. Got {scoring!r}.")
        scoring = {name: name for name in scoring}
    if not isinstance(scoring, Mapping):
        return {SINGLE: _read_one(estimator, scoring)}
    if not scoring or not all(isinstance(key, str) for key in scoring):
        raise ValueError(f"scoring needs at least one score, each under a name; got {scoring!r}.")
    return {key: _read_one(estimator, value) for key, value in scoring.items()}


def check_single(owner: str, scoring: Any) -> None:
    """Refuse several scores, for a function that returns one."""
    if isinstance(scoring, list | tuple | set | Mapping):
        raise ValueError(f"{owner} needs a single scoring. For several, use cross_validate or GridSearchCV.")


def single_table(owner: str, tables: Mapping[str, np.ndarray], part: str) -> np.ndarray:
    """The only score on the ``"test"`` or ``"train"`` rows, which a callable may have failed to give."""
    if f"{part}_{SINGLE}" not in tables:
        raise ValueError(f"{owner} needs a scoring that returns a single number.")
    return tables[f"{part}_{SINGLE}"]
