"""One pass of N networks over their rows, a minibatch at a time."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuclf.backend import Array, Namespace, block_size, fused, namespace
from gpuclf.backend.products import Products
from gpuclf.models.network.adam import AdamState, AdamSteps, adam_constants, adam_update, corrected_rate
from gpuclf.models.network.examples import Examples, gather_inputs
from gpuclf.models.network.layers import Architecture, Backpropagation, ForwardPass
from gpuclf.models.network.sparse_inputs import SparseInputs, gather_sparse_inputs
from gpuclf.models.network.standardizing import Scaling
from gpuclf.ops.classwise import best_class, safe_divide
from gpuclf.ops.softmax import LabelledRows, loss_terms
from gpuclf.ops.sparse import SparseRows

_LARGEST_SQUARES = 1e60  # a network whose squared weights add up to more has diverged
_GATHERING_BYTES = 64  # for one value of X: its copies on the way to a minibatch, and room for the step's own arrays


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
    _idle: list[Backpropagation] = field(default_factory=list)  # left by earlier epochs, on any thread

    @np.errstate(all="ignore")
    def epoch(self, networks: Networks, state: AdamState, number: int) -> Epoch:
        """A minibatch's loss is (Σ w · log loss + alpha/2 · |weights|²) / Σ w, and an epoch's their mean by rows.

        The state may be updated in place.
        """
        xp = namespace(networks.seed)
        if self.schedule.shuffle:
            rows, labels, weights = self.examples.shuffled(networks.member, networks.n_rows, networks.seed, number)
        else:
            rows, labels, weights = self.examples.in_order(networks.member)
        totals = xp.sum(weights, axis=2)  # [steps, N]
        shares = safe_divide(weights, totals[..., None])
        penalties = safe_divide(networks.alpha, totals)
        betas = (self.schedule.beta_1, self.schedule.beta_2)
        n_rows = xp.astype(networks.n_rows, xp.float64)
        sizes, rates = _sizes_and_rates(
            self._step_numbers, n_rows, networks.learning_rate, float(rows.shape[2]), float(number), *betas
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
        row_losses = []
        for step, inputs in enumerate(self._inputs(rows, networks.scaling)):
            # The last layer's biases are the last parameters.
            targets = LabelledRows(labels[step, ...], shares[step, ...], state.parameters, networks.trained)
            gradient, losses = backpropagate(layers, inputs, targets)
            row_losses.append(losses)
            state = adam_update(state, gradient, steps, step)
            if not xp.compiled:  # the kernel updates the parameters in place, under the layers' views
                layers = self.architecture.layers(state.parameters)
        self._idle.append(backpropagate)

        log_losses = xp.sum(shares * xp.reshape(xp.concat(row_losses), shares.shape), axis=2)
        summed = xp.sum(_summed_losses(sizes, log_losses, penalties, squares), axis=0)
        loss = safe_divide(summed, n_rows)
        loss = _unless_diverged(loss, xp.max(state.square, axis=1), self._squared_weights(state))
        if self.held_out is None:
            return Epoch(state, loss, -loss, loss)
        return self._validated(networks, state, loss, self.held_out)

    @cached_property
    def group_size(self) -> int:
        """The networks whose steps fit in the cache, or on a GPU in free memory."""
        return block_size(self._xp, step_bytes(self.architecture, self.examples.batch_size))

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

    def _take_backpropagation(self, networks: int) -> Backpropagation:
        """That of an earlier epoch, if it suits. For a small network, making one costs as much as a step."""
        with suppress(IndexError):
            if (idle := self._idle.pop()).gradient.shape[0] == networks:
                return idle
        return Backpropagation(Products(self._xp, self._dtype), self.architecture, networks, self.examples.batch_size)

    def _inputs(self, rows: Array, scaling: Scaling | None) -> Iterator[Array | SparseInputs]:
        gather = gather_sparse_inputs if self.architecture.sparse else gather_inputs
        return gather(self.X, rows, scaling, self._gathered_rows, self._dtype)

    @cached_property
    def _step_numbers(self) -> Array:
        """``[steps, 1]``."""
        xp = self._xp
        return xp.arange(self.examples.rows.shape[1] // self.examples.batch_size, dtype=xp.float64)[:, None]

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
    step: Array,
    n_rows: Array,
    learning_rate: Array,
    batch_size: float,
    epoch: float,
    beta_1: float,
    beta_2: float,
) -> tuple[Array, Array]:
    """Each minibatch's rows, and Adam's rate. Both are 0 once a network with fewer rows than others has run out."""
    size = xp.maximum(xp.minimum(n_rows - step * batch_size, batch_size), 0.0)
    time = epoch * xp.ceil(n_rows / batch_size) + step + 1
    return size, xp.where(size > 0, corrected_rate(xp, learning_rate, time, beta_1, beta_2), 0.0)


@fused
def _summed_losses(xp: Namespace, sizes: Array, log_losses: Array, penalties: Array, squares: Array) -> Array:
    return sizes * (log_losses + 0.5 * penalties * squares)


@fused
def _unless_diverged(xp: Namespace, loss: Array, largest_squared_gradient: Array, squared_weights: Array) -> Array:
    is_sound = xp.isfinite(loss + largest_squared_gradient) & (squared_weights < _LARGEST_SQUARES)
    return xp.where(is_sound, loss, math.inf)


def step_bytes(architecture: Architecture, rows: int) -> int:
    """What one network works on in a step of that many rows: values and errors, Adam's state and the gradient."""
    widths = architecture.widths[1:] if architecture.sparse else architecture.widths
    return np.dtype(architecture.precision).itemsize * (2 * rows * sum(widths) + 5 * architecture.size)
