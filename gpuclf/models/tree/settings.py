"""The parameters of a tree estimator, as the grower takes them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from gpuclf.core import rules
from gpuclf.core.batch import Batch, Path
from gpuclf.core.rules import NONE, Rule, fraction, integer, is_integer, number, one_of
from gpuclf.models.tree.grower.criteria import ENTROPY, GAIN_RATIO, SQUARES
from gpuclf.models.tree.splitters import SPLITTERS, Splitter
from gpuclf.models.tree.stopping import distinct_rules

_CLASS_CRITERIA = {"gini": SQUARES, "entropy": ENTROPY, "log_loss": ENTROPY, "gain_ratio": GAIN_RATIO}
_REGRESSION_CRITERIA = {"squared_error": SQUARES, "friedman_mse": SQUARES}
CRITERIA = _CLASS_CRITERIA | _REGRESSION_CRITERIA

_TREE_RULES: Mapping[str, Rule] = {
    "splitter": one_of(*SPLITTERS),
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
    "categorical_splits": one_of("auto", "binary", "multiway"),
    "random_state": rules.RANDOM_STATE,
}
CLASSIFICATION_RULES: Mapping[str, Rule] = {**_TREE_RULES, "criterion": one_of(*_CLASS_CRITERIA)}
REGRESSION_RULES: Mapping[str, Rule] = {**_TREE_RULES, "criterion": one_of(*_REGRESSION_CRITERIA)}


class TreeSettings(NamedTuple):
    """How the trees of one fit are grown and truncated. The grower reads this, and never an estimator."""

    criterion: str
    splitter: type[Splitter]
    n_drawn: int  # features that a node draws at first
    multiway: tuple[bool, ...]  # for each feature, whether it splits into a branch per category
    orders_categories: bool  # whether there are categories that split into two sets
    min_samples_leaf: float  # a count if it is an integer, else a fraction of the rows
    min_weight_fraction_leaf: float
    max_leaf_nodes: int | None
    stop_rules: np.ndarray  # [D|1, C, rules] the different ways in which the path's candidates truncate a tree
    truncation: np.ndarray  # [P] which of those each candidate has

    @classmethod
    def of(cls, path: Path, batch: Batch) -> Self:
        """From a path of tree or forest estimators."""
        model = path.models[0]
        n_drawn = _features_per_node(model.max_features, batch.n_features)
        splits = model.categorical_splits
        by_branch = splits == "multiway" or (splits == "auto" and model.criterion == "gain_ratio")
        multiway = tuple(by_branch and count > 0 for count in batch.categories) or (False,) * batch.n_features
        if model.max_leaf_nodes and any(multiway):
            raise ValueError(
                "max_leaf_nodes needs two-way splits, but this tree gives each category a branch. "
                "Set categorical_splits='binary'."
            )
        stop_rules, truncation = distinct_rules(path)
        return cls(
            criterion=model.criterion,
            splitter=SPLITTERS[model.splitter],
            n_drawn=n_drawn,
            multiway=multiway,
            orders_categories=any(batch.categories) and not by_branch,
            min_samples_leaf=model.min_samples_leaf,
            min_weight_fraction_leaf=model.min_weight_fraction_leaf,
            max_leaf_nodes=model.max_leaf_nodes and int(model.max_leaf_nodes),
            stop_rules=stop_rules,
            truncation=truncation,
        )

    @property
    def n_truncations(self) -> int:
        return self.stop_rules.shape[1]


def can_stay_sparse(model: Any) -> bool:
    """Categories are numbered, and the midpoint splitter's boxes bounded, in dense columns."""
    categorical = model.categorical_features
    is_numeric = categorical is None or (isinstance(categorical, str) and categorical == "from_dtype")
    return is_numeric and not (isinstance(model.splitter, str) and model.splitter == "midpoint")


def _features_per_node(max_features: Any, features: int) -> int:
    if max_features is None:
        return features
    if is_integer(max_features):
        if max_features > features:
            raise ValueError(f"max_features is {max_features}, but X has only {features} features.")
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(features) if max_features == "sqrt" else math.log2(features)))
    return max(1, int(max_features * features))
