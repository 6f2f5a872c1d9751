"""Linear and quadratic discriminant analysis."""

from gpuclf.models.discriminant.linear import LinearDiscriminantAnalysis
from gpuclf.models.discriminant.quadratic import QuadraticDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]
