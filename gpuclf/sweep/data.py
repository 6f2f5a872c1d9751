"""The data sets of a sweep.

Each stream is keyed by the seed, the cell, the replicate and its purpose, and by nothing else. So a data
set is the same in every sweep that contains its cell, and all models meet the same rows, folds and seed.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpuclf.backend import Array, Namespace, move
from gpuclf.core.batch import Batch
from gpuclf.core.folds import take_sets
from gpuclf.ops.random import draw, stream
from gpuclf.selection import Folds, holdout, stratified_folds
from gpuclf.sweep.spec import Cell
from gpuclf.sweep.study import Study


def stream_keys(seed: int, cell: Cell, replicates: np.ndarray, purpose: str) -> np.ndarray:
    """``[D]`` int64 on the host."""
    return draw(np.full(len(replicates), stream(seed, *cell, purpose)), replicates)


def model_seeds(seed: int, cell: Cell, replicates: np.ndarray) -> np.ndarray:
    """``[D]``: the ``random_state`` of the models that are given none."""
    return stream_keys(seed, cell, replicates, "model") >> 32


@dataclass(frozen=True)
class DataSets:
    """D data sets of one shape, with all that the models of a batch share."""

    numbers: np.ndarray  # [D] on the host: cell × replicates + replicate
    train: Batch
    folds: Folds | None  # None where no model has candidates to choose from
    X_test: Array  # [D, q, d]
    y_test: Array  # [D, q]
    regret: Array  # [D, K, q] float64: max P(y | x) − P(k | x), the cost of predicting k

    def __getitem__(self, sets: slice) -> Self:
        if sets == slice(0, len(self.numbers)):
            return self  # the very same X, so that models share what they have worked out about it
        folds = self.folds and replace(self.folds, fold_of=self.folds.fold_of[sets, :], rows=self.folds.rows[sets, ...])
        test = (array[sets, ...] for array in (self.X_test, self.y_test, self.regret))
        return type(self)(self.numbers[sets], take_sets(self.train, sets), folds, *test)


def draw_sets(study: Study, numbers: np.ndarray, xp: Namespace, with_folds: bool) -> DataSets:
    """The data sets with these rising numbers, whose cells agree in rows, features and classes."""
    spec = study.spec
    cells, replicates = np.divmod(numbers, spec.replicates)
    parts = [_draw_cell(study, cell, replicates[cells == cell], xp) for cell in np.unique(cells)]
    X, y, seeds, fold_keys, X_test, y_test, regret = (
        arrays[0] if len(arrays) == 1 else xp.concat(arrays) for arrays in zip(*parts, strict=True)
    )
    folds = None
    if with_folds and spec.select.folds is not None:
        folds = stratified_folds(y, fold_keys, spec.select.folds)
    elif with_folds and spec.select.holdout is not None:
        folds = holdout(y, fold_keys, spec.select.holdout)
    train = Batch(X, y[:, None, :], None, seeds[:, None], classes=np.arange(regret.shape[1]))
    return DataSets(numbers, train, folds, X_test, y_test, regret)


def _draw_cell(study: Study, position: int, replicates: np.ndarray, xp: Namespace) -> tuple[Array, ...]:
    spec, flag = study.spec, study.flags[position]
    cell = spec.cells[position]
    keys = [stream_keys(spec.seed, cell, replicates, purpose) for purpose in ("train", "test", "folds")]
    train_keys, test_keys, fold_keys, seeds = move([*keys, model_seeds(spec.seed, cell, replicates)], xp)
    X_test, y_test = flag.draw(test_keys, spec.data.n_test)
    posterior = flag.posterior_table(X_test)
    regret = xp.max(posterior, axis=1, keepdims=True) - posterior
    return *flag.draw(train_keys, cell.n), seeds, fold_keys, X_test, y_test, regret
