"""Support vector machines. `gpuclf.ops.svm` names the axes."""

from gpuclf.models.svm.estimator import SVC

__all__ = ["SVC"]
