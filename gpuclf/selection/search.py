"""Grid search and randomized search."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import sklearn  # whose slower parts load at their first use
from sklearn.utils import check_random_state

from gpuclf.core.estimator import store_parameters
from gpuclf.core.rules import MOST_COUNT, RANDOM_STATE, Rule, count, integer
from gpuclf.docstrings import documented
from gpuclf.selection.base import Search
from gpuclf.selection.descriptions import SEARCH_DOCS

_GRID = Rule(
    "a dict of lists, or a list of such dicts", lambda grid: isinstance(grid, Mapping | list | tuple) and grid != []
)
_DISTRIBUTIONS = Rule("a dict of lists or distributions, or a list of such dicts", _GRID.accepts)
_MOST_NUMBERED = 2**63 - 1  # candidates of a grid that scikit-learn can draw from


def _size(grid: Mapping[str, Any]) -> float:
    """The number of candidates, as an integer of any length. A distribution has infinitely many."""
    if any(hasattr(values, "rvs") for values in grid.values()):
        return math.inf
    return math.prod(map(len, grid.values()))


def _draw_from_huge(grids: list[dict[str, Any]], n_iter: int, random_state: Any) -> list[dict[str, Any]]:
    """Every candidate is equally likely. Among so many, none is drawn twice but by a negligible chance."""
    rng = check_random_state(random_state)
    sizes = [_size(grid) for grid in grids]
    places = rng.choice(len(grids), n_iter, p=[size / sum(sizes) for size in sizes])
    return [
        {name: values[rng.randint(len(values))] for name, values in sorted(grids[place].items())} for place in places
    ]


@documented(SEARCH_DOCS)
class GridSearchCV(Search):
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
    $refit
    $splits
    $return_train_score

    Attributes
    ----------
    $search_attributes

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
        store_parameters(self, locals())

    def _settings(self) -> list[dict[str, Any]]:
        _GRID.check("GridSearchCV", "param_grid", self.param_grid)
        grid = sklearn.model_selection.ParameterGrid(self.param_grid)
        if sum(map(_size, grid.param_grid)) > MOST_COUNT:
            raise ValueError(f"param_grid may have at most {MOST_COUNT:,} candidates. Use RandomizedSearchCV.")
        return list(grid)


@documented(SEARCH_DOCS)
class RandomizedSearchCV(Search):
    """`GridSearchCV` over candidates that are drawn at random. A seed draws the same ones as in scikit-learn.

    Candidates share a fit where they differ only in parameters that one fit answers, so those are the cheapest to
    draw from a distribution.

    Parameters
    ----------
    $estimator
    param_distributions : dict or list of dicts
        By parameter name, a list to choose from or a distribution with an ``rvs`` method, such as SciPy's. If all
        are lists, no candidate is drawn twice. From a list of dicts, each candidate first draws one dict.
    n_iter : int, default=10
        The number of candidates.
    $scoring
    $refit
    $splits
    random_state : int, numpy.random.RandomState or None, default=None
        Seeds the draw of the candidates. The estimator and the splitter have their own seeds.
    $return_train_score

    Attributes
    ----------
    $search_attributes

    Examples
    --------
    >>> import gpuclf
    >>> from scipy.stats import randint
    >>> X, y = gpuclf.flag("czech").sample(500, seed=0)
    >>> model, choices = gpuclf.KNeighborsClassifier(), {"n_neighbors": randint(1, 100)}
    >>> search = gpuclf.RandomizedSearchCV(model, choices, n_iter=4, random_state=0).fit(X, y)
    >>> search.cv_results_["param_n_neighbors"].tolist()
    [45, 48, 65, 68]
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = math.nan,
        return_train_score: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _settings(self) -> list[dict[str, Any]]:
        _DISTRIBUTIONS.check("RandomizedSearchCV", "param_distributions", self.param_distributions)
        integer(1).check("RandomizedSearchCV", "n_iter", self.n_iter)
        RANDOM_STATE.check("RandomizedSearchCV", "random_state", self.random_state)
        sampler = sklearn.model_selection.ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
        grids = list(sampler.param_distributions)
        sizes = [_size(grid) for grid in grids]
        size = math.inf if math.inf in sizes else sum(sizes)
        if size > MOST_COUNT:  # a smaller grid is tried whole, whatever n_iter is
            count(1).check("RandomizedSearchCV", "n_iter", self.n_iter)
        if _MOST_NUMBERED < size < math.inf:
            return _draw_from_huge(
                sklearn.model_selection.ParameterGrid(grids).param_grid, self.n_iter, self.random_state
            )
        return list(sampler)
