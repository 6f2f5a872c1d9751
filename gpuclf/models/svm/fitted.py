"""What a batch of support vector machines has learned."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from gpuclf.backend import Array, batch_size, block_size, map_arrays, map_blocks, move, namespace, slices
from gpuclf.core.batch import Fitted, Status
from gpuclf.core.maths.pair_votes import count_votes
from gpuclf.models.meta.calibration.calibrators import Calibrator
from gpuclf.models.meta.calibration.fitted import mean_proba, raw_scores
from gpuclf.models.svm.geometry import centred
from gpuclf.models.svm.solver.gram import LEAST_TILE_SIDE, Gram, Matrices, points_at, sums_of_one_matrix
from gpuclf.models.svm.solver.numbered import numbered_points
from gpuclf.models.svm.solver.records import Terms, chosen_first
from gpuclf.models.svm.solver.similarity import LINEAR, Similarity
from gpuclf.models.svm.solver.sums import sum_terms
from gpuclf.ops.classwise import best_class
from gpuclf.ops.rows import is_sparse, take_rows
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.sparse import SparseRows, sparse_products

TOO_FEW_ROWS = "probability=True is learned on five folds, so it needs five rows, and two of each class."
_TIED = 1e-12  # a decision value this small is rounding, whose sign depends on the device
_OUT_OF_RANGE = (
    "The kernel's values are too large or too small for float64. Scale the features, for example with "
    "StandardScaler, or lower gamma or degree."
)


@dataclass(frozen=True)
class SupportFit(Fitted):
    """A pair's decision value is ``sum(coef * kernel(vectors[terms] - centre, x - centre)) + intercept``.

    It is positive for the first class of the pair. The s vectors of a data set are the rows that any of its fits uses.
    """

    status: Array  # [D, M, P]
    vectors: Array | SparseRows  # [D, s, d] float64; for a precomputed kernel, [D, s, 1] that mean nothing
    vector_rows: Array  # [D, s] int64: their rows of the training data
    centre: Array  # [D, d] float64; 0 for a polynomial or precomputed kernel
    n_terms: Array  # [D, M, P, J] int64: each pair's share of the next two lists, which go in that order
    terms: Array  # [all terms] int64 positions among the vectors
    coef: Array  # [all terms] float64, never 0
    intercept: Array  # [D, M, P, J] float64
    steps: Array  # [D, M, P, J] int64
    gammas: Array  # [D, M, distinct] float64
    gamma_of_candidate: Array  # [P] int64 positions among those
    present: Array  # [D, M, K] bool: the classes that a member has
    class_weight: Array  # [D, M, K] float64
    n_rows: int  # of the training data
    kernel: str
    degree: int
    coef0: float
    break_ties: bool
    calibrator: Calibrator | None = None  # with ``probability=True``; its arrays start [D, M, P, 1]

    def pair_classes(self) -> tuple[Array, Array]:
        """``[J]`` each: the first and the second class of every pair."""
        first, second = np.triu_indices(self.present.shape[2], 1)
        return move((first, second), namespace(self.status))

    def all_terms(self) -> Terms:
        return Terms.packed(self.terms, self.coef, namespace(self.coef).reshape(self.n_terms, (-1,)))

    def _first_vectors(self) -> Array:
        """``[T]``: where each problem's vectors start among those of all data sets."""
        xp = namespace(self.status)
        each = math.prod(self.n_terms.shape[1:])
        sets, count = self.vector_rows.shape
        return xp.arange(sets * each) // each * count

    def normals(self) -> Array:
        """``[D, M, P, J, d]``: the weights of X's columns, for the linear kernel or a precomputed one."""
        xp = namespace(self.status)
        if self.kernel == "precomputed":
            owners = self.all_terms().owners()
            rows = xp.take(xp.reshape(self.vector_rows, (-1,)), self.terms + xp.take(self._first_vectors(), owners))
            weights = scatter_sum(owners * self.n_rows + rows, self.coef, math.prod(self.n_terms.shape) * self.n_rows)
            return xp.reshape(weights, (*self.n_terms.shape, self.n_rows))
        features = self.centre.shape[1]
        vectors = centred(self.vectors, self.centre)
        if isinstance(vectors, SparseRows):
            weights = sparse_products(self._coef_by_problem(), vectors)
        else:
            weights = sum_terms(xp.reshape(vectors, (-1, features)), self.all_terms(), self._first_vectors())
        return xp.reshape(weights, (*self.n_terms.shape, features))

    def _coef_by_problem(self) -> SparseRows:
        """``[T, s]``, if there is one data set."""
        xp = namespace(self.status)
        starts = xp.cumulative_sum(xp.reshape(self.n_terms, (-1,)), include_initial=True)
        return SparseRows(self.coef, self.terms, starts, self.vector_rows.shape[1])

    def normals_at_centre(self) -> Array:
        """``[1, M, P, J]``: the `normals` of one data set times its centre. For sparse vectors they are not made."""
        if not isinstance(self.vectors, SparseRows):
            return self.normals() @ self.centre[0, :]
        by_vector = sparse_products(centred(self.vectors, self.centre), SparseRows.of(self.centre.T))
        return namespace(self.status).reshape(sum_terms(by_vector, self.all_terms()), self.n_terms.shape)

    def _kernel_sums(self, similarity: Similarity, vectors: Array, X: Array) -> Array:
        """``[T, q]`` from the points of the vectors and of the queries. The members that share queries form a group."""
        xp = namespace(X)
        sets, members, candidates, pairs = self.n_terms.shape
        terms = self.all_terms()
        if sets * members * candidates == 1:
            return sums_of_one_matrix(similarity, self.gammas[0, 0, :], vectors, terms, X[0, ...])
        distinct = self.gammas.shape[2]
        groups = sets * X.shape[1]
        group_members = members // X.shape[1]
        group_problems = group_members * candidates * pairs
        group_matrices = group_members * distinct
        queries = xp.reshape(X, (groups, *X.shape[2:]))
        gammas = xp.reshape(self.gammas, (groups, group_matrices))

        def sums(some: slice) -> Array:
            count = some.stop - some.start
            matrix_of_fit = xp.arange(count * group_members)[:, None] * distinct + self.gamma_of_candidate
            matrices = Matrices(
                group=xp.arange(count * group_matrices) // group_matrices,
                gamma=xp.reshape(gammas[some, :], (-1,)),
                rounded=xp.zeros(count * group_matrices, dtype=xp.bool),
                of_problem=xp.repeat(xp.reshape(matrix_of_fit, (-1,)), pairs),
            )
            points = xp.take(vectors, xp.arange(some.start, some.stop) // X.shape[1], axis=0)
            own = terms.of_problems(xp.arange(some.start * group_problems, some.stop * group_problems))
            return Gram(similarity, points, matrices).sums(own, queries[some, ...])

        group_terms = self.coef.shape[0] / groups
        tile = min(group_matrices * vectors.shape[1], group_terms) * LEAST_TILE_SIDE
        group_bytes = 8 * (tile + 8 * group_terms + 2 * math.prod(vectors.shape[1:]))
        return xp.concat(map_blocks(xp, sums, groups, block_size(xp, group_bytes)))

    def _sums(self, X: Any) -> Array:
        """The decision values without their intercepts, in any shape. Queries are put in the form of the vectors."""
        xp = namespace(self.status)
        similarity = Similarity.named(self.kernel, self.degree, self.coef0)
        if isinstance(self.vectors, SparseRows):
            return self._sparse_sums(similarity, centred(self.vectors, self.centre), X)
        if is_sparse(X):
            blocks = slices(X.shape[0], batch_size(xp, 32 * math.prod(self.centre.shape)))
            return xp.concat([self._sums(SparseRows.of(take_rows(X, rows)).dense()) for rows in blocks], axis=-1)
        X = xp.astype(X, xp.float64, copy=False) - self.centre[:, None, None, :]
        if self.kernel in LINEAR:
            return self.normals() @ X[:, :, None, ...].mT
        return self._kernel_sums(similarity, centred(self.vectors, self.centre), X)

    def _sparse_sums(self, similarity: Similarity, vectors: SparseRows, X: Any) -> Array:
        """X is sparse, or dense with a set of queries for each member. Normals are made only if they save work."""
        xp = namespace(self.status)
        rows, features = X.shape[-2:]
        queries = centred(SparseRows.of(X if is_sparse(X) else xp.reshape(X, (-1, features))), self.centre)
        has_small_normals = self.kernel == "linear" and self.n_terms.shape[3] * features <= vectors.values.shape[0]
        members_share_queries = queries.n_rows == rows
        if has_small_normals and members_share_queries:
            return sparse_products(queries, SparseRows.of(xp.reshape(self.normals(), (-1, features)).T)).T
        points = numbered_points(xp, queries.n_rows // rows, rows)[None, ...]
        similarity = similarity.of_sparse_rows(vectors, queries)
        return self._kernel_sums(similarity, numbered_points(xp, 1, vectors.n_rows), points)

    @np.errstate(all="ignore")
    def pair_decisions(self, X: Any) -> Array:
        """``[D, M, P, J, q]`` decision values."""
        xp = namespace(self.status)
        values = xp.reshape(self._sums(X), (*self.intercept.shape, X.shape[-2])) + self.intercept[..., None]
        if not bool(xp.all(xp.isfinite(values))):
            raise ValueError(_OUT_OF_RANGE)
        return xp.where(xp.abs(values) > _TIED, values, 0.0)

    def scores(self, X: Array) -> Array:
        """A class's votes, plus less than a third of a vote for its summed decision values.

        With two classes, the first has 0 and the second has the decision value.
        """
        xp = namespace(X)
        towards_second = 0.0 - self.pair_decisions(X)
        if self.present.shape[2] > 2:
            return count_votes(xp.astype(towards_second > 0, xp.float64), towards_second, self.present)
        scores = xp.concat([xp.zeros_like(towards_second), towards_second], axis=-2)
        return xp.where(self.present[:, :, None, :, None], scores, -math.inf)

    def to_labels(self, scores: Array) -> Array:
        by_votes_alone = scores.shape[-2] > 2 and not self.break_ties
        return best_class(namespace(scores).round(scores) if by_votes_alone else scores)

    @np.errstate(all="ignore")
    def to_decision(self, scores: Array) -> Array:
        """A member with two of many classes is one machine, so its scores differ by that machine's decision value."""
        if scores.shape[-2] == 2:
            return super().to_decision(scores)
        xp = namespace(scores)
        in_a_pair = self.present & (xp.count_nonzero(self.present, axis=2, keepdims=True) == 2)
        squashed = 3 * (scores - xp.round(scores))  # d / (|d| + 1), as `count_votes` added it
        return xp.where(in_a_pair[:, :, None, :, None], squashed / (1 - xp.abs(squashed)) / 2, scores)

    def to_proba(self, scores: Array) -> Array:
        if self.calibrator is None:
            raise NotFittedError("This SVC was fitted with probability=False. Fit it again.")
        decisions = raw_scores(self, scores, "decision", type(self.calibrator))
        return mean_proba(self.calibrator, decisions[:, :, :, None, ...], self.present, "decision")

    def block_rows(self, width: int) -> int:
        """Blocks are large, since each has a set-up that grows with the vectors, and is divided into tiles anyway."""
        sets, members, candidates, pairs = self.intercept.shape
        row_bytes = 8 * sets * members * (2 * width + 6 * candidates * (pairs + self.present.shape[2]))
        return batch_size(namespace(self.status), 4 * row_bytes)

    def pick(self, data_set: int, member: int, candidate: int) -> Self:
        xp = namespace(self.status)
        of_set = (slice(data_set, data_set + 1), ...)
        of_member = (of_set[0], slice(member, member + 1), ...)
        of_fit = (*of_member[:2], slice(candidate, candidate + 1), ...)
        problems = xp.reshape(xp.arange(math.prod(self.n_terms.shape)), self.n_terms.shape)
        own = self.all_terms().of_problems(problems[data_set, member, candidate, :])
        picked = replace(
            self,
            **{name: getattr(self, name)[of_set] for name in ("vector_rows", "centre")},
            vectors=self.vectors if isinstance(self.vectors, SparseRows) else self.vectors[of_set],
            **{name: getattr(self, name)[of_member] for name in ("present", "class_weight")},
            **{name: getattr(self, name)[of_fit] for name in ("status", "n_terms", "intercept", "steps")},
            calibrator=map_arrays(lambda table: table[of_fit], self.calibrator),
            terms=own.rows,
            coef=own.weights,
            gammas=xp.take(self.gammas[of_member], self.gamma_of_candidate[candidate : candidate + 1], axis=2),
            gamma_of_candidate=xp.zeros(1, dtype=xp.int64),
        )
        return picked.without_unused_vectors()

    def without_unused_vectors(self) -> Self:
        """The same fits. Data sets that use fewer vectors than others are padded with unused ones."""
        xp = namespace(self.status)
        sets, count = self.vector_rows.shape
        numbers = self.terms + xp.take(self._first_vectors(), self.all_terms().owners())
        used = xp.reshape(scatter_sum(numbers, None, sets * count), (sets, count)) > 0
        places = xp.cumulative_sum(xp.astype(used, xp.int64), axis=1)
        kept = chosen_first(used, max(int(xp.max(places[:, -1])), 1))
        if isinstance(self.vectors, SparseRows):
            vectors = self.vectors.take(kept[0, :])
        else:
            vectors = points_at(self.vectors, xp.arange(sets), kept)
        return replace(
            self,
            vectors=vectors,
            vector_rows=xp.take_along_axis(self.vector_rows, kept, axis=1),
            terms=xp.take(xp.reshape(places, (-1,)), numbers) - 1,
        )

    def explain(self, status: Status) -> str:
        if status is Status.FAILED:
            return _OUT_OF_RANGE if self.calibrator is None else f"{TOO_FEW_ROWS} If it has them: {_OUT_OF_RANGE}"
        return (
            "The SVM solver did not converge. Scale the features, for example with StandardScaler, lower C, "
            "or raise max_iter or tol."
        )
