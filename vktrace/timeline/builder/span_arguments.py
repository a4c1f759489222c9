"""Finds the commands that each span with arguments holds, at their recording or their submit."""

from collections.abc import Iterator

import numpy as np

from vktrace.capture import records
from vktrace.columns import ABSENT, I32, I64, Integers, changes, firsts_of, pick
from vktrace.timeline.builder.draft import Contexts
from vktrace.timeline.builder.enclosing import Enclosed
from vktrace.timeline.builder.labels import stop_before_shared_batch
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import SpanArguments


def argument_ranges(work: Work, contexts: Contexts, enclosed: Enclosed) -> SpanArguments:
    if not len(contexts.entry_serials):
        return SpanArguments.of()
    submitted = work.capture.recent(records.Submission)["context"]["span_serial"]
    submission = work.submission[work.execution]
    at_submit = submitted[work.submitted.record][submission]
    at_recording = work.field("context.span_serial")
    # A span that was open at both needs no second range.
    at_submit = np.where(at_submit == at_recording, 0, at_submit)
    ranges = [*_outwards(contexts, at_recording), *_outwards(contexts, at_submit)][::-1]
    if not ranges:
        return SpanArguments.of()
    first, stop, args = map(np.concatenate, zip(*ranges, strict=True))
    first, stop = enclosed.edge(first), enclosed.edge(stop)
    stop = np.where(first < stop, stop_before_shared_batch(first, stop, enclosed.commands), stop)
    table = SpanArguments.of(args=args, first_command=first, last_command=stop - 1)
    return table.take(first < stop)


def _outwards(contexts: Contexts, serial: Integers) -> Iterator[tuple[I64, I64, I32]]:
    """From each row's innermost span, whose serial is given, to its outermost."""
    first: I64 = firsts_of(serial)
    stop = np.append(first[1:], len(serial))
    entry = contexts.entries(serial[first])
    while (inside := entry != ABSENT).any():
        first, stop, entry = first[inside], stop[inside], entry[inside]
        # Neighbours that have now reached the same span become one range.
        begins = changes(entry)
        begins[1:] |= first[1:] != stop[:-1]
        first, stop, entry = first[begins], stop[np.roll(begins, -1)], entry[begins]
        args = contexts.entry_args[entry]
        given = args != ABSENT
        yield first[given], stop[given], args[given]
        entry = pick(contexts.entry_parents, entry)
