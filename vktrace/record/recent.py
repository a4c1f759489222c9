"""Cuts a timeline down to the last stretch of its run."""

from vktrace.capture import records
from vktrace.capture.reader import Capture
from vktrace.timeline import notices
from vktrace.timeline.model import TimelineData
from vktrace.timeline.select import select
from vktrace.timeline.window import extent_ns
from vktrace.units import format_time


def recent_part(timeline: TimelineData, capture: Capture, last_ns: int | None) -> TimelineData:
    """With no `last_ns`, all the time that the capture still holds in full."""
    first_ns, end_ns = extent_ns(timeline)
    end_ns = capture.until_ns or end_ns
    from_ns = kept_from_ns = capture.kept_from_ns
    if last_ns:
        troubles_ns = [time_ns for time_ns in _trouble_times_ns(capture) if time_ns >= kept_from_ns]
        from_ns = max(min([end_ns, *troubles_ns]) - last_ns, kept_from_ns)
    if not kept_from_ns and from_ns <= first_ns:
        return timeline
    part = select(timeline, from_ns=from_ns)
    # A program that was idle for all of the stretch leaves no time in it to measure it by.
    length_ns = end_ns - from_ns if end_ns > from_ns else capture.control.last_ns
    notices.RECENT.add_to(part, time=format_time(length_ns))
    return part


def _trouble_times_ns(capture: Capture) -> list[int]:
    """When work hung or tracing stopped. The stretch before that is the one to show."""
    times_ns = []
    for process in capture.processes:
        if process.header.stalled_ns:
            times_ns.append(process.header.stalled_ns)
        if process.header.stop_reason and len(process[records.Submission]):
            times_ns.append(int(process[records.Submission]["submit_ns"][-1]))
    return times_ns
