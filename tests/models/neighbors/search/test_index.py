import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpuclf.backend import move, namespace, override, to_host
from gpuclf.models.neighbors.search import Metric, Space, build_index, kdsearch, map_neighbors, screens
from gpuclf.ops.sparse import SparseRows

SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lattice": lambda rng, shape: rng.integers(0, 3, shape) * 1.0,
    # Sums of these squares often differ in the last bit and yet have the same root.
    "decimals": lambda rng, shape: rng.integers(0, 12, shape) * 0.1,
    "one point": lambda rng, shape: np.ones(shape),
    "clusters": lambda rng, shape: rng.integers(0, 3, (*shape[:-1], 1)) * 1e6 + rng.normal(size=shape) * 1e-3,
    "outliers": lambda rng, shape: rng.normal(size=shape) * np.where(rng.random((*shape[:-1], 1)) < 0.05, 1e90, 1),
    "every scale": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-170, 90, (*shape[:-1], 1)),
    "squares near zero": lambda rng, shape: rng.normal(size=shape) * 1e-161,
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=-2),
}
WAYS = {
    "tree": ("tree", {}),
    "tiles": ("tiles", {}),
    "tree, GPU shapes": ("tree", {"gpu_shapes": True}),
    "tiles, GPU shapes": ("tiles", {"gpu_shapes": True}),
    "tree, small blocks": ("tree", {"budget": 20_000}),
    "tiles, small blocks": ("tiles", {"budget": 20_000}),
    "portable": ("auto", {"kernels": False}),
}


def space_of(points, present, metric=Metric.EUCLIDEAN):
    return Space(points, present, metric)


def search(space, queries, k, method, leaf_size=30):
    """Distances and rows as ``[D, M, q, k]`` on the host."""
    xp = namespace(queries)
    lead = (queries.shape[0], max(queries.shape[1], space.present.shape[1]), 2 * k)

    def both(found, _):
        return xp.concat([found.distances, xp.astype(found.rows, xp.float64)], axis=2)

    table = to_host(map_neighbors(build_index(space, method, leaf_size), queries, np.full(lead[0], k), both, lead)).mT
    return table[..., :k], table[..., k:]


def check(space, queries, k, found):
    """Against a stable sort of all distances, to the last bit."""
    gaps = queries[:, :, :, None, :] - space.points[:, None, None, :, :]
    squared = space.metric is Metric.EUCLIDEAN
    totals = np.cumsum(gaps * gaps if squared else np.abs(gaps), axis=-1)[..., -1]
    distances = np.where(space.present[:, :, None, :], np.sqrt(totals) if squared else totals, np.inf)
    rows = np.argsort(distances, axis=-1, kind="stable")[..., :k]
    nearest = np.take_along_axis(distances, rows, axis=-1)
    assert_array_equal(found[1], np.where(np.isinf(nearest), space.points.shape[1], rows))
    assert_array_equal(np.where(np.isinf(nearest), np.inf, found[0]), nearest)
    assert np.isfinite(found[0]).all()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_search_gives_the_nearest_rows_with_ties_by_row(xp, shape, way):
    rng = np.random.default_rng(0)
    method, settings = WAYS[way]
    for features, k, metric in ((2, 15, Metric.EUCLIDEAN), (5, 40, Metric.EUCLIDEAN), (3, 1, Metric.MANHATTAN)):
        present = rng.random((2, 3, 400)) < np.array([1, 0.7, 0.05])[:, None]
        space = space_of(SHAPES[shape](rng, (2, 400, features)), present, metric)
        queries = SHAPES[shape](rng, (2, 1, 40, features))
        with override(**settings):
            check(space, queries, k, search(move(space, xp), move(queries, xp), k, method))


@pytest.mark.parametrize("way", WAYS)
@given(seed=st.integers(0, 2**32))
def test_any_sizes_give_the_nearest_rows(xp, way, seed):
    rng = np.random.default_rng(seed)
    sets, members, n, q, features, leaf_size = (int(size) for size in rng.integers(1, [3, 4, 130, 50, 5, 40]))
    draw, k = SHAPES[rng.choice(list(SHAPES))], int(rng.integers(1, n + 1))
    present = rng.random((sets, rng.choice([1, members]), n)) < rng.choice([0, 0.3, 1])
    space = space_of(draw(rng, (sets, n, features)), present, Metric(rng.integers(2)))
    queries = draw(rng, (sets, rng.choice([1, members]), q, features))
    method, settings = WAYS[way]
    with override(**settings):
        check(space, queries, k, search(move(space, xp), move(queries, xp), k, method, leaf_size))


@pytest.mark.parametrize("settings", [{}, {"gpu_shapes": True, "budget": 20_000}], ids=str)
@pytest.mark.parametrize("metric", [Metric.EUCLIDEAN, Metric.MANHATTAN])
@pytest.mark.parametrize("shape", SHAPES)
def test_sparse_rows_give_the_nearest_rows_with_ties_by_row(xp, shape, metric, settings):
    rng = np.random.default_rng(0)
    rows = SHAPES[shape](rng, (180, 90)) * (rng.random((180, 90)) < 0.4 / np.arange(1, 91) ** 0.6)
    rows[150:160] = rows[:10] * (1 + 1e-15)  # whose bounds cancel
    space = space_of(rows[None, :150], rng.random((1, 2, 150)) < [[1], [0.05]], metric)
    queries = rows[150:].reshape(1, 2, 15, 90)
    sparse = move(space._replace(points=SparseRows.of(rows[:150])), xp)
    with override(**settings):
        assert isinstance(build_index(sparse, "auto", 30).space.points, SparseRows) or not xp.compiled
        check(space, queries, 12, search(sparse, move(queries, xp), 12, "auto"))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("shape", ["normal", "decimals", "clusters"])
def test_long_runs_of_guessed_radii_stay_exact(xp, shape, threads):
    rng = np.random.default_rng(1)
    space = space_of(SHAPES[shape](rng, (1, 600, 2)), np.ones((1, 1, 600), bool))
    queries = SHAPES[shape](rng, (1, 1, 1200, 2))
    with override(threads=threads):
        check(space, queries, 7, search(move(space, xp), move(queries, xp), 7, "tree"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("features", [1, 9, 300])
def test_the_matrix_product_never_overstates_a_total(shape, features):
    rng = np.random.default_rng(2)
    points = SHAPES[shape](rng, (1, 100, features))
    queries = np.concatenate([points[:, :20] * (1 + 1e-9), SHAPES[shape](rng, (1, 20, features))], axis=1)
    screen = screens.ProductScreen.of(points, np.arange(100))
    ((products, offsets, scale, _),) = screen.bounds(queries[:, None], [slice(0, 100)])
    bounds = (products + offsets[:, None]) / scale**2
    totals = ((queries[0, :, None] - points[0]) ** 2).sum(axis=-1)
    assert (bounds <= totals).all()
    if shape == "normal":
        assert np.median(bounds / totals) > 0.999


def leaves_listed(monkeypatch, points, present, queries):
    """Leaves read per query, counted by running the kernel as plain Python."""
    counted = []
    pair_total = kdsearch.pair_total
    monkeypatch.setattr(kdsearch, "pair_total", lambda *args: counted.append(1) or pair_total(*args))
    body = kdsearch._search_spans.function
    every_query = range(len(queries))
    monkeypatch.setattr(kdsearch._search_spans, "launch", lambda grid, *args, **_: body(0, 0, every_query, *args))
    search(space_of(points[None], present[None, None]), queries[None, None], 5, "tree", leaf_size=16)
    return len(counted) / 16 / len(queries)


@pytest.mark.parametrize("shape", ["normal", "lattice", "one point", "clusters", "outliers", "mostly zero"])
def test_the_tree_reads_few_of_its_2048_leaves(monkeypatch, shape):
    rng = np.random.default_rng(3)
    size = (2**15, 2)
    points = rng.random(size) * (rng.random(size) < 0.02) if shape == "mostly zero" else SHAPES[shape](rng, size)
    queries = np.concatenate([points[:20], rng.normal(size=(20, 2)) * 3])
    assert leaves_listed(monkeypatch, points, np.ones(2**15, bool), queries) < 25


@pytest.mark.parametrize("constant", [0, 1e30])
def test_a_flag_beside_a_continuous_feature_costs_no_more_leaves(monkeypatch, constant):
    rng = np.random.default_rng(6)
    points = np.c_[rng.integers(0, 2, 2**15), rng.random(2**15), np.full(2**15, constant)]
    assert leaves_listed(monkeypatch, points, np.ones(2**15, bool), points[:40]) < 5


@pytest.mark.parametrize("outlier", [-1e30, 1e30])
def test_one_far_outlier_costs_no_more_leaves(monkeypatch, outlier):
    points = np.random.default_rng(8).random((2**15, 2))
    points[100] = outlier
    assert leaves_listed(monkeypatch, points, np.ones(2**15, bool), points[:40]) < 5


@pytest.mark.parametrize("gpu_shapes", [False, True])
@pytest.mark.parametrize("n", [1, 17, 1000])
def test_a_query_beside_a_point_starts_in_its_leaf(xp, n, gpu_shapes):
    points = np.random.default_rng(9).normal(size=(2, n, 3))
    with override(gpu_shapes=gpu_shapes):
        tree = build_index(move(space_of(points, np.ones((2, 1, n), bool)), xp), "tree", 16).tree
        places, leaves = map(to_host, kdsearch.locate(tree, move(np.stack([points + 1e-9] * 2, axis=1), xp)))
    by_leaf = to_host(tree.rows).reshape(2, tree.leaves, -1)
    home_rows = by_leaf[np.arange(2)[:, None, None], leaves]
    assert (home_rows == places[..., None] % n).any(axis=-1).all()
    assert (np.diff(leaves) >= 0).all()


def test_a_repeated_query_is_searched_once(monkeypatch):
    points = np.random.default_rng(7).random((1000, 2))
    assert leaves_listed(monkeypatch, points, np.ones(1000, bool), points[[0] * 100]) < 0.5


def test_the_tree_skips_regions_where_a_member_has_no_rows(monkeypatch):
    points = np.random.default_rng(4).random((2**15, 2))
    assert leaves_listed(monkeypatch, points, points[:, 0] > 0.9, points[:40]) < 25


@pytest.mark.parametrize("method", ["tree", "tiles"])
def test_memory_stays_far_below_a_distance_matrix(method):
    points = np.random.default_rng(5).normal(size=(1, 8000, 3))
    space = space_of(points, np.ones((1, 1, 8000), bool))
    search(space, points[:, None, :9].copy(), 5, method)  # compile outside the trace
    tracemalloc.start()
    with override(threads=1):
        search(space, points[:, None], 5, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 8000 * 8 / 40
