"""Which layout a fit takes. No choice changes a classification tree."""

from functools import partial

from gpuclf.core.batch import Batch
from gpuclf.models.tree.grower.layouts.base import Layout
from gpuclf.models.tree.grower.layouts.columnwise import Compressed, Plain
from gpuclf.models.tree.grower.layouts.presorted import Presorted
from gpuclf.models.tree.grower.layouts.unsorted import Unsorted
from gpuclf.models.tree.grower.marks import is_mostly_common
from gpuclf.models.tree.grower.packed.layout import Packed
from gpuclf.models.tree.settings import TreeSettings
from gpuclf.ops.rows import is_sparse

# Keeping a feature sorted costs about this many times less per level than sorting it when it is drawn.
_GPU_SORTING_COST = 10
_CPU_SORTING_COST = 5
# A regression tree's float sums follow the order of its samples, so every device must choose alike for it.
_REGRESSION_SORTING_COST = 3


def layouts_for(batch: Batch, settings: TreeSettings) -> tuple[type[Layout], ...]:
    """The layouts that suit a fit, the quickest first. They read the same columns, and the last accepts any trees.

    The others depend on the trees' weights, which are drawn a block at a time. So each block takes the first that
    accepts it.
    """
    xp = batch.xp
    if not xp.compiled or not settings.splitter.scans or any(settings.multiway):
        return (Unsorted,)
    if is_sparse(batch.X):
        return (Compressed,)
    if not settings.splitter.takes_best_splits:
        return (Plain,)
    classifies_on_a_cpu = batch.classes is not None and not xp.gpu_shapes
    sorting_cost = _CPU_SORTING_COST if classifies_on_a_cpu else _GPU_SORTING_COST
    if batch.n_features > (_REGRESSION_SORTING_COST if batch.classes is None else sorting_cost) * settings.n_drawn:
        return (Compressed,)
    if classifies_on_a_cpu and (
        settings.orders_categories or batch.once(is_mostly_common, partial(is_mostly_common, batch.X))
    ):
        return (Compressed,)
    return (Packed, Presorted)
