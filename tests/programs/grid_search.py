"""Choose the number of neighbours for wines, and estimate the whole search's accuracy by nested folds."""

import pandas as pd
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

X, y = load_wine(return_X_y=True)
X = StandardScaler().fit_transform(X)

grid = {"n_neighbors": range(1, 20, 4), "weights": ["uniform", "distance"]}
folds = StratifiedKFold(4, shuffle=True, random_state=0)
search = GridSearchCV(KNeighborsClassifier(), grid, cv=folds, scoring="f1_macro", return_train_score=True).fit(X, y)
table = pd.DataFrame(search.cv_results_)

results = {
    "table": table[["param_n_neighbors", "mean_train_score", "mean_test_score", "std_test_score", "rank_test_score"]],
    "winner": str(search.best_params_),
    "best": search.best_score_,
    "nested": cross_val_score(search, X, y, cv=3),
}
