import numpy as np
from numpy.testing import assert_array_equal

from gpuclf.backend import move, to_host
from gpuclf.models.tree.weights import as_integers


def test_fractions_are_scaled_by_exactly_a_power_of_two_on_any_device(xp):
    """Equal weights on 2ᵏ rows have a sum on the very border between two scales."""
    population = 2 ** np.arange(11)
    present = np.arange(1024) < population[:, None]
    weights = as_integers(*move((0.3 * present, population), xp))
    assert_array_equal(to_host(weights.counts), present * (2**60 // population)[:, None])
    assert_array_equal(to_host(weights.unit), 0.3 * population / 2.0**60)
