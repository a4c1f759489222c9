"""What the times of single workgroups say about their dispatches."""

import numpy as np

from vktrace.columns import ABSENT, I64, SortedGroups
from vktrace.timeline.model import TimelineData, Trait

# A sample that never has this many workgroups in flight cannot tell half of the peak from none.
_LEAST_SAMPLED_PEAK = 16


def tails_ns(timeline: TimelineData) -> I64:
    """How long each command ran with under half of its peak occupancy, or ABSENT."""
    commands, workgroups = timeline.commands, timeline.workgroups
    owner = np.tile(workgroups.command, 2)
    offset_ns = np.append(workgroups.start_ns, workgroups.end_ns) - commands.start_ns[owner]
    # The low bit sorts an end before a start at the same time.
    starts = np.arange(len(owner)) < len(workgroups)
    events = SortedGroups(owner, offset_ns * 2 + starts, len(commands))
    rows = np.flatnonzero(events.sizes)
    in_flight = np.cumsum((events.values & 1) * 2 - 1)
    peak = np.maximum.reduceat(in_flight, events.starts[rows])
    # Nothing is in flight after a command's last event, so the step to the next one never counts.
    full = (in_flight > 0) & (2 * in_flight >= np.repeat(peak, events.sizes[rows]))
    steps_ns = np.diff(events.values >> 1, append=0)
    full_ns = np.add.reduceat(steps_ns * full, events.starts[rows])

    sampled = (commands.traits[rows] & Trait.SAMPLED) != 0
    known = commands.timed[rows] & (peak >= np.where(sampled, _LEAST_SAMPLED_PEAK, 1))
    tails = np.full(len(commands), ABSENT)
    tails[rows[known]] = np.maximum(commands.duration_ns[rows] - full_ns, 0)[known]
    return tails
