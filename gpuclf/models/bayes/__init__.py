"""Naive Bayes."""

from gpuclf.models.bayes.categorical import CategoricalNB
from gpuclf.models.bayes.gaussian import GaussianNB
from gpuclf.models.bayes.mixed import MixedNB
from gpuclf.models.bayes.words import BernoulliNB, MultinomialNB

__all__ = ["BernoulliNB", "CategoricalNB", "GaussianNB", "MixedNB", "MultinomialNB"]
