"""Student's t over replicates, and Holm's correction."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

_TIE = 1e-12  # scores this close differ only by rounding


class Estimate(NamedTuple):
    """Each field is ``[groups]``, and NaN where a group has too few replicates to say."""

    replicates: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p_value: np.ndarray  # two-sided, against a mean of 0


def estimate_means(values: np.ndarray, level: float) -> Estimate:
    """The mean of each row of ``[groups, replicates]`` with its t interval. NaN marks an absent replicate."""
    if not 0 < level < 1:
        raise ValueError(f"level must be a fraction between 0 and 1, such as 0.95; got {level!r}.")
    count = np.sum(~np.isnan(values), axis=1)
    freedom = np.where(count > 1, count - 1.0, np.nan)
    mean = np.nansum(values, axis=1) / np.where(count > 0, count, np.nan)
    error = np.sqrt(np.nansum((values - mean[:, None]) ** 2, axis=1) / freedom / count.clip(1))
    reach = stdtrit(freedom, (1 + level) / 2) * error
    p_value = 2 * stdtr(freedom, -np.abs(mean) / np.maximum(error, _TIE))
    # A few equal differences are no certainty, though t is infinite: the sign test speaks for them.
    p_value = np.where(error < _TIE, np.where(np.abs(mean) < _TIE, 1.0, 0.5**freedom), p_value)
    return Estimate(count, mean, mean - reach, mean + reach, p_value)


def holm(p_values: np.ndarray) -> np.ndarray:
    """P-values adjusted so that the chance of any false finding stays below the level. NaN is no test."""
    order = np.argsort(p_values)[: np.sum(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
