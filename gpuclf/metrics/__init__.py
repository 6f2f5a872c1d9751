"""scikit-learn's metrics, computed on the device that holds their arguments.

Scores come back as Python floats, and tables and curves as arrays on that device. Labels may be text.
"""

from gpuclf.metrics.losses import brier_score_loss, log_loss, mean_absolute_error, mean_squared_error, r2_score
from gpuclf.metrics.predictions import accuracy_score, balanced_accuracy_score, confusion_matrix, expected_cost
from gpuclf.metrics.ranking import average_precision_score, precision_recall_curve, roc_auc_score, roc_curve
from gpuclf.metrics.rates import (
    classification_report,
    f1_score,
    fbeta_score,
    precision_score,
    recall_score,
    specificity_score,
)

__all__ = [
    "accuracy_score",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "classification_report",
    "confusion_matrix",
    "expected_cost",
    "f1_score",
    "fbeta_score",
    "log_loss",
    "mean_absolute_error",
    "mean_squared_error",
    "precision_recall_curve",
    "precision_score",
    "r2_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "specificity_score",
]

for _name in __all__:  # so that a pickled scorer names this package, and no module in it
    globals()[_name].__module__ = __name__
