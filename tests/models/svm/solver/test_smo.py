"""One round of SMO, against the textbook's steps on a dense Gram matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclf.backend import host, move
from gpuclf.models.svm.solver import teamwork
from gpuclf.models.svm.solver.gram import Gram, Matrices
from gpuclf.models.svm.solver.loop import starting_duals
from gpuclf.models.svm.solver.records import WorkingSets
from gpuclf.models.svm.solver.similarity import Similarity
from gpuclf.models.svm.solver.smo import optimise_sets
from gpuclf.models.svm.solver.workspace import Workspace

GAMMA = 0.2
TOL = 1e-3


class Round:
    """Two problems on the same points. Each has a working set of most of the rows, in any order."""

    def __init__(self, rows, features, max_steps=None):
        rng = np.random.default_rng(0)
        self.points = rng.normal(size=(rows, features))
        self.K = np.exp(-GAMMA * cdist(self.points, self.points, "sqeuclidean"))
        limit = rng.choice([-1, 1], (2, rows)) * rng.uniform(0.2, 4, (2, rows))
        self.duals = starting_duals(limit, max_steps)
        self.duals.residual[...] += 0.1 * rng.normal(size=limit.shape)  # so that no two tie
        self.slots = np.stack([rng.permutation(rows), rng.permutation(rows)])
        self.size = np.array([rows - 3, rows - 8])

    def rows_of(self, problem):
        return self.slots[problem, : self.size[problem]]

    def extremes(self, problem, coef, residual):
        rows = self.rows_of(problem)
        limit = self.duals.limit[problem, rows]
        rises = coef[rows] < np.maximum(limit, 0)
        falls = coef[rows] > np.minimum(limit, 0)
        return residual[rows[rises]].max(), residual[rows[falls]].min()

    def take(self, xp):
        """The duals after the round, and its terms as a table ``[T, r]``."""
        extremes = [
            self.extremes(problem, self.duals.coef[problem], self.duals.residual[problem]) for problem in (0, 1)
        ]
        sets = move(WorkingSets(self.slots, self.size, *np.array(extremes).T.copy()), xp)
        duals = move(self.duals._make(field.copy() for field in self.duals), xp)
        matrices = Matrices(np.array([0]), np.array([GAMMA]), np.array([False]), np.array([0, 0]))
        gram = Gram(Similarity.named("rbf", 0, 0), *move((self.points[None], matrices), xp))
        workspace = Workspace.like(sets, gram.computed_features, xp.float64)
        workspace.changes.count[...] = 20  # as an earlier round might leave them
        xp.reshape(workspace.changes.weights, (2, -1))[:, :20] = 1.0
        terms = optimise_sets(
            duals, sets, gram.submatrices(sets, duals.running), TOL, workspace, teamwork.Queue(xp.asarray([1, 0]), 2)
        )
        terms = move(terms.without_gaps(), host)
        table = np.zeros(self.slots.shape)
        table[terms.owners(), terms.rows] = terms.weights
        assert_array_equal(terms.count, np.count_nonzero(table, axis=1))
        return move(duals, host), table


def assert_is_a_textbook_step(K, gradient, limit, before, after):
    """Fan, Chen and Lin's second-order choice, where gains within a thousandth of each other may tie."""
    low = np.minimum(limit, 0)
    high = np.maximum(limit, 0)
    (i,) = np.flatnonzero(after > before)
    (j,) = np.flatnonzero(after < before)
    assert gradient[i] == gradient[before < high].max()
    difference = np.maximum(gradient[i] - gradient, 0)
    curvature = np.maximum(K[i, i] + np.diag(K) - 2 * K[i], 1e-12)
    gain = difference**2 / curvature
    assert gain[j] >= 0.999 * gain[before > low].max()
    amount = min(difference[j] / curvature[j], high[i] - before[i], before[j] - low[j])
    assert_allclose([after[i] - before[i], before[j] - after[j]], amount, rtol=1e-9)


@pytest.mark.parametrize("features", [2, 12])
@pytest.mark.parametrize(("rows", "gpu_problems"), [(40, 0), (300, 0), (300, 100)])
def test_the_steps_are_the_textbooks(rows, gpu_problems, features, either, monkeypatch):
    monkeypatch.setattr(teamwork, "_GPU_PROBLEMS", gpu_problems)  # so that a GPU takes each size of team
    before = np.zeros((2, rows))
    for steps in range(1, 7):
        one = Round(rows, features, max_steps=steps)
        duals, _ = one.take(either)
        assert duals.steps.tolist() == [steps, steps]
        assert np.count_nonzero(duals.coef != before) == 4
        gradient = duals.residual - before @ one.K
        for problem in (0, 1):
            own = one.rows_of(problem)
            in_set = (table[problem, own] for table in (gradient, duals.limit, before, duals.coef))
            assert_is_a_textbook_step(one.K[np.ix_(own, own)], *in_set)
        before = duals.coef


@pytest.mark.parametrize("features", [2, 12])
def test_a_round_leaves_a_tenth_of_its_gap_and_lists_its_changes(features, either):
    one = Round(40, features)
    duals, terms = one.take(either)
    assert_array_equal(terms, -duals.coef)
    assert_array_equal(duals.residual, one.duals.residual)
    assert_allclose(duals.coef.sum(axis=1), 0, atol=1e-10)
    assert np.all((duals.coef / duals.limit >= 0) & (duals.coef / duals.limit <= 1))
    for problem, residual in enumerate(duals.residual):
        before = np.subtract(*one.extremes(problem, one.duals.coef[problem], residual))
        after = np.subtract(*one.extremes(problem, duals.coef[problem], residual + one.K @ terms[problem]))
        assert 0 < after <= 0.1 * before


def test_a_problem_that_has_stopped_is_left_alone(either):
    one = Round(40, 2)
    one.duals.running[0] = False
    duals, terms = one.take(either)
    assert duals.running.tolist() == (duals.steps > 0).tolist() == [False, True]
    assert duals.coef.any(axis=1).tolist() == terms.any(axis=1).tolist() == [False, True]


def test_a_problem_stops_if_its_steps_are_lost_in_rounding(either):
    one = Round(40, 12, max_steps=3)
    one.duals.limit[0] *= 1e30
    one.duals.coef[0] = one.duals.limit[0] / 2
    duals, terms = one.take(either)
    assert duals.steps.tolist() == [3, 3]
    assert duals.running.tolist() == terms.any(axis=1).tolist() == [False, True]
