"""The timeline of a whole recorded program, marked with how that program ended."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from vktrace.capture.reader import Capture, ProcessCapture
from vktrace.timeline import notices
from vktrace.timeline.builder import build_timeline
from vktrace.timeline.model import TimelineData
from vktrace.timeline.select import confine


def build_recorded(capture: Capture) -> TimelineData:
    """A run that was cut short looks fast, so any doubt about its end makes it partial."""
    timeline = build_timeline(capture)
    from_ns, until_ns = capture.control.from_ns, capture.control.until_ns
    submit_ns = timeline.submissions.submit_ns
    # The program's own Tracers may have traced work outside the window of --delay and --duration.
    if len(submit_ns) and from_ns <= submit_ns.min() and submit_ns.max() < until_ns:
        timeline = confine(timeline, from_ns, until_ns)
    code = capture.control.exit_code
    if not capture.control.exited:
        notices.END_NOT_SEEN.add_to(timeline)
    elif code > 0:
        notices.ENDED_WITH_STATUS.add_to(timeline, status=code)
    elif code < 0:
        name = signal.strsignal(-code) if -code < signal.NSIG else "unknown"
        notices.ENDED_BY_SIGNAL.add_to(timeline, signal=-code, name=name)
    for process in filter(_is_running, capture.processes):
        notices.STILL_RUNNING.add_to(timeline, pid=process.header.pid)
    if not len(timeline.submissions):
        notices.EMPTY.add_to(timeline)
    return timeline


def _is_running(process: ProcessCapture) -> bool:
    with suppress(OSError):
        mappings = Path(f"/proc/{process.header.pid}/maps").read_bytes()
        return os.fsencode(process.path.name) in mappings
    return False
