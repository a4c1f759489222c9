"""The layouts of what Python code adds to a capture, in a `python-*` folder for each process.

The folder has a `process` header and a blob like the layer's. No length is stored: a record's last
eight bytes are written last and are never zero, and zeros follow the last record.
"""

from ctypes import Structure, c_double, c_int64, c_uint32, c_uint64
from enum import IntEnum

from .records import Blob, Text, Thread

FOLDER_PREFIX = "python-"
MAX_WINDOW_BYTES = 256 << 10  # a stream of records grows by no more than this at a time
LINEAGE_BITS, LINEAGE_DEPTHS = 4, 8  # a span_lineage has so many bits for each of so many depths
# A span_path with this bit has no SpanPath. Its lower bits are those of a span's serial, and that
# span's Event gives its name and parent. So it is forgotten with the event.
PASSING_PATH = 1 << 30


class EventKind(IntEnum):
    SPAN = 1
    FUNCTION = 2
    MARK = 3


class Event(Structure):
    """Written as it starts, so that it outlives a crash. The end is filled in later."""

    _fields_ = (
        ("start_ns", c_int64),
        ("end_ns", c_int64),  # 0 while it is open
        ("name_text", c_uint64),
        ("args_text", c_uint64),  # a flat JSON object, or the start of one, up to a colon
        ("number", c_int64),  # the value after that colon; a loop's index so needs no new text
        ("serials", c_uint64),  # a span's own serial, and in the high half that of its parent
        ("parent_path", c_uint64),  # the span_path around a span
        ("thread", c_uint32),
        ("kind", c_uint32),
    )


class Sample(Structure):
    """A value of one of the user's counters."""

    _fields_ = (("value", c_double), ("name_text", c_uint64), ("time_ns", c_int64))


class SpanPath(Structure):
    """Record n - 1 gives meaning to a ThreadContext's span_path n. A parent of 0 is none."""

    _fields_ = (("parent", c_uint64), ("name_text", c_uint64))


class Function(Structure):
    """Likewise for a ThreadContext's function. Its arguments are its events', with its file."""

    _fields_ = (("args_text", c_uint64), ("name_text", c_uint64))


# As in the layer's streams, those that refer to others come first.
STREAMS: tuple[type[Structure], ...] = (Event, Sample, SpanPath, Function, Thread, Text, Blob)
PASSING: tuple[type[Structure], ...] = (Event, Sample, Thread, Text)
