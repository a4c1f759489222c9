"""Gives a timed run the verdicts and dependencies of the same work in an inspected run."""

from dataclasses import replace

import numpy as np

from vktrace.columns import ABSENT, I64, U8, StringTable, pick
from vktrace.timeline.model import Dependencies, TimelineData, Trait, Verdict


def with_audit(timed: TimelineData, inspected: TimelineData, partners: I64) -> TimelineData:
    """`partners` has each timed command's row in the inspected run, or ABSENT."""
    own_rows = np.full(len(inspected.commands) + 1, ABSENT, np.int32)
    paired = np.flatnonzero(partners != ABSENT)
    own_rows[partners[paired]] = paired
    reader = own_rows[inspected.dependencies.reader]
    writer = own_rows[inspected.dependencies.writer]
    in_order = (writer != ABSENT) & (writer < reader)
    unread = pick(inspected.commands.traits, partners, 0) & np.uint8(Trait.UNREAD)
    return replace(
        timed,
        commands=replace(timed.commands, traits=timed.commands.traits | unread),
        barriers=replace(timed.barriers, verdict=_verdicts(timed, inspected, partners)),
        dependencies=Dependencies.of(reader=reader[in_order], writer=writer[in_order]),
    )


def neighbours(timeline: TimelineData) -> tuple[I64, I64]:
    """The command before each barrier on its queue, and the one after. Either may be ABSENT."""
    commands, barriers, queues = timeline.commands, timeline.barriers, timeline.submissions.queue
    rows = np.flatnonzero(~commands.is_holder)
    after_all = np.searchsorted(commands.submission, barriers.submission, "right")
    edge = np.where(barriers.next_command == ABSENT, after_all, barriers.next_command)
    place = np.searchsorted(rows, edge)
    before, after = pick(rows, place - 1), pick(rows, place)
    for side in before, after:
        side[pick(queues, pick(commands.submission, side)) != queues[barriers.submission]] = ABSENT
    return before, after


def _verdicts(timed: TimelineData, inspected: TimelineData, partners: I64) -> U8:
    """Barriers pair up where both runs have as many, of the same stages, between two partners."""
    verdicts = np.full(len(timed.barriers), Verdict.UNKNOWN, np.uint8)
    if not len(inspected.barriers):
        return verdicts
    own_sides, their_sides = neighbours(timed), neighbours(inspected)
    own_places, their_places = _places(*own_sides), _places(*their_sides)
    sides = [pick(partners, side) for side in own_sides]
    first, count = _find(their_places, _places(*sides))
    own_first, own_count = _find(own_places, own_places)
    twin = np.minimum(first + np.arange(len(verdicts)) - own_first, len(their_places) - 1)

    same = count == own_count
    for own, partner, theirs in zip(own_sides, sides, their_sides, strict=True):
        same &= (partner == theirs[twin]) & ((own == ABSENT) == (partner == ABSENT))
    texts = StringTable(timed.strings)
    stages, which = np.unique(inspected.barriers.stages[twin], return_inverse=True)
    same &= texts.add_all(inspected.strings[n] for n in stages)[which] == timed.barriers.stages
    verdicts[same] = inspected.barriers.verdict[twin[same]]
    return verdicts


def _places(before: I64, after: I64) -> I64:
    """A number for the gap between two commands, which rises with their rows."""
    return np.where(after == ABSENT, 2 * before + 1, 2 * after)


def _find(places: I64, wanted: I64) -> tuple[I64, I64]:
    """The first barrier at each wanted place, and how many are there."""
    first = np.searchsorted(places, wanted)
    return first, np.searchsorted(places, wanted, "right") - first
