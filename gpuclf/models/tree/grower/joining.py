"""Joining the nodes of the blocks of trees."""

from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from gpuclf.backend import Array, map_blocks, namespace, parallel_map
from gpuclf.models.tree.nodes import Nodes
from gpuclf.ops.descent.packed_nodes import shift_children

_LONG_COPY_BYTES = 2 << 20


class TreeGroup(NamedTuple):
    """Trees that were grown together."""

    nodes: Nodes  # layered
    n_trees: int
    ends: Array | None  # [N, C] from `truncate`; None if the trees are truncated already


def join(groups: list[TreeGroup]) -> tuple[Nodes, Array | None, Array]:
    """The groups' nodes, ends and roots, numbered through all of them. The groups are used up."""
    xp = namespace(groups[0].nodes.tree)
    if len(groups) == 1:
        return groups[0].nodes, groups[0].ends, xp.arange(groups[0].n_trees, dtype=xp.int64)
    first_node = list(accumulate((group.nodes.n_nodes for group in groups), initial=0))
    first_tree = list(accumulate((group.n_trees for group in groups), initial=0))
    if first_node[-1] >= 2**31:
        raise MemoryError("The trees of one batch have more than 2**31 nodes.")

    def renumber(block: slice) -> Array:
        """Change one group in place, and return its roots."""
        nodes, n_trees, ends = groups[block.start]
        above = first_node[block.start]
        shift_children(nodes.packed, above)
        nodes.tree[...] += first_tree[block.start]
        if ends is not None:
            ends += above
        return xp.arange(above, above + n_trees, dtype=xp.int64)

    roots = map_blocks(xp, renumber, len(groups), 1)
    parts = [group.nodes for group in groups]
    ends = [group.ends for group in groups]
    groups.clear()
    return concat_records(parts), concat_records(ends), xp.concat(roots)


def concat_records(parts: list[Any]) -> Any:
    """Arrays, or records of them, end to end. What is None in one part is None in all.

    The list is emptied on the way, so that only one field at a time is held twice.
    """
    if isinstance(parts[0], tuple):
        kind = type(parts[0])
        fields = [list(field) for field in zip(*parts, strict=True)]
        parts.clear()
        return kind(*map(concat_records, fields))
    whole = None if parts[0] is None else _concat(parts)
    parts.clear()
    return whole


def _concat(parts: list[Array]) -> Array:
    """A CPU's threads share a long copy, most of whose time goes on touching fresh memory. A GPU copies plain bytes."""
    xp = namespace(parts[0])
    if not xp.compiled or sum(part.nbytes for part in parts) < _LONG_COPY_BYTES * (1 if xp.is_numpy else len(parts)):
        return xp.concat(parts)
    ends = list(accumulate((part.shape[0] for part in parts), initial=0))
    whole = xp.empty((ends[-1], *parts[0].shape[1:]), dtype=parts[0].dtype)
    share = partial(parallel_map, blas=False) if xp.is_numpy else map
    list(share(lambda i: xp.copyto(whole[ends[i] : ends[i + 1]], parts[i]), range(len(parts))))
    return whole
