"""Telling at once that a feature is constant in a small node, where most values are their columns' common ones.

Each row has some bits, its *marks*. A feature whose value is not the common one sets the bit of its own number, modulo
the number of bits. A feature whose bit none of a node's rows has set offers that node no split.
"""

from typing import Any, NamedTuple, Self

from gpuclf.backend import Array, Namespace, helper, kernel, namespace
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.sparse import SparseRows

_WORD_BITS = 6  # as a power of two
_IN_WORD = (1 << _WORD_BITS) - 1
_ROWS_SAMPLED = 32
_FEW_FEATURES = 8  # leave too little to gain
_MANY_FEATURES = 256  # take a dense X longer to mark than they save


class Marks(NamedTuple):
    words: Array  # [D, n, a power of two]
    are_made: bool

    @classmethod
    def none(cls, xp: Namespace) -> Self:
        return cls(xp.zeros((1, 1, 1), dtype=xp.int64), False)

    @classmethod
    def of(cls, X: Any) -> Self:
        """From ``X[D, n, d]``, or from a CSR matrix. A GPU makes none, since its teams take a node's features apart."""
        xp = namespace(X)
        rows, features = X.shape[-2:]
        if xp.gpu_shapes or not (is_sparse(X) or (features <= _MANY_FEATURES and is_mostly_common(X))):
            return cls.none(xp)
        marked = SparseRows.of(X if is_sparse(X) else xp.reshape(_medians(_some_rows(X)) != X, (-1, features)))
        wanted = min((features - 1) >> _WORD_BITS, marked.values.shape[0] // (2 * marked.n_rows))
        words = xp.zeros((marked.n_rows, 1 << wanted.bit_length()), dtype=xp.int64)
        _mark_rows[marked.n_rows](marked, words, steps=words.shape[1])
        return cls(xp.reshape(words, (-1, rows, words.shape[1])), True)

    def for_trees(self, data_set: Array) -> Self:
        return self._replace(words=namespace(data_set).take(self.words, data_set, axis=0)) if self.are_made else self


def is_mostly_common(X: Array) -> bool:
    """Whether most values of ``X[D, n, d]`` seem to be their columns' common ones, as with one-hot columns."""
    if X.shape[2] < _FEW_FEATURES:
        return False
    some = _some_rows(X)
    return 2 * int(namespace(X).count_nonzero(some == _medians(some))) > some.size


def _some_rows(X: Array) -> Array:
    return X[0, :: -(-X.shape[1] // _ROWS_SAMPLED), :]


def _medians(rows: Array) -> Array:
    return namespace(rows).sort(rows, axis=0)[rows.shape[0] // 2, :]


@kernel
def _mark_rows(row: int, /, marked: SparseRows, words: Array) -> None:
    for entry in range(marked.starts[row], marked.starts[row + 1]):
        word, bit = bit_of(marked.columns[entry], words.shape[1])
        words[row, word] |= 1 << bit


@helper
def bit_of(feature: int, words: int) -> Any:
    """A feature's word, and its bit in that."""
    return (feature >> _WORD_BITS) & (words - 1), feature & _IN_WORD
