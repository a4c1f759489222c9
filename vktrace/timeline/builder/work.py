"""Lays out what one process submitted: its submissions, and a row for each command that ran."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vktrace.capture import records
from vktrace.capture.enums import OperationKind, Outcome, ValueKind
from vktrace.capture.reader import ProcessCapture, Records, require
from vktrace.columns import (
    ABSENT,
    I32,
    I64,
    U8,
    U64,
    Mask,
    among,
    expand_ranges,
    pick,
    starts_of,
    translate,
)
from vktrace.timeline.model import COMMAND_CATEGORIES, Category
from vktrace.units import LATEST_NS

MAX_COMMANDS = 50_000_000  # for each process; building takes about 150 bytes a command
RUNNING = 255  # in place of an Outcome

# A command's kind and its category go by one name, as DISPATCH and GPU_DISPATCH do.
CATEGORY_OF_KIND: dict[int, Category] = {
    kind: category
    for kind in OperationKind
    for category in COMMAND_CATEGORIES
    if category.name == f"GPU_{kind.name}"
}
_LABEL_KINDS = (OperationKind.LABEL_BEGIN, OperationKind.LABEL_END)


@dataclass(eq=False)
class Submitted:
    """Submissions, by queue and then as submitted."""

    record: I64  # in the capture's recent submissions
    queue: I32  # in the work's queues
    serial: U64
    submit_ns: I64
    outcome: U8
    collected_ns: I64
    first_value: I64
    first_execution: I64  # with one entry more, for the end


@dataclass(eq=False)
class LabelEvents:
    position: I64  # the command row that follows
    execution: I32
    begins: Mask
    text: U64  # for those that begin


@dataclass(eq=False)
class Work:
    capture: ProcessCapture
    queues: Records  # by device
    submitted: Submitted
    submission: I32  # for each execution
    name_text: U64
    barriers_blob: U64
    value_counts: NDArray[np.uint32]  # executions × kinds; 0 where no values came back
    # For each command row.
    source: I64
    execution: I32
    operation: U8
    kind: U8
    label_events: LabelEvents
    left_out: int  # commands past the limit

    def field(self, name: str, rows: NDArray[Any] | slice = slice(None)) -> Records:
        """A field of each row's Command record. A dot reaches inside a structure."""
        values = self.capture[records.Command]
        for part in name.split("."):
            values = values[part]
        source = self.source[rows]
        if len(values) < len(source):  # recordings ran many times, so a dense copy pays
            return np.ascontiguousarray(values).take(source, axis=0)
        picked: Records = values[source]
        return picked

    def first_values(self, kind: ValueKind) -> I64:
        """For each execution, where its values of one kind start in the capture."""
        first, stop = self.submitted.first_execution[:-1], self.submitted.first_execution[1:]
        before = starts_of(self.value_counts[:, :kind].sum(axis=1))
        own = starts_of(self.value_counts[:, kind])
        base = self.submitted.first_value + before[stop] - before[first] - own[first]
        values: I64 = base[self.submission] + own[:-1]
        return values


def lay_out(capture: ProcessCapture) -> Work:
    queues = capture[records.Queue][np.argsort(capture[records.Queue]["device"], kind="stable")]
    queues = queues[np.isin(queues["device"], capture[records.Device]["id"])]
    queues = queues[np.isin(queues["id"], capture.recent(records.Submission)["queue"])]
    kinds = capture[records.Operation]["kind"]
    require(among(kinds, OperationKind), "operations")
    executions, owner, whole_count = _whole_executions(capture)
    submitted = _submitted(capture, queues, whole_count)
    left_out = _apply_limit(submitted, executions, owner)

    row_of_record = np.full(whole_count, ABSENT, np.int32)
    row_of_record[submitted.record] = np.arange(len(submitted.record))
    submission = row_of_record[owner]
    order = np.argsort(submission, kind="stable")[np.count_nonzero(submission == ABSENT) :]
    submission = submission[order]
    submitted.first_execution = starts_of(np.bincount(submission, minlength=len(submitted.record)))
    value_counts = _value_counts(capture, submitted, executions["value_counts"][order], submission)

    counts = executions["command_count"][order]
    source = expand_ranges(executions["first_command"][order], counts)
    execution = np.repeat(np.arange(len(order), dtype=np.int32), counts)
    operation = capture[records.Command]["operation"][source]
    require(operation.max(initial=0) < len(kinds) or not len(operation), "commands")
    kind = kinds.astype(np.uint8)[operation]
    is_work = among(kind, CATEGORY_OF_KIND)

    labels = np.flatnonzero(~is_work)
    require(among(kind[labels], _LABEL_KINDS), "commands")
    begins = kind[labels] == OperationKind.LABEL_BEGIN
    text = join_words(capture[records.Command]["size"][source[labels[begins]]])
    events = LabelEvents(labels - np.arange(len(labels)), execution[labels], begins, text)
    if len(labels):
        source, execution = source[is_work], execution[is_work]
        operation, kind = operation[is_work], kind[is_work]
    return Work(
        capture=capture,
        queues=queues,
        submitted=submitted,
        submission=submission,
        name_text=executions["name_text"][order],
        barriers_blob=executions["barriers_blob"][order],
        value_counts=value_counts,
        source=source,
        execution=execution,
        operation=operation,
        kind=kind,
        label_events=events,
        left_out=left_out,
    )


def join_words(size: NDArray[np.uint32]) -> U64:
    """The 64-bit number in each Command's size."""
    return size[:, 0] | size[:, 1].astype(np.uint64) << np.uint64(32)


def _whole_executions(capture: ProcessCapture) -> tuple[Records, I64, int]:
    """The executions of the submissions that a truncated capture still holds in full."""
    executions = capture.recent(records.Execution)
    owner = executions["submission"].astype(np.int64) - capture.skipped(records.Submission)
    require(owner[1:] >= owner[:-1], "executions")
    count = len(capture.recent(records.Submission))
    stored = len(capture[records.Command])
    first = np.minimum(executions["first_command"], stored + 1)
    cut = first + executions["command_count"] > stored
    require(capture.truncated or not cut[owner < count].any(), "executions")
    if cut.any():
        count = min(count, int(owner[cut.argmax()]))
    if capture.lost_the_end_of(records.Execution):
        count = min(count, int(owner[-1]) if len(owner) else 0)
    kept = slice(*np.searchsorted(owner, [0, count]))
    return executions[kept], owner[kept], max(count, 0)


def _submitted(capture: ProcessCapture, queues: Records, count: int) -> Submitted:
    submissions = capture.recent(records.Submission)[:count]
    completions = capture.recent(records.Completion)
    owner = completions["submission"].astype(np.int64) - capture.skipped(records.Submission)
    ours = np.flatnonzero((owner >= 0) & (owner < count))
    completion = np.full(count, ABSENT)
    completion[owner[ours]] = ours
    require(among(completions["outcome"], Outcome), "completions")
    # After a stop, a completion may have found no room.
    missing = Outcome.UNREAD if capture.header.stop_reason or capture.truncated else RUNNING
    outcome = pick(completions["outcome"].astype(np.uint8), completion, missing)

    queue = translate(submissions["queue"], queues["id"], np.arange(len(queues)))
    record = np.flatnonzero((outcome != Outcome.REFUSED) & (queue != ABSENT))
    record = record[np.argsort(queue[record], kind="stable")]
    submit_ns, completion = submissions["submit_ns"][record], completion[record]
    collected_ns = pick(completions["collected_ns"], completion, LATEST_NS)
    require((submit_ns >= 0) & (submit_ns <= collected_ns) & (collected_ns <= LATEST_NS), "times")
    first_value = pick(np.minimum(completions["first_value"], LATEST_NS), completion, 0)
    return Submitted(
        record=record,
        queue=queue[record],
        serial=submissions["serial"][record],
        submit_ns=submit_ns,
        outcome=outcome[record],
        collected_ns=collected_ns,
        first_value=first_value.astype(np.int64),
        first_execution=np.empty(0, np.int64),
    )


def _apply_limit(submitted: Submitted, executions: Records, owner: I64) -> int:
    """Drop the submissions past the limit on commands, and return the number of theirs."""
    totals = starts_of(executions["command_count"])
    if totals[-1] <= MAX_COMMANDS:
        return 0
    first_late = owner[np.searchsorted(totals, MAX_COMMANDS, "right") - 1]
    kept = submitted.record < first_late
    for name, values in vars(submitted).items():
        if len(values):
            setattr(submitted, name, values[kept])
    return int(totals[-1] - totals[np.searchsorted(owner, first_late)])


def _value_counts(
    capture: ProcessCapture, submitted: Submitted, counts: NDArray[np.uint32], submission: I32
) -> NDArray[np.uint32]:
    totals = np.diff(starts_of(counts.sum(axis=1))[submitted.first_execution])
    stored = len(capture[records.Value])
    finished = submitted.outcome == Outcome.FINISHED
    submitted.outcome[finished & (submitted.first_value + totals > stored)] = Outcome.UNREAD
    finished = submitted.outcome == Outcome.FINISHED
    require(totals[finished].sum() <= stored, "values")
    counts[~finished[submission]] = 0
    return counts
