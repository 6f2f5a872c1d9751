"""The ways to split a node. A new one is a `Splitter` in a file of its own, and a line in `SPLITTERS`."""

from collections.abc import Mapping

from gpuclf.models.tree.splitters.base import Splitter
from gpuclf.models.tree.splitters.best import BestSplitter
from gpuclf.models.tree.splitters.midpoint import MidpointSplitter
from gpuclf.models.tree.splitters.random import RandomSplitter

SPLITTERS: Mapping[str, type[Splitter]] = {"best": BestSplitter, "random": RandomSplitter, "midpoint": MidpointSplitter}

__all__ = ["SPLITTERS", "Splitter"]
