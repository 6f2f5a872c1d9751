import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from gpuclf.backend import host, move, override
from gpuclf.metrics.totals import Truth, class_totals


@pytest.mark.parametrize("gpu_shapes", [False, True])
def test_totals_add_up_to_scikit_learns_scores_and_to_the_posteriors(either, gpu_shapes):
    rng, rows = np.random.default_rng(0), 75
    y, (proba, posterior) = rng.integers(3, size=rows), rng.dirichlet(np.ones(3), (2, rows))
    proba[:4] = np.eye(3)[(y[:4] + 1) % 3]
    labels, regret = proba.argmax(axis=1), rng.random((rows, 3))
    given = (Truth(y[None], posterior.T[None], regret.T[None]), labels[None, None], proba.T[None, None])
    with override(gpu_shapes=gpu_shapes):
        sums = move(class_totals(*move(given, either), 3), host)
    table = metrics.confusion_matrix(y, labels)
    assert_allclose(np.squeeze(sums[:3]), [table.diagonal(), table.sum(axis=0), table.sum(axis=1)])
    expected = [
        regret[np.arange(rows), labels].sum(),
        metrics.log_loss(y, proba, normalize=False),
        4,
        ((proba - np.eye(3)[y]) ** 2).sum(),
        -(posterior * np.log(proba.clip(np.finfo(float).eps))).sum(),
        ((proba - posterior) ** 2).sum(),
    ]
    assert_allclose(np.sum(sums[3:], axis=(1, 2, 3)), expected)
