"""The layout of each record in a capture, and the streams that hold them.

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

# Relative, since a traced Python that lacks vktrace loads this file under another package name.
from .enums import ValueKind

CAPTURE_MAGIC = int.from_bytes(b"vktrace\x01", "little")
CAPTURE_VERSION = 3
NO_INDEX = 0xFFFFFFFF
PASSING_TEXT = 1 << 62  # added to an offset that is into the text stream, and not the blob stream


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
