"""Entries that carry all that a scan needs, so that it reads nothing else::

    rank << 36  |  row << 14  |  weight << 6  |  the first bit of the label's field

The lowest 14 bits are the row's *packed weight*. Three label totals fit in one word of *packed totals*, in fields of
21 bits. So a sample's weight, shifted to its label's field, is all that there is to add up.

The row serves only to find an entry's side of a split on another feature. If there is just one other, the entry has its
rank in that feature instead, which tells the side with nothing to look up.
"""

from typing import Any

from numpy import float64

from gpuclf.backend import Array, helper

_WEIGHT_SHIFT = 6
_ROW_SHIFT = 14
_RANK_SHIFT = 36
_FIRST_BIT_MASK = (1 << _WEIGHT_SHIFT) - 1
_FIELD_BITS = 21

MOST_LABELS = 3
MOST_WEIGHT = (1 << (_ROW_SHIFT - _WEIGHT_SHIFT)) - 1  # of a row
MOST_TOTAL = (1 << _FIELD_BITS) - 1  # of a tree's weights
MOST_ROWS = 1 << (_RANK_SHIFT - _ROW_SHIFT)


@helper
def pack_weight(weight: int, label: int) -> Any:
    return weight << _WEIGHT_SHIFT | label * _FIELD_BITS


@helper
def has_weight(packed_weight: Any) -> Any:
    return packed_weight > _FIRST_BIT_MASK


@helper
def pack_entry(rank: int, row: Any, packed_weight: Any) -> Any:
    return rank << _RANK_SHIFT | row << _ROW_SHIFT | packed_weight


@helper
def packed_rank(entry: Any) -> Any:
    return entry >> _RANK_SHIFT


@helper
def packed_row(entry: Any) -> Any:
    return (entry >> _ROW_SHIFT) & (MOST_ROWS - 1)


@helper
def packed_amount(entry: Any) -> Any:
    """What a sample adds to packed totals."""
    return ((entry >> _WEIGHT_SHIFT) & MOST_WEIGHT) << (entry & _FIRST_BIT_MASK)


@helper
def pack_totals(totals: Array) -> Any:
    """From ``totals[K + 1]`` of two or three labels."""
    third = totals[2] if totals.shape[0] > MOST_LABELS else 0
    return totals[0] | totals[1] << _FIELD_BITS | third << 2 * _FIELD_BITS


@helper
def unpack_totals(totals: int) -> Any:
    return totals & MOST_TOTAL, (totals >> _FIELD_BITS) & MOST_TOTAL, (totals >> 2 * _FIELD_BITS) & MOST_TOTAL


@helper
def unpack_as_floats(totals: int) -> Any:
    count0, count1, count2 = unpack_totals(totals)
    return float64(count0), float64(count1), float64(count2)
