"""From lists of neighbours to votes."""

from numpy import int64

from gpuclf.backend import Array, kernel, namespace, thread, threads
from gpuclf.ops.neighbors.distances import Neighbors


def _look_up(table: Array, rows: Array) -> Array:
    """``[D, M, k, q]`` entries of ``table[D, M|1, n]``; row n reads the last."""
    xp = namespace(rows)
    sets, members, n = table.shape
    first_row = n * xp.reshape(xp.arange(sets * members), (sets, members, 1, 1))
    places = first_row + xp.minimum(rows, n - 1)
    return xp.reshape(xp.take(xp.reshape(table, (-1,)), xp.reshape(places, (-1,))), places.shape)


@kernel
def _repeat_each(
    first: int, last: int, distances: Array, rows: Array, copies: Array, new_distances: Array, new_rows: Array
) -> None:
    """One item is one query of one member."""
    q = rows.shape[3]
    for item in range(first + thread(), last, threads()):
        query = item % q
        member = item // q % rows.shape[1]
        data_set = item // q // rows.shape[1]
        owner = min(member, copies.shape[1] - 1)
        source = int64(0)
        used = 0.0
        for slot in range(rows.shape[2]):
            row = rows[data_set, member, source, query]
            new_rows[data_set, member, slot, query] = row
            new_distances[data_set, member, slot, query] = distances[data_set, member, source, query]
            used += 1.0
            if row < copies.shape[2] and used >= copies[data_set, owner, row]:
                source += 1
                used = 0.0


def repeat_copies(found: Neighbors, copies: Array) -> Neighbors:
    """Lists of the same length in which each row stands ``copies[D, M|1, n]`` times, a whole float64 number."""
    xp = namespace(copies)
    sets, members, k, q = found.rows.shape
    if xp.compiled:
        repeated = Neighbors(*(xp.empty(a.shape, dtype=a.dtype) for a in found))
        _repeat_each(sets * members * q, *found, copies, *repeated, steps=2 * k)
        return repeated
    ends = xp.cumulative_sum(xp.where(found.rows < copies.shape[2], _look_up(copies, found.rows), float(k)), axis=2)
    source = xp.stack([xp.count_nonzero(ends <= slot, axis=2) for slot in range(k)], axis=2)
    return Neighbors(*(xp.take_along_axis(a, source, axis=2) for a in found))


@kernel
def _tally_runs(
    first: int,
    last: int,
    rows: Array,
    influence: Array,
    targets: Array,
    counts: Array,
    schemes: Array,
    regression: bool,
    run: int,
    out: Array,
    wholes: Array,
) -> None:
    """One item is a run of one member's queries under one candidate."""
    members = out.shape[0] // counts.shape[0]
    searchers = rows.shape[0] // counts.shape[0]
    q = out.shape[3]
    runs = (q + run - 1) // run
    for item in range(first + thread(), last, threads()):
        begin = item % runs * run
        end = min(begin + run, q)
        candidate = item // runs % out.shape[1]
        fit = item // runs // out.shape[1]
        data_set = fit // members
        search = data_set * searchers + min(fit % members, searchers - 1)
        owner = min(fit % members, targets.shape[1] - 1)
        scheme = schemes[data_set, candidate]
        for slot in range(counts[data_set, candidate]):
            for query in range(begin, end):
                weight = 1.0 if scheme < 0 else influence[scheme, search, slot, query]
                target = targets[data_set, owner, min(rows[search, slot, query], targets.shape[2] - 1)]
                if regression:
                    out[fit, candidate, 0, query] += weight * target
                else:
                    out[fit, candidate, int64(target), query] += weight
                wholes[fit, candidate, query] += weight
        for label in range(out.shape[2]):
            for query in range(begin, end):
                out[fit, candidate, label, query] /= wholes[fit, candidate, query]


def sum_votes(
    rows: Array, influence: Array, targets: Array, counts: Array, schemes: Array, members: int, classes: int | None
) -> Array:
    """``[D, M, P, K, q]``: each class's share of the vote, or with ``classes=None`` the mean target.

    ``rows[D, M|1, k, q]`` are the neighbours and ``targets[D, M|1, n]`` the float64 class codes or values.
    Candidate p hears the first ``counts[D, P]`` neighbours, weighted by ``influence[S, D, M|1, k, q]`` at
    ``schemes[D, P]``, or equally where that is -1. Row n votes as the last row, which keeps scores finite.
    """
    xp = namespace(targets)
    sets, searchers, k, q = rows.shape
    if xp.compiled:
        fits, candidates, run = sets * members, counts.shape[1], 1 if xp.wide else 256
        out = xp.zeros((fits, candidates, classes or 1, q), dtype=xp.float64)
        wholes = xp.zeros((fits, candidates, q), dtype=xp.float64)
        lists = xp.reshape(rows, (-1, k, q)), xp.reshape(influence, (influence.shape[0], sets * searchers, k, q))
        items = fits * candidates * -(-q // run)
        _tally_runs(items, *lists, targets, counts, schemes, classes is None, run, out, wholes, steps=k * min(run, q))
        return xp.reshape(out, (sets, members, *out.shape[1:]))
    labels = xp.arange(classes or 1, dtype=xp.float64)[:, None]
    neighbor_targets = _look_up(targets, rows)
    votes = whole = xp.zeros((sets, members, 1, 1, q), dtype=xp.float64)
    for slot in range(k):  # nearest first, so that sums round as the kernel's do
        weight = xp.ones((), dtype=xp.float64)
        for scheme in range(influence.shape[0]):
            weight = xp.where(schemes[:, None, :, None] == scheme, influence[scheme, :, :, None, slot, :], weight)
        weight = xp.where(slot < counts[:, None, :, None], weight, 0.0)[..., None, :]
        target = neighbor_targets[:, :, None, None, slot, :]
        votes = votes + (weight * target if classes is None else xp.where(target == labels, weight, 0.0))
        whole = whole + weight
    return votes / whole
