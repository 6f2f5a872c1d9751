"""Running a job on the emulator, with gpuclf's kernels in warps."""

import pkgutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

import gpuclf
from benchmarks.counts.jobs import Job
from tests.emulator.counting import Counts, counted

SAMPLES = 8  # thread blocks of a launch that are traced
_EVERY_BLOCK = 2**62

# The constants by which gpuclf divides work until it fills a GPU.
_FULL_GPU = (
    "gpuclf.models.boosting.grower.loop._GPU_WARPS",
    "gpuclf.models.neighbors.search.kdsearch._GPU_ITEMS",
    "gpuclf.models.neighbors.search.tiles._GPU_LANES",
    "gpuclf.models.svm.solver.teamwork._GPU_PROBLEMS",
)


@contextmanager
def cut_short() -> Iterator[None]:
    """A context without the warning that a network has had few epochs, as those of the jobs have on purpose."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The network was still improving")
        yield


@contextmanager
def _share_of_a_gpu(share: float) -> Iterator[None]:
    """A part that stands for many must be divided as the whole would be."""
    from tests.emulator import driver  # which needs CuPy

    with driver.share_of_memory(share), ExitStack() as patches:
        for constant in _FULL_GPU:
            patches.enter_context(mock.patch(constant, int(share * pkgutil.resolve_name(constant))))
        yield


def check_tracer(job: Job) -> None:
    """With every thread run from its PTX, a tiny job must give what it gives as g++ builds it."""
    work = job.shrunk().part("cuda")
    expected = gpuclf.to_device(work(), "cpu")
    with counted(_EVERY_BLOCK):
        traced = work()
    np.testing.assert_allclose(gpuclf.to_device(traced, "cpu"), expected, atol=1e-9)


def count(job: Job, samples: int = SAMPLES) -> Counts:
    """Of the job's part."""
    gpuclf.to_device([0], "cuda")  # choosing the device tries each library once, which is no part of a job
    work = job.part("cuda")
    with cut_short(), _share_of_a_gpu(1 / job.copies), counted(samples, job.within) as counts:
        work()
    if job.within and not any(event.is_within for event in counts.events):
        raise LookupError(f"No launch was within a function named {job.within}. Correct the name in jobs.py.")
    return counts
