"""Studies of many models on many flag data sets, scored against the Bayes rule."""

from gpuclf.sweep.errors import SweepError
from gpuclf.sweep.results import SweepResults, load_sweep

__all__ = ["SweepError", "SweepResults", "load_sweep"]
