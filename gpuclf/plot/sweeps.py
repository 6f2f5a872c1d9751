"""Pictures that compare the models of a sweep. Each model keeps one look in all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from gpuclf.docstrings import documented
from gpuclf.plot import style
from gpuclf.plot.cells import describe, read_cell, read_model, rows_in
from gpuclf.plot.descriptions import PLOTS
from gpuclf.plot.style import FAINT, INK, Series, plain

_X_LABELS = {"n": "training rows", "noise": "noise", "extra_features": "irrelevant features"}
_MOST_WRITTEN_STEPS = 8  # along either side of a winner map
_NEGLIGIBLE = 1e-7  # an excess risk that is only rounding


@documented(PLOTS)
def learning_curves(
    results: Any, models: Sequence[str] | None = None, *, x: str = "n", ax: Axes | None = None, **cell: Any
) -> Axes:
    """Draw each model's excess risk along one axis of a sweep, on a log scale with 95% intervals.

    Parameters
    ----------
    $results
    models : sequence of str or None, default=None
        The names in the sweep of the models to draw. None draws all.
    x : {"n", "noise", "extra_features"}, default="n"
        The axis of the sweep to draw along.
    $ax
    $cell

    Returns
    -------
    $axes

    Examples
    --------
    $example_sweep
    >>> ax = gpuclf.plot.learning_curves(results, flag="czech")
    """
    if x not in _X_LABELS:
        raise ValueError(f"x must be one of {list(_X_LABELS)}; got {x!r}.")
    fixed, everyone = read_cell(results, cell, [x]), list(results.spec.models)
    chosen = everyone if models is None else [models] if isinstance(models, str) else models
    names = [read_model(results, name) for name in chosen]
    table = rows_in(results.summary(by=[*fixed, x]), fixed)
    steps = np.sort(getattr(results.spec.data, x))
    lines = []
    for name in names:
        rows = table[table["model"] == name].set_index(x).reindex(steps)
        lines.append(Series(plain(name, 20), *rows[["mean", "low", "high"]].to_numpy(float).T))

    ax = style.axes(ax)
    places, labelled = np.arange(len(steps)), np.arange(len(steps))  # equal steps hold a noise of 0 too
    if x == "n":
        ax.set_xscale("log")
        places, labelled = steps, _far_apart(np.log(steps))
    floor = _scale_risks(ax, lines)
    lines = [line._replace(low=np.maximum(line.low, floor)) for line in lines]
    handles = style.draw_series(ax, places, lines, [style.look(everyone.index(name)) for name in names])
    style.chart(ax, _X_LABELS[x], "excess risk")
    style.label_steps(ax, [f"{step:,.10g}" for step in steps[labelled]], places[labelled])
    style.title(ax, describe(results, fixed, [x]))
    last = np.array([np.nan_to_num(line.mean[-1], nan=np.inf) for line in lines])
    style.legend(ax, [handles[index] for index in np.argsort(-last, kind="stable")])  # in the order of the lines' ends
    return ax


def _far_apart(places: np.ndarray) -> np.ndarray:
    """Positions in an ascending array whose labels will not collide."""
    kept = [0]
    for index in range(1, len(places)):
        if places[index] - places[kept[-1]] > np.ptp(places) / 8:
            kept.append(index)
    return np.array(kept)


def _scale_risks(ax: Axes, lines: Sequence[Series]) -> float:
    """Set a log scale and return its bottom, down to which run the intervals that reach lower.

    If a mean is 0, the scale turns linear at the bottom to hold it.
    """
    mean, low, high = (np.concatenate([[], *(getattr(line, f) for line in lines)]) for f in ("mean", "low", "high"))
    positive = mean[mean > _NEGLIGIBLE]
    if not np.isfinite(mean).any():
        style.say_empty(ax)
    if not len(positive):
        ax.set_ylim(-0.0005, 0.01)
        return 0.0
    top = 1.2 * np.nanmax([*positive, *high])
    if np.any(mean <= _NEGLIGIBLE):
        linear = 10 ** np.floor(np.log10(positive.min()))
        ax.set_yscale("symlog", linthresh=linear, linscale=0.5)
        ax.set_ylim(-0.2 * linear, max(top, 10 * linear))
        floor = 0.0
    else:
        floor = max(np.nanmin([*positive, *low]) / 1.2, positive.min() / 4)
        ax.set_yscale("log")
        ax.set_ylim(floor, top)
        decades = np.log10(top / floor)
        ticks = LogLocator(subs=(1,) if decades > 3 else (1, 2, 5)) if decades > 1 else MaxNLocator(6)
        ax.yaxis.set_major_locator(ticks)
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
    return floor


@documented(PLOTS)
def winner_map(results: Any, *, ax: Axes | None = None, **cell: Any) -> Axes:
    """Draw which model has the least excess risk at each n and noise of a sweep.

    A lead is resolved where paired t tests put the winner ahead of every other model, at 5% for the whole map
    by Bonferroni's correction. Elsewhere the cell is pale, and its name has a question mark.

    Parameters
    ----------
    $results
    $ax
    $cell

    Returns
    -------
    $axes

    Examples
    --------
    $example_sweep
    >>> ax = gpuclf.plot.winner_map(results)
    """
    free = ["noise", "n"]
    fixed, everyone = read_cell(results, cell, free), list(results.spec.models)
    noises, sizes = (sorted(getattr(results.spec.data, axis)) for axis in free)
    table = rows_in(results.summary(by=[*fixed, *free]), fixed).dropna(subset="mean")
    winners = table.sort_values("mean", kind="stable").drop_duplicates(free)
    written = max(len(noises), len(sizes)) <= _MOST_WRITTEN_STEPS
    ax = style.axes(ax, (max(4, 1.2 + 0.85 * len(sizes)), 1.6 + 0.5 * len(noises)) if written else (6.4, 4.4))
    image, handles, doubtful = np.ones((len(noises), len(sizes), 3)), [], False
    for name, won in winners.groupby("model", sort=False):
        look = style.look(everyone.index(name))
        rows, columns = np.searchsorted(noises, won["noise"]), np.searchsorted(sizes, won["n"])
        tests = rows_in(results.compare(name, by=[*fixed, *free]), fixed).merge(won[free])
        # A rival that failed is no rival, but one with too few replicates to test leaves the question open.
        tests = tests[tests["replicates"] > 0].fillna({"p_value": 1.0})
        worst = tests["p_value"].where(tests["difference"] < 0, 1.0).groupby([tests[axis] for axis in free]).max()
        p_values = np.array([worst.get(place, 0.0) for place in zip(won["noise"], won["n"], strict=True)])
        resolved = p_values * len(winners) < 0.05
        doubtful |= not resolved.all()
        image[rows, columns] = [style.tint(look.color, 0.55 if sure else 0.16) for sure in resolved]
        if written:
            for row, column, sure, risk in zip(rows, columns, resolved, won["mean"], strict=True):
                _write_winner(ax, (column, row), name, risk, sure, len(sizes))
        else:
            faces = [look.color if sure else "none" for sure in resolved]
            size = min(36, (150 / max(image.shape)) ** 2)
            ax.scatter(columns, rows, s=size, marker=look.marker, facecolors=faces, edgecolors=look.color)
            handles.append(Line2D([], [], ls="", marker=look.marker, color=look.color, label=plain(name, 20)))
    edges = [np.arange(len(values) + 1) - 0.5 for values in (sizes, noises)]
    ax.pcolormesh(*edges, image, edgecolors="white", linewidth=1.5 if written else 0, zorder=0)
    ax.set_box_aspect(min(0.7 * len(noises) / len(sizes), 1) if written and len(noises) < 3 else None)
    if winners.empty:
        style.say_empty(ax)
    note = f"\n{'?' if written else 'hollow'} = lead unresolved" if doubtful else ""
    style.chart(ax, _X_LABELS["n"] + note, "noise")
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    style.label_steps(ax, [f"{size:,}" for size in sizes], np.arange(len(sizes)))
    shown = style.spread(len(noises), 12)
    ax.set_yticks(shown, [f"{noises[index]:g}" for index in shown])
    style.title(ax, f"Least excess risk: {describe(results, fixed, free)}")
    style.legend(ax, handles)
    return ax


def _write_winner(ax: Axes, place: tuple[int, int], name: str, risk: float, resolved: bool, columns: int) -> None:
    label = plain(name, 11 if columns > 3 else 16) + ("" if resolved else "?")
    largest = 11 if columns <= 3 else 9
    room = 0.9 * style.room(ax)[0] / columns
    size = min(largest, room / (0.5 * len(label)))  # a letter is about half as wide as its font's size
    text: dict[str, Any] = {"ha": "center", "textcoords": "offset points", "annotation_clip": False}
    ax.annotate(label, place, (0, 1.5), fontsize=size, color=INK, **text)
    ax.annotate(f"{risk:.4f}", place, (0, 1 - largest), fontsize=largest - 2, color=INK if resolved else FAINT, **text)
