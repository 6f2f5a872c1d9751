"""Passes of N networks over their rows, a minibatch at a time."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuclf.backend import Array, Namespace, block_size, fused, namespace
from gpuclf.backend.products import Products
from gpuclf.models.network.examples import Examples, gather_inputs
from gpuclf.models.network.layers import Architecture, Backpropagation, ForwardPass
from gpuclf.models.network.solver.adam import AdamState, AdamSteps, adam_constants, adam_update, corrected_rate
from gpuclf.models.network.solver.small import SmallBackpropagation, gradient_bytes, is_small
from gpuclf.models.network.sparse_inputs import SparseInputs, gather_sparse_inputs
from gpuclf.models.network.standardizing import Scaling
from gpuclf.ops.classwise import best_class, safe_divide
from gpuclf.ops.softmax import LabelledRows, loss_terms
from gpuclf.ops.sparse import SparseRows

_LARGEST_SQUARES = 1e60  # a network whose squared weights add up to more has diverged
_GATHERING_BYTES = 64  # for one value of X: its copies on the way to a minibatch, and room for the step's own arrays
# A GPU prepares several short epochs at once, within these limits. A network that has stopped trains on to their end.
_EPOCHS_AT_ONCE = 8
_STEPS_AT_ONCE = 128
_ROWS_AT_ONCE = 1 << 23  # of all networks
_PREPARED_BYTES = 128  # for each of those rows


@dataclass(frozen=True)
class Schedule:
    """The settings that all the networks have in common, under the names of the estimator's parameters."""

    batch_size: int
    max_iter: int
    shuffle: bool
    tol: float
    n_iter_no_change: float
    beta_1: float
    beta_2: float
    epsilon: float


class Networks(NamedTuple):
    """What sets each network apart."""

    member: Array  # [N] its line in `Examples`
    n_rows: Array  # [N] that it learns from
    seed: Array  # [N]
    alpha: Array  # [N]
    learning_rate: Array  # [N]
    trained: Array  # [N, K] 1 for an output that learns, and 0 for one that is held
    scaling: Scaling | None  # None if no network standardises


class Epoch(NamedTuple):
    """The networks after one pass over their rows."""

    state: AdamState
    loss: Array  # [N]; infinite if the network has diverged
    score: Array  # [N] minus the log loss on the held-out rows, if there are any; else minus the loss
    accuracy: Array  # [N] on the held-out rows; without early stopping it means nothing


@dataclass(frozen=True)
class Trainer:
    """What all the networks have in common."""

    architecture: Architecture
    schedule: Schedule
    X: Array | SparseRows  # [D·n, d]
    examples: Examples
    held_out: Examples | None  # for early stopping
    _idle: list[Backpropagation | SmallBackpropagation] = field(default_factory=list)  # left by any thread

    def epochs(self, networks: Networks, state: AdamState, numbers: range) -> Iterator[Epoch]:
        """A minibatch's loss is (Σ w · log loss + alpha/2 · |weights|²) / Σ w, and an epoch's their mean by rows.

        The state may be updated in place, so each epoch's lasts only until the next.
        """
        xp = namespace(networks.seed)
        if self.schedule.shuffle:
            rows, labels, weights = self.examples.shuffled(networks.member, networks.n_rows, networks.seed, numbers)
        else:
            rows, labels, weights = self.examples.in_order(networks.member, len(numbers))
        totals = xp.sum(weights, axis=2)  # [steps, N]
        shares = safe_divide(weights, totals[..., None])
        penalties = safe_divide(networks.alpha, totals)
        n_rows = xp.astype(networks.n_rows, xp.float64)
        each = self._steps_in_an_epoch
        step_numbers = xp.arange(numbers.start * each, numbers.stop * each, dtype=xp.float64)[:, None]
        betas = (self.schedule.beta_1, self.schedule.beta_2)
        sizes, rates = _sizes_and_rates(
            step_numbers, n_rows, networks.learning_rate, float(each), float(rows.shape[2]), *betas
        )
        steps = AdamSteps(
            rates=xp.astype(rates, self._dtype, copy=False),
            penalties=xp.astype(penalties, self._dtype, copy=False),
            n_weights=self.architecture.n_weights,
            constants=self._adam_constants,
        )
        squares = self._squared_weights(state)

        backpropagate = self._take_backpropagation(rows.shape[1])
        layers = self.architecture.layers(state.parameters)
        minibatches = self._inputs(rows, networks.scaling)
        for first in range(0, rows.shape[0], each):
            for step in range(first, first + each):
                # The last layer's biases are the last parameters.
                targets = LabelledRows(labels[step, ...], shares[step, ...], state.parameters, networks.trained)
                gradient = backpropagate(step - first, layers, next(minibatches), targets)
                state = adam_update(state, gradient, steps, step)
                if not xp.compiled:  # the kernel updates the parameters in place, under the layers' views
                    layers = self.architecture.layers(state.parameters)

            own = (slice(first, first + each), ...)
            log_losses = xp.sum(shares[own] * backpropagate.losses, axis=2)
            summed = xp.sum(_summed_losses(sizes[own], log_losses, penalties[own], squares), axis=0)
            squares = self._squared_weights(state)
            loss = _mean_unless_diverged(summed, n_rows, xp.max(state.square, axis=1), squares)
            if self.held_out is None:
                yield Epoch(state, loss, -loss, loss)
            else:
                yield self._validated(networks, state, loss, self.held_out)
        self._idle.append(backpropagate)

    def epochs_at_once(self, networks: int) -> int:
        """Preparing an epoch of a few small steps takes a GPU's host longer than the steps do."""
        if not self._is_small or networks > self.group_size:
            return 1
        by_rows = self._rows_at_once // (networks * self.examples.rows.shape[1])
        return max(min(_EPOCHS_AT_ONCE, _STEPS_AT_ONCE // self._steps_in_an_epoch, by_rows), 1)

    @cached_property
    def group_size(self) -> int:
        """The networks whose steps fit in the cache, or on a GPU in free memory."""
        rows = self.examples.batch_size
        extra = gradient_bytes(self.architecture, rows) if self._is_small else 0
        return block_size(self._xp, step_bytes(self.architecture, rows) + extra)

    @cached_property
    def _is_small(self) -> bool:
        return is_small(self._xp, self.architecture, self.examples.batch_size)

    @cached_property
    def _rows_at_once(self) -> int:
        return min(_ROWS_AT_ONCE, block_size(self._xp, _PREPARED_BYTES))

    @property
    def _xp(self) -> Namespace:
        return namespace(self.examples.rows)

    @cached_property
    def _dtype(self) -> Any:
        return getattr(self._xp, self.architecture.precision)

    @cached_property
    def _adam_constants(self) -> Array:
        schedule = self.schedule
        return adam_constants(self._xp, self.architecture.precision, schedule.beta_1, schedule.beta_2, schedule.epsilon)

    @cached_property
    def _gathered_rows(self) -> int:
        X = self.X
        if isinstance(X, SparseRows):  # a minibatch also has a line for each feature
            values = X.values.shape[0] / X.n_rows + X.n_features / self.examples.batch_size
        else:
            values = X.shape[1]
        return block_size(self._xp, _GATHERING_BYTES * values)

    def _take_backpropagation(self, networks: int) -> Backpropagation | SmallBackpropagation:
        """That of an earlier epoch, if it suits. For a small network, making one costs as much as a step."""
        shape = (self._steps_in_an_epoch, networks, self.examples.batch_size)
        with suppress(IndexError):
            if (idle := self._idle.pop()).shape == shape:
                return idle
        if self._is_small:
            return SmallBackpropagation(self._xp, self.architecture, shape)
        return Backpropagation(Products(self._xp, self._dtype), self.architecture, shape)

    def _inputs(self, rows: Array, scaling: Scaling | None) -> Iterator[Array | SparseInputs]:
        gather = gather_sparse_inputs if self.architecture.sparse else gather_inputs
        return gather(self.X, rows, scaling, self._gathered_rows, self._dtype)

    @property
    def _steps_in_an_epoch(self) -> int:
        return self.examples.rows.shape[1] // self.examples.batch_size

    def _squared_weights(self, state: AdamState) -> Array:
        weights = state.parameters[:, : self.architecture.n_weights]
        return self._xp.sum(weights * weights, axis=1, dtype=self._xp.float64)

    def _validated(self, networks: Networks, state: AdamState, loss: Array, examples: Examples) -> Epoch:
        """The score is not the accuracy, which stands still for many epochs while a rare class is being learned."""
        xp = namespace(networks.seed)
        rows, labels, weights = examples.in_order(networks.member)
        shapes = self.architecture.value_shapes(*rows.shape[1:])
        forward = ForwardPass(Products(xp, self._dtype), self.architecture.activation, shapes)
        layers = self.architecture.layers(state.parameters)
        biases = layers[-1].biases.like(layers[-1].weights)
        predicted = []
        row_losses = []
        for step, inputs in enumerate(self._inputs(rows, networks.scaling)):
            scores = forward(layers, inputs)[-1]
            predicted.append(best_class(scores + biases))
            targets = LabelledRows(labels[step, ...], weights[step, ...], state.parameters, networks.trained)
            row_losses.append(loss_terms(scores, targets).losses)
        total = xp.sum(weights, axis=(0, 2))
        right = xp.sum(xp.where(xp.stack(predicted) == labels, weights, 0.0), axis=(0, 2))
        log_loss = xp.sum(weights * xp.stack(row_losses), axis=(0, 2)) / total
        return Epoch(state, loss, -xp.where(total > 0, log_loss, loss), safe_divide(right, total))


@fused
def _sizes_and_rates(
    xp: Namespace,
    step_number: Array,
    n_rows: Array,
    learning_rate: Array,
    steps_in_an_epoch: float,
    batch_size: float,
    beta_1: float,
    beta_2: float,
) -> tuple[Array, Array]:
    """Each minibatch's rows, and Adam's rate. Both are 0 once a network with fewer rows than others has run out."""
    epoch = xp.floor(step_number / steps_in_an_epoch)
    step = step_number - epoch * steps_in_an_epoch
    size = xp.maximum(xp.minimum(n_rows - step * batch_size, batch_size), 0.0)
    time = epoch * xp.ceil(n_rows / batch_size) + step + 1
    return size, xp.where(size > 0, corrected_rate(xp, learning_rate, time, beta_1, beta_2), 0.0)


@fused
def _summed_losses(xp: Namespace, sizes: Array, log_losses: Array, penalties: Array, squares: Array) -> Array:
    return sizes * (log_losses + 0.5 * penalties * squares)


@fused
def _mean_unless_diverged(
    xp: Namespace, summed: Array, n_rows: Array, largest_squared_gradient: Array, squared_weights: Array
) -> Array:
    loss = summed / xp.maximum(n_rows, 1.0)
    is_sound = xp.isfinite(loss + largest_squared_gradient) & (squared_weights < _LARGEST_SQUARES)
    return xp.where(is_sound, loss, math.inf)


def step_bytes(architecture: Architecture, rows: int) -> int:
    """What one network works on in a step of that many rows: values and errors, Adam's state and the gradient."""
    widths = architecture.widths[1:] if architecture.sparse else architecture.widths
    return np.dtype(architecture.precision).itemsize * (2 * rows * sum(widths) + 5 * architecture.size)
