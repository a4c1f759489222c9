"""Says how far each queue had come with work that never ended.

While work is stuck, and when a device is lost, the layer notes which stamps and slots have been
written so far. A slot shows that its dispatch began. Its end is written by each workgroup that
ends, so only a later start behind a barrier shows that the whole dispatch did.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import CommandFlag, Outcome
from vktrace.capture.reader import Records
from vktrace.capture.records import NO_INDEX
from vktrace.capture.slot_sizes import (
    LEAN_ENTRY_WORDS,
    LEAN_SLOT,
    SLOT_HEADER_WORDS,
    SLOT_SAMPLE_WORDS,
)
from vktrace.columns import ABSENT, I32, I64, U64, Mask, Table, changes, column, starts_of
from vktrace.spirv.lean_probe import END_WORD, START_WORD
from vktrace.text import some
from vktrace.timeline import notices
from vktrace.timeline.builder.draft import Contexts, Draft
from vktrace.timeline.builder.labels import Ranges
from vktrace.timeline.builder.looks import looks_and_owners, places_in_looks, values_of_look
from vktrace.timeline.builder.work import RUNNING, Work
from vktrace.timeline.model import Commands
from vktrace.units import format_time


@dataclass(eq=False)
class _Signs(Table):
    """What could be seen of some commands."""

    row: I64 = column(np.int64)
    visible: Mask = column(np.bool_, False)  # it would have shown that it began
    began: Mask = column(np.bool_, False)
    ended: Mask = column(np.bool_, False)  # surely
    running: Mask = column(np.bool_, False)  # surely


def note_culprits(
    draft: Draft,
    work: Work,
    commands: Commands,
    queue_rows: I32,
    labels: list[Ranges],
    contexts: Contexts,
) -> None:
    """`commands` has a row for each of the work's, and `queue_rows` one for each submission."""
    submitted, names = work.submitted, _Names(draft, work, commands, labels, contexts)
    for looks in _latest_looks(work):
        oldest = next(iter(looks))
        queue = draft.timeline.queues[queue_rows[oldest]].name
        waited = format_time(int(looks[oldest]["time_ns"]) - int(submitted.submit_ns[oldest]))
        is_lost = submitted.outcome[oldest] == Outcome.DEVICE_LOST
        signs = _Signs.concatenate([_read_signs(draft, work, *look) for look in looks.items()])
        held = next((look for look in looks.values() if look["semaphore_text"]), None)
        suspects, following = _suspects(work, signs)
        first_row = signs.row[suspects[0] if len(suspects) else following :][:1]
        facts = {"queue": queue, "time": waited, "last": names.finished_before(first_row, oldest)}
        if held is not None:
            notices.HELD.add_to(
                draft.timeline,
                semaphore=work.capture.text(held["semaphore_text"]),
                awaited=int(held["awaited_value"]),
                value=int(held["semaphore_value"]),
                next=names.of(signs.row[following : following + 1]),
                **facts,
            )
        if held is not looks[oldest]:
            kind = notices.CULPRIT_OF_LOSS if is_lost else notices.CULPRIT
            kind.add_to(draft.timeline, found=_finding(names, signs, suspects, following), **facts)


def _latest_looks(work: Work) -> Iterator[dict[int, np.void]]:
    """For each queue, the last Progress record of each submission that never ended."""
    submitted, (progress, owners) = work.submitted, looks_and_owners(work)
    if not len(progress):
        return
    latest = dict(zip(owners.tolist(), range(len(progress)), strict=True))
    never_ended = np.isin(submitted.outcome, (RUNNING, Outcome.DEVICE_LOST))
    seen = np.flatnonzero(never_ended & np.isin(submitted.record, owners))
    for queue in np.unique(submitted.queue[seen]):
        own = seen[submitted.queue[seen] == queue].tolist()
        yield {row: progress[latest[int(submitted.record[row])]] for row in own}


def _read_signs(draft: Draft, work: Work, submission: int, look: np.void) -> _Signs:
    executions = work.submitted.first_execution[submission:][:2]
    rows = np.arange(*np.searchsorted(work.execution, executions))
    places = places_in_looks(work, submission, rows)
    values = values_of_look(work, look, places)
    # An inspected run's slots hold counts, and not times.
    if values is None or draft.timeline.inspected:
        return _Signs.of(len(rows), row=rows)
    commands = work.capture[records.Command][work.source[rows]]
    stamps, slots, lean_slots, _ = places

    has_slot = commands["slot"] != NO_INDEX
    is_lean = has_slot & (commands["sample_bits"] == LEAN_SLOT)
    entry = lean_slots + commands["slot"].astype(np.int64) * LEAN_ENTRY_WORDS
    lean_began = is_lean & _any_written(values, entry + START_WORD)
    slot_began = lean_began | (has_slot & ~is_lean & _has_samples(values, slots, commands))
    stamped = bool(look["has_stamps"]) & (commands["begin_stamp"] != NO_INDEX)
    stamp_began = stamped & _any_written(values, stamps + commands["begin_stamp"])
    return _Signs(
        row=rows,
        visible=has_slot | stamped,
        began=np.where(has_slot, slot_began, stamp_began),
        ended=stamped & _any_written(values, stamps + commands["end_stamp"]),
        running=lean_began & ~_any_written(values, entry + END_WORD),
    )


def _has_samples(values: U64, base: I64, commands: Records) -> Mask:
    samples = np.int64(1) << np.minimum(commands["sample_bits"], 32).astype(np.int64)
    words = SLOT_HEADER_WORDS + samples * SLOT_SAMPLE_WORDS
    return _any_written(values, base + commands["slot"], words)


def _any_written(values: U64, first: I64, count: I64 | int = 1) -> Mask:
    """False for words that lie outside the values, as those of NO_INDEX do."""
    written_before = starts_of(values != 0)
    before, after = (written_before.take(at, mode="clip") for at in (first, first + count))
    found: Mask = after > before
    return found


def _suspects(work: Work, signs: _Signs) -> tuple[I64, int]:
    """The commands that began and were not seen to end, and the one after all that showed life."""
    lively = np.flatnonzero(signs.began | signs.ended)
    following = int(lively[-1]) + 1 if len(lively) else 0
    if (running := signs.running & ~signs.ended).any():
        return np.flatnonzero(running), following
    after_barrier = work.field("flags", signs.row) & CommandFlag.AFTER_BARRIER != 0
    new_batch = changes(work.execution[signs.row], work.field("begin_stamp", signs.row))
    group = np.cumsum(after_barrier | new_batch)
    in_last_group = group == group[lively[-1:]] if len(lively) else False
    return np.flatnonzero(signs.began & ~signs.ended & in_last_group), following


def _finding(names: "_Names", signs: _Signs, suspects: I64, following: int) -> str:
    upcoming = signs.take(slice(following, following + 1))
    if signs.running[suspects].any():
        return f"Begun and not ended: {names.of(signs.row[suspects])}."
    if len(suspects):
        found = f"Begun last, and not seen to end: {names.of(signs.row[suspects])}."
        hides = len(upcoming) and not upcoming.visible[0]
        return found + f" It may also be the next, {names.of(upcoming.row)}." * bool(hides)
    if len(upcoming) and not upcoming.visible[0]:
        return f"Its commands show no progress on this device, from {names.of(upcoming.row)} on."
    return f"No command was running. Next to begin: {names.of(upcoming.row)}."


@dataclass(eq=False)
class _Names:
    """Describes commands as a user would look for them."""

    draft: Draft
    work: Work
    commands: Commands
    labels: list[Ranges]
    contexts: Contexts

    def of(self, rows: I64) -> str:
        return some([self._one(row) for row in rows.tolist()]) if len(rows) else "none"

    def finished_before(self, rows: I64, submission: int) -> str:
        """The last command on the submission's queue that a barrier parts from the given one."""
        if not len(rows):
            return "none"
        work, row = self.work, int(rows[0])
        own = np.arange(np.searchsorted(work.execution, work.execution[row]), row + 1)
        parted = work.field("flags", own) & CommandFlag.AFTER_BARRIER != 0
        before = int(own[parted | changes(work.field("begin_stamp", own))][-1]) - 1
        queue = work.submitted.queue
        on_queue = before >= 0 and queue[self.commands.submission[before]] == queue[submission]
        return self._one(before) if on_queue else "none"

    def _one(self, row: int) -> str:
        commands, timeline = self.commands, self.draft.timeline
        facts = []
        if commands.groups_x[row] != ABSENT:
            shape = commands.groups_x[row], commands.groups_y[row], commands.groups_z[row]
            facts.append(f"{'×'.join(map(str, shape))} workgroups")
        around = [each.name[(each.first <= row) & (row < each.stop)] for each in self.labels]
        if labels := [timeline.strings[name] for names in around for name in names.tolist()]:
            facts.append(f"in {' / '.join(labels)}")
        if spans := self._spans_of_submit(row):
            facts.append(f"submitted in {spans}")
        name = timeline.strings[int(commands.name[row])]
        return f"{name} ({', '.join(facts)})" if facts else name

    def _spans_of_submit(self, row: int) -> str:
        record = self.work.submitted.record[self.commands.submission[row : row + 1]]
        contexts = self.work.capture.recent(records.Submission)["context"][record]
        path, names = int(self.contexts.spans(contexts["span_path"])[0]), []
        while path != ABSENT:
            names.append(self.draft.timeline.span_paths[path].name)
            path = self.draft.timeline.span_paths[path].parent
        return " / ".join(reversed(names))
