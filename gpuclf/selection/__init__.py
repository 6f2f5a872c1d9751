"""Model selection: the batched engine, and scikit-learn's search tools on top of it."""

from gpuclf.core.folds import Folds, holdout, stratified_folds
from gpuclf.selection.candidates import Candidates, choose
from gpuclf.selection.cross_validation import cross_val_score, cross_validate
from gpuclf.selection.curves import learning_curve, validation_curve
from gpuclf.selection.engine import Validation, answers, fit_winners, validate
from gpuclf.selection.out_of_fold import cross_val_predict
from gpuclf.selection.search import GridSearchCV, RandomizedSearchCV

__all__ = [
    "Candidates",
    "Folds",
    "GridSearchCV",
    "RandomizedSearchCV",
    "Validation",
    "answers",
    "choose",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "fit_winners",
    "holdout",
    "learning_curve",
    "stratified_folds",
    "validate",
    "validation_curve",
]
