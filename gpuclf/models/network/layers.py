"""A multilayer perceptron's formulas: its initial weights, its forward pass and backpropagation.

N networks of one shape work side by side. The values of a layer for b rows are ``[N, units, b]``.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from gpuclf.backend import Array, namespace
from gpuclf.backend.products import Products, Shape
from gpuclf.models.network.activations import ACTIVATIONS, Biases
from gpuclf.models.network.sparse_inputs import SparseInputs, sparse_gradient, sparse_sums
from gpuclf.ops.random import Offset, bits, uniform
from gpuclf.ops.softmax import LabelledRows, loss_terms

_ABSENT_BIAS = -1e30  # of a class that a network lacks


class Layer(NamedTuple):
    weights: Array  # [N, outputs, inputs]
    biases: Biases
    table: Array | None = None  # for `SparseInputs`, [N, any] whose lines start with the transposed weights


class Gradient(NamedTuple):
    """Of N networks."""

    table: Array  # [N · parts, size]
    parts: int | None = None  # consecutive lines that add up to a network's gradient; only Adam's kernel takes several


@dataclass(frozen=True)
class Architecture:
    """The shape of a network. Its parameters are one vector: each layer's weights, then each layer's biases."""

    widths: tuple[int, ...]  # the features, the hidden layers and the classes
    activation: str
    precision: str = "float64"  # of the parameters and the values, while it is trained
    sparse: bool = False  # whether it takes `SparseInputs`, for which the first layer's weights are held transposed

    @cached_property
    def n_weights(self) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.widths))

    @property
    def size(self) -> int:
        return self.n_weights + sum(self.widths[1:])

    def value_shapes(self, networks: int, rows: int) -> list[Shape]:
        """Of each layer after the inputs."""
        return [(networks, units, rows) for units in self.widths[1:]]

    def layers(self, parameters: Array) -> list[Layer]:
        """From ``[N, size]``. On NumPy and CuPy the weights are views."""
        xp = namespace(parameters)
        first_biases = accumulate(self.widths[1:], initial=self.n_weights)
        layers: list[Layer] = []
        begin = 0
        for inputs, outputs in pairwise(self.widths):
            part = parameters[:, begin : begin + outputs * inputs]
            biases = Biases(parameters, next(first_biases))
            if self.sparse and not layers:
                layers.append(Layer(xp.reshape(part, (-1, inputs, outputs)).mT, biases, parameters))
            else:
                layers.append(Layer(xp.reshape(part, (-1, outputs, inputs)), biases))
            begin += outputs * inputs
        return layers

    def initial_parameters(self, seeds: Array, present: Array, trained: Array) -> Array:
        """``[N, size]`` from ``seeds[N]``, given the ``[N, K]`` classes that are present and outputs that are trained.

        A unit's draws are keyed by its layer and its place among the trained units, so a missing class moves none.
        """
        xp = namespace(seeds)
        weights = []
        biases = []
        for layer, (inputs, outputs) in enumerate(pairwise(self.widths), start=1):
            is_last = layer == len(self.widths) - 1
            drawn = trained if is_last else xp.ones((1, outputs), dtype=xp.bool)
            place = xp.cumulative_sum(xp.astype(drawn, xp.int64), axis=1)
            keys = bits(bits(seeds, Offset.NETWORK_WEIGHTS.value + layer)[:, None], place)
            bound = xp.sqrt(ACTIVATIONS[self.activation].gain / xp.astype(inputs + place[:, -1:, None], xp.float64))
            values = xp.where(drawn[..., None], bound * (2 * uniform(keys[..., None], xp.arange(inputs + 1)) - 1), 0.0)
            held = values[..., 1:].mT if self.sparse and layer == 1 else values[..., 1:]
            weights.append(xp.reshape(held, (seeds.shape[0], -1)))
            biases.append(xp.where(present, values[..., 0], _ABSENT_BIAS) if is_last else values[..., 0])
        return xp.astype(xp.concat(weights + biases, axis=1), getattr(xp, self.precision), copy=False)


class ForwardPass:
    """For layers whose values have these shapes ``[N, units, b]``. Each pass may overwrite the last one's values."""

    def __init__(self, products: Products, activation: str, shapes: list[Shape]) -> None:
        self.activate = ACTIVATIONS[activation].forward
        self.memory = [products.empty(shape) for shape in shapes]
        self.weighted_sums = [products.into(memory) for memory in self.memory]

    def __call__(self, layers: list[Layer], inputs: Array | SparseInputs) -> list[Array]:
        """The ``inputs[N, d, b]``, each hidden layer's values, and the scores before the last biases are added."""
        values = [inputs]
        for (weights, biases, table), weighted_sum in zip(layers, self.weighted_sums, strict=True):
            if isinstance(values[-1], SparseInputs):
                sums = sparse_sums(table, values[-1], self.memory[0])
            else:
                sums = weighted_sum(weights, values[-1])
            values.append(sums if len(values) == len(layers) else self.activate(sums, biases))
        return values


class Backpropagation:
    """For an epoch of that ``shape``, ``[steps, N, b]``. Each call may overwrite the last one's gradient."""

    def __init__(self, products: Products, architecture: Architecture, shape: Shape) -> None:
        xp = products.xp
        self.xp = xp
        self.shape = steps, networks, rows = shape
        self._losses: list[Array] = [None] * steps
        shapes = architecture.value_shapes(networks, rows)
        self.forward = ForwardPass(products, architecture.activation, shapes)
        self.through_activation = ACTIVATIONS[architecture.activation].backward
        self.gradient = xp.empty((networks, architecture.size), dtype=products.dtype)
        self.ones = xp.ones((networks, rows, 1), dtype=products.dtype)  # a product with them is quicker than a sum
        parts = architecture.layers(self.gradient)
        self.weight_gradients = [
            products.into(weights, transpose_right=True) if table is None else partial(sparse_gradient, out=table)
            for weights, _, table in parts
        ]
        self.bias_gradients = [products.into(biases.like(weights)) for weights, biases, _ in parts]
        memory = {shape: products.empty(shape) for shape in set(shapes[:-1])}  # shared, so that it stays in the cache
        self.hidden_errors = [products.into(memory[shape], transpose_left=True) for shape in shapes[:-1]]

    @property
    def losses(self) -> Array:
        """``[steps, N, b]``: each row's log loss, when its step was last taken."""
        return self.xp.reshape(self.xp.concat(self._losses), self.shape)

    def __call__(self, step: int, layers: list[Layer], inputs: Array | SparseInputs, targets: LabelledRows) -> Gradient:
        """The gradient of the weighted log loss on ``inputs[N, d, b]``."""
        *values, scores = self.forward(layers, inputs)
        self._losses[step], errors, _ = loss_terms(scores, targets)
        by_weight = []
        by_bias = []
        for layer in reversed(range(len(layers))):
            by_weight.append(self.weight_gradients[layer](errors, values[layer]))  # errors @ valuesᵀ
            by_bias.append(self.bias_gradients[layer](errors, self.ones))  # errors @ ones
            if layer > 0:
                errors = self.hidden_errors[layer - 1](layers[layer].weights, errors)  # weightsᵀ @ errors
                errors = self.through_activation(errors, values[layer])
        if self.xp.compiled:  # the products were written into their parts of the gradient
            return Gradient(self.gradient)
        parts = [self.xp.reshape(part, (scores.shape[0], -1)) for part in by_weight[::-1] + by_bias[::-1]]
        return Gradient(self.xp.astype(self.xp.concat(parts, axis=1), self.gradient.dtype))
