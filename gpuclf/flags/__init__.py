"""Flags: classification problems whose Bayes rule is known exactly."""

from gpuclf.flags.base import Flag
from gpuclf.flags.grid import GridFlag
from gpuclf.flags.names import flag, flag_names
from gpuclf.ops.normal import normal_cdf

__all__ = ["Flag", "GridFlag", "flag", "flag_names", "normal_cdf"]
