"""Lets a Tracer's work finish as its block ends, without hanging a program whose work cannot."""

from collections.abc import Callable, Iterator
from time import monotonic, sleep
from typing import NamedTuple

import numpy as np

from vktrace.capture import records
from vktrace.capture.reader import Capture, ProcessCapture

# A semaphore may be signalled by another thread in a moment, or only after the block.
_HELD_PATIENCE_S = 2.0
# A long kernel looks the same as one that polls for something which comes after the block.
_SILENT_PATIENCE_S = 60.0
_SHORTEST_POLL_S, _LONGEST_POLL_S = 0.002, 0.1


class _Front(NamedTuple):
    """The oldest unfinished submission of a queue."""

    queue: int
    serial: int
    progress: int  # changes whenever the layer finds that it has come further
    is_held: bool  # by a timeline semaphore


def await_work(read: Callable[[], Capture]) -> None:
    """Wait for all that has been submitted so far, for as long as some of it gets on."""
    processes = read().processes
    limits = {process.path: process.count(records.Submission) for process in processes}
    started_s = changed_s = monotonic()
    before: list[_Front] = []
    while fronts := [front for p in processes for front in _fronts(p, limits.get(p.path, 0))]:
        now_s = monotonic()
        if fronts != before:
            before, changed_s = fronts, now_s
        all_held = all(front.is_held for front in fronts)
        if now_s - changed_s > (_HELD_PATIENCE_S if all_held else _SILENT_PATIENCE_S):
            return
        # A software device needs the processor that polling takes.
        sleep(min(_SHORTEST_POLL_S + (now_s - started_s) / 20, _LONGEST_POLL_S))
        processes = read().processes


def _fronts(process: ProcessCapture, limit: int) -> Iterator[_Front]:
    rows = process.in_flight(limit)
    submissions, looks = process[records.Submission], process.recent(records.Progress)
    _, oldest = np.unique(submissions["queue"][rows], return_index=True)
    for row in rows[oldest]:
        own = looks[looks["submission"] == row]
        yield _Front(
            int(submissions["queue"][row]),
            int(submissions["serial"][row]),
            progress=len(np.unique(own["first_value"])),
            is_held=bool(own["semaphore_text"][-1:].any()),
        )
