"""A batch for each case of the table."""

from dataclasses import replace

import numpy as np
from sklearn.model_selection import ParameterGrid

from gpuclf.backend import move
from gpuclf.core.batch import Batch, Path
from tests.contracts.table import classifies

SETS, ROWS = 2, 120


def build(case, members=4):
    """A batch of folds and integer weights, with seeds that all differ, and queries ``[D, 1, q, d]``."""
    X, y, queries = (np.stack(arrays) for arrays in zip(*(case.data(s, ROWS) for s in range(SETS)), strict=True))
    rng = np.random.default_rng(5)
    weights = np.ones((SETS, members, ROWS))
    weights[:, 1::2] = rng.integers(1, 4, weights[:, 1::2].shape)
    weights[:, 1:] *= rng.random(weights[:, 1:].shape) < 0.8
    read, schema = case.make()._read_batch(X[0], y[0])
    seeds = np.arange(SETS * members).reshape(SETS, members)
    return Batch(X, y[:, None], weights, seeds, read.classes, read.categories), queries[:, None], schema


def placed(batch, xp):
    return replace(move(batch, xp), classes=batch.classes)


def grid(case):
    return [case.make().set_params(**params) for params in ParameterGrid(case.path)]


def batch_scores(case, xp):
    """The answers of every member and candidate, computed on ``xp``."""
    batch, queries, _ = build(case)
    fitted = Path.over(grid(case)).fit(placed(batch, xp))
    scores = fitted.scores(move(queries, xp))
    return scores, fitted.status, fitted.labels(move(queries, xp)) if classifies(case) else None
