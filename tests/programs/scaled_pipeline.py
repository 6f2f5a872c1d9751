"""Scale, fit a logistic regression, and report on held-out tumours."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import classification_report, confusion_matrix, log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
y = y.map({0: "malignant", 1: "benign"})
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(X_train, y_train)
predicted, proba = model.predict(X_test), model.predict_proba(X_test)

results = {
    "accuracy": model.score(X_test, y_test),
    "confusion": confusion_matrix(y_test, predicted),
    "report": classification_report(y_test, predicted),
    "auc": roc_auc_score(y_test, proba[:, 1]),
    "log loss": log_loss(y_test, proba),
}
