"""The rows of a sweep as Arrow tables.

In memory and in unfinished folders a row carries its candidates' validation scores as one list, at
8 bytes a candidate. The table of candidates is spelled out from it only in pieces, or on request.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclf.backend import slices
from gpuclf.sweep.spec import Cell, Spec

_KEY = [
    ("flag", pa.string()),
    ("noise", pa.float64()),
    ("n", pa.int64()),
    ("extra_features", pa.int64()),
    ("replicate", pa.int64()),
    ("model", pa.string()),
]
KEY = [name for name, _ in _KEY]
TEST_SCORES = ["accuracy", "bayes_accuracy", "excess_risk", "log_loss", "brier", "macro_f1"]

CANDIDATES = pa.schema([*_KEY, ("params", pa.string()), ("val_score", pa.float64())])
RESULTS = pa.schema(
    [
        *CANDIDATES,
        ("n_tied", pa.int64()),
        ("at_grid_edge", pa.bool_()),
        *((name, pa.float64()) for name in [*TEST_SCORES, "seconds"]),
        *((name, pa.string()) for name in ["device", "status", "error"]),
    ]
)
ROWS = RESULTS.append(pa.field("val_scores", pa.list_(pa.float64())))

OUT_OF_MEMORY = "Out of memory"  # starts the error of a row that the next run tries again
_CANDIDATES_AT_ONCE = 1 << 15


def _positions(column: pa.ChunkedArray, values: Sequence[object]) -> np.ndarray:
    return pc.fill_null(pc.index_in(column, pa.array(values, column.type)), -1).to_numpy().astype(np.int64)


def row_numbers(rows: pa.Table, spec: Spec) -> np.ndarray:
    """Each row's place in the order cell, replicate, model; -1 for a row that the spec does not have."""
    places = [_positions(rows[axis], getattr(spec.data, axis)) for axis in Cell._fields]
    replicates = rows["replicate"].to_numpy()
    places += [np.where(replicates < spec.replicates, replicates, -1), _positions(rows["model"], list(spec.models))]
    shape = [*(len(getattr(spec.data, axis)) for axis in Cell._fields), spec.replicates, len(spec.models)]
    return np.where(np.min(places, axis=0) >= 0, np.ravel_multi_index(places, shape, mode="clip"), -1)


def ran_out_of_memory(rows: pa.Table) -> np.ndarray:
    return pc.fill_null(pc.starts_with(rows["error"], OUT_OF_MEMORY), False).to_numpy()


def arrange(tables: Sequence[pa.Table], spec: Spec) -> pa.Table:
    """The spec's rows among the tables, once each and in order. A fit that found memory beats one that did not."""
    rows = pa.concat_tables([ROWS.empty_table(), *tables])
    numbers = row_numbers(rows, spec)
    order = np.lexsort((ran_out_of_memory(rows), numbers))
    distinct, first = np.unique(numbers[order], return_index=True)
    chosen = order[first[distinct >= 0]]
    return rows if np.array_equal(chosen, np.arange(len(rows))) else rows.take(chosen)


def candidate_tables(rows: pa.Table, spec: Spec) -> Iterator[pa.Table]:
    """One row per data set, model and candidate, in pieces of bounded size."""
    sizes = np.array([len(grid.labels) for grid in spec.grids.values()])
    labels = pa.array([label for grid in spec.grids.values() for label in grid.labels], pa.string())
    for block in slices(len(rows), max(1, _CANDIDATES_AT_ONCE * len(sizes) // int(sizes.sum()))):
        part = rows[block]
        models = _positions(part["model"], list(spec.models))
        parents = np.repeat(np.arange(len(part)), sizes[models])
        positions = np.arange(len(parents)) - _starts(sizes[models])[parents]
        params = labels.take(_starts(sizes)[models][parents] + positions)
        columns = [*part.select(KEY).take(parents).columns, params, pc.list_flatten(part["val_scores"])]
        yield pa.Table.from_arrays(columns, schema=CANDIDATES)


def with_scores(results: pa.Table, spec: Spec, numbers: np.ndarray, scores: np.ndarray) -> pa.Table:
    """Results with their lists of scores, given every candidate's `row_numbers` and score in grid order."""
    wanted = row_numbers(results, spec)
    results, wanted = results.filter(wanted >= 0), wanted[wanted >= 0]
    order = np.argsort(numbers, kind="stable")
    first, last = (np.searchsorted(numbers, wanted, side, order) for side in ("left", "right"))
    sizes = np.array([len(grid.labels) for grid in spec.grids.values()])[wanted % len(spec.models)]
    if not np.array_equal(last - first, sizes):
        raise ValueError("its candidates do not match the results")
    positions = np.arange(sizes.sum()) + np.repeat(first - _starts(sizes), sizes)
    lists = pa.ListArray.from_arrays(np.append(_starts(sizes), sizes.sum()), scores[order[positions]])
    return results.append_column(ROWS.field("val_scores"), lists)


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes
