"""Classical classifiers for NumPy and CuPy.

Names load on first use, so that ``import gpuclf`` and the command line start at once.
"""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"

_SUBMODULES = ("metrics", "plot")
_EXPORTS = {
    "backend": ["to_device"],
    "problems": ["Problem"],
    "flags": ["Flag", "flag"],
    "catalogue": ["problem"],
    "models.bayes": ["BernoulliNB", "CategoricalNB", "GaussianNB", "MixedNB", "MultinomialNB"],
    "models.discriminant": ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"],
    "models.linear.logistic": ["LogisticRegression"],
    "models.linear.least_squares": ["LinearRegression"],
    "models.network": ["MLPClassifier"],
    "models.preprocessing.scaler": ["StandardScaler"],
    "models.neighbors": ["KNeighborsClassifier", "KNeighborsRegressor"],
    "models.neighbors.local_regression": ["LocallyWeightedRegressor"],
    "models.bayes.augmented": ["TreeAugmentedNB"],
    "models.svm": ["SVC"],
    "models.tree": ["DecisionTreeClassifier", "DecisionTreeRegressor", "export_graphviz", "export_text"],
    "models.ensemble.adaboost": ["AdaBoostClassifier"],
    "models.ensemble.bagging": ["BaggingClassifier", "BaggingRegressor"],
    "models.ensemble.forest": ["ExtraTreesClassifier", "RandomForestClassifier", "RandomForestRegressor"],
    "models.boosting": ["HistGradientBoostingClassifier"],
    "models.meta.multiclass": ["OneVsOneClassifier", "OneVsRestClassifier"],
    "models.meta.calibration": ["CalibratedClassifierCV"],
    "models.meta.costs": ["MinimumCostClassifier"],
    "selection": [
        "GridSearchCV",
        "RandomizedSearchCV",
        "cross_val_predict",
        "cross_val_score",
        "cross_validate",
        "learning_curve",
        "validation_curve",
    ],
    "storage": ["load_pickle", "restore"],
    "sweep": ["load_sweep", "run_sweep", "score"],
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = [*_HOME, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"gpuclf.{name}")
    if name in _HOME:
        return getattr(import_module(f"gpuclf.{_HOME[name]}"), name)
    raise AttributeError(f"module 'gpuclf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
