"""Rules for parameter values. Combine them with ``|``."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuclf.backend import is_array


@dataclass(frozen=True)
class Rule:
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.description} or {other.description}", lambda v: self.accepts(v) or other.accepts(v))

    def check(self, owner: str, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"The {name!r} parameter of {owner} must be {self.description}. Got {value!r}.")


def is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def integer(low: int) -> Rule:
    return Rule(f"an integer of at least {low}", lambda v: is_integer(v) and v >= low)


def number(low: float, high: float = math.inf, ends: str = "[)") -> Rule:
    """A number in an interval whose ``ends`` are written as in mathematics."""

    def accepts(value: Any) -> bool:
        if not isinstance(value, Real) or isinstance(value, bool):
            return False
        closed = (ends[0] == "[" and value == low) or (ends[1] == "]" and value == high)
        return closed or low < float(value) < high

    return Rule(f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}", accepts)


def fraction(ends: str = "(]") -> Rule:
    """A float between 0 and 1, for parameters where an integer means a count."""
    within = number(0, 1, ends)
    return Rule(f"a float in {ends[0]}0, 1{ends[1]}", lambda v: not is_integer(v) and within.accepts(v))


def one_of(*options: str) -> Rule:
    return Rule(" or ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options)


NONE = Rule("None", lambda v: v is None)
BOOLEAN = Rule("True or False", lambda v: isinstance(v, bool | np.bool_))
ARRAY = Rule("an array", lambda v: isinstance(v, list | tuple) or is_array(v) or hasattr(v, "to_numpy"))
ESTIMATOR = Rule("an estimator", lambda v: hasattr(v, "fit") and not isinstance(v, type))
CLASS_WEIGHT = NONE | one_of("balanced") | Rule("a dict of weights by label", lambda v: isinstance(v, Mapping))
N_JOBS = NONE | Rule("a non-zero integer", lambda v: is_integer(v) and v != 0)
RANDOM_STATE = (
    NONE
    | Rule("an integer in [0, 2**32)", lambda v: is_integer(v) and 0 <= v < 2**32)
    | Rule("a NumPy RandomState", lambda v: isinstance(v, np.random.RandomState))
)
