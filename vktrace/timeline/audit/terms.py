"""Accesses and barriers, in the terms of Vulkan's chapter on synchronisation.

Only compute and transfer stages are told apart. Whatever is left out can only make a barrier seem
to order less than it does, which the audit allows for.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

from vktrace.columns import ABSENT

INDIRECT, COMPUTE, COPY, CLEAR, OTHER, HOST = (1 << bit for bit in range(6))
_DEVICE = INDIRECT | COMPUTE | COPY | CLEAR | OTHER

# VkPipelineStageFlagBits2, and the stages that each names.
_TOP_OF_PIPE, _BOTTOM_OF_PIPE = 0x1, 0x2000
_STAGES = {
    **{0x2: INDIRECT, 0x800: COMPUTE, 0x1000: COPY | CLEAR, 0x4000: HOST, 0x10000: _DEVICE},
    **{1 << 32: COPY, 1 << 35: CLEAR},
}
_MEMORY_READ, _MEMORY_WRITE, _SHADER_READ = 0x8000, 0x10000, 0x20  # of VkAccessFlagBits2


@dataclass(frozen=True, eq=False)
class Usage:
    """One way to reach memory."""

    stage: int
    access: int  # the bits of VkAccessFlags2, any of which covers it
    writes: bool = False


STORAGE_READ = Usage(COMPUTE, _MEMORY_READ | _SHADER_READ | 1 << 33)
SAMPLED_READ = Usage(COMPUTE, _MEMORY_READ | _SHADER_READ | 1 << 32)
UNIFORM_READ = Usage(COMPUTE, _MEMORY_READ | 0x8)
STORAGE_WRITE = Usage(COMPUTE, _MEMORY_WRITE | 0x40 | 1 << 34, writes=True)
INDIRECT_READ = Usage(INDIRECT, _MEMORY_READ | 0x1)
COPY_READ = Usage(COPY, _MEMORY_READ | 0x800)
COPY_WRITE = Usage(COPY, _MEMORY_WRITE | 0x1000, writes=True)
CLEAR_WRITE = Usage(CLEAR, _MEMORY_WRITE | 0x1000, writes=True)
OTHER_READ = Usage(OTHER, _MEMORY_READ)
OTHER_WRITE = Usage(OTHER, _MEMORY_WRITE, writes=True)
HOST_READ = Usage(HOST, _MEMORY_READ | 0x2000)
_USAGES = (
    *(STORAGE_READ, SAMPLED_READ, UNIFORM_READ, STORAGE_WRITE, INDIRECT_READ),
    *(COPY_READ, COPY_WRITE, CLEAR_WRITE, OTHER_READ, OTHER_WRITE, HOST_READ),
)


@dataclass(eq=False, slots=True)
class Place:
    """A buffer or image, and where it lies. Resources of one allocation may alias."""

    row: int  # in the resources
    bytes: int
    allocation: int = ABSENT  # stays so where its aliases cannot be known
    offset: int = 0
    host_visible: bool = False
    levels_and_layers: tuple[int, int] | None = None  # of an image


class Access(NamedTuple):
    """A range of a resource that a command read or wrote. With no place, it could be any."""

    usage: Usage
    place: Place | None = None
    start: int = 0
    end: int = 0
    exact: bool = False  # its first and last byte were touched; or else the range is only a bound
    dense: bool = False  # and so was every byte between
    set: int = ABSENT
    binding: int = ABSENT


ANYTHING = (Access(OTHER_WRITE), Access(OTHER_READ))


class Extent(NamedTuple):
    """Bytes of an allocation. Two accesses have a place here only if both went through it."""

    place: Place | None = None
    start: int = 0
    end: int = 0


class Scope(NamedTuple):
    """One of a barrier's memory, buffer or image barriers."""

    awaited: int  # stages that must end first
    held: int  # stages that must wait
    from_stages: int  # these two take part in the memory dependency as well
    to_stages: int
    from_access: int
    to_access: int
    extent: Extent | None  # None for all memory

    @classmethod
    def of(
        cls, before: int, from_access: int, after: int, to_access: int, extent: Extent | None
    ) -> "Scope":
        from_stages, to_stages = _named_stages(before), _named_stages(after)
        # A dispatch reads its indirect counts before it computes.
        awaited = from_stages | INDIRECT * bool(from_stages & COMPUTE)
        held = to_stages | COMPUTE * bool(to_stages & INDIRECT)
        awaited |= _DEVICE * bool(before & _BOTTOM_OF_PIPE)
        held |= _DEVICE * bool(after & _TOP_OF_PIPE)
        return cls(awaited, held, from_stages, to_stages, from_access, to_access, extent)

    def holds(self, extent: Extent) -> bool:
        own = self.extent
        if own is None:
            return True
        same_place = own.place is not None and own.place is extent.place
        return same_place and own.start <= extent.start and extent.end <= own.end


def _named_stages(mask: int) -> int:
    stages = 0
    for bit, named in _STAGES.items():
        stages |= named * bool(mask & bit)
    return stages


@dataclass(frozen=True)
class Barrier:
    scopes: tuple[Scope, ...]
    does_work: bool = False  # it changes a layout or an owner
    extended: bool = False  # by a structure that is not followed

    @cached_property
    def orders_everywhere(self) -> frozenset[tuple[Usage, Usage]]:
        """The pairs of an earlier and a later usage that it orders alone, in all memory."""
        scopes = tuple(scope for scope in self.scopes if scope.extent is None)
        if scopes != self.scopes:
            return Barrier(scopes).orders_everywhere
        pairs = _PAIRS_BY_SCOPES.get(scopes)
        if pairs is None:
            found = (pair for pair in product(_USAGES, _USAGES) if orders([self], *pair, Extent()))
            pairs = _PAIRS_BY_SCOPES[scopes] = frozenset(found)
        return pairs

    @cached_property
    def involves_host(self) -> bool:
        return any((scope.from_stages | scope.to_stages) & HOST for scope in self.scopes)


_PAIRS_BY_SCOPES: dict[tuple[Scope, ...], frozenset[tuple[Usage, Usage]]] = {}


def orders(
    barriers: Iterable[Barrier], earlier: Usage, later: Usage, extent: Extent, visible: bool = True
) -> bool:
    """Whether these barriers, alone or as a chain, put one access safely after another.

    After a read, order is enough. A write must be made available, and then visible to the later
    access, unless `visible` is false.
    """
    following = 0  # the stages that come after the earlier access, and after its being available
    for barrier in barriers:
        newly_following = 0
        for scope in barrier.scopes:
            if not scope.holds(extent):
                continue
            if earlier.writes:
                begins = scope.from_stages & earlier.stage and scope.from_access & earlier.access
            else:
                begins = scope.awaited & earlier.stage
            if begins or scope.awaited & following:
                newly_following |= scope.held
                if scope.to_stages & later.stage and scope.to_access & later.access:
                    return True
        following |= newly_following
        if following & later.stage and not (earlier.writes and visible):
            return True
    return False
