"""The causes among which a step's time is shared out."""

from enum import IntEnum

import numpy as np

from vktrace.columns import U8, among, referred
from vktrace.timeline.model import Activity, Category, TimelineData


class Part(IntEnum):
    KERNELS = 0
    TRANSFERS = 1
    GAPS = 2
    QUEUE_LATENCY = 3
    SUBMITTING = 4
    WAKING = 5
    RECORDING = 6
    COMPILING = 7
    ALLOCATING = 8
    HOST_COPIES = 9
    OWN_CODE = 10
    PRESENTING = 11
    OTHER_WAITS = 12
    REWRITING = 13

    @property
    def key(self) -> str:
        """As in JSON."""
        return self.name.lower()

    @property
    def title(self) -> str:
        return _TITLES.get(self, self.key.replace("_", " "))


_TITLES = {
    Part.GAPS: "gaps between commands",
    Part.WAKING: "waking from a wait",
    Part.COMPILING: "compiling pipelines",
    Part.ALLOCATING: "allocating memory",
    Part.HOST_COPIES: "copying images on the host",
    Part.OWN_CODE: "the program's own code",
    Part.OTHER_WAITS: "untimed work and other waits",
    Part.REWRITING: "vktrace rewriting shaders",
}

GPU_PARTS = (Part.KERNELS, Part.TRANSFERS)
LAUNCH_PARTS = (Part.GAPS, Part.QUEUE_LATENCY, Part.SUBMITTING, Part.WAKING)
HOST_PARTS = (Part.RECORDING, Part.COMPILING, Part.ALLOCATING, Part.HOST_COPIES, Part.OWN_CODE)

# What can bound a step, with the parts that count for each. Rewriting is not the program's.
BOUNDS = {
    "gpu": GPU_PARTS,
    "host": HOST_PARTS,
    "launch": LAUNCH_PARTS,
    "present": (Part.PRESENTING,),
    "unclear": (Part.OTHER_WAITS,),
}

PART_OF_ACTIVITY = {
    Activity.SUBMIT: Part.SUBMITTING,
    Activity.WAIT: Part.WAKING,
    Activity.RECORD: Part.RECORDING,
    Activity.COMPILE: Part.COMPILING,
    Activity.ALLOCATE: Part.ALLOCATING,
    Activity.PRESENT: Part.PRESENTING,
    Activity.COPY: Part.HOST_COPIES,
    Activity.REWRITE: Part.REWRITING,
}


def parts_of_commands(timeline: TimelineData) -> U8:
    """A batch of nothing but transfers is a transfer."""
    commands = timeline.commands
    may_be_transfer = among(commands.category, (Category.GPU_TRANSFER, Category.GPU_BATCH))
    computes = ~may_be_transfer
    computes |= referred(commands.parent[computes], len(commands))
    return np.where(computes, np.uint8(Part.KERNELS), np.uint8(Part.TRANSFERS))
