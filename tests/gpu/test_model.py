"""The model of an H100's time, on counts that are made up, and ``python -m benchmarks counts`` around it."""

import json

import pytest

from benchmarks.counts import command, measuring
from benchmarks.counts.jobs import JOBS, Job
from benchmarks.counts.model import KERNEL_SLOWNESS, LIBRARY_SLOWNESS, device_time
from benchmarks.counts.summary import summarise
from tests.emulator.counting import Event, Operation, Product, Traced, counted
from tests.emulator.warps.records import Resources, WarpCounts

CYCLE = 1 / 1.98e9
WAIT = Operation("copy to the host", launches=0, waits=1)


def launch(blocks=1, block_threads=128, registers=32, shared_bytes=0, **counts):
    warps = WarpCounts(threads=blocks * block_threads, **counts)
    resources = Resources(registers, 0, 0, shared_bytes)
    return Traced(
        "example", blocks=blocks, block_threads=block_threads, argument_bytes=10**12, resources=resources, warps=warps
    )


@pytest.mark.parametrize(
    ("operation", "seconds", "limit"),
    [
        (launch(span_cycles=1e6), 1e6 * CYCLE, "span"),
        (launch(block_threads=1024, issued=4e6), 1e6 * CYCLE, "issue"),  # one block has one SM
        (launch(blocks=1320, issued=132 * 4e6), 1e6 * CYCLE, "issue"),
        (launch(blocks=1320, registers=128, warp_cycles=132 * 16e6), 1e6 * CYCLE, "latency"),  # 16 warps fit
        (launch(blocks=1320, shared_bytes=48 << 10, warp_cycles=132 * 16e6), 1e6 * CYCLE, "latency"),  # 4 blocks do
        (launch(lines=4e5, shared_cycles=6e5), 1e6 * CYCLE, "L1"),
        (launch(blocks=1320, l2_sectors=(3e12 + 50e6) / 32 / 10), (0.3e12 - 45e6) / 3e12, "DRAM"),
        (launch(blocks=1320, spilled_sectors=4.6e6), 1e-3, "spills"),
        (Operation("copy", array_bytes=3 * 10**9), 1e-3, "DRAM"),
        (Product("product", flops=5 * 10**10, is_float64=True), 1e-3, "flops"),
    ],
)
def test_an_operation_takes_as_long_as_its_slowest_resource(operation, seconds, limit):
    slowness = KERNEL_SLOWNESS if isinstance(operation, Traced) else LIBRARY_SLOWNESS
    assert device_time(operation) == (pytest.approx(slowness * seconds), limit)


def test_no_launch_is_free():
    assert device_time(launch()) == (2e-6, "launch")


def summary_of(operations, inside=(), **scales):
    events = [Event(operation, "line", operation in inside) for operation in operations]
    return summarise(Job("title", None, 0, **scales), events, adds_a_launch=2)


def test_copies_multiply_the_work_and_repeats_the_span_too():
    inner = launch(work=100, span=10)
    outer = launch(work=1, span=1)
    total = summary_of([outer, inner], [inner], copies=5, repeats=3, within="function").total
    assert (total.launches, total.warps.work, total.warps.span, total.longest_span) == (4, 1501, 31, 10)


def test_the_host_runs_ahead_of_the_device_until_it_waits():
    slow = launch(span_cycles=1e-3 / CYCLE / KERNEL_SLOWNESS)
    quick = [launch()] * 40  # which take the host 12 µs each, and the device 2
    assert summary_of([slow, *quick]).seconds == pytest.approx(1e-3 + 40 * 2e-6)
    assert summary_of([slow, WAIT, *quick]).seconds == pytest.approx(1e-3 + 20e-6 + 40 * 12e-6)


@pytest.mark.parametrize(
    ("blocks", "span", "copies", "is_serial"),
    [(32, 20_001, 1, True), (33, 20_001, 1, False), (32, 20_000, 1, False), (1, 10**6, 33, False)],
)
def test_a_long_span_on_less_than_a_warp_for_each_sm_is_named(blocks, span, copies, is_serial):
    found = summary_of([launch(blocks, span=span)], copies=copies).serial_kernels
    assert found == ({"example": span} if is_serial else {})


@pytest.mark.usefixtures("emulated")
def test_a_job_whose_function_is_gone_fails():
    with pytest.raises(LookupError, match="renamed"):
        measuring.count(JOBS["small-network"].shrunk()._replace(within="renamed"), samples=0)


@pytest.mark.usefixtures("emulated")
@pytest.mark.parametrize("name", ["network", "boosted"])
def test_repeats_of_a_part_predict_the_launches_of_the_whole(name, monkeypatch):
    monkeypatch.setattr("gpuclf.models.network.solver.epoch._EPOCHS_AT_ONCE", 1)  # as in the job at its full size
    job = JOBS[name].shrunk()
    predicted = summarise(job, measuring.count(job, samples=0).events, adds_a_launch=1).total.launches
    work = job.whole("cuda")
    with measuring.cut_short(), counted() as counts:
        work()
    assert counts.total["launches"] == pytest.approx(predicted, rel=0.1)


@pytest.mark.usefixtures("emulated")
@pytest.mark.parametrize("name", ["forest", "knn-wide"])
def test_the_function_that_a_job_names_makes_launches(name):
    assert any(event.is_within for event in measuring.count(JOBS[name].shrunk(), samples=0).events)


@pytest.mark.usefixtures("emulated")
def test_the_command_saves_measured_times_beside_counts_and_modelled_ones(tmp_path, capsys):
    arguments = ["svm-5k", "--shrunk", "--json", str(tmp_path / "counts.json")]
    assert command.main([*arguments, "--time-on", "emulated"]) == command.main(arguments) == 0
    figures = json.loads((tmp_path / "counts.json").read_text())
    job = figures["jobs"]["svm-5k"]
    assert min(job[key] for key in ("launches", "waits", "span", "warp_efficiency", "excess_sectors", "seconds")) > 0
    assert len(figures["measured"]["svm-5k"]["seconds"]) == 3
    assert f"| {job['seconds']:.3g} |" in capsys.readouterr().out.splitlines()[-1]
