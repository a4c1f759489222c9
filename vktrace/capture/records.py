"""Every layout that the layer shares with Python.

The build turns these classes into C declarations, and the reader into NumPy dtypes.
Times are CLOCK_MONOTONIC. A field named `*_text` or `*_blob` is an offset into the blob stream,
where a 32-bit length precedes the bytes; 0 means none. Object ids start at 1 in each process.
"""

from ctypes import (
    Structure,
    c_char,
    c_double,
    c_float,
    c_int32,
    c_int64,
    c_uint8,
    c_uint32,
    c_uint64,
)
from enum import IntEnum, IntFlag

CAPTURE_MAGIC = int.from_bytes(b"vktrace\x01", "little")
CAPTURE_VERSION = 3
NO_INDEX = 0xFFFFFFFF
PASSING_TEXT = 1 << 62  # added to an offset that is into the text stream, and not the blob stream
RECORDER_NAME_BYTES = 16  # this much of a RecorderRequest's key names the recorder's socket

# A dispatch that times itself owns a slot of 64-bit words, which are zero before each execution.
# vktrace.spirv gives them their meaning. The slot's address is pushed with a tag in its low bits.
SLOT_TAG_MASK = 15

# The workgroup probe's slot is a header, then 2**sample_bits workgroup samples.
SLOT_HEADER_WORDS = 2
SLOT_SAMPLE_WORDS = 2
SLOT_MAX_SAMPLE_BITS = 10

# The lean probe's slot is a column of entries in a sheet, whose rows are cache lines. The capture
# gets one entry for it: the maximum of each word over the rows.
LEAN_ENTRY_WORDS = 2
LEAN_ROW_WORDS = 32
LEAN_ROWS = 64
LEAN_SLOT = 255  # in place of sample_bits

# The counting probe's slot is 2**row_bits rows of whole cache lines: see vktrace.spirv.counting.
# The capture gets one value for it: the blob that holds its rows folded into one, or else 0.
TALLY_LINE_WORDS = 16
TALLY_MOST_WORDS = 4096
TALLY_SLOT = 128  # plus row_bits, in place of sample_bits


class TimingMode(IntEnum):
    COMMANDS = 0
    BATCHES = 1
    SHADER = 2
    AUTO = 3

    @property
    def rewrites_shaders(self) -> bool:
        return self in (TimingMode.AUTO, TimingMode.SHADER)


class Probe(IntFlag):
    """The code that the rewriter wraps around a kernel."""

    LEAN = 0
    ANY_ORDER = 1  # for a grid that may not begin at its origin
    WORKGROUPS = 2
    COUNTING = 4


class OperationKind(IntEnum):
    DISPATCH = 0
    TRANSFER = 1
    DRAW = 2
    PASS = 3
    LABEL_BEGIN = 4
    LABEL_END = 5
    SUBMIT = 6
    WAIT = 7
    RECORD = 8
    COMPILE = 9
    ALLOCATE = 10
    PRESENT = 11
    COPY = 12
    REWRITE = 13


class ValueKind(IntEnum):
    """What a submission hands back: all values of one kind, by execution, then the next kind."""

    STAMP = 0
    DISPATCH_STATISTIC = 1
    DRAW_STATISTIC = 2  # two values a query: vertex, then fragment invocations
    SLOT = 3  # words, for slots of any size
    LEAN_SLOT = 4  # an entry for each


class CommandFlag(IntFlag):
    SERIALISED = 1  # the layer kept it from overlapping the command before
    IN_PASS = 2
    HAS_GROUPS = 4  # size holds the workgroup counts
    HAS_AMOUNT = 8  # size holds a transfer's bytes or a draw's vertices, low word first
    NO_SLOT = 16  # its kernel reads the clock, but its buffer has no room for more slots
    CONDITIONAL = 32  # conditional rendering may discard it
    AFTER_BARRIER = 64  # it times itself, and so needed no stamp where a batch would have begun
    TIMED_ALONE = 128  # its recording is of the small share that `auto` times as `commands` does


class Obstacle(IntEnum):
    """Why a command was recorded without timestamps."""

    NONE = 0
    NO_TIMESTAMPS = 1
    FORBIDDEN = 2
    NO_READBACK = 3


class Outcome(IntEnum):
    FINISHED = 0
    REFUSED = 1  # the submit call failed, so nothing ran
    RACED = 2  # two queues shared one buffer's queries
    DEVICE_LOST = 3
    UNREAD = 4  # it finished, but its values could not be fetched or stored


class StopReason(IntEnum):
    NONE = 0
    MAX_SIZE = 1
    DISK = 2
    HOST_MEMORY = 3
    DEVICE_MEMORY = 4


class Ability(IntFlag):
    """What the layer asks of a device beyond what the program enabled."""

    CALIBRATION = 1
    HOST_RESET = 2
    PIPELINE_STATISTICS = 4
    COMPILER_STATISTICS = 8
    MEMORY_BUDGET = 16
    SHADER_CLOCK = 32
    BUFFER_ADDRESS = 64
    INT64 = 128
    INT64_ATOMICS = 256
    UNIT_ID = 512
    DEVICE_SCOPE = 1024  # for atomics, where the program uses the Vulkan memory model
    NARROW_CLOCK = 2048  # found, not asked for: shaders read only the clock's low 32 bits
    COUNTING = 4096  # its kernels count their work, and read no clock
    HOST_MEMORY = 8192  # it can import the host's


class Quirk(IntFlag):
    """How a driver departs from what Vulkan leads one to expect. See vktrace/layer/quirks.py."""

    FRAGILE_LABELS = 1  # it crashes on a label that begins after one from another buffer has ended
    FRAGILE_QUERIES = 2  # it crashes on a query that begins with graphics state but no pipeline
    LATE_STAMPS = 4  # once it has drawn, it reads the clock only at its next barrier
    MEMORY_IN_FILE = 8  # all memory is one file, and growing that past the limit raises SIGXFSZ
    DEFERRED_DRAWS = 16  # a timestamp inside a render pass says nothing of the draws around it
    NARROW_CLOCK = 32  # its shaders read only the clock's low 32 bits
    SIZED_BINARIES = 64  # a shader object's binary holds only for its size of push constants
    FRAGILE_ARRAYS = 128  # it lacks unsized arrays of descriptors, and reads stray memory for them
    COUNTS_DISCARDED = 256  # it counts the invocations of a dispatch that a condition discards


class Rewrite(IntEnum):
    """What came of asking for a kernel that reads the clock."""

    NOT_ASKED = 0
    DONE = 1
    DEVICE_UNFIT = 2
    LAYOUT_FULL = 3
    NO_CODE = 4
    DECLINED = 5  # the rewriter's reason is in the kernel's refusal_text
    NO_ANSWER = 6
    DRIVER_REFUSED = 7
    CLOCK_UNRELATED = 8  # the device's proof showed that shaders do not read the timestamps' clock
    CLOCK_UNTRIED = 9
    DEVICE_CANNOT_COUNT = 10


class Control(Structure):
    """The file `control`, mapped by every traced process.

    Tracing is on while a Tracer is open, or between from_ns and until_ns.
    """

    _fields_ = (
        ("magic", c_uint64),
        ("version", c_uint32),
        ("timing", c_uint32),
        ("labels", c_uint32),
        ("counters", c_uint32),
        ("python", c_uint32),
        ("open_tracers", c_uint32),
        ("inspect", c_uint64),
        ("window_serial", c_uint64),
        ("from_ns", c_int64),
        ("until_ns", c_int64),
        ("boot_offset_ns", c_int64),
        ("max_bytes", c_uint64),
        ("pause_bytes", c_uint64),  # past this, work is only counted; 0 for no limit
        ("used_bytes", c_uint64),
        ("last_ns", c_int64),  # of `vktrace record --last`; 0 for all
        ("segment_bytes", c_uint64),  # once set, streams go on in files of about this size
        ("kept_from_ns", c_int64),  # records from before this time may have been deleted
        ("orphaned", c_uint64),  # that `record` was killed, and the limits were lowered
        ("lost_processes", c_uint64),  # those that could not start a capture of their own
        ("exited", c_uint32),  # `vktrace record` saw the program end
        ("exit_code", c_int32),  # minus the signal, if one ended it
        ("recorder_pid", c_uint32),  # of `vktrace record`; 0 for a capture of Tracers
        ("program_pid", c_uint32),
        ("outlasted_window", c_uint64),  # the program was still running at until_ns
        ("rewriter_socket", c_char * 112),
    )


class ThreadContext(Structure):
    """Where a thread's Python code stands. Python writes it; the layer copies it into records."""

    _fields_ = (
        ("span_path", c_uint32),  # the open spans, as a node of the process's call tree; 0 for none
        ("span_serial", c_uint32),  # tells apart two entries into the innermost span
        ("span_lineage", c_uint32),  # 4 bits a depth, outermost lowest: that depth's entry count
        ("function", c_uint32),  # the innermost user function under --python; 0 for none
        ("line", c_uint32),  # where that function stands in its file; 0 if not known
    )


class RecorderRequest(Structure):
    """Sent to `vktrace record`: a greeting, or the wish to be lent a file of the capture."""

    _fields_ = (
        ("key", c_char * 48),  # from the variable VKTRACE_RECORDER
        ("folder", c_char * 48),  # the process's own, inside the capture
        ("file", c_char * 32),  # empty in a greeting
        ("name", c_char * 16),
        ("error", c_int32),  # why the capture could not be opened
    )


class RewriteRequest(Structure):
    """Sent to the rewriter, followed by the entry point's name and then the SPIR-V."""

    _fields_ = (
        ("room_offset", c_uint32),  # the bytes of push constants that may take the slot's address
        ("room_end", c_uint32),
        ("room_added", c_uint32),  # by the layer; or else the shader may be reading them
        ("probe", c_uint32),
        ("abilities", c_uint32),
        ("entry_bytes", c_uint32),
        ("code_bytes", c_uint32),
    )


class RewriteReply(Structure):
    """Followed by the new SPIR-V, or by the reason for declining."""

    _fields_ = (
        ("rewritten", c_uint32),
        ("payload_bytes", c_uint32),
        ("row_words", c_uint32),  # of the counting probe's slot
        ("address_offsets", c_uint32 * 2),  # in the push constants, of its low and its high half
    )


class Sighting(Structure):
    """A wait showed the program that a queue had finished everything up to `serial`."""

    _fields_ = (("serial", c_uint64), ("call", c_uint32), ("queue", c_uint32))


class Call(Structure):
    """A stretch of host time inside Vulkan."""

    _fields_ = (
        ("start_ns", c_int64),
        ("end_ns", c_int64),
        ("subject", c_uint64),  # first submission, first kernel, or bytes allocated
        ("count", c_uint32),  # submissions, kernels, polls or commands
        ("thread", c_uint32),
        ("operation", c_uint32),
        ("result", c_int32),
    )


class Completion(Structure):
    _fields_ = (
        ("collected_ns", c_int64),
        ("first_value", c_uint64),
        ("submission", c_uint32),
        ("outcome", c_uint32),
    )


class Progress(Structure):
    """A look at a submission that has not ended.

    Its values are those written so far, and 0 for the rest: for each execution the stamps, the
    slots and the first row of the lean slots.
    """

    _fields_ = (
        ("time_ns", c_int64),
        ("first_value", c_uint64),
        ("semaphore_text", c_uint64),  # the name of a timeline semaphore that holds it back
        ("awaited_value", c_uint64),
        ("semaphore_value", c_uint64),
        ("submission", c_uint32),
        ("has_stamps", c_uint32),  # or else they could not be read
    )


class Value(Structure):
    _fields_ = (("value", c_uint64),)


class Submission(Structure):
    """One VkSubmitInfo of a submit call."""

    _fields_ = (
        ("submit_ns", c_int64),
        ("serial", c_uint64),  # counts the queue's submissions, traced or not
        ("queue", c_uint32),
        ("context", ThreadContext),
    )


class Execution(Structure):
    """One run of one primary command buffer, with its secondaries spliced in."""

    _fields_ = (
        ("first_command", c_uint64),
        ("name_text", c_uint64),
        ("barriers_blob", c_uint64),  # Barrier[]; recordings with equal ones share it
        ("submission", c_uint32),
        ("command_count", c_uint32),
        ("value_counts", c_uint32 * len(ValueKind)),
    )


class Command(Structure):
    """Neighbours with the same two stamps are a batch.

    In `size`, a label keeps its text's offset. A render pass keeps its width, its height and the id
    of an object whose name lists its attachments.
    """

    _fields_ = (
        ("operation", c_uint8),
        ("flags", c_uint8),
        ("obstacle", c_uint8),
        ("sample_bits", c_uint8),
        ("kernel", c_uint32),
        ("begin_stamp", c_uint32),
        ("end_stamp", c_uint32),
        ("statistic", c_uint32),
        ("slot", c_uint32),
        ("size", c_uint32 * 3),
        ("context", ThreadContext),
    )


class Barrier(Structure):
    """A pipeline barrier of the program's, with the VkPipelineStageFlags of all its parts."""

    _fields_ = (
        ("next_command", c_uint32),  # counted from its recording's first
        ("from_stages", c_uint32),
        ("to_stages", c_uint32),
    )


class Journal(Structure):
    """One word of the entries that journal.py describes."""

    _fields_ = (("word", c_uint64),)


class QueueLabel(Structure):
    _fields_ = (
        ("next_serial", c_uint64),
        ("label_text", c_uint64),
        ("queue", c_uint32),
        ("begins", c_uint32),
    )


class Calibration(Structure):
    """A reading of the device clock, made between before_ns and after_ns."""

    _fields_ = (
        ("ticks", c_uint64),
        ("host_ns", c_int64),  # the driver's own reading of the host clock; 0 if it has none
        ("before_ns", c_int64),
        ("after_ns", c_int64),
        ("deviation_ns", c_uint32),
        ("device", c_uint32),
    )


class Heap(Structure):
    _fields_ = (
        ("time_ns", c_int64),
        ("allocated_bytes", c_uint64),
        ("usage_bytes", c_uint64),
        ("budget_bytes", c_uint64),  # 0 when usage and budget were not sampled
        ("device", c_uint32),
        ("heap", c_uint32),
    )


class Destruction(Structure):
    """Of a device, a kernel, a module or a list of attachments."""

    _fields_ = (("object", c_uint64),)


class Name(Structure):
    _fields_ = (("name_text", c_uint64), ("object", c_uint64))


class Statistic(Structure):
    """One figure that the driver's compiler reports for a kernel."""

    _fields_ = (
        ("executable_text", c_uint64),
        ("name_text", c_uint64),
        ("value", c_double),
        ("kernel", c_uint64),
    )


class Kernel(Structure):
    """A pipeline or shader object. One stage stands for a pipeline of several."""

    _fields_ = (
        ("hash", c_uint64),  # of every stage's code, entry point and specialisation
        ("entry_text", c_uint64),
        ("constant_map_blob", c_uint64),  # VkSpecializationMapEntry[]
        ("constant_data_blob", c_uint64),
        ("refusal_text", c_uint64),
        ("id", c_uint32),
        ("module", c_uint32),
        ("rewrite", c_uint32),
        ("context", ThreadContext),
    )


class Module(Structure):
    _fields_ = (("code_blob", c_uint64), ("id", c_uint64))


class Queue(Structure):
    _fields_ = (
        ("id", c_uint32),
        ("device", c_uint32),
        ("family", c_uint32),
        ("index", c_uint32),
        ("flags", c_uint32),
        ("valid_bits", c_uint32),
    )


class Device(Structure):
    _fields_ = (
        ("name_text", c_uint64),
        ("driver_text", c_uint64),
        ("id", c_uint32),
        ("api_version", c_uint32),
        ("period_ns", c_float),
        ("wanted", c_uint32),
        ("abilities", c_uint32),
        ("quirks", c_uint32),
        ("validated", c_uint32),
        ("compute_units", c_uint32),
        ("rewrite", c_uint32),  # DONE if kernels may be rewritten on it, or else why not
        ("discrete", c_uint32),
        ("software", c_uint32),
    )


class Thread(Structure):
    _fields_ = (("name_text", c_uint64), ("id", c_uint64))


class Operation(Structure):
    """Gives meaning to the operation numbered like this record."""

    _fields_ = (("name_text", c_uint64), ("kind", c_uint64))


class Blob(Structure):
    _fields_ = (("byte", c_uint8),)


class Text(Blob):
    """Like the blob, for texts that only passing records refer to, such as labels."""


# A record is written after all that it refers to. Streams that refer to others come first,
# so that reading the lengths in this order gives a consistent view of a running program.
STREAMS: tuple[type[Structure], ...] = (
    Sighting,
    Call,
    Completion,
    Progress,
    Value,
    Submission,
    Journal,
    Execution,
    Command,
    QueueLabel,
    Calibration,
    Heap,
    Destruction,
    Name,
    Statistic,
    Kernel,
    Module,
    Queue,
    Device,
    Thread,
    Operation,
    Text,
    Blob,
)
# These tell what happened, and can be forgotten.
PASSING: tuple[type[Structure], ...] = (
    *(Sighting, Call, Completion, Progress, Value, Submission, Execution, Command),
    *(QueueLabel, Calibration, Heap, Thread, Text),
)
# A later record may need one of these passing ones, as when a recording runs again.
REFERRED_BACK_TO: tuple[type[Structure], ...] = (Command, Thread, Text)
# These tell what exists. A record of theirs is forgotten only after its object is destroyed.
LASTING: tuple[type[Structure], ...] = (
    *(Destruction, Name, Statistic, Kernel, Module),
    *(Queue, Device, Blob),
)
OF_A_SUBMISSION: tuple[type[Structure], ...] = (Completion, Progress, Execution)


def stream_name(kind: type[Structure]) -> str:
    """The name of its file."""
    return kind.__name__.lower()


class Process(Structure):
    """The file `process`, beside one file for each stream in a process's own folder.

    The process holds a shared lock on it for as long as it can write there.
    """

    _fields_ = (
        ("magic", c_uint64),
        ("version", c_uint32),
        ("pid", c_uint32),
        ("started_ns", c_int64),
        ("name", c_char * 16),
        ("stop_reason", c_uint32),
        ("stop_errno", c_uint32),
        ("dropped_commands", c_uint64),  # submitted after the stop
        ("stalled_ns", c_int64),  # when work that now seems stuck was submitted; 0 for none
        ("exited", c_uint32),  # the layer or `vktrace record` saw how it ended
        ("exit_code", c_int32),  # minus the signal, if one ended it
        ("open_devices", c_uint32),
        ("forked", c_uint8),  # it has not run `exec` since its parent made it
        ("outlasted_window", c_uint8),  # it was still running at the control's until_ns
        ("stream_bytes", c_uint64 * len(STREAMS)),
    )
