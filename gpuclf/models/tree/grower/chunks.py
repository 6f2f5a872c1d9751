"""Dividing nodes into chunks: the spans of their samples that kernels take as items."""

from typing import Any, NamedTuple

from gpuclf.backend import Array, Namespace, Spans, helper, kernel, namespace, spans, thread_count
from gpuclf.ops.bisection import count_below

WHOLE = 1 << 31  # a length that no node reaches
_GPU_CHUNK = 32
_CPU_CHUNK = 1 << 14
_CPU_ITEMS = 256
_CPU_SPAN = 64
_WORTH_WEIGHING = 1 << 15  # entries in all lists


class Chunks(NamedTuple):
    """Spans of at most ``length`` places, which cover each node's segment in order."""

    length: int
    node: Array  # [chunks]
    size: Array  # [chunks]
    first: Array  # [N] each node's first chunk

    @property
    def n_chunks(self) -> int:
        return self.node.shape[0]

    @property
    def are_whole_nodes(self) -> bool:
        """Whether each node is one chunk, given that none is empty. There is then nothing to total over chunks."""
        return self.n_chunks == self.first.shape[0]


def chunk_length(xp: Namespace, trees: int, rows: int) -> int:
    """Chunks cost a counting pass, which pays on a CPU only when there are fewer trees than threads."""
    if xp.gpu_shapes:
        return _GPU_CHUNK
    return _CPU_CHUNK if rows > 2 * _CPU_CHUNK and trees < thread_count() else WHOLE


def sizes_if_long(sizes: Array, lists: Array) -> Array | None:
    """A launch's ``sizes``; or None for lists too short to share among threads, where adding sizes up only costs."""
    return sizes if lists.size >= _WORTH_WEIGHING else None


def short_spans(chunks: Chunks, count: int) -> Spans:
    """Of these chunks or their nodes. A CPU takes several at a time, unless they are few or some are long."""
    several = min(-(-count // _CPU_ITEMS), _CPU_SPAN) if chunks.are_whole_nodes else 1
    return spans(namespace(chunks.size), count, cpu=several)


def make_chunks(size: Array, length: int) -> Chunks:
    """The chunks of nodes of these sizes."""
    xp = namespace(size)
    if length == WHOLE:
        each = xp.arange(size.shape[0], dtype=xp.int64)
        return Chunks(length, node=each, size=size, first=each)
    counts = chunks_in(size, length)
    ends = xp.cumsum(counts)
    return list_chunks(size, ends - counts, int(ends[-1]), length)


def list_chunks(size: Array, first: Array, count: int, length: int) -> Chunks:
    """`make_chunks`, given each node's ``first`` chunk and the ``count`` of all."""
    if count == size.shape[0]:
        return Chunks(length, node=first, size=size, first=first)
    xp = namespace(first)
    chunks = Chunks(length, xp.empty(count, dtype=xp.int64), xp.empty(count, dtype=xp.int64), first)
    _describe_chunks[count](size, first[None, :], chunks, steps=20)
    return chunks


@helper
def chunks_in(size: Any, length: int) -> Any:
    return (size + (length - 1)) // length


@kernel
def _describe_chunks(chunk: int, /, size: Array, first: Array, chunks: Chunks) -> None:
    """One item finds one chunk's node in ``first[1, N]``, and its size."""
    node = count_below(first, 0, chunk, True) - 1
    chunks.node[chunk] = node
    chunks.size[chunk] = min(size[node] - (chunk - first[0, node]) * chunks.length, chunks.length)


@helper
def chunk_places(chunks: Chunks, chunk: int) -> Any:
    """A chunk's node, and its places ``begin:end`` within that node."""
    node = chunks.node[chunk]
    begin = (chunk - chunks.first[node]) * chunks.length
    return node, begin, begin + chunks.size[chunk]


@helper
def past_last_chunk(chunks: Chunks, node: int) -> Any:
    return chunks.first[node + 1] if node + 1 < chunks.first.shape[0] else chunks.node.shape[0]


@helper
def first_best(score: Array, column: int, among: range) -> Any:
    """The first of some chunks to have the highest ``score[chunk, column]``."""
    winner = among.start
    highest = score[winner, column]
    for chunk in range(among.start + among.step, among.stop, among.step):
        if score[chunk, column] > highest:
            highest = score[chunk, column]
            winner = chunk
    return winner


def accumulate_chunks(previous: Array) -> Array:
    """What `sum_before` reads, from ``previous[lines, chunks]``: a sum over the chunk before each, in the same node.

    It is one cumulative sum through all lines. Its differences are exact even where it wraps round.
    """
    xp = namespace(previous)
    # CuPy's own cumsum of a vector takes its fast route; the standard's name does not.
    return xp.reshape(xp.cumsum(xp.reshape(previous, (-1,))), previous.shape)


@helper
def sum_before(cumulative: Array | None, line: int, chunks: Chunks, node: int, chunk: int) -> Any:
    """The sum over a node's chunks before this one. ``cumulative`` is None if each node is one chunk."""
    total = 0
    if cumulative is not None and chunk > chunks.first[node]:
        total = cumulative[line, chunk] - cumulative[line, chunks.first[node]]
    return total
