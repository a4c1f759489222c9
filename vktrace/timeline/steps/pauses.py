"""Finds the pauses between steps, as when a server waits for a request.

A trace does not say whether a quiet program was idle or busy. So a pause must be long, and the
less else speaks for it, the longer. Any shorter quiet counts as the program's own code.
"""

import numpy as np

from vktrace.columns import ABSENT, I32, I64
from vktrace.timeline.intervals import holds_any, union
from vktrace.timeline.model import Activity, Category, TimelineData
from vktrace.timeline.owners import own_host_slices, process_of_submissions
from vktrace.timeline.steps.work import WorkDigest

_BEFORE_NEW_KIND_NS = 20_000_000
_RECURRING_NS = 100_000_000
_LONE_NS = 400_000_000
_BETWEEN_FRAMES_NS = 1_000_000_000  # any less is a hitch, which is what its users look for
_LEAST_RATIO = 10


def find_pauses(
    timeline: TimelineData,
    work: WorkDigest,
    begun_ns: I64,
    ended_ns: I64,
    kinds: I32,
    found_by: str,
) -> tuple[I64, I64, I64]:
    """The steps that a pause follows, and each pause's start and end.

    `begun_ns` is when each step was surely under way, and `ended_ns` when it was surely over.
    """
    between_ns = begun_ns[1:] - ended_ns[:-1]
    steps = np.flatnonzero(between_ns >= _BEFORE_NEW_KIND_NS)
    if not len(steps):
        return steps, steps, steps
    start_ns, end_ns = _quiet_stretches(timeline, work, ended_ns[steps], begun_ns[steps + 1])
    place = np.searchsorted(ended_ns[steps], start_ns, "right") - 1
    inside = (place >= 0) & (end_ns <= begun_ns[steps + 1][place])
    after, start_ns, end_ns = steps[place[inside]], start_ns[inside], end_ns[inside]

    quiet_ns = end_ns - start_ns
    unusual = quiet_ns >= _LEAST_RATIO * np.quantile(between_ns, 0.25)
    recurring = unusual & (quiet_ns >= _RECURRING_NS)
    dwarfs_steps = quiet_ns >= _LEAST_RATIO * np.median(ended_ns - begun_ns)
    before_new_kind = (kinds[after + 1] != kinds[after]) & (quiet_ns >= _BEFORE_NEW_KIND_NS)
    long_by_itself = quiet_ns >= (_RECURRING_NS if found_by == "span" else _LONE_NS)
    paused = unusual & before_new_kind
    paused |= recurring & (np.count_nonzero(recurring) > 1)
    paused |= long_by_itself & (unusual | dwarfs_steps)
    if found_by == "present":
        paused &= quiet_ns >= _BETWEEN_FRAMES_NS
    # A program that stirs now and then while it waits is in one pause throughout.
    steps, first, counts = np.unique(after[paused], return_index=True, return_counts=True)
    return steps, start_ns[paused][first], end_ns[paused][first + counts - 1]


def _quiet_stretches(timeline: TimelineData, work: WorkDigest, *breaks_ns: I64) -> tuple[I64, I64]:
    """When the process had no work in flight, and was in no Vulkan call and no span of its own."""
    host, submissions = timeline.host, timeline.submissions
    own = own_host_slices(timeline, work.process)
    # A command buffer may stay open, and a thread may wait, for as long as the program is idle.
    open_ended = own & np.isin(host.activity, (Activity.RECORD, Activity.WAIT))
    busy = own & (host.category == Category.HOST_API) & ~open_ended
    spans = np.flatnonzero(own & (host.category == Category.HOST_SPAN))
    # A span that holds work lies around steps, and may be open all through a pause.
    busy[spans] = ~holds_any(host.start_ns[spans], host.end_ns[spans], work.submit_ns)
    flying = (process_of_submissions(timeline) == work.process) & (submissions.end_ns != ABSENT)
    instants = [host.start_ns[open_ended], host.end_ns[open_ended], *breaks_ns]
    start_ns, end_ns = union(
        np.concatenate([host.start_ns[busy], submissions.submit_ns[flying], *instants]),
        np.concatenate([host.end_ns[busy], submissions.end_ns[flying], *instants]),
    )
    return end_ns[:-1], start_ns[1:]
