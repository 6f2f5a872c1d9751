"""Classifiers that change what another classifier is asked, or how its answer is read."""
