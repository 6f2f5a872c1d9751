import numpy as np

from gpuclf.backend import move, override
from gpuclf.core.batch import Batch, Path
from gpuclf.models.neighbors import KNeighborsClassifier
from gpuclf.models.neighbors.directions import directions
from gpuclf.models.neighbors.geometry import Geometry
from gpuclf.models.neighbors.search import map_neighbors
from gpuclf.ops.sparse import SparseRows


def _bags_with_tied_distances(xp, **params):
    rng = np.random.default_rng(0)
    X, queries = rng.integers(0, 9, (2, 300, 3)) * 0.1, rng.integers(0, 9, (2, 1, 70, 3)) * 0.1
    copies = rng.poisson([[1.0], [0.02], [0.0]], (2, 3, 300)).astype(float)
    batch = Batch(*move((X, rng.integers(0, 3, (2, 3, 300)), copies, np.zeros((1, 1), int)), xp), np.arange(3))
    models = [KNeighborsClassifier(k, weights=weights, **params) for k in (2, 20) for weights in (None, "distance")]
    with override(budget=1 << 20):
        fitted = Path.over(models).fit(batch)
        return fitted.scores(move(queries, xp)), fitted.neighbors(move(queries, xp), 20)


def bags_in_a_tree(xp):
    return _bags_with_tied_distances(xp, algorithm="kd_tree")


def bags_in_tiles(xp):
    return _bags_with_tied_distances(xp, algorithm="brute")


def bags_in_manhattan_tiles(xp):
    return _bags_with_tied_distances(xp, algorithm="brute", metric="manhattan")


def sparse_rows_under_each_metric(xp):
    rng = np.random.default_rng(3)
    X = rng.integers(-2, 3, (120, 201)) * 0.1 * (rng.random((120, 201)) < 2 / np.arange(4, 205))
    rows, queries = (move(SparseRows.of(part), xp) for part in (X[:100], X[100:]))
    found = []
    for metric in ("euclidean", "manhattan", "cosine"):
        index = Geometry(metric, (), "auto", 30).index(rows, xp.ones((1, 1, 100), dtype=xp.bool))
        asked = directions(queries, spare=1) if metric == "cosine" else queries
        found.append(map_neighbors(index, asked, np.array([7]), lambda near, _: near.distances, (1, 1, 7)))
    return found


def gower_with_gaps_and_categories(xp):
    rng = np.random.default_rng(1)
    X = np.where(rng.random((300, 3)) < 0.3, np.nan, rng.integers(0, 5, (300, 3)))
    model = KNeighborsClassifier(metric="gower", metric_params={"categorical_features": [1]})
    return model.fit(move(X[:250], xp), move(np.arange(250) % 2, xp)).kneighbors(move(X[250:], xp))


def majorities_among_many_queries(xp):
    rng = np.random.default_rng(4)
    X = np.concatenate([rng.normal(size=(700, 2)), rng.integers(0, 3, (100, 2)), rng.normal(9, 1e-3, (100, 2))])
    X = move(rng.permutation(X), xp)
    models = [KNeighborsClassifier(7, p=p).fit(X[:300], xp.arange(300) % 3) for p in (1, 2)]
    return [model.predict_proba(X[300:]) for model in models]


def clusters_and_duplicates(xp):
    rng = np.random.default_rng(2)
    X = np.concatenate([rng.normal(size=(900, 2)), rng.normal(50, 0.01, (300, 2)), np.ones((300, 2))])
    X = move(rng.permutation(X).astype(np.float32), xp)
    model = KNeighborsClassifier().fit(X, xp.arange(1500) % 3)
    return [model.kneighbors(xp.concat([X[:150], X[:50] * 3]), k) for k in (1, 15, 100)]
