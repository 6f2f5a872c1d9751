"""Tune a random forest by a randomized search, and see which features it uses."""

from scipy.stats import randint
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import RandomizedSearchCV, train_test_split

X, y = make_classification(3000, 8, n_informative=3, n_redundant=0, class_sep=1.5, shuffle=False, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=600, random_state=0)

space = {"max_depth": randint(6, 12), "min_samples_leaf": randint(1, 6), "max_features": ["sqrt", 0.5]}
forest = RandomForestClassifier(n_estimators=40, random_state=0)
search = RandomizedSearchCV(forest, space, n_iter=4, cv=3, random_state=0).fit(X_train, y_train)

results = {
    "candidates": str(search.cv_results_["params"]),
    "validation": search.best_score_,
    "accuracy": search.score(X_test, y_test),
    "top features": sorted(search.best_estimator_.feature_importances_.argsort()[-3:]),
}
