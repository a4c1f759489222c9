"""Where the wall time of a run went."""

from dataclasses import dataclass

import numpy as np

from vktrace.analysis.steps.parts import Part, parts_of_commands
from vktrace.columns import ABSENT, Mask, pick
from vktrace.timeline.gpu_time import gpu_time
from vktrace.timeline.model import Activity, Category, Measure, TimelineData
from vktrace.timeline.window import (
    bounds_ns,
    counted_commands,
    counted_submissions,
    covered_inside_ns,
)

_MEMORY_KINDS = ("allocated", "usage")


@dataclass(frozen=True)
class Overview:
    """Each time is a union within the selection, so work that overlaps counts once.

    A figure that is not known is None.
    """

    wall_ns: int
    gpu_busy_ns: int | None  # these three are the parts of GpuTime
    gpu_between_ns: int | None
    gpu_idle_ns: int | None
    transfer_ns: int | None  # not known if some were timed only together with other work
    transfer_bytes: int | None
    compile_ns: int
    rewrite_ns: int  # vktrace's own, which an untraced run does not spend
    copy_ns: int  # images that the host copied, without the GPU
    allocate_ns: int
    record_ns: int | None  # not known in a trace of format 1
    submit_ns: int
    wait_ns: int
    present_ns: int  # in presents, and in waits for them
    acquire_ns: int  # waiting for a swapchain image
    queue_latency_median_ns: float | None  # from submit to start
    queue_latency_p95_ns: float | None
    clock_error_ns: int | None
    submissions: int
    commands: int
    enclosed_commands: int  # timed only with their batch or pass
    untimed_commands: int


@dataclass(frozen=True)
class PeakMemory:
    name: str  # of the heap's counter track
    kind: str  # "allocated" by the program, or "usage" as the driver reports it
    process: int
    device: int
    peak_bytes: int


def overview_of(timeline: TimelineData) -> Overview:
    commands, host, submissions = timeline.commands, timeline.host, timeline.submissions
    first_ns, last_ns = bounds_ns(timeline)
    counted = counted_commands(timeline)
    transfers = commands.category == Category.GPU_TRANSFER
    measures = commands.measure[counted & ~commands.is_holder]
    lost = int(np.count_nonzero(counted & commands.lost)) + timeline.dropped_commands
    moved = commands.bytes[counted & transfers & (commands.bytes != ABSENT)]
    begun = counted_submissions(timeline)
    started = begun & (submissions.start_ns != ABSENT)
    latency_ns = (submissions.start_ns - submissions.submit_ns)[started]
    median_ns, p95_ns = (
        np.quantile(latency_ns, (0.5, 0.95)).tolist() if started.any() else [None] * 2
    )
    errors_ns = [device.clock_error_ns for device in timeline.devices if device.clock != "none"]

    def on_host(activity: Activity, calls: Mask | bool = True) -> int:
        rows = (host.activity == activity) & calls
        return covered_inside_ns(timeline, host.start_ns[rows], host.end_ns[rows])

    names_acquire = np.array([text.startswith("vkAcquire") for text in timeline.strings], bool)
    acquires = names_acquire[host.name]
    gpu = gpu_time(timeline)
    return Overview(
        wall_ns=last_ns - first_ns,
        gpu_busy_ns=gpu.busy_ns,
        gpu_between_ns=gpu.between_ns,
        gpu_idle_ns=gpu.idle_ns,
        transfer_ns=_transfer_ns(timeline, transfers),
        transfer_bytes=int(moved.sum()) if len(moved) else None,
        compile_ns=on_host(Activity.COMPILE),
        rewrite_ns=on_host(Activity.REWRITE),
        copy_ns=on_host(Activity.COPY),
        allocate_ns=on_host(Activity.ALLOCATE),
        record_ns=on_host(Activity.RECORD) if timeline.recording_measured else None,
        submit_ns=on_host(Activity.SUBMIT),
        wait_ns=on_host(Activity.WAIT),
        present_ns=on_host(Activity.PRESENT, ~acquires),
        acquire_ns=on_host(Activity.PRESENT, acquires),
        queue_latency_median_ns=median_ns,
        queue_latency_p95_ns=p95_ns,
        clock_error_ns=max(errors_ns, default=None),
        submissions=int(np.count_nonzero(begun)),
        commands=len(measures),
        enclosed_commands=int(np.count_nonzero(measures == Measure.ENCLOSED)),
        untimed_commands=lost,
    )


def _transfer_ns(timeline: TimelineData, transfers: Mask) -> int | None:
    """Known if each transfer has a time of its own, or a batch that it shares with no shader."""
    commands = timeline.commands
    if not transfers.any():
        return None
    timed = commands.in_totals & (parts_of_commands(timeline) == Part.TRANSFERS)
    if not (timed | pick(timed, commands.parent, False))[transfers].all():
        return None

    def time_ns(rows: Mask) -> int:
        return covered_inside_ns(timeline, commands.start_ns[rows], commands.end_ns[rows])

    if (batches := timed & ~transfers).any():  # a dispatch that timed itself may lie inside one
        shaders = commands.measure == Measure.SHADER_CLOCK
        if time_ns(batches | shaders) < time_ns(batches) + time_ns(shaders):
            return None
    return time_ns(timed)


def peak_memory(timeline: TimelineData) -> list[PeakMemory]:
    peaks = np.full(len(timeline.counter_tracks), -np.inf)
    np.maximum.at(peaks, timeline.counters.track, timeline.counters.value)
    return [
        PeakMemory(track.name, track.kind, track.process, track.device, int(peak))
        for track, peak in zip(timeline.counter_tracks, peaks, strict=True)
        if track.kind in _MEMORY_KINDS and peak >= 0
    ]
