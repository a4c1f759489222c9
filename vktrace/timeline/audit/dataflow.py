"""Follows results on one queue: which command reads each, and which nobody does."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from vktrace.columns import ABSENT
from vktrace.timeline.audit.stretches import Stretches
from vktrace.timeline.audit.terms import Access


@dataclass(slots=True)
class _Result:
    """All that one command wrote."""

    command: int
    era: int
    exact: bool
    surviving_bytes: int
    perhaps_read: bool = False


class Dataflow:
    def __init__(self) -> None:
        self.readers, self.writers = array("i"), array("i")  # in pairs
        self.unread = array("i")  # commands whose every result was overwritten first
        self._results: dict[int, Stretches[_Result]] = defaultdict(Stretches)
        self._era = 0

    def expose(self) -> None:
        """The host, another queue or some unknown command may now read any result."""
        self._era += 1

    def add_command(self, command: int, accesses: Sequence[Access]) -> None:
        hidden, exact, written_bytes = False, True, 0
        sources, writes = set(), []
        for access in accesses:
            if not (place := access.place) or place.allocation == ABSENT:
                hidden = True
                continue
            results = self._results[place.allocation]
            start, end = place.offset + access.start, place.offset + access.end
            if access.usage.writes:
                writes.append((access, results, start, end))
                exact &= access.exact
                written_bytes += end - start
                continue
            for _, _, source in results.within(start, end):
                source.perhaps_read = True
                if access.exact and source.exact:
                    sources.add(source.command)
        self.writers.extend(sources)
        self.readers.extend([command] * len(sources))
        if hidden:
            self.expose()

        own = _Result(command, self._era, exact, written_bytes, hidden)
        for access, results, start, end in writes:
            for low, high, older in results.within(start, end):
                # What shows through a write with holes can no longer be followed.
                older.perhaps_read |= not access.dense or older.era != self._era or older is own
                older.surviving_bytes -= high - low
                if not older.surviving_bytes and not older.perhaps_read:
                    self.unread.append(older.command)
            results.put(start, end, own)
