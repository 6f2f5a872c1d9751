"""Bagging, forests and boosting."""
