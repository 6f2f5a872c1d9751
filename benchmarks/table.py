"""The benchmarks' options and their table."""

from typing import NamedTuple

from benchmarks.timing import Timing
from gpuclf.backend import Namespace

HEADER = "| Job | Library | Time | Peak memory | Result | Ratio | Target |\n|---|---|--:|--:|--:|--:|---|"


class Options(NamedTuple):
    xp: Namespace
    quick: bool
    runs: int

    def scaled(self, rows: int) -> int:
        """A quick run has a tenth of the rows."""
        return max(rows // 10, min(rows, 1000)) if self.quick else rows


class Row(NamedTuple):
    job: str
    library: str
    timing: Timing
    result: str  # accuracy, unless it says otherwise
    ratio: str = ""
    target: str = ""
    wrong: bool = False  # the answers disagree, which unlike a missed target is a fault

    @classmethod
    def against(cls, job: str, library: str, timing: Timing, result: str, ours: Timing, target: float | None) -> "Row":
        """A peer's row, with how many times its speed gpuclf has."""
        ratio = timing.seconds / ours.seconds
        return cls(
            job, library, timing, result, f"{ratio:.1f}×", verdict(f"{target:g}×", ratio >= target) if target else ""
        )

    def line(self, repeats_job: bool) -> str:
        seconds = self.timing.seconds
        time = f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
        memory = f"{self.timing.megabytes:,.0f} MB"
        cells = ("" if repeats_job else self.job, self.library, time, memory, self.result, self.ratio, self.target)
        return "| " + " | ".join(cells) + " |"


def verdict(target: str, met: bool) -> str:
    return target if met else f"{target} **missed**"
