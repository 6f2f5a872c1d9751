"""The decision tree estimators."""

from dataclasses import replace
from typing import Any, ClassVar

from sklearn.base import clone
from sklearn.utils import Bunch

from gpuclf.backend import Array, namespace
from gpuclf.core import rules
from gpuclf.core.batch import Batch, Fitted, MemberSize, Memory, Path
from gpuclf.core.blocks import as_queries
from gpuclf.core.estimator import (
    Classifier,
    Model,
    Regressor,
    fitted_attribute,
    row_by_row,
    store_parameters,
    takes_tensors,
)
from gpuclf.core.maths.weighting import unweighted, weigh_classes
from gpuclf.docstrings import documented
from gpuclf.input.features import Accepts
from gpuclf.input.tables import Categories
from gpuclf.models.tree.descriptions import TREES
from gpuclf.models.tree.export.convert import stand_in_for, with_nodes_of
from gpuclf.models.tree.fit import fit_trees, one_tree_each
from gpuclf.models.tree.memory import tree_memory
from gpuclf.models.tree.paths import path_indicator
from gpuclf.models.tree.pruning import pruning_path
from gpuclf.models.tree.settings import CLASSIFICATION_RULES, REGRESSION_RULES, TreeSettings, can_stay_sparse
from gpuclf.models.tree.stopping import PATH_PARAMS
from gpuclf.models.tree.structure import Tree


class TreeModel(Model):
    """What trees and forests share."""

    criterion: str
    categorical_features: Any

    def _path_params(self) -> frozenset[str]:
        return PATH_PARAMS

    def _memory(self, size: MemberSize) -> Memory:
        return tree_memory(size)

    def _accepts(self) -> Accepts:
        return Accepts(missing=True, sparse=can_stay_sparse(self), categorical=self.categorical_features)

    @fitted_attribute
    def feature_importances_(self) -> Array:
        """``[d]``: each feature's share of the impurity that splits take off."""
        return self._state.importances()

    @fitted_attribute
    def categories_(self) -> Categories:
        """For each feature its sorted categories, or None if it is numeric."""
        numeric = (None,) * self.n_features_in_
        return self._schema.categories or numeric

    @fitted_attribute
    def n_outputs_(self) -> int:
        return self._state.status.shape[0]

    def _leaves(self, X: Any) -> Array:
        """``[B, q]`` int64 positions among all trees' nodes."""
        X, fitted = self._queries(X)
        xp = namespace(X)
        return xp.astype(fitted.leaves(as_queries(X))[0, ...], xp.int64)


@documented(TREES)
class _DecisionTree(TreeModel):
    def _fit_batch(self, batch: Batch, path: Path) -> Fitted:
        return fit_trees(batch, TreeSettings.of(path, batch), one_tree_each(batch, path))

    @fitted_attribute
    def tree_(self) -> Tree:
        """The nodes, as arrays. They are derived at each access, so keep the result for a loop."""
        return Tree.of(self._state)

    @row_by_row
    def apply(self, X: Any) -> Array:
        """Find the node at which each row ends.

        Parameters
        ----------
        $X

        Returns
        -------
        nodes : array of shape (n_samples,)
            Positions in ``tree_``. Each is a leaf, unless the row has a category that a multiway split never saw.
        """
        with self._working_on(X):
            return self._leaves(X)[0, :]

    @takes_tensors
    def decision_path(self, X: Any) -> Any:
        """Find the nodes that each row passes.

        Parameters
        ----------
        $X

        Returns
        -------
        indicator : CSR matrix of shape (n_samples, n_nodes)
            A row has a 1 at each position in ``tree_`` from the root to the node that `apply` gives.
        """
        with self._working_on(X):
            leaves = self._leaves(X)
            return path_indicator(self._state.nodes, leaves.T)

    def get_depth(self) -> int:
        """Measure the tree's depth.

        Returns
        -------
        depth : int
            The most splits on the way from the root to a leaf.
        """
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Count the tree's leaves.

        Returns
        -------
        n_leaves : int
            The nodes that have no children.
        """
        return self.tree_.n_leaves

    def to_sklearn(self) -> Any:
        """Convert the fitted tree to scikit-learn's.

        $conversion

        Examples
        --------
        >>> import gpuclf
        >>> tree = gpuclf.DecisionTreeClassifier().fit([[1], [2], [6]], ["low", "low", "high"])
        >>> tree.to_sklearn().predict([[3], [5]]).tolist()
        ['low', 'high']
        """
        from sklearn import tree  # slow to import, and rarely needed

        kind = tree.DecisionTreeClassifier if isinstance(self, Classifier) else tree.DecisionTreeRegressor
        return with_nodes_of(self, stand_in_for(self, kind))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Find the values of ``ccp_alpha`` at which a tree on this data shrinks. This estimator is not changed.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        path : sklearn.utils.Bunch
            ``ccp_alphas`` holds those values in ascending order from 0, and ``impurities`` the leaves' total
            weighted impurity at each.
        """
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        with self._working_on(X):
            alphas, impurities = pruning_path(full._state.nodes, self.criterion)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


@documented(TREES)
class DecisionTreeClassifier(Classifier, _DecisionTree):
    """A classification tree with exact splits, for numbers, categories and missing values.

    Parameters
    ----------
    $class_criterion
    $splitter
    $tree_max_features
    $growth
    $class_weight
    $random_state

    Attributes
    ----------
    $tree_
    $class_attributes
    $tree_model_attributes

    Examples
    --------
    >>> import gpuclf
    >>> tree = gpuclf.DecisionTreeClassifier().fit([[1], [2], [6], [7]], ["low", "low", "high", "high"])
    >>> tree.predict([[3], [5]]).tolist()
    ['low', 'high']
    """

    class_weight: Any
    _rules: ClassVar = {**CLASSIFICATION_RULES, "class_weight": rules.CLASS_WEIGHT}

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
        categorical_splits: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def _fit_batch(self, batch: Batch, path: Path) -> Fitted:
        if self.class_weight == "balanced" and batch.weights is not None:
            # Rows are balanced by number, as in scikit-learn's trees, or a booster's weights would be undone.
            factors = weigh_classes(unweighted(batch), "balanced").row_weights()
            batch = replace(batch, weights=factors * batch.weights)
        else:
            batch = weigh_classes(batch, self.class_weight)
        return super()._fit_batch(batch, path)

    @fitted_attribute
    def n_classes_(self) -> int:
        return self._state.nodes.value.shape[1]


@documented(TREES)
class DecisionTreeRegressor(Regressor, _DecisionTree):
    """A regression tree with exact splits, whose leaves predict their rows' mean.

    Parameters
    ----------
    $regression_criterion
    $splitter
    $tree_max_features
    $growth
    $random_state

    Attributes
    ----------
    $tree_
    $tree_model_attributes

    Examples
    --------
    >>> import gpuclf
    >>> tree = gpuclf.DecisionTreeRegressor(max_depth=1).fit([[1], [2], [6], [7]], [1.0, 2.0, 10.0, 11.0])
    >>> tree.predict([[3], [5]]).tolist()
    [1.5, 10.5]
    """

    _rules: ClassVar = REGRESSION_RULES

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
        categorical_splits: str = "auto",
    ) -> None:
        store_parameters(self, locals())
