"""Gram matrices, computed as they are needed, cached by row or stored whole. All three give the same values.

A round asks two things of one: `Gram.submatrices` for SMO, and `Gram.add_to` to update the residuals.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from gpuclf.backend import Array, batch_size, block_size, map_blocks, namespace
from gpuclf.models.svm.solver.distances import FEW_FEATURES
from gpuclf.models.svm.solver.numbered import MeasureTable, SparsePoints
from gpuclf.models.svm.solver.records import Lookup, Radial, Submatrices, Terms, WorkingSets
from gpuclf.models.svm.solver.similarity import Lines, Similarity, radial_of_points
from gpuclf.models.svm.solver.sums import add_radial_terms, add_terms, sum_terms
from gpuclf.ops.scatter import put

LEAST_TILE_SIDE = 64  # below which matrix products and inner loops are slow
_MANY_FEATURES = 64  # from which a CPU copies a measure much faster than it computes one
_INDEXING_BYTES = 100  # for one entry of a sparse row, while it is measured
_NOT_CACHED = -1


class Matrices(NamedTuple):
    """Which problems share a Gram matrix. There is one for each group, gamma and precision."""

    group: Array  # [matrices] int64
    gamma: Array  # [matrices] float64
    rounded: Array  # [matrices] bool: whether its values are rounded to float32
    of_problem: Array  # [T] int64
    all_rounded: bool = False

    @property
    def dtype(self) -> Any:
        xp = namespace(self.group)
        return xp.float32 if self.all_rounded else xp.float64

    def lines(self, matrix: Array, source: Array) -> Lines:
        """Lines of the given matrices, from the given rows of a table of measures."""
        xp = namespace(matrix)
        return Lines(source, xp.take(self.gamma, matrix), xp.take(self.rounded, matrix))


def _tile_side(similarity: Similarity, points: Array, other_side: int) -> int:
    """The size of a tile that fits in memory. Features count too, so that no launch takes long."""
    xp = namespace(points)
    if isinstance(similarity.numbered, SparsePoints):  # each tile indexes its rows anew, so it is as large as can be
        return batch_size(xp, 4 * (16 * other_side + _INDEXING_BYTES * similarity.numbered.row_entries))
    line_bytes = other_side * (16 + points.shape[2] / 16)
    least = LEAST_TILE_SIDE * (2 if is_dear(similarity, points) else 1)
    return min(max(block_size(xp, 2 * line_bytes), least), batch_size(xp, 4 * line_bytes))


def is_cheap(similarity: Similarity, points: Array) -> bool:
    """Whether a kernel computes a value about as fast as it fetches one: it is radial, and there are few features."""
    has_few_features = similarity.numbered is None and points.shape[2] <= FEW_FEATURES
    return similarity.radial and has_few_features and namespace(points).compiled


def is_dear(similarity: Similarity, points: Array) -> bool:
    """Whether a measure costs much more to compute than to copy. A GPU's matrix products are too quick for that."""
    is_wide = points.shape[2] >= _MANY_FEATURES and not namespace(points).gpu_shapes
    return is_wide or isinstance(similarity.numbered, SparsePoints)


def measure_all(similarity: Similarity, points: Array) -> Array:
    """``[G, r, r]``: the measures within each group of ``points[G, r, d]``."""
    if is_cheap(similarity, points) or isinstance(similarity.numbered, MeasureTable):  # these need no more memory
        return similarity.measure(points, points)
    xp = namespace(points)
    groups, length, _ = points.shape
    out = xp.empty((groups, length, length), dtype=xp.float64)
    side = _tile_side(similarity, points, length)
    mirrors = is_dear(similarity, points)

    def fill(some: slice) -> None:
        def fill_rows(rows: slice) -> None:
            first = rows.start if mirrors else 0
            tile = similarity.measure(points[some, rows, :], points[some, first:, :])
            out[some, rows, first:] = tile
            if mirrors and rows.stop < length:
                out[some, rows.stop :, rows] = tile[..., rows.stop - first :].mT

        map_blocks(xp, fill_rows, length, side)

    map_blocks(xp, fill, groups, max(side // length, 1))
    return out


def _skips_measures(similarity: Similarity, points: Array) -> bool:
    """Whether values come straight from the points. A GPU computes a short distance faster than it stores one."""
    return is_cheap(similarity, points) and namespace(points).gpu_shapes


def _values(similarity: Similarity, left: Array, right: Array, lines: Lines, dtype: Any) -> Array:
    """``[lines, b]`` similarities of some of the rows of ``left[G, a, d]`` to their groups' ``right[G, b, d]``."""
    if _skips_measures(similarity, left):
        return radial_of_points(left, right, lines, dtype)
    return similarity.of_measures(similarity.measure(left, right), lines, dtype)


def sums_of_one_matrix(similarity: Similarity, gamma: Array, points: Array, terms: Terms, targets: Array) -> Array:
    """`Gram.sums` for one ``gamma[1]`` and one group, whose ``points[1, r, d]`` are all in use. It needs no set-up."""
    xp = namespace(points)
    length = points.shape[1]
    lines = Lines(xp.arange(length), xp.broadcast_to(gamma, (length,)), xp.zeros(length, dtype=xp.bool))

    def sums(columns: slice) -> Array:
        return sum_terms(_values(similarity, points, targets[:, columns, :], lines, xp.float64), terms)

    return xp.concat(map_blocks(xp, sums, targets.shape[1], _tile_side(similarity, targets, length)), axis=1)


def points_at(points: Array, groups: Array, rows: Array) -> Array:
    """``[T, w, d]``: of ``points[G, r, d]``, the ``rows[T, w]`` of the ``groups[T]``."""
    xp = namespace(points)
    _, length, features = points.shape
    flat = xp.reshape(groups[:, None] * length + rows, (-1,))
    return xp.reshape(xp.take(xp.reshape(points, (-1, features)), flat, axis=0), (*rows.shape, features))


class Gram:
    """The kernel values of some problems, computed at every use. A row's *key* is ``matrix * r + row``."""

    def __init__(self, similarity: Similarity, points: Array, matrices: Matrices) -> None:
        self.similarity = similarity
        self.points = points  # [G, r, d] float64
        self.matrices = matrices
        self.xp = namespace(points)
        self.length = points.shape[1]
        # The number of features from which the solver's kernels compute values themselves, or 0.
        self.computed_features = points.shape[2] if is_cheap(similarity, points) else 0

    @property
    def waits(self) -> bool:
        """Whether a round waits for the device, to learn which rows it needs. Some problem must then be running."""
        return not self.computed_features

    def submatrices(self, sets: WorkingSets, running: Array) -> Submatrices:
        """The values within the working sets of the running problems."""
        if self.computed_features:
            return Submatrices(radial=self._radial)
        return Submatrices(lookup=self._lookup(sets, running))

    def add_to(self, totals: Array, terms: Terms) -> None:
        """Add each problem's weighted sum of rows of its matrix to ``totals[T, r]``."""
        if self.computed_features:
            add_radial_terms(totals, self._radial, terms)
        else:
            totals += self.sums(terms, self.points)

    def sums(self, terms: Terms, targets: Array) -> Array:
        """``[T, b]``: weighted sums of the similarities of each problem's terms to its group's ``targets[G, b, d]``."""
        keys, terms = self._distinct_rows(terms)
        out = self.xp.zeros((terms.count.shape[0], targets.shape[1]), dtype=self.xp.float64)

        def add_up(columns: slice, tile: Array) -> None:
            out[:, columns] = sum_terms(tile, terms)

        self._for_tiles(keys, targets, add_up)
        return out

    @cached_property
    def _radial(self) -> Radial:
        xp = self.xp
        matrices = self.matrices
        return Radial(
            points=xp.contiguous(self.points.mT),
            group=xp.take(matrices.group, matrices.of_problem),
            gamma=xp.take(matrices.gamma, matrices.of_problem),
            rounded=xp.take(matrices.rounded, matrices.of_problem),
        )

    def _lookup(self, sets: WorkingSets, running: Array) -> Lookup:
        """Computes one small matrix for each running problem, as wide as the largest of their sets."""
        xp = self.xp
        matrices = self.matrices
        (problems,) = xp.nonzero(running)
        width = int(xp.max(xp.where(running, sets.size, 0)))
        matrix = xp.take(matrices.of_problem, problems)
        rows = xp.take(sets.rows[:, :width], problems, axis=0)
        measures = measure_all(self.similarity, points_at(self.points, xp.take(matrices.group, matrix), rows))
        source = xp.arange(matrix.shape[0] * width)
        lines = matrices.lines(xp.take(matrix, source // width), source)
        return Lookup(
            values=xp.reshape(self.similarity.of_measures(measures, lines, matrices.dtype), measures.shape),
            matrix=xp.maximum(xp.cumulative_sum(xp.astype(running, xp.int64)) - 1, 0),
            places=xp.minimum(xp.arange(sets.rows.shape[1]), xp.full_like(sets.rows, width - 1)),
        )

    def _distinct_rows(self, terms: Terms) -> tuple[Array, Terms]:
        """The keys of the terms' rows without repeats, and the terms with their positions among those as rows."""
        xp = self.xp
        terms = terms.without_gaps()
        keys, rows = xp.unique_inverse(xp.take(self.matrices.of_problem, terms.owners()) * self.length + terms.rows)
        return keys, terms._replace(rows=rows)

    def _for_tiles(self, keys: Array, targets: Array, use: Callable[[slice, Array], None]) -> None:
        """Call ``use(columns, tile)`` with the ``[keys, columns]`` similarities of rows to ``targets[G, b, d]``.

        A point is measured once, whatever the number of matrices in which it has a row.
        """
        if keys.shape[0] == 0:
            return
        xp = self.xp
        matrix = keys // self.length
        points, source = self._distinct_points(xp.take(self.matrices.group, matrix), keys % self.length)
        lines = self.matrices.lines(matrix, source)

        def compute(columns: slice) -> None:
            use(columns, _values(self.similarity, points, targets[:, columns, :], lines, self.matrices.dtype))

        height = max(keys.shape[0], points.shape[0] * points.shape[1])
        map_blocks(xp, compute, targets.shape[1], _tile_side(self.similarity, targets, height))

    def _distinct_points(self, group: Array, row: Array) -> tuple[Array, Array]:
        """The named points without repeats, ``[G, most, d]``, and the place of each among those ``G * most``."""
        xp = self.xp
        groups, length, _ = self.points.shape
        numbers, place = xp.unique_inverse(group * length + row)
        starts = xp.searchsorted(numbers, xp.arange(groups + 1) * length)
        most = int(xp.max(starts[1:] - starts[:-1]))
        padded = xp.minimum(starts[:-1, None] + xp.arange(most), numbers.shape[0] - 1)
        rows = xp.reshape(xp.take(numbers % length, xp.reshape(padded, (-1,))), padded.shape)
        return points_at(self.points, xp.arange(groups), rows), group * most + place - xp.take(starts, group)


class CachedGram(Gram):
    """Keeps the rows that it has computed, and forgets them all when it is full."""

    def __init__(self, similarity: Similarity, points: Array, matrices: Matrices, cache_bytes: int) -> None:
        super().__init__(similarity, points, matrices)
        xp = self.xp
        rows = matrices.group.shape[0] * self.length
        capacity = max(cache_bytes, 0) // (self.length * (4 if matrices.all_rounded else 8))
        self.values = xp.empty((min(capacity, rows), self.length), dtype=matrices.dtype)
        self.place_of_key = xp.full(rows, _NOT_CACHED, dtype=xp.int64)
        self.used = 0

    def add_to(self, totals: Array, terms: Terms) -> None:
        xp = self.xp
        capacity = self.values.shape[0]
        keys, by_key = self._distinct_rows(terms)
        if keys.shape[0] > capacity:
            super().add_to(totals, terms)
            return
        missing = xp.take(keys, xp.nonzero(xp.take(self.place_of_key, keys) == _NOT_CACHED)[0])
        if self.used + missing.shape[0] > capacity:
            self.place_of_key[...] = _NOT_CACHED
            self.used = 0
            missing = keys
        places = slice(self.used, self.used + missing.shape[0])

        def keep(columns: slice, tile: Array) -> None:
            self.values[places, columns] = tile

        self._for_tiles(missing, self.points, keep)
        self.place_of_key = put(self.place_of_key, missing, xp.arange(places.start, places.stop))
        self.used = places.stop
        add_terms(totals, self.values, by_key._replace(rows=xp.take(self.place_of_key, xp.take(keys, by_key.rows))))


class StoredGram(Gram):
    """Whole matrices, made at once. The result of `measure_all` may be given."""

    def __init__(self, similarity: Similarity, points: Array, matrices: Matrices, measures: Array | None) -> None:
        super().__init__(similarity, points, matrices)
        xp = self.xp
        keys = xp.arange(matrices.group.shape[0] * self.length)
        matrix = keys // self.length
        source = xp.take(matrices.group, matrix) * self.length + keys % self.length
        lines = matrices.lines(matrix, source)
        if measures is None and _skips_measures(similarity, points):
            self.values = radial_of_points(points, points, lines, matrices.dtype)  # [keys, r]
        else:
            measures = measure_all(similarity, points) if measures is None else measures
            self.values = similarity.of_measures(measures, lines, matrices.dtype)
        self.offsets = matrices.of_problem * self.length

    @property
    def waits(self) -> bool:
        return False

    def add_to(self, totals: Array, terms: Terms) -> None:
        add_terms(totals, self.values, terms, self.offsets)

    def _lookup(self, sets: WorkingSets, running: Array) -> Lookup:
        return Lookup(self.xp.reshape(self.values, (-1, self.length, self.length)), self.matrices.of_problem, sets.rows)
