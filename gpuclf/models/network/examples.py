"""The rows from which networks learn: their order in each epoch, and the gathering of a minibatch."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from gpuclf.backend import Array, Namespace, fused, namespace, slices
from gpuclf.backend.products import as_operand
from gpuclf.core.batch import Batch
from gpuclf.models.network.standardizing import Scaling
from gpuclf.ops.random import Offset, bits

_PLACE_BITS = 32  # the other 31 bits of a sort key are random
_WIDE = 128  # features, from which a CPU multiplies the transposed rows more quickly than it copies them


class Minibatches(NamedTuple):
    """Some passes of N networks over their examples, one after another. Each is ``[steps, N, b]``."""

    rows: Array
    labels: Array
    weights: Array


class Examples(NamedTuple):
    """The present rows of each member, in their order in X. After them come repeats of the first, with weight 0."""

    rows: Array  # [members, length] positions in X, whose data sets lie end to end
    labels: Array  # [members, length]
    weights: Array  # [members, length]
    counts: Array  # [D, M, 1] of present rows
    batch_size: int  # which divides the length

    @classmethod
    def of(cls, batch: Batch, weights: Array, most_at_once: int) -> Self:
        """For ``weights[D, M, n]``."""
        xp = batch.xp
        counts = xp.count_nonzero(weights, axis=2, keepdims=True)
        longest = max(int(xp.max(counts)), 1)
        batch_size = min(longest, most_at_once)
        places = xp.arange(-(-longest // batch_size) * batch_size)
        is_present = places < counts
        present_first = xp.argsort(xp.astype(weights == 0, xp.int8), axis=2, stable=True)
        rows = xp.take_along_axis(present_first, xp.where(is_present, places, 0), axis=2)
        labels = xp.take_along_axis(xp.broadcast_to(batch.y, weights.shape), rows, axis=2)
        weights = xp.where(is_present, xp.take_along_axis(weights, rows, axis=2), 0.0)
        rows = rows + xp.arange(batch.n_sets)[:, None, None] * batch.n_rows
        rows, labels, weights = (xp.reshape(table, (-1, places.shape[0])) for table in (rows, labels, weights))
        return cls(rows, labels, weights, counts, batch_size)

    def in_order(self, members: Array, epochs: int = 1) -> Minibatches:
        """For networks of these ``members[N]``."""
        length = self.rows.shape[1]
        return self._minibatches(members, namespace(members).arange(epochs * length)[None, :] % length)

    def shuffled(self, members: Array, counts: Array, seeds: Array, epochs: range) -> Minibatches:
        """In an order that depends only on each network's ``counts[N]`` of rows and ``seeds[N]``, and on the epoch."""
        xp = namespace(seeds)
        places = xp.arange(self.rows.shape[1])
        first = Offset.NETWORK_SHUFFLES.value + epochs.start
        streams = bits(seeds[:, None], xp.arange(first, first + len(epochs), dtype=xp.int64))
        keys = _sort_keys(bits(streams[..., None], places), places, counts[:, None, None])
        return self._minibatches(members, xp.sort(keys, axis=2, stable=False))

    def _minibatches(self, members: Array, keys: Array) -> Minibatches:
        """``keys[N|1, ...]`` have each example's place in their low bits."""
        xp = namespace(members)
        length = self.rows.shape[1]
        by_step = xp.permute_dims(xp.reshape(keys, (keys.shape[0], -1, self.batch_size)), (1, 0, 2))
        positions = xp.contiguous(_positions(by_step, members[:, None], length))
        return Minibatches(*(xp.reshape(table, (-1,))[positions] for table in (self.rows, self.labels, self.weights)))


@fused
def _sort_keys(xp: Namespace, draws: Array, places: Array, counts: Array) -> Array:
    """Random bits above each example's place. The repeats with no weight sort last."""
    return (xp.where(places < counts, draws >> _PLACE_BITS, 2**31 - 1) << _PLACE_BITS) | places


@fused
def _positions(xp: Namespace, keys: Array, members: Array, length: int) -> Array:
    """Of examples in a flattened table."""
    return members * length + (keys & (2**_PLACE_BITS - 1))


def gather_inputs(X: Array, rows: Array, scaling: Scaling | None, most_rows: int, dtype: Any) -> Iterator[Array]:
    """``[N, d, b]`` for each step of ``rows[steps, N, b]``, from ``X[D·n, d]``, several steps at a time."""
    xp = namespace(rows)
    steps, networks, batch_size = rows.shape
    for block in slices(steps, max(most_rows // (networks * batch_size), 1)):
        some = rows[block, ...]
        values = xp.reshape(xp.take(X, xp.reshape(some, (-1,)), axis=0), (*some.shape, -1))
        yield from xp.unstack(dense_inputs(values, scaling, dtype))


def dense_inputs(X: Array, scaling: Scaling | None, dtype: Any) -> Array:
    """``[..., d, b]`` from ``X[..., b, d]``, in a memory order that `Products` takes."""
    xp = namespace(X)
    values = X.mT if X.shape[-1] >= _WIDE else xp.contiguous(X.mT)
    values = values if scaling is None else scaling.apply(values)
    return as_operand(xp.astype(values, dtype, copy=False))
