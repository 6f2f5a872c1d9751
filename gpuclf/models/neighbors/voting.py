"""k-NN on a batch: one search at the largest k answers every ``n_neighbors`` and every ``weights``."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from gpuclf.backend import Array, Namespace, batch_size, fused, map_blocks, move, namespace, to_host
from gpuclf.backend.devices import csr_matrix_of
from gpuclf.core.batch import Batch, Fitted, Path, Status
from gpuclf.models.neighbors.geometry import Geometry
from gpuclf.models.neighbors.search import (
    UNIFORM,
    Index,
    Majority,
    Neighbors,
    Votes,
    map_neighbors,
    repeat_copies,
    sum_votes,
    wastes_pairs,
)
from gpuclf.ops.rows import is_sparse, stored
from gpuclf.ops.sparse import SparseRows

POWERS = {"uniform": 0, "distance": 1, "inverse_square": 2}


class Candidate(NamedTuple):
    k: int
    weights: str | Callable[[Array], Array]

    @classmethod
    def of(cls, model: Any) -> "Candidate":
        return cls(int(model.n_neighbors), model.weights or "uniform")


# A power of the distance serves every k. A user's function may look at the whole list, so it comes with its k.
Scheme: TypeAlias = int | Candidate


@fused
def _ratio_to(xp: Namespace, distances: Array, nearest: Array) -> Array:
    return xp.where(distances == 0, 1.0, nearest / distances)


@np.errstate(invalid="ignore")
def inverse_power(distances: Array, power: int) -> Array:
    """Weights ``1 / distance**power`` for lists ``[..., k, q]``. Exact matches, if any, share the whole vote."""
    ratio = _ratio_to(distances, distances[..., :1, :])  # relative, so that nothing overflows
    return ratio if power == 1 else ratio * ratio


def _custom_weights(distances: Array, candidate: Candidate) -> Array:
    """A user's function, which takes and returns ``[queries, k]``."""
    xp = namespace(distances)
    assert callable(candidate.weights)
    voting = distances[..., : candidate.k, :].mT
    table = xp.reshape(voting, (-1, voting.shape[-1]), copy=True)
    weights = xp.asarray(candidate.weights(table), dtype=xp.float64)
    if weights.shape != table.shape:
        raise ValueError(f"The weights function must return the shape {table.shape} it is given, not {weights.shape}.")
    if not bool(xp.all(xp.isfinite(weights)) & xp.all(xp.sum(weights, axis=1) != 0)):
        raise ValueError("The weights function gave NaN or infinity, or zero weights to all neighbors of a sample.")
    return xp.concat(
        [xp.reshape(weights, voting.shape).mT, xp.zeros_like(distances[..., voting.shape[-1] :, :])], axis=-2
    )


def _weigh(distances: Array, schemes: list[Scheme]) -> Array:
    """``[S, ..., k, q]``: the neighbours' weights under each scheme."""
    xp = namespace(distances)
    tables = [
        inverse_power(distances, scheme) if isinstance(scheme, int) else _custom_weights(distances, scheme)
        for scheme in schemes
    ]
    if not tables:
        return xp.empty((0, *distances.shape), dtype=xp.float64)
    return tables[0][None, ...] if len(tables) == 1 else xp.stack(tables)


@dataclass(frozen=True)
class FittedNeighbors(Fitted):
    """The training rows of a batch. The index over them is built at the first query on each device."""

    X: Array  # [D, n, d], or `SparseRows`
    targets: Array  # [D, M|1, n] float64 class codes or values
    copies: Array | None  # [D, M|1, n] float64
    most_rows: int  # of any member, copies included
    repeats: bool  # whether any row has more than one copy
    status: Array
    n_classes: int | None  # None for regression
    geometry: Geometry
    candidates: tuple[Candidate, ...]
    choices: tuple[tuple[int, ...], ...]  # [D][P] positions in candidates, which stay on the host

    @cached_property
    def index(self) -> Index:
        xp = namespace(self.targets)
        sets, _, n = self.targets.shape
        present = xp.ones((sets, 1, n), dtype=xp.bool) if self.copies is None else self.copies > 0
        return self.geometry.index(self.X, present)

    def scores(self, X: Array) -> Array:
        return self._read_votes(X, lambda votes: votes, self.n_classes or 1)

    def labels(self, X: Array) -> Array:
        xp = namespace(X)
        winners = self._read_votes(X, lambda votes: xp.astype(self.to_labels(votes), xp.float64), 1)
        return xp.astype(winners[..., 0, :], xp.int64)

    def _read_votes(self, X: Array, read: Callable[[Array], Array], width: int) -> Array:
        """``[D, M, P, width, q]``: what ``read`` makes of the votes ``[D, M, P, K, q]``, a block of them at a time."""
        xp = namespace(X)
        sets, members, length = self.status.shape
        if not is_sparse(X) and wastes_pairs(self.index, X):
            parts = map_blocks(xp, lambda one: self._alone(one)._read_votes(X[:, one, ...], read, width), members, 1)
            return xp.concat(parts, axis=1)
        k, schemes, scheme_of = self._plan()
        counts, scheme_on_device = move((k, scheme_of), xp)

        def answer(shares: Array) -> Array:
            return xp.reshape(read(shares), (*shares.shape[:2], length * width, -1))

        def vote(found: Neighbors, block: slice) -> Array:
            if self.copies is not None and self.repeats:
                found = repeat_copies(found, self.copies[block, ...])
            votes = Votes(
                rows=found.rows,
                targets=self.targets[block, ...],
                weights=_weigh(self.geometry.distances(found.distances), schemes),
                counts=counts[block, :],
                schemes=scheme_on_device[block, :],
                classes=self.n_classes or 1,
                regression=self.n_classes is None,
            )
            return answer(sum_votes(votes, members))

        majority = None
        if self.n_classes is not None and length == 1 and not self.repeats:
            uniform = scheme_of[:, 0] == UNIFORM
            majority = Majority(uniform, self.targets, self.n_classes, lambda shares: answer(shares[:, :, None, ...]))
        lead = (sets, members, length * width)
        answers = map_neighbors(self.index, self.geometry.queries(X), k.max(axis=1), vote, lead, majority)
        return xp.reshape(answers, (sets, members, length, width, -1))

    def _alone(self, member: slice) -> Self:
        """One member on its own rows. The last row stays too, since it votes for neighbours that do not exist."""
        assert self.copies is not None
        xp = namespace(self.copies)
        n = self.X.shape[1]
        (rows,) = xp.nonzero(xp.any(self.copies[:, member, :] > 0, axis=(0, 1)) | (xp.arange(n) == n - 1))
        targets = self.targets if self.targets.shape[1] == 1 else self.targets[:, member, :]
        return replace(
            self,
            X=xp.take(self.X, rows, axis=1),
            targets=xp.take(targets, rows, axis=2),
            copies=xp.take(self.copies[:, member, :], rows, axis=2),
            status=self.status[:, member, :],
        )

    def neighbors(self, X: Array, k: int) -> Neighbors:
        """The k nearest distinct rows to queries ``[D, M|1, q, d]``, or to the rows of a CSR matrix."""
        xp = namespace(X)
        sets, askers = (1, 1) if is_sparse(X) else X.shape[:2]
        members = max(askers, self.index.space.present.shape[1])

        def both(found: Neighbors, _: slice) -> Array:
            return xp.concat([self.geometry.distances(found.distances), xp.astype(found.rows, xp.float64)], axis=2)

        table = map_neighbors(self.index, self.geometry.queries(X), np.full(sets, k), both, (sets, members, 2 * k))
        return Neighbors(table[:, :, :k, :], xp.astype(table[:, :, k:, :], xp.int64))

    def training_rows(self) -> Any:
        """Of the first data set: ``[n, d]``, or a CSR matrix."""
        if isinstance(self.X, SparseRows):
            return csr_matrix_of(self.X.values, self.X.columns, self.X.starts, (self.X.n_rows, self.X.n_features))
        return self.X[0, ...]

    def _plan(self) -> tuple[np.ndarray, list[Scheme], np.ndarray]:
        """On the host: k ``[D, P]``, the schemes in use, and each candidate's position among them or `UNIFORM`."""
        choices = np.asarray(self.choices)
        # A k that fails for every member should not lengthen the search.
        k = np.asarray([c.k if c.k <= self.most_rows else 1 for c in self.candidates])
        wanted = [c if callable(c.weights) else POWERS[c.weights] for c in self.candidates]
        used = dict.fromkeys(wanted[choice] for choice in np.unique(choices))
        schemes = [scheme for scheme in used if scheme != POWERS["uniform"]]
        scheme_of = np.asarray([schemes.index(scheme) if scheme in schemes else UNIFORM for scheme in wanted])
        return k[choices], schemes, scheme_of[choices]

    def block_rows(self, width: int) -> int:
        # Large blocks put more queries near each other; the search cuts them up again. Asking for the index
        # here also builds it once, before threads share out the blocks.
        sets, members, candidates = self.status.shape
        points = self.index.space.points
        if not isinstance(points, SparseRows):  # then sparse queries are made dense
            width = max(width, points.shape[2])
        return batch_size(namespace(self.status), 16 * sets * members * (candidates * width + 2))

    def explain(self, status: Status) -> str:
        k = max(self.candidates[choice].k for row in self.choices for choice in row)
        rows = f"n_samples = {self.targets.shape[2]}" if self.copies is None else "a fold or bag has fewer"
        return f"n_neighbors = {k} needs at least as many training rows, but {rows}. Lower n_neighbors."

    def pick(self, data_set: int, member: int, candidate: int) -> Self:
        def narrow(array: Array) -> Array:
            place = min(member, array.shape[1] - 1)
            return array[data_set : data_set + 1, place : place + 1, :]

        return replace(
            self,
            X=self.X if isinstance(self.X, SparseRows) else self.X[data_set : data_set + 1, ...],
            targets=narrow(self.targets),
            copies=None if self.copies is None else narrow(self.copies),
            status=narrow(self.status)[..., candidate : candidate + 1],
            candidates=(self.candidates[self.choices[data_set][candidate]],),
            choices=((0,),),
        )


def fit_neighbors(batch: Batch, path: Path, geometry: Geometry) -> FittedNeighbors:
    """Keep a batch's rows. A candidate fails for a member that has fewer than k of them."""
    xp = batch.xp
    sets = batch.n_sets
    geometry.check(stored(batch.X), training=True)

    def own(array: Array, dtype: Any) -> Array:
        """A copy for every data set, so that later changes to the caller's array do not reach the model."""
        copy = xp.empty((sets, *array.shape[1:]), dtype=dtype)
        copy[...] = xp.astype(array, dtype, copy=False)
        return copy

    copies = None if batch.weights is None else own(batch.weights, xp.float64)
    if copies is None:
        rows = float(batch.n_rows)
        most_rows = batch.n_rows
        most_copies = 1
    else:
        rows = xp.sum(copies, axis=-1, keepdims=True)
        most_rows, most_copies = to_host(xp.stack([xp.max(rows), xp.max(copies)])).tolist()
    status = xp.zeros((sets, batch.n_members, path.length), dtype=xp.int64)
    wanted = path.values(xp, lambda model: min(int(model.n_neighbors), sys.maxsize))
    status = xp.where(wanted > rows, int(Status.FAILED), status)
    return FittedNeighbors(
        X=SparseRows.of(batch.X.copy()) if is_sparse(batch.X) else own(batch.X, batch.X.dtype),
        targets=own(batch.y, xp.float64),
        copies=copies,
        most_rows=int(most_rows),
        repeats=most_copies > 1,
        status=status,
        n_classes=None if batch.classes is None else batch.n_classes,
        geometry=geometry,
        candidates=tuple(map(Candidate.of, path.models)),
        choices=tuple(map(tuple, np.broadcast_to(path.index, (sets, path.length)).tolist())),
    )
