"""What all forests share."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array, batch_size, namespace, slices, to_host
from gpuclf.core import rules
from gpuclf.core.batch import Batch, Fitted, MemberSize, Memory, Path
from gpuclf.core.estimator import Classifier, fitted_attribute, row_by_row, takes_tensors
from gpuclf.core.foreign import sklearn_private
from gpuclf.core.foreign.fits import count_estimators
from gpuclf.core.maths.weighting import weigh_classes
from gpuclf.docstrings import documented
from gpuclf.models.ensemble.bags import BAG_RULES, RowDraws, bag_keys, bag_seeds
from gpuclf.models.ensemble.members import BaggedModel, Estimators, Voters
from gpuclf.models.tree.descriptions import TREES
from gpuclf.models.tree.estimators import DecisionTreeClassifier, TreeModel
from gpuclf.models.tree.export.convert import stand_in_for, with_nodes_of
from gpuclf.models.tree.fit import Bags, fit_trees
from gpuclf.models.tree.fitted import FittedTrees
from gpuclf.models.tree.memory import forest_memory
from gpuclf.models.tree.paths import path_indicator
from gpuclf.models.tree.settings import CLASSIFICATION_RULES, TreeSettings
from gpuclf.ops.scatter import scatter_sum


@documented(TREES)
class Forest(BaggedModel, TreeModel):
    """The mean of trees that each have their own draw of the rows and their own seed."""

    _tree_class: ClassVar[type[TreeModel]]
    _sklearn_name: ClassVar[str]  # of its counterpart in sklearn.ensemble

    def _memory(self, size: MemberSize) -> Memory:
        return forest_memory(size, count_estimators(self))

    def _draw_bags(self, draws: RowDraws, member: Array, bag: Array) -> tuple[Array, Array]:
        """The weights ``[T, n]`` and the seeds of some members' trees."""
        keys = bag_keys(draws.batch, member, bag)
        return draws.weights(member, keys), bag_seeds(keys)

    def _fit_batch(self, batch: Batch, path: Path) -> Fitted:
        draws = self._row_draws(batch)
        bags = Bags(path.table(lambda model: model.n_estimators, np.int64), partial(self._draw_bags, draws))
        return fit_trees(draws.batch, TreeSettings.of(path, batch), bags)

    def _voters(self, fitted: Fitted, rows: int) -> Iterable[Voters]:
        assert isinstance(fitted, FittedTrees)
        for bags in slices(fitted.roots.shape[2], batch_size(namespace(fitted.status), 64 * rows)):
            yield Voters(bags, fitted.as_members(bags).scores)

    @fitted_attribute
    def estimators_(self) -> Estimators:
        """The trees. Each equals a decision tree with its ``random_state``, fitted on its draw."""
        fitted = self._state
        schema = self._schema
        classes = self._classes
        names = self._tree_class._rules.keys() - {"class_weight"}  # which is in the draws already
        params = {name: getattr(self, name) for name in names} | {"criterion": fitted.criterion}

        def tree(position: int) -> TreeModel:
            with namespace(fitted.status).active():
                model = self._tree_class(**{**params, "random_state": int(fitted.seeds[0, 0, position])})
                return model._adopt(fitted.as_members(slice(position, position + 1)).pick(0, 0, 0), schema, classes)

        return Estimators(fitted.roots.shape[2], tree)

    @row_by_row
    def apply(self, X: Any) -> Array:
        """Find the node at which each row ends, in every tree.

        Parameters
        ----------
        $X

        Returns
        -------
        nodes : array of shape (n_samples, n_estimators)
            Positions in each estimator's ``tree_``.
        """
        with self._working_on(X):
            leaves = self._leaves(X)
            number = self._state.nodes.tree_by_tree()
            return (number[leaves] - number[self._state.roots[0, 0, :]][:, None]).T

    @takes_tensors
    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """Find the nodes that each row passes, in every tree.

        Parameters
        ----------
        $X

        Returns
        -------
        indicator : CSR matrix of shape (n_samples, n_nodes)
            Each estimator's ``decision_path``, side by side.
        n_nodes_ptr : array of shape (n_estimators + 1,)
            Estimator i has the columns ``n_nodes_ptr[i]:n_nodes_ptr[i + 1]``.
        """
        with self._working_on(X):
            leaves = self._leaves(X)
            xp = namespace(leaves)
            nodes = self._state.nodes
            sizes = scatter_sum(xp.astype(nodes.tree, xp.int64), None, leaves.shape[0])
            return path_indicator(nodes, leaves.T), xp.cumulative_sum(sizes, include_initial=True)

    def to_sklearn(self) -> Any:
        """Convert the fitted forest to scikit-learn's.

        $conversion

        Examples
        --------
        >>> import gpuclf
        >>> X, y = gpuclf.flag("japan").sample(200, seed=0)
        >>> forest = gpuclf.RandomForestClassifier(5, random_state=0).fit(X, y)
        >>> bool((forest.to_sklearn().predict(X) == forest.predict(X)).all())
        True
        """
        from sklearn import ensemble  # slow to import, and rarely needed

        forest = stand_in_for(self, getattr(ensemble, self._sklearn_name), n_estimators=1, bootstrap=False)
        stand_in = forest.estimators_[0].set_params(**{name: getattr(forest, name) for name in forest.estimator_params})
        forest.estimators_ = [with_nodes_of(tree, stand_in).set_params(random_state=tree.random_state) for tree in self]
        sklearn_private.forget_draws(forest)
        for name in ("oob_decision_function_", "oob_prediction_"):
            if hasattr(self, name):
                forest.oob_score_ = self.oob_score_
                setattr(forest, name, to_host(getattr(self, name)).copy())
        return forest


class ClassificationForest(Classifier, Forest):
    """A forest whose draws may be weighted or balanced by class."""

    class_weight: Any
    _tree_class = DecisionTreeClassifier
    _rules: ClassVar = {
        **CLASSIFICATION_RULES,
        **BAG_RULES,
        "class_weight": rules.CLASS_WEIGHT | rules.one_of("balanced_subsample"),
        "balanced_bootstrap": rules.BOOLEAN,
    }

    def _as_drawn_from(self, batch: Batch) -> Batch:
        # Class weights change how often rows are drawn, unless they are to balance each draw afterwards.
        return batch if self.class_weight == "balanced_subsample" else weigh_classes(batch, self.class_weight)

    def _draw_bags(self, draws: RowDraws, member: Array, bag: Array) -> tuple[Array, Array]:
        weights, seeds = super()._draw_bags(draws, member, bag)
        return _balanced(draws.batch, member, weights) if self.class_weight == "balanced_subsample" else weights, seeds

    @fitted_attribute
    def n_classes_(self) -> int:
        return self._state.nodes.value.shape[1]

    @fitted_attribute
    def oob_decision_function_(self) -> Array:
        """``[n, K]`` probabilities from the trees that did not see each row; NaN if all did."""
        return self._oob().estimate


def _balanced(batch: Batch, member: Array, counts: Array) -> Array:
    """``[T, n]`` draws, weighted so that each bag's classes weigh the same."""
    xp = batch.xp
    y = batch.of_members(batch.y, member)[None, ...]
    weights = xp.astype(counts, xp.float64)[None, ...]
    one_set = batch.X if batch.n_sets == 1 else batch.X[:1, ...]
    bags = replace(batch, X=one_set, y=y, weights=weights, seeds=batch.seeds[:1, :1])
    return weigh_classes(bags, "balanced").row_weights()[0, ...] * 1.0
