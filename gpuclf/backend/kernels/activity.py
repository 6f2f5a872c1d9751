"""What a sweep may know of the CPU's compiler without importing it."""

kernels_kept = 0  # that this process has compiled and written to the cache
