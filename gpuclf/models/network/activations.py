"""The functions of the hidden units, and their derivatives.

N networks of one shape work side by side on b rows each, so a layer's values are ``[N, units, b]``. The rectifier has
kernels, which write their result over the values.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy import float32, tanh

from gpuclf.backend import Array, Namespace, fused, helper, kernel, namespace, spans

RELU, TANH, LOGISTIC, IDENTITY = range(4)


class Biases(NamedTuple):
    """A layer's biases, among other parameters. A slice of the table would have to be copied for each launch."""

    table: Array  # [N, parameters]
    first: int  # the column of the first unit's bias

    def like(self, values: Array) -> Array:
        """``[N, units, 1]``."""
        return self.table[:, self.first : self.first + values.shape[1], None]


class Activation(NamedTuple):
    code: int  # for kernels
    forward: Callable[[Array, Biases], Array]  # a = f(z + b), from z and b
    backward: Callable[[Array, Array], Array]  # the error times f′, from the error and a; never in the error's memory
    gain: float = 6.0  # initial weights are uniform within ±√(gain / (inputs + outputs)), after Glorot and Bengio


@helper
def activated(code: int, value: Any) -> Any:
    """f of one number. The constants are ``float32``, which leaves either precision as it is."""
    if code == RELU:
        return max(value, float32(0))
    if code == TANH:
        return tanh(value)
    if code == LOGISTIC:
        return float32(0.5) + float32(0.5) * tanh(float32(0.5) * value)
    return value


@helper
def through_activation(code: int, error: Any, value: Any) -> Any:
    """One error times f′, given the value of f."""
    if code == RELU:
        return error if value > 0 else value  # which is 0
    if code == TANH:
        return error * (float32(1) - value * value)
    if code == LOGISTIC:
        return error * value * (float32(1) - value)
    return error


@kernel
def _rectify_each(network: int, unit: int, rows: range, /, biases: Biases, values: Array) -> None:
    bias = biases.table[network, biases.first + unit]
    for row in rows:
        value = values[network, unit, row] + bias
        values[network, unit, row] = 0.0 if value < 0 else value


def _rectify(values: Array, biases: Biases) -> Array:
    xp = namespace(values)
    if not xp.compiled:
        return xp.maximum(values + biases.like(values), 0.0)
    networks, units, rows = values.shape
    _rectify_each[networks, units, spans(xp, rows, cpu=4096)](biases, values, steps=1 / 8)
    return values


@kernel
def _gate_each(network: int, unit: int, rows: range, /, errors: Array, values: Array) -> None:
    for row in rows:
        error = errors[network, unit, row]
        values[network, unit, row] = error if values[network, unit, row] > 0 else 0.0


def _rectify_backward(errors: Array, values: Array) -> Array:
    xp = namespace(values)
    if not xp.compiled:
        return xp.where(values > 0, errors, 0.0)
    networks, units, rows = values.shape
    _gate_each[networks, units, spans(xp, rows, cpu=4096)](errors, values, steps=1 / 8)
    return values


@fused
def _tanh(xp: Namespace, values: Array, biases: Array) -> Array:
    return xp.tanh(values + biases)


@fused
def _tanh_backward(xp: Namespace, errors: Array, values: Array) -> Array:
    return errors * (1 - values * values)


@fused
def _logistic(xp: Namespace, values: Array, biases: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * (values + biases))  # which cannot overflow


@fused
def _logistic_backward(xp: Namespace, errors: Array, values: Array) -> Array:
    return errors * values * (1 - values)


def _identity_backward(errors: Array, values: Array) -> Array:
    values[...] = errors
    return values


ACTIVATIONS = {
    "relu": Activation(RELU, _rectify, _rectify_backward),
    "tanh": Activation(TANH, lambda z, biases: _tanh(z, biases.like(z)), _tanh_backward),
    "logistic": Activation(LOGISTIC, lambda z, biases: _logistic(z, biases.like(z)), _logistic_backward, gain=2.0),
    "identity": Activation(IDENTITY, lambda z, biases: z + biases.like(z), _identity_backward),
}
