"""A stretch of time during which the process's capture grows, and the timeline of that stretch."""

import os
import threading
from time import monotonic, monotonic_ns, sleep

import numpy as np

from vktrace.capture import records
from vktrace.capture.folder import NEVER_NS
from vktrace.capture.reader import Capture, ProcessCapture
from vktrace.capture.release import is_alive
from vktrace.results import Timeline, as_timeline
from vktrace.timeline.builder import build_timeline
from vktrace.timeline.model import Notice, TimelineData
from vktrace.timeline.naming import name_from_files
from vktrace.timeline.select import select
from vktrace.tracing.late_options import late_options, recordings, timing_shown
from vktrace.tracing.session import SELF_TRACING_PREFIX, current_session
from vktrace.tracing.settings import Given

# A layer that reaches its own limit stops for good, and would spoil every later window. So a thread
# closes the window first, and the layer's limit lies far enough beyond for that thread to be late.
_LEEWAY_BYTES = 256 << 20
_FASTEST_BYTES_PER_S = 1e9
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.002, 1.0
# Work may be blocked on something that the program does only later.
_PATIENCE_S = 2.0


class Window:
    """Open from its making until `stop`. `close` then gives up its records."""

    def __init__(self, given: Given, delay_ns: int = 0, duration_ns: int | None = None) -> None:
        self.session = session = current_session()
        self._pid = os.getpid()
        self.late: dict[str, str] = {}  # for each option that came too late, why
        self._settings, self._refusals, alone = session.begin(given)
        try:
            self._open(alone, delay_ns, duration_ns)
        except BaseException:
            self._stop_functions()
            session.end()
            raise

    def _open(self, alone: bool, delay_ns: int, duration_ns: int | None) -> None:
        session = self.session
        before = session.read()
        self._since = before.bookmark()
        self._stopped_before = any(p.header.stop_reason for p in self._own(before))
        self._limit_bytes = session.control.used_bytes + self._settings.max_bytes
        session.allow_bytes(self._settings.max_bytes + _LEEWAY_BYTES)

        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._from_ns = monotonic_ns() + delay_ns
        self._until_ns = NEVER_NS if duration_ns is None else self._from_ns + duration_ns
        # A capture has one timer. A window that cannot have it stays on, and is cut afterwards.
        self._is_timed = bool(delay_ns) or duration_ns is not None
        self._timer_ns = (self._from_ns, self._until_ns) if self._is_timed and alone else None
        self._full = False
        self._watcher = threading.Thread(target=self._watch_size, name="vktrace", daemon=True)
        with self._lock:
            self._watcher.start()
            session.switch(True, self._timer_ns)

    @property
    def inherited(self) -> bool:
        """This is a forked child, and the window is its parent's."""
        return self._pid != os.getpid()

    def stop(self, *, wait: bool = False) -> None:
        try:
            if wait:
                self._await_work()
        finally:
            self._switch_off()
            self._stop_functions()
            self._watcher.join()

    def close(self) -> None:
        self.session.end()

    def read(self) -> Capture:
        """The records so far. A process that joined a capture leaves out others' own tracing."""
        session = self.session
        session.writer.write_names()
        capture = session.read(self._since)
        capture.until_ns = min(self._until_ns, monotonic_ns())

        def is_ours(process: ProcessCapture) -> bool:
            pid = process.header.pid
            if pid == self._pid:
                return True
            if not session.made_here and (session.path / f"{SELF_TRACING_PREFIX}{pid}").exists():
                return False
            return process.grew or is_alive(process)

        capture.processes = list(filter(is_ours, capture.processes))
        capture.annotations = list(filter(is_ours, capture.annotations))
        return capture

    def build(self, capture: Capture, bad_ending: str = "") -> Timeline:
        timeline = build_timeline(capture)
        if self._is_timed or self._full:
            timeline = self._cut(timeline)
        if self._settings.shaders:
            timeline = name_from_files(timeline, self._settings.shaders)
        timeline.notices += [Notice("options", refusal) for refusal in self._refusals]
        for process in self._own(capture):
            self._note_late_options(timeline, process)
        if self._full:
            timeline.partial = True
            message = (
                f"Tracing stopped early, at max_size ({self._settings.max_bytes:,} bytes), and the "
                "program ran on. Raise max_size, or trace less with delay and duration."
            )
            timeline.notices.append(Notice("stopped", message))
        if bad_ending:  # a run that was cut short looks fast
            timeline.partial = True
            timeline.notices.append(Notice("ending", bad_ending))
        if self._stopped_before:
            message = "It had stopped before this Tracer began. Only a new process can trace again."
            timeline.notices.append(Notice("stopped", message))
        if not len(timeline.submissions):
            message = (
                "No work was submitted while tracing was on, by any device that was created after "
                "vktrace.enable()."
            )
            timeline.notices.append(Notice("empty", message))
        return as_timeline(timeline)

    def _await_work(self) -> None:
        """Let what has been submitted finish, for as long as some of it keeps doing so."""
        processes = self.read().processes
        limits = {process.path: len(process[records.Submission]) for process in processes}
        before, deadline_s = 0, 0.0
        while running := sum(_running(p, limits.get(p.path, 0)) for p in processes):
            if running != before:
                before, deadline_s = running, monotonic() + _PATIENCE_S
            elif monotonic() > deadline_s:
                return
            sleep(_SHORTEST_PAUSE_S)
            processes = self.read().processes

    def _note_late_options(self, timeline: TimelineData, process: ProcessCapture) -> None:
        settings, session = self._settings, self.session
        if recordings(process) and settings not in session.recorded_under:
            session.recorded_under.append(settings)
        earlier = [session.defaults, *session.recorded_under]
        self.late = late_options(timeline, process, settings, earlier)
        timeline.notices += [Notice("options", message) for message in self.late.values()]
        if "timing" in self.late:
            timeline.timing = timing_shown(timeline)

    def _own(self, capture: Capture) -> list[ProcessCapture]:
        return [process for process in capture.processes if process.header.pid == self._pid]

    def _cut(self, timeline: TimelineData) -> TimelineData:
        """Something else may have kept tracing on outside this window."""
        submit_ns, host = timeline.submissions.submit_ns, timeline.host
        early = (submit_ns < self._from_ns).any() or (host.end_ns < self._from_ns).any()
        late = (submit_ns >= self._until_ns).any() or (host.start_ns >= self._until_ns).any()
        if not early and not late:
            return timeline
        return select(timeline, from_ns=self._from_ns, to_ns=max(self._until_ns, self._from_ns + 1))

    def _switch_off(self) -> None:
        with self._lock:
            if not self._stopped.is_set():
                self._stopped.set()
                self.session.switch(False, self._timer_ns)
                self._until_ns = min(self._until_ns, monotonic_ns())

    def _stop_functions(self) -> None:
        if self._settings.python:
            self.session.stop_functions()

    def _watch_size(self) -> None:
        while (room_bytes := self._limit_bytes - self.session.control.used_bytes) > 0:
            pause_s = max(room_bytes / _FASTEST_BYTES_PER_S, _SHORTEST_PAUSE_S)
            if self._stopped.wait(min(pause_s, _LONGEST_PAUSE_S)):
                return
        self._full = monotonic_ns() < self._until_ns
        self._switch_off()


def _running(process: ProcessCapture, limit: int) -> int:
    """How many of the first `limit` submissions have times that can still come back."""
    if process.header.stop_reason or not is_alive(process):
        return 0
    executions = process.recent(records.Execution)
    timed = executions["submission"][executions["value_counts"].any(axis=1)]
    return len(np.setdiff1d(timed[timed < limit], process.recent(records.Completion)["submission"]))


def has_work(capture: Capture) -> bool:
    return any(
        len(process.recent(records.Submission)) or process.recently_dropped
        for process in capture.processes
    )
