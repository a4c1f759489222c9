"""Leaves a notice of what a process's capture lacks."""

import errno
import os

from vktrace.capture.enums import StopReason
from vktrace.capture.reader import ProcessCapture
from vktrace.capture.records import Control
from vktrace.timeline import notices
from vktrace.timeline.builder.draft import Draft

_STOPS: dict[int, notices.NoticeKind] = {
    StopReason.DISK: notices.STOPPED_BY_DISK,
    StopReason.HOST_MEMORY: notices.STOPPED_BY_HOST_MEMORY,
    StopReason.DEVICE_MEMORY: notices.STOPPED_BY_DEVICE_MEMORY,
}


def size_limit_notice(control: Control) -> notices.NoticeKind:
    return notices.STOPPED_WITHOUT_RECORDER if control.orphaned else notices.STOPPED_AT_SIZE_LIMIT


def note_process(draft: Draft, capture: ProcessCapture, control: Control) -> None:
    timeline, header = draft.timeline, capture.header
    timeline.dropped_commands += min(capture.recently_dropped, 2**53)
    if header.stop_reason:
        stops = _STOPS | {StopReason.MAX_SIZE: size_limit_notice(control)}
        stop = stops.get(header.stop_reason, notices.STOPPED)
        if header.stop_errno in (errno.EACCES, errno.EPERM, errno.ENOENT):
            stop = notices.STOPPED_SHUT_OUT
        stop.add_to(timeline, error=os.strerror(header.stop_errno % 2**16))
    if capture.truncated:
        notices.DAMAGED.add_to(timeline)
