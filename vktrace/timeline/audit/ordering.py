"""Chooses which of one queue's barriers to keep. Those that are never chosen are needless.

Two accesses conflict if they overlap and one writes. Each command is checked as it comes, against
all earlier accesses that the host has not yet waited for. If the barriers kept so far do not order
a conflict, the latest one that does is kept: being the latest, it serves the most later conflicts.
If no single barrier does, all that might matter are kept. Keeping more never undoes an ordering, so
all the others can go together.
"""

from array import array
from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from vktrace.columns import ABSENT
from vktrace.timeline.audit.stretches import Stretches
from vktrace.timeline.audit.terms import (
    ANYTHING,
    HOST,
    HOST_READ,
    OTHER,
    OTHER_READ,
    OTHER_WRITE,
    Access,
    Barrier,
    Extent,
    Place,
    Usage,
    orders,
)
from vktrace.timeline.model import Verdict

# Bounds the time for one conflict. Giving up keeps more barriers, and never fewer.
_MOST_SEARCHED = 64


@dataclass(slots=True)
class _Past:
    """The latest access of one usage to some bytes. Ordering it orders those before it too."""

    next_barrier: int
    serial: int  # of its submission
    place: Place | None  # None if unfinished accesses reached these bytes through several
    exact: bool


class _Conflict(NamedTuple):
    next_barrier: int
    earlier: Usage
    later: Usage
    extent: Extent
    certain: bool  # the accesses do overlap, and nothing else is known to order them


class Ordering:
    """Barriers are numbered as they come."""

    def __init__(self) -> None:
        self._barriers: list[Barrier] = []
        self._verdicts = bytearray()
        self._kept = array("i")
        self._open = array("i")  # not kept so far, and still in reach of later conflicts
        self._trailing = array("i")  # nothing follows them in their submission
        self._last_kept: dict[frozenset[tuple[Usage, Usage]], int] = {}
        self._after_last_command = 0
        self._past: dict[int, dict[Usage, Stretches[_Past]]] = defaultdict(dict)
        self._latest: dict[Usage, _Past] = {}
        self._latest_anywhere: dict[Usage, _Past] = {}
        self._serial = self._finished = self._perhaps_finished = self._seen = 0
        self._submission_ends: deque[tuple[int, int]] = deque()  # serial, and barriers so far
        self._first_unfinished = 0

    def begin_submission(self, serial: int, awaits_semaphore: bool) -> None:
        self._serial = serial
        if awaits_semaphore:
            self._perhaps_finished = serial - 1

    def end_submission(self) -> None:
        self._trailing.extend(range(self._after_last_command, len(self._barriers)))
        self._after_last_command = len(self._barriers)
        self._submission_ends.append((self._serial, len(self._barriers)))

    def note_seen(self, serial: int) -> None:
        """The host saw it finished. In another run it might not have been so lucky."""
        self._seen = max(self._seen, serial)
        self._perhaps_finished = max(self._perhaps_finished, serial)

    def note_awaited(self, serial: int) -> None:
        """The program waited for it, which orders it before all later submissions."""
        self._finished = max(self._finished, serial)
        while self._submission_ends and self._submission_ends[0][0] <= serial:
            self._first_unfinished = self._submission_ends.popleft()[1]
        del self._open[: bisect_left(self._open, self._first_unfinished)]
        if not self._submission_ends:
            self._past.clear()

    def add_command(self, accesses: Sequence[Access]) -> None:
        for conflict in self._all_conflicts(accesses) if self._open else ():
            self._resolve(conflict)
        for access in accesses:
            self._remember(access)
        self._after_last_command = len(self._barriers)

    def add_barrier(self, barrier: Barrier) -> None:
        number = len(self._barriers)
        # A transition reads and writes its image, at a stage that lies inside the barrier.
        opaque = barrier.does_work or barrier.extended
        if opaque:
            self.add_command(ANYTHING)
        self._barriers.append(barrier)
        self._verdicts.append(Verdict.NEEDLESS)
        self._open.append(number)
        if opaque:
            self._keep(number, Verdict.NEEDED if barrier.does_work else Verdict.UNKNOWN)
            self.add_command(ANYTHING)
        elif barrier.involves_host:
            # What the host does cannot be seen, so it is taken to read all that the barrier names.
            conflicts = self._all_conflicts(self._host_reads(barrier))
            serves = any(c.certain and orders([barrier], *c[1:4]) for c in conflicts)
            self._keep(number, Verdict.NEEDED if serves else Verdict.UNKNOWN)
            for conflict in conflicts:
                self._resolve(conflict)

    def verdicts(self) -> bytearray:
        """Work that the trace does not hold may follow the submissions that nobody saw end.

        A submission's last barriers may be meant for the host, even if they do not say so.
        """
        seen_ends = [count for serial, count in self._submission_ends if serial <= self._seen]
        self._keep_all_from(max(seen_ends, default=0))
        for number in self._trailing:
            self._verdicts[number] = max(self._verdicts[number], Verdict.UNKNOWN)
        return self._verdicts

    def _host_reads(self, barrier: Barrier) -> Iterator[Access]:
        for scope in barrier.scopes:
            place, start, end = scope.extent or Extent()
            if scope.to_stages & HOST and place:
                yield Access(HOST_READ, place, start - place.offset, end - place.offset, True)
            elif scope.to_stages & HOST:
                yield Access(HOST_READ)

    def _remember(self, access: Access) -> None:
        usage, place = access.usage, access.place
        past = self._latest[usage] = _Past(len(self._barriers), self._serial, place, access.exact)
        if not place or place.allocation == ABSENT:
            self._latest_anywhere[usage] = past
            return
        by_usage = self._past[place.allocation]
        stretches = by_usage.get(usage) or by_usage.setdefault(usage, Stretches())
        start, end = place.offset + access.start, place.offset + access.end
        for _, _, older in stretches.within(start, end):
            if older.place is not place and older.serial > self._finished:
                past = replace(past, place=None)
        stretches.put(start, end, past)

    def _all_conflicts(self, accesses: Iterable[Access]) -> list[_Conflict]:
        """The most demanding first, since their barriers may serve the others."""
        conflicts = [conflict for access in accesses for conflict in self._conflicts(access)]
        conflicts.sort(key=lambda c: (not c.certain, not c.earlier.writes, -c.next_barrier))
        return conflicts

    def _conflicts(self, access: Access) -> Iterator[_Conflict]:
        later, place = access.usage, access.place
        if later.stage == OTHER:  # it may also depend on queries, events and the like
            yield _Conflict(self._first_unfinished, OTHER_WRITE, OTHER_READ, Extent(), False)
        for earlier, latest in self._latest.items():
            if not (earlier.writes or later.writes) or self._is_behind(latest, earlier, later):
                continue
            if not place or place.allocation == ABSENT:
                for_host = later is HOST_READ and bool(latest.place and latest.place.host_visible)
                yield _Conflict(latest.next_barrier, earlier, later, Extent(), for_host)
                continue
            anywhere = self._latest_anywhere.get(earlier)
            if anywhere and not self._is_behind(anywhere, earlier, later):
                yield _Conflict(anywhere.next_barrier, earlier, later, Extent(), False)
            stretches = self._past[place.allocation].get(earlier)
            start, end = place.offset + access.start, place.offset + access.end
            for low, high, past in stretches.within(start, end) if stretches else ():
                if not self._is_behind(past, earlier, later):
                    extent = Extent(place if past.place is place else None, low, high)
                    certain = access.exact and past.exact and past.serial > self._perhaps_finished
                    yield _Conflict(past.next_barrier, earlier, later, extent, certain)

    def _is_behind(self, past: _Past, earlier: Usage, later: Usage) -> bool:
        """The quick answer for most pairs: a wait, or a kept barrier on all memory, is between."""
        if past.serial <= self._finished:
            return True
        for pairs, number in self._last_kept.items():
            if number >= past.next_barrier and (earlier, later) in pairs:
                return True
        return False

    def _resolve(self, conflict: _Conflict, visible: bool = True) -> None:
        first, earlier, later, extent, certain = conflict
        barriers, count = self._barriers, len(self._barriers)
        at = bisect_left(self._kept, first)
        kept = [barriers[number] for number in self._kept[at : at + _MOST_SEARCHED]]
        if orders(kept, earlier, later, extent, visible):
            return
        latest_first = range(count - 1, max(count - _MOST_SEARCHED, self._first_unfinished) - 1, -1)
        alone = (n for n in latest_first if orders([barriers[n]], earlier, later, extent, visible))
        chosen = next(alone, ABSENT)
        if chosen >= first:
            self._keep(chosen, Verdict.NEEDED if certain else Verdict.UNKNOWN)
            return
        # Vulkan's memory model lets a write follow one that is merely available, and many programs
        # go no further. Validation may ask for more, so where a program gives more, that stays.
        between = barriers[first : first + _MOST_SEARCHED]
        if visible and earlier.writes and later.writes and not orders(between, *conflict[1:4]):
            self._resolve(conflict, visible=False)
            return
        # The overlap may be only apparent, and hide a true one with an access from further back.
        self._keep_all_from(max(chosen, 0))

    def _keep_all_from(self, first: int) -> None:
        while self._open and self._open[-1] >= first:
            self._keep(self._open[-1], Verdict.UNKNOWN)

    def _keep(self, number: int, verdict: Verdict) -> None:
        at = bisect_left(self._open, number)
        if at == len(self._open) or self._open[at] != number:
            return
        del self._open[at]
        self._verdicts[number] = verdict
        insort(self._kept, number)
        pairs = self._barriers[number].orders_everywhere
        self._last_kept[pairs] = max(self._last_kept.get(pairs, 0), number)
