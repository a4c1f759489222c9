"""The one model of a run: NumPy columns, and the lists that they index.

Times are CLOCK_MONOTONIC nanoseconds. A time, count or row that is not known is ABSENT.
"""

from dataclasses import dataclass, field, fields
from enum import IntEnum, IntFlag

import numpy as np

from vktrace.columns import ABSENT, F64, I32, I64, U8, Mask, Table, among, column
from vktrace.timeline.peaks import Peaks


class Category(IntEnum):
    GPU_DISPATCH = 0
    GPU_TRANSFER = 1
    GPU_DRAW = 2
    GPU_PASS = 3
    GPU_BATCH = 4
    GPU_LABEL = 5
    GPU_SUBMIT = 6
    HOST_API = 7
    HOST_SPAN = 8
    HOST_PYTHON = 9
    HOST_MARK = 10

    @property
    def text(self) -> str:
        """As in a trace: `gpu.dispatch`."""
        return self.name.lower().replace("_", ".")


# A value's number carries no meaning. Ask `among(column, SET)`, and never compare with < or >.
HOST_CATEGORIES = frozenset(c for c in Category if c.name.startswith("HOST_"))
COMMAND_CATEGORIES = (
    frozenset(Category) - HOST_CATEGORIES - {Category.GPU_LABEL, Category.GPU_SUBMIT}
)
HOLDERS = frozenset({Category.GPU_PASS, Category.GPU_BATCH})  # rows that other commands are in


class Measure(IntEnum):
    """How a command was timed, or why it has no time of its own."""

    TIMESTAMPS = 0
    SHADER_CLOCK = 1
    ENCLOSED = 2  # its parent batch or pass has the time
    NO_TIMESTAMPS = 3
    FORBIDDEN = 4
    NO_READBACK = 5
    RACED = 6
    INVALID = 7
    UNFINISHED = 8
    DEVICE_LOST = 9


TIMED = frozenset({Measure.TIMESTAMPS, Measure.SHADER_CLOCK})
NOT_LOST = TIMED | {Measure.ENCLOSED}  # some slice holds the command's time


class Trait(IntFlag):
    MAY_OVERLAP = 1  # inside a render pass, so totals use the pass
    SERIALISED = 2  # could have overlapped the command before, but was timed alone
    CLAMPED = 4  # moved, within the clock's error, to lie between its submit and its wait
    SAMPLED = 8  # only some of its workgroups were kept
    TIMED_ALONE = 16  # in one of the few recordings that `auto` times as `commands` does
    UNREAD = 32  # under --inspect: all that it wrote was overwritten before anything read it
    CONDITIONAL = 64  # nothing shows whether conditional rendering discarded it


class State(IntEnum):
    """What became of a submission."""

    FINISHED = 0
    UNTIMED = 1  # held nothing that could be timed
    UNFINISHED = 2
    DEVICE_LOST = 3


NEVER_ENDED = frozenset({State.UNFINISHED, State.DEVICE_LOST})


class Activity(IntEnum):
    """What a host slice spent its time on."""

    USER = 0
    SUBMIT = 1
    WAIT = 2
    RECORD = 3
    COMPILE = 4
    ALLOCATE = 5
    PRESENT = 6
    COPY = 7  # to or from an image, without the GPU
    REWRITE = 8  # vktrace's own work on shaders, while the program creates them


class Resource(IntEnum):
    """How a shader reaches memory."""

    BUFFER = 0
    IMAGE = 1  # or a texel buffer
    POINTER = 2  # a buffer's device address


class Use(IntFlag):
    """What a command did with a range of a resource."""

    READ = 1
    WRITE = 2
    EXACT = 4  # it touched the range's first and last byte; or else the range is only a bound


class Seen(IntFlag):
    """What a trace can vouch for about an allocation."""

    WHOLE_LIFE = 1  # until it was freed, or its program ended well
    ALL_USE = 2  # the accesses hold all that the GPU did with it


class Verdict(IntEnum):
    """Whether a barrier could go. Where its executions differ, the highest holds."""

    NOT_AUDITED = 0
    NEEDLESS = 1
    UNKNOWN = 2
    NEEDED = 3


DEVICE_LOCAL, HOST_VISIBLE = 1, 2  # of VkMemoryPropertyFlags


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
class Tallies(Table):
    """The work that a dispatch did, over all its invocations. Equal dispatches share a row.

    docs/counts.md defines each count.
    """

    instructions: I64 = column(np.int64)
    flops: I64 = column(np.int64)  # the sum of the next four
    float16_flops: I64 = column(np.int64)
    float32_flops: I64 = column(np.int64)
    float64_flops: I64 = column(np.int64)
    matrix_flops: I64 = column(np.int64)  # in products of cooperative matrices
    matrix_integer_ops: I64 = column(np.int64)
    dot_integer_ops: I64 = column(np.int64)
    special_ops: I64 = column(np.int64)  # divisions, roots, exponentials and the like
    bytes_read: I64 = column(np.int64)
    bytes_written: I64 = column(np.int64)
    bytes_distinct: I64 = column(np.int64)
    shared_bytes_read: I64 = column(np.int64)
    shared_bytes_written: I64 = column(np.int64)
    atomics: I64 = column(np.int64)
    workgroup_barriers: I64 = column(np.int64)  # once for each workgroup that passes one
    invocations: I64 = column(np.int64)
    subgroup_size: I64 = column(np.int64)
    # Instructions times the subgroup size, once for each subgroup that ran them with any lanes.
    lane_slots: I64 = column(np.int64)


@dataclass(eq=False)
class TallyBindings(Table):
    """A tally's traffic with each binding or pointer that its code names, ordered by tally.

    A count of 0 says that the dispatch did not read it, or did not write it.
    """

    tally: I32 = column(np.int32, refers_to="tallies", required=True)
    resource: U8 = column(np.uint8, 0, members=Resource)
    name: I32 = column(np.int32, refers_to="strings")
    set: I32 = column(np.int32)  # ABSENT for a pointer, and where the code could mean any binding
    binding: I32 = column(np.int32)
    element: I32 = column(np.int32)  # in an array of descriptors; ABSENT if the code computes it
    bytes_read: I64 = column(np.int64)
    bytes_written: I64 = column(np.int64)
    bytes_distinct: I64 = column(np.int64)
    # The range touched, from the start of a buffer's descriptor. For a pointer, addresses.
    start_byte: I64 = column(np.int64)
    end_byte: I64 = column(np.int64)  # exclusive


@dataclass(eq=False)
class TallyLines(Table):
    """A tally's work on each source line that ran, ordered by tally."""

    tally: I32 = column(np.int32, refers_to="tallies", required=True)
    file: I32 = column(np.int32, refers_to="strings", required=True)  # as the compiler wrote it
    line: I32 = column(np.int32)
    instructions: I64 = column(np.int64)
    flops: I64 = column(np.int64)
    bytes_read: I64 = column(np.int64)
    bytes_written: I64 = column(np.int64)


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
class Allocations(Table):
    """The program's device memory, under --inspect."""

    created_ns: I64 = column(np.int64)
    freed_ns: I64 = column(np.int64)
    device: I32 = column(np.int32, refers_to="devices")
    bytes: I64 = column(np.int64)
    heap: I32 = column(np.int32)
    properties: I32 = column(np.int32)  # VkMemoryPropertyFlags
    external: I32 = column(np.int32, 0)  # 1 if it may have been imported or exported
    seen: U8 = column(np.uint8, 0, members=Seen)
    name: I32 = column(np.int32, refers_to="strings")
    span: I32 = column(np.int32, refers_to="span_paths")


@dataclass(eq=False)
class Resources(Table):
    """The program's buffers and images, under --inspect."""

    created_ns: I64 = column(np.int64)
    freed_ns: I64 = column(np.int64)
    kind: U8 = column(np.uint8, 0, members=(Resource.BUFFER, Resource.IMAGE))
    bytes: I64 = column(np.int64)
    usage: I64 = column(np.int64)  # VkBufferUsageFlags2 or VkImageUsageFlags
    allocation: I32 = column(np.int32, refers_to="allocations")  # ABSENT if sparse or never bound
    offset: I64 = column(np.int64)
    name: I32 = column(np.int32, refers_to="strings")
    span: I32 = column(np.int32, refers_to="span_paths")


@dataclass(eq=False)
class Footprints(Table):
    """All that a command touched. Equal ones mostly share a row."""

    hidden: I32 = column(np.int32, 0)  # 1 if it may have touched more than its accesses say


@dataclass(eq=False)
class Accesses(Table):
    """The ranges of a footprint, ordered by footprint. An image counts as a whole."""

    footprint: I32 = column(np.int32, refers_to="footprints", required=True)
    resource: I32 = column(np.int32, refers_to="resources", required=True)
    use: U8 = column(np.uint8, 0, members=Use)
    set: I32 = column(np.int32)  # ABSENT for a resource that the command names itself
    binding: I32 = column(np.int32)
    start_byte: I64 = column(np.int64)  # in the resource
    end_byte: I64 = column(np.int64)  # exclusive


@dataclass(eq=False)
class Dependencies(Table):
    """One command read what another on its queue wrote. Ordered by the reader within each queue."""

    reader: I32 = column(np.int32, refers_to="commands", required=True)
    writer: I32 = column(np.int32, refers_to="commands", required=True)


@dataclass(eq=False)
class Counters(Table):
    """Sampled values, in time order within each track. Each holds until the next."""

    time_ns: I64 = column(np.int64, required=True)
    track: I32 = column(np.int32, refers_to="counter_tracks", required=True)
    value: F64 = column(np.float64)


@dataclass(frozen=True)
class Process:
    pid: int
    name: str


@dataclass(frozen=True)
class Thread:
    process: int
    tid: int
    name: str


@dataclass(frozen=True)
class Device:
    process: int
    name: str
    driver: str
    api_version: str
    clock: str  # "calibrated", "bounds" or "none"
    clock_error_ns: int
    max_clamp_ns: int = 0
    drift_ppm: float = 0.0
    validated: bool = False  # a validation layer was loaded
    compute_units: int = 0  # multiprocessors, compute units or cores; 0 if not known
    discrete: bool = False  # it has memory of its own, and reaches the host's across a bus
    software: bool = False  # it is the host's processor
    peaks: Peaks | None = None  # `vktrace explain` adds them


@dataclass(frozen=True)
class Queue:
    device: int
    family: int
    index: int
    name: str


@dataclass(frozen=True)
class Kernel:
    """All pipelines of one name, code and constants. Some may never have run."""

    name: str
    named_by: str  # "pipeline", "module", "file", "entry", "source", "span", "turn" or "hash"
    hash: str  # of code, entry point and constants, as in the layer's labels
    code_sha256: str = ""  # of the module as a `.spv` file
    entry: str = ""
    local_size: tuple[int, ...] = ()  # empty if unknown
    constants: dict[str, str] = field(default_factory=dict)
    identifiers: tuple[str, ...] = ()
    statistics: dict[str, float] = field(default_factory=dict)  # from the driver's compiler
    created_in: str = ""  # Python functions, under --python
    recorded_in: str = ""
    recorded_at: str = ""  # the file and line
    fallback: str = ""  # why shader timing left it to timestamps, or --inspect could not count it


@dataclass(frozen=True)
class SpanPath:
    """A `vktrace.span` by name, inside the spans of an earlier path."""

    name: str
    parent: int = ABSENT


@dataclass(frozen=True)
class CounterTrack:
    kind: str  # "allocated", "usage", "budget", "user", or that of a derived track
    name: str
    unit: str  # "bytes", "bytes/s", "%" or ""
    process: int
    device: int = ABSENT
    queue: int = ABSENT


@dataclass(frozen=True)
class Notice:
    """Something that the user should know about the trace. `notices.py` declares the kinds."""

    kind: str
    message: str
    count: int = 0


@dataclass(frozen=True)
class Selection:
    """The part of a run that a timeline's figures cover. Its rows may reach further."""

    first_ns: int  # sums of time are clipped to this stretch, whose length is the wall time
    last_ns: int
    from_ns: int = 0  # counts take what begins at or after this time, and before `to_ns`
    to_ns: int = 2**63 - 1


@dataclass(eq=False)
class TimelineData:
    timing: str = "commands"
    inspected: bool = False  # its shaders counted their work, so its times are inflated
    partial: bool = False  # tracing stopped early, the program died, or the input was damaged
    dropped_commands: int = 0  # ran after tracing stopped, and so have no row
    boot_offset_ns: int = 0  # CLOCK_BOOTTIME less CLOCK_MONOTONIC: how long the machine had slept
    # If not, a RECORD slice lasts as long as its command buffer stayed open, idle or not.
    recording_measured: bool = True
    selection: Selection | None = None  # None for a whole run
    notices: list[Notice] = field(default_factory=list)
    strings: list[str] = field(default_factory=list)
    processes: list[Process] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    devices: list[Device] = field(default_factory=list)
    queues: list[Queue] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    span_paths: list[SpanPath] = field(default_factory=list)
    counter_tracks: list[CounterTrack] = field(default_factory=list)
    commands: Commands = field(default_factory=Commands.of)
    submissions: Submissions = field(default_factory=Submissions.of)
    labels: Labels = field(default_factory=Labels.of)
    span_arguments: SpanArguments = field(default_factory=SpanArguments.of)
    host: HostSlices = field(default_factory=HostSlices.of)
    workgroups: Workgroups = field(default_factory=Workgroups.of)
    tallies: Tallies = field(default_factory=Tallies.of)
    tally_bindings: TallyBindings = field(default_factory=TallyBindings.of)
    tally_lines: TallyLines = field(default_factory=TallyLines.of)
    barriers: Barriers = field(default_factory=Barriers.of)
    allocations: Allocations = field(default_factory=Allocations.of)
    resources: Resources = field(default_factory=Resources.of)
    footprints: Footprints = field(default_factory=Footprints.of)
    accesses: Accesses = field(default_factory=Accesses.of)
    dependencies: Dependencies = field(default_factory=Dependencies.of)
    counters: Counters = field(default_factory=Counters.of)


TABLES: dict[str, type[Table]] = {
    name: type(value) for name, value in vars(TimelineData()).items() if isinstance(value, Table)
}
PLAIN_FIELDS = {spec.name: spec.type for spec in fields(TimelineData) if spec.name not in TABLES}
