"""The tables that only --inspect fills: counted work, memory, and what each command touched."""

from dataclasses import dataclass

import numpy as np

from vktrace.columns import I32, I64, U8, Table, column
from vktrace.timeline.model.enums import (
    Resource,
    Seen,
    Use,
)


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
