"""Faults that a run's numbers show, each with its remedy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vktrace.analysis.summary.kernels import KernelSummary
from vktrace.analysis.summary.overview import Overview
from vktrace.columns import ABSENT, pick
from vktrace.timeline import notices
from vktrace.timeline.model import Activity, Category, TimelineData
from vktrace.units import format_bytes, format_share, format_time, plural

_SMALL_NS = 1_000_000  # work, gaps and costs below this are small
_LEAST_ROUND_TRIPS = 10
_NAMED = 3


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    remedy: str


def find(timeline: TimelineData, overview: Overview, kernels: list[KernelSummary]) -> list[Finding]:
    kernels = [kernel for kernel in kernels if kernel.share is not None]  # each time counts once
    is_cut = notices.SUBSET.is_in(timeline) or notices.WINDOW.is_in(timeline)
    return [
        *(_small_submits(timeline) if overview.gpu_idle_ns is not None else ()),
        *(_heavy_transfers(overview, kernels) if not overview.untimed_commands else ()),
        *(_unused_pipelines(timeline) if not is_cut and not timeline.partial else ()),
        *(_warm_up(kernels) if not is_cut else ()),
        *_tails(kernels),
        *_validation(timeline),
    ]


def _small_submits(timeline: TimelineData) -> Iterator[Finding]:
    submissions = timeline.submissions.take(timeline.submissions.start_ns != ABSENT)
    submissions = submissions.take(np.argsort(submissions.start_ns, kind="stable"))
    work_ns = submissions.end_ns - submissions.start_ns
    gap_ns = submissions.start_ns[1:] - np.maximum.accumulate(submissions.end_ns)[:-1]
    seen_ns = pick(timeline.host.end_ns, submissions.wait, np.iinfo(np.int64).max)
    # A long gap is the program doing something else, which fewer submits would not shorten.
    trips = (seen_ns[:-1] <= submissions.submit_ns[1:]) & (work_ns[1:] < _SMALL_NS)
    trips &= (gap_ns > 0) & (gap_ns < 2 * _SMALL_NS)
    idle_ns, count = int(gap_ns[trips].sum()), int(trips.sum())
    if count < _LEAST_ROUND_TRIPS or 10 * idle_ns < work_ns.sum():
        return
    usual_gap_ns, usual_work_ns = (np.median(ns[trips]) for ns in (gap_ns, work_ns[1:]))
    if 4 * usual_gap_ns >= usual_work_ns:
        idle, work = format_time(usual_gap_ns), format_time(usual_work_ns)
        yield Finding(
            "small_submits",
            f"The GPU sat idle for {format_time(idle_ns)} before {count:,} small submissions, each "
            f"made only after a wait for the last: typically {idle} idle for {work} of work.",
            "Put more work in each submission, or submit the next before waiting for the last.",
        )


def _heavy_transfers(overview: Overview, kernels: list[KernelSummary]) -> Iterator[Finding]:
    transfer_ns = sum(k.total_ns for k in kernels if k.category == Category.GPU_TRANSFER.text)
    other_ns = sum(kernel.total_ns for kernel in kernels) - transfer_ns
    if transfer_ns > other_ns > 0:
        sized = overview.transfer_ns and overview.transfer_bytes
        size = f" ({format_bytes(overview.transfer_bytes)})" if sized else ""
        yield Finding(
            "heavy_transfers",
            f"Transfers took {format_time(transfer_ns)}{size}, and all other GPU work only "
            f"{format_time(other_ns)}.",
            "Keep data on the device between steps, or overlap copies on a second queue.",
        )


def _unused_pipelines(timeline: TimelineData) -> Iterator[Finding]:
    ran = np.zeros(len(timeline.kernels) + 1, bool)
    ran[timeline.commands.kernel] = True
    used = {kernel.hash for kernel, did in zip(timeline.kernels, ran, strict=False) if did}
    unused = np.array([kernel.hash not in used for kernel in timeline.kernels], bool)
    host = timeline.host
    # A call that compiles several pipelines does not say which of them took its time.
    wasted = (
        (host.activity == Activity.COMPILE) & (host.count <= 1) & pick(unused, host.kernel, False)
    )
    wasted_ns = int((host.end_ns - host.start_ns)[wasted].sum())
    if used and wasted.any():
        names = list(dict.fromkeys(timeline.kernels[k].name for k in host.kernel[wasted]))
        more = " and others" if len(names) > _NAMED else ""
        yield Finding(
            "unused_pipelines",
            f"Compiling {plural(int(wasted.sum()), 'pipeline')} that never ran in this trace took "
            f"{format_time(wasted_ns)}: {', '.join(names[:_NAMED])}{more}.",
            "Create each pipeline when it is first needed.",
        )


def _warm_up(kernels: list[KernelSummary]) -> Iterator[Finding]:
    extra_ns = sum(
        kernel.first_ns - kernel.median_ns
        for kernel in kernels
        if kernel.first_ns and kernel.median_ns and kernel.first_ns > 3 * (kernel.p95_ns or 0)
    )
    total_ns = sum(kernel.total_ns for kernel in kernels)
    if extra_ns >= max(_SMALL_NS, total_ns / 4):
        yield Finding(
            "warm_up",
            f"First runs took {format_time(extra_ns)} longer than later ones, which is "
            f"{format_share(extra_ns / total_ns)} of the GPU's time. Drivers often compile then.",
            "Judge kernels by their medians, or leave the warm-up out with --from or --label.",
        )


def _tails(kernels: list[KernelSummary]) -> Iterator[Finding]:
    for kernel in kernels[:_NAMED]:
        typical_ns, slowest_ns = kernel.workgroup_median_ns or 0, kernel.workgroup_max_ns or 0
        uneven = slowest_ns > 2 * typical_ns and 2 * slowest_ns > (kernel.median_ns or 0)
        if uneven and (kernel.tail_share or 0) > 0.5 and (kernel.share or 0) >= 0.1:
            yield Finding(
                "tail",
                f"{kernel.title} spent {format_share(kernel.tail_share)} of its time under half of "
                f"its peak occupancy: a typical workgroup took {format_time(typical_ns)}, the "
                f"slowest {format_time(slowest_ns)}.",
                "Share the work more evenly among its workgroups.",
            )


def _validation(timeline: TimelineData) -> Iterator[Finding]:
    if any(device.validated for device in timeline.devices):
        yield Finding(
            "validation",
            "A validation layer was on. It slows every Vulkan call, and may slow shaders.",
            "Measure without it: look in VK_INSTANCE_LAYERS and the program's debug settings.",
        )
