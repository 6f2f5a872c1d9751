"""A model of an H100's time for one operation, from its counts.

An operation takes as long as the slowest of several resources would if it had the others for free, times a slowness
that is fitted to the times in ``h100.json``. docs/dev/gpu-testing.md has the sources of the constants. Those of one
warp's latency are in ``tests/emulator/warps``.
"""

import math
from typing import NamedTuple

from tests.emulator.counting import Operation, Product, Sort, Traced
from tests.emulator.warps.records import SMS

CYCLES_A_SECOND = 1.98e9
DRAM_BYTES_A_SECOND = 3.0e12
L2_BYTES_A_SECOND = 5.5e12
L2_BYTES = 50e6
L2_CYCLES = 281
SPILLS_A_SECOND = 4.6e9  # sectors that go to DRAM and come back, one at a time
ATOMICS_A_CYCLE = 64
FLOPS_A_SECOND = 50e12  # in cuBLAS

# Of one SM.
ISSUED_A_CYCLE = 4
FLOAT64_LANES = 64
GEFORCE_FLOAT64_LANES = 2
L2_SECTORS_A_CYCLE = 2

LAUNCH_SECONDS = 2e-6  # the least that a launch takes the device
WAIT_SECONDS = 20e-6
DRIVER_SECONDS = 5e-6  # the host's time in the driver, for any launch
PLAIN_ADD_SECONDS = 3.5e-6  # the rest of its time for CuPy's `a + a`, the unit in which its other time is measured

KERNEL_SLOWNESS = 1.2
LIBRARY_SLOWNESS = 2.5  # CuPy's own kernels, sorts and products are known only by their bytes or flops

_WARP = 32
_SECTOR_BYTES = 32
_SORTED_IN_A_BLOCK = 2048


class Limit(NamedTuple):
    """The time that one resource needs."""

    seconds: float
    name: str


def _resident_warps(launch: Traced) -> int:
    """In one SM, which takes only whole blocks."""
    return math.ceil(launch.block_threads / _WARP) * launch.resources.resident_blocks(launch.block_threads)


def _kernel_limits(launch: Traced, copies: float, float64_lanes: int) -> list[Limit]:
    warps = launch.warps
    sms = min(SMS, math.ceil(copies * max(warps.threads, 1) / launch.block_threads))  # a block stays on one SM
    each = copies / sms / CYCLES_A_SECOND  # from cycles of all the warps counted to seconds of one SM
    l2_bytes = copies * _SECTOR_BYTES * warps.l2_sectors
    touched_bytes = min(l2_bytes, copies * launch.argument_bytes)
    return [
        Limit(warps.span_cycles / CYCLES_A_SECOND, "span"),
        Limit(each * warps.warp_cycles / _resident_warps(launch), "latency"),
        Limit(each * warps.issued / ISSUED_A_CYCLE, "issue"),
        Limit(each * warps.float64 * _WARP / float64_lanes, "float64"),
        Limit(each * (warps.lines + warps.shared_cycles), "L1"),
        Limit(max(l2_bytes / L2_BYTES_A_SECOND, each * warps.l2_sectors / L2_SECTORS_A_CYCLE), "L2"),
        Limit(max(touched_bytes - L2_BYTES, 0) / DRAM_BYTES_A_SECOND, "DRAM"),
        Limit(copies * warps.spilled_sectors / SPILLS_A_SECOND, "spills"),
        Limit(copies * warps.atomics / ATOMICS_A_CYCLE / CYCLES_A_SECOND, "atomics"),
    ]


def _moving(n_bytes: float) -> Limit:
    return (
        Limit(n_bytes / DRAM_BYTES_A_SECOND, "DRAM") if n_bytes > L2_BYTES else Limit(n_bytes / L2_BYTES_A_SECOND, "L2")
    )


def _sort_limits(sort: Sort, copies: float) -> list[Limit]:
    """A radix sort passes once for each byte of a key. CuPy sorts rows by merging, with the row in the key."""
    keys = copies * sort.keys
    passes = math.log2(max(keys / _SORTED_IN_A_BLOCK, 2)) if sort.by_rows else sort.key_bytes
    return [Limit(passes * LAUNCH_SECONDS, "launch"), _moving(2 * passes * keys * (sort.key_bytes + 8))]


def _product_limit(product: Product, copies: float, float64_lanes: int) -> Limit:
    is_slowed = product.is_float64 and float64_lanes < FLOAT64_LANES
    rate = 2 * float64_lanes * SMS * CYCLES_A_SECOND if is_slowed else FLOPS_A_SECOND
    return Limit(copies * product.flops / rate, "flops")


def device_time(operation: Operation, copies: float = 1, float64_lanes: int = FLOAT64_LANES) -> Limit:
    """The resource that takes longest, if the operation had ``copies`` times the threads."""
    limits = [
        Limit(copies * operation.blocks / CYCLES_A_SECOND, "blocks"),  # one starts in a cycle, at best
        Limit(operation.serial_loads * L2_CYCLES / CYCLES_A_SECOND, "span"),
        _moving(copies * operation.array_bytes),
    ]
    match operation:
        case Traced():
            limits += _kernel_limits(operation, copies, float64_lanes)
        case Sort():
            limits += _sort_limits(operation, copies)
        case Product():
            limits.append(_product_limit(operation, copies, float64_lanes))
    slowest = max(limits)
    slowness = KERNEL_SLOWNESS if isinstance(operation, Traced) else LIBRARY_SLOWNESS
    return max(Limit(slowness * slowest.seconds, slowest.name), Limit(operation.launches * LAUNCH_SECONDS, "launch"))
