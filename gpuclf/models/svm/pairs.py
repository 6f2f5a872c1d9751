"""A batch as two-class problems, solved in parts that fit the memory budget.

The problems of a group share its rows and their measures, and those with one gamma share a Gram matrix. Members that
have the same targets form one *labelling*, which has a group for each pair of classes. A *fit* is a member with a
candidate, and has a problem in each group of its labelling.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gpuclf.backend import Array, batch_size, map_blocks, move, to_host
from gpuclf.core.batch import Batch
from gpuclf.models.svm.solver.budget import GroupBudget
from gpuclf.models.svm.solver.gram import Matrices, is_dear, measure_all, points_at
from gpuclf.models.svm.solver.loop import DualResults, Stopping, solve_duals
from gpuclf.models.svm.solver.records import Terms, chosen_first
from gpuclf.models.svm.solver.similarity import Similarity
from gpuclf.ops.scatter import scatter_sum

_LARGEST_LIMIT = 1e100  # stands for an infinite C
_WORTH_SHARING = 1.3  # the measures of all groups, over those of all pairs of rows


class _Part(NamedTuple):
    """Groups that are worked on together."""

    groups: np.ndarray  # numbered ``labelling * J + pair``
    budget: GroupBudget


class _Solved(NamedTuple):
    """Some problems' solutions."""

    numbers: np.ndarray  # their places along [D, M, P, J]
    support: Terms  # the non-zero coefficients, with their rows of the data set
    results: DualResults


@dataclass(frozen=True)
class PairProblems:
    """All problems of a batch. The first class of a pair has the label +1. The plan is made on the host."""

    batch: Batch  # X holds the float64 points, and the weights include those of the classes
    C: np.ndarray  # [D, M, P]; 0 leaves a fit out
    gamma: np.ndarray  # [D, M, P]
    rounded: np.ndarray  # [D, M, P] bool: whether kernel values are rounded to float32
    similarity: Similarity
    stop: Stopping

    def solve(self) -> tuple[Terms, DualResults]:
        """The non-zero coefficients with their rows of the data set, and the results, along ``[D * M * P * J]``."""
        xp = self.batch.xp
        problems = self._with_shared_measures()
        parts = list(problems._parts())
        by_part = map_blocks(xp, lambda one: problems._solve_part(parts[one.start]), len(parts), 1)
        numbers, supports, results = zip(*(solved for part in by_part for solved in part), strict=True)
        order = move(np.argsort(np.concatenate(numbers)), xp)
        rows, weights, _, count = (xp.concat(column) for column in zip(*supports, strict=True))
        in_order = DualResults(*(xp.take(xp.concat(column), order) for column in zip(*results, strict=True)))
        return Terms.packed(rows, weights, count).of_problems(order), in_order

    @cached_property
    def _pairs(self) -> np.ndarray:
        """``[J, 2]`` classes."""
        return np.stack(np.triu_indices(self.batch.n_classes, 1), axis=1)

    @cached_property
    def _labellings(self) -> Array:
        """``[labellings, n]`` targets, with K for a row that none of the labelling's members has."""
        batch = self.batch
        xp = batch.xp
        present = batch.row_weights() > 0
        present = xp.any(present, axis=1, keepdims=True) if batch.y.shape[1] == 1 else present
        return xp.reshape(xp.where(present, batch.y, batch.n_classes), (-1, batch.n_rows))

    @cached_property
    def _variants(self) -> np.ndarray:
        """``[labellings, fits]``: a number for each fit, equal where they share Gram matrices."""
        gamma_ranks = np.unique(self.gamma.ravel(), return_inverse=True)[1]
        return (2 * gamma_ranks + self.rounded.ravel()).reshape(self._labellings.shape[0], -1)

    @cached_property
    def _group_sizes(self) -> np.ndarray:
        """``[labellings * J]``: the rows of each group."""
        labellings = self._labellings.shape[0]
        classes = self.batch.n_classes + 1
        places = self._labellings + self.batch.xp.arange(labellings)[:, None] * classes
        class_sizes = to_host(scatter_sum(places, None, labellings * classes)).reshape(labellings, classes)
        return class_sizes[:, self._pairs].sum(axis=2).ravel()

    def _with_shared_measures(self) -> Self:
        """A row is in a group for each other class. If that would repeat dear measures, all come from one table."""
        batch = self.batch
        table = batch.n_sets * batch.n_rows**2
        if not is_dear(self.similarity, batch.X) or batch_size(batch.xp, 8 * table) < 2:
            return self
        if np.sum(self._group_sizes**2) < _WORTH_SHARING * table:
            return self
        similarity, points = self.similarity.of_table(measure_all(self.similarity, batch.X))
        return replace(self, batch=replace(batch, X=points), similarity=similarity)

    def _parts(self) -> Iterator[_Part]:
        """Groups are taken from the largest down, so that there is little padding."""
        batch = self.batch
        sizes = self._group_sizes
        is_new_variant = np.diff(np.sort(self._variants, axis=1), axis=1) != 0
        matrices = 1 + int(is_new_variant.sum(axis=1).max())
        waiting = np.argsort(-sizes, kind="stable")
        while len(waiting):
            budget = GroupBudget(
                xp=batch.xp,
                rows=max(int(sizes[waiting[0]]), 1),
                features=batch.n_features,
                data_set_rows=batch.n_rows,
                problems=self._variants.shape[1],
                matrices=matrices,
                all_rounded=bool(self.rounded.all()),
            )
            count = budget.groups_in_part()
            yield _Part(waiting[:count], budget)
            waiting = waiting[count:]

    def _solve_part(self, part: _Part) -> list[_Solved]:
        batch = self.batch
        xp = batch.xp
        labellings, fits = self._variants.shape
        labelling, pair = np.divmod(part.groups, len(self._pairs))
        data_set = labelling // (labellings // batch.n_sets)
        rows, signs = self._rows_and_signs(labelling, pair, part.budget.rows)
        points = points_at(batch.X, move(data_set, xp), rows)

        # Each problem has a group, a fit along [D, M, P] and a matrix. They go in order of matrix.
        group = np.repeat(np.arange(len(pair)), fits)
        fit = labelling[group] * fits + np.argsort(self._variants[labelling], axis=1, kind="stable").ravel()
        is_new_matrix = (np.diff(group) != 0) | (np.diff(self._variants.ravel()[fit]) != 0)
        matrix = np.cumsum(np.append(False, is_new_matrix))

        passes = part.budget.passes(matrix) if len(part.groups) == 1 else [slice(0, len(matrix))]
        measures = measure_all(self.similarity, points) if part.budget.stored and len(passes) > 1 else None

        def solve_pass(some: slice) -> _Solved:
            matrices = self._matrices(group[some], fit[some], matrix[some])
            gram = part.budget.gram(self.similarity, points, matrices, measures)
            own_group = move(group[some], xp)
            own_rows = xp.take(rows, own_group, axis=0)
            limit = xp.take(signs, own_group, axis=0) * self._penalties(fit[some], own_rows)
            coef, results = solve_duals(gram, limit, self.stop)
            return _Solved(fit[some] * len(self._pairs) + pair[group[some]], Terms.nonzero(own_rows, coef), results)

        return map_blocks(xp, lambda one: solve_pass(passes[one.start]), len(passes), 1)

    def _rows_and_signs(self, labelling: np.ndarray, pair: np.ndarray, width: int) -> tuple[Array, Array]:
        """``[G, r]`` each: the groups' rows of their data sets, and labels of +1 and -1, or 0 for padding."""
        xp = self.batch.xp
        y = xp.take(self._labellings, move(labelling, xp), axis=0)
        classes = move(self._pairs[pair], xp)
        signs = xp.astype(y == classes[:, :1], xp.int8) - xp.astype(y == classes[:, 1:], xp.int8)
        rows = chosen_first(signs != 0, width)
        return rows, xp.astype(xp.take_along_axis(signs, rows, axis=1), xp.float64)

    def _matrices(self, group: np.ndarray, fit: np.ndarray, matrix: np.ndarray) -> Matrices:
        """Those of a pass, numbered from 0, given each problem's group, fit and matrix within the part."""
        _, first, of_problem = np.unique(matrix, return_index=True, return_inverse=True)
        gamma = self.gamma.ravel()[fit[first]]
        rounded = self.rounded.ravel()[fit[first]]
        return move(Matrices(group[first], gamma, rounded, of_problem, bool(rounded.all())), self.batch.xp)

    def _penalties(self, fit: np.ndarray, rows: Array) -> Array:
        """``[T, r]``: C times the weights of the ``rows[T, r]``, for fits that are numbered along ``[D, M, P]``."""
        batch = self.batch
        xp = batch.xp
        penalties = move(np.minimum(self.C.ravel()[fit], _LARGEST_LIMIT), xp)[:, None]
        if batch.weights is None:
            return penalties
        sets, members, _ = batch.weights.shape
        data_set, member, _ = np.unravel_index(fit, self.C.shape)
        table = xp.reshape(batch.weights, (-1, batch.n_rows, 1))
        weights = points_at(table, move(data_set % sets * members + member % members, xp), rows)[..., 0]
        return xp.minimum(penalties * weights, _LARGEST_LIMIT)
