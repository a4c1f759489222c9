"""How near a dispatch comes to each of its device's peaks.

Memory and arithmetic are the roofs of Williams, Waterman and Patterson, "Roofline" (2009): no
rewriting of the same work gets past them. The other limits belong to one way of writing it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from vktrace.analysis.bounds.cohorts import Cohort
from vktrace.timeline.peaks import Peaks
from vktrace.units import format_bytes, format_rate

# Each count of a tally, with the peak that it is held against and what people call it.
_ARITHMETIC = {
    "float32_flops": ("float32", "float32", "FLOP"),
    "float16_flops": ("float16", "float16", "FLOP"),
    "float64_flops": ("float64", "float64", "FLOP"),
    "matrix_flops": ("matrix_float16", "cooperative-matrix", "FLOP"),
    "matrix_integer_ops": ("matrix_int8", "integer cooperative-matrix", "OP"),
    "dot_integer_ops": ("dot_int8", "dot-product", "OP"),
    "special_ops": ("special", "special-function", "OP"),
}
_ONLY_FROM_CACHE = 1.1  # times the peak of memory, which is itself only a measurement
_LEAST_PART = 0.1  # of the bytes that overlapping dispatches move
_FEWER_BYTES = "Move fewer bytes: use narrower types, or fuse it with the kernels beside it."


@dataclass(frozen=True)
class Use:
    """How much of one of the device's abilities a dispatch takes."""

    name: str
    bound: str  # what it is called if this is the limit
    share: float  # of the peak
    evidence: str  # follows "It"
    remedy: str


def memory_use(cohort: Cohort, seconds: float, peaks: Peaks) -> Use | None:
    if (distinct := cohort.work.get("bytes_distinct")) is None:
        return None
    rate, peak, name = distinct / seconds, peaks.memory_bytes_per_second, "memory"
    if rate > _ONLY_FROM_CACHE * peak and peaks.cache_bytes:
        peak, name = peaks.cache_bytes_per_second, "the cache"
    return Use(
        name,
        "memory",
        rate / peak,
        f"moves {format_bytes(distinct)} at {_against(rate, peak, 'B')} of {name}",
        _FEWER_BYTES,
    )


def joint_memory_use(cohort: Cohort, seconds: float, peaks: Peaks) -> Use | None:
    """Dispatches that overlap share the memory. One that adds little is only a bystander."""
    own = cohort.work.get("bytes_distinct", 0)
    if not cohort.others_bytes or own < _LEAST_PART * (own + cohort.others_bytes):
        return None
    rate, peak = (own + cohort.others_bytes) / seconds, peaks.memory_bytes_per_second
    evidence = f"and the dispatches that it overlaps move {_against(rate, peak, 'B')} of memory"
    return Use("memory, with others", "memory", rate / peak, evidence, _FEWER_BYTES)


def arithmetic_use(cohort: Cohort, seconds: float, peaks: Peaks) -> Use | None:
    """Of the kind that comes nearest its peak, since kinds may run side by side."""
    uses = [
        Use(
            "arithmetic",
            "compute",
            cohort.work[count] / seconds / peak,
            f"does {title} arithmetic at {_against(cohort.work[count] / seconds, peak, unit)}",
            "Do fewer operations, or cheaper ones.",
        )
        for count, (kind, title, unit) in _ARITHMETIC.items()
        if count in cohort.work and (peak := peaks.operations_per_second.get(kind))
    ]
    return max(uses, key=lambda use: use.share, default=None)


def traffic_uses(cohort: Cohort, seconds: float, peaks: Peaks) -> Iterator[Use]:
    """Every request takes its turn at a compute unit's cache or shared memory."""
    work = cohort.work
    if requested := work.get("bytes_read", 0) + work.get("bytes_written", 0):
        rate, peak = requested / seconds, peaks.unit_cache_bytes_per_second
        distinct = work.get("bytes_distinct")
        what = f"each byte {requested / distinct:,.0f} times" if distinct else "bytes"
        yield Use(
            "the compute units' caches",
            "memory",
            rate / peak,
            f"requests {what}, at {_against(rate, peak, 'B')} of the compute units' caches",
            "Request each byte less often: keep it in shared memory or in variables.",
        )
    if shared := work.get("shared_bytes_read", 0) + work.get("shared_bytes_written", 0):
        rate, peak = shared / seconds, peaks.shared_bytes_per_second
        yield Use(
            "shared memory",
            "memory",
            rate / peak,
            f"uses shared memory at {_against(rate, peak, 'B')}",
            "Do more with each value that is read: give an invocation several results.",
        )


def starting_use(cohort: Cohort, seconds: float, peaks: Peaks) -> Use | None:
    if not (groups := workgroups_of(cohort)):
        return None
    rate, peak = groups / seconds, peaks.workgroups_per_second
    return Use(
        "starting workgroups",
        "launch",
        rate / peak,
        f"starts {groups:,} workgroups at {_against(rate, peak, '')} for empty ones",
        "Use fewer workgroups, each with more to do.",
    )


def instruction_use(cohort: Cohort, seconds: float, peaks: Peaks) -> Use | None:
    """An idle lane takes its turn like any other. A multiply-add is one instruction."""
    slots = cohort.work.get("lane_slots", cohort.work.get("instructions"))
    if not slots or "float32" not in peaks.operations_per_second:
        return None
    rate, peak = slots / seconds, peaks.operations_per_second["float32"] / 2
    return Use(
        "instructions",
        "compute",
        rate / peak,
        f"runs instructions at {_against(rate, peak, '')}, before the driver's optimising",
        "Run fewer instructions: `--kernel NAME` shows the lines that hold them.",
    )


def workgroups_of(cohort: Cohort) -> int | None:
    if cohort.groups:
        return math.prod(cohort.groups)
    if cohort.kernel.local_size and "invocations" in cohort.work:
        return cohort.work["invocations"] // math.prod(cohort.kernel.local_size)
    return None


def _against(rate: float, peak: float, unit: str) -> str:
    return f"{format_rate(rate, unit)}, {rate / peak:.0%} of the {format_rate(peak, unit)} peak"
