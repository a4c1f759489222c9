"""What the aligner takes and gives. Host times are CLOCK_MONOTONIC nanoseconds."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vktrace.columns import I32, I64, U8, U64, Mask, Table, column


@dataclass(eq=False)
class Readings(Table):
    """One device's calibrations, in time order."""

    ticks: U64 = column(np.uint64, 0)
    host_ns: I64 = column(np.int64, 0)  # the driver's own reading; 0 if it has none
    before_ns: I64 = column(np.int64)
    after_ns: I64 = column(np.int64)
    deviation_ns: I64 = column(np.int64, 0)


@dataclass(eq=False)
class Bounds(Table):
    """Finished submissions, by queue and then as submitted. Each ran between its two times."""

    submit_ns: I64 = column(np.int64)
    seen_ns: I64 = column(np.int64)
    queue: I32 = column(np.int32, 0)
    valid_bits: U8 = column(np.uint8, 64)


@dataclass(eq=False)
class Alignment:
    host_ns: I64  # ABSENT for an invalid tick
    clamped: Mask
    method: Literal["calibrated", "bounds", "none"]
    error_ns: int = 0
    max_clamp_ns: int = 0
    drift_ppm: float = 0.0  # above 0 if the device runs fast; 0 if the run cannot show it
    restarts: int = 0
    notes: list[str] = field(default_factory=list)
