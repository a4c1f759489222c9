"""Tells the user what could not be timed, why, and what to do about it."""

import os
from collections import Counter

import numpy as np

from vktrace.capture.reader import ProcessCapture
from vktrace.capture.records import StopReason
from vktrace.columns import ABSENT
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.model import Category, Measure, State, TimelineData, Trait

_UNTIMED = {
    Measure.NO_TIMESTAMPS: "their queue has no timestamps, so only the host's side is shown",
    Measure.FORBIDDEN: "Vulkan allows no timestamp around them or anything that encloses them",
    Measure.NO_READBACK: "their timestamps could not be read back",
    Measure.RACED: "their command buffer could have been running on two queues at once",
    Measure.INVALID: "the device gave zero, reversed or impossible timestamps",
    Measure.UNFINISHED: "they had not been seen to finish when the trace ended",
    Measure.DEVICE_LOST: "the device was lost",
}
_STOPS: dict[int, str] = {
    StopReason.MAX_SIZE: "the capture reached its size limit. Raise --max-size, or trace a "
    "window with --delay and --duration",
    StopReason.DISK: "the capture could not grow ({error}). Write to a disk with more room",
    StopReason.HOST_MEMORY: "an allocation of host memory failed",
    StopReason.DEVICE_MEMORY: "the driver refused the layer an object or memory",
}
_LISTED = 5


def note_process(draft: Draft, capture: ProcessCapture) -> None:
    header = capture.header
    draft.timeline.dropped_commands += min(capture.recently_dropped, 2**53)
    if header.stop_reason:
        cause = _STOPS.get(header.stop_reason, "the reason was lost")
        cause = cause.format(error=os.strerror(header.stop_errno % 2**16))
        draft.notice("stopped", f"Tracing stopped early, and the program ran on: {cause}.", 0, True)
    if capture.truncated:
        draft.notice("damaged", "The capture was cut short; this is what it still held.", 0, True)


def note_commands(draft: Draft, timeline: TimelineData) -> None:
    commands = timeline.commands

    def notice(kind: str, count: int | np.integer, rest: str) -> None:
        if count:
            draft.notice(kind, f"{count:,} command{'s' if count > 1 else ''} {rest}", int(count))

    counts = np.bincount(commands.measure[~commands.timed], minlength=len(Measure))
    for measure, reason in _UNTIMED.items():
        notice(measure.name.lower(), counts[measure], f"went untimed: {reason}.")
    notice("dropped", timeline.dropped_commands, "ran after tracing stopped.")
    if timeline.timing != "batches" and counts[Measure.ENCLOSED]:
        shared = (commands.measure == Measure.ENCLOSED) & (commands.parent >= 0)
        rest = "could not be timed alone; the pass or batch that encloses them was."
        notice("enclosed", np.count_nonzero(shared), rest)
    remedy = " Use --timing batches or --timing shader to keep the overlap."
    rest = "could have overlapped the one before, but ran alone to be timed."
    serialised = np.count_nonzero(commands.traits & Trait.SERIALISED)
    notice("serialised", serialised, rest + remedy * (timeline.timing == "commands"))

    uncounted = commands.invocations == ABSENT
    if not uncounted.all():
        uncounted &= np.isin(commands.category, (Category.GPU_DISPATCH, Category.GPU_DRAW))
        rest = "had no invocation count: a statistics query was not allowed or not safe there."
        notice("uncounted", np.count_nonzero(uncounted), rest)
    if timeline.timing == "shader":
        _note_fallbacks(draft, timeline)
    lost = np.flatnonzero(timeline.submissions.state == State.DEVICE_LOST)
    if len(lost):
        names = commands.name[np.isin(commands.submission, lost)]
        listed = _some([timeline.strings[name] for name in dict.fromkeys(names.tolist())])
        message = f"The device was lost with {len(lost):,} submitted batches in flight: {listed}."
        draft.notice("in_flight", message, len(lost), True)


def _note_fallbacks(draft: Draft, timeline: TimelineData) -> None:
    commands = timeline.commands
    stamped = commands.category == Category.GPU_DISPATCH
    stamped &= (commands.measure != Measure.SHADER_CLOCK) & (commands.kernel >= 0)
    counts: Counter[str] = Counter()
    names: dict[str, list[str]] = {}
    runs: list[int] = np.bincount(commands.kernel[stamped]).tolist()
    for kernel, count in zip(timeline.kernels, runs, strict=False):
        if count and kernel.fallback:
            counts[kernel.fallback] += count
            names.setdefault(kernel.fallback, []).append(kernel.name)
    for reason, count in counts.items():
        listed = _some(list(dict.fromkeys(names[reason])))
        draft.notice("fallback", f"Timed by timestamps: {listed} ({reason}).", count)


def _some(names: list[str]) -> str:
    more = len(names) - _LISTED
    return ", ".join(names[:_LISTED]) + (f" and {more:,} more" if more > 0 else "")
