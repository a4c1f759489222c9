"""A device's measured limits. Traces store them, so a new field needs a default."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

# The bounds refuse a damaged trace or cache file, whose figures would be divided by.
Positive = Annotated[float, msgspec.Meta(ge=1e-3, le=1e24)]
Count = Annotated[int, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class Peaks:
    memory_bytes_per_second: Positive
    cache_bytes_per_second: Positive  # of the cache that all compute units share
    cache_bytes: Count  # the most data that was read clearly faster than memory; 0 if none was
    unit_cache_bytes_per_second: Positive  # of the compute units' own caches, together
    shared_bytes_per_second: Positive
    # By kind of arithmetic, for those that the device has: float16, float32, float64, dot_int8,
    # matrix_float16, matrix_int8 and special. A multiply-add counts as two operations.
    operations_per_second: dict[str, Positive]
    launch_ns: Positive  # from one dispatch to the next, with a barrier between them
    workgroups_per_second: Positive  # started, when they have nothing to do
    invocations_per_unit: Count = 0  # that a compute unit holds at once, if the driver says
