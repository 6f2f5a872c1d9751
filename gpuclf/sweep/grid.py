"""A model's table of parameters, read as a grid of candidates. Nothing here imports the model's class."""

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Params = dict[str, Any]  # JSON values by name; a nested estimator's are named as in ``estimator__max_depth``

# How many levels of list one value of the parameter has. One more level makes a grid axis.
_LIST_LEVELS = {
    **dict.fromkeys(["priors", "class_prior", "categorical_features", "hidden_layer_sizes", "monotonic_cst"], 1),
    **dict.fromkeys(["costs", "estimators", "steps"], 2),
}
# Where a parameter's own range ends, so that a grid which stops there cannot be widened.
_RANGES = {
    **dict.fromkeys(["max_depth", "min_samples_leaf", "n_estimators", "n_neighbors", "p"], (1, math.inf)),
    **dict.fromkeys(["l1_ratio", "max_features", "max_samples", "reg_param", "shrinkage", "subsample"], (0, 1)),
    **dict.fromkeys(["max_leaf_nodes", "min_samples_split"], (2, math.inf)),
}


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_estimator_table(value: Any) -> bool:
    return isinstance(value, dict) and "class" in value


def is_axis(name: str, value: Any) -> bool:
    """Whether the value lists alternatives for the parameter."""
    if not isinstance(value, list):
        return False
    own = _LIST_LEVELS.get(name.rpartition("__")[2], 0)
    # priors = ["none", [0.5, 0.5]] has the extra level in its second item only.
    return _levels(value) > own or (own > 0 and None in value)


def _levels(value: Any) -> int:
    return 1 + max(map(_levels, value), default=0) if isinstance(value, list) else 0


def count_candidates(table: dict[str, Any]) -> int:
    """The size of a grid, without listing it."""
    return math.prod(
        sum(count_candidates(v) if is_estimator_table(v) else 1 for v in _alternatives(name, value))
        for name, value in table.items()
    )


def _alternatives(name: str, value: Any) -> list[Any]:
    return value if is_axis(name, value) else [value]


def _expand(table: dict[str, Any], prefix: str) -> Iterator[Params]:
    """Candidates in scikit-learn's order: names sorted, the last varying fastest."""
    names = sorted(name for name in table if name != "class")
    choices = [[part for v in _alternatives(n, table[n]) for part in _settings(prefix + n, v)] for n in names]
    for parts in itertools.product(*choices):
        yield {name: value for part in parts for name, value in part.items()}


def _settings(name: str, value: Any) -> list[Params]:
    if is_estimator_table(value):
        return [{name: {"class": value["class"]}, **inner} for inner in _expand(value, f"{name}__")]
    return [{name: value}]


def to_json(value: Any) -> str:
    """One spelling per value, which tells 1 from 1.0 as ``max_features`` does."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


@dataclass(frozen=True)
class Grid:
    """The candidates of one ``[models.NAME]`` table."""

    table: dict[str, Any]

    @property
    def class_name(self) -> str:
        return self.table["class"]

    @cached_property
    def candidates(self) -> list[Params]:
        return list(_expand(self.table, ""))

    @cached_property
    def labels(self) -> list[str]:
        """Each candidate's parameters as JSON."""
        return [to_json(params) for params in self.candidates]

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        """The values of each parameter that varies."""
        values: dict[str, dict[str, Any]] = {}
        for params in self.candidates:
            for name, value in params.items():
                values.setdefault(name, {})[to_json(value)] = value
        return {name: list(seen.values()) for name, seen in values.items() if len(seen) > 1}

    @cached_property
    def edges(self) -> list[tuple[str, float]]:
        """The ends of numeric axes that the grid could be widened beyond, as parameter and value."""
        edges = []
        for name, values in self.axes.items():
            own_name = name.rpartition("__")[2]
            numbers = [value for value in values if is_number(value)]
            unlimited = "inf" in values or (own_name.startswith("max_") and None in values)
            if own_name == "random_state" or len(numbers) + unlimited < 2 or not numbers:
                continue
            lowest, highest = _RANGES.get(own_name, (0, math.inf))
            if own_name in ("max_features", "max_samples") and all(isinstance(number, int) for number in numbers):
                lowest, highest = 1, math.inf  # counts, not fractions
            if min(numbers) != lowest:
                edges.append((name, min(numbers)))
            if max(numbers) != highest and not unlimited:
                edges.append((name, max(numbers)))
        return edges

    @cached_property
    def at_edge(self) -> np.ndarray:
        """``[candidates]`` booleans."""
        return np.array([any(c.get(name) == value for name, value in self.edges) for c in self.candidates])
