"""Fitting a network for each member and candidate of a batch, and what they learn."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpuclf.backend import Array, batch_size, map_arrays, namespace, to_host
from gpuclf.backend.pool import single_threaded_blas
from gpuclf.backend.products import Products, as_operand
from gpuclf.core.batch import Batch, Path, Status
from gpuclf.core.folds import member_holdout
from gpuclf.core.maths.posterior import LogFit, member_status, refuse_overflow, scored_classes
from gpuclf.core.maths.weighting import present_classes
from gpuclf.models.network.activations import Biases
from gpuclf.models.network.examples import Examples, dense_inputs
from gpuclf.models.network.layers import Architecture, ForwardPass, Layer
from gpuclf.models.network.solver.epoch import Networks, Schedule, Trainer
from gpuclf.models.network.solver.training import train
from gpuclf.models.network.sparse_inputs import sparse_queries
from gpuclf.models.network.standardizing import Scaling, choose_scaling
from gpuclf.ops.moments import OUT_OF_RANGE
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.sparse import SparseRows


@dataclass(frozen=True)
class NetworkFit(LogFit):
    """The first layer's inputs are X after a `Scaling`. The last has a unit for each class."""

    status: Array
    centre: Array  # [D, M, 1, d]
    scale: Array  # [D, M, 1, d]
    standardized: Array  # [D, M, 1] booleans
    weights: tuple[Array, ...]  # for each layer, [D, M, P, outputs, inputs]; the first in either memory order
    biases: tuple[Array, ...]  # for each layer, [D, M, P, outputs]; minus infinity for a class that the member lacks
    activation: str
    losses: Array  # [D, M, P, epochs]; NaN after a network's last
    validation_scores: Array | None  # likewise; None without early stopping
    n_rows: Array  # [D, M, 1] trained on

    @cached_property
    def _scaling(self) -> Scaling | None:
        """``[D, M, 1, d, 1]``, or None if no member standardises."""
        if not bool(namespace(self.status).any(self.standardized)):
            return None
        return Scaling(self.centre[..., None], self.scale[..., None], self.standardized[..., None, None])

    @np.errstate(all="ignore")
    def scores(self, X: Array) -> Array:
        xp = namespace(self.status)
        lead = self.status.shape
        networks = math.prod(lead)
        rows = X.shape[-2]
        layers = [
            Layer(xp.reshape(weights, (networks, *weights.shape[3:])), Biases(_by_network(biases, lead), 0))
            for weights, biases in zip(self.weights, self.biases, strict=True)
        ]
        first = layers[0]
        if is_sparse(X) and xp.compiled:
            scaling = map_arrays(lambda table: _by_network(table, lead), self._scaling)
            inputs = sparse_queries(SparseRows.of(X), scaling, networks)
            layers[0] = first._replace(table=xp.reshape(xp.contiguous(first.weights.mT), (networks, -1)))
        else:
            X = SparseRows.of(X).dense()[None, None, ...] if is_sparse(X) else X
            values = dense_inputs(X[:, :, None, ...], self._scaling, xp.float64)
            inputs = as_operand(xp.reshape(xp.broadcast_to(values, lead + values.shape[3:]), (networks, -1, rows)))
            layers[0] = first._replace(weights=as_operand(first.weights))
        forward = ForwardPass(Products(xp), self.activation, [(networks, b.shape[-1], rows) for b in self.biases])
        scores = forward(layers, inputs)[-1]
        return xp.reshape(refuse_overflow(scores), (*lead, -1, rows)) + self.biases[-1][..., None]

    def block_rows(self, width: int) -> int:
        width += sum(bias.shape[-1] for bias in self.biases[:-1]) // 2
        # Each block reads all the weights, however few entries its rows have.
        within_budget = batch_size(namespace(self.status), 96 * math.prod(self.status.shape) * width)
        return max(super().block_rows(width), min(32 * self.centre.shape[-1] // width, within_budget))

    def explain(self, status: Status) -> str:
        if status is Status.NOT_CONVERGED:
            return "The network was still improving after max_iter epochs. Increase max_iter or learning_rate_init."
        if not np.isinf(to_host(self.losses)).any():
            return OUT_OF_RANGE
        return (
            "The network's weights or gradients overflowed. Lower learning_rate_init or alpha, standardize X, "
            "or scale up a tiny sample_weight."
        )


def fit_networks(
    batch: Batch,
    path: Path,
    architecture: Architecture,
    schedule: Schedule,
    standardize: bool | str,
    validation_fraction: float | None,
) -> NetworkFit:
    """With a ``validation_fraction``, that share of each member's rows is held out for early stopping."""
    xp = batch.xp
    lead = (batch.n_sets, batch.n_members, path.length)
    if architecture.sparse and not xp.compiled:  # the portable version of sparse rows is their dense form
        batch = replace(batch, X=SparseRows.of(batch.X).dense()[None, ...])
        architecture = replace(architecture, sparse=False)

    def by_member(table: Array) -> Array:
        return xp.contiguous(xp.reshape(table, lead + table.shape[1:]))

    def own_weights(layer: Layer) -> Array:
        """Those for sparse rows stay transposed in memory, so that predicting needs no copy of them."""
        return by_member(layer.weights) if layer.table is None else by_member(layer.weights.mT).mT

    scaling, in_range = choose_scaling(batch, standardize)
    weights = batch.row_weights()
    held_out = None
    if validation_fraction is not None:
        holdout = member_holdout(batch, validation_fraction)
        weights = holdout.training(batch).row_weights()
        held_out = Examples.of(batch, holdout.validation_weights(batch), schedule.batch_size)
    present = _by_network(present_classes(batch)[:, :, None, :], lead)
    trained = scored_classes(present)
    is_scaled = bool(xp.any(scaling.standardized))
    examples = Examples.of(batch, xp.where(in_range, weights, 0.0), schedule.batch_size)
    networks = Networks(
        member=xp.arange(math.prod(lead)) // path.length,
        n_rows=_by_network(examples.counts, lead),
        seed=_by_network(batch.seeds[..., None], lead),
        alpha=_by_network(path.values(xp, lambda model: model.alpha), lead),
        learning_rate=_by_network(path.values(xp, lambda model: model.learning_rate_init), lead),
        trained=xp.astype(trained, xp.float64),
        scaling=map_arrays(lambda table: _by_network(table, lead)[..., None], scaling) if is_scaled else None,
    )
    X = SparseRows.of(batch.X) if architecture.sparse else xp.reshape(xp.contiguous(batch.X), (-1, batch.n_features))
    trainer = Trainer(architecture, schedule, X, examples, held_out)
    with single_threaded_blas():  # the products are small, and threads take whole networks
        training = train(trainer, networks, architecture.initial_parameters(networks.seed, present, trained))

    layers = architecture.layers(xp.astype(training.parameters, xp.float64, copy=False))
    biases = [layer.biases.like(layer.weights)[..., 0] for layer in layers]
    biases[-1] = xp.where(present, biases[-1], -math.inf)
    return NetworkFit(
        status=member_status(batch, path, in_range & ~by_member(training.diverged), by_member(training.converged)),
        centre=xp.contiguous(scaling.centre),
        scale=xp.contiguous(scaling.scale),
        standardized=xp.contiguous(scaling.standardized[..., 0]),
        weights=tuple(map(own_weights, layers)),
        biases=tuple(map(by_member, biases)),
        activation=architecture.activation,
        losses=by_member(training.losses),
        validation_scores=None if training.scores is None else by_member(training.scores),
        n_rows=xp.count_nonzero(weights, axis=2, keepdims=True),
    )


def _by_network(table: Array, lead: tuple[int, ...]) -> Array:
    """``[N, ...]`` in C order, from a table whose first three axes broadcast to ``lead``."""
    xp = namespace(table)
    rest = table.shape[3:]
    whole = table if table.shape[:3] == lead else xp.broadcast_to(table, lead + rest)
    return xp.reshape(xp.contiguous(whole), (math.prod(lead), *rest))
