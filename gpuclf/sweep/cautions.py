"""What a reader of a sweep's results should know before trusting them."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclf.sweep.grid import Grid
from gpuclf.sweep.spec import Spec

_KINDS = ("incomplete", "failed", "not_converged", "grid_edge")


class Caution(NamedTuple):
    kind: str  # "incomplete", "failed", "not_converged" or "grid_edge"
    model: str | None
    message: str  # a whole sentence, which names the model


def find_cautions(rows: pa.Table, spec: Spec) -> list[Caution]:
    """The gravest first."""
    found = []
    if len(rows) < spec.n_rows:
        message = f"Only {len(rows):,} of the study's {spec.n_rows:,} rows are here. Run it again for the rest."
        found.append(Caution("incomplete", None, message))
    for name, grid in spec.grids.items():
        own = rows.filter(pc.field("model") == name)
        found += [Caution(kind, name, f"{name} {text}") for kind, text in _about_model(own, grid)]
    return sorted(found, key=lambda caution: _KINDS.index(caution.kind))


def _about_model(rows: pa.Table, grid: Grid) -> Iterator[tuple[str, str]]:
    def share(count: int) -> str:
        return f"on {count:,} of {len(rows):,} data sets"

    for status, verb in [("failed", "failed"), ("not_converged", "did not converge")]:
        if errors := Counter(rows.filter(pc.field("status") == status)["error"].to_pylist()):
            yield status, f"{verb} {share(errors.total())}: {errors.most_common(1)[0][0]}"
    rows_won = rows.filter(pc.field("status") != "failed")
    lost = np.isnan(pc.list_flatten(rows_won["val_scores"]).to_numpy()).reshape(-1, len(grid.labels))
    if len(grid.labels) > 1 and lost.any():
        example = grid.labels[lost.sum(axis=0).argmax()]
        yield "failed", f"had candidates that failed {share(lost.any(axis=1).sum())}, such as {example}."
    at_edge = Counter(rows_won.filter(pc.field("at_grid_edge"))["params"].to_pylist())
    wins = [(json.loads(label), count) for label, count in at_edge.items()]
    edges = [(key, end, sum(count for won, count in wins if won.get(key) == end)) for key, end in grid.edges]
    if at_edge:
        ends = ", ".join(f"{key} = {end:g} ({count:,})" for key, end, count in edges if count)
        yield "grid_edge", f"chose an edge of its grid {share(at_edge.total())}: {ends}."
