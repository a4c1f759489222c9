"""Rebuilds label regions in submission order, and times them by the commands that they hold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vktrace.capture import records
from vktrace.columns import ABSENT, I32, I64, Integers, Mask, pick, range_times
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.enclosing import Enclosed
from vktrace.timeline.builder.spans import span_ranges
from vktrace.timeline.builder.unclosed import stop_before_idle
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Category, Commands, HostSlices, Labels, Submissions


class Ranges(NamedTuple):
    """The command rows of some labels."""

    first: I64
    stop: I64  # the row after the last
    name: I32
    unclosed: Mask  # the program never ended it, so `stop` is only the latest that it can be


def label_ranges(draft: Draft, work: Work, contexts: Contexts) -> list[Ranges]:
    """Outer kinds come first, and within a kind outer labels."""
    spans = [
        Ranges(first, stop, name, np.zeros(len(first), bool))
        for first, stop, name in span_ranges(draft, work, contexts)
    ]
    return [*_queue_ranges(draft, work), *spans[::-1], *_buffer_ranges(draft, work)]


def time_labels(
    ranges: list[Ranges], enclosed: Enclosed, submissions: Submissions, host: HostSlices
) -> Labels:
    """A label that holds no timed command has no time, and is left out."""
    if not ranges:
        return Labels.of()
    commands = enclosed.commands
    first, stop, name, unclosed = (np.concatenate(parts) for parts in zip(*ranges, strict=True))
    first, stop = enclosed.edge(first), enclosed.edge(stop)
    if (guessed := unclosed & (first < stop)).any():
        stop[guessed] = stop_before_idle(first[guessed], stop[guessed], commands, submissions, host)
    if len(enclosed.batch_positions):
        stop = stop_before_shared_batch(first, stop, commands)
    start_ns, end_ns = range_times(commands.start_ns, commands.end_ns, first, stop)
    kept = start_ns != ABSENT
    return Labels.of(
        start_ns=start_ns[kept],
        end_ns=end_ns[kept],
        queue=submissions.queue[commands.submission[first[kept]]],
        name=name[kept],
        first_command=first[kept],
        last_command=stop[kept] - 1,
    )


def stop_before_shared_batch(first: I64, stop: I64, commands: Commands) -> I64:
    """A batch that runs on past a label's end holds other work too, so the label leaves it out."""
    holder_of_next = pick(commands.parent, stop)
    begins_in_label = holder_of_next >= first
    is_batch = commands.category[holder_of_next] == Category.GPU_BATCH
    return np.where(begins_in_label & is_batch, holder_of_next, stop)


def _buffer_ranges(draft: Draft, work: Work) -> Iterator[Ranges]:
    """The labels in command buffers. Each queue has one stack of them, across its submissions."""
    events, submitted = work.label_events, work.submitted
    if not len(events.begins):
        return
    names = np.full(len(events.begins), ABSENT, np.int32)
    names[events.begins] = draft.texts(work.capture, events.text)
    # Each of these holds where every queue's share starts, and where the last one's ends.
    submission_edges = np.searchsorted(submitted.queue, np.arange(len(work.queues) + 1))
    execution_edges = submitted.first_execution[submission_edges]
    event_edges = np.searchsorted(events.execution, execution_edges)
    row_edges = np.searchsorted(work.execution, execution_edges)
    for queue in range(len(work.queues)):
        own = slice(event_edges[queue], event_edges[queue + 1])
        yield _match(events.position[own], events.begins[own], names[own], row_edges[queue + 1])


def _queue_ranges(draft: Draft, work: Work) -> Iterator[Ranges]:
    """The labels on queues, each of whose ends lies just before a submission."""
    events, submitted = work.capture.recent(records.QueueLabel), work.submitted
    for queue, queue_id in enumerate(work.queues["id"] if len(events) else ()):
        own = events[events["queue"] == queue_id]
        low, high = np.searchsorted(submitted.queue, [queue, queue + 1])
        next_submission = low + np.searchsorted(submitted.serial[low:high], own["next_serial"])
        next_execution = submitted.first_execution[np.append(next_submission, high)]
        next_row = np.searchsorted(work.execution, next_execution.astype(np.int32))
        names = draft.texts(work.capture, own["label_text"])
        yield _match(next_row[:-1], own["begins"] != 0, names, end=next_row[-1])


def _match(position: Integers, begins: Mask, names: I32, end: int) -> Ranges:
    """Pair up one stack's events. A label that never closes reaches to the next such, at most."""
    level = _levels(begins)
    # Among the events of one level, in order, a label's end directly follows its beginning.
    by_level = np.argsort(level.astype(np.min_scalar_type(level.max(initial=0))), kind="stable")
    this, following = by_level[:-1], by_level[1:]
    paired = begins[this] & ~begins[following] & (level[this] == level[following])
    stop = np.full(len(begins), ABSENT)
    stop[this[paired]] = position[following[paired]]
    unclosed = begins & (stop == ABSENT)
    stop[unclosed] = np.append(position[unclosed], end)[1:]
    return Ranges(position[begins], stop[begins], names[begins], unclosed[begins])


def _levels(begins: Mask) -> I64:
    """How deep each event's label lies, from 1.

    An end with nothing open, such as one whose label began before tracing did, gets level 0.
    """
    height = np.cumsum(np.where(begins, 1, -1))
    # Each such stray end takes the height to a new low.
    strays_so_far = -np.minimum.accumulate(np.minimum(height, 0))
    is_stray = np.diff(strays_so_far, prepend=0) > 0
    open_after = height + strays_so_far
    level = np.where(begins, open_after, open_after + 1)
    return np.where(is_stray, 0, level)
