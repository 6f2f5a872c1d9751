"""Small formulas on float64 arrays that several models share. Each is one launch on a GPU."""

from gpuclf.backend import Array, Namespace, fused


@fused
def multiply_add(xp: Namespace, left: Array, right: Array | float, addend: Array | float) -> Array:
    return left * right + addend


@fused
def product(xp: Namespace, first: Array, second: Array, third: Array) -> Array:
    return first * second * third


@fused
def log_or_zero(xp: Namespace, values: Array) -> Array:
    """The logarithm of each positive value, and 0 for the others, which then drop out of a sum."""
    return xp.log(xp.where(values > 0, values, 1.0))


@fused
def reciprocal(xp: Namespace, values: Array) -> Array:
    """1 / value for each positive value, and 0 for the others."""
    return xp.where(values > 0, 1 / xp.where(values > 0, values, 1.0), 0.0)


@fused
def inverse_root(xp: Namespace, values: Array) -> Array:
    """1 / √value for each positive value, and 0 for the others."""
    return xp.where(values > 0, 1 / xp.sqrt(xp.where(values > 0, values, 1.0)), 0.0)
