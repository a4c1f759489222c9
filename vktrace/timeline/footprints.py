"""What commands touched, in words and as sizes."""

import numpy as np

from vktrace.columns import ABSENT, I64, number_distinct, pick, scrambled, sum_by
from vktrace.timeline.model import DEVICE_LOCAL, HOST_VISIBLE, Resource, TimelineData, Use
from vktrace.units import format_bytes

_VERBS = {Use.READ: "reads", Use.WRITE: "writes", Use.READ | Use.WRITE: "reads and writes"}
_MEMORIES = {
    DEVICE_LOCAL: "device memory",
    HOST_VISIBLE: "host memory",
    DEVICE_LOCAL | HOST_VISIBLE: "host-visible device memory",
}


class FootprintTexts:
    def __init__(self, timeline: TimelineData) -> None:
        self._timeline = timeline
        self._resources: dict[int, str] = {}

    def of(self, footprint: int) -> dict[str, str]:
        """Each access, by its `set:binding` or else by its place among those that were named."""
        accesses = self._timeline.accesses
        rows = range(
            *accesses.footprint.searchsorted(np.array([footprint, footprint + 1], np.int32))
        )
        texts: dict[str, str] = {}
        for row in rows:
            use, set_ = accesses.use.item(row), accesses.set.item(row)
            key = f"{set_}:{accesses.binding[row]}" if set_ != ABSENT else str(len(texts))
            verb = _VERBS.get(Use(use) & (Use.READ | Use.WRITE), "touches")
            text = f"{verb} {'' if use & Use.EXACT else 'within '}"
            text += f"{accesses.start_byte[row]}..{accesses.end_byte[row]}"
            text += f" of {self._resource(accesses.resource.item(row))}"
            texts[key if key not in texts else f"{key} ({len(texts)})"] = text
        if self._timeline.footprints.hidden[footprint]:
            texts["others"] = "unknown"
        return texts

    def _resource(self, row: int) -> str:
        if row not in self._resources:
            timeline, resources = self._timeline, self._timeline.resources
            name, allocation = resources.name[row], resources.allocation[row]
            kind = Resource(resources.kind[row]).name.lower()
            properties = timeline.allocations.properties[allocation] if allocation != ABSENT else 0
            memory = _MEMORIES.get(properties & (DEVICE_LOCAL | HOST_VISIBLE), "unknown memory")
            title = timeline.strings[name] if name != ABSENT else f"{kind} {row}"
            self._resources[row] = f"{title} ({format_bytes(int(resources.bytes[row]))}, {memory})"
        return self._resources[row]


def touched_sizes(timeline: TimelineData) -> tuple[I64, I64]:
    """For each command: a number shared by those that touch as many bytes through each binding,
    and the sum of those bytes."""
    accesses = timeline.accesses.take(timeline.accesses.set != ABSENT)
    sizes = accesses.end_byte - accesses.start_byte
    which, examples = number_distinct(accesses.set, accesses.binding, sizes)
    sums = np.zeros(len(timeline.footprints), np.uint64)
    np.add.at(sums, accesses.footprint, scrambled(len(examples))[which])
    numbers, own = np.unique(sums, return_inverse=True)[1], timeline.commands.footprint
    return pick(numbers, own), pick(sum_by(accesses.footprint, sizes, len(sums)), own)
