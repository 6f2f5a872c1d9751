"""Logistic regression."""

from gpuclf.models.linear.logistic.estimator import LogisticRegression

__all__ = ["LogisticRegression"]
