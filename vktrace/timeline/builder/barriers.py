"""Places each execution of a barrier among the commands, and measures the gap that it makes."""

from ctypes import sizeof
from itertools import pairwise

import numpy as np

from vktrace.capture import records
from vktrace.capture.reader import Records
from vktrace.columns import ABSENT, I32, I64, Mask, changes, firsts_of, number_distinct, starts_of
from vktrace.threads import in_parallel
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.enclosing import Enclosed
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Barriers, Commands, Measure, Submissions
from vktrace.units import LATEST_NS

_CHUNK_ROWS = 1 << 16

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
    first_recorded, firsts = starts_of(counts)[which], starts_of(counts[which])
    places, gaps = _Places(work), _Gaps(enclosed.commands, submissions)
    names = _stage_names(draft, recorded)
    specs = Barriers.specs().items()
    barriers = Barriers(**{name: np.zeros(firsts[-1], spec.dtype) for name, spec in specs})

    def fill_from(first: int) -> None:
        rows = np.arange(first, min(first + _CHUNK_ROWS, len(barriers)))
        execution = np.searchsorted(firsts, rows, "right") - 1
        source = first_recorded[execution] + rows - firsts[execution]
        edge = enclosed.edge(places.next_rows(execution, recorded["next_command"][source]))
        barriers.submission[rows] = submission = work.submission[execution]
        barriers.stages[rows] = names[source]
        barriers.next_command[rows] = np.where(gaps.on_queue(edge, submission), edge, ABSENT)
        barriers.time_ns[rows], barriers.gap_ns[rows] = gaps.times_ns(edge, submission)

    in_parallel(fill_from, range(0, len(barriers), _CHUNK_ROWS))
    # Several barriers in a row make one gap.
    follows_barrier = ~changes(barriers.next_command, barriers.submission)
    barriers.gap_ns[follows_barrier & (barriers.gap_ns > 0)] = 0
    return barriers


def _read(work: Work, blobs: list[int]) -> tuple[Records, I64]:
    """The barriers of some blobs, end to end, and how many each holds."""
    size = sizeof(records.Barrier)
    whole = [data[: len(data) // size * size] for data in map(work.capture.blob, blobs)]
    counts = np.array([len(data) // size for data in whole], np.int64)
    return np.frombuffer(b"".join(whole), np.dtype(records.Barrier)), counts


class _Places:
    """A barrier's place in its recording counts the ends of labels too, which have no rows."""

    def __init__(self, work: Work) -> None:
        labels, numbers = work.label_events, np.arange(len(work.submission) + 1, dtype=np.int32)
        self._first_records = np.searchsorted(work.execution, numbers)
        self._first_records += np.searchsorted(labels.execution, numbers)
        self._label_records = labels.position + np.arange(len(labels.position))

    def next_rows(self, execution: I64, next_command: Records) -> I64:
        first, stop = self._first_records[execution], self._first_records[execution + 1]
        record = np.minimum(first + next_command, stop)
        rows: I64 = record - np.searchsorted(self._label_records, record)
        return rows


def _stage_names(draft: Draft, recorded: Records) -> I32:
    def listed(mask: int) -> str:
        return " + ".join(name for bit, name in enumerate(_STAGES) if mask >> bit & 1) or "none"

    which, examples = number_distinct(recorded["from_stages"], recorded["to_stages"])
    pairs = recorded[examples].tolist()
    return draft.strings.add_all(f"{listed(a)} → {listed(b)}" for _, a, b in pairs)[which]


class _Gaps:
    """An edge is the place just before a row of the commands, or after the last."""

    def __init__(self, commands: Commands, submissions: Submissions) -> None:
        self._submissions = submissions
        # Each of these has one entry more, which stands for the rows past either end.
        self._submission = np.append(commands.submission, np.int32(ABSENT))
        self._by_shader = np.append(commands.measure == Measure.SHADER_CLOCK, False)
        self._counted = counted = np.append(commands.in_totals, False)
        self._lost = np.append(commands.lost, True)
        # On each row's queue: the last end up to that row, and the first start from it on.
        self._ended_ns = np.append(commands.end_ns, ABSENT)
        self._resumed_ns = np.append(commands.start_ns, LATEST_NS)
        self._ended_ns[~counted], self._resumed_ns[~counted] = ABSENT, LATEST_NS
        firsts = firsts_of(submissions.queue).astype(np.int32)
        for first, stop in pairwise([*np.searchsorted(commands.submission, firsts), len(commands)]):
            ends_ns, starts_ns = self._ended_ns[first:stop], self._resumed_ns[first:stop][::-1]
            np.maximum.accumulate(ends_ns, out=ends_ns)
            np.minimum.accumulate(starts_ns, out=starts_ns)

    def on_queue(self, rows: I64, submission: I32) -> Mask:
        """Whether each row is a command on the same queue as a submission."""
        queue, own = self._submissions.queue, self._submission[rows]
        same: Mask = (own != ABSENT) & (queue[own] == queue[submission])
        return same

    def times_ns(self, edge: I64, submission: I32) -> tuple[I64, I64]:
        """The end of the work before each edge, and the time from then until the work after it."""
        before = edge - 1
        ended_ns = np.where(self.on_queue(before, submission), self._ended_ns[before], ABSENT)
        # Stamps are shared by neighbours, and so take a barrier's time into a slice.
        known = self._by_shader[before] | self._by_shader[edge]
        known &= self._counted[edge] & ~self._lost[before]
        known &= (self._submission[before] == submission) & (self._submission[edge] == submission)
        gap_ns = np.where(known, np.maximum(self._resumed_ns[edge] - ended_ns, 0), ABSENT)
        start_ns, end_ns = self._submissions.start_ns, self._submissions.end_ns
        return ended_ns.clip(start_ns[submission], end_ns[submission]), gap_ns
