"""Model selection: the batched engine, and scikit-learn's search tools on top of it."""

from gpuclf.selection.candidates import Candidates, choose
from gpuclf.selection.engine import Validation, answers, member_bytes, refit, validate
from gpuclf.selection.folds import Folds, holdout, stratified_folds

__all__ = [
    "Candidates",
    "Folds",
    "Validation",
    "answers",
    "choose",
    "holdout",
    "member_bytes",
    "refit",
    "stratified_folds",
    "validate",
]
