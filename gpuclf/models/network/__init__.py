"""Neural networks."""

from gpuclf.models.network.estimator import MLPClassifier

__all__ = ["MLPClassifier"]
