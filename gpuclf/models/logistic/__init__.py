"""Logistic regression."""

from gpuclf.models.logistic.estimator import LogisticRegression

__all__ = ["LogisticRegression"]
