"""How much Gini gain the splits within a span of samples can have, whatever the order of the span.

Take a node with the label totals a and the weight w, and a split with the totals c on its left and the weights l and r
on its sides. Its gain is

    Σ (c w − a l)² / (w l r)

where c w − a l is a label's *excess*. A span's totals bound each excess, and l r is least at one end of the span.
"""

from typing import Any

from gpuclf.backend import helper
from gpuclf.models.tree.grower.criteria import squares_term
from gpuclf.models.tree.grower.packed.entries import unpack_as_floats

ROUNDING = 2.0**-36  # of a node's weight: far more than the error of any of its scores, or of these bounds


@helper
def cannot_reach(score: float, before: int, within: int, whole: int) -> Any:
    """Whether no split within a span can have this score, from the packed totals before it, in it and in the node."""
    left0, left1, left2 = unpack_as_floats(before)
    span0, span1, span2 = unpack_as_floats(within)
    all0, all1, all2 = unpack_as_floats(whole)
    left = left0 + left1 + left2
    span = span0 + span1 + span2
    weight = all0 + all1 + all2
    most = squares_term(_largest_excess(left0, span0, all0, left, span, weight))
    most += squares_term(_largest_excess(left1, span1, all1, left, span, weight))
    most += squares_term(_largest_excess(left2, span2, all2, left, span, weight))
    # The gain that the score stands for, times the weight, so that nothing is divided.
    needed = (score - ROUNDING * weight) * weight - (squares_term(all0) + squares_term(all1) + squares_term(all2))
    return most < needed * min(left * (weight - left), (left + span) * (weight - left - span))


@helper
def _largest_excess(own_left: float, own_span: float, own_all: float, left: float, span: float, weight: float) -> Any:
    """Of one label, in size. Either all its samples come first in the span, or all the others do."""
    before = own_left * weight - own_all * left
    return max(before + own_span * (weight - own_all), (span - own_span) * own_all - before)
