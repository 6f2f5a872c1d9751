"""The first layer on sparse rows, which only kernels take.

Its weights are held as ``[N, d, units]``, so that an entry of X meets one run of them. Standardising turns the zeros of
a feature into another number, its *background*. An input is that background, plus an entry where X has one.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuclf.backend import Array, kernel, namespace, slices, spans
from gpuclf.models.network.standardizing import Scaling
from gpuclf.ops.segments import gather
from gpuclf.ops.sparse import SparseRows


class SparseInputs(NamedTuple):
    """b rows for each of N networks."""

    by_row: SparseRows  # a line for each network and row, whose columns are features
    by_feature: SparseRows | None  # a line for each network and feature, whose columns are rows; only for training
    background: Array | None  # [N, d, 1]; None if no network standardises


def sparse_sums(table: Array, inputs: SparseInputs, out: Array) -> Array:
    """``out[N, units, b]``, set to the weights with which each line of ``table[N, any]`` starts, times the inputs."""
    xp = namespace(out)
    networks, units, rows = out.shape
    weights = xp.reshape(table[:, : inputs.by_row.n_features * units], (networks, -1, units))
    sums = xp.empty((networks, rows, units), dtype=out.dtype)
    sums[...] = 0.0 if inputs.background is None else inputs.background.mT @ weights
    _add_products(inputs.by_row, table, xp.reshape(sums, (networks, -1)), rows, units)
    out[...] = sums.mT
    return out


def sparse_gradient(errors: Array, inputs: SparseInputs, out: Array) -> Array:
    """Start each line of ``out[N, size]`` with the inputs times the ``errors[N, units, b]``, and return that part."""
    assert inputs.by_feature is not None
    xp = namespace(out)
    networks, units, _ = errors.shape
    features = inputs.by_row.n_features
    gradient = xp.reshape(out[:, : features * units], (networks, features, units))
    if inputs.background is None:
        gradient[...] = 0.0
    else:
        xp.multiply(inputs.background, xp.sum(errors, axis=2)[:, None, :], out=gradient)
    _add_products(inputs.by_feature, xp.reshape(xp.contiguous(errors.mT), (networks, -1)), out, features, units)
    return gradient


@kernel
def _add_weighted_runs(
    network: int, line: int, units: range, /, matrix: SparseRows, lines: int, width: int, table: Array, out: Array
) -> None:
    """One item is a span of one line of a product. Each entry of the matrix's line adds a multiple of a run."""
    first = matrix.starts[network * lines + line]
    end = matrix.starts[network * lines + line + 1]
    for entry in range(first, end, 2):  # memory is read faster two runs at a time
        second = min(entry + 1, end - 1)
        run = matrix.columns[entry] * width
        other_run = matrix.columns[second] * width
        value = matrix.values[entry]
        other_value = matrix.values[second] if second > entry else value - value  # 0 in the same precision
        for unit in units:
            terms = value * table[network, run + unit] + other_value * table[network, other_run + unit]
            out[network, line * width + unit] += terms


def _add_products(matrix: SparseRows, table: Array, out: Array, lines: int, width: int) -> None:
    """Add each network's ``lines`` of the matrix times its ``table[N, any]``, read as runs of ``width``, to ``out``."""
    grid = (out.shape[0], lines, spans(namespace(out), width, cpu=1024))
    usual_entries = matrix.values.shape[0] / matrix.n_rows
    _add_weighted_runs[grid](matrix, lines, width, table, out, steps=(1 + usual_entries) / 4)


def sparse_queries(X: SparseRows, scaling: Scaling | None, networks: int) -> SparseInputs:
    """All the rows for each network."""
    xp = namespace(X.starts)
    rows = X if networks == 1 else X.take(xp.arange(networks * X.n_rows) % X.n_rows)
    by_row, background = _scaled(rows, scaling, networks, X.n_rows, xp.float64)
    return SparseInputs(by_row, None, background)


def gather_sparse_inputs(
    X: SparseRows, rows: Array, scaling: Scaling | None, most_rows: int, dtype: Any
) -> Iterator[SparseInputs]:
    """For each step of ``rows[steps, N, b]``, several steps at a time."""
    xp = namespace(rows)
    steps, networks, batch_size = rows.shape
    features = X.n_features
    for block in slices(steps, max(most_rows // (networks * batch_size), 1)):
        count = block.stop - block.start
        by_row, background = _scaled(X.take(xp.reshape(rows[block, ...], (-1,))), scaling, networks, batch_size, dtype)
        # Each minibatch gets columns of its own, so that one transpose serves them all.
        columns = by_row.entry_rows() // batch_size * features + by_row.columns
        by_feature = by_row._replace(columns=columns, n_features=count * networks * features).transposed()
        by_feature = by_feature._replace(columns=by_feature.columns % batch_size)
        for step in range(count):
            yield SparseInputs(_share(by_row, step, count), _share(by_feature, step, count), background)


def _share(matrix: SparseRows, number: int, count: int) -> SparseRows:
    """One of ``count`` equal shares of the lines. It keeps all the entries, since cutting those would be a wait."""
    lines = matrix.n_rows // count
    return matrix._replace(starts=matrix.starts[number * lines : (number + 1) * lines + 1])


def _scaled(
    X: SparseRows, scaling: Scaling | None, networks: int, each: int, dtype: Any
) -> tuple[SparseRows, Array | None]:
    """The scaled rows less the background, and that background. The networks take turns, with ``each`` rows."""
    xp = namespace(X.starts)
    if scaling is None:
        return X._replace(values=xp.astype(X.values, dtype, copy=False)), None
    background = scaling.apply(xp.zeros((), dtype=xp.float64))
    network = xp.zeros(1, dtype=xp.int64) if networks == 1 else X.entry_rows() // each % networks
    cells = network * X.n_features + X.columns
    centre, scale = (gather(table, cells) for table in (scaling.centre, scaling.scale))
    values = Scaling(centre, scale, gather(scaling.standardized, network)).apply(X.values) - gather(background, cells)
    return X._replace(values=xp.astype(values, dtype, copy=False)), xp.astype(background, dtype, copy=False)
