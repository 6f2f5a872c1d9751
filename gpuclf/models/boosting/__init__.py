"""Gradient boosting on histograms. ``ops/boosting`` names the axes."""

from gpuclf.models.boosting.estimator import HistGradientBoostingClassifier

__all__ = ["HistGradientBoostingClassifier"]
