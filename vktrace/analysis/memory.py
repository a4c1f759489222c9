"""Who held each heap's memory at its peak, and what was never used or never freed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vktrace.columns import ABSENT, I64, Mask, number_distinct, pick, referred
from vktrace.timeline.model import (
    DEVICE_LOCAL,
    Allocations,
    Resource,
    Resources,
    Seen,
    TimelineData,
)
from vktrace.timeline.titles import span_titles
from vktrace.timeline.window import is_cut
from vktrace.units import NEVER_NS

_VACANT = "no buffer or image"
_TRANSFER_BITS = 0x3  # which nearly every resource has
_USAGES: dict[int, dict[int, str]] = {
    Resource.BUFFER: {
        0x20: "storage",
        0x10: "uniform",
        0xC: "texel",
        0x80: "vertex",
        0x40: "index",
        0x100: "indirect",
        0x100000: "acceleration structure",
        0x600000: "descriptor",
    },
    Resource.IMAGE: {0x8: "storage", 0x4: "sampled", 0x10: "colour", 0x20: "depth"},
}
_MOST_USAGES = 2


class Origin(NamedTuple):
    """What a user knows a buffer, an image or an allocation by."""

    name: str | None
    usage: str
    span: str | None

    @property
    def title(self) -> str:
        what = f"{self.name} ({self.usage})" if self.name else self.usage
        return f"{what}, made in {self.span}" if self.span else what


@dataclass(frozen=True)
class Holding:
    """Buffers, images or allocations of one origin."""

    name: str | None
    usage: str
    span: str | None
    count: int
    bytes: int


@dataclass(frozen=True)
class HeapSummary:
    """Each list has the largest first."""

    device: int
    heap: int
    place: str  # "device" or "host" on a discrete GPU, or else "shared"
    peak_bytes: int
    at_peak: list[Holding]  # adds up to peak_bytes
    never_used: list[Holding]  # by the GPU
    never_freed: list[Holding]
    # The bytes that those two lists cannot speak for.
    use_unknown_bytes: int
    end_unknown_bytes: int


class Origins:
    def __init__(self, timeline: TimelineData) -> None:
        # ABSENT picks the last of each.
        self._names = [*timeline.strings, None]
        self._spans = [*span_titles(timeline), None]
        self._allocations, self._resources = timeline.allocations, timeline.resources

    def of_allocation(self, row: int) -> Origin:
        allocations = self._allocations
        return Origin(
            self._names[allocations.name[row]], _VACANT, self._spans[allocations.span[row]]
        )

    def of_resource(self, row: int) -> Origin:
        """One that is bound. If it has no name, it goes by that of its allocation."""
        resources = self._resources
        name = self._names[resources.name[row]]
        return Origin(
            name or self.of_allocation(resources.allocation[row]).name,
            _usage_text(resources.kind[row], int(resources.usage[row])),
            self._spans[resources.span[row]],
        )


def _usage_text(kind: int, usage: int) -> str:
    words = [word for bits, word in _USAGES[kind].items() if usage & bits]
    if not words and usage & _TRANSFER_BITS:
        words = ["transfer"]
    # Some libraries ask for every usage, which tells nothing.
    text = "/".join(words) if len(words) <= _MOST_USAGES else "general"
    return f"{text} {Resource(kind).name.lower()}".lstrip()


def in_host_memory(timeline: TimelineData) -> Mask:
    """The allocations that lie across the bus from a discrete GPU."""
    allocations = timeline.allocations
    is_discrete = np.array([device.discrete for device in timeline.devices], np.bool_)
    is_local = (allocations.properties & DEVICE_LOCAL) != 0
    across: Mask = pick(is_discrete, allocations.device, False) & ~is_local
    return across


def summarise_heaps(timeline: TimelineData) -> list[HeapSummary]:
    """The highest peak first. A cut trace has none, since it lacks what its commands left alone."""
    allocations = timeline.allocations
    if not len(allocations) or is_cut(timeline):
        return []
    heap_of, examples = number_distinct(allocations.device, allocations.heap)
    lives = _Lives(timeline)
    heaps = [lives.summary(heap_of == heap, row) for heap, row in enumerate(examples.tolist())]
    return sorted(heaps, key=lambda heap: -heap.peak_bytes)


class _Lives:
    def __init__(self, timeline: TimelineData) -> None:
        self._timeline, self._origins = timeline, Origins(timeline)
        self._allocations, self._resources = timeline.allocations, timeline.resources
        allocations, resources = self._allocations, self._resources
        self._freed_ns = _ends_ns(allocations)
        # A buffer holds memory only while both exist.
        allocated_ns = pick(allocations.created_ns, resources.allocation)
        self._from_ns = np.maximum(resources.created_ns, allocated_ns)
        to_ns = np.minimum(_ends_ns(resources), pick(self._freed_ns, resources.allocation))
        self._to_ns = np.maximum(self._from_ns, to_ns)

    def summary(self, own: Mask, example: int) -> HeapSummary:
        """Of one heap, given its allocations and the row of one of them."""
        timeline, allocations = self._timeline, self._allocations
        peak_ns = self._peak_ns(own)
        live = own & (allocations.created_ns <= peak_ns) & (peak_ns < self._freed_ns)
        holding = (self._from_ns <= peak_ns) & (peak_ns < self._to_ns)
        knows_use = own & ((allocations.seen & Seen.ALL_USE) != 0)
        knows_end = own & ((allocations.seen & Seen.WHOLE_LIFE) != 0)
        unfreed = own & (allocations.freed_ns == ABSENT)
        device, place = int(allocations.device[example]), "shared"
        if device != ABSENT and timeline.devices[device].discrete:
            place = "host" if in_host_memory(timeline)[example] else "device"
        return HeapSummary(
            device=device,
            heap=int(allocations.heap[example]),
            place=place,
            peak_bytes=int(allocations.bytes[live].sum()),
            at_peak=_holdings(self._shares(live, holding)),
            never_used=_holdings(self._unused(knows_use)),
            never_freed=_holdings(self._shares(unfreed & knows_end, self._to_ns == NEVER_NS)),
            use_unknown_bytes=int(allocations.bytes[own & ~knows_use].sum()),
            end_unknown_bytes=int(allocations.bytes[unfreed & ~knows_end].sum()),
        )

    def _inside(self, allocations: Mask) -> Mask:
        return pick(allocations, self._resources.allocation, False)

    def _peak_ns(self, own: Mask) -> int:
        """Of the moments with the most allocated, the first with the most in buffers and images.

        The peak begins as an allocation is made, which is before anything can be bound to it.
        """
        allocations, inside = self._allocations, self._inside(own)
        made_ns, bound_ns = allocations.created_ns[own], self._from_ns[inside]
        moments_ns = np.union1d(made_ns, bound_ns)
        allocated = _alive_bytes(made_ns, self._freed_ns[own], allocations.bytes[own], moments_ns)
        bound = _alive_bytes(
            bound_ns, self._to_ns[inside], self._resources.bytes[inside], moments_ns
        )
        at_peak = allocated == allocated.max()
        return int(moments_ns[at_peak][bound[at_peak].argmax()])

    def _shares(self, shared: Mask, holding: Mask) -> Iterator[tuple[Origin, int]]:
        """Share out some allocations' bytes. Those that several resources alias go to the first."""
        resources, sizes = self._resources, self._allocations.bytes
        vacant_bytes = sizes * shared
        reached: dict[int, int] = defaultdict(int)
        rows = np.flatnonzero(holding & self._inside(shared))
        for row in rows[np.argsort(resources.offset[rows], kind="stable")].tolist():
            allocation, offset = int(resources.allocation[row]), int(resources.offset[row])
            end = min(offset + int(resources.bytes[row]), int(sizes[allocation]))
            own_bytes = max(end - max(offset, reached[allocation]), 0)
            reached[allocation] = max(reached[allocation], end)
            vacant_bytes[allocation] -= own_bytes
            yield self._origins.of_resource(row), own_bytes
        for row in np.flatnonzero(vacant_bytes).tolist():
            yield self._origins.of_allocation(row), int(vacant_bytes[row])

    def _unused(self, known: Mask) -> Iterator[tuple[Origin, int]]:
        """Resources that no command touched, and allocations to which nothing was ever bound."""
        resources, allocations = self._resources, self._allocations
        touched = referred(self._timeline.accesses.resource, len(resources))
        for row in np.flatnonzero(self._inside(known) & ~touched).tolist():
            yield self._origins.of_resource(row), int(resources.bytes[row])
        empty = known & ~referred(resources.allocation, len(allocations))
        for row in np.flatnonzero(empty).tolist():
            yield self._origins.of_allocation(row), int(allocations.bytes[row])


def _ends_ns(table: Allocations | Resources) -> I64:
    return np.where(table.freed_ns == ABSENT, NEVER_NS, table.freed_ns)


def _alive_bytes(start_ns: I64, end_ns: I64, sizes: I64, moments_ns: I64) -> I64:
    steps = np.zeros(len(moments_ns) + 1, np.int64)
    np.add.at(steps, np.searchsorted(moments_ns, start_ns), sizes)
    np.subtract.at(steps, np.searchsorted(moments_ns, end_ns), sizes)
    return np.cumsum(steps[:-1])


def _holdings(shares: Iterable[tuple[Origin, int]]) -> list[Holding]:
    sizes = defaultdict(list)
    for origin, size in shares:
        sizes[origin].append(size)
    holdings = (Holding(*origin, len(each), sum(each)) for origin, each in sizes.items())
    return sorted(holdings, key=lambda holding: -holding.bytes)
