import tracemalloc

import numpy as np
import pytest

import gpuclf
from gpuclf.backend import host, override
from gpuclf.core.batch import Batch, Path
from gpuclf.models.svm.solver.budget import GroupBudget


@pytest.mark.parametrize(
    ("megabytes", "ends"), [(40, [12]), (35, [4, 12]), (22, [4, 8, 12]), (18, [2, 4, 6, 8, 10, 12])]
)
def test_a_pass_takes_whole_matrices_if_they_fit(megabytes, ends):
    """The measures take 8 MB, a matrix 4 MB and a problem 2.3 MB."""
    with override(budget=megabytes * 10**6):
        budget = GroupBudget(host, 1000, features=2, data_set_rows=1000, problems=12, matrices=3, all_rounded=True)
        passes = budget.passes(np.repeat(np.arange(3), 4))
    assert [(some.start, some.stop) for some in passes] == list(zip([0, *ends], ends, strict=False))


@pytest.mark.parametrize("C", [1.0, 1000.0], ids=["float32", "float64"])
def test_a_gpus_fuller_parts_stay_within_the_budget(C):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, 700, 2))
    batch = Batch(X, rng.integers(0, 2, (1, 1, 700)), None, np.zeros((1, 1), dtype=np.int64), np.arange(2))
    path = Path.over([gpuclf.SVC(C=C * share, gamma=gamma, max_iter=5) for share in (1, 2) for gamma in (1, 2)])
    budget = 20_000_000
    with override(budget=budget, gpu_shapes=True, threads=1):
        path.fit(batch)  # which compiles
        tracemalloc.start()
        path.fit(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert budget / 2 < peak <= budget
