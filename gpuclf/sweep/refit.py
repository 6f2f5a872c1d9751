"""Rebuilding the model and the data behind one row."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier

from gpuclf.backend import Array, Namespace, host, move, resolve_device, to_host
from gpuclf.core import protocol
from gpuclf.flags import Flag, flag
from gpuclf.sweep.data import model_seeds, stream_keys
from gpuclf.sweep.estimators import build
from gpuclf.sweep.spec import Cell, Spec


class Refit(NamedTuple):
    """A fitted model with the very rows that it was fitted and scored on in the sweep."""

    model: Any
    X: Array
    y: Array
    X_test: Array
    y_test: Array
    flag: Flag


def refit_row(spec: Spec, row: Mapping[str, Any], device: str | Namespace) -> Refit:
    """Fit a row's parameters on its data set. Another library's model, and its data, stay on the CPU."""
    grid = spec.grids[row["model"]]
    if row["params"] not in grid.labels:
        raise ValueError(f"This row has no winner to refit. {row.get('error', '')}".strip())
    model = build(grid.class_name, json.loads(row["params"]))
    xp = resolve_device(device) if protocol.is_batchable(model) else host
    cell = Cell(str(row["flag"]), float(row["noise"]), int(row["n"]), int(row["extra_features"]))
    replicate, source = np.array([int(row["replicate"])]), flag(cell.flag, cell.noise, cell.extra_features)

    def draw(purpose: str, rows: int) -> list[Array]:
        keys = move(stream_keys(spec.seed, cell, replicate, purpose), xp)
        return [array[0, ...] for array in source.draw(keys, rows)]

    params = model.get_params()
    seed = params.get("random_state")
    seed = int(model_seeds(spec.seed, cell, replicate)[0]) if seed is None else seed
    unset = [name for name, value in params.items() if name.split("__")[-1] == "random_state" and value is None]
    model.set_params(**dict.fromkeys(unset, seed))
    with xp.active():
        (X, y), (X_test, y_test) = draw("train", cell.n), draw("test", spec.data.n_test)
    return Refit(_fit_as_swept(model, X, y, source.n_classes), X, y, X_test, y_test, source)


def _fit_as_swept(model: Any, X: Array, y: Array, n_classes: int) -> Any:
    """A sweep's models know every class of the flag, where ``fit`` knows only those that were drawn."""
    drawn = len(np.unique(to_host(y)))
    if drawn == n_classes:
        return model.fit(X, y)
    if not protocol.is_batchable(model):
        return (model if drawn > 1 else DummyClassifier()).fit(X, y)
    return protocol.fit_with_classes(model, X, y, np.arange(n_classes))
