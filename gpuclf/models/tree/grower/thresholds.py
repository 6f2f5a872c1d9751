"""The rules that every way of finding a split follows: where the threshold lies, and where missing values go."""

from typing import Any

from gpuclf.backend import Array, helper, namespace
from gpuclf.models.tree.grower.records import NO_FEATURE, Splits
from gpuclf.ops.random import Offset, uniform, uniform_draw

HALFWAY = 0.5
_FIRST_COUNTER = Offset.NODE_THRESHOLDS.value


@helper
def _interpolate(low: Any, high: Any, fraction: Any) -> Any:
    """A point between two values, and whether it parts them: rounding may take it to either end, or just past."""
    point = low * (1 - fraction) + high * fraction  # in a form that cannot overflow
    parts_them = (point >= low) & (point < high)
    return point, parts_them


@helper
def threshold_between(low: float, high: float, fraction: float) -> Any:
    """That far from one ``float64`` to a higher one; or the lower, where rounding leaves nothing between them."""
    point, parts_them = _interpolate(low, high, fraction)
    return point if parts_them else low


def thresholds_between(low: Array, high: Array, fraction: Array | float) -> Array:
    """`threshold_between`, for arrays."""
    point, parts_them = _interpolate(low, high, fraction)
    return namespace(low).where(parts_them, point, low)


@helper
def random_fraction(key: int, feature: int) -> Any:
    """How far across a feature's range the node with this key puts a random threshold."""
    return uniform_draw(key, _FIRST_COUNTER + feature)


def random_fractions(keys: Array, features: Array) -> Array:
    """`random_fraction`, for ``keys[N]`` and ``features[N, S]``."""
    return uniform(keys[:, None], _FIRST_COUNTER + features)


@helper
def missing_left_by_default(left_size: Any, size: Any) -> Any:
    """In a node that has no missing values to learn from, they follow the majority. Arrays work too."""
    return 2 * left_size > size


@helper
def set_no_split(splits: Splits, node: int) -> None:
    splits.feature[node] = NO_FEATURE
    splits.threshold[node] = 0.0
    splits.missing_left[node] = False
