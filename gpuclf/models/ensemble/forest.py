"""Random forests."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from gpuclf.backend import Array, batch_size, namespace, slices
from gpuclf.core import rules
from gpuclf.core.base import Classifier
from gpuclf.core.batch import Batch, Fitted, Path
from gpuclf.core.weighting import weigh_classes
from gpuclf.models.ensemble.bags import BAG_RULES, RowDraws, bag_keys, bag_seeds, check_bagging
from gpuclf.models.ensemble.members import BaggedModel, Estimators, Voters
from gpuclf.models.tree.estimators import CLASS_CRITERIA, TREE_RULES, DecisionTreeClassifier, TreeModel
from gpuclf.models.tree.fit import Bags, fit_trees
from gpuclf.models.tree.fitted import FittedTrees
from gpuclf.models.tree.stopping import PATH_PARAMS


class RandomForestClassifier(Classifier, TreeModel, BaggedModel):
    """Trees on bootstrap samples, each node choosing among a few random features.

    Parameters are scikit-learn's and `DecisionTreeClassifier`'s, and:

    Parameters
    ----------
    balanced_bootstrap : bool
        Draw as many rows from every class as the smallest class has.
    """

    _rules: ClassVar = {
        **TREE_RULES,
        **BAG_RULES,
        "criterion": CLASS_CRITERIA,
        "class_weight": rules.CLASS_WEIGHT | rules.one_of("balanced_subsample"),
        "balanced_bootstrap": rules.BOOLEAN,
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity: float = 0.0,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        balanced_bootstrap: bool = False,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity = min_impurity
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.balanced_bootstrap = balanced_bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.categorical_features = categorical_features

    def _check_params(self) -> None:
        super()._check_params()
        check_bagging(self)

    def _path_params(self) -> frozenset[str]:
        return PATH_PARAMS | {"n_estimators"}

    def _row_draws(self, batch: Batch) -> RowDraws:
        # Class weights change how often rows are drawn, unless they are to balance each draw afterwards.
        return RowDraws.of(
            batch if self.class_weight == "balanced_subsample" else weigh_classes(batch, self.class_weight), self
        )

    def _fit_batch(self, batch: Batch, path: Path) -> Fitted:
        draws = self._row_draws(batch)

        def draw(member: Array, bag: Array) -> tuple[Array, Array]:
            keys = bag_keys(batch, member, bag)
            weights = draws.weights(member, keys)
            if self.class_weight == "balanced_subsample":
                weights = _balanced(batch, member, weights)
            return weights, bag_seeds(keys)

        return fit_trees(draws.batch, path, Bags(path.table(lambda model: model.n_estimators, np.int64), draw))

    def _voters(self, fitted: Fitted, rows: int) -> Iterable[Voters]:
        assert isinstance(fitted, FittedTrees)
        for bags in slices(fitted.roots.shape[2], batch_size(namespace(fitted.status), 64 * rows)):
            yield Voters(bags, fitted.as_members(bags).scores)

    @property
    def estimators_(self) -> Estimators:
        """The trees. Each equals a `DecisionTreeClassifier` with its ``random_state``, fitted on its draw."""
        fitted, schema, classes = self._state, self._schema, self._classes
        params = {name: getattr(self, name) for name in TREE_RULES} | {"criterion": fitted.criterion}

        def tree(position: int) -> DecisionTreeClassifier:
            with namespace(fitted.status).active():
                model = DecisionTreeClassifier(**{**params, "random_state": int(fitted.seeds[0, 0, position])})
                return model._adopt(fitted.as_members(slice(position, position + 1)).pick(0, 0, 0), schema, classes)

        return Estimators(fitted.roots.shape[2], tree)

    @property
    def n_classes_(self) -> int:
        return self._state.nodes.value.shape[1]

    @property
    def oob_decision_function_(self) -> Array:
        """``[n, K]`` probabilities from the trees that did not see each row; NaN if all did."""
        return self._oob().estimate

    def apply(self, X: Any) -> Array:
        """``[q, B]``: the node of each tree's ``tree_`` at which each row ends."""
        with self._working_on(X):
            leaves = self._leaves(X)
            xp = namespace(leaves)
            # A tree's nodes keep their order among all nodes, so their rank is their number within it.
            rank = xp.argsort(xp.argsort(self._state.nodes.tree, stable=True))
            return (rank[leaves] - rank[self._state.roots[0, 0, :]][:, None]).T


def _balanced(batch: Batch, member: Array, counts: Array) -> Array:
    """``[T, n]`` draws, weighted so that each bag's classes weigh the same."""
    xp = batch.xp
    y, weights = batch.of_members(batch.y, member)[None, ...], xp.astype(counts, xp.float64)[None, ...]
    bags = replace(batch, X=batch.X[:1, ...], y=y, weights=weights, seeds=batch.seeds[:1, :1])
    return weigh_classes(bags, "balanced").row_weights()[0, ...] * 1.0
