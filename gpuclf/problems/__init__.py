"""Classification problems whose Bayes rule is known exactly. `gpuclf.problem` finds one by its name."""

from gpuclf.problems.base import Problem
from gpuclf.problems.draws import Draws

__all__ = ["Draws", "Problem"]
