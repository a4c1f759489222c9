"""Saves a trace around each slow step or submission, while the program runs."""

import gc
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vktrace.capture.forget import Forgetter
from vktrace.capture.reader import Bookmark
from vktrace.columns import ABSENT, changes
from vktrace.errors import VktraceError
from vktrace.formats.target import claim_numbered_name
from vktrace.formats.write import write_trace
from vktrace.record.finish import finish_running, read_running
from vktrace.timeline import notices
from vktrace.timeline.model import TimelineData
from vktrace.timeline.owners import process_of_submissions
from vktrace.timeline.select import select
from vktrace.timeline.steps.find import find_steps
from vktrace.timeline.steps.table import LEAST_STEPS, FoundSteps, Steps
from vktrace.units import format_time, plural

MOST_FILES = 100
FILES_AT_ONCE = 30  # after that many, each has to be earned by a minute
_NS_FOR_A_FILE = 60_000_000_000
_LEAST_CONTEXT_NS = 250_000_000
_LONGEST_STEP_NS = 30_000_000_000  # that is looked for, unless the threshold asks for more
_QUIET_REACH_NS, _QUIET_ROWS = 600_000_000_000, 100_000
_SHORTEST_REST_S = 1.0


@dataclass(frozen=True, order=True)
class Slow:
    start_ns: int
    end_ns: int
    what: str
    pid: int

    def overlaps(self, other: "Slow") -> bool:
        """By so much that it is the same event. The edges of steps differ from look to look."""
        if self.pid != other.pid:
            return False
        shared_ns = min(self.end_ns, other.end_ns) - max(self.start_ns, other.start_ns)
        return 2 * shared_ns > min(self.end_ns - self.start_ns, other.end_ns - other.start_ns)


class Allowance:
    """Limits the rate and the number of files."""

    def __init__(self) -> None:
        self.spent = 0
        self._repaid_ns = 0  # when all that were taken will have been earned

    def take(self, now_ns: int) -> bool:
        owed_ns = max(self._repaid_ns - now_ns, 0)
        if self.spent >= MOST_FILES or owed_ns > (FILES_AT_ONCE - 1) * _NS_FOR_A_FILE:
            return False
        self.spent += 1
        self._repaid_ns = now_ns + owed_ns + _NS_FOR_A_FILE
        return True


class SlowSaver:
    """Works in a thread of its own, from its making until `close`, which takes a last look."""

    def __init__(
        self,
        capture: Path,
        above_ns: int,
        named_like: Path,
        forgetter: Forgetter | None,
        say: Callable[[str], None],
    ) -> None:
        self._capture, self._above_ns, self._named_like = capture, above_ns, named_like
        self._forgetter, self._say = forgetter, say
        self._context_ns = max(above_ns, _LEAST_CONTEXT_NS)
        self._bookmarks: deque[tuple[int, Bookmark]] = deque([(0, {})])
        self._handled: list[Slow] = []
        self._allowance = Allowance()
        self._saved = self._passed_over = 0
        if forgetter:
            forgetter.needed_from_ns = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        count, above = self._saved + self._passed_over, format_time(self._above_ns)
        self._say(
            f"Steps or submissions that took over {above}: {self._saved:,} saved in "
            f"{plural(self._allowance.spent, 'trace')}, {self._passed_over:,} passed over."
            if count
            else f"No step or submission took over {above}."
        )

    def _run(self) -> None:
        is_last, rest_s = False, _SHORTEST_REST_S
        while not is_last:
            is_last, before_s = self._closing.wait(rest_s), time.process_time()
            try:
                self._look(is_last)
            except (VktraceError, MemoryError) as error:
                self._say(f"could not look for slow steps: {error}")
            # A look leaves large arrays in few cycles, and Python goes by the number of objects.
            gc.collect()
            rest_s = max(time.process_time() - before_s, _SHORTEST_REST_S)

    def _look(self, is_last: bool) -> None:
        capture = read_running(self._capture, self._bookmarks[0][1])
        now_ns, read_ns = capture.until_ns or 0, time.monotonic_ns()
        is_last |= now_ns >= capture.control.until_ns
        capture.control.last_ns = 0  # a copy. A step may be older than the window by now.
        if capture.kept_from_ns <= self._bookmarks[0][0]:
            capture.kept_from_ns = 0  # nothing that this look reads was forgotten
        timeline = finish_running(capture)
        processes = np.unique(process_of_submissions(timeline)).tolist()
        each_steps = [find_steps(timeline, process=process) for process in processes]
        found = [s for steps in each_steps for s in _slow_steps(timeline, steps, self._above_ns)]
        found += _slow_submissions(timeline, self._above_ns, now_ns)
        ripe_ns = now_ns if is_last else now_ns - self._context_ns
        new = []
        for slow in found:
            if slow.end_ns <= ripe_ns and not any(map(slow.overlaps, self._handled)):
                self._handled.append(slow)
                new.append(slow)
        if new:
            self._save(timeline, sorted(new))
        needed_ns = [slow.start_ns for slow in found if slow.end_ns > ripe_ns]
        running = {process.header.pid for process in capture.processes if process.is_running}
        going_on = [s for s in each_steps if timeline.processes[s.process].pid in running]
        needed_ns += [_start_of_latest(steps.table, timeline) for steps in going_on]
        from_ns = min(needed_ns, default=0) - self._context_ns
        self._move_on(capture.bookmark(), read_ns, max(from_ns, read_ns - self._reach_ns(timeline)))

    def _reach_ns(self, timeline: TimelineData) -> int:
        """How far a look may reach back. A quiet server takes minutes to make a few steps."""
        rows = len(timeline.commands) + len(timeline.host) + len(timeline.counters)
        return max(5 * self._above_ns, _QUIET_REACH_NS if rows < _QUIET_ROWS else _LONGEST_STEP_NS)

    def _save(self, timeline: TimelineData, slow: list[Slow]) -> None:
        """Those of one look share a file."""
        if not self._allowance.take(time.monotonic_ns()):
            self._passed_over += len(slow)
            return
        until_ns = max(each.end_ns for each in slow) + self._context_ns
        part = select(timeline, from_ns=slow[0].start_ns - self._context_ns, to_ns=until_ns)
        slowest = max(slow, key=lambda each: each.end_ns - each.start_ns)
        facts = {"what": slowest.what, "time": format_time(slowest.end_ns - slowest.start_ns)}
        notices.SLOW.add_to(part, len(slow), passed_over=self._passed_over, **facts)
        try:
            with claim_numbered_name(self._named_like, "slow") as path:
                write_trace(part, path)
        except VktraceError as error:
            self._passed_over += len(slow)
            self._say(str(error))
        else:
            self._saved += len(slow)
            self._say("a {what} took {time}; wrote ".format(**facts) + str(path))

    def _move_on(self, bookmark: Bookmark, read_ns: int, needed_ns: int) -> None:
        """The next look reads from the latest bookmark that loses nothing."""
        bookmarks = self._bookmarks
        bookmarks.append((read_ns, bookmark))
        while len(bookmarks) > 1 and bookmarks[1][0] <= needed_ns:
            bookmarks.popleft()
        self._handled = [slow for slow in self._handled if slow.end_ns >= bookmarks[0][0]]
        if self._forgetter:
            self._forgetter.needed_from_ns = bookmarks[0][0]


def _slow_steps(timeline: TimelineData, steps: FoundSteps, above_ns: int) -> list[Slow]:
    slow = steps.table.take(steps.table.duration_ns > above_ns)
    times_ns = zip(slow.start_ns.tolist(), slow.end_ns.tolist(), strict=True)
    return [Slow(*ns, steps.noun, timeline.processes[steps.process].pid) for ns in times_ns]


def _slow_submissions(timeline: TimelineData, above_ns: int, now_ns: int) -> list[Slow]:
    """One that is stuck counts from when its queue reached it, and is saved without waiting."""
    every = timeline.submissions
    slow = np.flatnonzero((every.start_ns != ABSENT) & (every.end_ns - every.start_ns > above_ns))
    times_ns = {row: (int(every.start_ns[row]), int(every.end_ns[row])) for row in slow}
    unended = np.flatnonzero(every.never_ended)
    for row in unended[changes(every.queue[unended])]:
        ahead_ns = every.end_ns[every.queue == every.queue[row]].max()
        start_ns = int(max(every.submit_ns[row], ahead_ns))
        if now_ns - start_ns > 2 * above_ns:
            times_ns[row] = start_ns, start_ns + above_ns
    owner, processes = process_of_submissions(timeline), timeline.processes
    return [Slow(*ns, "submission", processes[owner[row]].pid) for row, ns in times_ns.items()]


def _start_of_latest(steps: Steps, timeline: TimelineData) -> int:
    """A step may be under way, and it takes a few whole ones before it to tell it by."""
    if len(steps) <= LEAST_STEPS:
        return 0
    every = timeline.submissions
    return int(every.submit_ns[every.never_ended].min(initial=steps.start_ns[-LEAST_STEPS - 1]))
