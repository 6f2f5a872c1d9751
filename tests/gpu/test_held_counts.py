"""No family's kernels lose the shape that suits a GPU. ``held_counts.py`` says how to renew the figures."""

import pandas as pd
import pytest

from benchmarks.counts.jobs import SMALL
from benchmarks.counts.summary import FEW_THREADS, LONG_SPAN
from tests.gpu import held_counts

pytestmark = [pytest.mark.usefixtures("emulated"), pytest.mark.xdist_group("held_counts")]

SLACK = 1.25  # counts move a little with the versions of NVRTC and CuPy

# The kernels that may have a long span on few threads, and why.
SERIAL = {
    "_optimise_sets": "SMO's steps follow one another, and a team already shares each",
}


@pytest.mark.parametrize("name", SMALL)
def test_a_small_job_stays_within_its_counts(name):
    held = pd.read_csv(held_counts.FILE, index_col="job").loc[name]
    found = held_counts.counts_of(name)
    assert list(found) == list(held.index)
    assert {kind: (held[kind], count) for kind, count in found.items() if count > SLACK * held[kind]} == {}


@pytest.mark.parametrize("name", SMALL)
def test_no_launch_leaves_a_long_span_to_few_threads(name):
    spans = held_counts.summary_of(name).serial_kernels
    unlisted = {kernel: span for kernel, span in spans.items() if kernel not in SERIAL}
    assert unlisted == {}, f"spans over {LONG_SPAN:,} on under {FEW_THREADS:,} threads: use teams, or give a reason"


def test_every_listed_kernel_still_needs_its_reason():
    kernels = [item for name in SMALL for item in held_counts.summary_of(name).kernels.items()]
    assert set(SERIAL) <= {name for name, totals in kernels if SLACK * totals.longest_span_of_few > LONG_SPAN}
