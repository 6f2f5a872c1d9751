import numpy as np

from gpuclf.backend import move
from gpuclf.ops import classwise, random


def random_bits(xp):
    keys = move(np.array([[0], [1], [2**63 - 1], [random.stream("key")]]), xp)
    return random.bits(keys, xp.arange(300) * 2**31)


def best_classes_with_ties(xp):
    rng = np.random.default_rng(0)
    shapes = [(2, 3, 4, 70), (200, 3, 1), (1, 500)]
    return [classwise.best_class(move(rng.integers(0, 3, shape).astype(float), xp)) for shape in shapes]
