"""The most that dropping the needless barriers could save.

Without them, the commands between two barriers that stay form one stretch, in which all may
overlap. It can then be no shorter than its longest command, nor than the time that the device needs
for all of them if each takes only the room of its own invocations.
"""

import math

import numpy as np

from vktrace.analysis.workloads import workgroup_counts
from vktrace.columns import ABSENT, F64, changes, pick
from vktrace.timeline.model import TimelineData, Verdict
from vktrace.timeline.owners import queue_of_commands

_MOST_INVOCATIONS_PER_UNIT = 2048  # where the device's own figure is not known


def gains_ns(timeline: TimelineData) -> F64:
    """For each barrier. The needless ones inside a stretch share its gain equally."""
    commands, barriers = timeline.commands, timeline.barriers
    held = barriers.next_command
    needless = barriers.verdict == Verdict.NEEDLESS
    begins = changes(commands.submission)
    begins[held[~needless & (held != ABSENT)]] = True
    stretch, firsts = np.cumsum(begins) - 1, np.flatnonzero(begins)
    inside = needless & ~pick(begins, held, True)
    gains = np.zeros(len(barriers))
    if not inside.any():
        return gains

    timed = commands.in_totals
    duration_ns = np.where(timed, commands.end_ns - commands.start_ns, 0)
    last_ns = np.maximum.reduceat(np.where(timed, commands.end_ns, 0), firsts)
    first_ns = np.minimum.reduceat(np.where(timed, commands.start_ns, last_ns[stretch]), firsts)
    least_ns = np.maximum(
        np.maximum.reduceat(duration_ns, firsts),
        np.add.reduceat(duration_ns * _filled_share(timeline), firsts),
    )
    saved_ns = np.maximum(last_ns - first_ns - least_ns, 0)
    saved_ns[np.logical_or.reduceat(commands.lost, firsts)] = 0
    own = stretch[held[inside]]
    gains[inside] = saved_ns[own] / np.bincount(own)[own]
    return gains


def _filled_share(timeline: TimelineData) -> F64:
    """How much of its device each command occupies at least; 0 where that is not known.

    A software device runs one command at a time, so each occupies all of it.
    """
    commands, room = timeline.commands, []
    for queue in timeline.queues:
        device = timeline.devices[queue.device]
        per_unit = device.peaks and device.peaks.invocations_per_unit
        room.append(device.compute_units * (per_unit or _MOST_INVOCATIONS_PER_UNIT) or math.inf)
    sizes = np.array([math.prod(kernel.local_size or (0,)) for kernel in timeline.kernels], float)
    invocations = workgroup_counts(commands).clip(0) * pick(sizes, commands.kernel, 0)
    queues = queue_of_commands(timeline)
    is_serial = np.array([timeline.devices[queue.device].software for queue in timeline.queues])
    return np.where(is_serial[queues], 1, np.minimum(invocations / np.array(room)[queues], 1))
