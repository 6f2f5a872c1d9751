"""k-nearest neighbours."""

from gpuclf.models.neighbors.estimators import KNeighborsClassifier, KNeighborsRegressor

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor"]
