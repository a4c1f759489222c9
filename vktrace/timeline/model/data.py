"""A whole timeline: its tables, its lists and its few plain facts."""

from dataclasses import dataclass, field, fields

from vktrace.columns import Table
from vktrace.timeline.model.entries import (
    CounterTrack,
    Device,
    Kernel,
    Notice,
    Process,
    Queue,
    SpanPath,
    Thread,
)
from vktrace.timeline.model.inspection import (
    Accesses,
    Allocations,
    Dependencies,
    Footprints,
    Resources,
    Tallies,
    TallyBindings,
    TallyLines,
)
from vktrace.timeline.model.tables import (
    Barriers,
    Commands,
    Counters,
    HostSlices,
    Labels,
    SpanArguments,
    Submissions,
    Workgroups,
)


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
