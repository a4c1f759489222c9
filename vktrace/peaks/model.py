"""A device's measured limits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Peaks:
    memory_bytes_per_second: float
    cache_bytes_per_second: float  # of the cache that all compute units share
    cache_bytes: int  # the most data that was read clearly faster than memory; 0 if none was
    # By kind of arithmetic, for those that the device has: float16, float32, float64, dot_int8,
    # matrix_float16 and matrix_int8. A multiply-add counts as two operations.
    operations_per_second: dict[str, float]
    launch_ns: float  # from one dispatch to the next, with a barrier between them
    workgroups_per_second: float  # started, when they have nothing to do
