"""Chooses where a label ends that its program never closed.

llama.cpp opens a queue label for each token and closes none. A server uploads the next request's
inputs before it opens the next label, so up to there a label would hold all the idle time between
two requests.

A label can end only at a rest: a gap that began when the program waited for the label's work.
It ends at its longest rest that is followed by nothing but transfers, or that is a pause.
"""

import numpy as np

from vktrace.columns import ABSENT, I64, among, changes, expand_ranges, pick, range_times, starts_of
from vktrace.timeline.model import Category, Commands, HostSlices, Submissions
from vktrace.units import NEVER_NS

# A pause is longer than all the rest of its label, and than this: about two time slices of a
# scheduler, so that being preempted between two short submissions does not make one.
_LEAST_PAUSE_NS = 20_000_000


def stop_before_idle(
    first: I64, stop: I64, commands: Commands, submissions: Submissions, host: HostSlices
) -> I64:
    """For each range of command rows, none of them empty, the row at which its label stops."""
    # Only timed submissions can show a gap. Each is known here by its first row.
    timed = np.flatnonzero(submissions.start_ns != ABSENT)
    rows = np.searchsorted(commands.submission, timed)
    ran = submissions.take(timed)
    # An edge lies before each submission that starts within a label, or right after it.
    low, high = np.searchsorted(rows, first, "right"), np.searchsorted(rows, stop, "right")
    low = np.clip(low, 1, np.maximum(high, 1))
    counts = np.maximum(high - low, 0)
    label, after = np.repeat(np.arange(len(first)), counts), expand_ranges(low, counts)
    before, edge = after - 1, rows[after]

    gap_ns = ran.start_ns[after] - ran.end_ns[before]
    waited_ns = pick(host.end_ns, ran.wait[before], NEVER_NS)
    is_rest = (waited_ns <= ran.submit_ns[after]) & (ran.queue[before] == ran.queue[after])

    start_ns, end_ns = range_times(commands.start_ns, commands.end_ns, first, stop)
    others_ns = (end_ns - start_ns)[label] - gap_ns
    is_pause = (gap_ns > others_ns) & (gap_ns >= _LEAST_PAUSE_NS)

    is_shader = among(commands.category, (Category.GPU_DISPATCH, Category.GPU_DRAW))
    shaders_before = starts_of(is_shader)
    ran_shaders = shaders_before[edge] > shaders_before[first[label]]
    only_transfers_follow = shaders_before[stop[label]] == shaders_before[edge]
    # Transfers at the end of a queue prepare nothing, so they are the label's own.
    # Past the last row there is no queue.
    queues = np.append(submissions.queue[commands.submission], np.int32(ABSENT))
    work_follows = (queues[stop] == queues[first])[label]
    prepares_next = ran_shaders & only_transfers_follow & work_follows

    candidates = np.flatnonzero(is_rest & (prepares_next | is_pause))
    longest_first = candidates[np.lexsort((-gap_ns[candidates], label[candidates]))]
    chosen = longest_first[changes(label[longest_first])]
    stop = stop.copy()
    stop[label[chosen]] = edge[chosen]
    return stop
