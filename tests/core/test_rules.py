import math

import numpy as np
import pytest

from gpuclf.core import rules


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        (rules.integer(1), [1, np.int8(3)], [0, 1.0, True, "1", None]),
        (rules.number(0), [0, np.float32(0.5), 10**30], [-1e-9, math.nan, math.inf, True, "1"]),
        (rules.number(0, math.inf, "(]"), [math.inf, 1], [0]),
        (rules.fraction(), [1.0, 0.1], [1, 0.0, 1.1]),
        (rules.one_of("gini"), ["gini"], ["Gini", None, np.array(["gini"])]),
        (rules.BOOLEAN, [False, np.True_], [0, "False"]),
        (rules.N_JOBS, [None, -1, 4], [0, 1.0]),
        (rules.RANDOM_STATE, [None, 0, 2**32 - 1, np.random.RandomState(0)], [-1, 2**32, 0.0]),
    ],
)
def test_a_rule_accepts_just_what_it_describes(rule, good, bad):
    assert [bool(rule.accepts(value)) for value in good + bad] == [True] * len(good) + [False] * len(bad)


def test_the_error_names_the_parameter_the_choices_and_the_value():
    with pytest.raises(ValueError, match=r"'max_depth' parameter of Tree must be None or an integer .* 1\. Got '3'"):
        (rules.NONE | rules.integer(1)).check("Tree", "max_depth", "3")
