"""What `TreeAugmentedNB` and `LocallyWeightedRegressor` ask of a GPU does not grow with the batch."""

import numpy as np
import pytest

import gpuclf
from gpuclf.core.batch import Batch, Path
from tests.contracts.batches import placed
from tests.emulator.counting import counted


def count(name, xp, sets=2, folds=3, candidates=2):
    rng = np.random.default_rng(0)
    X, y, classes = rng.integers(0, 3, (sets, 120, 4)).astype(float), rng.integers(0, 2, (sets, 1, 120)), np.arange(2)
    models = [gpuclf.TreeAugmentedNB(alpha=step + 1) for step in range(candidates)]
    if name == "network with gaps":
        X[:, ::7, 1] = np.nan
    if name == "planes":
        X, y, classes = X + rng.random(X.shape), y.astype(float), None
        models = [gpuclf.LocallyWeightedRegressor(20 - step) for step in range(candidates)]
    weights = (np.arange(120) % folds != np.arange(folds)[None, :, None]).astype(float)
    batch = placed(Batch(X, y, weights, np.zeros((1, 1), dtype=int), classes), xp)
    with xp.active(), counted() as counts:
        Path.over(models).fit(batch).scores(batch.X[:, None, :10, :])
    return {"launches": counts.total["launches"] - counts.total["scan_passes"], "waits": counts.total["waits"]}


@pytest.mark.parametrize("name", ["network", "network with gaps", "planes"])
def test_counts_do_not_grow_with_data_sets_folds_or_candidates(name, emulated):
    small = count(name, emulated)
    assert min(small.values()) > 0
    for more in ({"sets": 8}, {"folds": 10}, {"candidates": 9}):
        large = count(name, emulated, **more)
        assert {kind: (small[kind], large[kind]) for kind in large if large[kind] > small[kind]} == {}, more
