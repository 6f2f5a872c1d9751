import numpy as np

from gpuclf.backend import move
from gpuclf.metrics import totals, wins
from gpuclf.ops import classwise, random
from gpuclf.ops.sparse import SparseRows, sparse_products


def random_bits(xp):
    keys = move(np.array([[0], [1], [2**63 - 1], [random.stream("key")]]), xp)
    return random.bits(keys, xp.arange(300) * 2**31)


def best_classes_with_ties(xp):
    rng = np.random.default_rng(0)
    shapes = [(2, 3, 4, 70), (200, 3, 1), (1, 500)]
    return [classwise.best_class(move(rng.integers(0, 3, shape).astype(float), xp)) for shape in shapes]


def quotients_with_zeros(xp):
    rng = np.random.default_rng(0)
    shapes = [((3, 1, 50), (4, 1)), ((), (7,)), ((5,), (5,)), ((), ())]
    pairs = [move(tuple(np.asarray(rng.integers(-1, 2, shape), float) for shape in pair), xp) for pair in shapes]
    return [xp.reshape(classwise.safe_divide(*pair), (-1,)) for pair in pairs]


def wins_with_ties(xp):
    rng = np.random.default_rng(0)
    positive = rng.random((3, 1, 200)) < np.array([0, 0.4, 1])[:, None, None]
    return wins.count_wins(*move((positive, rng.normal(size=(3, 2, 200)).round(1)), xp))


def totals_with_and_without_probabilities(xp):
    rng = np.random.default_rng(0)
    y, labels, table = rng.integers(3, size=(2, 70)), rng.integers(3, size=(2, 2, 70)), rng.random((2, 3, 70))
    proba = move(rng.random((2, 2, 3, 70)).round(1), xp)
    truths = move([totals.Truth(y, table, 1 - table), totals.Truth(y, None, None)], xp)
    return [totals.class_totals(truth, move(labels, xp), given, 3) for truth in truths for given in (proba, None)]


def products_of_sparse_rows(xp):
    random = np.random.default_rng(0)
    rows = SparseRows.of(move(random.normal(size=(150, 40)) * (random.random((150, 40)) < 0.4), xp))
    return rows.squared_lengths(), sparse_products(rows.take(xp.arange(7)), rows.transposed())
