"""Pictures. Each takes data on any device, draws on ``ax`` or a new figure, and returns its axes."""

from gpuclf.plot.decomposition import bias_variance
from gpuclf.plot.maps import bayes_rule, regions, regret, samples
from gpuclf.plot.scores import calibration, confusion_matrix, reliability, roc
from gpuclf.plot.sweeps import learning_curves, winner_map
from gpuclf.plot.trees import entropy_by_depth, partition, tree
from gpuclf.plot.validation import score_curves, validation_curves

__all__ = [
    "bayes_rule",
    "bias_variance",
    "calibration",
    "confusion_matrix",
    "entropy_by_depth",
    "learning_curves",
    "partition",
    "regions",
    "regret",
    "reliability",
    "roc",
    "samples",
    "score_curves",
    "tree",
    "validation_curves",
    "winner_map",
]
