"""Telling at once that a feature is constant in a small node, where most values are their columns' common ones.

Each row has some bits, its *marks*. A feature whose value is not the common one sets the bit of its own number, modulo
the number of bits. A feature whose bit none of a node's rows has set offers that node no split.

A *flag* is a feature that has only one other value, as a one-hot column does, and a bit to itself. So the bit gives a
row's value, and a node reads all its flags from a word or two of each row.
"""

from typing import Any, NamedTuple, Self

from gpuclf.backend import Array, Namespace, helper, kernel, move, namespace
from gpuclf.ops.rows import is_sparse
from gpuclf.ops.scatter import scatter_sum
from gpuclf.ops.sparse import SparseRows

_WORD_BITS = 6  # as a power of two
_IN_WORD = (1 << _WORD_BITS) - 1
_ROWS_SAMPLED = 32
_FEW_FEATURES = 8  # leave too little to gain
FEW_WORDS = 4
_MANY_FEATURES = FEW_WORDS << _WORD_BITS  # more take a dense X longer to mark than they save


class Marks(NamedTuple):
    words: Array  # [D, n, W], where W is a power of two
    flags: Array  # [W] their bits
    values: Array  # [d, 2] float64: each flag's common value and its other one
    are_made: bool

    @classmethod
    def none(cls, xp: Namespace, words: int = 1) -> Self:
        flags = xp.zeros(words, dtype=xp.int64)
        return cls(flags[None, None, :], flags, xp.zeros((1, 2), dtype=xp.float64), False)

    @classmethod
    def of(cls, X: Any) -> Self:
        """From ``X[D, n, d]``, or from a CSR matrix. A GPU makes none, since its teams take a node's features apart."""
        xp = namespace(X)
        rows, features = X.shape[-2:]
        if xp.gpu_shapes or not (is_sparse(X) or (features <= _MANY_FEATURES and is_mostly_common(X))):
            return cls.none(xp)
        common, marked = _uncommon_values(X)
        wanted = min((features - 1) >> _WORD_BITS, marked.values.shape[0] // (2 * marked.n_rows))
        width = 1 << wanted.bit_length()
        words = xp.zeros((marked.n_rows, width), dtype=xp.int64)
        _mark_rows[marked.n_rows](marked, words, steps=width)
        marks = cls.none(xp, width)._replace(words=xp.reshape(words, (-1, rows, width)), are_made=True)
        if width > FEW_WORDS or features > width << _WORD_BITS:
            return marks
        other = xp.astype(common, xp.float64)
        other[marked.columns] = marked.values  # any one of each column's
        strays = scatter_sum(marked.columns[marked.values != other[marked.columns]], None, features)
        (flags,) = xp.nonzero((strays == 0) & ((other < common) | (other > common)))
        return marks._replace(flags=_bits(flags, width), values=xp.stack([common, other], axis=1))

    def are_flags(self, features: int) -> Array | None:
        """``[d]``, if marks are made."""
        return is_flag(self, namespace(self.flags).arange(features)) if self.are_made else None

    def for_trees(self, data_set: Array, categorical: Array) -> Self:
        """Each tree has its own values of the ``categorical`` features, so these are not flags."""
        if not self.are_made:
            return self
        xp = namespace(data_set)
        flags = self.flags & ~_bits(move(categorical, xp), FEW_WORDS)[: self.flags.shape[0]]
        return self._replace(words=xp.take(self.words, data_set, axis=0), flags=flags)


def _uncommon_values(X: Any) -> tuple[Array, SparseRows]:
    """The columns' common values, and the others in the rows of all data sets."""
    xp = namespace(X)
    if is_sparse(X):
        return xp.zeros(X.shape[1], dtype=xp.float64), SparseRows.of(X)
    common = _medians(_some_rows(X))
    rows = xp.reshape(X, (-1, X.shape[2]))
    marked = SparseRows.of(rows != common)
    return common, marked._replace(values=xp.astype(rows[marked.entry_rows(), marked.columns], xp.float64, copy=False))


def _bits(features: Array, words: int) -> Array:
    return scatter_sum(features >> _WORD_BITS, 1 << (features & _IN_WORD), words)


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


@helper
def is_flag(marks: Marks, feature: int) -> Any:
    word, bit = bit_of(feature, marks.flags.shape[0])
    return (marks.flags[word] >> bit) & 1 == 1


@helper
def mark_of(marks: Marks, data_set: int, row: int, feature: int) -> Any:
    """A row's bit for a feature: 0 or 1."""
    word, bit = bit_of(feature, marks.flags.shape[0])
    return (marks.words[data_set, row, word] >> bit) & 1
