"""The three parts of a GPU's time: running commands, between them, and idle."""

from dataclasses import dataclass

import numpy as np

from vktrace.columns import ABSENT
from vktrace.timeline.intervals import covered_before_ns, union
from vktrace.timeline.model import TimelineData
from vktrace.timeline.window import bounds_ns, clip_ns, holds_all_work


@dataclass(frozen=True)
class GpuTime:
    """Parts of the wall time that add up to it. Work that overlaps counts once.

    A gap may hide any work whose time the trace lacks, and then the last two are None.
    """

    busy_ns: int | None  # some command ran
    between_ns: int | None  # none ran, inside a submission: launches and barriers
    idle_ns: int | None  # no submission was running


def gpu_time(timeline: TimelineData) -> GpuTime:
    commands, submissions = timeline.commands, timeline.submissions
    counted, began = commands.in_totals, submissions.start_ns != ABSENT
    # A window in which nothing ran was idle. A trace with no timed work may have missed the work.
    empty_window = timeline.selection is not None and not len(commands)
    if not counted.any() and not empty_window:
        return GpuTime(None, None, None)

    running = union(*(clip_ns(timeline, t[counted]) for t in (commands.start_ns, commands.end_ns)))
    busy_ns = int((running[1] - running[0]).sum())
    if not holds_all_work(timeline):
        return GpuTime(busy_ns, None, None)

    start_ns, end_ns = union(
        *(clip_ns(timeline, t[began]) for t in (submissions.start_ns, submissions.end_ns))
    )
    before_start_ns, before_end_ns = covered_before_ns(*running, np.stack((start_ns, end_ns)))
    between_ns = int(((end_ns - start_ns) - (before_end_ns - before_start_ns)).sum())
    first_ns, last_ns = bounds_ns(timeline)
    return GpuTime(busy_ns, between_ns, last_ns - first_ns - busy_ns - between_ns)
