"""One device's descriptor sets and their layouts, by their handles."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from vktrace.timeline.audit.terms import SAMPLED_READ, STORAGE_READ, UNIFORM_READ, Usage
from vktrace.timeline.journal.objects import Objects, View

# Of VkDescriptorType: how a shader reads through each, and those that hold no resource.
READS: dict[int, Usage] = {
    **dict.fromkeys((1, 2, 4), SAMPLED_READ),
    **dict.fromkeys((3, 5, 7, 9), STORAGE_READ),
    **dict.fromkeys((6, 8), UNIFORM_READ),
}
_IMAGES, _TEXEL_BUFFERS, _DYNAMIC = (1, 2, 3), (4, 5), (8, 9)
_SAMPLER, _INLINE_BLOCK = 0, 1000138000

Slot = tuple[int, int]  # a binding and an element of it


class Binding(NamedTuple):
    type: int
    size: int


@dataclass(eq=False)
class Layout:
    bindings: dict[int, Binding] = field(default_factory=dict)

    @cached_property
    def dynamic_slots(self) -> dict[Slot, int]:
        """Which of a set's dynamic offsets applies to each."""
        slots = [
            (number, element)
            for number, binding in sorted(self.bindings.items())
            if binding.type in _DYNAMIC
            for element in range(binding.size)
        ]
        return {slot: index for index, slot in enumerate(slots)}

    @cached_property
    def is_followed(self) -> bool:
        """Acceleration structures, tensors and mutable descriptors are not."""
        known = {*READS, _SAMPLER, _INLINE_BLOCK}
        return all(binding.type in known for binding in self.bindings.values())

    @cached_property
    def _next_binding(self) -> dict[int, int]:
        return dict(pairwise(sorted(self.bindings)))

    def slot(self, number: int, element: int) -> Slot:
        """An update that runs past a binding's end goes on in the next."""
        while element >= (size := self.bindings[number].size):
            number, element = self._next_binding[number], element - size
        return number, element


@dataclass(eq=False, slots=True)
class DescriptorSet:
    layout: Layout
    views: dict[Slot, View | None] = field(default_factory=dict)  # None for a null descriptor
    version: int = 0  # counts the changes to its views

    def put(self, binding: int, element: int, view: View | None) -> None:
        slot = self.layout.slot(binding, element)
        if self.views.get(slot, ...) != view:  # many programs write the same again for each step
            self.views[slot] = view
            self.version += 1


class Bound(NamedTuple):
    """A set as a command buffer holds it. Its descriptors may still change until the submit."""

    set: DescriptorSet
    dynamic_offsets: tuple[int, ...] = ()

    def views(self, binding: int, element: int | None) -> Iterator[View]:
        """Of one element, or of all that were written."""
        views, dynamic_slots = self.set.views, self.set.layout.dynamic_slots
        slots = [s for s in views if s[0] == binding] if element is None else [(binding, element)]
        for slot in slots:
            if view := views.get(slot, View(None)):
                shift = self.dynamic_offsets[dynamic_slots[slot]] if slot in dynamic_slots else 0
                yield View(view.place, view.start + shift, view.end + shift) if shift else view


class Descriptors:
    """Its methods take the words of the entries that they are named after."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._layouts: dict[int, Layout] = {}
        self.pipeline_layouts: dict[int, list[Layout | None]] = {}
        self.sets: dict[int, DescriptorSet] = {}

    def set_layout(self, handle: int) -> None:
        self._layouts[handle] = Layout()

    def binding(self, layout: int, number: int, kind: int, size: int) -> None:
        self._layouts[layout].bindings[number] = Binding(kind, size)

    def pipeline_layout(self, handle: int, *layouts: int) -> None:
        self.pipeline_layouts[handle] = [self._layouts.get(layout) for layout in layouts]

    def set(self, handle: int, layout: int) -> None:
        self.sets[handle] = DescriptorSet(self._layouts[layout])

    def write_descriptor(self, handle: int, *descriptor: int) -> None:
        self.write(self.sets[handle], *descriptor)

    def write(
        self,
        target: DescriptorSet,
        binding: int,
        element: int,
        kind: int,
        handle: int,
        offset: int,
        size: int,
    ) -> None:
        view: View | None
        if not handle:
            view = None
        elif kind in _IMAGES:
            view = self._objects.image_views.get(handle, View(None))
        elif kind in _TEXEL_BUFFERS:
            view = self._objects.buffer_views.get(handle, View(None))
        else:
            view = self._objects.bytes_of(handle, offset, size)
        target.put(binding, element, view)

    def copy_descriptors(
        self,
        source_set: int,
        source_binding: int,
        source_element: int,
        target_set: int,
        target_binding: int,
        target_element: int,
        count: int,
    ) -> None:
        source, target = self.sets[source_set], self.sets[target_set]
        for i in range(count):
            view = source.views.get(
                source.layout.slot(source_binding, source_element + i), View(None)
            )
            target.put(target_binding, target_element + i, view)
