"""Choosing the cells of a sweep that a picture shows. ``results`` is what `gpuclf.run_sweep` returns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuclf.plot.style import flag_name

AXES = {"flag": "flags", "noise": "noises", "n": "sizes", "extra_features": "feature counts"}
_FORMS = {"noise": "noise {:g}", "n": "n = {:,}", "extra_features": "extra features: {}"}


def read_cell(results: Any, cell: Mapping[str, Any], free: Sequence[str] = ()) -> dict[str, Any]:
    """The values to hold fixed, checked against the study. ``free`` axes are the picture's own."""
    fixed = {}
    for axis, value in cell.items():
        if axis not in AXES or axis in free:
            raise TypeError(f"Cannot fix {axis!r} here; choose from {', '.join(a for a in AXES if a not in free)}.")
        options = getattr(results.spec.data, axis)
        if isinstance(value, str) and value not in options:
            value = value.strip().lower()
        elif isinstance(value, float) and axis == "noise":  # 0.1 is also linspace's 0.09999999999999999
            nearest = min(options, key=lambda option: abs(option - value))
            value = nearest if math.isclose(nearest, value) else value
        if value not in options:
            raise ValueError(f"The sweep has no {axis} = {value!r}; it has {list(options)}.")
        fixed[axis] = value
    return fixed


def read_model(results: Any, name: Any) -> str:
    if name not in results.spec.models:
        raise ValueError(f"The sweep has no model {name!r}; it has {list(results.spec.models)}.")
    return name


def rows_in(table: Any, fixed: Mapping[str, Any]) -> Any:
    """The rows of a data frame that have the fixed values."""
    keep = np.ones(len(table), dtype=bool)
    for axis, value in fixed.items():
        keep &= (table[axis] == value).to_numpy()
    return table[keep]


def describe(results: Any, fixed: Mapping[str, Any], free: Sequence[str] = ()) -> str:
    """A title that says what is fixed and what is averaged."""
    held, averaged = [], []
    for axis, plural in AXES.items():
        values = [fixed[axis]] if axis in fixed else getattr(results.spec.data, axis)
        if axis in free or (axis == "extra_features" and list(values) == [0]):
            continue
        if len(values) > 1:
            averaged.append(f"{len(values)} {plural}")
        else:
            held.append(flag_name(values[0]) if axis == "flag" else _FORMS[axis].format(values[0]))
    lines = [", ".join(held), f"mean over {' × '.join(averaged)}" if averaged else ""]
    return "\n".join(filter(None, lines))
