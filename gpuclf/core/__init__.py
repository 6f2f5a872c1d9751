"""What every model stands on: the batch contract, base estimators, parameter rules, folds and input."""
