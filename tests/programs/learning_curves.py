"""Trace scores against the number of rows, and against a tree's depth."""

import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import ShuffleSplit, learning_curve, validation_curve
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

X, y = make_moons(600, noise=0.3, random_state=0)
splits = ShuffleSplit(5, test_size=0.2, random_state=0)

sizes, train, test = learning_curve(GaussianNB(), X, y, cv=splits, train_sizes=np.linspace(0.1, 1, 5))
tree = DecisionTreeClassifier(min_samples_leaf=10, random_state=0)
by_depth = validation_curve(tree, X, y, param_name="max_depth", param_range=[1, 2, 3], cv=splits)

results = {"sizes": sizes, "train": train, "test": test, "by depth": by_depth}
