"""Compare generative models by cross-validation, and look at their out-of-fold predictions."""

from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import cross_val_predict, cross_val_score, cross_validate
from sklearn.naive_bayes import GaussianNB

iris = load_iris()
X, y = iris.data, iris.target_names[iris.target]

results = {}
for model in [GaussianNB(), LinearDiscriminantAnalysis(), QuadraticDiscriminantAnalysis()]:
    name = type(model).__name__
    scores = cross_validate(model, X, y, scoring=["balanced_accuracy", "neg_log_loss"])
    proba = cross_val_predict(model, X, y, method="predict_proba")
    results[name, "accuracy"] = cross_val_score(model, X, y, cv=10)
    results[name, "scores"] = [scores["test_balanced_accuracy"], scores["test_neg_log_loss"]]
    results[name, "confusion"] = confusion_matrix(y, cross_val_predict(model, X, y), normalize="true")
    results[name, "auc"] = roc_auc_score(y, proba, multi_class="ovr")
