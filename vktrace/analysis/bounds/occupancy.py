"""What keeps a kernel from having more invocations on the device at once."""

import math
from dataclasses import dataclass

from vktrace.analysis.bounds.cohorts import Cohort
from vktrace.analysis.bounds.roofs import workgroups_of
from vktrace.units import format_bytes, plural

# What Vulkan does not tell of NVIDIA's compute units, from the technical specifications in the CUDA
# C++ Programming Guide. Where generations differ this is the most, so occupancy is an upper limit.
_REGISTERS = 65_536
_REGISTER_GRANULE = 8
_WARP_SIZE = 32
_MOST_WORKGROUPS = 32
_SHARED_BYTES_BY_INVOCATIONS = {1024: 64 << 10, 1536: 164 << 10, 2048: 228 << 10}

_AMPLE_SUBGROUPS = 8  # every one of AMD's SIMDs holds at least so many


@dataclass(frozen=True)
class Occupancy:
    limit: str  # "workgroups", "registers", "shared memory" or "workgroup size"
    share: float | None  # at most, of what the device holds; None if the driver does not tell
    evidence: str


def occupancy_of(cohort: Cohort) -> Occupancy | None:
    """None if nothing is known to limit it."""
    groups, units = workgroups_of(cohort), cohort.device.compute_units
    capacity = cohort.device.peaks.invocations_per_unit if cohort.device.peaks else 0
    if capacity and units and groups and cohort.kernel.local_size:
        return _from_capacity(cohort, groups, capacity)
    if groups and groups < units:
        evidence = f"{plural(groups, 'workgroup')} for {units} compute units"
        return Occupancy("workgroups", groups / units, evidence)
    return _as_radv_reports(cohort.kernel.statistics)


def _from_capacity(cohort: Cohort, groups: int, capacity: int) -> Occupancy | None:
    statistics, units = cohort.kernel.statistics, cohort.device.compute_units
    local_size = math.prod(cohort.kernel.local_size)
    lanes = _rounded_up(local_size, _WARP_SIZE)
    # How many workgroups each limit allows on a compute unit.
    limits: dict[str, tuple[float, str]] = {
        "workgroup size": (
            min(capacity // lanes, _MOST_WORKGROUPS),
            f"{plural(local_size, 'invocation')} in a workgroup",
        ),
        "workgroups": (groups / units, f"{plural(groups, 'workgroup')} for {units} compute units"),
    }
    if (registers := statistics.get("Register Count", 0)) >= 1:
        allowed = _REGISTERS // (lanes * _rounded_up(registers, _REGISTER_GRANULE))
        limits["registers"] = allowed, f"{registers:.0f} registers for each invocation"
    shared_bytes = statistics.get("Shared Memory Size", 0)
    if shared_bytes >= 1 and capacity in _SHARED_BYTES_BY_INVOCATIONS:
        allowed = int(_SHARED_BYTES_BY_INVOCATIONS[capacity] // shared_bytes)
        limits["shared memory"] = allowed, f"{format_bytes(shared_bytes)} for each workgroup"
    limit = min(limits, key=lambda name: limits[name][0])
    share = limits[limit][0] * local_size / capacity
    return Occupancy(limit, share, limits[limit][1]) if 0 < share < 1 else None


def _as_radv_reports(statistics: dict[str, float]) -> Occupancy | None:
    subgroups = statistics.get("Subgroups per SIMD", _AMPLE_SUBGROUPS)
    if subgroups >= _AMPLE_SUBGROUPS or "VGPRs" not in statistics:
        return None
    evidence = f"the driver fits {subgroups:.0f} subgroups on a SIMD, with "
    evidence += f"{statistics['VGPRs']:.0f} registers"
    if shared_bytes := statistics.get("LDS size"):
        evidence += f" and {format_bytes(shared_bytes)} of shared memory"
        return Occupancy("registers or shared memory", None, evidence)
    return Occupancy("registers", None, evidence)


def _rounded_up(value: float, step: int) -> int:
    return math.ceil(value / step) * step
