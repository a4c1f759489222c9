"""Gives each executed command its time, or the reason that it has none."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import CommandFlag, Obstacle, OperationKind, Outcome, ValueKind
from vktrace.capture.records import NO_INDEX
from vktrace.columns import ABSENT, I32, I64, U8, U64, Mask, among, changes, has_bits, pick
from vktrace.timeline.builder.devices import Stamps
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.work import CATEGORY_OF_KIND, RUNNING, Work, join_words
from vktrace.timeline.model import Category, Commands, Measure, Trait


def _lookup(entries: Mapping[int, int], otherwise: int) -> U8:
    return np.array([entries.get(key, otherwise) for key in range(256)], np.uint8)


_BY_KIND = _lookup(CATEGORY_OF_KIND, 0)
_BY_OBSTACLE = _lookup(
    {Obstacle.NO_TIMESTAMPS: Measure.NO_TIMESTAMPS, Obstacle.NO_READBACK: Measure.NO_READBACK},
    Measure.FORBIDDEN,
)
_BY_OUTCOME = _lookup(
    {
        Outcome.FINISHED: Measure.INVALID,
        Outcome.RACED: Measure.RACED,
        Outcome.DEVICE_LOST: Measure.DEVICE_LOST,
        RUNNING: Measure.UNFINISHED,
    },
    Measure.NO_READBACK,
)


@dataclass(eq=False)
class Timed:
    """Commands with the times of their stamps, before those that share them become batches."""

    commands: Commands
    begin: I32  # in the stamps; ABSENT if it has none
    end: I32
    in_pass: Mask
    beside_shaders: Mask  # its stamps also enclose dispatches that timed themselves


def time_commands(draft: Draft, work: Work, stamps: Stamps, kernel: I32) -> Timed:
    count, flags = len(work.source), work.field("flags")
    submission = work.submission[work.execution]
    begin, end, stamped = _stamp_rows(work, stamps)
    start_ns, end_ns = stamps.host_ns[begin], stamps.host_ns[end]
    measure = np.full(count, Measure.TIMESTAMPS, np.uint8)
    in_pass = has_bits(flags, CommandFlag.IN_PASS)
    traits = has_bits(flags, CommandFlag.SERIALISED) * np.uint8(Trait.SERIALISED)
    traits |= has_bits(flags, CommandFlag.TIMED_ALONE) * np.uint8(Trait.TIMED_ALONE)
    traits |= in_pass * np.uint8(Trait.MAY_OVERLAP)
    if stamps.clamped.any():
        traits |= (stamps.clamped[begin] | stamps.clamped[end]) * np.uint8(Trait.CLAMPED)

    stuck_ticks = _stuck_ticks(work, stamps, begin, end, in_pass, start_ns, end_ns)
    lost = _without_sound_stamps(stamps, begin, end, start_ns, end_ns, stuck_ticks)
    by_outcome = _BY_OUTCOME[work.submitted.outcome[submission[lost]]]
    measure[lost] = np.where(stamped[lost], by_outcome, _BY_OBSTACLE[work.field("obstacle", lost)])
    start_ns[lost] = end_ns[lost] = ABSENT
    traits[lost] = 0

    operations = work.capture[records.Operation]
    used = np.flatnonzero(np.bincount(work.operation))
    operation_names = np.full(len(operations), ABSENT, np.int32)
    operation_names[used] = draft.texts(work.capture, operations["name_text"][used])
    command = operation_names[work.operation]
    kernel_names = draft.strings.add_all(kernel.name for kernel in draft.timeline.kernels)
    commands = Commands.of(
        count,
        start_ns=start_ns,
        end_ns=end_ns,
        submission=submission,
        category=_BY_KIND[work.kind],
        measure=measure,
        traits=traits,
        name=np.where(kernel == ABSENT, command, pick(kernel_names, kernel)),
        command=command,
        kernel=kernel,
        **_sizes(work, flags),
    )
    return Timed(_with_invocations(commands, work), begin, end, in_pass, np.zeros_like(in_pass))


def _stamp_rows(work: Work, stamps: Stamps) -> tuple[I32, I32, Mask]:
    begin, end = work.field("begin_stamp"), work.field("end_stamp")
    stamped = (begin != NO_INDEX) & (end != NO_INDEX)
    missing = np.maximum(begin, end) >= work.value_counts[:, ValueKind.STAMP][work.execution]
    first = stamps.first.astype(np.uint32)[work.execution]
    for rows in (begin, end):
        rows += first
        rows[missing] = NO_INDEX
    return begin.view(np.int32), end.view(np.int32), stamped


def _stuck_ticks(
    work: Work, stamps: Stamps, begin: I32, end: I32, in_pass: Mask, start_ns: I64, end_ns: I64
) -> U64:
    """The values that a driver gave to several timestamps in place of reading its clock.

    A short command may well begin and end on one tick, and so may draws, which overlap. It is not
    believed of two commands in a row, or of most of a queue's.
    """
    stamped = ~in_pass & (start_ns != ABSENT)
    if not (stamped & (start_ns == end_ns)).any():
        return np.empty(0, np.uint64)
    rows = np.flatnonzero(stamped)
    rows = rows[changes(begin[rows])]  # the commands of a batch share one pair of stamps
    tick = stamps.ticks[begin[rows]]
    stood_still = tick == stamps.ticks[end[rows]]

    follows_one_like_it = ~changes(tick, stood_still)
    queue = work.submitted.queue[work.submission[work.execution[rows]]]
    mostly_still = 2 * np.bincount(queue, stood_still) > np.bincount(queue)
    return np.unique(tick[stood_still & (follows_one_like_it | mostly_still[queue])])


def _without_sound_stamps(
    stamps: Stamps, begin: I32, end: I32, start_ns: I64, end_ns: I64, stuck_ticks: U64
) -> I64:
    """Either stamp of a reversed pair may be the wrong one, and neighbours share them."""
    lost = np.flatnonzero((start_ns == ABSENT) | (end_ns < start_ns))
    reversed_ = lost[(start_ns[lost] != ABSENT) & (end_ns[lost] != ABSENT)]
    if not len(reversed_) and not len(stuck_ticks):
        return lost
    doubtful = (stamps.host_ns == ABSENT) | np.isin(stamps.ticks, stuck_ticks)
    doubtful[begin[reversed_]] = doubtful[end[reversed_]] = True
    return np.flatnonzero(doubtful[begin] | doubtful[end])


def _sizes(work: Work, flags: U8) -> dict[str, I32 | I64]:
    sizes: dict[str, I32 | I64] = {}
    size = work.capture[records.Command]["size"]
    no_groups = ~has_bits(flags, CommandFlag.HAS_GROUPS)
    for axis, name in enumerate(() if no_groups.all() else ("groups_x", "groups_y", "groups_z")):
        sizes[name] = size[:, axis][work.source].view(np.int32)
        sizes[name][no_groups | (sizes[name] < 0)] = ABSENT
    is_transfer = among(work.kind, [OperationKind.TRANSFER])
    transfers = np.flatnonzero(is_transfer & has_bits(flags, CommandFlag.HAS_AMOUNT))
    if len(transfers):
        sizes["bytes"] = np.full(len(flags), ABSENT)
        moved = join_words(size[work.source[transfers]]).view(np.int64)
        sizes["bytes"][transfers] = np.maximum(moved, ABSENT)
    return sizes


def _with_invocations(commands: Commands, work: Work) -> Commands:
    kinds = (
        (Category.GPU_DISPATCH, ValueKind.DISPATCH_STATISTIC, 1),
        (Category.GPU_DRAW, ValueKind.DRAW_STATISTIC, 2),
    )
    if not any(work.value_counts[:, kind].any() for _, kind, _ in kinds):
        return commands
    values = work.capture[records.Value].view(np.int64)
    invocations, query = np.full(len(commands), ABSENT), work.field("statistic").astype(np.int64)
    for category, kind, width in kinds:
        came_back = (query + 1) * width <= work.value_counts[:, kind][work.execution]
        rows = np.flatnonzero(came_back & (commands.category == category))
        first = work.first_values(kind)[work.execution[rows]] + query[rows] * width
        stages = values[first[:, None] + np.arange(width)]
        total = np.maximum(stages.sum(axis=1), ABSENT)
        invocations[rows] = np.where(stages.min(axis=1) < 0, ABSENT, total)
    return replace(commands, invocations=invocations)
