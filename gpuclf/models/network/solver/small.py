"""Backpropagation of small networks in one launch, since their products take a GPU less time than launching them.

A team takes a span of one network's minibatch through all the layers and back, and finds that span's part of the
gradient. It keeps on the chip a flat table of **values**, with a line for each unit from the inputs to the scores, and
a column for each row. On the way back, errors take their place.
"""

from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy import int64, uint32

from gpuclf.backend import Array, Namespace, Spans, helper, kernel
from gpuclf.backend.kernels.teams import WARP, keep_on_chip, lane, lanes, team_sync
from gpuclf.backend.products import Shape
from gpuclf.models.network.activations import ACTIVATIONS, IDENTITY, activated, through_activation
from gpuclf.models.network.layers import Architecture, Gradient, Layer
from gpuclf.ops.softmax import LabelledRows, LossTerms, terms_of_row

_ROWS = WARP  # in a span
_LINE = _ROWS + 1  # odd, so that a column's values lie in different banks of shared memory
_MOST_VALUES = 6000  # which fit in shared memory
_MOST_ROWS = 1024  # in a minibatch. Each span has a gradient of its own, and longer products are worth their launches
_FEW_TEAMS = 256  # up to which a GPU has room for 256 lanes in each
_MANY_TEAMS = 4096  # from which tiny networks do best with 64

# A layer's matrices, among the parameters or the values. Adding `_T` to one transposes it.
_WEIGHTS, _INPUTS, _OUTPUTS, _BIASES, _T = range(5)


class _Design(NamedTuple):
    """An `Architecture`, as a kernel reads it."""

    widths: Array  # [layers + 1]
    starts: Array  # [layers, 4]: those of its `_WEIGHTS`, `_INPUTS` and `_OUTPUTS`, and of its `_BIASES`
    activation: int  # its `code`
    is_tiny: bool | None  # None unless half of `_MOST_VALUES` will do, which lets twice as many teams work at once


def is_small(xp: Namespace, architecture: Architecture, rows: int) -> bool:
    """Whether minibatches of that many rows go to `SmallBackpropagation`."""
    fits = _LINE * sum(architecture.widths) <= _MOST_VALUES and rows <= _MOST_ROWS
    return fits and xp.compiled and xp.gpu_shapes and not architecture.sparse


def gradient_bytes(architecture: Architecture, rows: int) -> int:
    """Of all the spans of one network."""
    return np.dtype(architecture.precision).itemsize * Spans(rows, _ROWS).n_spans * architecture.size


def _starts(architecture: Architecture) -> list[tuple[int, ...]]:
    widths = architecture.widths
    weights = accumulate((inputs * outputs for inputs, outputs in pairwise(widths)), initial=0)
    values = [_LINE * units for units in accumulate(widths, initial=0)]
    biases = accumulate(widths[1:-1], initial=architecture.n_weights)
    return list(zip(weights, values, values[1:], biases, strict=False))


class SmallBackpropagation:
    """In place of `Backpropagation`."""

    def __init__(self, xp: Namespace, architecture: Architecture, shape: Shape) -> None:
        self.shape = _, networks, rows = shape
        spans = Spans(rows, _ROWS)
        teams = networks * spans.n_spans
        n_values = _LINE * sum(architecture.widths)
        self.design = _Design(
            widths=xp.asarray(architecture.widths, dtype=xp.int64),
            starts=xp.asarray(_starts(architecture), dtype=xp.int64),
            activation=ACTIVATIONS[architecture.activation].code,
            is_tiny=2 * n_values <= _MOST_VALUES or None,
        )
        lanes = 256 if teams <= _FEW_TEAMS else 64 if self.design.is_tiny and teams >= _MANY_TEAMS else 128
        self.launch = partial(_backpropagate[networks, spans], steps=3 * architecture.n_weights, lanes=lanes)
        empty = partial(xp.empty, dtype=getattr(xp, architecture.precision))
        self.values = empty((teams, n_values))
        self.gradient = Gradient(empty((teams, architecture.size)), spans.n_spans)
        self.losses = empty(shape)
        errors = empty((networks, architecture.widths[-1], rows))
        self.terms = [LossTerms(losses, errors, None) for losses in self.losses]

    def __call__(self, step: int, layers: list[Layer], inputs: Array, targets: LabelledRows) -> Gradient:
        parameters = layers[0].biases.table
        self.launch(self.design, parameters, inputs, targets, self.terms[step], self.values, self.gradient.table)
        return self.gradient


@helper
def _matrix(design: _Design, layer: int, rows: int, which: int) -> Any:
    """A matrix's lines and columns, where it starts in its vector, and how far apart its lines and its columns lie."""
    kind = which - _T if which >= _T else which
    lines = design.widths[layer if kind == _INPUTS else layer + 1]
    columns = design.widths[layer] if kind == _WEIGHTS else rows
    down = columns if kind == _WEIGHTS else _LINE
    if which >= _T:
        return columns, lines, design.starts[layer, kind], 1, down
    return lines, columns, design.starts[layer, kind], down, 1


@helper
def _add_four(a: Any, b: Any, c: Any, d: Any, factor: Any, left: Array, place: int, down: int, last: int) -> Any:
    """Four sums, after adding a factor times four lines' elements. Lines after the ``last`` repeat that."""
    return (
        a + factor * left[place],
        b + factor * left[place + min(1, last) * down],
        c + factor * left[place + min(2, last) * down],
        d + factor * left[place + last * down],
    )


@helper
def _put_four(a: Any, b: Any, c: Any, d: Any, activation: int, out: Array, place: int, down: int, last: int) -> None:
    """Each sum, times f′ at the value that it replaces."""
    for line in range(4):
        if line <= last:
            total = a if line == 0 else b if line == 1 else c if line == 2 else d
            out[place + line * down] = through_activation(activation, total, out[place + line * down])


@helper
def _multiply(
    design: _Design, layer: int, rows: int, left: Array, one: int, right: Array, other: int, out: Array, result: int
) -> None:
    """result = one @ other, each in the vector before it. If the result is the inputs, it is their errors.

    Reading is slower than multiplying, so a lane takes a tile of four lines and two columns, which share their reads.
    """
    lines, terms, left_start, left_down, left_across = _matrix(design, layer, rows, one)
    _, columns, right_start, right_down, right_across = _matrix(design, layer, rows, other)
    _, _, out_start, out_down, _ = _matrix(design, layer, rows, result)
    activation = design.activation if result == _INPUTS else IDENTITY
    half = (columns + 1) // 2
    for tile in range(lane(), (lines + 3) // 4 * half, lanes()):
        group = int64(uint32(tile) // uint32(half))  # a GPU divides these much faster than int64
        line = 4 * group
        last = min(lines - 1 - line, 3)
        column = tile - group * half
        twin = min(column + half, columns - 1)
        zero = right[right_start] - right[right_start]  # in the same precision
        a, b, c, d = zero, zero, zero, zero
        e, f, g, h = zero, zero, zero, zero
        for term in range(terms):
            place = left_start + line * left_down + term * left_across
            top = right_start + term * right_down
            a, b, c, d = _add_four(a, b, c, d, right[top + column * right_across], left, place, left_down, last)
            e, f, g, h = _add_four(e, f, g, h, right[top + twin * right_across], left, place, left_down, last)
        _put_four(a, b, c, d, activation, out, out_start + line * out_down + column, out_down, last)
        if column + half < columns:
            _put_four(e, f, g, h, activation, out, out_start + line * out_down + twin, out_down, last)


@helper
def _load_inputs(inputs: Array, span: range, values: Array) -> None:
    """From one network's ``inputs[d, b]``."""
    for place in range(lane(), inputs.shape[0] * _ROWS, lanes()):
        feature = place // _ROWS
        row = place - feature * _ROWS
        if span.start + row < span.stop:
            values[feature * _LINE + row] = inputs[feature, span.start + row]


@helper
def _activate(design: _Design, layer: int, rows: int, parameters: Array, values: Array) -> None:
    """Add the biases to a hidden layer's outputs, and apply f."""
    units, _, start, _, _ = _matrix(design, layer, rows, _OUTPUTS)
    first_bias = design.starts[layer, _BIASES]
    for place in range(lane(), units * _ROWS, lanes()):
        unit = int64(uint32(place) // uint32(_ROWS))
        row = place - unit * _ROWS
        if row < rows:
            value = values[start + unit * _LINE + row] + parameters[first_bias + unit]
            values[start + unit * _LINE + row] = activated(design.activation, value)


@helper
def _scores_to_errors(
    network: int, span: range, targets: LabelledRows, terms: LossTerms, values: Array, scores: int
) -> None:
    classes = terms.errors.shape[1]
    for row in range(span.start + lane(), span.stop, lanes()):
        for label in range(classes):
            terms.errors[network, label, row] = values[scores + label * _LINE + row - span.start]
        terms_of_row(network, row, targets, terms)
        for label in range(classes):
            values[scores + label * _LINE + row - span.start] = terms.errors[network, label, row]


@helper
def _sum_errors(design: _Design, layer: int, rows: int, values: Array, gradient: Array) -> None:
    """The gradient of a layer's biases."""
    units, _, start, _, _ = _matrix(design, layer, rows, _OUTPUTS)
    first_bias = design.starts[layer, _BIASES]
    for unit in range(lanes() - 1 - lane(), units, lanes()):  # the last lanes have had the fewest tiles
        total = values[start + unit * _LINE]
        for row in range(1, rows):
            total += values[start + unit * _LINE + row]
        gradient[first_bias + unit] = total


@helper
def _forward(design: _Design, rows: int, parameters: Array, values: Array) -> None:
    """The last layer leaves its biases to the softmax."""
    layers = design.starts.shape[0]
    for layer in range(layers):
        team_sync()
        _multiply(design, layer, rows, parameters, _WEIGHTS, values, _INPUTS, values, _OUTPUTS)
        team_sync()
        if layer + 1 < layers:
            _activate(design, layer, rows, parameters, values)


@helper
def _backward(design: _Design, rows: int, parameters: Array, values: Array, gradient: Array) -> None:
    for layer in range(design.starts.shape[0] - 1, -1, -1):
        team_sync()
        _multiply(design, layer, rows, values, _OUTPUTS, values, _INPUTS + _T, gradient, _WEIGHTS)
        _sum_errors(design, layer, rows, values, gradient)
        if layer > 0:
            team_sync()
            _multiply(design, layer, rows, parameters, _WEIGHTS + _T, values, _OUTPUTS, values, _INPUTS)


@kernel
def _backpropagate(
    network: int,
    span: range,
    /,
    design: _Design,
    parameters: Array,
    inputs: Array,
    targets: LabelledRows,
    terms: LossTerms,
    values: Array,
    gradients: Array,
) -> None:
    """One item is a span of the rows of one network's ``inputs[N, d, b]``. It has a line of the last two arrays."""
    team = network * ((inputs.shape[2] + _ROWS - 1) // _ROWS) + span.start // _ROWS
    rows = span.stop - span.start
    scores = design.starts[design.starts.shape[0] - 1, _OUTPUTS]
    keep_on_chip(values, _MOST_VALUES if design.is_tiny is None else _MOST_VALUES // 2)
    _load_inputs(inputs[network], span, values[team])
    _forward(design, rows, parameters[network], values[team])
    _scores_to_errors(network, span, targets, terms, values[team], scores)
    _backward(design, rows, parameters[network], values[team], gradients[team])
