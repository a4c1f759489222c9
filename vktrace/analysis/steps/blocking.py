"""Finds the stretches in which the host stood still until the GPU had finished something."""

from dataclasses import dataclass

import numpy as np

from vktrace.columns import ABSENT, I32, I64, Mask, Table, among, column, groups, pick
from vktrace.timeline.intervals import holds_any
from vktrace.timeline.model import Activity, Category, HostSlices, Submissions, TimelineData
from vktrace.units import NEVER_NS

_LEAST_POLLS = 3  # fewer are a look in passing
_LONG_SUBMIT_RATIO = 10
# A query or an event ends a wait a little before its submission ends: by this share of the wait.
_EARLY_RETURN_SHARE = 0.1
# A thread that makes no call for this long, and goes on just as the GPU ends, may have waited.
_LEAST_QUIET_NS = 1_000_000
_PROMPT_SHARE = 0.03  # of the time for which the GPU worked meanwhile
# Host work that is as long as the GPU's does so by chance. A wait does so nearly every time.
_LEAST_PROMPT_COUNT, _LEAST_PROMPT_TIME_SHARE = 3, 0.75


@dataclass(eq=False)
class Blocks(Table):
    """Ordered by their ends."""

    start_ns: I64 = column(np.int64)
    end_ns: I64 = column(np.int64)
    call: I32 = column(np.int32)  # in the timeline's host slices; ABSENT if it was inferred
    thread: I32 = column(np.int32)  # that was held up
    awaited: I32 = column(np.int32)  # among the submissions that `find_blocks` was given


def find_blocks(timeline: TimelineData, submissions: Submissions, own_calls: Mask) -> Blocks:
    host = timeline.host
    by_end = np.argsort(submissions.end_ns, kind="stable")
    # A wait says which submissions it saw end. The last of them is the one that it waited for.
    seen = np.full(len(host) + 1, ABSENT, np.int32)
    seen[submissions.wait[by_end]] = by_end

    may_block = among(host.activity, (Activity.WAIT, Activity.PRESENT, Activity.SUBMIT))
    calls = np.flatnonzero(own_calls & may_block)
    start_ns, end_ns, awaited = host.start_ns[calls], host.end_ns[calls], seen[calls]
    polled = (host.count[calls] >= _LEAST_POLLS) & (awaited != ABSENT)
    # Any other call waited for what ended during it, if anything did.
    ended = np.searchsorted(submissions.end_ns[by_end], end_ns, "right")
    ending = pick(by_end, ended)
    left_ns = pick(submissions.end_ns, ending, NEVER_NS) - end_ns
    returned_early = left_ns < _EARLY_RETURN_SHARE * (end_ns - start_ns)
    returned_early &= host.activity[calls] == Activity.WAIT
    returned_early &= pick(submissions.start_ns, ending) < end_ns
    latest = np.where(returned_early, ending, pick(by_end, ended - 1))
    awaited = np.where(awaited == ABSENT, latest, awaited)
    ready_ns = pick(submissions.end_ns, awaited)
    blocked = polled | (ready_ns > start_ns)

    # Work may end during a submit by chance. Some drivers do wait there, and then it takes long.
    submits = host.activity[calls] == Activity.SUBMIT
    if submits.any():
        usual_ns = np.quantile((end_ns - start_ns)[submits], 0.1)
        blocked &= ~submits | (ready_ns - start_ns > _LONG_SUBMIT_RATIO * usual_ns)
    # Sparse polls leave only the last of them in the trace.
    sparse = polled & (ready_ns <= start_ns)
    start_ns = np.where(sparse, pick(submissions.submit_ns, awaited), start_ns)
    blocks = Blocks.of(
        start_ns=start_ns, end_ns=end_ns, call=calls, thread=host.thread[calls], awaited=awaited
    ).take(blocked)
    submitters = pick(host.thread, submissions.call)
    blocks = _with_helpers_replaced(blocks, submissions, submitters)
    in_vulkan = own_calls & (host.category == Category.HOST_API) & np.isin(host.thread, submitters)
    unseen = [
        _unseen_blocks(host, rows, submissions, by_end)
        for _, rows in groups(host.thread, in_vulkan)
    ]
    blocks = Blocks.concatenate([blocks, *unseen])
    return blocks.take(np.argsort(blocks.end_ns, kind="stable"))


def _unseen_blocks(host: HostSlices, calls: I64, submissions: Submissions, by_end: I64) -> Blocks:
    """Where the thread of these calls waited on a driver's lock, a sync file or another thread."""
    calls = calls[np.argsort(host.start_ns[calls], kind="stable")]
    from_ns, to_ns = np.maximum.accumulate(host.end_ns[calls])[:-1], host.start_ns[calls][1:]
    long = to_ns - from_ns >= _LEAST_QUIET_NS
    from_ns, to_ns = from_ns[long], to_ns[long]
    awaited = pick(by_end, np.searchsorted(submissions.end_ns[by_end], to_ns, "right") - 1)
    ready_ns = pick(submissions.end_ns, awaited)
    was_in_flight = pick(submissions.submit_ns, awaited, NEVER_NS) <= from_ns
    worked_ns = (ready_ns - from_ns).clip(0) * was_in_flight
    prompt = to_ns - ready_ns < _PROMPT_SHARE * worked_ns
    prompt &= np.count_nonzero(prompt) >= _LEAST_PROMPT_COUNT
    prompt &= worked_ns[prompt].sum() >= _LEAST_PROMPT_TIME_SHARE * worked_ns.sum()
    thread = host.thread[calls[0]]
    return Blocks.of(
        len(awaited), start_ns=from_ns, end_ns=ready_ns, thread=thread, awaited=awaited
    ).take(prompt)


def _with_helpers_replaced(blocks: Blocks, submissions: Submissions, submitters: I32) -> Blocks:
    """A thread that only waits, as in wgpu, stands for the submitter, unless that one went on."""
    by_helper = ~np.isin(blocks.thread, np.unique(submitters))
    blocks.thread = np.where(by_helper, submitters[blocks.awaited], blocks.thread)
    went_on = np.zeros(len(blocks), np.bool_)
    for thread, rows in groups(blocks.thread, by_helper & (blocks.thread != ABSENT)):
        submit_ns = np.sort(submissions.submit_ns[submitters == thread])
        went_on[rows] = holds_any(blocks.start_ns[rows] + 1, blocks.end_ns[rows], submit_ns)
    return blocks.take(~went_on)
