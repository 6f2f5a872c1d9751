"""Forests: many trees, grown as one batch."""

from gpuclf.models.ensemble.forest.estimators import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

__all__ = ["ExtraTreesClassifier", "RandomForestClassifier", "RandomForestRegressor"]
