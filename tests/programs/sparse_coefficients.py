"""Select features with an L1 penalty, under the solver names that courses use."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

X, y = make_classification(2000, 20, n_informative=4, n_redundant=0, n_clusters_per_class=1, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

ridge = LogisticRegression(solver="liblinear").fit(X_train, y_train)
lasso = LogisticRegression(solver="liblinear", l1_ratio=1, C=0.05, random_state=0)
selector = SelectFromModel(lasso).fit(X_train, y_train)
elastic = LogisticRegression(solver="saga", l1_ratio=0.5, C=0.05, tol=1e-8, max_iter=1000, random_state=0)
elastic.fit(X_train, y_train)

results = {
    "liblinear": [ridge.score(X_test, y_test), selector.estimator_.score(X_test, y_test)],
    "selected": selector.get_support(indices=True),
    "elastic net": elastic.score(X_test, y_test),
    "coefficients": elastic.coef_,
    "zeros": np.flatnonzero(elastic.coef_ == 0),
}
