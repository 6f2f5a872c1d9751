import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from gpuclf.backend import override, to_host
from gpuclf.ops.rows import accumulate, inner, map_values, project, reduce_rows, take_rows


@pytest.mark.parametrize("rows", [1, 4096, 4097, 9000])
def test_products_cut_for_a_gpu_equal_the_plain_product(rows, put):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, 1, 3, rows)), rng.normal(size=(1, 4, 2, rows))
    with override(gpu_shapes=True):
        assert_allclose(to_host(inner(put(left), put(right))), left @ right.mT, atol=1e-10)


@pytest.mark.parametrize("leads", [((2, 4), (2, 1)), ((2, 4), ()), ((), (4,)), ((4,), (2, 1)), ((2, 4), (2, 4))])
def test_products_with_a_shared_operand_equal_the_plain_product(leads, put):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(*leads[0], 3, 50)), rng.normal(size=(*leads[1], 5, 50))
    with override(gpu_shapes=True):
        assert_allclose(to_host(inner(put(left), put(right))), left @ right.mT, atol=1e-10, strict=True)


@pytest.mark.parametrize("features", [3, 20])
@pytest.mark.parametrize("form", [lambda X: X[None], sparse.csr_matrix], ids=["dense", "sparse"])
def test_a_block_multiplies_as_its_dense_rows_do(form, features, put, xp):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.5, (30, features)).astype(np.float32)
    table, centre = rng.normal(size=(1, 2, 3, 4, features)), rng.normal(size=(1, 2, features))
    shares, block = rng.normal(size=(1, 2, 4, 10)), take_rows(put(form(X)), slice(5, 15))
    expected = np.einsum("smpkd,smqd->smpkq", table, X[5:15] - centre[:, :, None])
    assert_allclose(to_host(project(put(table), block, put(centre))), expected, atol=1e-12)
    assert_allclose(to_host(accumulate(put(shares), map_values(xp.square, block))), shares @ X[5:15] ** 2, atol=1e-12)


@pytest.mark.parametrize("rows", [1, 7, 1000])
def test_every_row_is_visited_once_and_in_order(rows, xp):
    with override(budget=30):
        seen = reduce_rows(xp, lambda part: list(range(rows)[part]), rows, row_bytes=10, result_bytes=1)
    assert seen == list(range(rows))
