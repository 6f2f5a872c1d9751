import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclf import KNeighborsClassifier
from gpuclf.backend import override
from gpuclf.core.batch import Batch, Path
from gpuclf.models.neighbors.search import Metric, build_index, kdsearch, tallies
from tests.models.neighbors.search.test_index import SHAPES, space_of


def tallied(space, labels, queries, k):
    """Shares ``[q, K]`` and whether each query is settled, for one member and in the queries' own order."""
    tree = build_index(space, "tree", 10).tree
    places, leaves = kdsearch.locate(tree, queries[None, None])
    ballots = tallies.Ballots(labels[None, None] * 1.0, 4, k)
    shares, settled = tallies.tally_votes(tree, queries[places], leaves, ballots, 1, space.metric is Metric.EUCLIDEAN)
    back = np.argsort(places[0, 0])
    return shares[0, 0].T[back], settled[0, 0, back]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("features", "metric"), [(2, Metric.EUCLIDEAN), (1, Metric.EUCLIDEAN), (2, Metric.MANHATTAN)])
def test_a_settled_query_has_the_votes_of_its_nearest_rows(shape, features, metric):
    rng = np.random.default_rng(0)
    points, queries = SHAPES[shape](rng, (250, features)), SHAPES[shape](rng, (300, features))
    labels, present = rng.integers(0, 4, 250), rng.random(250) < 0.8
    gaps = np.abs(queries[:, None] - points)
    distances = np.sqrt((gaps * gaps).sum(axis=2)) if metric is Metric.EUCLIDEAN else gaps.sum(axis=2)
    ranked = labels[np.argsort(np.where(present, distances, np.inf), axis=1, kind="stable")]
    for k in (1, 6, 45):
        shares, settled = tallied(space_of(points[None], present[None, None], metric), labels, queries, k)
        assert_array_equal(shares[settled], np.eye(4)[ranked[settled, :k]].sum(axis=1) / k)
        assert shape != "normal" or settled.mean() > 0.9


def test_a_row_whose_distance_rounds_to_the_last_one_s_leaves_the_query_unsettled():
    points = np.array([[1.0, 2.0**-26], [1.0, 0.0], [9.0, 9.0]])  # unequal totals with one root, so row 0 is nearest
    space = space_of(points[None], np.ones((1, 1, 3), bool))
    assert not tallied(space, np.arange(3), np.zeros((1, 2)), 1)[1].any()


def test_members_and_winners_get_the_votes_of_the_portable_search(monkeypatch):
    rng = np.random.default_rng(1)
    X, queries = (rng.integers(0, 300, shape) * 0.1 for shape in [(3, 90, 2), (3, 1, 600, 2)])  # with some ties
    copies = (rng.random((3, 3, 90)) < [[1], [0.6], [0.03]]) * 1.0
    batch = Batch(X, rng.integers(0, 3, (3, 3, 90)), copies, np.zeros((1, 1), int), np.arange(3))
    models = (KNeighborsClassifier(2), KNeighborsClassifier(9, weights="distance"), KNeighborsClassifier(9))
    path = Path(models, np.array([[2], [1], [0]]))
    with override(kernels=False):
        expected = path.fit(batch).scores(queries)
    launch, counts = tallies._tally_spans.launch, []
    monkeypatch.setattr(
        tallies._tally_spans, "launch", lambda *args, **how: counts.append(args[1].ballots.k) or launch(*args, **how)
    )
    with override(budget=50_000):
        assert_array_equal(path.fit(batch).scores(queries), expected)
        assert_array_equal(path.fit(batch).labels(queries), expected.argmax(axis=3))
    assert set(counts) == {2, 9}
