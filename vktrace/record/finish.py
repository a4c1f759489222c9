"""Turns a capture into its timeline, and notes each reason why that is not the whole run.

`vktrace record`, `vktrace export` and Tracers all finish here. A run that was cut short looks
fast, so any doubt about its end makes it partial.
"""

import signal
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from vktrace.capture import records
from vktrace.capture.folder import SHADERS_LINK
from vktrace.capture.missed import Cause, Missed
from vktrace.capture.reader import Bookmark, Capture, ProcessCapture, read_capture
from vktrace.record.recent import recent_part
from vktrace.text import decode, some
from vktrace.timeline import notices
from vktrace.timeline.builder import build_timeline
from vktrace.timeline.builder.notices import size_limit_notice
from vktrace.timeline.model import Notice, TimelineData
from vktrace.timeline.naming import name_from_files

_MISSED = {
    Cause.OTHER_USER: notices.MISSED_OTHER_USER,
    Cause.HIDDEN_USER: notices.UNSEEN_OTHER_USER,
    Cause.CAPTURE_OUT_OF_SIGHT: notices.MISSED_IN_SANDBOX,
    Cause.ENVIRONMENT: notices.MISSED_BY_ENVIRONMENT,
    Cause.NO_LOADER: notices.MISSED_WITHOUT_LOADER,
    Cause.CONTAINER: notices.MISSED_IN_CONTAINER,
    Cause.NESTED_RECORD: notices.MISSED_IN_NESTED_RECORD,
    Cause.NOT_AWAITED: notices.NOT_AWAITED,
}


def finish(capture: Capture, shaders: Path | None = None) -> TimelineData:
    timeline = build_timeline(capture)
    if shaders:
        timeline = name_from_files(timeline, shaders)
    if _reached_size_limit(capture):
        size_limit_notice(capture.control).add_to(timeline)
    for (cause, detail), names in _by_cause(capture.missed).items():
        _MISSED[cause].add_to(timeline, len(names), processes=some(names), detail=detail)
    _note_deaths(timeline, capture)
    return timeline


def finish_recorded(capture: Capture) -> TimelineData:
    """For a capture that should hold a whole program, or a whole window of it."""
    control = capture.control
    # If `record` was killed, the stretch that it then held is kept along with all that came later.
    last_ns = control.last_ns if control.exited or control.outlasted_window else None
    timeline = recent_part(finish(capture, _shaders_of(capture)), capture, last_ns)
    if not control.outlasted_window:
        if not control.exited:
            notices.END_NOT_SEEN.add_to(timeline)
        elif control.exit_code:
            notices.PROGRAM_FAILED.add_to(timeline, ended=_ended_with(control.exit_code))
    # A sandbox numbers its processes anew, so a pid may be a stranger's. An exit is sure.
    unended = [process for process in _in_doubt(capture) if not process.header.exited]
    if running := [_title(process) for process in unended if process.is_running]:
        notices.STILL_RUNNING.add_to(timeline, len(running), processes=some(running))
    note_if_empty(timeline)
    return timeline


def read_running(path: Path, since: Bookmark | None = None) -> Capture:
    """The capture of a running `vktrace record`. The program is not asked, and never waits."""
    asked_ns, capture = time.monotonic_ns(), read_capture(path, since)
    capture.until_ns = min(asked_ns, capture.control.until_ns)
    return capture


def finish_running(capture: Capture) -> TimelineData:
    timeline = finish(capture, _shaders_of(capture))
    timeline = recent_part(timeline, capture, capture.control.last_ns)
    notices.SNAPSHOT.add_to(timeline)
    note_if_empty(timeline)
    return timeline


def note_if_empty(timeline: TimelineData, kind: notices.NoticeKind = notices.EMPTY) -> None:
    if not len(timeline.submissions):
        (notices.EMPTY_RECENT if notices.RECENT.is_in(timeline) else kind).add_to(timeline)


def _shaders_of(capture: Capture) -> Path | None:
    link = capture.path / SHADERS_LINK
    return link.resolve() if link.is_dir() else None


def known_causes(capture: Capture) -> list[str]:
    """Why a capture holds no device, as far as it tells."""
    stopped = any(process.header.stop_reason for process in capture.processes)
    if stopped or capture.control.lost_processes:
        return [f"There was no room in {capture.path.parent}. Set TMPDIR to another disk."]
    unreached = [each for each in capture.missed if each.cause != Cause.NOT_AWAITED]
    return [notice.message for notice in missed_notices(unreached)]


def missed_notices(missed: Iterable[Missed]) -> list[Notice]:
    return [
        _MISSED[cause].notice(len(names), processes=some(names), detail=detail)
        for (cause, detail), names in _by_cause(missed).items()
    ]


def _by_cause(missed: Iterable[Missed]) -> dict[tuple[Cause, str], list[str]]:
    names = defaultdict(list)
    for each in missed:
        names[each.cause, each.detail].append(f"{each.name} (process {each.pid})")
    return names


def _reached_size_limit(capture: Capture) -> bool:
    """A Tracer that began since may have raised the limit, but the count of lost work remains."""
    lost = any(p.recently_dropped and not p.header.stop_reason for p in capture.processes)
    return lost or 0 < capture.control.pause_bytes <= capture.control.used_bytes


def _note_deaths(timeline: TimelineData, capture: Capture) -> None:
    names = defaultdict(list)
    for process in _in_doubt(capture):
        # How the program itself ended is told apart from this.
        if process.header.pid != capture.control.program_pid and (ended := _death_of(process)):
            names[ended].append(_title(process))
    for ended, dead in names.items():
        notices.PROCESS_DIED.add_to(timeline, len(dead), processes=some(dead), ended=ended)


def _in_doubt(capture: Capture) -> list[ProcessCapture]:
    """The processes that could have had more work for the trace."""
    closed_ns = capture.until_ns or capture.control.until_ns
    return [
        process
        for process in capture.processes
        if len(process[records.Device])
        and not process.header.outlasted_window
        and process.header.started_ns < closed_ns
    ]


def _death_of(process: ProcessCapture) -> str:
    """How a process failed, or nothing if it did not."""
    header = process.header
    if header.exited:
        # SIGTERM is how a pool or a browser dismisses the workers that it no longer needs.
        dismissed = header.exit_code == -signal.SIGTERM and _had_finished(process)
        return _ended_with(header.exit_code) if header.exit_code and not dismissed else ""
    if _had_finished(process) or process.is_running:
        return ""
    return "ended abruptly, with a Vulkan device still open"


def _had_finished(process: ProcessCapture) -> bool:
    """It closed its devices. A fork that never ran `exec` is meant to end without cleaning up, so
    there it is enough that no work was in flight."""
    is_idle = len(process[records.Completion]) >= len(process[records.Submission])
    return not process.header.open_devices or (bool(process.header.forked) and is_idle)


def _ended_with(exit_code: int) -> str:
    if exit_code > 0:
        return f"exited with status {exit_code}"
    name = signal.strsignal(-exit_code) if -exit_code < signal.NSIG else "unknown"
    return f"was ended by signal {-exit_code} ({name})"


def _title(process: ProcessCapture) -> str:
    return f"{decode(process.header.name)} (process {process.header.pid})"
