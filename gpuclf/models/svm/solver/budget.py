"""How much is solved at once, and which kernel values are kept, within the memory budget.

A *part* is the groups that are worked on together. A group that is too large is a part by itself, and its problems are
solved in several *passes*.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuclf.backend import Array, Namespace, batch_size, block_size, slices
from gpuclf.models.svm.solver.gram import LEAST_TILE_SIDE, CachedGram, Gram, Matrices, StoredGram, is_cheap
from gpuclf.models.svm.solver.similarity import Similarity
from gpuclf.models.svm.solver.working_sets import MOST_SLOTS

_BLOCKS_IN_PART = 8  # on a CPU, small groups are joined up to this size, which keeps Python's share small


@dataclass(frozen=True)
class GroupBudget:
    """The bytes of each group of a part, and what follows from them."""

    xp: Namespace
    rows: int  # of the part's largest group
    features: int
    data_set_rows: int
    problems: int
    matrices: int
    all_rounded: bool  # whether all kernel values are float32

    @property
    def _measure_bytes(self) -> int:
        return 8 * self.rows**2

    @property
    def _matrix_bytes(self) -> int:
        return (4 if self.all_rounded else 8) * self.rows**2

    @property
    def _point_bytes(self) -> int:
        """With the labels from which the group's rows are picked."""
        return 8 * self.rows * self.features + 32 * self.data_set_rows

    @cached_property
    def stored(self) -> bool:
        """Whether whole Gram matrices are stored: the measures and at least one must fit."""
        return batch_size(self.xp, self._measure_bytes) >= 2

    @property
    def _problem_bytes(self) -> int:
        """Apart from a stored Gram matrix. Only a GPU gains from having as many problems at once as can fit."""
        slots = min(self.rows, MOST_SLOTS)
        cache = (4 if self.all_rounded and self.xp.gpu_shapes else 8) * slots**2
        submatrix_and_tiles = 0 if self.stored else 8 * slots * (2 * slots + self.features + 2 * LEAST_TILE_SIDE)
        return 8 * (13 * self.rows + 24 * slots) + cache + submatrix_and_tiles

    @property
    def _one_pass_bytes(self) -> int:
        """With stored matrices. The measures are freed before the problems start."""
        in_turn = max(self._measure_bytes, self.problems * self._problem_bytes)
        return self._point_bytes + self.matrices * self._matrix_bytes + in_turn

    def groups_in_part(self) -> int:
        xp = self.xp
        working = self._point_bytes + self.problems * self._problem_bytes
        if not self.stored:  # half of the budget is left for tiles, and a CPU would spend time on their padding
            return batch_size(xp, 2 * working) if xp.gpu_shapes else 1
        if xp.gpu_shapes:
            return batch_size(xp, self._one_pass_bytes)
        touched = working + (1 + self.matrices) * self._measure_bytes
        return min(batch_size(xp, touched), block_size(xp, touched / _BLOCKS_IN_PART))

    def passes(self, matrix: np.ndarray) -> list[slice]:
        """The problems of a lone group, divided so that each pass fits. They go in order of their ``matrix``.

        A pass takes as many whole matrices as fit, with all their problems. If not even one does, its problems are
        divided too, though a pass may always give half the budget to problems. With three matrices of four problems:

        ==========================================  ===================================
        What fits                                   Passes
        ==========================================  ===================================
        everything                                  ``0:12``
        the measures, two matrices, their problems  ``0:4, 4:12``
        the measures, one matrix, its problems      ``0:4, 4:8, 8:12``
        the measures, one matrix, three problems    ``0:2, 2:4, 4:6, 6:8, 8:10, 10:12``
        ==========================================  ===================================
        """
        budget = batch_size(self.xp, 1)
        in_half_the_budget = batch_size(self.xp, 2 * self._problem_bytes)
        if not self.stored:
            return slices(len(matrix), in_half_the_budget)
        if self._one_pass_bytes <= budget:
            return [slice(0, len(matrix))]
        free = budget - self._measure_bytes  # the passes share the measures
        problems_of_a_matrix = int(np.bincount(matrix).max())
        most_matrices = max(free // (self._matrix_bytes + problems_of_a_matrix * self._problem_bytes), 1)
        most_problems = max((free - self._matrix_bytes) // self._problem_bytes, in_half_the_budget)
        passes = []
        for matrices in slices(matrix[-1] + 1, most_matrices):
            begin, end = np.searchsorted(matrix, [matrices.start, matrices.stop])
            passes += [slice(begin + some.start, begin + some.stop) for some in slices(end - begin, most_problems)]
        return passes

    def gram(self, similarity: Similarity, points: Array, matrices: Matrices, measures: Array | None) -> Gram:
        """For one pass. ``measures`` are those that it shares with other passes, if any."""
        if self.stored:
            return StoredGram(similarity, points, matrices, measures)
        if is_cheap(similarity, points):
            return Gram(similarity, points, matrices)
        in_use = matrices.of_problem.shape[0] * self._problem_bytes
        cache_bytes = batch_size(self.xp, 1) * 3 // 4 - in_use  # a tile takes up to a quarter of the budget
        return CachedGram(similarity, points, matrices, cache_bytes)
