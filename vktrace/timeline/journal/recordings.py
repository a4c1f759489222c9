"""What each of one device's command buffers holds, with the state that each command was given."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from vktrace.capture.journal import TEXELS_FROM_HERE, Touch
from vktrace.timeline.audit import terms
from vktrace.timeline.audit.terms import Access, Barrier, Extent, Scope
from vktrace.timeline.journal.descriptors import Bound, Descriptors, DescriptorSet
from vktrace.timeline.journal.objects import WHOLE_SIZE, Objects

_USAGES = {
    Touch.COPY_FROM: terms.COPY_READ,
    Touch.COPY_TO: terms.COPY_WRITE,
    Touch.CLEAR: terms.CLEAR_WRITE,
    Touch.INDIRECT: terms.INDIRECT_READ,
}
_COLOR_ASPECT = 1
_REMEMBERED = 1 << 12


class Constants(NamedTuple):
    values: bytes = b""
    pushed: int = 0  # a bit for each of those bytes that the program set


class Command(NamedTuple):
    operation: int
    kernel: int  # its id
    sets: tuple[Bound | None, ...] | None  # None where they do not tell what a shader reaches
    constants: Constants
    accesses: tuple[Access, ...]  # to the resources that it names itself


Item = Command | Barrier | None  # None for a command that the journal does not describe


@dataclass(eq=False)
class Recording:
    items: list[Item] = field(default_factory=list)
    # For each barrier, a number for the call that recorded it. All its executions share that.
    sites: "array[int]" = field(default_factory=lambda: array("i"))
    sets: tuple[Bound | None, ...] = ()
    constants: Constants = field(default_factory=Constants)
    ran_unaudited: bool = False
    hidden: bool = False
    pushed_set: DescriptorSet | None = None
    # These await the entry that they belong to.
    offsets: list[int] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    scopes: list[Scope] = field(default_factory=list)
    does_work: bool = False
    extended: bool = False

    def bind(self, index: int, bound: Bound | None) -> None:
        sets = self.sets + (None,) * (index - len(self.sets))
        self.sets = (*sets[:index], bound, *sets[index + 1 :])


class Recordings:
    """Its methods take the words of the entries that they are named after."""

    def __init__(
        self,
        objects: Objects,
        descriptors: Descriptors,
        work_operations: Collection[int],
        site_numbers: Iterator[int],
    ) -> None:
        self._objects, self._descriptors = objects, descriptors
        self._work_operations, self._site_numbers = work_operations, site_numbers
        self.by_handle: dict[int, Recording] = defaultdict(Recording)
        # Long recordings repeat themselves, so equal items are held once.
        self._shared = lru_cache(_REMEMBERED)(_itself)
        self._scope = lru_cache(_REMEMBERED)(Scope.of)
        self._pushed = lru_cache(_REMEMBERED)(
            lambda layout, views: Bound(DescriptorSet(layout, dict(views)))
        )

    def begin(self, handle: int) -> None:
        self.by_handle[handle] = Recording()

    def dynamic_offset(self, handle: int, offset: int) -> None:
        self.by_handle[handle].offsets.append(offset)

    def bind_sets(self, handle: int, first: int, *sets: int) -> None:
        recording = self.by_handle[handle]
        for index, each in enumerate(map(self._descriptors.sets.get, sets), first):
            count = len(each.layout.dynamic_slots) if each else 0
            recording.bind(index, Bound(each, tuple(recording.offsets[:count])) if each else None)
            del recording.offsets[:count]
        recording.offsets.clear()

    def push_set(self, handle: int, pipeline_layout: int, index: int) -> None:
        """A push keeps the descriptors that it does not replace."""
        recording = self.by_handle[handle]
        layout = self._descriptors.pipeline_layouts[pipeline_layout][index]
        if layout is None:
            raise LookupError("a push to a set with no layout")
        before = recording.pushed_set
        recording.pushed_set = DescriptorSet(layout, dict(before.views) if before else {})
        recording.bind(index, Bound(recording.pushed_set))

    def push_descriptor(self, handle: int, *descriptor: int) -> None:
        if target := self.by_handle[handle].pushed_set:
            self._descriptors.write(target, *descriptor)

    def push_constants(self, handle: int, offset: int, size: int, *words: int) -> None:
        recording, values = self.by_handle[handle], array("Q", words).tobytes()[:size]
        before, pushed = recording.constants
        offset &= 0xFFFF  # no device has more
        values, newly = before[:offset].ljust(offset, b"\0") + values, (1 << len(values)) - 1
        recording.constants = Constants(values + before[len(values) :], pushed | newly << offset)

    def touch_buffer(self, handle: int, touch: int, buffer: int, offset: int, size: int) -> None:
        exact = size != TEXELS_FROM_HERE
        place, start, end = self._objects.bytes_of(buffer, offset, size if exact else WHOLE_SIZE)
        if size == WHOLE_SIZE:  # a fill takes whole words
            end -= (end - start) % 4
        access = Access(_USAGES[Touch(touch)], place, start, end, exact, dense=exact)
        self.by_handle[handle].accesses.append(access)

    def touch_image(self, handle: int, touch: int, image: int) -> None:
        access = Access(_USAGES[Touch(touch)], *self._objects.whole_image(image))
        self.by_handle[handle].accesses.append(access)

    def command(self, handle: int, operation: int, kernel: int) -> None:
        if operation not in self._work_operations:
            return
        recording = self.by_handle[handle]
        sets = None if recording.hidden else recording.sets
        if sets and (pushed := recording.pushed_set):
            shared = self._pushed(pushed.layout, tuple(pushed.views.items()))
            sets = tuple(shared if each and each.set is pushed else each for each in sets)
        command = Command(operation, kernel, sets, recording.constants, tuple(recording.accesses))
        recording.items.append(self._shared(command))
        recording.accesses.clear()

    def scope(self, handle: int, *masks: int) -> None:
        self._add_scope(handle, masks, None)

    def buffer_scope(self, handle: int, *words: int) -> None:
        *masks, does_work, buffer, offset, size = words
        place, start, end = self._objects.bytes_of(buffer, offset, size)
        extent = Extent(place, place.offset + start, place.offset + end) if place else Extent()
        self._add_scope(handle, masks, extent, does_work)

    def image_scope(self, handle: int, *words: int) -> None:
        """Only a barrier on the whole of a colour image is known to cover an access to it."""
        *masks, does_work, image, aspects, first_level, levels, first_layer, layers = words
        place, extent = self._objects.whole_image(image).place, Extent()
        if place and place.levels_and_layers and aspects == _COLOR_ASPECT:
            all_levels, all_layers = place.levels_and_layers
            if (
                not first_level
                and not first_layer
                and levels >= all_levels
                and layers >= all_layers
            ):
                extent = Extent(place, place.offset, place.offset + place.bytes)
        self._add_scope(handle, masks, extent, does_work)

    def barrier(self, handle: int) -> None:
        recording = self.by_handle[handle]
        barrier = Barrier(tuple(recording.scopes), recording.does_work, recording.extended)
        recording.items.append(self._shared(barrier))
        recording.sites.append(next(self._site_numbers))
        recording.scopes, recording.does_work, recording.extended = [], False, False

    def execute(self, handle: int, secondary: int) -> None:
        recording, inner = self.by_handle[handle], self.by_handle[secondary]
        recording.items += inner.items
        recording.sites += inner.sites
        recording.hidden |= inner.hidden
        recording.constants = Constants()

    def opaque(self, handle: int) -> None:
        self.by_handle[handle].items.append(None)

    def hide(self, handle: int) -> None:
        self.opaque(handle)
        self.by_handle[handle].hidden = True

    def _add_scope(
        self, handle: int, masks: Collection[int], extent: Extent | None, does_work: int = False
    ) -> None:
        recording = self.by_handle[handle]
        *stages_and_accesses, extended = masks
        recording.scopes.append(self._scope(*stages_and_accesses, extent))
        recording.does_work |= bool(does_work)
        recording.extended |= bool(extended)


def _itself(item: Item) -> Item:
    return item
