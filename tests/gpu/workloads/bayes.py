import numpy as np

from gpuclf import TreeAugmentedNB
from gpuclf.backend import move
from gpuclf.ops.running_moments import feature_moments


def moments_of_wide_rows(xp):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(2, 30, 140)), rng.integers(3, size=(2, 1, 30)), rng.integers(3, size=(1, 2, 30))
    return [feature_moments(*move((X.astype(dtype), y, weights / 2), xp), 3) for dtype in (np.float32, np.float64)]


def messages_round_gaps(xp):
    """Gaps lie beside each other, and one feature has no value at all."""
    rng = np.random.default_rng(0)
    X, y = rng.integers(4, size=(70, 5)).astype(float), rng.integers(3, size=70)
    X[rng.random(X.shape) < 0.3], X[:, 2] = np.nan, np.nan
    return TreeAugmentedNB().fit(move(X, xp), y).predict_log_proba(move(X + np.eye(70, 5), xp))
