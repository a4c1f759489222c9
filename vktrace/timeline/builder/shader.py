"""Gives rewritten dispatches the times that their own workgroups read."""

import numpy as np

from vktrace.capture import records
from vktrace.capture.records import SLOT_HEADER_WORDS, CommandFlag, ValueKind
from vktrace.columns import ABSENT, I64, U64, Mask, changes
from vktrace.spirv.slots import Slots, decode
from vktrace.timeline import notices
from vktrace.timeline.builder.commands import Timed
from vktrace.timeline.builder.devices import Stamps
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Measure, Trait, Workgroups


def apply_shader_times(draft: Draft, work: Work, stamps: Stamps, timed: Timed) -> Workgroups:
    """Changes `timed`. A run with any doubtful dispatch keeps its stamps, and becomes a batch."""
    slot_words = work.value_counts[:, ValueKind.SLOT]
    if not slot_words.any():
        return Workgroups.of()
    if unslotted := np.count_nonzero(work.field("flags") & CommandFlag.NO_SLOT):
        notices.NO_SLOT.add_to(draft.timeline, int(unslotted))
    slot = work.field("slot").astype(np.int64)
    came_back = slot + SLOT_HEADER_WORDS <= slot_words[work.execution]
    rows = np.flatnonzero(came_back & timed.commands.timed)
    slot_start = work.first_values(ValueKind.SLOT)[work.execution[rows]] + slot[rows]
    device = work.queues["device"][work.batches.queue[timed.commands.submission[rows]]]
    parts = []
    for own in np.split(np.arange(len(rows)), np.flatnonzero(changes(device))[1:]):
        if len(own):
            parts.append(_apply_to_device(draft, work, stamps, timed, rows[own], slot_start[own]))
    return Workgroups.concatenate(parts)


def _apply_to_device(
    draft: Draft, work: Work, stamps: Stamps, timed: Timed, rows: I64, slot_start: I64
) -> Workgroups:
    commands, begin, end = timed.commands, timed.begin[rows], timed.end[rows]
    begin_tick, end_tick = stamps.ticks[begin], stamps.ticks[end]
    values = work.capture[records.Value].view(np.uint64)
    slots = decode(values, slot_start, work.field("sample_bits", rows), begin_tick, end_tick)
    trusted = _in_sound_runs(slots, changes(begin))
    if not trusted.all():
        notices.SHADER_CLOCK.add_to(draft.timeline)

    begin_ns, end_ns = commands.start_ns[rows], commands.end_ns[rows]
    # A clamp would stretch a run, so the rate comes from the runs that have none.
    steady = trusted & ~(stamps.clamped[begin] | stamps.clamped[end]) & changes(begin)
    steady = steady if steady.any() else trusted
    tick_total = (end_tick - begin_tick)[steady].sum(dtype=np.float64)
    tick_ns = (end_ns - begin_ns)[steady].sum() / max(tick_total, 1)

    def to_host(ticks: U64, dispatch: I64) -> I64:
        delay_ns = np.rint((ticks - begin_tick[dispatch]) * tick_ns).astype(np.int64)
        times: I64 = np.minimum(begin_ns[dispatch] + delay_ns, end_ns[dispatch])
        return times

    ran = np.flatnonzero(trusted & slots.valid)
    commands.start_ns[rows[ran]] = to_host(slots.start_tick[ran], ran)
    commands.end_ns[rows[ran]] = to_host(slots.end_tick[ran], ran)
    commands.measure[rows[ran]] = Measure.SHADER_CLOCK
    commands.traits[rows[ran[slots.sampled[ran]]]] |= np.uint8(Trait.SAMPLED)
    # No workgroup ran: there were none, or a condition held them back.
    idle = rows[trusted & ~slots.written]
    commands.start_ns[idle] = commands.end_ns[idle] = ABSENT
    commands.measure[idle] = Measure.ENCLOSED
    timed.begin[rows[trusted]] = ABSENT
    # An indirect dispatch's shape is unknown, but its total is not.
    indirect = ran[commands.groups_x[rows[ran]] == ABSENT]
    shape = {
        "groups_x": np.minimum(slots.groups[indirect], 2**31 - 1),
        "groups_y": 1,
        "groups_z": 1,
    }
    for name, size in shape.items() if len(indirect) else ():
        setattr(commands, name, getattr(commands, name).copy())
        getattr(commands, name)[rows[indirect]] = size

    kept = trusted[slots.sample_dispatch]
    dispatch = slots.sample_dispatch[kept].astype(np.int64)
    return Workgroups.of(
        start_ns=to_host(slots.sample_start_tick[kept], dispatch),
        end_ns=to_host(slots.sample_end_tick[kept], dispatch),
        command=rows[dispatch],
        unit=np.maximum(slots.sample_unit[kept], ABSENT),
    )


def _in_sound_runs(slots: Slots, starts_run: Mask) -> Mask:
    doubtful = np.logical_or.reduceat(slots.written & ~slots.valid, np.flatnonzero(starts_run))
    sound: Mask = ~doubtful[np.cumsum(starts_run) - 1]
    return sound
