"""The splitter of extremely randomised trees (Geurts, Ernst and Wehenkel, 2006)."""

from gpuclf.backend import Array
from gpuclf.models.tree.grower.layouts.base import Layout
from gpuclf.models.tree.grower.records import PickedNodes, Splits
from gpuclf.models.tree.splitters.base import Splitter


class RandomSplitter(Splitter):
    """Each feature offers one threshold, drawn evenly between its least and greatest value in the node."""

    scans = True

    def propose(self, layout: Layout, nodes: PickedNodes, features: Array) -> Splits:
        return layout.random_splits(nodes, features)
