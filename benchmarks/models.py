"""Single models against their peers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import data, peers
from benchmarks.data import Data
from benchmarks.table import Options, Row, Target, at_most
from benchmarks.timing import Timing, Work, measure
from gpuclf.backend import to_host


class Job(NamedTuple):
    title: str
    estimator: str
    params: dict[str, Any]
    source: Callable[[int, int], Data]
    rows: int
    test_rows: int
    timed: str  # "fit", "predict" or "both"
    targets: dict[str, float | None]  # by peer: how many times its speed gpuclf should have
    grid: dict[str, list[Any]] | None = None  # to search with 5 folds, in place of one fit
    bounds: tuple[Target, ...] = ()  # on gpuclf's own time or memory
    loss: Callable[[Any, Data], float] | None = None  # of a fitted model, in place of accuracy. No peer's may be less


def _prepare(job: Job, library: peers.Library, options: Options) -> tuple[Work, Callable[[Any], str]]:
    """The work to time, and a function from its result to its accuracy or loss."""
    make = partial(library.make, job.estimator, **job.params)
    if job.grid:
        make = partial(library.make, "GridSearchCV", estimator=make(), param_grid=job.grid, cv=5)
    X, y, X_test, y_test = rows = job.source(options.scaled(job.rows), options.scaled(job.test_rows)).on(library.xp)
    fitted = make().fit(X, y) if job.timed == "predict" else None
    run = {
        "fit": lambda: make().fit(X, y),
        "predict": lambda: fitted.predict(X_test),
        "both": lambda: make().fit(X, y).predict(X_test),
    }[job.timed]

    def describe(result: Any) -> str:
        if job.loss:
            return f"{job.loss(result, rows):.7f}"
        return f"{np.mean(to_host(result.predict(X_test) if job.timed == 'fit' else result) == to_host(y_test)):.4f}"

    return Work(run, library.xp, compiles=library.name == "gpuclf" or library.xp.is_cupy), describe


def time_jobs(entries: list[tuple[Job, peers.Library]], options: Options) -> list[Timing]:
    """Timings whose results are accuracies or losses, as text."""
    works, scorers = zip(*(_prepare(job, library, options) for job, library in entries), strict=True)
    timings = measure(list(works), options.repeats)
    return [t._replace(result=score(t.result)) for t, score in zip(timings, scorers, strict=True)]


def compare(jobs: list[Job], options: Options) -> Iterator[Row]:
    for job in jobs:
        rivals = [library for name in job.targets if (library := peers.peer(name, options.xp))]
        ours, *theirs = time_jobs([(job, library) for library in (peers.own(options.xp), *rivals)], options)
        yield Row(job.title, "gpuclf", ours, ours.result, targets=job.bounds)
        for library, timing in zip(rivals, theirs, strict=True):
            row = Row.against(job.title, library.name, timing, timing.result, ours, job.targets[library.name])
            yield row._replace(wrong=bool(job.loss) and float(timing.result) < float(ours.result))


SK = "scikit-learn"
INTELEX = "intelex"
norway = partial(data.flag, "norway")
czech = partial(data.flag, "czech")
FOREST = {"n_estimators": 20, "random_state": 0}
FULL_FOREST = {**FOREST, "max_features": None}
KNN = {"n_neighbors": 15}
BOOSTING = "HistGradientBoostingClassifier"
ROUNDS = {"early_stopping": False, "random_state": 0}
BOOSTERS = {SK: 1, "LightGBM": 1, "XGBoost": 1}
GAUSSIANS = {"Gaussian NB": "GaussianNB", "LDA": "LinearDiscriminantAnalysis", "QDA": "QuadraticDiscriminantAnalysis"}
EVERY_MODEL = {
    "Tree": ("DecisionTreeClassifier", {"random_state": 0}),
    "Forest": ("RandomForestClassifier", FOREST),
    "Bagging": ("BaggingClassifier", {"random_state": 0}),
    "AdaBoost": ("AdaBoostClassifier", {"random_state": 0}),
    "k-NN": ("KNeighborsClassifier", KNN),
    "Logistic regression": ("LogisticRegression", {}),
    **{title: (name, {}) for title, name in GAUSSIANS.items()},
    "Bernoulli NB": ("BernoulliNB", {}),
}

# fmt: off
CPU_JOBS = {
    "forest": [
        Job("Forest fit, 200,000 × 2, 20 trees", "RandomForestClassifier", FULL_FOREST, norway, 200_000, 200_000, "fit",
            {SK: 12, INTELEX: 1}),
        Job("That forest predicting 200,000 rows", "RandomForestClassifier", FULL_FOREST, norway, 200_000, 200_000,
            "predict", {SK: 3, INTELEX: 1}),
    ],
    "tree": [
        Job("One tree, 200,000 × 2", "DecisionTreeClassifier", {"random_state": 0}, norway, 200_000, 200_000, "fit",
            {SK: 6}),
    ],
    "adaboost": [
        Job("AdaBoost, 50 stumps, 200,000 × 2", "AdaBoostClassifier", {"random_state": 0}, norway, 200_000, 200_000,
            "fit", {SK: 8}),
    ],
    "knn": [
        Job("k-NN, 500,000 points and queries × 2", "KNeighborsClassifier", KNN, norway, 500_000, 500_000, "both",
            {SK: 5, INTELEX: 2, "pykdtree": 2}),
    ],
    "logistic": [
        Job("Logistic regression fit, 2,000,000 × 2", "LogisticRegression", {}, czech, 2_000_000, 200_000, "fit",
            {SK: 5}),
    ],
    "gaussians": [
        Job(f"{title} fit and predict, 2,000,000 × 2", name, {}, czech, 2_000_000, 2_000_000, "both", {SK: 3})
        for title, name in GAUSSIANS.items()
    ],
    "wide": [
        Job("Forest fit, 50,000 × 64, 20 trees", "RandomForestClassifier", FOREST, partial(data.wide, 64), 50_000,
            10_000, "fit", {SK: 4, INTELEX: None}, bounds=at_most(megabytes=108)),
        Job("k-NN, 50,000 × 64, 10,000 queries", "KNeighborsClassifier", KNN, partial(data.wide, 64), 50_000, 10_000,
            "both", {SK: 1.5, INTELEX: None}),
        Job("Forest fit, 20,000 × 784, 20 trees", "RandomForestClassifier", FOREST, partial(data.wide, 784), 20_000,
            10_000, "fit", {SK: 1, INTELEX: None}),
    ],
    "sparse": [
        Job("Multinomial NB fit and predict, sparse 200,000 × 100,000", "MultinomialNB", {}, data.documents, 200_000,
            200_000, "both", {SK: 1}),
    ],
    "svm": [
        Job("SVM search, 4 C × 4 gamma, 4,000 × 2", "SVC", {}, norway, 4000, 20_000, "fit", {SK: 8},
            {"C": [0.1, 1, 10, 100], "gamma": [1, 3, 10, 30]}),
        Job("One SVM, 20,000 × 2", "SVC", {}, norway, 20_000, 20_000, "fit", {SK: 3, INTELEX: None}),
    ],
    "boosting": [
        Job("Boosting search, 4 max_iter × 3 max_leaf_nodes, 4,000 × 2", BOOSTING, ROUNDS, norway, 4000, 20_000, "fit",
            {SK: 12}, {"max_iter": [25, 50, 100, 200], "max_leaf_nodes": [7, 15, 31]}),
        Job("One boosted model, 200,000 × 2", BOOSTING, ROUNDS, norway, 200_000, 100_000, "fit", BOOSTERS),
        Job("One boosted model, 500,000 × 28", BOOSTING, ROUNDS, data.two_classes, 500_000, 100_000, "fit", BOOSTERS),
    ],
    "network": [
        Job(f"Network search, (64, 64), 3 alpha, 4,000 × 2, {precision}", "MLPClassifier",
            {"hidden_layer_sizes": (64, 64), "random_state": 0, "precision": precision}, norway, 4000, 20_000, "fit",
            {SK: target}, {"alpha": [1e-4, 1e-2, 1.0]})
        for precision, target in (("float64", 2), ("float32", 3))
    ],
    "small": [
        Job(f"{title} fit, 1,000 × 2", name, params, norway, 1000, 1000, "fit", {SK: 1})
        for title, (name, params) in EVERY_MODEL.items()
    ],
}

HUNDRED = {**FULL_FOREST, "n_estimators": 100}
ON_CUPY = {"scikit-learn on CuPy": 2}
GPU_JOBS = {
    "gpu-forest": [
        Job("Forest fit, 1,000,000 × 2, 100 trees", "RandomForestClassifier", HUNDRED, norway, 10**6, 10**5, "fit", {},
            bounds=at_most(seconds=0.25)),
        Job("100 trees of depth 12 predicting 10,000,000 rows", "RandomForestClassifier", {**HUNDRED, "max_depth": 12},
            norway, 10**6, 10**7, "predict", {}, bounds=at_most(seconds=0.05)),
    ],
    "gpu-knn": [
        Job("k-NN, 10,000,000 points and queries × 2", "KNeighborsClassifier", KNN, norway, 10**7, 10**7, "both", {},
            bounds=at_most(seconds=0.15)),
        Job("k-NN, 100,000 points and queries × 128", "KNeighborsClassifier", KNN, partial(data.wide, 128), 10**5,
            10**5, "both", {"torch": 1}),
    ],
    "gpu-contenders": [
        Job("One SVM, 100,000 × 2", "SVC", {}, norway, 10**5, 10**5, "fit", {}),
        Job("One boosted model, 1,000,000 × 28", BOOSTING, ROUNDS, data.two_classes, 10**6, 10**5, "fit",
            {"XGBoost on the GPU": 1}),
    ],
    "gpu-linear": [
        Job(f"{name} fit, {rows:,} × 16", name, {}, partial(czech, extra_features=14), rows, 10**5, "fit", targets)
        for name, rows, targets in (
            ("LogisticRegression", 10**7, ON_CUPY),
            ("GaussianNB", 10**7, ON_CUPY),
            ("LinearDiscriminantAnalysis", 10**7, {}),  # cuSOLVER refuses scikit-learn's SVD of so many rows
            ("LinearDiscriminantAnalysis", 4 * 10**6, ON_CUPY),
        )
    ],
}
# fmt: on
