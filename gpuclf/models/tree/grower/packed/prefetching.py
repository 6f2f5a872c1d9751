"""Fetching a node's entries early. Most segments are short and lie apart, so a CPU does not foresee them by itself."""

from typing import Any

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.primitives import prefetch

_NODES_AHEAD = 3
_LINE = 8  # entries in a cache line
_ENTRIES = 6 * _LINE


@helper
def coming_node(node: int, n_nodes: int) -> Any:
    return min(node + _NODES_AHEAD, n_nodes - 1)


@helper
def prefetch_segment(lists: Array, which: int, start: int) -> None:
    for step in range(0, _ENTRIES, _LINE):
        prefetch(lists, which, start + step)
