import itertools

import numpy as np
import pytest

from gpuclf.backend import to_host
from gpuclf.backend.products import Products

BOTH = (False, True)


def with_gaps(xp, stack):
    """The stack's matrices as parts of longer lines, and those lines."""
    lines = xp.asarray(np.pad(stack.reshape(len(stack), -1), [(0, 0), (3, 2)], constant_values=-7))
    return xp.reshape(lines[:, 3:-2], stack.shape), lines


@pytest.mark.parametrize(
    "sizes", [(3, 4, 5, 6), (2, 33, 7, 40), (1, 1, 5, 1), (2, 4, 1, 3), (2, 1, 4, 3), (2, 4, 3, 1)]
)
def test_a_product_is_numpys_and_leaves_the_gaps_between_its_matrices(sizes, either):
    xp = either
    count, rows, inner, columns = sizes
    rng = np.random.default_rng(0)
    for transpose_left, transpose_right in itertools.product(BOTH, BOTH):
        left, right = rng.normal(size=(count, rows, inner)), rng.normal(size=(count, inner, columns))
        out, lines = with_gaps(xp, np.full((count, rows, columns), np.nan))
        product = Products(xp).into(out, transpose_left=transpose_left, transpose_right=transpose_right)
        given = (left.mT if transpose_left else left, right.mT if transpose_right else right)
        found = product(*(with_gaps(xp, stack)[0] for stack in given))
        np.testing.assert_allclose(to_host(found), left @ right, atol=1e-13)
        assert (found is out) == xp.compiled
        assert (to_host(lines)[:, [0, 1, 2, -2, -1]] == -7).all()


def test_float32_stacks_give_a_float32_product(either):
    left, right = np.random.default_rng(0).normal(size=(2, 3, 4, 4)).astype(np.float32)
    products = Products(either, either.float32)
    found = products.into(products.empty((3, 4, 4)), transpose_right=True)(either.asarray(left), either.asarray(right))
    np.testing.assert_allclose(to_host(found), left @ right.mT, atol=1e-5, strict=True)


def test_a_repeated_product_sees_new_values_and_new_operands(xp):
    products = Products(xp)
    product = products.into(products.empty((1, 2, 2)))
    ones = xp.ones((1, 2, 2), dtype=xp.float64)
    values = 2 * ones
    assert (to_host(product(ones, values)) == 4).all()
    values += 1
    assert (to_host(product(ones, values)) == 6).all()
    assert (to_host(product(ones, 5 * ones)) == 10).all()
    assert (to_host(product(7 * ones, ones)) == 14).all()


def test_a_layout_that_cublas_would_misread_is_refused(gpu):
    square = gpu.ones((1, 4, 4))
    product = Products(gpu).into(gpu.empty((1, 4, 4)))
    for other in (square.mT, gpu.ones((1, 4, 8))[..., :4], gpu.ones((1, 4, 4), dtype=gpu.float32)):
        with pytest.raises(ValueError, match="not float64 in C order"):
            product(square, other)
