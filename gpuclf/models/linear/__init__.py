"""Logistic regression and least squares."""
