"""Tree-augmented naive Bayes."""

from gpuclf.models.tan.estimator import TreeAugmentedNB

__all__ = ["TreeAugmentedNB"]
