"""Rebuilds label regions in submission order, and times them by the commands that they hold."""

from collections.abc import Iterator

import numpy as np

from vktrace.capture import records
from vktrace.columns import ABSENT, I32, I64, Integers, Mask, pick, range_times
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.enclosing import Enclosed
from vktrace.timeline.builder.spans import span_ranges
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Category, Labels

# Each label's first command row, the row after its last, and its name.
Ranges = tuple[I64, I64, I32]


def label_ranges(draft: Draft, work: Work, contexts: Contexts) -> list[Ranges]:
    """Outer kinds come first, and within a kind outer labels."""
    spans = list(span_ranges(draft, work, contexts))
    return [*_queue_ranges(draft, work), *spans[::-1], *_buffer_ranges(draft, work)]


def time_labels(ranges: list[Ranges], enclosed: Enclosed, queue_of_submission: I32) -> Labels:
    """A label that holds no timed command has no time, and is left out."""
    if not ranges:
        return Labels.of()
    commands = enclosed.commands
    first, stop, name = (np.concatenate(parts) for parts in zip(*ranges, strict=True))
    first, stop = enclosed.edge(first), enclosed.edge(stop)
    if len(enclosed.batch_positions):
        # A batch that runs on past a label's end holds other work too.
        batch = pick(commands.parent, stop)
        split = (batch >= first) & (commands.category[batch] == Category.GPU_BATCH)
        stop = np.where(split, batch, stop)
    start_ns, end_ns = range_times(commands.start_ns, commands.end_ns, first, stop)
    kept = start_ns != ABSENT
    return Labels.of(
        start_ns=start_ns[kept],
        end_ns=end_ns[kept],
        queue=queue_of_submission[commands.submission[first[kept]]],
        name=name[kept],
        first_command=first[kept],
        last_command=stop[kept] - 1,
    )


def _queue_executions(work: Work) -> I64:
    """Where each queue's executions start, and where the last one's end."""
    edges = np.searchsorted(work.batches.queue, np.arange(len(work.queues) + 1))
    return work.batches.first_execution[edges]


def _buffer_ranges(draft: Draft, work: Work) -> Iterator[Ranges]:
    events, executions = work.label_events, _queue_executions(work)
    if not len(events.begins):
        return
    names = np.full(len(events.begins), ABSENT, np.int32)
    names[events.begins] = draft.texts(work.capture, events.text)
    edges = np.searchsorted(events.execution, executions)
    for queue, end in enumerate(np.searchsorted(work.execution, executions[1:])):
        own = slice(edges[queue], edges[queue + 1])
        yield _match(events.position[own], events.begins[own], names[own], end)


def _queue_ranges(draft: Draft, work: Work) -> Iterator[Ranges]:
    events, batches = work.capture.recent(records.QueueLabel), work.batches
    for queue, queue_id in enumerate(work.queues["id"] if len(events) else ()):
        own = events[events["queue"] == queue_id]
        low, high = np.searchsorted(batches.queue, [queue, queue + 1])
        batch = np.append(low + np.searchsorted(batches.serial[low:high], own["next_serial"]), high)
        position = np.searchsorted(work.execution, batches.first_execution[batch].astype(np.int32))
        names = draft.texts(work.capture, own["label_text"])
        yield _match(position[:-1], own["begins"] != 0, names, position[-1])


def _match(position: Integers, begins: Mask, names: I32, end: int) -> Ranges:
    """Pair up one stack's events. A label that never closes ends where the next such begins."""
    height = np.cumsum(np.where(begins, 1, -1))
    floor = np.minimum.accumulate(np.minimum(height, 0))
    # An end with nothing open, such as one whose label began before tracing did, gets level 0.
    stray = np.diff(floor, prepend=0) < 0
    level = (height - floor + ~begins) * ~stray
    order = np.argsort(level.astype(np.min_scalar_type(level.max(initial=0))), kind="stable")
    opens, closes = order[:-1], order[1:]
    paired = begins[opens] & ~begins[closes] & (level[opens] == level[closes])
    stop = np.full(len(begins), ABSENT)
    stop[opens[paired]] = position[closes[paired]]
    unclosed = np.flatnonzero(begins & (stop == ABSENT))
    stop[unclosed] = np.append(position[unclosed], end)[1:]
    return position[begins], stop[begins], names[begins]
