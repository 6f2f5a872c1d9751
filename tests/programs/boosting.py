"""Boost stumps with AdaBoost, and trees with gradient boosting on data with gaps."""

import numpy as np
from sklearn.datasets import make_hastie_10_2
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
from sklearn.metrics import accuracy_score, average_precision_score
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

X, y = make_hastie_10_2(n_samples=3000, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=1000, random_state=0)

stumps = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=30, random_state=0).fit(X_train, y_train)
by_round = [accuracy_score(y_test, predicted) for predicted in stumps.staged_predict(X_test)]

X_train[::7, 0] = X_test[::7, 0] = np.nan
trees = HistGradientBoostingClassifier(max_iter=30, max_depth=4, learning_rate=0.2).fit(X_train, y_train)

results = {
    "adaboost": by_round,
    "gradient boosting": [
        trees.score(X_test, y_test),
        average_precision_score(y_test, trees.decision_function(X_test)),
    ],
}
