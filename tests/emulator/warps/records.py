"""What a traced launch reports."""

import math
from typing import NamedTuple

SMS = 132

# Of one SM.
MOST_WARPS = 64
MOST_BLOCKS = 32
SHARED_BYTES = 228 << 10  # of which the system takes 1 KiB for each block


class Resources(NamedTuple):
    """What ptxas reports of a kernel for ``sm_90``."""

    registers: int
    spilled_bytes: int
    stack_bytes: int
    shared_bytes: int

    @property
    def resident_warps(self):
        """How many an SM has registers for. Each of its 4 quarters has 512 for a lane, and gives them out in eights."""
        return 4 * (512 // (8 * math.ceil(self.registers / 8)))

    def resident_blocks(self, block_threads):
        """How many an SM runs at once, by their warps, registers and shared memory."""
        by_warps = min(MOST_WARPS, self.resident_warps) // math.ceil(block_threads / 32)
        return min(MOST_BLOCKS, by_warps, SHARED_BYTES // (self.shared_bytes + 1024))


class WarpCounts(NamedTuple):
    """Sums over a launch's warps, and at the end two maxima. ``timing.h`` has the same fields."""

    threads: float = 0  # that have anything to do: they use memory, or wait for other threads
    work: float = 0  # instructions of all threads
    issued: float = 0  # instructions of all warps
    float64: float = 0  # of those
    requests: float = 0  # loads, stores and atomics of warps, in global memory
    sectors: float = 0  # of 32 bytes, that the requests touch
    least_sectors: float = 0  # that could hold the bytes of each request
    lines: float = 0  # of 128 bytes, that the requests touch
    l2_sectors: float = 0  # that pass L1
    spilled_sectors: float = 0  # that a block wrote, and used again after they had left its share of L2
    atomics: float = 0  # of threads, in global memory
    shared_cycles: float = 0  # for which shared memory, local arrays and shuffles hold L1
    barriers: float = 0  # that warps wait at
    warp_cycles: float = 0  # that warps would take, each with the GPU to its own block
    span: float = 0  # instructions of the longest thread
    span_cycles: float = 0  # of the slowest warp
