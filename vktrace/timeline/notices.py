"""Every kind of notice, declared once with its cause and its remedy.

A trace stores a notice's kind by name, with its finished message, so a reader can show kinds that
it does not know. Code asks for a kind by its value here: `notices.SUBSET.is_in(timeline)`.
"""

from dataclasses import dataclass, replace

from vktrace.text import encodable
from vktrace.timeline.model import Measure, Notice, TimelineData
from vktrace.units import plural


@dataclass(frozen=True)
class NoticeKind:
    """`cause` and `remedy` are templates for `str.format`.

    They are given the facts of the case, its `count`, and that count as `commands` ("3 commands").
    """

    name: str
    cause: str
    remedy: str = ""
    loss: bool = True  # the trace lacks something that was asked for, so a Tracer warns
    partial: bool = False  # the trace is not the whole run, so a gate refuses it

    def because(self, cause: str, remedy: str = "") -> "NoticeKind":
        """The same kind of notice, for another cause."""
        return replace(self, cause=cause, remedy=remedy)

    def notice(self, count: int = 0, **facts: object) -> Notice:
        template = f"{self.cause} {self.remedy}".rstrip()
        message = template.format(count=count, commands=plural(count, "command"), **facts)
        return Notice(self.name, encodable(message), int(count))

    def add_to(self, timeline: TimelineData, count: int = 0, **facts: object) -> None:
        """Say it once. The list is replaced, since a timeline may share it with its selections."""
        notice = self.notice(count, **facts)
        if all(notice.message != earlier.message for earlier in timeline.notices):
            timeline.notices = [*timeline.notices, notice]
        timeline.partial |= self.partial

    def is_in(self, timeline: TimelineData) -> bool:
        return any(notice.kind == self.name for notice in timeline.notices)


def is_loss(notice: Notice) -> bool:
    """A kind that only a later release knows is taken to be one."""
    kinds = (value for value in globals().values() if isinstance(value, NoticeKind))
    return all(kind.loss for kind in kinds if kind.name == notice.kind)


# Tracing stopped early.

_RAN_ON = "Tracing stopped early, and the program ran on: "
STOPPED = NoticeKind("stopped", _RAN_ON + "the reason was lost.", partial=True)
STOPPED_AT_SIZE_LIMIT = STOPPED.because(
    _RAN_ON + "the capture reached its size limit.",
    "Raise --max-size (a Tracer's max_size), or trace a window with a delay and a duration.",
)
STOPPED_WITHOUT_RECORDER = STOPPED.because(
    _RAN_ON + "`vktrace record` was killed, and so nothing deleted old records any more."
)
STOPPED_BY_DISK = STOPPED.because(
    _RAN_ON + "the capture could not grow ({error}).", "Set TMPDIR to a disk with more room."
)
STOPPED_BY_HOST_MEMORY = STOPPED.because(_RAN_ON + "an allocation of host memory failed.")
STOPPED_BY_DEVICE_MEMORY = STOPPED.because(
    _RAN_ON + "the driver refused the layer an object or memory."
)
STOPPED_SHUT_OUT = STOPPED.because(
    _RAN_ON + "it could no longer open the capture ({error}), as after a change of user.",
    "Run it under `vktrace record`, in the same network namespace.",
)
STOPPED_BEFORE_TRACER = STOPPED.because(
    "It had stopped before this Tracer began.", "Only a new process can trace again."
)
STOPPED_ANNOTATING = STOPPED.because(
    "Some spans, marks or functions found no room in the capture: {reason}."
)
DROPPED = NoticeKind("dropped", "{commands} ran after tracing stopped.")
COMMAND_LIMIT = NoticeKind(
    "limit", "A trace holds at most {limit:,} commands a process.", "Use --duration.", partial=True
)

# A capture or a trace is damaged, or too new.

DAMAGED = NoticeKind(
    "damaged", "The capture was cut short; this is what it still held.", partial=True
)
DAMAGED_PROCESS = DAMAGED.because("The capture of process {pid} is unusable: {damage}.")
DAMAGED_FILE = DAMAGED.because(
    "The trace file is damaged ({damage}): {count:,} rows of its timeline are lost."
)
NEWER_PARTS = NoticeKind(
    "newer",
    "A later vktrace wrote this trace, with more than this one knows: {names}.",
    "Upgrade vktrace to use those.",
)
NEWER_ROWS = NoticeKind(
    "newer_rows",
    "A later vktrace wrote this trace, and {count:,} of its rows are left out, being of kinds "
    "that this one does not know: {names}.",
    "Upgrade vktrace.",
    partial=True,
)
LOST_PROCESSES = NoticeKind("lost_processes", "{processes} left no usable capture.", partial=True)

# What was there before the layer was switched on.

OLDER_DEVICE = NoticeKind(
    "older_device",
    "This process had a Vulkan instance before its first Tracer, and the work of that instance's "
    "devices is not traced.",
    "Call vktrace.enable() before any use of Vulkan.",
)
OLDER_PROCESSES = NoticeKind(
    "older_processes",
    "A pool or child process (pid {pids}) is older than the first Tracer, so its Vulkan work is "
    "not traced.",
    "Call vktrace.enable() before starting it.",
)

# Processes that the layer could not reach.

_NOT_TRACED = "Not traced: {processes}, "
MISSED_OTHER_USER = NoticeKind(
    "missed",
    _NOT_TRACED + "started as another user (uid {detail}).",
    "Run vktrace as that user.",
    partial=True,
)
MISSED_IN_SANDBOX = MISSED_OTHER_USER.because(
    _NOT_TRACED + "which could not open the capture ({detail}).",
    "Set TMPDIR to a folder that its sandbox shares.",
)
MISSED_BY_ENVIRONMENT = MISSED_OTHER_USER.because(
    _NOT_TRACED + "whose launcher dropped or changed {detail}.",
    "Pass it on, or run `vktrace record` inside the launcher.",
)
MISSED_WITHOUT_LOADER = MISSED_OTHER_USER.because(
    _NOT_TRACED + "which loaded its driver without the Vulkan loader.",
    "For ncnn, unset NCNN_VULKAN_DRIVER.",
)
MISSED_IN_CONTAINER = MISSED_OTHER_USER.because(
    "Not traced: the container that {processes} started.", "Run `vktrace record` inside it."
)
MISSED_IN_NESTED_RECORD = MISSED_OTHER_USER.because(
    _NOT_TRACED + "a nested `vktrace record` of {detail}.", "See that one's trace."
)
UNSEEN_OTHER_USER = NoticeKind(
    "unseen",
    "Any Vulkan work of {processes} is missing, as it ran as another user (uid {detail}).",
    "If it has some, run vktrace as that user.",
    loss=False,
)
NOT_AWAITED = NoticeKind(
    "not_awaited",
    "The trace did not wait for {processes}, which the program left running with no use of Vulkan.",
    "If that is still to come, have the launcher wait.",
    loss=False,
)

# How the program ended. A run that was cut short looks fast, so any doubt makes it partial.

ENDING = NoticeKind("ending", "{how}", loss=False, partial=True)
END_NOT_SEEN = ENDING.because("Recovered from a capture whose program was not seen to end.")
PROGRAM_FAILED = ENDING.because("The program {ended}.")
PROCESS_DIED = ENDING.because("{processes} {ended}.")
STILL_RUNNING = ENDING.because("Later work is missing, as these were still running: {processes}.")
EMPTY = NoticeKind("empty", "No work was submitted while tracing was on.")
EMPTY_TRACER = EMPTY.because(
    "No work was submitted while tracing was on, by any device that was created after "
    "vktrace.enable()."
)
EMPTY_RECENT = EMPTY.because("No work was submitted in that time.", "Keep a longer one.")
OPEN_SPANS = NoticeKind(
    "open_spans",
    "Spans that were still open at the end stop there, and are marked `unfinished`.",
    loss=False,
)
LOST_IN_FLIGHT = NoticeKind(
    "in_flight",
    "The device was lost with {submissions} in flight: {names}.",
    partial=True,
)
_LAST_FINISHED = " The last to finish: {last}."
CULPRIT = NoticeKind(
    "culprit", "Work on {queue} had not ended {time} after its submit. {found}" + _LAST_FINISHED
)
CULPRIT_OF_LOSS = CULPRIT.because(
    "The device was lost {time} after a submit to {queue}. {found}" + _LAST_FINISHED
)
HELD = NoticeKind(
    "held",
    "Work on {queue} was held by a semaphore {time} after its submit: it waits for {semaphore} to "
    "reach {awaited}, and that is at {value}. Next to begin: {next}." + _LAST_FINISHED,
)

# How commands were timed.

UNTIMED = {
    measure: NoticeKind(measure.name.lower(), f"{{commands}} went untimed: {reason}.")
    for measure, reason in {
        Measure.NO_TIMESTAMPS: "their queue has no timestamps, so only the host's side is shown",
        Measure.FORBIDDEN: "Vulkan allows no timestamp around them or anything that encloses them",
        Measure.NO_READBACK: "their timestamps could not be read back",
        Measure.RACED: "their command buffer could have been running on two queues at once",
        Measure.INVALID: "the device gave zero, equal, reversed or impossible timestamps",
        Measure.UNFINISHED: "they had not been seen to finish when the trace ended",
        Measure.DEVICE_LOST: "the device was lost",
    }.items()
}
ENCLOSED = NoticeKind(
    "enclosed",
    "{commands} could not be timed alone; the pass or batch that encloses them was.",
    loss=False,
)
SHARED = ENCLOSED.because(
    "{commands} have no time of their own, and share batches: {time}, or {share} of GPU time.",
    "Use --timing commands to split them, at the cost of their overlap.",
)
SHARED_WITHOUT_FIGURES = SHARED.because(
    SHARED.cause + " No run of {names} was timed alone, as happens in a buffer that is recorded "
    "only once or twice.",
    SHARED.remedy,
)
TIMED_ALONE = NoticeKind(
    "timed_alone",
    "{commands}, in a small share of recordings, ran one at a time and are marked `timed_alone`. "
    "They give the kernels of a batch their medians, while the batch keeps the rest of their time.",
    loss=False,
)
SERIALISED = NoticeKind(
    "serialised",
    "{commands} could have overlapped the one before, but ran alone to be timed.",
    loss=False,
)
SERIALISED_BY_CHOICE = SERIALISED.because(
    SERIALISED.cause, "The default, --timing auto, keeps the overlap."
)
DISCARDED = NoticeKind(
    "discarded",
    "Conditional rendering discarded {commands} of the whole run. No figure includes those.",
    loss=False,
)
CONDITIONAL = NoticeKind(
    "conditional",
    "{commands} may have been discarded by conditional rendering, and are marked `conditional`.",
    "The default timing tells for most dispatches, and --counters for most draws.",
    loss=False,
)
FALLBACK = NoticeKind("fallback", "Timed by timestamps: {names} ({reason}).")
# Nobody asked for the shader clock, so nothing that was asked for is lost.
FALLBACK_BY_DEFAULT = NoticeKind("timestamps", FALLBACK.cause, loss=False)
NO_SLOT = NoticeKind(
    "no_slot",
    "Timed by timestamps: some dispatches (their command buffer held too many others; "
    "split it up).",
)
SHADER_CLOCK = NoticeKind(
    "shader_clock",
    "Some shaders' clock readings did not fit their timestamps, which were used instead.",
)

# What a device could not give.

CLOCK = NoticeKind("clock", "{device}: {note}", loss=False)
UNCALIBRATED = NoticeKind(
    "uncalibrated",
    "{device}: with no usable clock calibration, GPU work may be drawn up to {error_us:,.1f} µs "
    "away from its true host time.",
)
NO_COUNTERS = NoticeKind("counters", "{device} could not give {counters}.")
UNCOUNTED = NoticeKind(
    "uncounted",
    "{commands} had no invocation count: a statistics query was not allowed or not safe there.",
    loss=False,
)

# Joining a timed run and an inspected one.

_SAME_WORK = "Give both runs the same input and a fixed amount of work."
ONLY_TIMED = NoticeKind(
    "runs_differ",
    "The runs differed. These timed dispatches have no sure partner, and so no counts: {kernels}.",
    _SAME_WORK,
    loss=False,
)
ONLY_INSPECTED = ONLY_TIMED.because(
    "The runs differed. These inspected dispatches have no sure partner: {kernels}.", _SAME_WORK
)
OTHER_DEVICE = ONLY_TIMED.because(
    "The times are from {timed}, and the counts from {inspected}.",
    "Work that depends on the device, as on its subgroup size, may differ.",
)
PARTLY_INSPECTED = ONLY_TIMED.because("The inspected run is partial, so it may lack some counts.")
NOT_INSPECTED = NoticeKind(
    "not_inspected", "The work of {kernels} was not counted: {reason}.", loss=False
)
NO_PEAKS = NoticeKind(
    "no_peaks",
    "The peaks of {device} are not known: {why}.",
    "Run `vktrace explain` with -o where the traces were recorded, and its trace will hold them.",
    loss=False,
)
PEAKS_FROM_HERE = NoticeKind(
    "peaks", "The peaks of {device} were measured where the traces were joined.", loss=False
)

# What the user asked for.

INFLATED = NoticeKind(
    "inflated",
    "This run was inspected: its shaders counted their work, so its times are inflated.",
    "Take times from a run without --inspect.",
    loss=False,
)
RESOURCES_LOST = NoticeKind(
    "resources_lost",
    "The resources of process {pid} could not be followed, so its barriers are unknown.",
    "Check the program with the validation layer, and record it again.",
    loss=False,
)
OPTIONS = NoticeKind("options", "{refusal}")
NO_SHADER_FILES = NoticeKind(
    "shaders",
    "None of the .spv files under {folder} holds the code of a kernel in this trace.",
    "Name the folder of the very files that the program loaded.",
)
RECENT = NoticeKind("recent", "This is only the last {time} of the run.", loss=False)
SLOW = NoticeKind(
    "slow",
    "Saved for a {what} that took {time}, the longest of {count:,} over the threshold here. "
    "Passed over so far: {passed_over:,}.",
    loss=False,
)
SNAPSHOT = NoticeKind("snapshot", "This is a snapshot, and the program ran on.", loss=False)
# The gaps in a subset may hide other work, so they are not idle time.
SUBSET = NoticeKind("subset", "This is only the work with {conditions}.")
WINDOW = NoticeKind(
    "window",
    "Totals hold only what lies in this stretch of the run, and counts what begins in it. "
    "Medians and maxima are of whole slices.",
    loss=False,
)

# The writers put all that a trace lacks in one line, ahead of its other notices.
LOSSES = NoticeKind("losses", "{losses}")
