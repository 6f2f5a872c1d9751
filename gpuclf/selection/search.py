"""Grid search."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuclf.core.rules import BOOLEAN, Rule
from gpuclf.docstrings import documented
from gpuclf.selection.candidates import TIE, choose
from gpuclf.selection.cross_validation import Options, run_trials
from gpuclf.selection.descriptions import SEARCH_DOCS
from gpuclf.selection.scorers import SINGLE, call_scorer, read_scoring
from gpuclf.selection.trials import fit_estimator

_GRID = Rule(
    "a dict of lists, or a list of such dicts", lambda grid: isinstance(grid, Mapping | list | tuple) and grid != []
)
_REFIT = BOOLEAN | Rule("the key of a score, or a callable", lambda value: isinstance(value, str) or callable(value))


def _of_the_winner(name: str) -> Any:
    """The method of ``best_estimator_`` with this name, if it has one."""

    def method(self: "GridSearchCV", X: Any) -> Any:
        return getattr(self._winner, name)(X)

    def exists(self: "GridSearchCV") -> bool:
        return self.refit is not False and hasattr(getattr(self, "best_estimator_", self.estimator), name)

    method.__name__ = name
    method.__doc__ = f"""Call ``{name}`` of ``best_estimator_``. It needs ``refit``, and an estimator with this method.

    Parameters
    ----------
    $X

    Returns
    -------
    result : array
        What ``best_estimator_.{name}(X)`` returns.
    """
    return available_if(exists)(method)


@documented(SEARCH_DOCS)
class GridSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Chooses parameters by cross-validation, with the parameters and attributes of scikit-learn's class.

    For gpuclf's models the splits are one batch, and candidates share a fit wherever the model allows it. Other
    estimators, and pipelines, are fitted one by one. Mean scores within 1e-12 tie, and the first in grid order wins.

    Parameters
    ----------
    $estimator
    param_grid : dict or list of dicts
        The values to try, as lists by parameter name. Every combination is a candidate. A list of dicts is
        several such grids.
    $scoring
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows. With several scores, give the key of the one that decides.
        A callable takes ``cv_results_`` and returns the position of the candidate to refit.
    $splits
    $return_train_score

    Attributes
    ----------
    cv_results_ : dict
        Columns with an entry for each candidate, ready for ``pandas.DataFrame``: its parameters, its score on each
        split, their mean, spread and rank, and times.
    best_estimator_ : estimator
        The best candidate, fitted on all rows. Absent if ``refit=False``.
    best_params_ : dict
        Its parameters. Absent if there are several scores and ``refit=False``.
    best_index_ : int
        Its position in ``cv_results_``.
    best_score_ : float
        Its mean score over the splits. Absent if ``refit`` is a callable.
    refit_time_ : float
        The seconds that the refit took.
    n_splits_ : int
        The number of splits.
    scorer_ : callable or dict
        The scorer, or the scorers by key.
    multimetric_ : bool
        Whether the scores have keys of their own.
    $classes_
    $n_features_in_
    $feature_names_in_

    Examples
    --------
    >>> import gpuclf
    >>> X, y = gpuclf.flag("czech").sample(500, seed=0)
    >>> search = gpuclf.GridSearchCV(gpuclf.KNeighborsClassifier(), {"n_neighbors": [1, 15, 400]}).fit(X, y)
    >>> search.best_params_
    {'n_neighbors': 15}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = math.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.cv = cv
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, and refit the best.

        Parameters
        ----------
        $X
        $y
        $groups
        sample_weight : array-like of shape (n_samples,) or None, default=None
            A weight for each row, in the fits and in the scores.
        **params
            Keyword arguments for the estimator's ``fit``. Those with an entry for each row are split like X.

        Returns
        -------
        $self
        """
        _GRID.check("GridSearchCV", "param_grid", self.param_grid)
        _REFIT.check("GridSearchCV", "refit", self.refit)
        if keyed := isinstance(self.scoring, list | tuple | set | Mapping):
            self._deciding_key(list(read_scoring(self.estimator, self.scoring)))  # before the work, not after
        params |= {} if sample_weight is None else {"sample_weight": sample_weight}
        settings = list(ParameterGrid(self.param_grid))
        options = Options(**{name: getattr(self, name) for name in Options._fields if hasattr(self, name)})
        tables = run_trials("GridSearchCV", options, settings, (X, y, groups), params, weigh_scores=True).tables
        results, scorers = _cv_results(settings, tables), read_scoring(self.estimator, self.scoring)
        keys = [key.removeprefix("test_") for key in tables if key.startswith("test_")]
        found = {
            "cv_results_": results,
            "n_splits_": len(tables["fit_time"]),
            "multimetric_": keyed or keys != [SINGLE],
            "scorer_": scorers if keyed else scorers[SINGLE],
        }
        if self.refit or not found["multimetric_"]:
            found |= self._best(results, self._deciding_key(keys) if found["multimetric_"] else SINGLE)
        if self.refit:
            best, start = (
                clone(self.estimator).set_params(**clone(found["best_params_"], safe=False)),
                time.perf_counter(),
            )
            fit_estimator(best, X, y, params)
            found |= {"best_estimator_": best, "refit_time_": time.perf_counter() - start}
        for name in ("best_index_", "best_params_", "best_score_", "best_estimator_", "refit_time_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(found)
        return self

    def _deciding_key(self, keys: list[str]) -> Any:
        if self.refit is not False and not callable(self.refit) and self.refit not in keys:
            raise ValueError(
                f"With several scores, refit must be one of {keys}, a callable or False; got {self.refit!r}."
            )
        return self.refit

    def _best(self, results: dict[str, Any], key: str) -> dict[str, Any]:
        if callable(self.refit):
            index = self.refit(results)
            if not isinstance(index, Integral) or not 0 <= int(index) < len(results["params"]):
                raise ValueError(f"refit must return the position of a candidate; got {index!r}.")
            return {"best_index_": index, "best_params_": results["params"][index]}
        means = results[f"mean_test_{key}"]
        index = int(choose(means).winner)
        if index < 0 and not self.refit:
            return {}
        if index < 0:
            raise ValueError(f"No candidate can be chosen: the {key} of each is NaN on some split.")
        return {"best_index_": index, "best_params_": results["params"][index], "best_score_": means[index]}

    @property
    def _winner(self) -> Any:
        check_is_fitted(self)
        if "best_estimator_" not in vars(self):
            raise AttributeError("This search was run with refit=False. Fit an estimator with its best_params_.")
        return vars(self)["best_estimator_"]

    predict = _of_the_winner("predict")
    predict_proba = _of_the_winner("predict_proba")
    predict_log_proba = _of_the_winner("predict_log_proba")
    decision_function = _of_the_winner("decision_function")
    score_samples = _of_the_winner("score_samples")
    transform = _of_the_winner("transform")
    inverse_transform = _of_the_winner("inverse_transform")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Score ``best_estimator_`` on this data, by the score that chose it.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        score : float
            Greater is better.
        """
        winner, scorer = self._winner, vars(self)["scorer_"]
        weighting = {} if sample_weight is None else {"sample_weight": sample_weight}
        score = call_scorer(scorer[self.refit] if isinstance(scorer, dict) else scorer, winner, X, y, **weighting)
        return score[self.refit] if isinstance(score, Mapping) else score

    @property
    def classes_(self) -> Any:
        return self._winner.classes_

    @property
    def n_features_in_(self) -> int:
        return self._winner.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._winner.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self.estimator))
        for name in (
            "estimator_type",
            "classifier_tags",
            "regressor_tags",
            "input_tags",
            "target_tags",
            "array_api_support",
        ):
            setattr(tags, name, getattr(inner, name))
        return tags


def _cv_results(settings: Sequence[dict[str, Any]], tables: dict[str, np.ndarray]) -> dict[str, Any]:
    """scikit-learn's ``cv_results_``, from tables ``[F, C]``."""
    results: dict[str, Any] = {}
    for key, table in tables.items():
        if key.startswith(("test_", "train_")):
            results |= {f"split{split}_{key}": row for split, row in enumerate(table)}
        with np.errstate(invalid="ignore"):  # the spread of infinite scores
            results |= {f"mean_{key}": table.mean(axis=0), f"std_{key}": table.std(axis=0)}
        if not np.isfinite(table).all():
            warnings.warn(f"One or more of the {key} values are non-finite: {table.mean(axis=0)}", stacklevel=3)
        if key.startswith("test_"):
            results[f"rank_{key}"] = _ranks(results[f"mean_{key}"])
        if key == "score_time":
            names = dict.fromkeys(name for setting in settings for name in setting)
            results |= {f"param_{name}": _column(settings, name) for name in names} | {"params": list(settings)}
    return results


def _ranks(means: np.ndarray) -> np.ndarray:
    """One more than the number of candidates that are better by more than `TIE`. NaN comes last."""
    known = np.sort(means[~np.isnan(means)])
    better = len(known) - np.searchsorted(known, means + TIE, side="right")
    return (1 + np.where(np.isnan(means), len(known), better)).astype(np.int32)


def _column(settings: Sequence[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    """A parameter's value in each candidate, masked where it has none."""
    given = {position: setting[name] for position, setting in enumerate(settings) if name in setting}
    numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in given.values())
    column = np.ma.masked_all(len(settings), dtype=np.array(list(given.values())).dtype if numeric else object)
    for position, value in given.items():
        column[position] = value
    return column
