"""Refusing a sweep, with the likely fix."""

import difflib
from collections.abc import Iterable


class SweepError(ValueError):
    """A study or a run folder was refused. No work was done and nothing was changed.

    Examples
    --------
    >>> from gpuclf.sweep import SweepError, run_sweep
    >>> try:
    ...     run_sweep("qiuck")
    ... except SweepError as error:
    ...     print(error)
    qiuck is neither a file nor a bundled study. Did you mean 'quick'?
    """


class NoDeviceError(SweepError, RuntimeError):
    """A GPU was asked for and there is none: a ``RuntimeError``, as elsewhere in gpuclf."""


def likely_fix(word: object, options: Iterable[str]) -> str:
    """A sentence that names the option closest to a mistyped word, or else all the options."""
    by_lower = {option.lower(): option for option in options}
    close = difflib.get_close_matches(str(word).lower(), by_lower, n=1)
    if close:
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"The choices are {', '.join(by_lower.values())}."
