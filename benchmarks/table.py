"""The benchmarks' options and their table."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

from benchmarks.timing import Timing
from gpuclf.backend import Namespace

HEADER = "| Job | Library | Time | Memory | Result | Ratio | Target |\n|---|---|--:|--:|--:|--:|---|"
REHEARSAL = 10_000  # the `Options.shrink` that the emulator can bear
_UNITS = {"ratio": "×", "memory_ratio": "× the memory", "seconds": " s", "megabytes": " MB"}


class Options(NamedTuple):
    xp: Namespace
    shrink: int  # jobs have their rows divided by this
    repeats: int  # timings of each piece of work, in one run

    def scaled(self, rows: int) -> int:
        return max(rows // self.shrink, min(rows, 1000))


class Target(NamedTuple):
    figure: Literal["ratio", "memory_ratio", "seconds", "megabytes"]
    least: float = 0
    most: float = math.inf

    def verdict(self, value: float) -> str:
        least, most = (f"{bound:,g}{_UNITS[self.figure]}" for bound in (self.least, self.most))
        wanted = least if self.most == math.inf else f"{least} to {most}" if self.least else f"at most {most}"
        return wanted if self.least <= value <= self.most else f"{wanted} **missed**"


def at_most(**bounds: float | None) -> tuple[Target, ...]:
    """A target for each figure whose bound is not None."""
    return tuple(Target(figure, most=bound) for figure, bound in bounds.items() if bound is not None)


class Row(NamedTuple):
    job: str
    library: str
    timing: Timing
    result: str = ""  # accuracy, unless it says otherwise
    ratio: float | None = None
    targets: tuple[Target, ...] = ()
    memory_ratio: float | None = None
    wrong: bool = False  # the answers disagree, which unlike a missed target is a fault

    @classmethod
    def against(cls, job: str, library: str, timing: Timing, result: str, ours: Timing, target: float | None) -> "Row":
        """A peer's row, with how many times its speed gpuclf has."""
        targets = (Target("ratio", least=target),) if target else ()
        return cls(job, library, timing, result, timing.seconds / ours.seconds, targets)


def _with_range(values: Sequence[float], unit: str) -> str:
    """The median, and after several runs the least and the greatest."""

    def show(value: float) -> str:
        return f"{value:#.3g}".rstrip(".") if 1 <= value < 999.5 else f"{value:.2f}" if value < 1 else f"{value:,.0f}"

    middle = f"{show(statistics.median(values))}{unit}"
    return middle if len(values) == 1 else f"{middle} ({show(min(values))}–{show(max(values))})"


def line(runs: Sequence[Row], repeats_job: bool = False) -> str:
    """One row as it came out in each whole run. Targets are held against the medians."""
    figures = {name: [getattr(row.timing if name in Timing._fields else row, name) for row in runs] for name in _UNITS}
    medians = {name: statistics.median(values) for name, values in figures.items() if None not in values}
    scale, unit = (1, " s") if medians["seconds"] >= 1 else (1000, " ms")
    ratios = [_with_range(figures["ratio"], "×")] if "ratio" in medians else []
    ratios += [f"{medians['memory_ratio']:.1f}{_UNITS['memory_ratio']}"] if "memory_ratio" in medians else []
    cells = (
        "" if repeats_job else runs[0].job,
        runs[0].library,
        _with_range([scale * seconds for seconds in figures["seconds"]], unit),
        f"{medians['megabytes']:,.0f} MB",
        max(runs, key=lambda row: row.wrong).result,
        ", ".join(ratios),
        ", ".join(target.verdict(medians[target.figure]) for target in runs[0].targets),
    )
    return "| " + " | ".join(cells) + " |"
