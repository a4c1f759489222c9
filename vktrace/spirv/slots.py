"""Turns the slots that rewritten shaders filled into times on the timestamp clock."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from vktrace.capture.slot_sizes import (
    LEAN_SLOT,
    SLOT_HEADER_WORDS,
    SLOT_MAX_SAMPLE_BITS,
    SLOT_SAMPLE_WORDS,
)
from vktrace.columns import I32, I64, U8, U64, Mask
from vktrace.spirv.lean_probe import END_WORD, START_WORD
from vktrace.spirv.probe import NARROW_BITS
from vktrace.spirv.workgroup_probe import FIRST_UNIT, GROUPS_WORD, UNIT_BITS

# A shader's clock may move in coarser steps than the timestamps, and so read a little outside them.
CLOCK_STEP_TICKS = 1024

_WRAP_TICKS = 1 << NARROW_BITS
# A narrow clock may wrap unseen in a gap this long. The margin is for the time to start and stamp.
_SILENCE_TICKS = _WRAP_TICKS - (1 << 26)
_CHUNK_ENTRIES = 1 << 16  # keeps temporary arrays in the processor's cache
_ROOMY_ENTRIES = 1 << 21  # a run with more keeps only every so many workgroups
_LEAST_SAMPLES = 16  # of a dispatch that is thinned


@dataclass(eq=False)
class Slots:
    """A row for each dispatch, and `sample_*` rows for the kept workgroups of the valid ones."""

    start_tick: U64  # 0 where not valid
    end_tick: U64
    valid: Mask
    written: Mask
    groups: I64  # 0 where not written, or not counted
    sampled: Mask  # only some of its workgroups were kept
    sample_dispatch: I32
    sample_start_tick: U64
    sample_end_tick: U64
    sample_unit: I32  # -1 if unknown


def decode(
    values: U64, slot_start: I64, sample_bits: U8, begin_tick: U64, end_tick: U64, narrow: bool
) -> Slots:
    """Decode one device's dispatches, in execution order.

    `slot_start` indexes `values`. The ticks bound the run that holds each dispatch.
    """
    bits = np.minimum(sample_bits, SLOT_MAX_SAMPLE_BITS)
    capacity = np.int64(1) << bits.astype(np.int64)
    slot_end = slot_start + SLOT_HEADER_WORDS + capacity * SLOT_SAMPLE_WORDS
    rows = np.flatnonzero((slot_start >= 0) & (slot_end <= len(values)) & (bits == sample_bits))
    slots = _read_slots(values, slot_start, capacity, rows)
    is_stored = (slot_start >= 0) & (slot_start + END_WORD < len(values))
    lean = np.flatnonzero(is_stored & (sample_bits == LEAN_SLOT))
    _read_lean_slots(slots, values, lean, slot_start[lean])
    _place(slots, narrow, begin_tick, end_tick)
    return slots


def _read_lean_slots(slots: Slots, values: U64, rows: I64, slot_start: I64) -> None:
    start_word, end = values[slot_start + START_WORD], values[slot_start + END_WORD]
    slots.start_tick[rows], slots.end_tick[rows] = ~start_word, end
    slots.written[rows] = (start_word | end) != 0
    slots.valid[rows] = (start_word != 0) & (~start_word <= end)


def _read_slots(values: U64, slot_start: I64, capacity: I64, rows: I64) -> Slots:
    """Times are still as the shader read them, and `valid` says only that a slot is whole."""
    count, entries = len(slot_start), int(capacity[rows].sum())
    step = max(-(-entries // _ROOMY_ENTRIES), 1)
    limit = min(entries, entries // step + 2 * _LEAST_SAMPLES * len(rows))
    per_dispatch = (np.uint64, np.uint64, np.bool_, np.bool_, np.int64, np.bool_)
    per_sample = (np.int32, np.uint64, np.uint64, np.int32)
    columns: list[Any] = [np.zeros(count, dtype) for dtype in per_dispatch]
    slots = Slots(*columns, *(np.empty(limit, dtype) for dtype in per_sample))
    cuts = range(_CHUNK_ENTRIES, entries, _CHUNK_ENTRIES)
    kept = 0
    for chunk in np.split(rows, np.searchsorted(np.cumsum(capacity[rows]), cuts)):
        kept += _read_chunk(slots, kept, values, chunk, slot_start[chunk], capacity[chunk], step)
    _keep_samples(slots, slice(kept))
    return slots


def _read_chunk(
    slots: Slots, kept: int, values: U64, rows: I64, slot_start: I64, capacity: I64, step: int
) -> int:
    """Fill in `rows`, and samples from `kept` on. Returns the number of those."""
    first = np.cumsum(capacity) - capacity
    entry = np.arange(capacity.sum())
    word = np.repeat(slot_start + SLOT_HEADER_WORDS - first * SLOT_SAMPLE_WORDS, capacity)
    word += entry * SLOT_SAMPLE_WORDS
    start_word, end = values[word], values[word + 1]
    groups = values[slot_start + GROUPS_WORD].view(np.int64)
    sampled = groups != 0
    own = ~np.repeat(sampled, capacity) | ((entry - np.repeat(first, capacity)) % 2 == 0)
    own &= np.repeat(capacity > sampled, capacity)  # a lone entry cannot be spared
    # An entry's own start has lost its top bits, which its end still has.
    duration = ((end << UNIT_BITS) - (start_word >> UNIT_BITS << UNIT_BITS)).view(np.int64)
    start = np.where(own, end - (duration >> UNIT_BITS).view(np.uint64), ~start_word)
    started, ended = start_word != 0, end != 0
    broken = np.where(started, start > end, own & ended) | (started & ~ended)
    own &= ended
    start[~started] = np.iinfo(np.uint64).max

    slots.start_tick[rows] = np.minimum.reduceat(start, first)
    slots.end_tick[rows] = np.maximum.reduceat(end, first)
    slots.written[rows] = np.logical_or.reduceat(started | ended, first)
    began = np.logical_or.reduceat(started, first)
    slots.valid[rows] = began & ~np.logical_or.reduceat(broken, first)
    owners = np.add.reduceat(own, first, dtype=np.int64)
    slots.groups[rows] = np.where(sampled, groups, owners)
    if step > 1:
        steps = np.clip(owners // _LEAST_SAMPLES, 1, step)
        # The pick moves from one dispatch to the next, so that no workgroup is always left out.
        rank = np.cumsum(own) + np.repeat(rows + owners - np.cumsum(owners), capacity)
        own &= rank % np.repeat(steps, capacity) == 0
        owners = np.add.reduceat(own, first, dtype=np.int64)
        sampled |= steps > 1
    slots.sampled[rows] = sampled

    samples = slice(kept, kept + int(owners.sum()))
    slots.sample_dispatch[samples] = np.repeat(rows, owners)
    slots.sample_start_tick[samples] = start[own]
    slots.sample_end_tick[samples] = end[own]
    slots.sample_unit[samples] = start_word[own] & ((1 << UNIT_BITS) - 1)
    slots.sample_unit[samples] -= FIRST_UNIT
    return samples.stop - samples.start


def _keep_samples(slots: Slots, which: Mask | slice) -> None:
    for spec in fields(slots):
        if spec.name.startswith("sample_"):
            setattr(slots, spec.name, getattr(slots, spec.name)[which])


def _place(slots: Slots, narrow: bool, begin_tick: U64, end_tick: U64) -> None:
    """Move times to the timestamp clock, and drop those that cannot be shown to belong there."""
    opens = begin_tick - CLOCK_STEP_TICKS
    room = (end_tick - opens).view(np.int64) + CLOCK_STEP_TICKS
    delay = (slots.start_tick - opens).view(np.int64)
    length = (slots.end_tick - slots.start_tick).view(np.int64)
    slots.valid &= (begin_tick <= end_tick) & (length >= 0)
    wrapping = np.flatnonzero(narrow & slots.valid)
    if len(wrapping):
        delay[wrapping], slots.valid[wrapping] = _unwrap(
            delay[wrapping], length[wrapping], room[wrapping], begin_tick[wrapping]
        )
    slots.valid &= (delay >= 0) & (delay <= room) & (length <= room - delay)

    shift = opens + delay.view(np.uint64) - slots.start_tick
    start, end = slots.start_tick + shift, slots.end_tick + shift
    slots.start_tick = np.clip(start, begin_tick, end_tick) * slots.valid
    slots.end_tick = np.clip(end, begin_tick, end_tick) * slots.valid
    if (slots.written != slots.valid).any():
        _keep_samples(slots, slots.valid[slots.sample_dispatch])
    clipped = slots.valid & ((start != slots.start_tick) | (end != slots.end_tick))
    dispatch = slots.sample_dispatch
    for ticks in (slots.sample_start_tick, slots.sample_end_tick):
        if len(wrapping):
            ticks += shift[dispatch]
        if clipped.any():
            np.clip(ticks, begin_tick[dispatch], end_tick[dispatch], out=ticks)


def _unwrap(delay: I64, length: I64, room: I64, run_begin: U64) -> tuple[I64, Mask]:
    """Each start's delay after its run opens, from the low bits alone, and whether it is sure."""
    delay = delay % _WRAP_TICKS
    short = room - length < _SILENCE_TICKS  # there is no room for a second answer
    is_first = np.append(True, run_begin[1:] != run_begin[:-1])
    first, run = np.flatnonzero(is_first), np.cumsum(is_first) - 1

    # In a longer run, lay the dispatches end to end as early as their low bits allow.
    # If that leaves no room for another wrap, nothing else fits.
    gap = np.where(is_first, delay, delay - np.roll(delay + length, 1)) % _WRAP_TICKS
    reach = np.cumsum(gap + length)
    chained = reach - length - (reach - length - gap)[first][run]
    slack = np.maximum.reduceat(room, first) - np.add.reduceat(gap + length, first)
    longest_gap = np.maximum(np.maximum.reduceat(gap, first), slack)
    sure = short | ((slack >= 0) & (longest_gap < _SILENCE_TICKS))[run]

    # A clock with no link to the timestamps fits a short run only by chance.
    checked = np.logical_or.reduceat(short, first)
    missed = np.logical_or.reduceat(short & (delay + length > room), first)
    linked = 2 * missed.sum() <= checked.sum()
    return np.where(short, delay, chained), sure & linked
