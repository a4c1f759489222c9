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
from vktrace.timeline.steps.work import WorkDigest, running_sums

_MOST_PATTERNS = 8
_MOST_ANCHORS = 8  # of single submissions, and as many of pairs
_MOST_REPEATS_A_ROUND = 64  # more are steps that the program queued up
_CONVINCING_REPEATS = 10  # in a row, however much else there is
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


class _Reading(NamedTuple):
    first: I64
    stop: I64
    commonest: _Cycle
    share: float  # of the commands, in all its patterns


def divide_by_pattern(work: WorkDigest) -> Division | None:
    """Reads the work as single submissions, and as rounds: those from one wait to the next.

    Only rounds show a step that is several equal submissions, or is split anew each time. But a
    program may also wait only now and then, so they count only if they clearly repeat.
    """
    single = _read(*_sequences(work, np.arange(len(work))))
    edges = np.append(np.flatnonzero(np.append(True, work.drained[:-1])), len(work))
    if LEAST_STEPS < len(edges) <= len(work):
        exact, rough = _sequences(work, edges[:-1])
        regular = single and single.commonest.commands >= _NEARLY * work.commands.sum()
        rounds = _read(exact, exact if regular else rough)
        if rounds and _beats(rounds, single):
            return Division("pattern", edges[rounds.first], edges[rounds.stop])
    if single is None:
        return None
    in_a_row = np.count_nonzero(np.diff(single.commonest.starts) == single.commonest.length)
    convincing = single.share >= 0.5 or in_a_row >= _CONVINCING_REPEATS
    return Division("pattern", single.first, single.stop) if convincing else None


def _beats(rounds: _Reading, single: _Reading | None) -> bool:
    if single is None:
        return rounds.share >= 0.5
    queued_up = len(single.first) > _MOST_REPEATS_A_ROUND * len(rounds.first)
    return rounds.share >= _NEARLY * single.share and not queued_up


def _sequences(work: WorkDigest, firsts: I64) -> tuple[_Sequence, _Sequence]:
    """The work in groups that begin at `firsts`: by how often each kernel runs, and by which do."""
    exact = _Sequence(
        signature=np.add.reduceat(work.signature, firsts),
        commands=np.add.reduceat(work.commands, firsts),
        drained=work.drained[np.append(firsts[1:], 0) - 1],
        idle_ns=work.submit_ns[firsts] - work.end_ns[firsts - 1],
    )
    kernel_set = np.bitwise_or.reduceat(work.kernel_set, firsts)
    return exact, exact._replace(signature=(kernel_set ^ kernel_set >> 31) * _SCRAMBLE)


def _read(exact: _Sequence, rough: _Sequence) -> _Reading | None:
    """Takes out the commonest pattern, then the commonest in what is left, and so on."""
    left, commands = np.arange(len(exact.signature)), starts_of(exact.commands)
    cycles: list[_Cycle] = []
    firsts, stops = [], []
    while len(cycles) < _MOST_PATTERNS and (
        cycle := _finest_cycle(exact.take(left), rough.take(left))
    ):
        if cycles and cycles[0].waited and not cycle.waited:
            break  # where the program waits for its steps, this is only a part of one
        first, last = left[cycle.starts], left[cycle.starts + cycle.length - 1]
        unbroken = last - first < cycle.length  # by the steps that were taken out before
        cycles.append(cycle)
        firsts.append(first[unbroken])
        stops.append(last[unbroken] + 1)
        left = np.delete(left, expand_ranges(cycle.starts, np.full(len(first), cycle.length)))
    if not cycles:
        return None
    # The stable sort merges runs that are already in order.
    first, stop = (np.sort(np.concatenate(runs), kind="stable") for runs in (firsts, stops))
    return _Reading(first, stop, cycles[0], (commands[stop] - commands[first]).sum() / commands[-1])


def _finest_cycle(exact: _Sequence, rough: _Sequence) -> _Cycle | None:
    """Where a solver's iterations or a frame's draws vary in number, the rough view repeats."""
    cycle = _best_cycle(exact)
    if cycle is None or cycle.commands < _NEARLY * exact.commands.sum():
        loose = _best_cycle(rough)
        if loose and (cycle is None or cycle.commands < _NEARLY * loose.commands):
            return loose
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
