"""The timeline of a whole recorded program, marked with how that program ended."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from vktrace.capture.reader import Capture, ProcessCapture
from vktrace.timeline.builder import build_timeline
from vktrace.timeline.model import Notice, TimelineData


def build_recorded(capture: Capture) -> TimelineData:
    """A run that was cut short looks fast, so any doubt about its end makes it partial."""
    timeline = build_timeline(capture)
    doubts = []
    code = capture.control.exit_code
    if not capture.control.exited:
        doubts.append("Recovered from a capture whose program was not seen to end.")
    elif code > 0:
        doubts.append(f"The program exited with status {code}.")
    elif code < 0:
        name = signal.strsignal(-code) if -code < signal.NSIG else "unknown"
        doubts.append(f"The program was ended by signal {-code} ({name}).")
    doubts += [
        f"Process {process.header.pid} was still running, and its later work is missing."
        for process in capture.processes
        if _is_running(process)
    ]
    timeline.notices += [Notice("ending", doubt) for doubt in doubts]
    timeline.partial |= bool(doubts)
    if not len(timeline.submissions):
        timeline.notices.append(Notice("empty", "No work was submitted while tracing was on."))
    return timeline


def _is_running(process: ProcessCapture) -> bool:
    with suppress(OSError):
        mappings = Path(f"/proc/{process.header.pid}/maps").read_bytes()
        return os.fsencode(process.path.name) in mappings
    return False
