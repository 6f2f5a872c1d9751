"""The boosting estimator."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array
from gpuclf.core.batch import Batch, Fitted, MemberSize, Memory, Path
from gpuclf.core.estimator import (
    StagedClassifier,
    fitted_attribute,
    store_parameters,
)
from gpuclf.docstrings import documented
from gpuclf.input.features import Accepts
from gpuclf.models.boosting.fit import fit_boosted_trees
from gpuclf.models.boosting.grower.records import HISTOGRAM_WORDS
from gpuclf.models.boosting.settings import BOOSTING_RULES, BoostSettings, trees_per_round
from gpuclf.models.boosting.stopping import refuse_endless_rounds


@documented()
class HistGradientBoostingClassifier(StagedClassifier):
    """Adds small trees round after round, each a Newton step on the log loss, with binned features.

    It takes missing values and categories. The same data and ``random_state`` give the same trees on every device.

    Parameters
    ----------
    loss : "log_loss", default="log_loss"
        The logistic loss for two classes, with one tree a round. For more it is the softmax loss, with one per class.
    learning_rate : float, default=0.1
        Multiplies each leaf's step. A smaller rate needs more rounds. In a search, its values run side by side.
        A leaf that would move the log odds by more than 12 takes a shorter step, so that the fit does not diverge.
    max_iter : int, default=100
        The most rounds. In a search, one fit answers all its values.
    max_leaf_nodes : int or None, default=31
        The most leaves in a tree. The leaf with the most gain is split first.
    max_depth : int or None, default=None
        The most splits from the root to a leaf. With ``max_leaf_nodes=None``, trees are limited by depth alone.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf, whatever their weights. Lower it for data of less than a few hundred rows.
    l2_regularization : float, default=0.0
        Added to each leaf's hessian, which shrinks the steps of small leaves.
    max_features : float, default=1.0
        The fraction of the features, rounded up, that each node draws and chooses among.
    max_bins : int, default=255
        The most bins for a feature's values, from 2 to 255. Missing values have one more.
    categorical_features : "from_dtype", "all", list or None, default="from_dtype"
        The columns that hold categories, as names, positions or a mask. ``"from_dtype"`` takes a data frame's text and
        unordered category columns. Levels that are unseen, or have fewer training rows than both 10 and
        ``min_samples_leaf``, count as missing.
    monotonic_cst, interaction_cst : None, default=None
        Constraints are not supported.
    warm_start : False, default=False
        Not supported. `staged_predict` gives the predictions after each round.
    early_stopping : bool or "auto", default="auto"
        Whether to stop once the loss no longer falls. ``"auto"`` does so for more than 10,000 rows of non-zero weight.
    scoring : "loss", default="loss"
        What early stopping watches. No other score is supported.
    validation_fraction : float or None, default=0.1
        The stratified share of the rows that early stopping holds out and watches. None watches the training rows.
    n_iter_no_change : int, default=10
        Stop when none of this many last rounds beats the round before them.
    tol : float, default=1e-7
        How much lower the loss must be to beat it.
    $verbose
    $random_state
    $class_weight

    Attributes
    ----------
    $classes_
    n_iter_ : int
        The number of rounds that were fitted.
    n_trees_per_iteration_ : int
        1 for two classes, and otherwise the number of classes.
    do_early_stopping_ : bool
        Whether early stopping was on.
    train_score_ : array of shape (n_iter_ + 1,)
        Minus the mean log loss of the training rows, at the start and after each round. Empty without early stopping.
    validation_score_ : array of shape (n_iter_ + 1,)
        The same for the rows that were held out. Empty if none were.
    is_categorical_ : numpy.ndarray of shape (n_features,) or None
        Whether each feature holds categories; None if none does.
    $n_features_in_
    $feature_names_in_

    Examples
    --------
    >>> import gpuclf
    >>> flag = gpuclf.flag("japan")
    >>> model = gpuclf.HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=7).fit(*flag.sample(1000, seed=0))
    >>> model.score(*flag.sample(1000, seed=1)) > 0.85
    True
    >>> len(list(model.staged_predict([[0.5, 0.5]])))
    30
    """

    _rules: ClassVar = BOOSTING_RULES

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: None = None,
        interaction_cst: None = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
    ) -> None:
        store_parameters(self, locals())

    def _accepts(self) -> Accepts:
        return Accepts(missing=True, categorical=self.categorical_features)

    def _path_params(self) -> frozenset[str]:
        return frozenset({"max_iter", "learning_rate"})

    def _memory(self, size: MemberSize) -> Memory:
        leaves = BoostSettings.of(self, size.rows, size.features).max_leaves
        trees = trees_per_round(size.classes)
        bins_and_weights = size.rows * (4 * size.features * trees + 96)
        scores = 16 * size.rows * (size.classes + 1)
        rows_and_histograms = 40 * size.rows + 8 * HISTOGRAM_WORDS * size.features * leaves
        nodes = 2 * leaves * 128 * min(int(self.max_iter), 2**31)  # as they are grown, joined and packed
        return Memory(bins_and_weights + size.candidates * (scores + trees * (rows_and_histograms + nodes)))

    def _fit_batch(self, batch: Batch, path: Path) -> Fitted:
        refuse_endless_rounds(batch, path)
        return fit_boosted_trees(batch, path)

    def _stages(self, fitted: Any, queries: Array) -> Iterator[Array]:
        return fitted.stages(queries)

    @fitted_attribute
    def n_iter_(self) -> int:
        return self._state.roots.shape[4]

    @fitted_attribute
    def n_trees_per_iteration_(self) -> int:
        return self._state.roots.shape[3]

    @fitted_attribute
    def do_early_stopping_(self) -> bool:
        return bool(self._state.stops_early[0, 0])

    def _curve(self, table: Array) -> Array:
        return table[0, 0, 0, : table.shape[3] if self.do_early_stopping_ else 0]

    @fitted_attribute
    def train_score_(self) -> Array:
        return self._curve(self._state.train_score)

    @fitted_attribute
    def validation_score_(self) -> Array:
        return self._curve(self._state.validation_score)

    @fitted_attribute
    def is_categorical_(self) -> np.ndarray | None:
        return np.array(self._state.levels) > 0 if self._state.levels else None
