"""Transformers of X."""
