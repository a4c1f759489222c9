"""Reads the looks that the layer takes, several times a second, at work that is slow to end."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import Obstacle, ValueKind
from vktrace.capture.reader import Records
from vktrace.capture.slot_sizes import LEAN_ENTRY_WORDS, LEAN_SLOT
from vktrace.columns import I64, U64, groups, starts_of
from vktrace.timeline.builder.work import Work

_KINDS = [ValueKind.STAMP, ValueKind.SLOT, ValueKind.LEAN_SLOT]  # as a Progress record has them
# Either kind of slot keeps a narrow clock's latest reading in one of these.
_HEAD_WORDS = np.arange(2)
# A look's time is taken after its values, by a thread that a busy machine may hold up.
_LONGEST_LOOK_NS = 1_000_000_000


class Places(NamedTuple):
    """For some commands, where their executions' values start among those of a look."""

    stamps: I64
    slots: I64
    lean_slots: I64
    total: int  # of all the values of a look


def looks_and_owners(work: Work) -> tuple[Records, I64]:
    """The Progress records, and the record of each one's submission."""
    looks = work.capture.recent(records.Progress)
    return looks, looks["submission"].astype(np.int64) - work.capture.skipped(records.Submission)


def places_in_looks(work: Work, submission: int, rows: I64) -> Places:
    """The commands in `rows` are all of that one submission."""
    executions = work.capture.recent(records.Execution)
    index = int(work.submitted.record[submission]) + work.capture.skipped(records.Submission)
    counts = executions["value_counts"][executions["submission"] == index][:, _KINDS]
    firsts = starts_of(counts.ravel())[:-1].reshape(counts.shape)
    own_firsts = firsts[work.execution[rows] - work.submitted.first_execution[submission]]
    stamps, slots, lean_slots = own_firsts.T
    return Places(stamps, slots, lean_slots, int(counts.sum()))


def values_of_look(work: Work, look: np.void, places: Places) -> U64 | None:
    """None if the capture was cut short of them."""
    values = work.capture[records.Value].view(np.uint64)[int(look["first_value"]) :]
    return values[: places.total] if len(values) >= places.total else None


def narrowed_by_looks(
    work: Work, rows: I64, slot_start: I64, begin_ns: I64, end_ns: I64
) -> tuple[I64, I64]:
    """Closer bounds on dispatches than the stamps around their runs, which are given.

    A dispatch began after each look that found its slot empty, and had ended by the first that
    found there what it finally held. That tells which gap a narrow clock wrapped in.
    """
    earliest_ns, latest_ns = begin_ns.copy(), end_ns.copy()
    # The slots of a secondary for simultaneous use, which has an obstacle, come only after its run.
    is_visible = work.field("obstacle", rows) == Obstacle.NONE
    values = work.capture[records.Value].view(np.uint64)
    for submission, own in groups(work.submission[work.execution[rows]], is_visible):
        final = values.take(slot_start[own, None] + _HEAD_WORDS, mode="clip")
        for time_ns, seen in _slots_in_looks(work, submission, rows[own]):
            during_run = (begin_ns[own] < time_ns) & (time_ns < end_ns[own])
            not_begun = own[during_run & ~seen.any(axis=1)]
            ended = own[during_run & seen.any(axis=1) & (seen == final).all(axis=1)]
            earliest_ns[not_begun] = np.maximum(earliest_ns[not_begun], time_ns - _LONGEST_LOOK_NS)
            latest_ns[ended] = np.minimum(latest_ns[ended], time_ns)
    return earliest_ns, latest_ns


def _slots_in_looks(work: Work, submission: int, rows: I64) -> Iterator[tuple[int, U64]]:
    """The time of each look at a submission, and the head that it found for each row's slot."""
    looks, owners = looks_and_owners(work)
    places = places_in_looks(work, submission, rows)
    slot = work.field("slot", rows).astype(np.int64)
    is_lean = work.field("sample_bits", rows) == LEAN_SLOT
    first_word = np.where(is_lean, places.lean_slots + slot * LEAN_ENTRY_WORDS, places.slots + slot)
    for look in looks[owners == work.submitted.record[submission]]:
        if (values := values_of_look(work, look, places)) is not None:
            yield int(look["time_ns"]), values.take(first_word[:, None] + _HEAD_WORDS, mode="clip")
