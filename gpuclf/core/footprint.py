"""The terms in which a model foretells the peak memory of a whole batch, for a dry run."""

from typing import NamedTuple


class Load(NamedTuple):
    """What is fitted at once, and where."""

    sets: int
    members: int  # of each data set
    queries: int  # rows that each data set's members score afterwards
    error: float  # the share of rows that even the best rule gets wrong, or a guess at it
    budget: int  # the bytes to which a model cuts its own blocks
    on_cpu: bool

    @property
    def total(self) -> int:
        return self.sets * self.members


class Footprint(NamedTuple):
    """Bytes. Their sum is the peak, apart from X and the scores."""

    kept: float  # by the fitted members
    working: float  # only while they are fitted or scored
