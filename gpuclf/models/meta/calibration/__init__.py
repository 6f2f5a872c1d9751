"""Probabilities for any classifier, learned from its scores on rows that it was not fitted on."""

from gpuclf.models.meta.calibration.estimator import CalibratedClassifierCV

__all__ = ["CalibratedClassifierCV"]
