"""Training and validation scores along a parameter, or along the number of training rows."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuclf.backend import host, namespace, to_host
from gpuclf.core.rules import BOOLEAN, RANDOM_STATE
from gpuclf.docstrings import documented
from gpuclf.selection.descriptions import SEARCH_DOCS
from gpuclf.selection.running import Options, checked_arguments, draw_splits, run_trials
from gpuclf.selection.scorers import check_single, single_table

_FIVE_SIZES = tuple(np.linspace(0.1, 1.0, 5).tolist())


@documented(SEARCH_DOCS)
def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    param_name: str,
    param_range: Any,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    error_score: float | str = math.nan,
    params: Mapping[str, Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation scores along one parameter, as scikit-learn's function gives them.

    If one fit of the model answers all values of the parameter, one batched fit gives the whole curve.

    Parameters
    ----------
    $estimator
    $X
    $y
    param_name : str
        The parameter to vary, named as ``set_params`` takes it.
    param_range : array-like of shape (n_values,)
        Its values.
    $groups
    $single_scoring
    $splits
    $params

    Returns
    -------
    train_scores, test_scores : numpy.ndarray of shape (n_values, n_splits)
        The scores on each split's training rows, and on its held-out rows.

    Examples
    --------
    >>> import gpuclf
    >>> X, y = gpuclf.flag("czech").sample(300, seed=0)
    >>> model = gpuclf.KNeighborsClassifier()
    >>> train, test = gpuclf.validation_curve(model, X, y, param_name="n_neighbors", param_range=[1, 15], cv=3)
    >>> test.shape, train[0]
    ((2, 3), array([1., 1., 1.]))
    """
    values = param_range if namespace(param_range) is host else to_host(param_range)
    settings = [{param_name: value} for value in values]
    if not settings:
        raise ValueError("validation_curve needs at least one value in param_range.")
    check_single("validation_curve", scoring)
    options = Options(estimator, scoring, cv, n_jobs, verbose, pre_dispatch, error_score, return_train_score=True)
    tables = run_trials("validation_curve", options, settings, (X, y, groups), params or {}).tables
    return single_table("validation_curve", tables, "train").T, single_table("validation_curve", tables, "test").T


def _row_counts(train_sizes: Any, most: int) -> np.ndarray:
    """The distinct numbers of rows that ``train_sizes`` stands for, rising."""
    sizes = to_host(train_sizes)
    if sizes.ndim != 1 or sizes.size == 0 or sizes.dtype.kind not in "iuf":
        raise ValueError(f"train_sizes must be a list of fractions or of row counts; got {train_sizes!r}.")
    fractions = sizes.dtype.kind == "f"
    if not np.all((sizes > 0) & (sizes <= (1 if fractions else most))):
        raise ValueError(
            f"train_sizes must be floats in (0, 1], or integers from 1 to the {most} training rows of the first "
            f"split; got {sizes.tolist()}."
        )
    counts = np.unique(np.maximum((sizes * most).astype(np.int64), 1) if fractions else sizes)
    if len(counts) < len(sizes):
        warnings.warn(f"train_sizes gives only {len(counts)} distinct sizes: {counts.tolist()}.", RuntimeWarning, 3)
    return counts


@documented(SEARCH_DOCS)
def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    train_sizes: Any = _FIVE_SIZES,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    shuffle: bool = False,
    random_state: Any = None,
    error_score: float | str = math.nan,
    return_times: bool = False,
    params: Mapping[str, Any] | None = None,
) -> tuple[np.ndarray, ...]:
    """Training and validation scores for growing numbers of training rows, as scikit-learn's function gives them.

    gpuclf's models fit all sizes of all splits as one batch.

    Parameters
    ----------
    $estimator
    $X
    $y
    $groups
    train_sizes : array-like of shape (n_sizes,), default=five fractions from 0.1 to 1
        How many of a split's training rows to fit on, from its first. Integers are counts, and floats are fractions
        of the first split's training rows.
    $single_scoring
    $splits
    shuffle : bool, default=False
        Shuffle each split's training rows first. Rows that are sorted by class need this.
    random_state : int, numpy.random.RandomState or None, default=None
        Seeds the shuffle, which is the same as scikit-learn's.
    return_times : bool, default=False
        Return the times too.
    $params

    Returns
    -------
    sizes : numpy.ndarray of shape (n_sizes,)
        The distinct numbers of training rows, rising.
    train_scores, test_scores : numpy.ndarray of shape (n_sizes, n_splits)
        The scores on the rows that were fitted on, and on each split's held-out rows.
    fit_times, score_times : numpy.ndarray of shape (n_sizes, n_splits)
        Seconds, if ``return_times`` is True. A batch's time is shared equally among its fits, whatever their sizes.

    Examples
    --------
    >>> import gpuclf
    >>> X, y = gpuclf.flag("czech").sample(600, seed=0)
    >>> sizes, train, test = gpuclf.learning_curve(gpuclf.KNeighborsClassifier(), X, y, train_sizes=[0.05, 1.0], cv=3)
    >>> sizes, test.shape, bool(test[0].mean() < test[1].mean())
    (array([ 20, 400]), (2, 3), True)
    """
    check_single("learning_curve", scoring)
    BOOLEAN.check("learning_curve", "shuffle", shuffle)
    BOOLEAN.check("learning_curve", "return_times", return_times)
    RANDOM_STATE.check("learning_curve", "random_state", random_state)
    options = Options(estimator, scoring, cv, n_jobs, verbose, pre_dispatch, error_score, return_train_score=True)
    X, y, groups = checked_arguments("learning_curve", options, (X, y, groups), params or {})
    splits = list(draw_splits(options._replace(verbose=0), X, y, groups))
    sizes = _row_counts(train_sizes, len(splits[0].train))
    if shuffle:
        generator = check_random_state(random_state)
        splits = [split._replace(train=generator.permutation(split.train)) for split in splits]
    options = options._replace(cv=[(train[:size], test) for train, test in splits for size in sizes])
    tables = run_trials("learning_curve", options, [{}], (X, y, None), params or {}).tables
    found = [single_table("learning_curve", tables, part) for part in ("train", "test")]
    found += [tables["fit_time"], tables["score_time"]] if return_times else []
    return sizes, *(table.reshape(-1, len(sizes)).T for table in found)
