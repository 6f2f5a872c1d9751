"""Model selection: the batched engine, and scikit-learn's search tools on top of it."""

from gpuclf.core.folds import Folds, holdout, stratified_folds
from gpuclf.selection.candidates import Candidates, choose
from gpuclf.selection.cross_validation import cross_validate, validation_curve
from gpuclf.selection.engine import Validation, answers, fit_winners, validate
from gpuclf.selection.search import GridSearchCV

__all__ = [
    "Candidates",
    "Folds",
    "GridSearchCV",
    "Validation",
    "answers",
    "choose",
    "cross_validate",
    "fit_winners",
    "holdout",
    "stratified_folds",
    "validate",
    "validation_curve",
]
