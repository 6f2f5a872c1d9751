"""Batched scorers by name, for sweeps and searches. Shapes are those of `gpuclf.metrics.formulas`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from gpuclf.backend import Array, namespace
from gpuclf.metrics import formulas
from gpuclf.metrics.formulas import OutcomeCounts, Rate, against_the_rest, mean
from gpuclf.ops.classwise import one_hot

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
        if average == "micro":
            return formulas.micro_average(rate(counts))
        values = formulas.ratio(*rate(counts), 0.0)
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


def _mean_loss(losses: Callable[[Array, Array], Array], classes: np.ndarray) -> Scorer:
    def formula(y: Array, proba: Array, weights: Array | None) -> Array:
        return mean(losses(one_hot(y, len(classes)), proba), weights)

    return Scorer("proba", formula, greater_is_better=False)


_log_loss = partial(_mean_loss, formulas.log_losses)
_brier = partial(_mean_loss, formulas.brier_losses)


def _negated(make: Callable[[np.ndarray], Scorer], classes: np.ndarray) -> Scorer:
    loss = make(classes)
    return replace(loss, formula=lambda y, answer, w: -loss(y, answer, w), greater_is_better=True)


def _roc_auc(classes: np.ndarray) -> Scorer:
    if len(classes) != 2:
        raise ValueError(f"'roc_auc' needs two classes, not {len(classes)}. Use 'roc_auc_ovr' or 'roc_auc_ovo'.")
    return Scorer("ranking", lambda y, scores, w: formulas.roc_area(y == 1, scores[..., -1, :], w))


def _roc_auc_ovr(weighted: bool, _: np.ndarray) -> Scorer:
    def formula(y: Array, proba: Array, weights: Array | None) -> Array:
        is_class, proba, weights = against_the_rest(y, proba, weights)
        areas = formulas.ratio(*formulas.ordered_pairs(is_class, proba, weights, signed=False))
        return formulas.mean_of_known(areas, formulas.total(is_class, weights)) if weighted else mean(areas, None)

    return Scorer("proba", formula)


def _roc_auc_ovo(weighted: bool, _: np.ndarray) -> Scorer:
    return Scorer("proba", partial(formulas.pairwise_roc_area, by_prevalence=weighted))


def _average_precision(classes: np.ndarray) -> Scorer:
    def formula(y: Array, scores: Array, weights: Array | None) -> Array:
        if len(classes) > 2:
            return mean(formulas.average_precision(formulas.rank(*against_the_rest(y, scores, weights))), None)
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


def sweep_scorer(metric: str, classes: np.ndarray) -> Scorer:
    """`get_scorer`, but ``"roc_auc"`` takes any number of classes: those that occur, each against the rest.

    Of two classes of which neither is 1, the second is the positive one.
    """
    if metric != "roc_auc" or len(classes) == 2:
        return get_scorer(metric, classes if 1 in classes.tolist() else np.arange(len(classes)))

    def mean_area(y: Array, proba: Array, weights: Array | None) -> Array:
        return formulas.macro_average(formulas.ordered_pairs(*against_the_rest(y, proba, weights), signed=False))

    return Scorer("proba", mean_area)
