import numpy as np
import pytest

from gpuclf.backend import to_host
from gpuclf.ops.newton import NewtonSystems, newton_step


@pytest.mark.parametrize("size", [3, 12])
def test_a_step_solves_the_damped_system_and_leaves_flat_directions_alone(size, put):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3, 40, size)) * np.geomspace(0.05, 30, size)
    rows[2, :, 0] = 0
    hessian, gradient = rows.mT @ rows, rng.normal(size=(3, 1, size))
    damping = np.array([0.0, 0.3, 0.0])[:, None, None]
    step = to_host(newton_step(NewtonSystems(put(hessian), put(gradient), put(damping))))

    damped = hessian + damping * np.eye(size) * np.maximum(hessian, 1)
    np.testing.assert_allclose(step, -gradient @ np.linalg.pinv(damped), rtol=1e-8, atol=1e-10)
