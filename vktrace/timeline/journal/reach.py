"""Joins what a dispatch did with each binding to the resources that were bound there."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vktrace.columns import ABSENT
from vktrace.timeline.audit.terms import ANYTHING, STORAGE_READ, STORAGE_WRITE, Access
from vktrace.timeline.journal.descriptors import READS, Bound
from vktrace.timeline.journal.objects import View
from vktrace.timeline.journal.recordings import Command
from vktrace.timeline.model import Resource, Tallies, TallyBindings

_REMEMBERED = 1 << 12
_LONGEST_RANGE_BYTES = 1 << 32  # a shader counts its offsets in 32 bits


class _Traffic(NamedTuple):
    """A row of the tally bindings."""

    resource: int
    set: int
    binding: int
    element: int
    bytes_read: int
    bytes_written: int
    start_byte: int
    end_byte: int


class Reach:
    def __init__(self, tallies: Tallies, bindings: TallyBindings) -> None:
        self._counted = (tallies.bytes_read != ABSENT) & (tallies.bytes_written != ABSENT)
        self._columns = [getattr(bindings, name) for name in _Traffic._fields]
        self._edges = np.searchsorted(bindings.tally, np.arange(len(tallies) + 1))
        self._traffic = lru_cache(_REMEMBERED)(self._read_traffic)
        self._accesses = lru_cache(_REMEMBERED)(self._find_accesses)

    def of_dispatch(self, command: Command, tally: int) -> tuple[Access, ...]:
        if command.sets is None:
            return ANYTHING
        versions = tuple(bound.set.version for bound in command.sets if bound)
        return self._accesses(command.accesses, command.sets, tally, versions)

    def _find_accesses(
        self,
        own: tuple[Access, ...],
        sets: tuple[Bound | None, ...],
        tally: int,
        _versions: tuple[int, ...],  # so that what is remembered lapses when a set changes
    ) -> tuple[Access, ...]:
        if not all(bound.set.layout.is_followed for bound in sets if bound):
            return ANYTHING
        if tally == ABSENT or not self._counted[tally]:
            return (*own, *_anywhere(sets))
        accesses = list(own)
        for traffic in self._traffic(tally):
            known = traffic.resource != Resource.POINTER and 0 <= traffic.set < len(sets)
            bound = sets[traffic.set] if known else None
            if bound and traffic.binding in bound.set.layout.bindings:
                accesses += _through(bound, traffic)
            else:
                accesses += _anywhere(sets)
        return tuple(accesses)

    def _read_traffic(self, tally: int) -> list[_Traffic]:
        rows = slice(self._edges[tally], self._edges[tally + 1])
        every = map(_Traffic, *(column[rows].tolist() for column in self._columns))
        return [traffic for traffic in every if traffic.bytes_read or traffic.bytes_written]


def _anywhere(sets: tuple[Bound | None, ...]) -> Iterator[Access]:
    """All that a compute shader might do with these sets, or through addresses."""
    kinds = {each.type for bound in sets if bound for each in bound.set.layout.bindings.values()}
    reads = [READS[kind] for kind in sorted(kinds) if kind in READS]
    return map(Access, dict.fromkeys((STORAGE_WRITE, STORAGE_READ, *reads)))


def _through(bound: Bound, traffic: _Traffic) -> Iterator[Access]:
    read = READS.get(bound.set.layout.bindings[traffic.binding].type)
    if read is None:  # an inline block, which is no resource
        return
    element = None if traffic.element == ABSENT else traffic.element
    for view in bound.views(traffic.binding, element):
        start, end, exact = _range(view, traffic)
        where = traffic.set, traffic.binding
        if traffic.bytes_read:
            # One range stands for reads and writes, so each may be narrower than it.
            sure = exact and traffic.bytes_read != ABSENT
            yield Access(read, view.place, start, end, sure, False, *where)
        if traffic.bytes_written:
            sure = exact and traffic.bytes_written != ABSENT
            dense = sure and not traffic.bytes_read and traffic.bytes_written == end - start
            yield Access(STORAGE_WRITE, view.place, start, end, sure, dense, *where)


def _range(view: View, traffic: _Traffic) -> tuple[int, int, bool]:
    """The bytes of the resource that were touched, and whether that is more than a bound."""
    has_range = traffic.resource == Resource.BUFFER and 0 <= traffic.start_byte < traffic.end_byte
    if not has_range or view.end - view.start > _LONGEST_RANGE_BYTES:
        return view.start, view.end, False
    start, end = view.start + traffic.start_byte, view.start + traffic.end_byte
    if end > view.end:  # an access out of bounds may land anywhere in the buffer
        return 0, view.place.bytes if view.place else 0, False
    return start, end, traffic.element != ABSENT
