"""The choice of working sets, against its description in plain Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclf.backend import host, move, override
from gpuclf.models.svm.solver import working_sets
from gpuclf.models.svm.solver.loop import starting_duals
from gpuclf.models.svm.solver.working_sets import MOST_KEPT, SHARDS, Shortlists, choose_sets, empty_sets

TOL = 1e-3


def duals_on_their_way(rows, share_free):
    """Three problems, of which the last has stopped. Some rows are absent, and many residuals are equal."""
    rng = np.random.default_rng(rows)
    limit = rng.choice([-2.0, -1.0, 0.0, 1.0, 2.0], (3, rows))
    used = np.where(rng.random(limit.shape) < share_free, 0.5, rng.integers(0, 2, limit.shape))
    residual = rng.integers(-40, 40, limit.shape) / 32
    return starting_duals(limit, None)._replace(coef=limit * used, residual=residual, running=np.arange(3) < 2)


def described_set(duals, problem, last_set):
    coef, residual, limit = (table[problem] for table in (duals.coef, duals.residual, duals.limit))
    rises = coef < np.maximum(limit, 0)
    falls = coef > np.minimum(limit, 0)
    kept = [row for row in last_set if rises[row] and falls[row]][:MOST_KEPT]
    nominees = []
    for shard in range(SHARDS):
        rows = [row for row in np.flatnonzero(limit)[shard::SHARDS] if row not in kept]
        nominees += sorted((row for row in rows if rises[row]), key=lambda row: -residual[row])[:1]
        nominees += sorted((row for row in rows if falls[row]), key=lambda row: residual[row])[:1]
    highest = residual[rises].max()
    lowest = residual[falls].min()
    margin = 0.1 * (highest - lowest)
    violates = (rises & (residual > lowest + margin)) | (falls & (residual < highest - margin))
    return [row for row in dict.fromkeys(nominees + kept) if violates[row]], highest, lowest


@pytest.mark.parametrize(("rows", "share_free", "depth"), [(30, 0.3, 1), (900, 0.3, 24), (900, 0.3, 2), (900, 0.98, 1)])
def test_sets_have_each_shards_extremes_and_the_free_rows(rows, share_free, depth, either, monkeypatch):
    monkeypatch.setattr(working_sets, "_GPU_STRETCH", depth * SHARDS)
    duals = duals_on_their_way(rows, share_free)
    on_device = move(duals, either)
    sets = empty_sets(on_device)
    with override(gpu_shapes=True):
        shortlists = Shortlists.like(on_device)
    last_sets = [[], []]
    for _ in range(4):
        choose_sets(on_device, sets, TOL, shortlists)
        found = move(sets, host)
        for problem in range(2):
            last_sets[problem], highest, lowest = described_set(duals, problem, last_sets[problem])
            assert_array_equal(found.rows[problem, : found.size[problem]], last_sets[problem])
            assert (found.highest[problem], found.lowest[problem]) == (highest, lowest)
        assert found.size[2] == 0


def test_rounding_errors_do_not_change_the_choice(either):
    duals = duals_on_their_way(900, 0.3)
    noise = 1e-12 * np.random.default_rng(0).normal(size=duals.residual.shape)
    found = []
    for residual in (duals.residual, duals.residual + noise):
        on_device = move(duals._replace(residual=residual), either)
        sets = empty_sets(on_device)
        choose_sets(on_device, sets, TOL, Shortlists.like(on_device))
        found.append(move(sets, host))
    assert_array_equal(found[0].rows, found[1].rows)
    assert_allclose(found[0].highest, found[1].highest, atol=1e-11)
