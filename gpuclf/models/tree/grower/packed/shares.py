"""Sharing a level's nodes among launches by their size, so that on a GPU each gets a team that it can keep busy.

Most nodes of a full tree have a handful of samples. A warp would spend far longer on preparing for one than on its
samples, so each of those gets one thread.
"""

from typing import Any, NamedTuple

from gpuclf.backend import Array, Spans, helper
from gpuclf.backend.kernels.teams import WARP, lane, lanes, team_min

_MOST_FOR_A_THREAD = 22  # samples. On an H100 anything from 16 to 32 is nearly as quick
_FEW_NODES = 1 << 14  # for which a second launch does not pay
_WARPS = 1 << 14  # among which uneven spans of nodes even out
_LONGEST_SPAN = 32


class Share(NamedTuple):
    """The nodes that a launch takes: those with more samples than the one, and at most the other."""

    above: int
    most: int


class ShareLaunch(NamedTuple):
    share: Share
    spans: Spans  # of all nodes
    team: int


def threads_and_warps(count: int, most: int) -> list[ShareLaunch]:
    """A GPU's launches for those of so many nodes that have at most so many samples."""
    if count <= _FEW_NODES:
        return [ShareLaunch(Share(0, most), Spans(count, 1), WARP)]
    short = min(_MOST_FOR_A_THREAD, most)
    return [
        ShareLaunch(Share(short, most), Spans(count, min(-(-count // _WARPS), _LONGEST_SPAN)), WARP),
        ShareLaunch(Share(0, short), Spans(count, 1), 1),
    ]


@helper
def is_in_share(size: int, share: Share) -> Any:
    return (size > share.above) & (size <= share.most)


@helper
def first_in_share(sizes: Array, nodes: range, share: Share) -> Any:
    """The first of some nodes that is in the share, or else their ``stop``."""
    node = nodes.start + lane()
    while node < nodes.stop and not is_in_share(sizes[node], share):
        node += lanes()
    return team_min(min(node, nodes.stop))
