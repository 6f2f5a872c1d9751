"""Model selection: the batched engine, and scikit-learn's search tools on top of it."""

from gpuclf.selection.candidates import Candidates, choose
from gpuclf.selection.cross_validation import cross_validate, validation_curve
from gpuclf.selection.engine import Validation, answers, member_bytes, refit, validate
from gpuclf.selection.folds import Folds, holdout, stratified_folds
from gpuclf.selection.search import GridSearchCV

__all__ = [
    "Candidates",
    "Folds",
    "GridSearchCV",
    "Validation",
    "answers",
    "choose",
    "cross_validate",
    "holdout",
    "member_bytes",
    "refit",
    "stratified_folds",
    "validate",
    "validation_curve",
]
