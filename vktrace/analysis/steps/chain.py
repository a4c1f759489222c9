"""The chain of submissions that decided how long the run took.

Each submission could start only after the last of three things: its submit call, the work before it
on its queue, and the work on other queues whose semaphores it waits for. The submit call, in turn,
came after its thread's last wait for the GPU. Following the last of these back from the end gives
the critical path.
"""

from dataclasses import dataclass, replace

import numpy as np

from vktrace.analysis.steps.blocking import Blocks, find_blocks
from vktrace.columns import ABSENT, I32, I64, Mask, expand_ranges, groups, pick
from vktrace.timeline.model import Submissions, TimelineData
from vktrace.timeline.owners import own_host_slices, process_of_submissions
from vktrace.timeline.steps.table import FoundSteps, Steps

_LEAST_SEMAPHORE_DELAY_NS = 20_000  # a shorter delay is ordinary latency


@dataclass(eq=False)
class Chain:
    """In time order. It also holds stops: empty submissions, on no queue, where walks begin."""

    submissions: Submissions
    rows: I64  # in the timeline's submissions
    thread: I32  # that submitted each
    after_host: Mask  # its submit call held it back; otherwise the one before it did
    woken_by: Blocks  # the call that waited for the one before, or a row of ABSENT
    blocked_ns: tuple[I64, I64]  # all the stretches in which the host waited for the GPU


def find_chain(timeline: TimelineData, found: FoundSteps, last_ns: int) -> Chain:
    own = np.flatnonzero(process_of_submissions(timeline) == found.process)
    nodes, rows = _with_stops(timeline.submissions, own, found.table, last_ns)
    is_stop, real = rows == ABSENT, np.flatnonzero(rows != ABSENT)
    # A stop is on the thread of the last submission that was made before it, timed or not.
    made = timeline.submissions.take(own[np.argsort(timeline.submissions.submit_ns[own])])
    last_made = np.searchsorted(made.submit_ns, nodes.end_ns[is_stop], "right") - 1
    thread = pick(timeline.host.thread, nodes.call)
    thread[is_stop] = pick(timeline.host.thread, pick(made.call, last_made))

    blocks = find_blocks(timeline, nodes.take(real), own_host_slices(timeline, found.process))
    blocks = replace(blocks, awaited=real[blocks.awaited].astype(np.int32))
    block = _last_blocks(nodes, thread, pick(found.of_submissions, rows), blocks)
    on_gpu = _held_back_by(nodes, real)
    before = np.where(on_gpu == ABSENT, pick(blocks.awaited, block), on_gpu)

    # A link must lead back in time, and no further than the last stop.
    number = np.arange(len(nodes))
    last_stop = np.append(ABSENT, np.maximum.accumulate(np.where(is_stop, number, ABSENT))[:-1])
    sound = (before > last_stop) & (before < number)
    chain = _walk_back(np.where(sound, before, last_stop))
    after_host = (on_gpu == ABSENT) | ~sound
    block = np.where(sound & after_host, block, ABSENT)[chain]

    # Where the GPU's work goes on to a stop with no wait for it, the host had no more to submit.
    trailing = on_gpu[is_stop] != ABSENT
    blocked_from_ns = np.append(blocks.start_ns, made.submit_ns[last_made[trailing]])
    blocked_to_ns = np.append(nodes.end_ns[blocks.awaited], nodes.end_ns[is_stop][trailing])
    return Chain(
        submissions=nodes.take(chain),
        rows=rows[chain],
        thread=thread[chain],
        after_host=after_host[chain],
        woken_by=Blocks.concatenate([blocks, Blocks.of(1)]).take(block),
        blocked_ns=(blocked_from_ns, np.maximum(blocked_to_ns, blocked_from_ns)),
    )


def _with_stops(
    submissions: Submissions, own: I64, steps: Steps, last_ns: int
) -> tuple[Submissions, I64]:
    """The timed submissions and the stops, by their starts, and their rows in the timeline.

    Work before a pause holds nothing up after it, so a walk begins there as it does at the end.
    """
    rows = own[submissions.start_ns[own] != ABSENT]
    before_pause = steps.end_ns < np.append(steps.start_ns[1:], last_ns)
    stop_ns = np.append(steps.end_ns[before_pause], last_ns)
    stops = Submissions.of(len(stop_ns), submit_ns=stop_ns, start_ns=stop_ns, end_ns=stop_ns)
    nodes = Submissions.concatenate([submissions.take(rows), stops])
    order = np.argsort(nodes.start_ns, kind="stable")
    return nodes.take(order), np.append(rows, np.full(len(stops), ABSENT))[order]


def _walk_back(before: I64) -> I64:
    """Most links lead to the node just before, so it passes a whole run of those in one stride."""
    number = np.arange(len(before))
    begins_run = before != number - 1
    begins_run[0] = True
    run_start = np.maximum.accumulate(number * begins_run)
    lasts, next_last, node = [], before[run_start], len(before) - 1
    while node != ABSENT:
        lasts.append(node)
        node = next_last.item(node)
    last = np.array(lasts[::-1])
    return expand_ranges(run_start[last], last + 1 - run_start[last])


def _last_blocks(nodes: Submissions, thread: I32, step: I32, blocks: Blocks) -> I64:
    """The block that came last before each submit call, on its own thread if that has been active.

    A thread that sat a whole step out, as in a pool, was handed its work by another.
    """
    last = np.searchsorted(blocks.end_ns, nodes.submit_ns, "right") - 1
    own_blocks = dict(groups(blocks.thread, blocks.thread != ABSENT))
    for number, rows in groups(thread, thread != ABSENT):
        active = rows[1:][np.diff(step[rows]) <= 1]
        own = own_blocks.get(number, rows[:0])
        place = np.searchsorted(blocks.end_ns[own], nodes.submit_ns[active], "right") - 1
        last[active] = pick(own, place)
    return last


def _held_back_by(nodes: Submissions, real: I64) -> I64:
    """The submission that each one had to wait for after its own submit, or ABSENT."""
    submit_ns, start_ns, end_ns = nodes.submit_ns, nodes.start_ns, nodes.end_ns
    ahead = np.full(len(nodes), ABSENT)
    for _, rows in groups(nodes.queue, nodes.queue != ABSENT):
        ends_last = end_ns[rows] == np.maximum.accumulate(end_ns[rows])
        ahead[rows[1:]] = np.maximum.accumulate(np.where(ends_last, rows, ABSENT))[:-1]
    # Neighbours on a queue may overlap. One that started nearer to its submit was not held back.
    free_ns = pick(end_ns, ahead)
    ahead[(free_ns <= submit_ns) | (free_ns - start_ns > start_ns - submit_ns)] = ABSENT

    # A semaphore shows in the times: the start is late, and closely follows an end elsewhere.
    by_end = real[np.argsort(end_ns[real], kind="stable")]
    other = pick(by_end, np.searchsorted(end_ns[by_end], start_ns, "right") - 1)
    ready_ns, other_end_ns = np.maximum(submit_ns, free_ns), pick(end_ns, other)
    late = start_ns - ready_ns > _LEAST_SEMAPHORE_DELAY_NS
    follows = late & (start_ns - other_end_ns < other_end_ns - ready_ns)
    stops_with_it = (nodes.queue == ABSENT) & (other_end_ns == start_ns)
    return np.where(follows | stops_with_it, other, ahead)
