"""Training many networks side by side, each until its own stopping rule ends it.

There is one network for each member and candidate, N = D·M·P in all. Those that have stopped are dropped after each
epoch, or on a GPU after a few. On a CPU they go in groups sized to the cache, one group to a thread.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpuclf.backend import Array, Namespace, blocks_at_once, fused, map_arrays, map_blocks, namespace, progress
from gpuclf.models.network.solver.adam import AdamState
from gpuclf.models.network.solver.epoch import Epoch, Networks, Trainer
from gpuclf.ops.scatter import put

_WORTH_THREADS = 2_000_000  # multiplications in a forward pass; with fewer, threads only wait for the interpreter
# A step holds the interpreter's lock as long for one network as for many, so threads take larger groups.
_THREADED_GROUP_FACTOR = 2
_SCORE_ROUNDING = 1e-12  # so that the order of a sum of weights picks no epoch


class Training(NamedTuple):
    parameters: Array  # [N, size]
    losses: Array  # [N, epochs]; NaN after a network's last
    scores: Array | None  # [N, epochs] likewise: the accuracy on the held-out rows
    converged: Array  # [N]
    diverged: Array  # [N]


class _Running(NamedTuple):
    """The R networks that have not been dropped."""

    places: Array  # [R] among all N
    networks: Networks
    state: AdamState
    kept: Array  # [R, size] the parameters that it would end with
    best: Array  # [R] score
    stalled: Array  # [R] epochs in a row without progress
    goes_on: Array  # [R] false from its last epoch until it is dropped

    def only(self, some: Array) -> "_Running":
        return map_arrays(lambda table: namespace(table).take(table, some, axis=0), self)


@np.errstate(all="ignore")
def train(trainer: Trainer, networks: Networks, initial: Array) -> Training:
    """From the ``initial[N, size]`` parameters. With held-out rows, each network ends as at its best epoch."""
    xp = namespace(initial)
    count = initial.shape[0]
    schedule = trainer.schedule
    running = _Running(
        places=xp.arange(count),
        networks=networks,
        state=AdamState(xp.asarray(initial, copy=True), xp.zeros_like(initial), xp.zeros_like(initial)),
        kept=initial,
        best=xp.full(count, -math.inf, dtype=xp.float64),
        stalled=xp.zeros(count, dtype=xp.float64),
        goes_on=xp.ones(count, dtype=xp.bool),
    )
    final = initial
    losses = []
    scores = []
    done = 0
    progress.expect("epochs", schedule.max_iter)
    while done < schedule.max_iter and running.places.shape[0] > 0:
        running, new_losses, new_scores = _until_some_stop(trainer, running, done)
        done += len(new_losses)
        no_value = xp.full((count, len(new_losses)), math.nan, dtype=xp.float64)
        losses.append(put(no_value, running.places, xp.stack(new_losses, axis=1)))
        if new_scores:
            scores.append(put(no_value, running.places, xp.stack(new_scores, axis=1)))
        final = put(final, running.places, running.kept)
        running = running.only(xp.nonzero(running.goes_on)[0])

    curves = xp.concat(losses, axis=1)
    longest = int(xp.max(xp.count_nonzero(~xp.isnan(curves), axis=1)))
    diverged = xp.any(xp.isinf(curves), axis=1)
    return Training(
        parameters=xp.where(diverged[:, None], initial, final),  # a failed network must still give finite scores
        losses=xp.contiguous(curves[:, :longest]),
        scores=xp.contiguous(xp.concat(scores, axis=1)[:, :longest]) if scores else None,
        converged=put(xp.ones(count, dtype=xp.bool), running.places, xp.zeros_like(running.places, dtype=xp.bool)),
        diverged=diverged,
    )


def _until_some_stop(trainer: Trainer, running: _Running, first: int) -> tuple[_Running, list[Array], list[Array]]:
    """Train from the ``first`` epoch on. Also returns each epoch's losses, and any held-out accuracies."""
    xp = namespace(running.places)
    schedule = trainer.schedule
    places, networks, state, kept, best, stalled, goes_on = running
    at_once = trainer.epochs_at_once(places.shape[0])
    losses = []
    scores = []
    for start in range(first, schedule.max_iter, at_once):
        numbers = range(start, min(start + at_once, schedule.max_iter))
        for epoch in _epochs_in_groups(trainer, networks, state, numbers):
            took_part = goes_on
            loss, best, stalled, improved, goes_on = _stopping_rule(
                epoch.loss, epoch.score, took_part, best, stalled, schedule.tol, schedule.n_iter_no_change
            )
            losses.append(loss)
            if trainer.held_out is not None:
                scores.append(xp.where(took_part, epoch.accuracy, math.nan))
            state = epoch.state
            is_kept = took_part if trainer.held_out is None else improved
            kept = xp.where(is_kept[:, None], state.parameters, kept)
        progress.advance("epochs", len(numbers))
        if not bool(xp.all(goes_on)):
            break
    return _Running(places, networks, state, kept, best, stalled, goes_on), losses, scores


@fused
def _stopping_rule(
    xp: Namespace, loss: Array, score: Array, took_part: Array, best: Array, stalled: Array, tol: float, patience: float
) -> tuple[Array, Array, Array, Array, Array]:
    """The loss to record, the best score, the epochs without progress, whether this is best, and whether to go on."""
    stalled = xp.where(score >= best + tol - _SCORE_ROUNDING, 0.0, stalled + 1)
    improved = took_part & (score > best + _SCORE_ROUNDING)
    goes_on = took_part & (stalled <= patience) & (loss < math.inf)
    return xp.where(took_part, loss, math.nan), xp.where(improved, score, best), stalled, improved, goes_on


def _epochs_in_groups(trainer: Trainer, networks: Networks, state: AdamState, numbers: range) -> Iterable[Epoch]:
    xp = namespace(networks.seed)
    count = networks.seed.shape[0]
    rows = trainer.examples.batch_size
    most = trainer.group_size
    threads = blocks_at_once(xp)
    if threads > 1 and count * trainer.architecture.size * rows > _WORTH_THREADS:  # equal shares for the threads
        groups_a_thread = -(-count // (_THREADED_GROUP_FACTOR * most * threads))
        most = -(-count // (groups_a_thread * threads))
    if count <= most or len(numbers) > 1:
        return trainer.epochs(networks, state, numbers)

    @np.errstate(all="ignore")
    def epoch_of(group: slice) -> Epoch:
        (epoch,) = trainer.epochs(*map_arrays(lambda table: table[group, ...], (networks, state)), numbers)
        return epoch

    states, *measures = zip(*map_blocks(xp, epoch_of, count, most), strict=True)
    return [Epoch(AdamState(*map(xp.concat, zip(*states, strict=True))), *map(xp.concat, measures))]
