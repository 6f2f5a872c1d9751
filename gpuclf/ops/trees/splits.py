"""Each node's best threshold among its drawn features."""

import math
from typing import NamedTuple

from gpuclf.backend import Array, namespace
from gpuclf.ops.classwise import safe_divide
from gpuclf.ops.trees import scan
from gpuclf.ops.trees.chunks import WHOLE, cut_nodes, running_total
from gpuclf.ops.trees.criteria import GAIN_RATIO, blunt, branch_scores, split_information
from gpuclf.ops.trees.ordering import Ordered
from gpuclf.ops.trees.packed import RUN
from gpuclf.ops.trees.records import LOW, MISSING, Columns, Level, Limits, Rows, Splits, read_column, spread


class Search(NamedTuple):
    """What stays the same while a batch of trees grows."""

    columns: Columns
    limits: Limits
    criterion: int
    table: Array  # from `entropy_table`
    chunk_length: int
    packed: bool  # see `gpuclf.ops.trees.packed`


def best_splits(search: Search, rows: Rows, nodes: Level, features: Array, ordered: Ordered) -> Splits:
    """The best cut between distinct values of ``features[N, S]``, skipping those given as -1.

    A feature's threshold is the lowest with the most gain, with missing values on either side. Features are
    then compared by gain or gain ratio, and the first wins a tie.
    """
    xp = namespace(features)
    if not xp.compiled:
        return _portable(search, rows, nodes, features, ordered)
    columns, limits, criterion, table, length, _ = search
    count, width = nodes.totals.shape
    ways = 2 if columns.has_missing else 1
    lanes = features.shape[1] * ways
    _, owner, first_chunk, sizes = cut_nodes(nodes.size, length)
    chunks = owner.shape[0]
    items = chunks * lanes
    lanes_of = (ordered.lists, *rows[1:], features, columns.presorted, ways, ordered.start, nodes.size, length)
    before = xp.empty((width, lanes, 1 if length == WHOLE else chunks), dtype=xp.int64)
    if length != WHOLE:
        scan.sum_chunks(items, *lanes_of, owner, first_chunk, before, sizes=sizes, scratch=width)
        before = running_total(before)
    scores = xp.empty((chunks, lanes), dtype=xp.float64)
    cuts = xp.empty((chunks, lanes, 3), dtype=xp.int64)
    scan.scan_chunks(
        items, *lanes_of, owner, first_chunk, before, nodes.tree, nodes.totals, *limits[1:],
        criterion, table, scores, cuts, steps=2, sizes=sizes, scratch=RUN if search.packed else width,
    )  # fmt: skip
    if length != WHOLE:
        scan.best_chunk(count * lanes, scores, cuts, nodes.size, length, first_chunk)
    splits = Splits(
        gain=xp.empty(count, dtype=xp.float64),
        feature=xp.empty(count, dtype=xp.int64),
        threshold=xp.empty(count, dtype=xp.float64),
        missing_left=xp.empty(count, dtype=xp.bool),
        left_size=xp.empty(count, dtype=xp.int64),
        left_totals=xp.empty((count, width), dtype=xp.int64),
    )
    scan.choose_lanes(
        count, *lanes_of, first_chunk, before, nodes.tree, nodes.totals, limits.data_set, limits.exact,
        criterion, table, columns.values, scores, cuts, *splits, steps=40,
    )  # fmt: skip
    return splits


def sample_totals(rows: Rows, samples: Array, labels: int) -> Array:
    """``[..., K + 1]``: what each sample adds to a node's totals."""
    xp = namespace(samples)
    own = (rows.tags[samples] >> 32)[..., None] == xp.arange(labels, dtype=xp.int64)
    return xp.concat([xp.where(own, rows.amounts[samples][..., None], 0), rows.weights[samples][..., None]], axis=-1)


def prefer(best: Splits, other: Splits, better: Array) -> Splits:
    """``other`` where it is better, else ``best``."""
    xp = namespace(better)
    pairs = zip(best, other, strict=True)
    return Splits(*(xp.where(better if old.ndim == 1 else better[:, None], new, old) for old, new in pairs))


def _portable(search: Search, rows: Rows, nodes: Level, features: Array, ordered: Ordered) -> Splits:
    xp = namespace(features)
    best = None
    for slot in range(features.shape[1]):
        offer, score = _best_cut(search, rows, nodes, features[:, slot], ordered.lists[slot, :], False)
        if search.columns.has_missing:
            other, other_score = _best_cut(search, rows, nodes, features[:, slot], ordered.lists[slot, :], True)
            offer = prefer(offer, other, other_score > score)
        best = offer if best is None else prefer(best, offer, offer.gain > best.gain)
    assert best is not None
    nothing = Splits(best.gain, xp.full_like(best.feature, -1), *(xp.zeros_like(field) for field in best[2:]))
    return prefer(nothing, best, best.gain > -math.inf)


def _best_cut(
    search: Search, rows: Rows, nodes: Level, feature: Array, entries: Array, missing_left: bool
) -> tuple[Splits, Array]:
    """One feature's best cut in each node and its score, from the nodes' sorted entries laid end to end."""
    xp = namespace(feature)
    columns, limits, criterion, table, *_ = search
    owner, place, start = spread(xp.zeros_like(nodes.size), nodes.size)
    size, tree = nodes.size[owner], nodes.tree[owner]
    missing = xp.cumulative_sum(xp.astype(entries >> 32 == MISSING, xp.int64), include_initial=True)
    missing = missing[start + nodes.size] - missing[start]
    if missing_left:
        entries = entries[start[owner] + (place - missing[owner]) % size]
    following = xp.roll(entries, -1)

    running = xp.cumulative_sum(
        sample_totals(rows, entries & LOW, nodes.totals.shape[1] - 1), axis=0, include_initial=True
    )
    left = running[1:, :] - xp.take(running, start[owner], axis=0)
    right = xp.take(nodes.totals, owner, axis=0) - left
    allowed = (
        (entries >> 32 < following >> 32)
        & (xp.minimum(place + 1, size - place - 1) >= limits.min_rows[tree])
        & (xp.minimum(left[:, -1], right[:, -1]) >= limits.min_weight[tree])
        & (feature[owner] >= 0)
    )
    scores = sum(branch_scores(side, limits.exact[tree], criterion, table) for side in (left, right))
    scores = xp.where(allowed, xp.where(limits.exact[tree], scores, blunt(scores)), -math.inf)
    ranked = xp.argsort(-scores, stable=True)
    cut = ranked[xp.argsort(owner[ranked], stable=True)][start]

    exact, left_totals = limits.exact[nodes.tree], xp.take(left, cut, axis=0)
    gain = scores[cut] - branch_scores(nodes.totals, exact, criterion, table)
    if criterion == GAIN_RATIO:
        information = split_information(xp.stack([left[:, -1][cut], right[:, -1][cut]], axis=1), exact, table)
        gain = xp.where(allowed[cut], safe_divide(gain, xp.maximum(information, 0.0)), gain)
    each, source = xp.arange(cut.shape[0], dtype=xp.int64), limits.data_set[nodes.tree]
    below, above = (
        read_column(columns.values, source, xp.maximum(feature, 0), each, rows.tags[side[cut] & LOW] & LOW)
        for side in (entries, following)
    )
    below, above = xp.astype(below, xp.float64), xp.astype(above, xp.float64)
    middle = below / 2 + above / 2
    threshold = xp.where(xp.isnan(above), math.inf, xp.where((middle >= below) & (middle < above), middle, below))
    left_size = place[cut] + 1
    goes_left = xp.where(missing > 0, xp.asarray(missing_left), 2 * left_size > nodes.size)
    return Splits(gain, feature, threshold, goes_left, left_size, left_totals), scores[cut]
