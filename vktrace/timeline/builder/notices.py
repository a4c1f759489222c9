"""Counts what a capture lacks and what could not be timed, and leaves a notice of each."""

import os
from collections import Counter

import numpy as np

from vktrace.capture.reader import ProcessCapture
from vktrace.capture.records import StopReason
from vktrace.columns import ABSENT
from vktrace.timeline import notices
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.model import Category, Measure, State, TimelineData, Trait

_STOPS: dict[int, notices.NoticeKind] = {
    StopReason.MAX_SIZE: notices.STOPPED_AT_SIZE_LIMIT,
    StopReason.DISK: notices.STOPPED_BY_DISK,
    StopReason.HOST_MEMORY: notices.STOPPED_BY_HOST_MEMORY,
    StopReason.DEVICE_MEMORY: notices.STOPPED_BY_DEVICE_MEMORY,
}
_LISTED = 5


def note_process(draft: Draft, capture: ProcessCapture) -> None:
    timeline, header = draft.timeline, capture.header
    timeline.dropped_commands += min(capture.recently_dropped, 2**53)
    if header.stop_reason:
        stop = _STOPS.get(header.stop_reason, notices.STOPPED)
        stop.add_to(timeline, error=os.strerror(header.stop_errno % 2**16))
    if capture.truncated:
        notices.DAMAGED.add_to(timeline)


def note_commands(_: Draft, timeline: TimelineData) -> None:
    commands = timeline.commands

    def note(kind: notices.NoticeKind, count: int | np.integer) -> None:
        if count:
            kind.add_to(timeline, int(count))

    counts = np.bincount(commands.measure[~commands.timed], minlength=len(Measure))
    for measure, kind in notices.UNTIMED.items():
        note(kind, counts[measure])
    note(notices.DROPPED, timeline.dropped_commands)
    if timeline.timing != "batches" and counts[Measure.ENCLOSED]:
        shared = (commands.measure == Measure.ENCLOSED) & (commands.parent >= 0)
        note(notices.ENCLOSED, np.count_nonzero(shared))
    kind = notices.SERIALISED_BY_CHOICE if timeline.timing == "commands" else notices.SERIALISED
    note(kind, np.count_nonzero(commands.traits & Trait.SERIALISED))

    uncounted = commands.invocations == ABSENT
    if not uncounted.all():
        uncounted &= np.isin(commands.category, (Category.GPU_DISPATCH, Category.GPU_DRAW))
        note(notices.UNCOUNTED, np.count_nonzero(uncounted))
    if timeline.timing == "shader":
        _note_fallbacks(timeline)
    lost = np.flatnonzero(timeline.submissions.state == State.DEVICE_LOST)
    if len(lost):
        names = commands.name[np.isin(commands.submission, lost)]
        listed = _some([timeline.strings[name] for name in dict.fromkeys(names.tolist())])
        notices.LOST_IN_FLIGHT.add_to(timeline, len(lost), names=listed)


def _note_fallbacks(timeline: TimelineData) -> None:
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
        notices.FALLBACK.add_to(timeline, count, names=listed, reason=reason)


def _some(names: list[str]) -> str:
    more = len(names) - _LISTED
    return ", ".join(names[:_LISTED]) + (f" and {more:,} more" if more > 0 else "")
