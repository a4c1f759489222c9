"""Gives rewritten dispatches the times that their own workgroups read."""

from itertools import pairwise

import numpy as np

from vktrace.capture import records
from vktrace.capture.records import LEAN_SLOT, NO_INDEX, Ability, CommandFlag, ValueKind
from vktrace.columns import ABSENT, I32, I64, U64, Mask, changes, firsts_of, pick
from vktrace.spirv.slots import Slots, decode
from vktrace.timeline import notices
from vktrace.timeline.builder.commands import Timed
from vktrace.timeline.builder.devices import Stamps
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.tallies import has_tally_slot
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Measure, Trait, Workgroups

_LEAN_SLOT_VALUES = 2


def apply_shader_times(draft: Draft, work: Work, stamps: Stamps, timed: Timed) -> Workgroups:
    """Changes `timed`. A run with any doubtful dispatch keeps its stamps, and becomes a batch."""
    if not work.value_counts[:, [ValueKind.SLOT, ValueKind.LEAN_SLOT]].any():
        return Workgroups.of()
    rows, slot_start = _find_slots(work, timed.commands.timed & ~has_tally_slot(work))
    if not len(rows):
        return Workgroups.of()
    if unslotted := np.count_nonzero(work.field("flags") & CommandFlag.NO_SLOT):
        notices.NO_SLOT.add_to(draft.timeline, int(unslotted))
    begin = timed.begin[rows]
    device = work.queues["device"][work.submitted.queue[timed.commands.submission[rows]]]
    edges = np.append(firsts_of(device), len(rows))
    parts = []
    for first, stop in pairwise(edges):
        narrow = _has_narrow_clock(work, device[first])
        own = rows[first:stop], slot_start[first:stop]
        parts.append(_apply_to_device(draft, work, stamps, timed, *own, narrow))
    apart = timed.begin[rows] == ABSENT
    _fit_shared_batches(work, timed, rows[apart], begin[apart], len(stamps.ticks))
    return Workgroups.concatenate(parts)


def _find_slots(work: Work, stamped: Mask) -> tuple[I64, I64]:
    """The dispatches whose slots came back, and where those start in the capture's values."""
    rows = np.flatnonzero((work.field("slot") != NO_INDEX) & stamped)
    execution, lean = work.execution[rows], work.field("sample_bits", rows) == LEAN_SLOT
    offset = work.field("slot", rows) * np.where(lean, _LEAN_SLOT_VALUES, 1)
    kind = np.where(lean, ValueKind.LEAN_SLOT, ValueKind.SLOT)
    first = np.where(
        lean,
        work.first_values(ValueKind.LEAN_SLOT)[execution],
        work.first_values(ValueKind.SLOT)[execution],
    )
    came_back = offset < work.value_counts[execution, kind]
    return rows[came_back], (first + offset)[came_back]


def _has_narrow_clock(work: Work, device_id: int) -> bool:
    devices = work.capture[records.Device]
    return bool((devices["abilities"][devices["id"] == device_id] & Ability.NARROW_CLOCK).any())


def _apply_to_device(
    draft: Draft, work: Work, stamps: Stamps, timed: Timed, rows: I64, slot_start: I64, narrow: bool
) -> Workgroups:
    commands, begin, end = timed.commands, timed.begin[rows], timed.end[rows]
    begin_tick, end_tick = stamps.ticks[begin], stamps.ticks[end]
    begin_ns, end_ns = commands.start_ns[rows], commands.end_ns[rows]
    # A clamp would stretch a run, so the rate comes from the runs that have none.
    starts_run = changes(begin)
    steady = starts_run & ~(stamps.clamped[begin] | stamps.clamped[end])
    steady &= begin_tick <= end_tick
    steady = steady if steady.any() else begin_tick <= end_tick
    tick_total = (end_tick - begin_tick)[steady].sum(dtype=np.float64)
    tick_ns = max((end_ns - begin_ns)[steady].sum(), 1) / max(tick_total, 1)

    # A stamp waits for earlier work but holds nothing back, so on a GPU a dispatch can start at
    # any time after its submit call. A narrow clock needs the tighter bound to be unwrapped.
    earliest_ns = begin_ns if narrow else work.submitted.submit_ns[commands.submission[rows]]
    lead_ticks = (np.maximum(begin_ns - earliest_ns, 0) / tick_ns).astype(np.uint64)
    earliest_tick = begin_tick - np.minimum(lead_ticks, begin_tick)
    values, sample_bits = (
        work.capture[records.Value].view(np.uint64),
        work.field("sample_bits", rows),
    )
    slots = decode(values, slot_start, sample_bits, earliest_tick, end_tick, narrow)
    trusted = _in_sound_runs(slots, starts_run)
    if not trusted.all():
        notices.SHADER_CLOCK.add_to(draft.timeline)

    def to_host(ticks: U64, dispatch: I64) -> I64:
        delay_ticks = (ticks - begin_tick[dispatch]).view(np.int64)
        times_ns = begin_ns[dispatch] + np.rint(delay_ticks * tick_ns).astype(np.int64)
        bounded_ns: I64 = np.clip(times_ns, earliest_ns[dispatch], end_ns[dispatch])
        return bounded_ns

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
    # An indirect dispatch's shape is unknown, but the workgroup probe counts its total.
    indirect = ran[(commands.groups_x[rows[ran]] == ABSENT) & (slots.groups[ran] > 0)]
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


def _fit_shared_batches(
    work: Work, timed: Timed, dispatches: I64, begin: I32, stamp_count: int
) -> None:
    """Marks the commands that still share the stamps at `begin` with dispatches timed apart.

    No stamp stands at a barrier between two such dispatches. The time that is left starts where one
    would have: at the end of the work before the last of those barriers.
    """
    holds_dispatches = np.zeros(stamp_count, np.bool_)
    holds_dispatches[begin] = True
    timed.beside_shaders = pick(holds_dispatches, timed.begin, False) & timed.commands.timed
    others = np.flatnonzero(timed.beside_shaders)
    if not len(others):
        return
    after_barrier = work.field("flags", dispatches) & CommandFlag.AFTER_BARRIER != 0
    last_barrier = np.full(stamp_count, ABSENT)
    np.maximum.at(last_barrier, begin[after_barrier], dispatches[after_barrier])
    earlier = dispatches < last_barrier[begin]
    earlier_end_ns = np.full(stamp_count, ABSENT)
    np.maximum.at(earlier_end_ns, begin[earlier], timed.commands.end_ns[dispatches[earlier]])
    start_ns = timed.commands.start_ns
    start_ns[others] = np.maximum(start_ns[others], earlier_end_ns[timed.begin[others]])
