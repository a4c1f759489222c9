"""The tables that any run may fill."""

from dataclasses import dataclass

import numpy as np

from vktrace.columns import ABSENT, F64, I32, I64, U8, Mask, Table, among, column
from vktrace.timeline.model.enums import (
    COMMAND_CATEGORIES,
    HOLDERS,
    HOST_CATEGORIES,
    NEVER_ENDED,
    NOT_LOST,
    TIMED,
    Activity,
    Measure,
    State,
    Trait,
    Verdict,
)


@dataclass(eq=False)
class Commands(Table):
    """Every execution of every command, timed or not, ordered by submission and then as recorded.

    A batch or pass has a row of its own, just before those of its members.
    """

    start_ns: I64 = column(np.int64)
    end_ns: I64 = column(np.int64)
    submission: I32 = column(np.int32, refers_to="submissions", required=True)
    category: U8 = column(np.uint8, 0, members=COMMAND_CATEGORIES)
    measure: U8 = column(np.uint8, 0, members=Measure)
    traits: U8 = column(np.uint8, 0, members=Trait)
    name: I32 = column(np.int32, refers_to="strings", required=True)  # its title
    command: I32 = column(np.int32, refers_to="strings")  # `vkCmdDispatch`; a batch's member list
    kernel: I32 = column(np.int32, refers_to="kernels")
    parent: I32 = column(np.int32, refers_to="commands")
    groups_x: I32 = column(np.int32)
    groups_y: I32 = column(np.int32)
    groups_z: I32 = column(np.int32)
    bytes: I64 = column(np.int64)
    invocations: I64 = column(np.int64)
    vertices: I64 = column(np.int64)  # of all a draw's instances, or of all a pass's draws
    attributes: I32 = column(np.int32, refers_to="strings")  # a JSON object: see attributes.py
    tally: I32 = column(np.int32, refers_to="tallies")  # under --inspect, as are the next two
    footprint: I32 = column(np.int32, refers_to="footprints")
    push_constants: I32 = column(np.int32, refers_to="strings")  # a flat JSON object

    @property
    def timed(self) -> Mask:
        return among(self.measure, TIMED)

    @property
    def lost(self) -> Mask:
        """Ran, and its time is in no slice."""
        return ~among(self.measure, NOT_LOST)

    @property
    def is_holder(self) -> Mask:
        """A batch or a pass, which is not one more command."""
        return among(self.category, HOLDERS)

    @property
    def in_totals(self) -> Mask:
        """Timed, and not already covered by a render pass."""
        alone: Mask = (self.traits & Trait.MAY_OVERLAP) == 0
        return self.timed & alone

    @property
    def duration_ns(self) -> I64:
        return np.where(self.timed, self.end_ns - self.start_ns, ABSENT)


@dataclass(eq=False)
class Submissions(Table):
    """One row for each `VkSubmitInfo`, ordered by queue and then as submitted."""

    submit_ns: I64 = column(np.int64)
    start_ns: I64 = column(np.int64)  # of its first timed command
    end_ns: I64 = column(np.int64)
    queue: I32 = column(np.int32, refers_to="queues", required=True)
    state: U8 = column(np.uint8, 0, members=State)
    name: I32 = column(np.int32, refers_to="strings")  # its first named command buffer
    call: I32 = column(np.int32, refers_to="host")
    wait: I32 = column(np.int32, refers_to="host")  # the first that saw it end
    span: I32 = column(np.int32, refers_to="span_paths")  # the spans open around its submit call

    @property
    def never_ended(self) -> Mask:
        return among(self.state, NEVER_ENDED)


@dataclass(eq=False)
class Labels(Table):
    """Regions in device time, from the first to the last timed command that each holds.

    They come from command-buffer labels, queue labels and the spans around a recording,
    so they need not nest in each other or in submissions.
    """

    start_ns: I64 = column(np.int64, required=True)
    end_ns: I64 = column(np.int64)
    queue: I32 = column(np.int32, refers_to="queues", required=True)
    name: I32 = column(np.int32, refers_to="strings", required=True)
    first_command: I32 = column(np.int32, refers_to="commands")
    last_command: I32 = column(np.int32, refers_to="commands")  # inclusive


@dataclass(eq=False)
class SpanArguments(Table):
    """Commands that were recorded or submitted inside a span with arguments.

    Where several rows give a command the same argument, the last holds: the span around its
    recording over that around its submit, and an inner span over an outer one.
    """

    args: I32 = column(np.int32, refers_to="strings", required=True)  # a flat JSON object
    first_command: I32 = column(np.int32, refers_to="commands")
    last_command: I32 = column(np.int32, refers_to="commands")  # inclusive


@dataclass(eq=False)
class HostSlices(Table):
    """Vulkan calls, spans, Python functions and marks, in no order. They may overlap partly."""

    start_ns: I64 = column(np.int64, required=True)
    end_ns: I64 = column(np.int64)
    thread: I32 = column(np.int32, refers_to="threads", required=True)
    category: U8 = column(np.uint8, 0, members=HOST_CATEGORIES)
    activity: U8 = column(np.uint8, 0, members=Activity)
    name: I32 = column(np.int32, refers_to="strings", required=True)
    count: I32 = column(np.int32)  # polls of a wait, commands recorded, pipelines compiled
    bytes: I64 = column(np.int64)  # allocated
    kernel: I32 = column(np.int32, refers_to="kernels")  # the first that it compiled
    args: I32 = column(np.int32, refers_to="strings")  # a flat JSON object


@dataclass(eq=False)
class Workgroups(Table):
    """The workgroups that shader timing kept, ordered by command."""

    start_ns: I64 = column(np.int64, required=True)
    end_ns: I64 = column(np.int64)
    command: I32 = column(np.int32, refers_to="commands", required=True)
    unit: I32 = column(np.int32)  # the compute unit that ran it


@dataclass(eq=False)
class Barriers(Table):
    """Every execution of a pipeline barrier, ordered as the commands are. None is stamped."""

    time_ns: I64 = column(np.int64)  # the end of the timed work before it, within its submission
    gap_ns: I64 = column(np.int64)  # from then until the next command, if shaders timed either
    submission: I32 = column(np.int32, refers_to="submissions", required=True)
    next_command: I32 = column(np.int32, refers_to="commands")  # on its queue
    stages: I32 = column(np.int32, refers_to="strings", required=True)  # `compute → transfer`
    verdict: U8 = column(np.uint8, 0, members=Verdict)


@dataclass(eq=False)
class Counters(Table):
    """Sampled values, in time order within each track. Each holds until the next."""

    time_ns: I64 = column(np.int64, required=True)
    track: I32 = column(np.int32, refers_to="counter_tracks", required=True)
    value: F64 = column(np.float64)
