"""The report's figures. Their number is bounded, and each is its own image so that the page can reflow."""

import base64
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from sklearn.exceptions import ConvergenceWarning

from gpuclf import plot
from gpuclf.plot.cells import rows_in
from gpuclf.sweep.grid import Grid, is_estimator_table
from gpuclf.sweep.results import SweepResults
from gpuclf.sweep.spec import Cell

_MOST_FLAGS = 8
_MOST_CHARTED_MODELS = 8
_MOST_VALIDATION_CHARTS = 12
_MOST_REFIT_VALUES = 40_000  # rows times features of a data set that is fitted again for pictures
_MOST_TEST_VALUES = 2_000_000
_MOST_DRAWN_FEATURES = 100
_CHART, _MAP = (5.2, 3.5), (3.3, 2.9)  # inches
_RESOLUTION, _MOST_POINTS = 200, 1500
# Text stays text in the SVG, so that the browser finds a font for any script.
_STYLE: Any = ["default", {"svg.fonttype": "none", "svg.hashsalt": "gpuclf", "font.size": 11}]


class Picture(NamedTuple):
    description: str
    source: str  # a data URL


class Gallery(NamedTuple):
    caption: str
    kind: str  # "charts" or "maps", which sets the pictures' width
    pictures: list[Picture]


class Section(NamedTuple):
    flag: str
    galleries: list[Gallery]


def draw_sections(results: SweepResults) -> list[Section]:
    """A section for each of the first flags that have a result."""
    data, rows = results.spec.data, results.to_pandas()
    scored = rows[rows["status"] != "failed"]
    present = set(scored["flag"])
    flags = [flag for flag in data.flag if flag in present][:_MOST_FLAGS]
    tuned = [name for name, grid in results.spec.grids.items() if grid.axes][:_MOST_VALIDATION_CHARTS]
    sections = []
    with matplotlib.style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        warnings.filterwarnings("ignore", category=ConvergenceWarning)  # the findings have said so
        for index, flag in enumerate(flags):
            of_flag = rows_in(scored, {"flag": flag})
            cell = _typical(of_flag)
            galleries = [*_comparisons(results.subset(flag=flag), cell), *_close_up(results, of_flag)]
            if tuned and (index + 1) * len(tuned) <= _MOST_VALIDATION_CHARTS:
                galleries.append(_validation(results.subset(**cell._asdict()), tuned, cell))
            sections.append(Section(flag, galleries))
    return sections


def _typical(rows: pd.DataFrame) -> Cell:
    """Among the rows' cells: the fewest extra features, the middle noise, and then the most rows."""
    rows = rows[rows["extra_features"] == rows["extra_features"].min()]
    noises = sorted(set(rows["noise"]))
    row = rows[rows["noise"] == noises[len(noises) // 2]].nlargest(1, "n").iloc[0]
    return Cell(row["flag"], float(row["noise"]), int(row["n"]), int(row["extra_features"]))


def _picture(description: str, size: tuple[float, float], draw: Callable[..., Any]) -> Picture:
    figure = Figure(size)
    draw(ax=figure.subplots())
    ConstrainedLayoutEngine().execute(figure)  # a figure that owns its engine is drawn twice when saved
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=130, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Picture(description, f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}")


def _comparisons(results: SweepResults, cell: Cell) -> Iterator[Gallery]:
    data, values = results.spec.data, cell._asdict()
    ranked = rows_in(results.summary(by=list(values)), values).dropna(subset="mean").sort_values("mean", kind="stable")
    models, pictures = list(ranked["model"][:_MOST_CHARTED_MODELS]), []
    for axis in ("n", "noise", "extra_features"):
        if len(getattr(data, axis)) > 1:
            others = {name: value for name, value in values.items() if name != axis}
            draw = partial(plot.learning_curves, results, models, x=axis, **others)
            pictures.append(_picture(f"Excess risk against {axis} on {cell.flag}", _CHART, draw))
    if len(results.spec.models) > 1 and len(data.n) * len(data.noise) > 1:
        draw = partial(plot.winner_map, results, flag=cell.flag, extra_features=cell.extra_features)
        pictures.append(_picture(f"The best model at each n and noise on {cell.flag}", _CHART, draw))
    if pictures:
        which = f"the best {len(models)} models" if len(ranked) > len(models) else "each model"
        yield Gallery(f"Excess risk of {which}. Bars are 95% intervals over replicates.", "charts", pictures)


def _validation(results: SweepResults, tuned: list[str], cell: Cell) -> Gallery:
    pictures = [
        _picture(
            f"Validation scores of {name} on {cell.flag}",
            _CHART,
            partial(plot.validation_curves, results, name),
        )
        for name in tuned
    ]
    caption = "The validation scores that chose each model’s parameters. Bars are 95% intervals over replicates."
    return Gallery(caption, "charts", pictures)


def _is_own(grid: Grid) -> bool:
    """Whether every class in the grid is gpuclf's, whose names have no dots."""
    nested = (value["class"] for params in grid.candidates for value in params.values() if is_estimator_table(value))
    return all("." not in name for name in (grid.class_name, *nested))


def _close_up(results: SweepResults, rows: pd.DataFrame) -> Iterator[Gallery]:
    """One data set, and the best model fitted on it again. Nothing that the run folder names is imported."""
    width = 2 + rows["extra_features"]
    quick = (rows["n"] * width <= _MOST_REFIT_VALUES) & (results.spec.data.n_test * width <= _MOST_TEST_VALUES)
    own = [name for name, grid in results.spec.grids.items() if _is_own(grid)]
    rows = rows[quick & (width <= _MOST_DRAWN_FEATURES) & rows["model"].isin(own)]
    if rows.empty:
        return
    cell = _typical(rows)
    if "." in cell.flag and cell.flag.rpartition(".")[0] not in sys.modules:
        return
    rows = rows_in(rows, cell._asdict())
    name = rows.groupby("model", sort=False)["excess_risk"].mean().idxmin()
    row = rows[rows["model"] == name].iloc[0]
    model, X, y, X_test, y_test, flag = results.refit(row)
    draws = {
        "The first training rows": partial(plot.samples, X[:_MOST_POINTS], y[:_MOST_POINTS], flag),
        f"The regions of {name}": partial(plot.regions, model, flag, resolution=_RESOLUTION),
        "The Bayes rule": partial(plot.bayes_rule, flag, resolution=_RESOLUTION),
        f"The regret of {name}": partial(plot.regret, model, flag, resolution=_RESOLUTION),
        f"The confusion matrix of {name} on the test rows": partial(
            plot.confusion_matrix, y_test, model.predict(X_test), class_names=flag.class_names
        ),
    }
    if hasattr(model, "predict_proba"):
        draws[f"The calibration of {name}"] = partial(plot.calibration, model, flag, n=10_000)
    caption = (
        f"One data set up close: replicate {row['replicate']} at noise {cell.noise:g} and n = {cell.n:,},"
        f" with {name}, the best there"
        f"{'' if len(own) == len(results.spec.models) else ' of gpuclf’s models'}. Lines over its regions are the"
        " Bayes rule’s borders, and regret is the accuracy that it loses at each point."
    )
    yield Gallery(caption, "maps", [_picture(description, _MAP, draw) for description, draw in draws.items()])
