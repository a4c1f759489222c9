"""One device's allocations, buffers, images and views, by their handles."""

from array import array
from typing import NamedTuple

from vktrace.columns import ABSENT, Growing, StringTable
from vktrace.text import decode
from vktrace.timeline.audit.terms import Place
from vktrace.timeline.model import HOST_VISIBLE, Allocations, Resource, Resources
from vktrace.timeline.naming import is_placeholder

MEMORY, BUFFER, IMAGE = 8, 9, 10  # of VkObjectType
WHOLE_SIZE = 2**64 - 1
_USAGE_BITS = 2**63 - 1


class View(NamedTuple):
    """Bytes of a resource. The place is None where the journal never saw it made."""

    place: Place | None
    start: int = 0
    end: int = 0


class Objects:
    """Its methods take the words of the entries that they are named after."""

    def __init__(
        self,
        device: int,
        allocations: Growing[Allocations],
        resources: Growing[Resources],
        strings: StringTable,
    ) -> None:
        self._device, self._strings = device, strings
        self._allocations, self._resources = allocations, resources
        self._memory: dict[int, int] = {}
        self.places: dict[int, dict[int, Place]] = {BUFFER: {}, IMAGE: {}}
        self.buffer_views: dict[int, View] = {}
        self.image_views: dict[int, View] = {}

    def memory(
        self, handle: int, at_ns: int, span: int, size: int, properties: int, heap: int, shared: int
    ) -> None:
        self._memory[handle] = self._allocations.add(
            device=self._device,
            created_ns=at_ns,
            span=span,
            bytes=size,
            properties=properties,
            heap=heap,
            external=shared,
        )

    def buffer(self, handle: int, at_ns: int, span: int, size: int, usage: int) -> None:
        self.places[BUFFER][handle] = self._add(Resource.BUFFER, at_ns, span, size, usage)

    def image(
        self, handle: int, at_ns: int, span: int, size: int, usage: int, levels: int, layers: int
    ) -> None:
        place = self.places[IMAGE][handle] = self._add(Resource.IMAGE, at_ns, span, size, usage)
        place.levels_and_layers = levels, layers

    def bind_memory(self, kind: int, handle: int, memory: int, offset: int) -> None:
        place, allocation = self.places[kind].get(handle), self._memory.get(memory)
        if not place or allocation is None or not place.bytes:
            return
        self._resources.set(place.row, allocation=allocation, offset=offset)
        place.offset = offset
        place.host_visible = bool(self._allocations["properties"][allocation] & HOST_VISIBLE)
        if not self._allocations["external"][allocation]:
            place.allocation = allocation

    def buffer_view(self, handle: int, buffer: int, offset: int, size: int) -> None:
        self.buffer_views[handle] = self.bytes_of(buffer, offset, size)

    def image_view(self, handle: int, image: int) -> None:
        self.image_views[handle] = self.whole_image(image)

    def name(self, kind: int, handle: int, *text: int) -> None:
        name = decode(array("Q", text).tobytes().partition(b"\0")[0])
        self._set(kind, handle, name=ABSENT if is_placeholder(name) else self._strings.add(name))

    def destroy(self, kind: int, handle: int, at_ns: int) -> None:
        self._set(kind, handle, freed_ns=at_ns)
        (self._memory if kind == MEMORY else self.places[kind]).pop(handle, None)

    def bytes_of(self, buffer: int, offset: int, size: int) -> View:
        place = self.places[BUFFER].get(buffer)
        return View(place, offset, min(offset + size, place.bytes)) if place else View(None)

    def whole_image(self, image: int) -> View:
        """How an image's texels lie in its bytes is the driver's secret."""
        place = self.places[IMAGE].get(image)
        return View(place, 0, place.bytes) if place and place.bytes else View(None)

    def _add(self, kind: Resource, at_ns: int, span: int, size: int, usage: int) -> Place:
        row = self._resources.add(
            kind=kind, created_ns=at_ns, span=span, bytes=size, usage=usage & _USAGE_BITS
        )
        return Place(row, size)

    def _set(self, kind: int, handle: int, **values: int) -> None:
        if kind == MEMORY and handle in self._memory:
            self._allocations.set(self._memory[handle], **values)
        elif place := self.places.get(kind, {}).get(handle):
            self._resources.set(place.row, **values)
