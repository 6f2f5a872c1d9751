"""The values of a study, as people type them in a file or build them in Python."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

MOST_VALUES_IN_LIST = 10_000

_THOUSANDS = re.compile(r"\+?[1-9]\d{0,2}\.\d{3}")


class MaybeThousands(float):
    """A number typed like 10.000, which much of the world reads as ten thousand. It never passes for an integer."""


def parse_float(text: str) -> float:
    return MaybeThousands(text) if _THOUSANDS.fullmatch(text) else float(text)


def thousands_advice(value: Any) -> str:
    """What to type for a value like 10.000 where an integer is needed. Empty for any other value."""
    if isinstance(value, str) and _THOUSANDS.fullmatch(value.strip()):
        value = MaybeThousands(value)
    if not isinstance(value, MaybeThousands):
        return ""
    return f"{value:.3f} has a decimal point. If it marks thousands, write {round(value * 1000)}"


def as_json_data(value: Any) -> Any:
    """A value from a TOML file or from Python as JSON data, with ``"none"`` as None and infinity as ``"inf"``."""
    if isinstance(value, Mapping):
        return {str(key): as_json_data(item) for key, item in value.items()}
    if isinstance(value, type):
        return f"{value.__module__}.{value.__qualname__}"
    if getattr(value, "ndim", None) == 0:
        return as_json_data(value.item())
    if isinstance(value, list | tuple | range) or hasattr(value, "__array__"):
        if len(value) > MOST_VALUES_IN_LIST:
            raise ValueError(f"lists {len(value):,} values; the limit is {MOST_VALUES_IN_LIST:,}")
        return [as_json_data(item) for item in (np.asarray(value) if hasattr(value, "__array__") else value)]
    if isinstance(value, str):
        return None if value.strip().lower() in ("none", "null") else value.strip()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    raise ValueError(
        f"{value!r} is not a number, text, a list or a table. "
        "Write a flag as its name, and an estimator as a table with a 'class'"
    )


def as_list(value: Any) -> list[Any]:
    """One value or several, as a list of JSON data."""
    value = as_json_data(value)
    return value if isinstance(value, list) else [value]
