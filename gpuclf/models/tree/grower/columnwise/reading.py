"""How kernels read a node's samples in one column.

From compressed columns, a team *lists* those samples that do not have the common value, as entries at the end of its
scratch. All the others are one block, which is never read: its totals are the node's, less those of the list.
"""

from typing import Any, NamedTuple

from numpy import float64, int64, uint64

from gpuclf.backend import Array, helper
from gpuclf.backend.kernels.primitives import prefetch
from gpuclf.backend.kernels.teams import lane, lanes, team_cumulative_sum, team_last, team_sum, team_sync
from gpuclf.models.tree.grower.columns import PlainColumns
from gpuclf.models.tree.grower.compressed import CompressedColumns, rank_at, value_of_rank
from gpuclf.models.tree.grower.marks import FEW_WORDS, Marks, bit_of, is_flag
from gpuclf.models.tree.grower.records import NO_FEATURE, PickedNodes, SplitSearch
from gpuclf.models.tree.grower.scan.orderings import NumberedSamples
from gpuclf.models.tree.grower.words import low_half, pair, rank_of, row_of, with_sample

_WORDS_FOR_A_SLOT = 64  # of marks, which take about as long to join as one feature to read
_LINE = 8  # words in a line of the cache
_MOST_FETCHED = 2048  # samples of the next node; the rest would leave the cache again


class Listing(NamedTuple):
    columns: CompressedColumns
    numbers: Array  # [T, n] int32: each row's sample; negative for an absent row
    entries: Array  # [1, places] the columns', in the shape that `prefetch` takes
    # How many entries can be filtered in the time that it takes to look up one row, and to sort one entry.
    lookup_cost: int
    sorting_cost: int
    room: int = 0  # the words at the end of scratch that are kept for the list and the marks


class Reader(NamedTuple):
    """The samples of some nodes, and their columns in one of two forms."""

    search: SplitSearch
    nodes: PickedNodes
    samples: NumberedSamples  # numbered by their places, so that a node's lie together. Their rows ascend
    lines: NumberedSamples  # the same, in the shape that `prefetch` takes
    marks: Marks
    plain: PlainColumns | None
    listing: Listing | None


@helper
def column_at(reader: Reader, node: int, feature: int) -> Any:
    """What the helpers below know a feature's column by."""
    data_set = reader.search.data_set[reader.nodes.tree[node]]
    if reader.plain is not None:
        column = reader.plain.first[data_set, feature]
    if reader.listing is not None:
        column = reader.listing.columns.column_of[data_set, feature]
    return column


@helper
def prefetch_next_node(reader: Reader, node: int) -> None:
    """A level's samples outgrow the cache, and a CPU does not foresee their reads, which skip the leaves."""
    following = min(node + 1, reader.nodes.start.shape[0] - 1)
    start = reader.nodes.start[following]
    for sample in range(start, start + min(reader.nodes.size[following], _MOST_FETCHED) + _LINE - 1, _LINE):
        prefetch(reader.lines.tags, 0, sample)
        prefetch(reader.lines.weights, 0, sample)


@helper
def join_marks(reader: Reader, node: int, slots: int, scratch: Array) -> Any:
    """Put the marks of all a node's rows at the end of scratch, if that is worth it. Returns their words, or else 0.

    A flag that every row has is constant too, and so is left out.
    """
    data_set = reader.search.data_set[reader.nodes.tree[node]]
    start = reader.nodes.start[node]
    stop = start + reader.nodes.size[node]
    words = reader.marks.words.shape[2]
    if not reader.marks.are_made or reader.nodes.size[node] * words > _WORDS_FOR_A_SLOT * slots:
        return 0
    first = scratch.shape[0] - words
    if words <= FEW_WORDS:  # each is joined in a register
        for word in range(words):
            in_some = 0
            in_all = reader.marks.flags[word]
            for sample in range(start, stop):
                marks = reader.marks.words[data_set, row_of(reader.samples.tags[sample]), word]
                in_some |= marks
                in_all &= marks
            scratch[first + word] = in_some & ~in_all
        return words
    for word in range(words):
        scratch[first + word] = 0
    for sample in range(start, stop):
        row = row_of(reader.samples.tags[sample])
        for word in range(words):
            scratch[first + word] |= reader.marks.words[data_set, row, word]
    return words


@helper
def _may_split(feature: int, words: int, scratch: Array) -> Any:
    """Whether a drawn feature is worth reading, given what `join_marks` returned."""
    if feature == NO_FEATURE or words == 0:
        return feature != NO_FEATURE
    word, bit = bit_of(feature, words)
    return (scratch[scratch.shape[0] - words + word] >> bit) & 1 == 1


@helper
def next_slot(features: Array, node: int, slots: range, words: int, scratch: Array) -> Any:
    """The first of some slots whose feature may split the node, or their end."""
    slot = slots.start
    while slot < slots.stop and not _may_split(features[node, slot], words, scratch):
        slot += 1
    return slot


@helper
def coming_column(reader: Reader, features: Array, node: int, slots: range, column: int) -> Any:
    """The next column that some slots may read, or else the one given."""
    slot = slots.start
    while slot < slots.stop and (features[node, slot] == NO_FEATURE or is_flag(reader.marks, features[node, slot])):
        slot += 1
    return column_at(reader, node, features[node, slot]) if slot < slots.stop else column


@helper
def value_at(reader: Reader, column: int, row: int) -> Any:
    if reader.plain is not None:
        value = float64(reader.plain.values[0, column + row * reader.plain.step])
    if reader.listing is not None:
        value = value_of_rank(reader.listing.columns, column, rank_at(reader.listing.columns, column, row))
    return value


@helper
def list_start(listing: Listing, scratch: Array) -> Any:
    return scratch.shape[0] - listing.room


@helper
def list_samples(reader: Reader, listing: Listing, node: int, column: int, coming: int, scratch: Array) -> Any:
    """Make the list, in the quicker way. Returns its length, and whether it is sure to ascend.

    Columns and rows are scattered in memory, so a CPU meanwhile fetches what it will read of the ``coming`` column.
    """
    start = listing.columns.starts[column]
    stop = listing.columns.stops[column]
    size = reader.nodes.size[node]
    rows = reader.search.n_rows  # of which about the column's share of the node's are listed
    is_filtered = size * (listing.lookup_cost * rows + listing.sorting_cost * (stop - start)) >= (stop - start) * rows
    first = list_start(listing, scratch)
    prefetch(listing.entries, 0, listing.columns.starts[coming])
    prefetch(listing.entries, 0, listing.columns.stops[coming] - 1)
    team_sync()
    if is_filtered:
        end = _filter(reader, listing, node, range(start, stop), start + listing.columns.common[column], first, scratch)
    else:
        end = _look_up(reader, listing, node, column, coming, first, scratch)
    team_sync()
    return end - first, is_filtered


@helper
def _filter(reader: Reader, listing: Listing, node: int, places: range, common: int, first: int, scratch: Array) -> Any:
    """Append those entries of a column whose samples are the node's, but for that at the ``common`` value's place."""
    tree = reader.nodes.tree[node]
    start = reader.nodes.start[node]
    size = uint64(reader.nodes.size[node])
    end = first
    for together in range(places.start, places.stop, lanes()):
        place = together + lane()
        entry = listing.columns.entries[place if lanes() == 1 else min(place, places.stop - 1)]
        sample = int64(listing.numbers[tree, low_half(entry)])
        is_kept = (place < places.stop) & (place != common) & (uint64(sample - start) < size)
        end = append(with_sample(entry, sample), is_kept, end, scratch)
    return end


@helper
def _look_up(reader: Reader, listing: Listing, node: int, column: int, coming: int, first: int, scratch: Array) -> Any:
    """Append an entry for each of the node's samples that has a listed value."""
    start = reader.nodes.start[node]
    size = reader.nodes.size[node]
    common = listing.columns.common[column]
    count = 0
    for step in range(lane(), size, lanes()):  # by itself, this loop overlaps its cache misses
        row = row_of(reader.samples.tags[start + step])
        rank = rank_at(listing.columns, column, row)
        if listing.columns.ranks is not None:
            prefetch(listing.columns.ranks, coming, row)
        scratch[first + step] = pair(rank, start + step)
        count += 1 if rank != common else 0
    count = team_sum(count)
    end = first
    for together in range(first, first + size if count > 0 and count < size else first, lanes()):
        place = together + lane()
        entry = scratch[place] if place < first + size else pair(common, 0)
        team_sync()
        end = append(entry, rank_of(entry) != common, end, scratch)
    return first + count


@helper
def append(entry: int, is_kept: Any, end: int, scratch: Array) -> Any:
    """Append the lanes' kept entries in order, and return the new end."""
    kept = team_cumulative_sum(int64(is_kept))
    if is_kept or lanes() == 1:  # a CPU has no branch to mispredict, since the next entry overwrites a dropped one
        scratch[end + kept - int64(is_kept)] = entry
    return end + team_last(kept)


@helper
def count_ranks_below(rank: int, places: range, scratch: Array) -> Any:
    """In a list that ascends."""
    low = places.start
    high = places.stop
    while low < high:
        middle = (low + high) >> 1
        if rank_of(scratch[middle]) < rank:
            low = middle + 1
        else:
            high = middle
    return low - places.start
