import numpy as np

from gpuclf.backend import move
from gpuclf.ops.running_moments import feature_moments


def moments_of_wide_rows(xp):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(2, 30, 140)), rng.integers(3, size=(2, 1, 30)), rng.integers(3, size=(1, 2, 30))
    return [feature_moments(*move((X.astype(dtype), y, weights / 2), xp), 3) for dtype in (np.float32, np.float64)]
