"""Finds steps by what the program says of itself: its presents, spans and labels."""

import re
from collections.abc import Iterator

import numpy as np

from vktrace.columns import ABSENT, I32, I64, Mask, StringTable, changes, groups, lasts_of, pick
from vktrace.timeline.intervals import holds_any
from vktrace.timeline.model import Activity, Category, Labels, TimelineData
from vktrace.timeline.owners import own_host_slices, process_of_submissions
from vktrace.timeline.steps.table import LEAST_STEPS, Division
from vktrace.timeline.steps.work import WorkDigest

_MOST_NAMES = 64
_NUMBER = re.compile(r"\d+")


def divide_by_presents(timeline: TimelineData, work: WorkDigest) -> Division | None:
    host = timeline.host
    rows = np.flatnonzero(host.activity == Activity.PRESENT)
    names = [n for n in np.unique(host.name[rows]) if "QueuePresent" in timeline.strings[n]]
    rows = rows[np.isin(host.name[rows], names) & own_host_slices(timeline, work.process)[rows]]
    end_ns = np.sort(host.end_ns[rows])
    stop = np.searchsorted(work.submit_ns, end_ns)
    # Presents with no work between them, as to two windows, end one frame.
    last_of_frame = lasts_of(stop)
    last_of_frame = last_of_frame[stop[last_of_frame] > 0]
    if len(last_of_frame) < LEAST_STEPS:
        return None
    stop, end_ns = stop[last_of_frame], end_ns[last_of_frame]
    first = np.append(stop[0] - 1, stop[:-1])
    return Division("present", first, stop, marked_ns=(work.submit_ns[first], end_ns))


def divide_by_spans(
    timeline: TimelineData, work: WorkDigest, wanted: set[str]
) -> Iterator[Division]:
    """One division for the wanted names or, without any, one for each name that repeats."""
    host = timeline.host
    spans = (host.category == Category.HOST_SPAN) & own_host_slices(timeline, work.process)
    if not wanted and spans.any():  # a name that never holds work need not be looked at
        working = holds_any(host.start_ns[spans], host.end_ns[spans], work.submit_ns)
        spans &= np.isin(host.name, host.name[spans][working])
    for name, rows in _by_name(timeline, host.name, spans, wanted):
        rows = rows[_outermost(host.start_ns[rows], host.end_ns[rows])]
        start_ns, end_ns = host.start_ns[rows], host.end_ns[rows]
        # Threads' spans may overlap, and each submission belongs to one step.
        stop = np.searchsorted(work.submit_ns, end_ns, "right")
        first = np.maximum(np.searchsorted(work.submit_ns, start_ns), np.append(0, stop[:-1]))
        yield Division("span", first, stop, name, (start_ns, end_ns))


def divide_by_labels(
    timeline: TimelineData, work: WorkDigest, wanted: set[str]
) -> Iterator[Division]:
    """As `divide_by_spans`. Labels that share a submission count as one."""
    if not len(timeline.labels):
        return
    # Labels cover rows of one queue, and work is in the order of submitting, on all queues.
    by_row, owner = np.argsort(work.rows), timeline.commands.submission
    sorted_rows = work.rows[by_row]
    for name, labels in labels_by_name(timeline, work.process, wanted):
        low = np.searchsorted(sorted_rows, owner[labels.first_command])
        high = np.searchsorted(sorted_rows, owner[labels.last_command], "right")
        first, stop = by_row[low[low < high]], by_row[high[low < high] - 1] + 1
        order = np.argsort(first, kind="stable")
        first, stop = first[order], np.maximum.accumulate(stop[order])
        apart = np.flatnonzero(first >= np.append(0, stop[:-1]))
        if len(apart):
            yield Division("label", first[apart], stop[np.append(apart[1:], 0) - 1], name)


def labels_by_name(
    timeline: TimelineData, process: int, wanted: set[str]
) -> Iterator[tuple[str, Labels]]:
    labels = timeline.labels
    if not len(labels):
        return
    owner = pick(timeline.commands.submission, labels.first_command)
    own = pick(process_of_submissions(timeline), owner) == process
    for name, rows in _by_name(timeline, labels.name, own, wanted):
        rows = rows[_outermost(labels.first_command[rows], labels.last_command[rows])]
        yield name, labels.take(rows)


def _outermost(start: I64 | I32, end: I64 | I32) -> I64:
    """Those that lie inside no other, in order."""
    order = np.arange(len(start)) if (np.diff(start) > 0).all() else np.lexsort((-end, start))
    return order[changes(np.maximum.accumulate(end[order]))]


def _by_name(
    timeline: TimelineData, names: I32, eligible: Mask, wanted: set[str]
) -> Iterator[tuple[str, I64]]:
    """Names that differ only in a number, as `frame 1` and `frame 2`, also count as `frame *`."""
    eligible = eligible & (names != ABSENT)
    counts = np.bincount(names[eligible], minlength=len(timeline.strings))
    used = np.flatnonzero(counts)
    texts = [timeline.strings[number] for number in used.tolist()]
    if wanted:
        chosen = np.isin(names, used[[text in wanted for text in texts]]) & eligible
        if chosen.any():
            yield min(wanted), np.flatnonzero(chosen)
        return
    titles = StringTable()
    title_of = np.zeros(len(counts), np.int32)
    title_of[used] = titles.add_all(
        text if count >= LEAST_STEPS else _NUMBER.sub("*", text)
        for text, count in zip(texts, counts[used].tolist(), strict=True)
    )
    totals = np.bincount(title_of[used], counts[used], 1)
    repeating = np.flatnonzero(totals >= LEAST_STEPS)
    # A step's name is rarer than those of its parts.
    rarest = repeating[np.argsort(totals[repeating], kind="stable")[:_MOST_NAMES]]
    if len(rarest):
        keys = title_of[names]
        for title, rows in groups(keys, eligible & np.isin(keys, rarest)):
            yield titles.strings[title], rows
