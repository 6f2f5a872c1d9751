"""What training networks asks of a GPU grows with epochs, minibatches and layers, and nothing else."""

import numpy as np
import pytest

import gpuclf
from gpuclf.backend import move, to_host
from gpuclf.core.batch import Batch, Path
from tests.emulator.counting import counted


@pytest.fixture
def count(emulated):
    def count(sets=2, folds=4, candidates=2, epochs=3, patience=1, batch_size=60, hidden=(8, 8), **params):
        """For folds of 120 rows, which train on more than 60 whatever their number."""
        samples = [gpuclf.flag("czech").sample(120, seed=seed) for seed in range(sets)]
        X, y = (np.stack(arrays) for arrays in zip(*samples, strict=True))
        weights = (np.arange(120) % folds != np.arange(folds)[:, None]) * np.ones((sets, 1, 1))
        batch = Batch(*move((X, y[:, None], weights, np.arange(sets)[:, None]), emulated), np.arange(3))
        params |= {"max_iter": epochs, "batch_size": batch_size, "tol": 0.01, "n_iter_no_change": patience}
        rates = np.geomspace(0.1, 1e-6, candidates)  # the slow ones stop first
        path = Path.over([gpuclf.MLPClassifier(hidden, learning_rate_init=rate, **params) for rate in rates])
        with emulated.active(), counted() as counts:
            fitted = path.fit(batch)
        assert to_host(fitted.losses).shape[-1] == epochs
        return np.array([counts.total["launches"] - counts.total["scan_passes"], counts.total["waits"]])

    return count


@pytest.mark.parametrize("params", [{}, {"early_stopping": True, "standardize": True}])
def test_counts_do_not_grow_with_data_sets_folds_or_candidates(params, count):
    small = count(epochs=4, **params)
    assert small.min() > 0
    for more in ({"sets": 8}, {"folds": 12}, {"candidates": 9}):
        assert (count(epochs=4, **more, **params) <= small).all(), more


@pytest.mark.parametrize(
    ("hidden", "activation", "expected"),
    # A large network has eleven products, two activations each way, the softmax and Adam.
    [((8, 8), "tanh", 2), ((190, 180), "relu", 11 + 4 + 2), ((190, 180), "tanh", 11 + 4 + 2)],
)
def test_the_launches_of_a_step(hidden, activation, expected, count):
    more, fewer = (count(sets=1, batch_size=size, hidden=hidden, activation=activation) for size in (9, 10))
    assert (more - fewer).tolist() == [3 * expected, 0]  # one more step in each of three epochs, and no wait


def test_short_epochs_share_their_preparation_and_their_wait(count):
    launches, waits = count(epochs=16, patience=20) - count(epochs=8, patience=20)
    assert waits == 1
    assert launches - 8 * 2 * 2 <= 8 * 20
