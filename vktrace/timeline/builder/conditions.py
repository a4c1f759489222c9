"""Finds out which commands conditional rendering discarded, and takes them out of the timeline.

Stamps are written either way. What shows that a command ran is what it left in its slot, or
else the driver's count of its invocations.
"""

import numpy as np

from vktrace.capture.enums import CommandFlag
from vktrace.columns import ABSENT, I64, Table, has_bits, pick
from vktrace.timeline import notices
from vktrace.timeline.builder.commands import Timed
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Measure, Tallies, TimelineData
from vktrace.timeline.rows import keep_only

DISCARDED = 255  # in place of a Measure, until the timeline is whole


def mark_discarded(draft: Draft, work: Work, timed: Timed, tallies: Table | None) -> I64:
    """Changes `timed`. Returns the rows of the commands that may or may not have run."""
    commands = timed.commands
    rows = np.flatnonzero(has_bits(work.field("flags"), CommandFlag.CONDITIONAL))
    measure, invocations = commands.measure[rows], commands.invocations[rows]
    if not draft.counts_invocations and (invocations != ABSENT).any():
        commands.invocations[rows] = ABSENT  # nobody asked for them, and other commands have none
    if isinstance(tallies, Tallies):
        tally = commands.tally[rows]
        invocations = np.where(tally == ABSENT, invocations, pick(tallies.invocations, tally))
    left_its_slot_empty = measure == Measure.ENCLOSED  # there are no batches yet
    never_ran = left_its_slot_empty | (invocations == 0)
    ran = (measure == Measure.SHADER_CLOCK) | (invocations > 0)
    discarded = rows[never_ran]
    commands.start_ns[discarded] = commands.end_ns[discarded] = ABSENT
    commands.measure[discarded] = DISCARDED
    doubtful: I64 = rows[~never_ran & ~ran]
    return doubtful


def without_discarded(timeline: TimelineData) -> TimelineData:
    discarded = timeline.commands.measure == DISCARDED
    if not discarded.any():
        return timeline
    notices.DISCARDED.add_to(timeline, int(discarded.sum()))
    return keep_only(timeline, {"commands": ~discarded})
