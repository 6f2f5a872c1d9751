"""Fitting groups of candidates in batches that suit the memory budget, with each failure kept as a value."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from gpuclf.backend import batch_size, is_array, map_blocks, progress, slices, to_host
from gpuclf.backend.devices import is_machine_fault
from gpuclf.core import protocol
from gpuclf.core.batch import Batch, Fitted, Path, Status
from gpuclf.selection.candidates import Group, sharing_fronts

Held = TypeVar("Held")


class Attempt(NamedTuple):
    """How one batched fit went."""

    group: Group
    status: np.ndarray  # [D, M, P] `Status` values
    errors: np.ndarray  # [D, M, P] objects: why the status is not OK, else ""
    result: Any  # what was read from the fit; None if anything raised
    fit_seconds: float
    read_seconds: float


def attempt(group: Group, batch: Batch, read: Callable[[Group, Fitted], Any]) -> Attempt:
    """Fit a batch and ``read`` the fit. An error fails these fits; trouble with the machine is raised."""
    start = time.perf_counter()
    try:
        protocol.check_params(group.model)
        fitted = group.path.fit(protocol.seeded(group.model, batch))
        status = to_host(fitted.status)
        middle = time.perf_counter()
        result = read(group, fitted)
    except Exception as error:
        if is_machine_fault(error):
            raise
        shape = (batch.n_sets, batch.n_members, group.path.length)
        errors = np.full(shape, f"{type(error).__name__}: {error}", dtype=object)
        return Attempt(group, np.full(shape, Status.FAILED), errors, None, time.perf_counter() - start, 0.0)
    status = np.where(fitted.unanswered(), Status.FAILED, status)
    errors = fitted.explain_each(status)
    progress.advance("fits", int(np.sum(status != Status.FAILED)))  # a search tries the others again, one by one
    return Attempt(group, status, errors, result, middle - start, time.perf_counter() - middle)


def attempt_each(group: Group, batch: Batch, read: Callable[[Group, Fitted], Any]) -> list[Attempt]:
    """`attempt`, and again candidate by candidate if it raises, so that one cannot fail its whole path."""
    together = attempt(group, batch, read)
    if together.result is not None or len(group.positions) == 1:
        return [together]
    pairs = zip(group.positions, group.path.models, strict=True)
    return [attempt(Group(np.array([position]), Path.over([model])), batch, read) for position, model in pairs]


class BatchSource(NamedTuple, Generic[Held]):
    """The fits that are wanted: ``n_members`` for each data set, such as its folds."""

    data: Batch  # all the data sets, with one member each
    n_members: int
    take: Callable[[slice, slice], tuple[Batch, Held]]  # some members of some data sets, and their held-out rows


def member_bytes(group: Group, data: Batch) -> float:
    """A rough figure for the memory of fitting the group on one member of this data."""
    if is_array(data.X):
        features = data.n_features if data.table is None else data.table.width
        return protocol.member_bytes(group.path.models, data.n_rows, features, data.n_classes)
    # A model of sparse data holds a number for each class and feature, which counts like so many more rows.
    return protocol.member_bytes(
        group.path.models, data.n_rows + 4 * data.n_features, 1, data.n_classes, data.n_features
    )


def fit_in_batches(
    groups: Iterable[Group],
    source: BatchSource[Held],
    read: Callable[[Held, Group, Fitted], Any],
    answer_bytes: float = 0,
) -> list[tuple[slice, slice, Attempt]]:
    """Fit each group on every member of the source. Gives each attempt after its data sets and its members.

    A batch has all the members of some data sets or, if those of one are too many, some members of one.
    ``read`` may be called from several threads at once, and takes ``answer_bytes`` for each member and candidate.
    """
    xp = source.data.xp
    batches: list[tuple[list[Group], slice, slice]] = []
    for alike in sharing_fronts(groups):
        most = min(batch_size(xp, member_bytes(g, source.data) + len(g.positions) * answer_bytes) for g in alike)
        for sets in slices(source.data.n_sets, max(most // source.n_members, 1)):
            batches += [(alike, sets, members) for members in slices(source.n_members, most)]

    def fit(one: slice) -> list[tuple[slice, slice, Attempt]]:
        alike, sets, members = batches[one.start]
        batch, held = source.take(sets, members)
        return [(sets, members, done) for group in alike for done in attempt_each(group, batch, partial(read, held))]

    return [item for items in map_blocks(xp, fit, len(batches), 1) for item in items]
