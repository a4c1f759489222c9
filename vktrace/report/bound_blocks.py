"""Lays out a device's peaks, and what limits each kernel."""

from collections.abc import Callable, Iterator

from vktrace.analysis.bounds.diagnosis import Diagnosis
from vktrace.report.tables import Block, tabulate
from vktrace.timeline.model import Device
from vktrace.units import (
    format_bytes,
    format_count,
    format_rate,
    format_share,
    format_time,
)

_SHOWN_BOUNDS = 20
_MOST_TOLD = 12
_COSTLY_SHARE = 0.01


def peak_blocks(devices: list[Device]) -> Iterator[Block]:
    for (name, driver), peaks in {(d.name, d.driver): d.peaks for d in devices}.items():
        if peaks:
            rates = {"device": peaks.memory_bytes_per_second}
            if peaks.cache_bytes:
                rates[f"cache of {format_bytes(peaks.cache_bytes)}"] = peaks.cache_bytes_per_second
            rates["units' caches"] = peaks.unit_cache_bytes_per_second
            rates["shared"] = peaks.shared_bytes_per_second
            operations = peaks.operations_per_second
            rows = [
                ("memory", ", ".join(f"{k} {format_rate(r, 'B')}" for k, r in rates.items())),
                ("operations", ", ".join(f"{k} {format_rate(r)}" for k, r in operations.items())),
                ("launch", format_time(peaks.launch_ns)),
            ]
            yield Block(f"Peaks of {name}, {driver}", (), rows, left=1)


def bound_title(diagnosis: Diagnosis) -> str:
    return f"{diagnosis.title} ({diagnosis.shape})" if diagnosis.shape else diagnosis.title


def bound_blocks(bounds: list[Diagnosis]) -> list[Block]:
    columns: dict[str, Callable[[Diagnosis], str]] = {
        "bound": lambda d: d.bound,
        "share": lambda d: format_share(d.share),
        "count": lambda d: format_count(d.count),
        "median": lambda d: format_time(d.time_ns),
        "at the roof": lambda d: format_time(d.roof_ns),
        "distinct bytes": lambda d: _rate(d.bytes_distinct_per_s, "B", d.memory_share),
        "arithmetic": lambda d: _rate(d.flops_per_s, "FLOP", d.arithmetic_share),
        "kernel": bound_title,
    }
    shown, rest = bounds[:_SHOWN_BOUNDS], bounds[_SHOWN_BOUNDS:]
    rest_time = format_time(sum(each.total_ns for each in rest))
    more = [f"... and {len(rest):,} more, together {rest_time}, which --json lists"] if rest else []
    heading = "What limits each kernel (rates are of its median run, with their share of the peak)"
    least_ns = _COSTLY_SHARE * sum(each.total_ns for each in bounds)
    costly = [each for each in bounds[:_MOST_TOLD] if each.total_ns >= least_ns]
    return [
        tabulate(heading, shown, columns, more, left=1),
        Block("Why", sentences=[line for each in costly for line in _reasons(each)]),
    ]


def _rate(per_second: float | None, unit: str, share: float | None) -> str:
    return format_rate(per_second, unit) + ("" if share is None else f" {share:4.0%}")


def _reasons(diagnosis: Diagnosis) -> Iterator[str]:
    yield f"{bound_title(diagnosis)}: {diagnosis.bound}. {diagnosis.evidence}"
    if occupancy := diagnosis.occupancy:
        most = "" if occupancy.share is None else f" to {format_share(occupancy.share)}"
        yield f"  Occupancy is limited{most} by {occupancy.limit}: {occupancy.evidence}."
    if diagnosis.remedy:
        yield f"  → {diagnosis.remedy}"
