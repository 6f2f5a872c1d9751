"""The objects that the fixtures hold, and what is observed of each. It runs under every version that wrote fixtures."""

import dataclasses
import math
import warnings
from collections import namedtuple
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse
from sklearn.metrics import make_scorer
from sklearn.naive_bayes import GaussianNB as TheirGaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

import gpuclf as g
from gpuclf.ops.moments import Moments, class_moments
from gpuclf.ops.softmax import softmax

try:
    from gpuclf.core.batch import Fitted
    from gpuclf.core.estimator import Classifier
    from gpuclf.storage.forms import FORMAT
except ImportError:
    from gpuclf.models.base import Classifier
    from gpuclf.models.batch import Fitted

    FORMAT = 0

Data = namedtuple("Data", "X y queries")
ROWS, QUERIES = 36, 12
METHODS = ("predict", "predict_proba", "decision_function", "transform", "apply", "kneighbors", "predict_costs")


def _split(X, y):
    return Data(X[:ROWS], y[:ROWS], X[ROWS:])


def _data():
    """`RandomState` gives the same numbers in every version of NumPy."""
    random, count = np.random.RandomState(0), ROWS + QUERIES
    y = np.arange(count) % 3
    X = random.normal(size=(3, 4))[y] + random.normal(size=(count, 4))
    codes = np.clip(np.round(X + 1), 0, [1, 2, 3, 4]).astype(int)

    def spelled(column, *values):
        return np.array(values, dtype=object)[codes[:, column] % len(values)]

    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(count) % 7 == 0, np.nan, X[:, 0]),
            "colour": spelled(3, "red", " red", "Blue", None, "NA"),
            "flag": X[:, 1] > 0,
            "digits": spelled(2, "10", "9", "1.0", "01"),
            "grade": pd.Categorical(spelled(1, "low", "mid", "high"), ["low", "mid", "high"], ordered=True),
            "zone": pd.Categorical(spelled(3, 30, 20, 10)),
            "answer": spelled(2, True, None, False),
        }
    )
    frame.loc[count - 1, ["colour", "digits"]] = "green", "77"  # unseen
    respelled = frame[ROWS:].assign(colour=["blue", "red ", "n/a"] * 4, digits=["1", "9.0", "010"] * 4)
    labels = np.array(["ant", "bee", "cat"])[y]
    return {
        "numbers": _split(X, y),
        "binary": _split(X.astype(np.float32), y == 0),
        "target": _split(X, X[:, 0] - X[:, 1] ** 2),
        "gaps": _split(np.where(random.uniform(size=X.shape) < 0.15, np.nan, X), labels),
        "codes": _split(codes, y),
        "sparse": _split(sparse.csr_matrix(codes.astype(float)), labels),
        "multilabel": _split(X, (X[:, :3] > 0).astype(int)),
        "wide": Data(X.reshape(12, 16)[:9], y[:9], X.reshape(12, 16)[9:]),
        "frame": _split(frame, labels),
        "frame target": _split(frame, X[:, 2]),
        "categories": _split(frame.drop(columns="size"), labels),
        "respelled": Data(frame[:ROWS], labels[:ROWS], respelled),
        "collinear": _split(X[:, [0, 0]], y),
        "numbered": _split(pd.DataFrame(X), y),
    }


DATA = _data()


def halving(distances):
    return 0.5**distances


class Stump(g.DecisionTreeClassifier):
    """A user's subclass, which pickles as the Python manual shows: without a call of ``super``."""

    def __getstate__(self):
        return self.__dict__.copy()

    def __setstate__(self, state):
        self.__dict__.update(state)


class Noting(g.GaussianNB):
    def fit(self, X, y, sample_weight=None):
        self.rows_ = len(X)
        return super().fit(X, y, sample_weight)


@dataclasses.dataclass(frozen=True)
class Centroids(Fitted):
    moments: Moments
    status: np.ndarray

    def scores(self, X):
        return -np.sum((X[:, :, None, None] - self.moments.mean[:, :, None, :, None]) ** 2, axis=-1)

    def to_proba(self, scores):
        return softmax(scores)


class NearestMean(Classifier):
    """A user's own model, whose record holds one of gpuclf's."""

    def _fit_batch(self, batch, path):
        moments = class_moments(batch.X, batch.y, batch.weights, batch.n_classes, "diagonal")
        return Centroids(moments, np.zeros((batch.n_sets, batch.n_members, path.length), dtype=np.int64))


@dataclasses.dataclass(frozen=True)
class Case:
    make: object
    data: str = "numbers"
    since: int = 0  # the first format that has it
    how: str = "fit"  # or "partial_fit", "unfitted" or "as it is"

    def made(self):
        made, (X, y, _) = self.make(), DATA[self.data]
        with warnings.catch_warnings(action="ignore"):  # of few bags, and of few epochs
            if self.how == "fit":
                made.fit(X, y)
            elif self.how == "partial_fit":
                made.partial_fit(X[:20], y[:20], **({"classes": np.unique(y)} if hasattr(made, "predict") else {}))
        return made

    def observe(self, made):
        """What it answers and shows, as built-in values and arrays. A partial fit is also carried on."""
        X, y, queries = DATA[self.data]
        if isinstance(made, getattr(g, "Problem", g.Flag)):
            X, y = made.sample(8, seed=0)
            return {"name": made.name, "X": X, "y": y, "posterior": made.posterior(X)}
        if self.how == "as it is":
            return _plain(made)
        if self.how == "unfitted":
            made.fit(X, y)
        seen = {name: _plain(getattr(made, name)(queries)) for name in METHODS if hasattr(made, name)}
        if hasattr(made, "scorer_"):
            seen["score"] = made.score(X, y)
        seen |= _attributes(made)
        if self.how == "partial_fit":
            seen["carried on"] = _attributes(made.partial_fit(X[20:], y[20:]))
        return seen


def _attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    return {name: _plain(getattr(model, name)) for name in names if hasattr(model, name)}


def _plain(value):
    if hasattr(value, "get_params"):
        return _attributes(value) if type(value).__module__.startswith(("gpuclf", "tests")) else type(value).__name__
    if dataclasses.is_dataclass(value):
        return _plain(vars(value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return _plain(value.tolist()) if value.dtype == object or np.ma.isMA(value) else np.array(value)
    if sparse.issparse(value):
        return value.toarray()
    return value if isinstance(value, str | int | float | np.generic | None) else type(value).__name__


def tree(**params):
    return g.DecisionTreeClassifier(max_depth=3, random_state=0, **params)


def bags(estimator=None, **params):
    return g.BaggingClassifier(estimator, 2, random_state=0, **params)


def forest(kind="RandomForestClassifier", **params):
    return getattr(g, kind)(2, max_depth=3, random_state=0, **params)


def calibrated(method):
    return Case(lambda: g.CalibratedClassifierCV(g.GaussianNB(), method=method, cv=2), since=1)


def search():
    scoring = {"accuracy": "accuracy", "f1": make_scorer(g.metrics.f1_score, average="macro")}
    return g.GridSearchCV(bags(), {"estimator": [tree(), g.GaussianNB()]}, scoring=scoring, refit="f1", cv=2)


def pipeline():
    to_cpu = FunctionTransformer(g.to_device, kw_args={"device": "cpu"})
    return make_pipeline(to_cpu, g.StandardScaler(), g.LinearDiscriminantAnalysis(), g.LogisticRegression())


def picture():
    with TemporaryDirectory() as folder:
        pixels = np.where(np.arange(24)[:, None, None] < 8, [255, 0, 0], np.full((24, 36, 3), 255)).astype(np.uint8)
        Image.fromarray(pixels).save(Path(folder, "band.png"))
        made = g.flag(str(Path(folder, "band.png")))
    object.__setattr__(made, "path", "band.png")  # so that the fixture holds no folder's name
    return made


COSTS = [[0, 1, 4], [1, 0, 1], [2, 1, 0]]
FLAGS = ("canton", "czech", "japan", "norway", "poland", "quartered", "saltire", "stripes")
PROBLEMS = ("mixture", "ringnorm", "threenorm", "twonorm", "waveform")

CASES = {
    "gaussian": Case(lambda: g.GaussianNB(), "gaps"),
    "gaussian in parts": Case(lambda: g.GaussianNB(), how="partial_fit"),
    "bernoulli": Case(lambda: g.BernoulliNB(), "sparse", how="partial_fit"),
    "multinomial": Case(lambda: g.MultinomialNB(alpha=0.0), "sparse"),
    "categorical codes": Case(lambda: g.CategoricalNB(min_categories=3), "codes", how="partial_fit"),
    "categorical frame": Case(lambda: g.CategoricalNB(alpha=0.0), "categories"),
    "mixed": Case(lambda: g.MixedNB(), "frame"),
    "mixed in parts": Case(lambda: g.MixedNB(), "frame", how="partial_fit"),
    "lda": Case(lambda: g.LinearDiscriminantAnalysis(), "numbered"),
    "lda lsqr": Case(lambda: g.LinearDiscriminantAnalysis("lsqr", "auto", priors=[0.2, 0.3, 0.5], n_components=1)),
    "lda wide": Case(lambda: g.LinearDiscriminantAnalysis("eigen"), "wide"),
    "qda": Case(lambda: g.QuadraticDiscriminantAnalysis()),
    "qda diagonal": Case(lambda: g.QuadraticDiscriminantAnalysis(covariance_type="diag"), "binary"),
    "logistic": Case(lambda: g.LogisticRegression(C=3.0), "sparse"),
    "least squares": Case(lambda: g.LinearRegression(), "target"),
    "scaler": Case(lambda: g.StandardScaler(), "gaps", how="partial_fit"),
    "neighbours": Case(lambda: g.KNeighborsClassifier(weights=halving, algorithm="kd_tree")),
    "neighbours gower": Case(lambda: g.KNeighborsClassifier(metric="gower"), "frame"),
    "neighbours regressor": Case(lambda: g.KNeighborsRegressor(3, algorithm="brute"), "target"),
    "tree": Case(lambda: tree(ccp_alpha=0.03), "gaps"),
    "tree frame": Case(tree, "frame"),
    "tree multiway": Case(lambda: tree(criterion="gain_ratio", min_samples_leaf=4), "categories"),
    "tree regressor": Case(lambda: g.DecisionTreeRegressor(max_depth=3, random_state=0), "frame target"),
    "tree unfitted": Case(lambda: tree(max_leaf_nodes=4), how="unfitted"),
    "tree_": Case(lambda: tree().fit(*DATA["frame"][:2]).tree_, how="as it is"),
    "forest": Case(lambda: forest(oob_score=True), "frame"),
    "bagging": Case(lambda: bags(oob_score=True, max_features=0.6), "frame"),
    "bagging neighbours": Case(lambda: bags(g.KNeighborsClassifier(), max_features=2, voting="hard")),
    "bagging logistic": Case(lambda: bags(g.LogisticRegression())),
    "bagging foreign": Case(lambda: bags(LinearSVC())),
    "bagging one-vs-one": Case(lambda: bags(g.OneVsOneClassifier(g.GaussianNB()))),
    "bagging regressor": Case(lambda: g.BaggingRegressor(n_estimators=2, oob_score=True, random_state=0), "target"),
    "adaboost": Case(lambda: g.AdaBoostClassifier(n_estimators=3, random_state=0), "frame"),
    "one-vs-rest": Case(lambda: g.OneVsRestClassifier(g.LogisticRegression()), "multilabel"),
    "one-vs-rest bags": Case(lambda: g.OneVsRestClassifier(bags(g.LinearDiscriminantAnalysis()))),
    "one-vs-one foreign": Case(lambda: g.OneVsOneClassifier(TheirGaussianNB())),
    "costs": Case(lambda: g.MinimumCostClassifier(g.CategoricalNB(), COSTS), "categories"),
    "search": Case(search),
    "pipeline": Case(pipeline),
    "subclass": Case(lambda: Stump(max_depth=1, random_state=0), "frame"),
    "subclass with a fit": Case(Noting),
    "bagging a subclass": Case(lambda: bags(Noting())),
    "mixed respelled": Case(lambda: g.MixedNB(), "respelled"),
    "lda collinear": Case(lambda: g.LinearDiscriminantAnalysis(), "collinear"),
    "pipeline collinear": Case(pipeline, "collinear"),
    "own model": Case(lambda: bags(NearestMean())),
    **{name: Case(lambda name=name: g.flag(name, 0.2, 1), how="as it is") for name in FLAGS},
    "augmented": Case(lambda: g.TreeAugmentedNB(), "codes", since=1),
    "local": Case(lambda: g.LocallyWeightedRegressor(12), "target", since=1),
    "network": Case(lambda: g.MLPClassifier((3,), max_iter=3, early_stopping=True, random_state=0), since=1),
    "svm": Case(lambda: g.SVC(), since=1),
    "sparse neighbours": Case(lambda: g.KNeighborsClassifier(metric="cosine"), "sparse", since=3),
    "sparse svm": Case(lambda: g.SVC(), "sparse", since=3),
    "sparse network": Case(
        lambda: g.MLPClassifier(3, max_iter=3, precision="float32", random_state=0), "sparse", since=3
    ),
    "svm with probabilities": Case(lambda: g.SVC(probability=True), since=2),
    "extra trees": Case(lambda: forest("ExtraTreesClassifier"), since=1),
    "forest regressor": Case(lambda: forest("RandomForestRegressor"), "target", since=1),
    "boosting": Case(lambda: g.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=4), "frame", since=1),
    **{method: calibrated(method) for method in ("sigmoid", "isotonic", "temperature")},
    "random search": Case(
        lambda: g.RandomizedSearchCV(g.GaussianNB(), {"var_smoothing": [0.1, math.e]}, n_iter=1, cv=2, random_state=0),
        since=1,
    ),
    "gaussians": Case(lambda: g.problem("gaussians", means=[[0, 0], [1, 1]]), since=1, how="as it is"),
    "picture": Case(picture, since=1, how="as it is"),
    **{name: Case(lambda name=name: g.problem(name, label_noise=0.1), since=1, how="as it is") for name in PROBLEMS},
    **{
        f"{name} problem": Case(
            lambda name=name: g.problem(name, extra_features=1, extra_distribution="normal"), since=2, how="as it is"
        )
        for name in ("led", "logistic", "spheres")
    },
}
