"""Adding up a job's operations, by kernel and in all, and scaling its part to the whole."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.counts import model
from benchmarks.counts.jobs import Job
from tests.emulator.counting import Event, Operation, Traced
from tests.emulator.warps.records import Resources, WarpCounts

_MAXIMA = ("span", "span_cycles")  # these add up along the chain of launches, but not over copies side by side
FEW_THREADS = 32 * model.SMS  # less than a warp for each SM
LONG_SPAN = 20_000


class _Scaled(NamedTuple):
    """An operation as the whole job has it."""

    operation: Operation
    copies: float
    repeats: float
    limit: model.Limit  # of one repeat


class Totals(NamedTuple):
    """Of some operations. The seconds are modelled."""

    launches: float
    waits: float
    array_bytes: float
    device_seconds: float
    geforce_seconds: float  # the same with a GeForce's rate of float64
    limit: str  # the resource that decides the most time
    warps: WarpCounts
    longest_span: float  # of one launch
    longest_span_of_few: float  # of one launch with few threads
    resources: Resources  # the most of each

    @property
    def warp_efficiency(self) -> float:
        return self.warps.work / (32 * self.warps.issued)

    @property
    def sectors_per_request(self) -> float:
        return self.warps.sectors / self.warps.requests

    @property
    def excess_sectors(self) -> float:
        return self.warps.sectors / self.warps.least_sectors


class Summary(NamedTuple):
    """Of a whole job. The seconds are modelled."""

    job: Job
    adds_a_launch: float
    seconds: float
    host_seconds: float
    total: Totals
    kernels: dict[str, Totals]  # slowest first. What is not one of gpuclf's kernels goes by its source line

    @property
    def serial_kernels(self) -> dict[str, float]:
        """The span of each kernel that has a launch with few threads and a long span."""
        spans = {name: totals.longest_span_of_few for name, totals in self.kernels.items()}
        return {name: span for name, span in spans.items() if span > LONG_SPAN}


def _scaled(event: Event, job: Job) -> _Scaled:
    scales = event.is_within or job.within is None
    copies = job.copies if scales else 1
    return _Scaled(event.operation, copies, job.repeats if scales else 1, model.device_time(event.operation, copies))


def _totals(parts: Sequence[_Scaled]) -> Totals:
    traced = [part for part in parts if isinstance(part.operation, Traced)]

    def warp_count(field: str) -> float:
        return sum(
            getattr(part.operation.warps, field) * part.repeats * (1 if field in _MAXIMA else part.copies)
            for part in traced
        )

    def most(field: str) -> int:
        return max((getattr(part.operation.resources, field) for part in traced), default=0)

    def has_few_threads(part: _Scaled) -> bool:
        return part.copies * part.operation.warps.threads < FEW_THREADS

    def on_geforce(part: _Scaled) -> float:
        return model.device_time(part.operation, part.copies, model.GEFORCE_FLOAT64_LANES).seconds

    by_limit: Counter[str] = Counter()
    for part in parts:
        by_limit[part.limit.name] += part.repeats * part.limit.seconds
    return Totals(
        launches=sum(part.repeats * part.operation.launches for part in parts),
        waits=sum(part.repeats * part.operation.waits for part in parts),
        array_bytes=sum(part.repeats * part.copies * part.operation.array_bytes for part in parts),
        device_seconds=by_limit.total(),
        geforce_seconds=sum(part.repeats * on_geforce(part) for part in parts),
        limit=by_limit.most_common(1)[0][0],
        warps=WarpCounts(*map(warp_count, WarpCounts._fields)),
        longest_span=max((part.operation.warps.span for part in traced), default=0),
        longest_span_of_few=max((part.operation.warps.span for part in traced if has_few_threads(part)), default=0),
        resources=Resources(*map(most, Resources._fields)),
    )


def _elapsed(parts: Sequence[_Scaled], host_seconds_a_launch: float) -> float:
    """The host runs ahead of the device until it waits."""
    host = 0.0
    device = 0.0
    for operation, _, repeats, limit in parts:
        host += repeats * operation.launches * host_seconds_a_launch
        device = max(device + repeats * limit.seconds, host)
        if operation.waits:
            host = device + repeats * model.WAIT_SECONDS
    return max(host, device)


def summarise(job: Job, events: Sequence[Event], adds_a_launch: float) -> Summary:
    parts = [_scaled(event, job) for event in events]
    by_name = defaultdict(list)
    for (operation, line, _), part in zip(events, parts, strict=True):
        by_name[operation.name if isinstance(operation, Traced) else f"{operation.name}, {line}"].append(part)
    kernels = {name: _totals(own) for name, own in by_name.items()}
    total = _totals(parts)
    host_seconds_a_launch = model.DRIVER_SECONDS + adds_a_launch * model.PLAIN_ADD_SECONDS
    return Summary(
        job=job,
        adds_a_launch=adds_a_launch,
        seconds=_elapsed(parts, host_seconds_a_launch),
        host_seconds=total.launches * host_seconds_a_launch,
        total=total,
        kernels=dict(sorted(kernels.items(), key=lambda item: -item[1].device_seconds)),
    )
