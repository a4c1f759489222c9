"""Places each execution of a barrier among the commands, and measures the gap that it makes."""

from ctypes import sizeof

import numpy as np

from vktrace.capture import records
from vktrace.capture.reader import Records
from vktrace.columns import (
    ABSENT,
    I32,
    I64,
    changes,
    expand_ranges,
    number_distinct,
    pick,
    starts_of,
)
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.enclosing import Enclosed
from vktrace.timeline.builder.work import LATEST_NS, Work
from vktrace.timeline.model import Barriers, Commands, Measure, Submissions

# VkPipelineStageFlagBits, from the lowest.
_STAGES = (
    *("top", "indirect", "vertex input", "vertex", "tessellation control"),
    *("tessellation evaluation", "geometry", "fragment", "early tests", "late tests"),
    *("colour output", "compute", "transfer", "bottom", "host", "all graphics", "all"),
    *("preprocessing", "conditional", "task", "mesh", "ray tracing", "shading rate"),
    *("density map", "transform feedback", "acceleration build", "video decode", "video encode"),
    *("acceleration copy", "optical flow", "micromap build", "stage 31"),
)


def place_barriers(
    draft: Draft, work: Work, enclosed: Enclosed, submissions: Submissions
) -> Barriers:
    blobs, which = np.unique(work.barriers_blob, return_inverse=True)
    recorded, counts = _read(work, blobs.tolist())
    if not len(recorded):
        return Barriers.of()
    source = expand_ranges(starts_of(counts)[which], counts[which])
    execution = np.repeat(np.arange(len(which), dtype=np.int32), counts[which])
    submission = work.submission[execution]
    edge = enclosed.edge(_next_rows(work, execution, recorded["next_command"][source]))
    stages = _stage_names(draft, recorded)[source]
    del source, execution

    commands = enclosed.commands
    time_ns, gap_ns = _times_ns(commands, submissions, submission, edge)
    next_queue = pick(submissions.queue, pick(commands.submission, edge))
    return Barriers.of(
        time_ns=time_ns,
        gap_ns=gap_ns,
        submission=submission,
        next_command=np.where(next_queue == submissions.queue[submission], edge, ABSENT),
        stages=stages,
        verdict=np.zeros(len(edge), np.uint8),
    )


def _read(work: Work, blobs: list[int]) -> tuple[Records, I64]:
    """The barriers of some blobs, end to end, and how many each holds."""
    size = sizeof(records.Barrier)
    whole = [data[: len(data) // size * size] for data in map(work.capture.blob, blobs)]
    counts = np.array([len(data) // size for data in whole], np.int64)
    return np.frombuffer(b"".join(whole), np.dtype(records.Barrier)), counts


def _next_rows(work: Work, execution: I32, next_command: Records) -> I64:
    """A barrier's place counts the ends of labels too, which have no rows."""
    labels, numbers = work.label_events, np.arange(len(work.submission) + 1, dtype=np.int32)
    first_records = np.searchsorted(work.execution, numbers)
    first_records += np.searchsorted(labels.execution, numbers)
    record = np.minimum(first_records[execution] + next_command, first_records[execution + 1])
    label_records = labels.position + np.arange(len(labels.position))
    rows: I64 = record - np.searchsorted(label_records, record)
    return rows


def _stage_names(draft: Draft, recorded: Records) -> I32:
    def listed(mask: int) -> str:
        return " + ".join(name for bit, name in enumerate(_STAGES) if mask >> bit & 1) or "none"

    which, examples = number_distinct(recorded["from_stages"], recorded["to_stages"])
    pairs = recorded[examples].tolist()
    return draft.strings.add_all(f"{listed(a)} → {listed(b)}" for _, a, b in pairs)[which]


def _times_ns(
    commands: Commands, submissions: Submissions, submission: I32, edge: I64
) -> tuple[I64, I64]:
    """The end of the work before each barrier, and the time from then until the work after it."""
    ended_ns, resumed_ns = np.full(len(edge), ABSENT), np.full(len(edge), LATEST_NS)
    counted, queue = commands.in_totals, submissions.queue[submission]
    queue_of_rows = submissions.queue[commands.submission]
    for each in np.unique(queue):
        own = slice(*np.searchsorted(queue, [each, each + 1]))
        rows = slice(*np.searchsorted(queue_of_rows, [each, each + 1]))
        at = edge[own] - rows.start
        ends_ns = np.where(counted[rows], commands.end_ns[rows], ABSENT)
        ended_ns[own] = pick(np.maximum.accumulate(ends_ns), at - 1)
        starts_ns = np.where(counted[rows], commands.start_ns[rows], LATEST_NS)
        resumed_ns[own] = pick(np.minimum.accumulate(starts_ns[::-1])[::-1], at, LATEST_NS)

    # Stamps are shared by neighbours, and so take a barrier's time into a slice.
    by_shader = commands.measure == Measure.SHADER_CLOCK
    known = pick(by_shader, edge - 1, False) | pick(by_shader, edge, False)
    known &= pick(counted, edge, False) & ~pick(commands.lost, edge - 1, True)
    for neighbour in edge - 1, edge:
        known &= pick(commands.submission, neighbour) == submission
    # Several barriers in a row make one gap.
    gap_ns = np.where(
        known, np.maximum(resumed_ns - ended_ns, 0) * changes(edge, submission), ABSENT
    )
    return ended_ns.clip(submissions.start_ns[submission], submissions.end_ns[submission]), gap_ns
