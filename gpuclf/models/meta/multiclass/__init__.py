"""Classifiers for many classes that are made of two-class models."""

from gpuclf.models.meta.multiclass.one_vs_one import OneVsOneClassifier
from gpuclf.models.meta.multiclass.one_vs_rest import OneVsRestClassifier

__all__ = ["OneVsOneClassifier", "OneVsRestClassifier"]
