"""Batched scorers by name, for sweeps and searches. Shapes are those of `gpuclf.metrics.formulas`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from gpuclf.backend import Array, namespace
from gpuclf.metrics import formulas
from gpuclf.metrics.formulas import OutcomeCounts, Rate, mean

# What a scorer reads: class codes [..., q], probabilities [..., K, q], scores [..., K|1, q] whose last row
# ranks the last class, or a regressor's predictions [..., q].
Needs: TypeAlias = Literal["labels", "proba", "ranking", "values"]
Formula: TypeAlias = Callable[[Array, Array, Array | None], Array]


@dataclass(frozen=True)
class Scorer:
    """``scorer(y, answer, weights)`` gives ``[...]`` float64 scores on the device."""

    needs: Needs
    formula: Formula
    greater_is_better: bool = True

    def __call__(self, y: Array, answer: Array, weights: Array | None = None) -> Array:
        return self.formula(y, answer, weights)


def _averaged(rate: Callable[[OutcomeCounts], Rate], average: str, classes: np.ndarray) -> Scorer:
    if average == "binary" and (len(classes) != 2 or 1 not in classes.tolist()):
        raise ValueError(
            f"This score needs two classes, of which 1 is the positive one; the classes are {classes.tolist()}. "
            "Use its '_macro' form, or make_scorer with pos_label."
        )

    def formula(y: Array, labels: Array, weights: Array | None) -> Array:
        counts = formulas.count_outcomes(y, labels, weights, len(classes))
        top, bottom = rate(counts)
        if average == "micro":
            return formulas.ratio(formulas.total(top, None), formulas.total(bottom, None), 0.0)
        values = formulas.ratio(top, bottom, 0.0)
        if average == "binary":
            return values[..., classes.tolist().index(1)]
        if average == "weighted":
            return formulas.mean_of_known(values, counts.actual)
        # As in scikit-learn, a class counts even if it occurs only in rows of weight 0.
        rows = counts if weights is None else formulas.count_outcomes(y, labels, None, len(classes))
        return formulas.mean_of_known(values, rows.actual + rows.predicted > 0)

    return Scorer("labels", formula)


def _balanced_accuracy(classes: np.ndarray) -> Scorer:
    return Scorer(
        "labels", lambda y, labels, w: formulas.balanced_accuracy(formulas.count_outcomes(y, labels, w, len(classes)))
    )


def _log_loss(_: np.ndarray) -> Scorer:
    return Scorer("proba", lambda y, proba, w: mean(formulas.log_losses(y, proba), w), greater_is_better=False)


def brier_scale(n_classes: int) -> float:
    """As in scikit-learn, the Brier score of two classes counts only one of their equal errors."""
    return 0.5 if n_classes == 2 else 1.0


def _brier(classes: np.ndarray) -> Scorer:
    scale = brier_scale(len(classes))
    return Scorer("proba", lambda y, p, w: scale * mean(formulas.brier_losses(y, p), w), greater_is_better=False)


def _negated(make: Callable[[np.ndarray], Scorer], classes: np.ndarray) -> Scorer:
    loss = make(classes)
    return replace(loss, formula=lambda y, answer, w: -loss(y, answer, w), greater_is_better=True)


def _roc_auc(classes: np.ndarray) -> Scorer:
    if len(classes) != 2:
        raise ValueError(f"'roc_auc' needs two classes, not {len(classes)}. Use 'roc_auc_ovr' or 'roc_auc_ovo'.")
    return Scorer("ranking", lambda y, scores, w: formulas.roc_area(formulas.rank(y == 1, scores[..., -1, :], w)))


def _roc_auc_ovr(weighted: bool, _: np.ndarray) -> Scorer:
    def formula(y: Array, proba: Array, weights: Array | None) -> Array:
        ranking = formulas.rank_each_class(y, proba, weights)
        areas = formulas.roc_area(ranking)
        return formulas.mean_of_known(areas, formulas.total(ranking.positives, None)) if weighted else mean(areas, None)

    return Scorer("proba", formula)


def _roc_auc_ovo(weighted: bool, _: np.ndarray) -> Scorer:
    return Scorer("proba", partial(formulas.pairwise_roc_area, by_prevalence=weighted))


def _average_precision(classes: np.ndarray) -> Scorer:
    def formula(y: Array, scores: Array, weights: Array | None) -> Array:
        if len(classes) > 2:
            return mean(formulas.average_precision(formulas.rank_each_class(y, scores, weights)), None)
        if classes.tolist()[0] == 1:  # as in scikit-learn, the label 1 is positive even beside a larger one
            return formulas.average_precision(formulas.rank(y == 0, -scores[..., -1, :], weights))
        return formulas.average_precision(formulas.rank(y == 1, scores[..., -1, :], weights))

    return Scorer("ranking", formula)


_RATES: dict[str, Callable[[OutcomeCounts], Rate]] = {
    "f1": formulas.f_beta,
    "precision": formulas.precision,
    "recall": formulas.recall,
}
_FOR_CLASSES: dict[str, Callable[[np.ndarray], Scorer]] = {
    "accuracy": lambda _: Scorer("labels", formulas.accuracy),
    "balanced_accuracy": _balanced_accuracy,
    "macro_f1": partial(_averaged, formulas.f_beta, "macro"),
    "log_loss": _log_loss,
    "brier": _brier,
    "neg_log_loss": partial(_negated, _log_loss),
    "neg_brier_score": partial(_negated, _brier),
    "roc_auc": _roc_auc,
    "roc_auc_ovr": partial(_roc_auc_ovr, False),
    "roc_auc_ovr_weighted": partial(_roc_auc_ovr, True),
    "roc_auc_ovo": partial(_roc_auc_ovo, False),
    "roc_auc_ovo_weighted": partial(_roc_auc_ovo, True),
    "average_precision": _average_precision,
    **{name: partial(_averaged, rate, "binary") for name, rate in _RATES.items()},
    **{
        f"{name}_{average}": partial(_averaged, rate, average)
        for name, rate in _RATES.items()
        for average in ("macro", "micro", "weighted")
    },
}
_FOR_NUMBERS: dict[str, Formula] = {
    "r2": formulas.r_squared,
    "neg_mean_squared_error": lambda y, values, w: -formulas.squared_error(y, values, w),
    "neg_root_mean_squared_error": lambda y, values, w: -namespace(values).sqrt(formulas.squared_error(y, values, w)),
    "neg_mean_absolute_error": lambda y, values, w: -formulas.absolute_error(y, values, w),
}


def scorer_names(regression: bool = False) -> list[str]:
    """The names that `get_scorer` takes."""
    return list(_FOR_NUMBERS if regression else _FOR_CLASSES)


def get_scorer(name: str, classes: np.ndarray | None) -> Scorer:
    """The scorer of a sweep's metric or of a scikit-learn scoring name. ``classes`` is None for regression."""
    if name not in (names := scorer_names(classes is None)):
        raise ValueError(f"Unknown score {name!r}. Choose from {', '.join(names)}.")
    return Scorer("values", _FOR_NUMBERS[name]) if classes is None else _FOR_CLASSES[name](classes)
