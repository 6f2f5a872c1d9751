"""A CPU's way to divide a list where it lies, which stays in the cache.

A list is divided in one pass that keeps its order. The left child's samples close up towards the node's start, while
the right child's are set aside, to be put back behind them.
"""

from gpuclf.backend import Array, helper


@helper
def write_to_both_sides(word: int, lists: Array, which: int, place: int, aside: Array, n_aside: int) -> None:
    """To each side's next free place, so that there is no branch to mispredict. Only one side will keep it."""
    lists[which, place - n_aside] = word
    aside[n_aside] = word


@helper
def append_right_side(lists: Array, which: int, end: int, aside: Array, n_aside: int) -> None:
    for step in range(n_aside):
        lists[which, end - n_aside + step] = aside[step]
