"""A member equals its single fit, and a path equals its refits."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from gpuclf.backend import host, move, override, to_host
from gpuclf.core.batch import Path, Status
from tests.contracts.batches import SETS, batch_scores, build, grid, placed
from tests.contracts.table import CASES, assert_same, batched, classifies, each


def fit_alone(model, batch, data_set, member):
    """The estimator fitted on one member's present rows."""

    def own(array):
        return np.broadcast_to(array, (SETS, batch.n_members, *array.shape[2:]))[data_set, member]

    X, y, weights = batch.X[data_set], own(batch.y), own(batch.row_weights())
    model = clone(model)
    if "random_state" in model.get_params():
        model.set_params(random_state=int(own(batch.seeds)))
    if has_fit_parameter(model, "sample_weight"):
        return model.fit(X[weights > 0], y[weights > 0], sample_weight=weights[weights > 0])
    return model.fit(np.repeat(X, weights.astype(int), axis=0), np.repeat(y, weights.astype(int)))


def check(case, batch, queries, path, xp):
    """Fits the batch on ``xp``, and compares every member and candidate with a fit of its own on the host."""
    fitted = path.fit(placed(batch, xp))
    shape = (SETS, batch.n_members, path.length)
    assert_array_equal(to_host(fitted.status), np.full(shape, Status.OK), strict=True)
    scores = fitted.scores(move(queries, xp))
    assert scores.shape == (*shape, batch.n_classes, queries.shape[2])
    index = np.broadcast_to(path.index, (SETS, path.length))
    predictions = to_host(fitted.to_labels(scores) if classifies(case) else scores[..., 0, :])
    if classifies(case):
        assert_array_equal(to_host(fitted.labels(move(queries, xp))), predictions)
    probabilities = to_host(fitted.to_proba(scores)) if hasattr(case.make(), "predict_proba") else None
    close = {"rtol": case.tolerance, "atol": case.tolerance}
    for data_set, member, candidate in np.ndindex(shape):
        model = path.models[index[data_set, candidate]]
        alone = fit_alone(model, batch, data_set, member)
        rows = queries[data_set, member % queries.shape[1]]
        where = f"data set {data_set}, member {member}, {model}"
        if probabilities is not None:
            expected = np.zeros((batch.n_classes, len(rows)))
            expected[alone.classes_] = alone.predict_proba(rows).T
            assert_allclose(probabilities[data_set, member, candidate], expected, **close, err_msg=where)
        assert_allclose(predictions[data_set, member, candidate], alone.predict(rows), **close, err_msg=where)


@each(CASES, batched)
def test_a_member_equals_its_single_fit(case, xp):
    batch, queries, _ = build(case)
    check(case, batch, queries, Path.over([case.make()]), xp)


@each(CASES, batched)
def test_members_may_have_their_own_targets_and_queries(case, xp):
    batch, queries, _ = build(case, members=2)
    rng = np.random.default_rng(6)
    y = np.concatenate([batch.y, np.where(rng.random(batch.y.shape) < 0.2, batch.y[..., ::-1], batch.y)], axis=1)
    batch = replace(batch, y=y, weights=None, seeds=batch.seeds[:1, :1])
    check(case, batch, np.concatenate([queries, queries[:, :, ::-1]], axis=1), Path.over([case.make()]), xp)


@each(CASES, batched)
def test_data_sets_may_share_their_members(case, xp):
    batch, queries, _ = build(case, members=2)
    batch = replace(batch, weights=batch.weights[:1], seeds=batch.seeds[:1])
    check(case, batch, queries, Path.over([case.make()]), xp)


def has_three_classes_and_no_table_over_them(case):
    return batched(case) and classifies(case) and case.classes == 3 and case.name != "MinimumCostClassifier"


@each(CASES, has_three_classes_and_no_table_over_them)
def test_a_member_that_lacks_a_class_equals_its_single_fit(case, xp):
    batch, queries, _ = build(case, members=3)
    batch = replace(batch, weights=batch.weights * (batch.y != np.array([[0], [1], [3]])))
    check(case, batch, queries, Path.over([case.make()]), xp)


@each(CASES, lambda case: batched(case) and classifies(case))
def test_a_member_with_one_class_or_no_rows_spoils_no_other(case, xp):
    batch, queries, _ = build(case, members=3)
    weights = batch.weights.copy()
    weights[0, 1] *= batch.y[0, 0] == 1
    weights[0, 2] = 0
    path, queries = Path.over([case.make()]), move(queries, xp)
    sound, odd = path.fit(placed(batch, xp)), path.fit(placed(replace(batch, weights=weights), xp))
    expected, labels = (to_host(fitted.to_labels(fitted.scores(queries))) for fitted in (sound, odd))
    assert_array_equal(labels[1], expected[1])
    assert_array_equal(labels[0, 0], expected[0, 0])
    assert (labels[0, 1] == 1).all()
    assert not np.isnan(to_host(odd.scores(queries))).any()


@each(CASES, lambda case: case.path)
def test_a_path_equals_its_refits(case, xp):
    assert set(case.path) <= case.make()._path_params()
    batch, queries, _ = build(case, members=2)
    check(case, batch, queries, Path.over(grid(case)), xp)


@each(CASES, lambda case: case.path)
def test_each_data_set_may_be_refitted_with_its_own_winner(case, xp):
    batch, queries, _ = build(case, members=1)
    models = grid(case)
    for winners in ([[len(models) - 1], [0]], [[1], [len(models) - 2]]):
        check(case, replace(batch, weights=None), queries, Path(tuple(models), np.array(winners)), xp)


@each(CASES, batched)
def test_a_fit_picked_from_a_batch_is_the_single_fit(case, xp):
    batch, queries, schema = build(case, members=2)
    models = grid(case)
    fitted = Path.over(models).fit(placed(batch, xp))
    for data_set, member, candidate in [(1, 1, 0), (0, 1, len(models) - 1), (1, 0, len(models) // 2)]:
        picked = models[candidate]._holding(fitted.pick(data_set, member, candidate), schema, batch.classes)
        alone = fit_alone(models[candidate], batch, data_set, member)
        method = "predict_proba" if hasattr(alone, "predict_proba") else "predict"
        rows = queries[data_set, 0]
        assert_same(getattr(picked, method)(move(rows, xp)), getattr(alone, method)(rows), case.tolerance)


@each(CASES, batched)
def test_a_batch_does_not_depend_on_threads_or_the_budget(case, xp):
    with override(threads=1, budget=1 << 32):
        expected = batch_scores(case, host)
    with override(budget=30_000):
        assert_same(batch_scores(case, xp), expected, case.tolerance)


@each(CASES, batched)
def test_a_batch_runs_on_any_array_api_device(case, strict):
    assert_same(batch_scores(case, strict), batch_scores(case, host), case.tolerance)
