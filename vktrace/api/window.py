"""A stretch of time during which the process's capture grows, and the timeline of that stretch."""

import os
from time import monotonic_ns

from vktrace.api.late_options import late_options, recordings, timing_shown
from vktrace.api.session import SELF_TRACING_PREFIX, current_session
from vktrace.api.settings import Given
from vktrace.api.timeline import Timeline, as_timeline
from vktrace.api.waiting import await_work
from vktrace.capture import records
from vktrace.capture.forget import Forgetter
from vktrace.capture.reader import Capture, ProcessCapture
from vktrace.record.finish import finish, note_if_empty
from vktrace.record.recent import recent_part
from vktrace.timeline import notices
from vktrace.timeline.model import Notice, TimelineData
from vktrace.timeline.select import confine, select
from vktrace.units import NEVER_NS


class Window:
    """Open from its making until `stop`. `close` then gives up its records."""

    def __init__(self, given: Given, delay_ns: int = 0, duration_ns: int | None = None) -> None:
        self.session = session = current_session()
        self._pid = os.getpid()
        self.late: dict[str, str] = {}  # for each option that came too late, why
        self._forgetter: Forgetter | None = None
        self._settings, self._refusals, alone = session.begin(given)
        try:
            self._open(alone, delay_ns, duration_ns)
        except BaseException:
            self._stop_functions()
            session.end()
            raise

    def _open(self, alone: bool, delay_ns: int, duration_ns: int | None) -> None:
        session = self.session
        if session.elders:
            session.elders.start_window()
        before = session.read()
        self._since = before.bookmark()
        self._stopped_before = any(p.header.stop_reason for p in self._own(before))
        self._from_ns = monotonic_ns() + delay_ns
        self._until_ns = NEVER_NS if duration_ns is None else self._from_ns + duration_ns
        # A capture has one timer. A window that cannot have it stays on, and is cut afterwards.
        self._is_timed = bool(delay_ns) or duration_ns is not None
        self._timer_ns = (self._from_ns, self._until_ns) if self._is_timed and alone else None
        # A window that opened earlier, or `vktrace record`, may need all of the past.
        if alone and (last_ns := self._settings.last_ns):
            self._forgetter = Forgetter(session.folder, last_ns, self._settings.max_bytes)
        session.switch(True, self._timer_ns)

    @property
    def inherited(self) -> bool:
        """This is a forked child, and the window is its parent's."""
        return self._pid != os.getpid()

    def stop(self, *, wait: bool = False) -> None:
        try:
            if self._forgetter:
                self._forgetter.close()
            if wait:
                await_work(self.read)
        finally:
            self.session.switch(False, self._timer_ns)
            self._until_ns = min(self._until_ns, monotonic_ns())
            self._stop_functions()

    def close(self) -> None:
        self.session.end()

    def read(self) -> Capture:
        """The records so far. A process that joined a capture leaves out others' own tracing."""
        session = self.session
        session.writer.write_names()
        capture = session.read(self._since)
        capture.until_ns = min(self._until_ns, monotonic_ns())
        if capture.kept_from_ns <= self._from_ns:
            capture.kept_from_ns = 0  # all that was forgotten came before this window

        def is_ours(process: ProcessCapture) -> bool:
            pid = process.header.pid
            if pid == self._pid:
                return True
            if not session.made_here and (session.path / f"{SELF_TRACING_PREFIX}{pid}").exists():
                return False
            return process.grew or process.is_running

        capture.processes = list(filter(is_ours, capture.processes))
        capture.annotations = list(filter(is_ours, capture.annotations))
        capture.missed = [each for each in capture.missed if each.seen_ns >= self._from_ns]
        return capture

    def build(self, capture: Capture, bad_ending: str = "") -> Timeline:
        timeline = self._bounded(finish(capture, self._settings.shaders), capture)
        timeline = recent_part(timeline, capture, self._settings.last_ns)
        for refusal in self._refusals:
            notices.OPTIONS.add_to(timeline, refusal=refusal)
        for process in self._own(capture):
            self._note_late_options(timeline, process)
        timeline.notices = [*timeline.notices, *self.out_of_reach()]
        if bad_ending:
            notices.ENDING.add_to(timeline, how=bad_ending)
        if self._stopped_before:
            notices.STOPPED_BEFORE_TRACER.add_to(timeline)
        note_if_empty(timeline, notices.EMPTY_TRACER)
        return as_timeline(timeline)

    def out_of_reach(self) -> list[Notice]:
        """What is too old for this window to trace."""
        return list(self.session.elders.notices()) if self.session.elders else []

    def _note_late_options(self, timeline: TimelineData, process: ProcessCapture) -> None:
        settings, session = self._settings, self.session
        if recordings(process) and settings not in session.recorded_under:
            session.recorded_under.append(settings)
        earlier = [session.defaults, *session.recorded_under]
        self.late = late_options(timeline, process, settings, earlier)
        for refusal in self.late.values():
            notices.OPTIONS.add_to(timeline, refusal=refusal)
        if "timing" in self.late:
            timeline.timing = timing_shown(timeline)

    def _own(self, capture: Capture) -> list[ProcessCapture]:
        return [process for process in capture.processes if process.header.pid == self._pid]

    def _bounded(self, timeline: TimelineData, capture: Capture) -> TimelineData:
        """A wait or span may reach outside this window, and so may work that others traced."""
        from_ns, to_ns = self._from_ns, max(capture.until_ns or 0, self._from_ns + 1)
        submit_ns, host = timeline.submissions.submit_ns, timeline.host
        early = (submit_ns < from_ns).any() or (host.end_ns < from_ns).any()
        late = (submit_ns >= to_ns).any() or (host.start_ns >= to_ns).any()
        if self._is_timed and (early or late):
            return select(timeline, from_ns=from_ns, to_ns=to_ns)
        return confine(timeline, from_ns, to_ns)

    def _stop_functions(self) -> None:
        if self._settings.python:
            self.session.stop_functions()


def has_work(capture: Capture) -> bool:
    return any(
        len(process.recent(records.Submission)) or process.recently_dropped
        for process in capture.processes
    )
