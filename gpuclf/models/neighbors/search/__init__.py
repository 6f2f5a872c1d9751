"""Exact nearest neighbours, and votes among them."""

from gpuclf.models.neighbors.search.distances import CATEGORICAL, LARGEST_VALUE, Metric, Neighbors, Space
from gpuclf.models.neighbors.search.index import Index, Majority, Method, build_index, map_neighbors, wastes_pairs
from gpuclf.models.neighbors.search.votes import UNIFORM, Votes, repeat_copies, sum_votes

__all__ = [
    "CATEGORICAL",
    "LARGEST_VALUE",
    "UNIFORM",
    "Index",
    "Majority",
    "Method",
    "Metric",
    "Neighbors",
    "Space",
    "Votes",
    "build_index",
    "map_neighbors",
    "repeat_copies",
    "sum_votes",
    "wastes_pairs",
]
