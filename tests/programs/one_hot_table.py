"""Impute, scale and one-hot encode a table of customers, and compare models on the sparse result."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

rng = np.random.default_rng(0)
table = pd.DataFrame(
    {
        "age": rng.normal(40, 12, 600),
        "bill": rng.lognormal(4, 0.5, 600),
        "plan": rng.choice(["monthly", "yearly", "prepaid"], 600),
        "region": rng.choice(list("ABCDEFGHIJKLMNOP"), 600),
    }
)
risk = 2.5 * (table["plan"] == "monthly") - table["age"] / 15 + table["bill"] / 40 + rng.logistic(size=600)
churn = np.where(risk > 0, "yes", "no")
table.loc[::11, "age"] = np.nan

columns = ColumnTransformer(
    [
        ("numbers", make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), ["age", "bill"]),
        ("categories", OneHotEncoder(handle_unknown="ignore"), ["plan", "region"]),
    ]
)
models = {
    "logistic": LogisticRegression(class_weight="balanced"),
    "neighbours": KNeighborsClassifier(15),
    "tree": DecisionTreeClassifier(max_depth=3, min_samples_leaf=20, random_state=0),
}
results = {
    name: cross_val_score(Pipeline([("columns", columns), ("model", model)]), table, churn, cv=3, scoring="roc_auc")
    for name, model in models.items()
}
