"""Candidates, grouped so that those on one path share a fit."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from gpuclf.backend import is_array, to_host
from gpuclf.core import protocol
from gpuclf.core.base import Model
from gpuclf.core.batch import Path

TIE = 1e-12  # scores this close are equal


class Group(NamedTuple):
    """The candidates that one fit answers."""

    positions: np.ndarray  # [P] their places in grid order
    path: Path

    @property
    def model(self) -> Model:
        """A candidate that stands for all, in everything but the path parameters."""
        return self.path.models[0]


@dataclass(frozen=True)
class Candidates:
    """Estimators in grid order. Build it once and use it for any number of batches, from any thread."""

    models: tuple[Model, ...]
    groups: tuple[Group, ...]

    @classmethod
    def of(cls, estimators: Iterable[Any]) -> Self:
        """Group estimators, gpuclf's or not. One with a bad parameter stands alone, and fails when it is fitted."""
        models = tuple(protocol.as_model(estimator) for estimator in estimators)
        places: dict[object, list[int]] = defaultdict(list)
        for position, model in enumerate(models):
            try:
                protocol.check_params(model)
                places[_structure(model)].append(position)
            except ValueError:
                places[position].append(position)
        return cls(models, tuple(Group(np.array(at), Path.over([models[i] for i in at])) for at in places.values()))

    def __len__(self) -> int:
        return len(self.models)


def _structure(model: Model) -> object:
    """What two candidates must have in common to share a fit."""
    shared = protocol.path_params(model)
    fixed = {name: value for name, value in model.get_params().items() if name not in shared}
    return type(model), shared, _frozen(fixed)


def _frozen(value: Any) -> object:
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value)  # get_params lists its parameters beside it
    if isinstance(value, Mapping):
        return tuple((key, _frozen(item)) for key, item in value.items())
    if is_array(value):
        value = to_host(value).tolist()
    if isinstance(value, list | tuple):
        return tuple(_frozen(item) for item in value)
    # The type counts: max_features=1 is one feature, and 1.0 is all of them.
    return (type(value), value) if isinstance(value, Hashable) else id(value)


class Choice(NamedTuple):
    winner: np.ndarray  # [...] position in grid order, or -1 if no candidate has a score
    n_tied: np.ndarray  # [...] candidates that are as good, the winner included


def choose(scores: np.ndarray, greater_is_better: bool = True) -> Choice:
    """The best of ``scores[..., C]``, where NaN loses. Of those within `TIE` of it, the first wins."""
    merit = scores if greater_is_better else -scores
    tied = merit >= np.fmax.reduce(merit, axis=-1, keepdims=True) - TIE
    return Choice(np.where(tied.any(axis=-1), tied.argmax(axis=-1), -1), tied.sum(axis=-1))
