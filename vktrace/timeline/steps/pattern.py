"""Finds steps as the runs of submissions that repeat.

Some submission, or pair of neighbours, comes just once in each step. Such an anchor is known by its
recurrences: between one and the next lies the same work. That gives the step's length, and the
program's waits then tell where in the cycle it begins.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vktrace.columns import I64, U64, Mask, expand_ranges, starts_of
from vktrace.timeline.steps.table import LEAST_STEPS, Division
from vktrace.timeline.steps.work import Work, running_sums

_MOST_PATTERNS = 12
_MOST_ANCHORS = 8  # of single submissions, and as many of pairs
_SAMPLE = 1 << 14  # submissions in which anchors are compared
_NEARLY = 0.9
# A prompt and its tokens repeat too, as a request. The tokens are the steps if the program waits
# for each, and they are at least this many to a request and this share of its commands.
_LEAST_INNER_STEPS = 4
_LEAST_INNER_SHARE = 0.75
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # any large odd number


class _Cycle(NamedTuple):
    starts: I64  # of its repeats, which do not overlap
    length: int
    commands: int  # in all its repeats
    waited: bool  # the program waits for each repeat before it submits the next


class _Sequence(NamedTuple):
    signature: U64
    commands: I64
    drained: Mask
    idle_ns: I64  # before each submission

    def take(self, rows: I64 | slice) -> "_Sequence":
        signature, commands, drained, idle_ns = self
        return _Sequence(signature[rows], commands[rows], drained[rows], idle_ns[rows])


def divide_by_pattern(work: Work) -> Division | None:
    """Takes out the commonest pattern, then the commonest in what is left, and so on."""
    idle_ns = work.submit_ns - np.roll(work.end_ns, 1)
    exact = _Sequence(work.signature, work.commands, work.drained, idle_ns)
    rough = exact._replace(signature=(work.kernel_set ^ work.kernel_set >> 31) * _SCRAMBLE)
    left = np.arange(len(work))
    firsts, stops, explained, waits_for_steps = [], [], 0, False
    for _ in range(_MOST_PATTERNS):
        cycle = _best_reading(exact.take(left), rough.take(left))
        # Where the program waits for its steps, what repeats with no wait is only part of one.
        if cycle is None or (waits_for_steps and not cycle.waited):
            break
        waits_for_steps = cycle.waited
        first, last = left[cycle.starts], left[cycle.starts + cycle.length - 1]
        unbroken = last - first < cycle.length  # by the steps that were taken out before
        firsts.append(first[unbroken])
        stops.append(last[unbroken] + 1)
        explained += cycle.commands * int(unbroken.sum()) // len(unbroken)
        lengths = np.full(len(first), cycle.length)
        left = np.delete(left, expand_ranges(cycle.starts, lengths))
    if not firsts or 2 * explained < work.commands.sum():
        return None
    return Division("pattern", np.sort(np.concatenate(firsts)), np.sort(np.concatenate(stops)))


def _best_reading(exact: _Sequence, rough: _Sequence) -> _Cycle | None:
    """Tells submissions apart as finely as still lets them repeat."""
    cycle = _best_cycle(exact)
    if cycle is None or cycle.commands < _NEARLY * exact.commands.sum():
        # A solver's iterations, or a frame's draws, vary in number from step to step.
        loose = _best_cycle(rough)
        if loose and (cycle is None or cycle.commands < _NEARLY * loose.commands):
            return loose
    if cycle and not cycle.waited and exact.drained.sum() >= LEAST_STEPS:
        # Only the waits show a step that is several equal submissions.
        waits = _best_cycle(exact._replace(signature=exact.signature + exact.drained * _SCRAMBLE))
        if waits and waits.waited and waits.commands >= _NEARLY * cycle.commands:
            return waits
    return cycle


def _best_cycle(whole: _Sequence) -> _Cycle | None:
    skipped = max(len(whole.signature) - _SAMPLE, 0) // 2
    sample = whole.take(slice(skipped, skipped + _SAMPLE))
    cycles = [cycle for at in _anchors(sample.signature) if (cycle := _cycle_at(sample, at))]
    if not cycles:
        return None
    outer = max(cycles, key=lambda cycle: (cycle.commands, len(cycle.starts)))
    inner = [
        cycle
        for cycle in cycles
        if cycle.waited
        and len(cycle.starts) >= _LEAST_INNER_STEPS * len(outer.starts)
        and cycle.commands >= _LEAST_INNER_SHARE * outer.commands
    ]
    best = max(inner, key=lambda cycle: cycle.commands, default=outer)
    return _repeats(whole, skipped + int(best.starts[0]), best.length) if skipped else best


def _anchors(signature: U64) -> Iterator[I64]:
    """The places of each likely anchor. Those that come equally often would tell the same."""
    for keys in signature, signature[:-1] * _SCRAMBLE + signature[1:]:
        distinct, counts = np.unique(keys, return_counts=True)
        frequencies, examples, sharing = np.unique(counts, return_index=True, return_counts=True)
        held = np.where(frequencies >= LEAST_STEPS, frequencies * sharing, 0)
        for choice in np.argsort(-held)[: min(_MOST_ANCHORS, np.count_nonzero(held))]:
            yield np.flatnonzero(keys == distinct[examples[choice]])


def _cycle_at(sequence: _Sequence, anchors: I64) -> _Cycle | None:
    between = np.diff(running_sums(sequence.signature)[anchors])
    _, which = np.unique(between, return_inverse=True)
    commands = np.diff(starts_of(sequence.commands)[anchors])
    usual = np.flatnonzero(which == np.bincount(which, commands).argmax())
    length = int(anchors[usual[0] + 1] - anchors[usual[0]])
    starts = anchors[usual]
    starts = starts[starts + length <= len(sequence.signature)]
    cycle = _repeats(sequence, _beginning(sequence, starts, length), length)
    return cycle if len(cycle.starts) >= LEAST_STEPS else None


def _beginning(sequence: _Sequence, starts: I64, length: int) -> int:
    """Where one step begins, given whole turns of the cycle that begin anywhere in it."""
    signature, first = sequence.signature, int(starts[0])
    # A loop begins at the start of a step, so go back to where the repeating began.
    earlier = np.arange(max(first - length + 1, 0), first)
    differing = earlier[signature[earlier] != signature[earlier + length]]
    opening = int(differing[-1]) + 1 if len(differing) else first - len(earlier)

    places = starts[:, None] + np.arange(length)
    follows_wait = sequence.drained[places - 1].mean(axis=0) >= _NEARLY
    if follows_wait[(opening - first) % length] or not follows_wait.any():
        return opening
    idle_ns = np.median(sequence.idle_ns[places], axis=0)
    begin = first + int(np.where(follows_wait, idle_ns, -np.inf).argmax())
    return begin if begin + length <= len(signature) else opening


def _repeats(sequence: _Sequence, example: int, length: int) -> _Cycle:
    """Every run of submissions like the one at `example`."""
    signature, sums = sequence.signature, running_sums(sequence.signature)
    between = sums[length:] - sums[:-length]
    alike = between == between[example]
    for offset in {0, min(1, length - 1), length // 2, length - 1}:
        alike &= signature[offset:][: len(alike)] == signature[example + offset]
    starts = np.flatnonzero(alike)
    starts = starts[np.diff(starts, prepend=-length) >= length]
    commands = starts_of(sequence.commands)
    waited = sequence.drained[starts + length - 1].mean() >= _NEARLY
    return _Cycle(starts, length, int((commands[starts + length] - commands[starts]).sum()), waited)
