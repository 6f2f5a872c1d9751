"""Comparing what is observed of a loaded object with what was observed of the original."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def assert_shows(actual, expected, place="the object", tolerance=1e-9):
    """All that was observed is still so. There may be more attributes now."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert key in actual, f"{place} has lost {key}"
            assert_shows(actual[key], item, f"{place}.{key}", tolerance)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), place
        for position, (one, other) in enumerate(zip(actual, expected, strict=True)):
            assert_shows(one, other, f"{place}[{position}]", tolerance)
    elif np.asarray(expected).dtype.kind == "f":
        assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True, err_msg=place)
    else:
        assert_array_equal(actual, expected, strict=True, err_msg=place)
