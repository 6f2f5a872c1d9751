"""A batch of tree-augmented networks: P(x, k) = P(k) ∏ P(xⱼ | xⱼ's parent, k)."""

from dataclasses import dataclass
from functools import cached_property

from gpuclf.backend import Array, block_size, namespace, to_host
from gpuclf.backend.pool import single_threaded_blas
from gpuclf.core.batch import Batch, Path, Status
from gpuclf.core.maths.posterior import LogFit, class_priors, member_status
from gpuclf.core.maths.weighting import class_totals
from gpuclf.models.bayes.augmented.counting import ValueSlots, count_with_parents, whole_numbers
from gpuclf.models.bayes.augmented.inference import Network, log_likelihood, row_bytes
from gpuclf.models.bayes.augmented.structure import conditional_information, spanning_tree
from gpuclf.ops.classwise import safe_divide, safe_log
from gpuclf.ops.rows import columns, inner

_MOST_CELLS = 20_000_000  # classes × slots × the widest feature, for one member
_ALPHAS = (1e-100, 1e100)  # these give the limits at 0 and infinity to all digits, and never 0/0


@dataclass(frozen=True)
class AugmentedFit(LogFit):
    """See ``counting.py`` for the S slots and C codes."""

    status: Array
    class_weights: Array  # [D, M, 1, K]
    priors: Array  # [D, M, P, K]
    alpha: Array  # [D|1, 1, P]
    parents: Array  # [D, M, 1, d]; -1 for a root
    order: Array  # [D, M, 1, d] the features, with each parent before its children
    counts: Array  # [D, M, 1, K, S, C] the weight of each value with each code of its parent; a root uses code 0
    known: Array  # [D, M, 1, S] whether the member met the value
    widths: tuple[int, ...]  # the slots of each feature

    @cached_property
    def slots(self) -> ValueSlots:
        return ValueSlots.of(self.widths, namespace(self.status))

    @cached_property
    def tables(self) -> Array:
        """``[D, M, P, K, S, C]``: P(value | parent's code, class), or 0 for a value that is not known."""
        xp = namespace(self.status)
        smoothed = xp.where(self.known[..., None, :, None], self.counts + self.alpha[..., None, None, None], 0.0)
        totals = self.slots.membership().T @ smoothed
        return safe_divide(smoothed, xp.take(totals, self.slots.features, axis=4))

    @cached_property
    def network(self) -> Network:
        xp = namespace(self.status)
        parents, order, known = (field[:, :, 0, :] for field in (self.parents, self.order, self.known))
        tables = xp.contiguous(xp.reshape(self.tables, (*self.tables.shape[:2], -1, *self.tables.shape[-2:])))
        return Network(self.slots, parents, order, known, tables, safe_log(tables))

    def scores(self, X: Array) -> Array:
        evidence = log_likelihood(self.network, X)
        return namespace(X).reshape(evidence, (*self.tables.shape[:4], -1)) + safe_log(self.priors)[..., None]

    def block_rows(self, width: int) -> int:
        widest = self.network.tables.shape[-1]  # the tables are built here, before threads share out the blocks
        # A block with gaps reads the widest table for each feature, so it needs rows enough to outweigh that.
        return max(block_size(namespace(self.status), row_bytes(self.network)), widest // 4)

    def explain(self, status: Status) -> str:
        return (
            "Negative values in data, or fractions, cannot be categories. TreeAugmentedNB needs numeric columns to "
            "hold the codes 0, 1, 2 and so on; bin any other column, or give it the 'category' dtype."
        )


def fit_augmented(batch: Batch, path: Path) -> AugmentedFit:
    """Learn each member's tree and counts, which serve every candidate."""
    xp = batch.xp
    x = columns(batch.X)[:, None, ...]  # [D, 1, d, n]
    numbers = whole_numbers(x)
    weights = batch.row_weights()
    held = weights > 0
    widths = _feature_widths(numbers, held, batch.n_classes)
    slots = ValueSlots.of(widths, xp)
    codes = slots.codes(numbers)
    is_seen = codes >= 0
    odd_rows = ~xp.all(is_seen | xp.isnan(x), axis=2)
    places = slots.places(codes)
    class_weights = class_totals(batch)
    total = xp.sum(class_weights, axis=-1)
    filled = safe_divide(inner(weights, xp.astype(is_seen[:, 0, ...], xp.float64)), total[..., None])
    with single_threaded_blas():  # once for all the passes over the rows
        parents, order = spanning_tree(conditional_information(batch, codes, places, widths, total), filled)
        counts = count_with_parents(batch, codes, places, parents, widths)[:, :, None, ...]
    return AugmentedFit(
        status=member_status(batch, path, ~xp.any(odd_rows & held, axis=-1, keepdims=True)),
        class_weights=class_weights[:, :, None, :],
        priors=class_priors(class_weights[:, :, None, :], path, "class_prior"),
        alpha=path.values(xp, lambda model: min(max(model.alpha, _ALPHAS[0]), _ALPHAS[1])),
        parents=parents[:, :, None, :],
        order=order[:, :, None, :],
        counts=xp.contiguous(counts[..., 1:]),
        known=xp.sum(counts, axis=(3, 5)) > 0,
        widths=widths,
    )


def _feature_widths(numbers: Array, held: Array, n_classes: int) -> tuple[int, ...]:
    """For each feature, one more than the highest code in any member's rows."""
    xp = namespace(numbers)
    used = xp.any(held, axis=1)[:, None, None, :]
    highest = to_host(xp.max(xp.where(used, numbers, 0.0), axis=(0, 1, 3)))
    widths = tuple(max(int(code), 0) + 1 for code in highest)
    if n_classes * sum(widths) * max(widths) > _MOST_CELLS:
        raise ValueError(
            f"Feature {widths.index(max(widths))} has {max(widths):.6g} categories, but classes × all categories × the "
            f"most in one feature may be at most {_MOST_CELLS:,}. Number the categories from 0, give the column the "
            "'category' dtype, or merge its rare values."
        )
    return widths
