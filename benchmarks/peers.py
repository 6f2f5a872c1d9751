"""The libraries under comparison, behind one set of estimator names."""

import importlib
import importlib.util
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils import all_estimators

import gpuclf
from gpuclf.backend import Namespace, host, thread_count

_INTELEX = {
    "RandomForestClassifier": "ensemble",
    "KNeighborsClassifier": "neighbors",
    "SVC": "svm",
}


class Library(NamedTuple):
    name: str
    xp: Namespace
    make: Callable[..., Any]  # (estimator name, **parameters) to an estimator


@cache
def _scikit_learn_classes() -> dict[str, type]:
    return dict(all_estimators())


def scikit_learn(name: str, threads: int | None = None, **params: Any) -> Any:
    """The estimator, on all cores where it can use them."""
    params.pop("precision", None)  # its networks follow the data's
    if name.startswith(("RandomForest", "ExtraTrees", "KNeighbors", "Bagging", "GridSearchCV")):
        params["n_jobs"] = threads or thread_count()
    return _scikit_learn_classes()[name](**params)


def _encoded(name: str, **params: Any) -> Any:
    """With each column of text turned into numbers first."""
    encoder = make_column_transformer(
        (OrdinalEncoder(), make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    return make_pipeline(encoder, scikit_learn(name, **params))


def _intelex(name: str, **params: Any) -> Any:
    return getattr(importlib.import_module(f"sklearnex.{_INTELEX[name]}"), name)(**params)


def _lightgbm(_: str, max_iter: int = 100, **params: Any) -> Any:
    """Its defaults are scikit-learn's: 100 rounds of 31 leaves, 255 bins and a learning rate of 0.1."""
    return importlib.import_module("lightgbm").LGBMClassifier(n_estimators=max_iter, n_jobs=thread_count(), verbose=-1)


def _xgboost(_: str, device: str = "cpu", **params: Any) -> Any:
    """With scikit-learn's defaults."""
    growth = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "learning_rate": 0.1, "reg_lambda": 0}
    return importlib.import_module("xgboost").XGBClassifier(
        n_estimators=100, device=device, n_jobs=thread_count(), **growth
    )


class _KDTreeVote:
    """pykdtree's search, with the quickest majority vote that NumPy offers."""

    def __init__(self, n_neighbors: int) -> None:
        self.k = n_neighbors

    def fit(self, X: np.ndarray, y: np.ndarray) -> "_KDTreeVote":
        from pykdtree.kdtree import KDTree

        self.tree = KDTree(X)
        self.y = y.astype(np.uint8)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        labels = self.y[self.tree.query(X, k=self.k, sqr_dists=True)[1]]
        ones = np.ones(self.k, dtype=np.uint8)
        return np.argmax([(labels == label).view(np.uint8) @ ones for label in range(self.y.max() + 1)], axis=0)


class _TorchVote:
    """Tiled ``torch.cdist`` and ``topk`` on the GPU."""

    def __init__(self, n_neighbors: int) -> None:
        self.k = n_neighbors
        self.torch = importlib.import_module("torch")

    def fit(self, X: Any, y: Any) -> "_TorchVote":
        self.X = self.torch.from_dlpack(X)
        self.y = self.torch.from_dlpack(y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        tiles = self.torch.from_dlpack(X).split(max(1, 2**30 // len(self.X)))
        nearest = [self.torch.cdist(tile, self.X).topk(self.k, largest=False).indices for tile in tiles]
        return self.y[self.torch.cat(nearest)].mode(dim=1).values.cpu().numpy()


class _Dispatched:
    """A scikit-learn estimator in its array API mode."""

    def __init__(self, name: str, **params: Any) -> None:
        self.model = scikit_learn(name, **params)

    def fit(self, X: Any, y: Any) -> "_Dispatched":
        with sklearn.config_context(array_api_dispatch=True):
            self.model.fit(X, y)
        return self

    def predict(self, X: Any) -> Any:
        with sklearn.config_context(array_api_dispatch=True):
            return self.model.predict(X)


def own(xp: Namespace) -> Library:
    return Library("gpuclf", xp, lambda name, **params: getattr(gpuclf, name)(**params))


def peer(name: str, xp: Namespace) -> Library | None:
    """A peer by name, or None if it is not installed. ``xp`` is where the peers that use a GPU compute."""
    module, library = {
        "scikit-learn": ("sklearn", Library(name, host, scikit_learn)),
        "scikit-learn, encoded": ("sklearn", Library(name, host, _encoded)),
        "intelex": ("sklearnex", Library(name, host, _intelex)),
        "LightGBM": ("lightgbm", Library(name, host, _lightgbm)),
        "XGBoost": ("xgboost", Library(name, host, _xgboost)),
        "XGBoost on the GPU": ("xgboost", Library(name, xp, partial(_xgboost, device="cuda"))),
        "pykdtree": ("pykdtree", Library(name, host, lambda _, **params: _KDTreeVote(**params))),
        "torch": ("torch", Library(name, xp, lambda _, **params: _TorchVote(**params))),
        "scikit-learn on CuPy": ("sklearn", Library(name, xp, _Dispatched)),
    }[name]
    if not importlib.util.find_spec(module):
        return None
    is_built_for_cpu = name == "XGBoost on the GPU" and not importlib.import_module(module).build_info()["USE_CUDA"]
    return None if is_built_for_cpu else library
