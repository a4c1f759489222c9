"""A value for each stretch of an allocation's bytes."""

from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

V = TypeVar("V")


class Stretches(Generic[V]):
    """They are in order, and never overlap: a new one cuts those that it meets."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._values: list[V] = []

    def within(self, start: int, end: int) -> list[tuple[int, int, V]]:
        """The parts of stretches that lie in a range."""
        starts, ends, values = self._starts, self._ends, self._values
        first = bisect_right(ends, start)
        if first < len(ends) and starts[first] <= start < end <= ends[first]:  # the usual case
            return [(start, end, values[first])]
        met = range(first, bisect_left(starts, end))
        return [(max(starts[i], start), min(ends[i], end), values[i]) for i in met]

    def put(self, start: int, end: int, value: V) -> None:
        starts, ends, values = self._starts, self._ends, self._values
        first = bisect_right(ends, start)
        if first < len(ends) and starts[first] == start and ends[first] == end:  # the usual case
            values[first] = value
            return
        stop, pieces = bisect_left(starts, end), [(start, end, value)]
        if first < stop and starts[first] < start:
            pieces.insert(0, (starts[first], start, values[first]))
        if first < stop and ends[stop - 1] > end:
            pieces.append((end, ends[stop - 1], values[stop - 1]))
        starts[first:stop], ends[first:stop], values[first:stop] = zip(*pieces, strict=True)
