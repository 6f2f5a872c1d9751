"""Exact nearest neighbours, and votes among them."""

from gpuclf.ops.neighbors.distances import LARGEST_VALUE, Metric, Neighbors, Space
from gpuclf.ops.neighbors.search import Index, build_index, map_neighbors
from gpuclf.ops.neighbors.votes import repeat_copies, sum_votes

__all__ = [
    "LARGEST_VALUE",
    "Index",
    "Metric",
    "Neighbors",
    "Space",
    "build_index",
    "map_neighbors",
    "repeat_copies",
    "sum_votes",
]
