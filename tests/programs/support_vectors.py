"""Tune a support vector machine on the principal components of handwritten digits."""

from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

X, y = load_digits(n_class=5, return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=300, random_state=0)

grid = [{"svc__kernel": ["linear"], "svc__C": [0.01]}, {"svc__C": [1, 10], "svc__gamma": ["scale", 0.01]}]
search = GridSearchCV(make_pipeline(PCA(8, random_state=0), SVC()), grid, cv=3).fit(X_train, y_train)

results = {
    "search": search.cv_results_["mean_test_score"],
    "winner": str(search.best_params_),
    "recall": recall_score(y_test, search.predict(X_test), average=None),
}
