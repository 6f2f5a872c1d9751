"""What the report says in words and tables."""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuclf.sweep.grid import is_estimator_table
from gpuclf.sweep.results import CELL, SweepResults

_MOST_GROUPS = 24


class Standing(NamedTuple):
    """A model's excess risk over the whole study. NaN where it has too few whole replicates."""

    model: str
    mean: float
    low: float
    high: float
    replicates: int
    verdict: str  # against the leader: "leader", "behind", "ahead", "unresolved" or "no result"
    usual: str  # the parameters that it chose most often
    usual_share: float  # of its fits


class CellGroup(NamedTuple):
    """The best two models in one cell, or over a group of cells."""

    values: list[str]
    bayes_accuracy: float
    best: list[tuple[str, float]]


class Findings(NamedTuple):
    standings: list[Standing]  # best first
    worst: float  # the largest mean or end of an interval, which scales the bars
    axes: list[str]  # what tells the groups apart
    averaged: list[str]  # the other axes that vary
    groups: list[CellGroup]
    unlisted_groups: int


def find(results: SweepResults) -> Findings:
    standings = _standings(results)
    ends = [end for standing in standings for end in (standing.mean, standing.high) if end > 0]
    data = results.spec.data
    axes = [axis for axis in CELL if len(getattr(data, axis)) > 1]
    averaged: list[str] = []
    while len(axes) > 1 and np.prod([len(getattr(data, axis)) for axis in axes]) > _MOST_GROUPS:
        averaged.append(axes.pop())
    groups = _cell_groups(results, axes) if axes else []
    worst = max(ends, default=1.0)
    return Findings(standings, worst, axes, averaged, groups[:_MOST_GROUPS], len(groups[_MOST_GROUPS:]))


def _standings(results: SweepResults) -> list[Standing]:
    table = results.summary(by=[]).sort_values("mean", kind="stable")
    if table["mean"].isna().all():
        return []
    leader = table["model"].iloc[0]
    # The leader was picked by looking, so the correction must cover every pair and not only its own.
    pairs = results.compare(by=[])
    verdicts = {leader: "leader"}
    for a, b, verdict, p_holm in pairs[["a", "b", "verdict", "p_holm"]].itertuples(index=False):
        if leader in (a, b):
            resolved = "behind" if verdict == leader else "ahead"  # possible on the replicates that both have
            verdicts[b if a == leader else a] = resolved if p_holm < 0.05 else "unresolved"
    rows = results.to_pandas()
    wins = rows[rows["status"] != "failed"].groupby("model")["params"].value_counts(normalize=True).reset_index()
    usual = {model: choice for model, *choice in wins.drop_duplicates("model").itertuples(index=False)}
    standings = []
    columns = table[["model", "mean", "low", "high", "replicates"]]
    for model, mean, low, high, replicates in columns.itertuples(index=False):
        label, share = usual.get(model, ("{}", np.nan))
        params = _tuned(json.loads(label), results.spec.grids[model].axes)
        verdict = verdicts[model] if replicates else "no result"
        standings.append(Standing(model, mean, low, high, replicates, verdict, params, share))
    return standings


def _tuned(params: dict[str, Any], axes: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        value = value["class"] if is_estimator_table(value) else value
        return f"{value:.3g}" if isinstance(value, float) else "none" if value is None else str(value)

    return ", ".join(f"{name}={text(value)}" for name, value in params.items() if name in axes)


def _cell_groups(results: SweepResults, axes: list[str]) -> list[CellGroup]:
    table = results.summary(by=axes).assign(bayes=results.summary("bayes_accuracy", by=axes)["mean"])

    def group(values: tuple[Any, ...], rows: pd.DataFrame) -> CellGroup:
        best = rows.dropna(subset="mean").nsmallest(2, "mean")
        labels = [value if isinstance(value, str) else f"{value:,.10g}" for value in values]
        return CellGroup(labels, rows["bayes"].mean(), list(zip(best["model"], best["mean"], strict=True)))

    return [group(values, rows) for values, rows in table.groupby(axes, sort=False)]
