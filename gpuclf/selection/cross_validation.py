"""Cross-validation with any scikit-learn splitter."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuclf.docstrings import documented
from gpuclf.selection.descriptions import SEARCH_DOCS
from gpuclf.selection.running import Options, run_trials
from gpuclf.selection.scorers import check_single, single_table
from gpuclf.selection.trials import Split


@documented(SEARCH_DOCS)
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = math.nan,
) -> dict[str, Any]:
    """Score an estimator on each split, as scikit-learn's function does. gpuclf's models fit the splits as a batch.

    Parameters
    ----------
    $estimator
    $X
    $y
    $groups
    $scoring
    $splits
    $params
    $return_train_score
    return_estimator : bool, default=False
        Return the fitted estimators too. They are then fitted one by one.
    return_indices : bool, default=False
        Return the row numbers of each split too.

    Returns
    -------
    results : dict
        NumPy arrays with a value for each split: ``fit_time``, ``score_time`` and ``test_score``, or
        ``test_NAME`` for each of several scores. A batch's time is shared equally among its fits. The
        ``return_*`` arguments add ``train_*``, ``estimator`` and ``indices``.

    Examples
    --------
    >>> import gpuclf
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> gpuclf.cross_validate(gpuclf.GaussianNB(), X, y, cv=3)["test_score"]
    array([1., 1., 1.])
    """
    returns = (return_train_score, return_estimator, return_indices)
    options = Options(estimator, scoring, cv, n_jobs, verbose, pre_dispatch, error_score, *returns)
    results = run_trials("cross_validate", options, [{}], (X, y, groups), params or {})
    out: dict[str, Any] = {key: table[:, 0] for key, table in results.tables.items()}
    if return_estimator:
        out["estimator"] = results.estimators
    if return_indices:
        out["indices"] = dict(zip(Split._fields, zip(*results.splits, strict=True), strict=True))
    return out


@documented(SEARCH_DOCS)
def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | str = math.nan,
) -> np.ndarray:
    """One score of an estimator on each split: the ``test_score`` of `cross_validate`.

    Parameters
    ----------
    $estimator
    $X
    $y
    $groups
    $single_scoring
    $splits
    $params

    Returns
    -------
    scores : numpy.ndarray of shape (n_splits,)
        The score on each split's held-out rows.

    Examples
    --------
    >>> import gpuclf
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> gpuclf.cross_val_score(gpuclf.GaussianNB(), X, y, cv=3)
    array([1., 1., 1.])
    """
    check_single("cross_val_score", scoring)
    options = Options(estimator, scoring, cv, n_jobs, verbose, pre_dispatch, error_score, return_train_score=False)
    tables = run_trials("cross_val_score", options, [{}], (X, y, groups), params or {}).tables
    return single_table("cross_val_score", tables, "test")[:, 0]
