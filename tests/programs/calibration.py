"""Mend the overconfidence of naive Bayes on redundant features."""

from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.datasets import make_classification
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB

X, y = make_classification(3000, 12, n_informative=3, n_redundant=6, flip_y=0.1, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=1000, random_state=0)

models = {
    "raw": GaussianNB(),
    "isotonic": CalibratedClassifierCV(GaussianNB(), method="isotonic", cv=3),
    "sigmoid": CalibratedClassifierCV(GaussianNB(), method="sigmoid", cv=3),
}
proba = {name: model.fit(X_train, y_train).predict_proba(X_test)[:, 1] for name, model in models.items()}

results = {name: brier_score_loss(y_test, proba[name]) for name in models}
results["reliability"] = calibration_curve(y_test, proba["raw"], n_bins=5, strategy="uniform")
