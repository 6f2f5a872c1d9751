"""Adam, after Kingma and Ba, for N networks side by side."""

from typing import Any, NamedTuple

from numpy import sqrt

from gpuclf.backend import Array, Namespace, helper, kernel, namespace, spans
from gpuclf.models.network.layers import Gradient

# The weights of a dead unit decay for ever, and a CPU multiplies subnormal numbers a hundred times more slowly. So
# smaller numbers than these become 0, and a product of two others is still normal.
_NEGLIGIBLE = {"float64": 1e-100, "float32": 1e-15}


class AdamState(NamedTuple):
    """Each is ``[N, size]``."""

    parameters: Array  # all the weights, then all the biases
    mean: Array  # the running mean of the gradient
    square: Array  # and of its square


class AdamSteps(NamedTuple):
    """The settings for each step of some epochs."""

    rates: Array  # [steps, N] from `corrected_rate`; 0 leaves a network as it is
    penalties: Array  # [steps, N] times a weight, the penalty's gradient
    n_weights: int
    constants: Array  # from `adam_constants`


def adam_constants(xp: Namespace, precision: str, beta_1: float, beta_2: float, epsilon: float) -> Array:
    """They travel as an array, since a plain number would turn a kernel's float32 arithmetic into float64."""
    least = _NEGLIGIBLE[precision]
    least_square = least
    if precision == "float32":  # whose least numbers are too large to be lost beside any epsilon
        least_square = least**2
        epsilon = min(max(epsilon, least), 1 / least_square)
    constants = [beta_1, 1 - beta_1, beta_2, 1 - beta_2, epsilon, least, least_square]
    return xp.asarray(constants, dtype=getattr(xp, precision))


def corrected_rate(xp: Namespace, learning_rate: Array, time: Array, beta_1: float, beta_2: float) -> Array:
    """The rate at step number ``time``, from 1, corrected for the running means' start at 0."""
    return learning_rate * xp.sqrt(1 - beta_2**time) / (1 - beta_1**time)


def adam_update(state: AdamState, gradient: Gradient, steps: AdamSteps, step: int) -> AdamState:
    """The state after one step down the gradient and an L2 penalty. The kernel updates it in place."""
    xp = namespace(gradient.table)
    networks, size = state.parameters.shape
    if xp.compiled:
        _adam_each[networks, spans(xp, size, cpu=4096)](state, gradient, steps, step)
        return state

    def flushed(values: Array, least: Array) -> Array:
        return xp.where(xp.abs(values) < least, 0.0, values)

    beta_1, rest_1, beta_2, rest_2, epsilon, least, least_square = xp.unstack(steps.constants)
    rate = steps.rates[step, :, None]
    penalty = steps.penalties[step, :, None]
    slope = gradient.table + xp.where(xp.arange(size) < steps.n_weights, penalty * state.parameters, 0.0)
    mean = flushed(beta_1 * state.mean + rest_1 * slope, least)
    square = flushed(beta_2 * state.square + rest_2 * slope * slope, least_square)
    parameters = flushed(state.parameters - rate * mean / (xp.sqrt(square) + epsilon), least)
    updated = AdamState(parameters, mean, square)
    return AdamState(*(xp.where(rate > 0, new, old) for new, old in zip(updated, state, strict=True)))


@helper
def _flushed(value: Any, least: Any) -> Any:
    zero = least - least  # in the same precision
    return zero if max(value, -value) < least else value


@helper
def _slope(gradient: Gradient, network: int, place: int) -> Any:
    parts = 1 if gradient.parts is None else gradient.parts
    slope = gradient.table[network * parts, place]
    for part in range(1, parts):
        slope += gradient.table[network * parts + part, place]
    return slope


@kernel
def _adam_each(
    network: int, places: range, /, state: AdamState, gradient: Gradient, steps: AdamSteps, step: int
) -> None:
    """One item is a span of one network's parameters."""
    beta_1 = steps.constants[0]
    rest_1 = steps.constants[1]
    beta_2 = steps.constants[2]
    rest_2 = steps.constants[3]
    epsilon = steps.constants[4]
    least = steps.constants[5]
    least_square = steps.constants[6]
    rate = steps.rates[step, network]
    penalty = steps.penalties[step, network]
    if rate > 0:
        for place in places:
            value = state.parameters[network, place]
            slope = _slope(gradient, network, place)
            if place < steps.n_weights:
                slope += penalty * value
            mean = _flushed(beta_1 * state.mean[network, place] + rest_1 * slope, least)
            square = _flushed(beta_2 * state.square[network, place] + rest_2 * slope * slope, least_square)
            state.mean[network, place] = mean
            state.square[network, place] = square
            state.parameters[network, place] = _flushed(value - rate * mean / (sqrt(square) + epsilon), least)
