"""Gives rewritten dispatches the times that their own workgroups read."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vktrace.capture import records
from vktrace.capture.enums import Ability, CommandFlag, ValueKind
from vktrace.capture.records import NO_INDEX
from vktrace.capture.slot_sizes import LEAN_ENTRY_WORDS, LEAN_SLOT
from vktrace.columns import ABSENT, I32, I64, U64, Mask, changes, firsts_of, has_bits, pick
from vktrace.spirv.probe import NARROW_BITS
from vktrace.spirv.slots import Slots, decode
from vktrace.threads import in_parallel
from vktrace.timeline import notices
from vktrace.timeline.builder.commands import Timed
from vktrace.timeline.builder.devices import Stamps
from vktrace.timeline.builder.draft import Draft
from vktrace.timeline.builder.looks import narrowed_by_looks
from vktrace.timeline.builder.tallies import has_tally_slot
from vktrace.timeline.builder.work import Work
from vktrace.timeline.model import Measure, Trait, Workgroups

_SLOT_KINDS = [ValueKind.SLOT, ValueKind.LEAN_SLOT]
_LONG_RUN_TICKS = 2**NARROW_BITS // 2  # a narrow clock could soon wrap unseen in one
_PIECE_ROWS = 1 << 16


class _Clock(NamedTuple):
    """A device's, as its shaders read it."""

    tick_ns: float
    narrow: bool


def apply_shader_times(draft: Draft, work: Work, stamps: Stamps, timed: Timed) -> Workgroups:
    """Changes `timed`. A run with any doubtful dispatch keeps its stamps, and becomes a batch."""
    if not work.value_counts[:, _SLOT_KINDS].any():
        return Workgroups.of()
    has_slot = (work.field("slot") != NO_INDEX) & ~has_tally_slot(work)
    rows = np.flatnonzero(has_slot & timed.commands.timed)
    if not len(rows):
        return Workgroups.of()
    if unslotted := np.count_nonzero(has_bits(work.field("flags"), CommandFlag.NO_SLOT)):
        notices.NO_SLOT.add_to(draft.timeline, int(unslotted))
    begin, places = timed.begin[rows], _SlotPlaces(work)
    run_starts = firsts_of(begin)
    queue = work.submitted.queue[timed.commands.submission[rows[run_starts]]]
    devices, edges = work.queues["device"][queue], np.append(run_starts, len(rows))
    results = []
    for first, stop in pairwise([*firsts_of(devices), len(devices)]):
        own_edges = edges[first : stop + 1]
        clock = _Clock(
            _tick_ns(stamps, timed, rows[own_edges[:-1]]), _has_narrow_clock(work, devices[first])
        )
        apply = partial(_apply, work, stamps, timed, places, clock)
        results += in_parallel(apply, _pieces(work, rows, own_edges, clock))
    parts, are_trusted = zip(*results, strict=True)
    if not all(are_trusted):
        notices.SHADER_CLOCK.add_to(draft.timeline)
    apart = timed.begin[rows] == ABSENT
    _fit_shared_batches(work, timed, rows[apart], begin[apart], len(stamps.ticks))
    return Workgroups.concatenate(parts)


def _pieces(work: Work, rows: I64, run_edges: I64, clock: _Clock) -> list[I64]:
    """Cuts one device's runs into pieces for threads, whose arrays stay in the cache.

    A narrow clock is judged, and workgroups are thinned, over all of a device's runs at once.
    """
    first, stop = run_edges[0], run_edges[-1]
    if clock.narrow or work.value_counts[:, ValueKind.SLOT].any():
        return [rows[first:stop]]
    cuts = np.unique(run_edges[np.searchsorted(run_edges, np.arange(first, stop, _PIECE_ROWS))])
    return [rows[low:high] for low, high in pairwise([*cuts[cuts < stop], stop])]


class _SlotPlaces:
    def __init__(self, work: Work) -> None:
        self._work = work
        # Both have a row for each execution, and a column for full slots and one for lean ones.
        self._firsts = np.stack([work.first_values(kind) for kind in _SLOT_KINDS], axis=1)
        self._counts = work.value_counts[:, _SLOT_KINDS].ravel()

    def find(self, rows: I64) -> tuple[I64, I64]:
        """The dispatches whose slots came back, and where those start in the capture's values."""
        work = self._work
        lean = work.field("sample_bits", rows) == LEAN_SLOT
        offset = work.field("slot", rows) * np.where(lean, LEAN_ENTRY_WORDS, 1)
        cell = 2 * work.execution[rows] + lean
        came_back = offset < self._counts.take(cell)
        return rows[came_back], (self._firsts.take(cell) + offset)[came_back]


def _tick_ns(stamps: Stamps, timed: Timed, run_firsts: I64) -> float:
    """A clamp would stretch a run, so the rate comes from the runs that have none."""
    begin, end = timed.begin[run_firsts], timed.end[run_firsts]
    forward = stamps.ticks[begin] <= stamps.ticks[end]
    steady = forward & ~(stamps.clamped[begin] | stamps.clamped[end])
    begin, end = (rows[steady if steady.any() else forward] for rows in (begin, end))
    tick_total = (stamps.ticks[end] - stamps.ticks[begin]).sum(dtype=np.float64)
    return float(max((stamps.host_ns[end] - stamps.host_ns[begin]).sum(), 1) / max(tick_total, 1))


def _has_narrow_clock(work: Work, device_id: int) -> bool:
    devices = work.capture[records.Device]
    return bool((devices["abilities"][devices["id"] == device_id] & Ability.NARROW_CLOCK).any())


def _apply(
    work: Work, stamps: Stamps, timed: Timed, places: _SlotPlaces, clock: _Clock, piece: I64
) -> tuple[Workgroups, bool]:
    """Also returns whether every run could be trusted."""
    rows, slot_start = places.find(piece)
    if not len(rows):
        return Workgroups.of(), True
    commands, begin, end = timed.commands, timed.begin[rows], timed.end[rows]
    begin_tick, end_tick = stamps.ticks.take(begin), stamps.ticks.take(end)
    begin_ns, end_ns = commands.start_ns[rows], commands.end_ns[rows]
    tick_ns, narrow = clock

    # A stamp waits for earlier work but holds nothing back, so on a GPU a dispatch can start at
    # any time after its submit call. A narrow clock needs the tighter bound to be unwrapped.
    earliest_ns = begin_ns if narrow else work.submitted.submit_ns[commands.submission[rows]]
    lead_ticks = (np.maximum(begin_ns - earliest_ns, 0) / tick_ns).astype(np.uint64)
    earliest_tick = begin_tick - np.minimum(lead_ticks, begin_tick)
    latest_tick = end_tick.copy() if narrow else end_tick
    if narrow and len(long := np.flatnonzero(end_ns - begin_ns > _LONG_RUN_TICKS * tick_ns)):
        own_begin_ns, own_end_ns = begin_ns[long], end_ns[long]
        after_ns, by_ns = narrowed_by_looks(
            work, rows[long], slot_start[long], own_begin_ns, own_end_ns
        )
        earliest_tick[long] += ((after_ns - own_begin_ns) / tick_ns).astype(np.uint64)
        latest_tick[long] -= ((own_end_ns - by_ns) / tick_ns).astype(np.uint64)
    values, sample_bits = (
        work.capture[records.Value].view(np.uint64),
        work.field("sample_bits", rows),
    )
    slots = decode(values, slot_start, sample_bits, earliest_tick, latest_tick, narrow)
    trusted = _in_sound_runs(slots, changes(begin))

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
    workgroups = Workgroups.of(
        start_ns=to_host(slots.sample_start_tick[kept], dispatch),
        end_ns=to_host(slots.sample_end_tick[kept], dispatch),
        command=rows[dispatch],
        unit=np.maximum(slots.sample_unit[kept], ABSENT),
    )
    return workgroups, bool(trusted.all())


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
    after_barrier = has_bits(work.field("flags", dispatches), CommandFlag.AFTER_BARRIER)
    last_barrier = np.full(stamp_count, ABSENT)
    np.maximum.at(last_barrier, begin[after_barrier], dispatches[after_barrier])
    earlier = dispatches < last_barrier[begin]
    earlier_end_ns = np.full(stamp_count, ABSENT)
    np.maximum.at(earlier_end_ns, begin[earlier], timed.commands.end_ns[dispatches[earlier]])
    start_ns = timed.commands.start_ns
    start_ns[others] = np.maximum(start_ns[others], earlier_end_ns[timed.begin[others]])
