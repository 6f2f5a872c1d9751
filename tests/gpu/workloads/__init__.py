"""Workloads: small computations that, between them, launch every kernel with every signature.

To add one, put a public function in a module of this package. It takes a namespace, makes its input from a
fixed seed, calls ops or models, and returns arrays in any nesting of tuples and lists::

    def sums_of_long_rows(xp):
        values = move(np.random.default_rng(0).integers(0, 9, (3, 5000)), xp)
        return [row_sums(xp.astype(values, dtype)) for dtype in (xp.int64, xp.float64)]

Each estimator in ``tests/contracts/table.py`` is a workload already, in float32, in float64 and as a batch. Write
one only for a kernel, branch or dtype that those do not reach, with input long enough to span several chunks.

``tests/gpu/test_kernels.py`` runs a workload through the portable ops and through the kernels, at the CPU's and
at the GPU's chunk sizes. Integers must be equal, and floats close. Each launch is also replayed through the
CUDA source that CuPy generates, which must stay in bounds, have no race, and give the same values as Numba.
Only an argument named ``scratch``, a thread's private memory, may end with other values.
"""

import importlib
import inspect
import pkgutil


def discover():
    """Every workload, by name."""
    found = {}
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{entry.name}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                found[f"{entry.name}.{name}"] = function
    return found
