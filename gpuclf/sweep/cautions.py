"""What a reader of a sweep's results should know before trusting them."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclf.selection.candidates import TIE
from gpuclf.sweep.grid import Grid
from gpuclf.sweep.spec import MAXIMISED, Spec

_KINDS = ("incomplete", "failed", "not_converged", "grid_edge")
_CLEAR_PREFERENCE = 3 / 4  # of the data sets, for one of an axis's only two values


class Caution(NamedTuple):
    kind: str  # "incomplete", "failed", "not_converged" or "grid_edge"
    model: str | None
    message: str  # a whole sentence, which names the model


def find_cautions(rows: pa.Table, spec: Spec) -> list[Caution]:
    """The gravest first."""
    found = []
    if len(rows) < spec.n_rows:
        message = (
            f"Only {len(rows):,} of the study's {spec.n_rows:,} rows are here. Run it again for the rest or, if several"
            " studies share the folder, run_sweep(load_sweep(folder).spec, folder)."
        )
        found.append(Caution("incomplete", None, message))
    for name, grid in spec.grids.items():
        own = rows.filter(pc.field("model") == name)
        found += [Caution(kind, name, f"{name} {text}") for kind, text in _about_model(own, grid, spec.select.metric)]
    return sorted(found, key=lambda caution: _KINDS.index(caution.kind))


def _about_model(rows: pa.Table, grid: Grid, metric: str) -> Iterator[tuple[str, str]]:
    def share(count: int) -> str:
        return f"on {count:,} of {len(rows):,} data sets"

    for status, verb in [("failed", "failed"), ("not_converged", "did not converge")]:
        if errors := Counter(rows.filter(pc.field("status") == status)["error"].to_pylist()):
            yield status, f"{verb} {share(errors.total())}: {errors.most_common(1)[0][0]}"
    rows_won = rows.filter(pc.field("status") != "failed")
    scores = pc.list_flatten(rows_won["val_scores"]).to_numpy().reshape(-1, len(grid.labels))
    lost = np.isnan(scores)
    if len(grid.labels) > 1 and lost.any():
        example = grid.labels[lost.sum(axis=0).argmax()]
        yield "failed", f"had candidates that failed {share(lost.any(axis=1).sum())}, such as {example}."
    if wins := dict(_edge_wins(scores if metric in MAXIMISED else -scores, grid)):
        ends = ", ".join(f"{key} = {end:g} ({won.sum():,})" for (key, end), won in wins.items())
        count = int(np.any(list(wins.values()), axis=0).sum())
        yield "grid_edge", f"chose an edge of its grid {share(count)}: {ends}."


def _edge_wins(merits: np.ndarray, grid: Grid) -> Iterator[tuple[tuple[str, float], np.ndarray]]:
    """The edges that a wider grid might improve on, with the data sets of ``merits[D, C]`` on which each won.

    An edge that only ties with another value says nothing of what lies beyond it. Nor does an occasional win
    on an axis of two values, where one end or the other has to win.
    """
    for key, end in grid.edges:
        at_end = np.array([params.get(key) == end for params in grid.candidates])
        best, best_other = (np.fmax.reduce(merits[:, side], axis=1, initial=-np.inf) for side in (at_end, ~at_end))
        won = best > best_other + TIE
        if won.any() and (len(grid.axes[key]) > 2 or won.mean() > _CLEAR_PREFERENCE):
            yield (key, end), won
