"""Locally weighted regression."""

from gpuclf.models.local.estimator import LocallyWeightedRegressor

__all__ = ["LocallyWeightedRegressor"]
