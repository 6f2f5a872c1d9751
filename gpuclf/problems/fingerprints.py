"""A digest of what a problem does, rather than of how it is written."""

import hashlib
from typing import TYPE_CHECKING

import numpy as np

from gpuclf.ops.random import stream, uniform

if TYPE_CHECKING:
    from gpuclf.problems.base import Problem

# Run folders store fingerprints, so a change to any of this is a change of their format.
_LABEL_ROWS, _POSTERIOR_ROWS, _MOST_VALUES = 1 << 16, 1 << 13, 1 << 22


def behaviour_digest(problem: "Problem", *facts: object) -> str:
    """A digest of a fixed sample, its posterior and any further facts.

    Floats differ in their last bits between machines, and between two ways of writing one formula. Rounding each one
    would now and then round a pair apart. So each feature and each class is summed with random weights, and only
    these few sums are rounded.
    """
    rows = min(_LABEL_ROWS, max(_MOST_VALUES // problem.n_features, 256))
    X, y = (array[0] for array in problem.draw(np.array([stream("fingerprint")]), rows))
    weights = uniform(np.array([stream("fingerprint", "weights")]), np.arange(rows)) - 0.5
    features = X.astype(np.float64)
    sizes = np.abs(features).max(axis=0)
    feature_sums = weights @ features / np.where(sizes > 0, sizes, 1)
    class_sums = problem.posterior_table(X[:_POSTERIOR_ROWS]) @ weights[:_POSTERIOR_ROWS]
    words = [
        *(f"{size:.4e}" for size in sizes),
        *(f"{total:z.2f}" for total in feature_sums),
        *(f"{total:z.4f}" for total in class_sums),
        *map(str, facts),
    ]
    return hashlib.blake2b(" ".join(words).encode() + y.astype("<i8").tobytes(), digest_size=16).hexdigest()
