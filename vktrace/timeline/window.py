"""The time that a timeline's figures cover, and how its selection bears on them.

Rows always keep their real times, even those that reach over the selection's edge. A sum of time
takes only the part inside, and a count takes only what begins inside. So the figures of two
adjoining windows add up, and no duration is ever shortened.
"""

from dataclasses import replace

import numpy as np

from vktrace.columns import ABSENT, I64, Mask, pick
from vktrace.timeline import notices
from vktrace.timeline.intervals import covered_ns
from vktrace.timeline.model import Selection, TimelineData

_ROWS_LEFT_OUT = (notices.SUBSET, notices.DAMAGED, notices.NEWER_ROWS)


def is_cut(timeline: TimelineData) -> bool:
    """Whether a selection has left rows out."""
    return notices.SUBSET.is_in(timeline) or notices.WINDOW.is_in(timeline)


def holds_all_work(timeline: TimelineData, commands: Mask | bool = True) -> bool:
    """Whether nothing ran in the gaps between its slices, or between those of some commands."""
    lacks_rows = any(kind.is_in(timeline) for kind in _ROWS_LEFT_OUT)
    lacks_times = (timeline.commands.lost & commands).any()
    return not (lacks_rows or timeline.dropped_commands or lacks_times)


def extent_ns(timeline: TimelineData) -> tuple[int, int]:
    """The first and last known time, or two zeros."""
    commands, submissions = timeline.commands, timeline.submissions
    timed = commands.timed
    rows = slice(None) if timed.all() else timed
    times = [commands.start_ns[rows], commands.end_ns[rows], timeline.counters.time_ns]
    times += [submissions.submit_ns, submissions.start_ns, submissions.end_ns]
    for table in timeline.labels, timeline.host, timeline.workgroups:
        times += [table.start_ns, table.end_ns]
    last = max(int(column.max(initial=ABSENT)) for column in times)
    if last == ABSENT:
        return 0, 0
    # As an unsigned number, ABSENT is later than any time.
    return min(int(column.view(np.uint64).min(initial=last)) for column in times), last


def bounds_ns(timeline: TimelineData) -> tuple[int, int]:
    """The first and last time that figures cover."""
    selection = timeline.selection
    return (selection.first_ns, selection.last_ns) if selection else extent_ns(timeline)


def clip_ns(timeline: TimelineData, times_ns: I64) -> I64:
    """Known times, with those outside the selection moved to its edge."""
    selection = timeline.selection
    return times_ns.clip(selection.first_ns, selection.last_ns) if selection else times_ns


def inside_ns(timeline: TimelineData, start_ns: I64, end_ns: I64) -> I64:
    """How much of each interval lies in the selection."""
    return clip_ns(timeline, end_ns) - clip_ns(timeline, start_ns)


def covered_inside_ns(timeline: TimelineData, start_ns: I64, end_ns: I64) -> int:
    """How much of the selection at least one of the intervals covers."""
    return covered_ns(clip_ns(timeline, start_ns), clip_ns(timeline, end_ns))


def begins_inside(timeline: TimelineData, start_ns: I64) -> Mask:
    """Which of the things that begin at these times count in the selection."""
    selection = timeline.selection
    if not selection:
        return np.ones(len(start_ns), bool)
    return (start_ns >= selection.from_ns) & (start_ns < selection.to_ns)


def counted_commands(timeline: TimelineData) -> Mask:
    """A command with no time of its own begins with its batch or pass, or else at its submit."""
    commands = timeline.commands
    if not timeline.selection:
        return np.ones(len(commands), bool)
    counted, untimed = begins_inside(timeline, commands.start_ns), np.flatnonzero(~commands.timed)
    if not len(untimed):
        return counted
    submit_ns = pick(timeline.submissions.submit_ns, commands.submission[untimed])
    counted[untimed] = begins_inside(timeline, submit_ns)
    borrowers = untimed[commands.parent[untimed] != ABSENT]
    holder = np.arange(len(commands), dtype=np.int32)
    holder[borrowers] = commands.parent[borrowers]
    while not np.array_equal(outer := holder[holder[borrowers]], holder[borrowers]):
        holder[borrowers] = outer  # each step doubles the depth that is reached
    counted[borrowers] = counted[holder[borrowers]]
    return counted


def counted_submissions(timeline: TimelineData) -> Mask:
    """A submission begins with its first timed command, or else at its submit."""
    submissions = timeline.submissions
    timed = submissions.start_ns != ABSENT
    return begins_inside(timeline, np.where(timed, submissions.start_ns, submissions.submit_ns))


def narrowed(timeline: TimelineData, from_ns: int, to_ns: int) -> TimelineData:
    """The same rows, with figures that cover only what this window shares with the last."""
    earlier = timeline.selection or Selection(*extent_ns(timeline))
    first_ns = min(max(earlier.first_ns, from_ns), earlier.last_ns)
    last_ns = max(min(earlier.last_ns, to_ns), first_ns)
    shared_ns = max(earlier.from_ns, from_ns), min(earlier.to_ns, to_ns)
    return replace(timeline, selection=Selection(first_ns, last_ns, *shared_ns))
