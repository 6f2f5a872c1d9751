"""Naive Bayes."""

from gpuclf.models.bayes.gaussian import GaussianNB

__all__ = ["GaussianNB"]
