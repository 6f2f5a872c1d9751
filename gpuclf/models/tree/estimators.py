"""The decision tree estimators."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from sklearn.base import clone
from sklearn.utils import Bunch

from gpuclf.backend import Array, namespace
from gpuclf.core import rules
from gpuclf.core.base import Classifier, Model, Regressor
from gpuclf.core.batch import Batch, Fitted, Path
from gpuclf.core.input.features import Accepts
from gpuclf.core.input.tables import Categories
from gpuclf.core.rules import NONE, Rule, fraction, integer, number, one_of
from gpuclf.core.weighting import weigh_classes
from gpuclf.models.tree.fit import fit_trees
from gpuclf.models.tree.stopping import PATH_PARAMS, pruning_path
from gpuclf.models.tree.structure import Tree

TREE_RULES: Mapping[str, Rule] = {
    "splitter": one_of("best", "midpoint"),
    "max_depth": NONE | integer(1),
    "min_samples_split": integer(2) | fraction("(]"),
    "min_samples_leaf": integer(1) | fraction("()"),
    "min_weight_fraction_leaf": number(0, 0.5, "[]"),
    "max_features": NONE | one_of("sqrt", "log2") | integer(1) | fraction("(]"),
    "max_leaf_nodes": NONE | integer(2),
    "min_impurity": number(0),
    "min_impurity_decrease": number(0),
    "ccp_alpha": number(0),
    "categorical_features": NONE | one_of("from_dtype", "all") | rules.ARRAY,
    "random_state": rules.RANDOM_STATE,
}
CLASS_CRITERIA = one_of("gini", "entropy", "log_loss", "gain_ratio")


class TreeModel(Model):
    """What trees and forests share."""

    criterion: str
    categorical_features: Any

    def _accepts(self) -> Accepts:
        return Accepts(missing=True, categorical=self.categorical_features)

    @property
    def feature_importances_(self) -> Array:
        """``[d]``: each feature's share of the impurity that splits take off."""
        with namespace(self._state.status).active():
            return self._state.importances()

    @property
    def categories_(self) -> Categories:
        """For each feature its sorted categories, or None if it is numeric."""
        numeric = (None,) * self.n_features_in_
        return self._schema.categories or numeric

    @property
    def n_outputs_(self) -> int:
        return self._state.status.shape[0]

    def _leaves(self, X: Any) -> Array:
        """``[B, q]`` int64 positions among all trees' nodes."""
        X, fitted = self._queries(X)
        xp = namespace(X)
        return xp.astype(fitted.leaves(X[None, None, ...])[0, ...], xp.int64)


class _DecisionTree(TreeModel):
    def _path_params(self) -> frozenset[str]:
        return PATH_PARAMS

    def _fit_batch(self, batch: Batch, path: Path) -> Fitted:
        class_weight, weights = getattr(self, "class_weight", None), batch.weights
        if class_weight == "balanced" and weights is not None:
            # Rows are balanced by number, as in scikit-learn's trees, or a booster's weights would be undone.
            present = replace(batch, weights=batch.xp.astype(weights > 0, batch.xp.float64))
            return fit_trees(replace(batch, weights=weigh_classes(present, class_weight).row_weights() * weights), path)
        return fit_trees(weigh_classes(batch, class_weight), path)

    @property
    def tree_(self) -> Tree:
        """The nodes, as arrays. They are derived at each access, so keep the result for a loop."""
        with namespace(self._state.status).active():
            return Tree.of(self._state.nodes, self._state.criterion)

    def apply(self, X: Any) -> Array:
        """``[q]``: the node of ``tree_`` at which each row ends."""
        with self._working_on(X):
            return self._leaves(X)[0, :]

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The values of ``ccp_alpha`` at which the tree shrinks, and its leaves' total impurity at each."""
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        with self._working_on(X):
            alphas, impurities = pruning_path(full._state.nodes, self.criterion)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


class DecisionTreeClassifier(Classifier, _DecisionTree):
    """A classification tree with exact splits. Parameters are scikit-learn's, with these additions.

    Parameters
    ----------
    criterion : "gini", "entropy", "log_loss" or "gain_ratio"
        ``"gain_ratio"`` finds each feature's threshold by information gain and compares features by gain ratio.
    splitter : "best" or "midpoint"
        ``"midpoint"`` halves a node's box along the axis that leaves the least impurity.
    min_impurity : float
        A node at or below this impurity is a leaf. Entropy is in bits.
    categorical_features : "from_dtype", "all", None, or column names, positions or a mask
        Features that split into one branch per category. By default, text, category and boolean columns.
    """

    _rules: ClassVar = {**TREE_RULES, "criterion": CLASS_CRITERIA, "class_weight": rules.CLASS_WEIGHT}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity = min_impurity
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.categorical_features = categorical_features

    @property
    def n_classes_(self) -> int:
        return self._state.nodes.value.shape[1]


class DecisionTreeRegressor(Regressor, _DecisionTree):
    """A regression tree that minimises squared error. Parameters are as for `DecisionTreeClassifier`."""

    _rules: ClassVar = {**TREE_RULES, "criterion": one_of("squared_error")}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity = min_impurity
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.categorical_features = categorical_features
