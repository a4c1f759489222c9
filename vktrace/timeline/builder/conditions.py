"""Finds out which commands conditional rendering discarded, and takes them out of the timeline.

Stamps are written either way. What shows that a command ran is its own reading of the clock, or
else the count of its invocations, which the layer takes where stamps could give it a time.
"""

import numpy as np

from vktrace.capture.records import CommandFlag
from vktrace.columns import ABSENT, I64, has_bits
from vktrace.timeline import notices
from vktrace.timeline.builder.commands import Timed
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Measure, TimelineData
from vktrace.timeline.rows import keep_only

DISCARDED = 255  # in place of a Measure, until the timeline is whole


def mark_discarded(draft: Draft, work: Work, timed: Timed) -> I64:
    """Changes `timed`. Returns the rows of the commands that may or may not have run."""
    commands = timed.commands
    rows = np.flatnonzero(has_bits(work.field("flags"), CommandFlag.CONDITIONAL))
    measure, invocations = commands.measure[rows], commands.invocations[rows]
    left_its_slot_empty = measure == Measure.ENCLOSED  # there are no batches yet
    never_ran = left_its_slot_empty | (invocations == 0)
    ran = (measure == Measure.SHADER_CLOCK) | (invocations > 0)
    discarded = rows[never_ran]
    commands.start_ns[discarded] = commands.end_ns[discarded] = ABSENT
    commands.measure[discarded] = DISCARDED
    if not draft.counts_invocations and (invocations != ABSENT).any():
        commands.invocations[rows] = ABSENT  # nobody asked for them, and other commands have none
    doubtful: I64 = rows[~never_ran & ~ran]
    return doubtful


def without_discarded(timeline: TimelineData) -> TimelineData:
    discarded = timeline.commands.measure == DISCARDED
    if not discarded.any():
        return timeline
    notices.DISCARDED.add_to(timeline, int(discarded.sum()))
    return keep_only(timeline, {"commands": ~discarded})
