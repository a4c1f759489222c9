"""The entries of an inspected device's journal. The build turns these into C too.

The journal is one stream of 64-bit words, in the order of the program's calls. An entry is a
heading and the words that its comment lists. Objects go by their Vulkan handles, which get reused.
"""

from enum import IntEnum

# A heading holds the entry in its low byte, then its length in words, and the device's id on top.
JOURNAL_LENGTH_SHIFT = 8
TEXELS_FROM_HERE = 0  # in place of a size: an image's texels, which end somewhere in the buffer


class Entry(IntEnum):
    # Objects. An origin is a time and a span path.
    MEMORY = 1  # memory, origin, bytes, properties, heap, whether it may be shared with another
    BUFFER = 2  # buffer, origin, bytes, usage
    IMAGE = 3  # image, origin, bytes, usage, levels, layers
    BIND_MEMORY = 4  # object type, handle, memory, offset
    BUFFER_VIEW = 5  # view, buffer, offset, bytes
    IMAGE_VIEW = 6  # view, image
    NAME = 7  # object type, handle, text...
    DESTROY = 8  # object type, handle, time
    # Descriptors.
    SET_LAYOUT = 9  # set layout
    BINDING = 10  # set layout, binding, descriptor type, count
    PIPELINE_LAYOUT = 11  # pipeline layout, set layouts...
    SET = 12  # set, set layout
    WRITE_DESCRIPTOR = 13  # set, binding, element, descriptor type, buffer or view, offset, bytes
    COPY_DESCRIPTORS = 14  # set, binding and element of the source, those of the target, count
    # Recording. Each of these starts with its command buffer. Only the compute state is followed.
    BEGIN = 15
    DYNAMIC_OFFSET = 16  # offset, for the next BIND_SETS
    BIND_SETS = 17  # first index, sets...
    PUSH_SET = 18  # pipeline layout, index
    PUSH_DESCRIPTOR = 19  # as WRITE_DESCRIPTOR, to the set of the last PUSH_SET
    PUSH_CONSTANTS = 20  # offset, bytes, values...
    TOUCH_BUFFER = 21  # Touch, buffer, offset, bytes; for the next COMMAND
    TOUCH_IMAGE = 22  # Touch, image
    COMMAND = 23  # operation, kernel
    SCOPE = 24  # stages and accesses before, those after, whether it is extended; for a BARRIER
    BUFFER_SCOPE = 25  # as SCOPE, whether it changes the owner, buffer, offset, bytes
    IMAGE_SCOPE = 26  # as SCOPE, whether it changes the owner or layout, image, subresource range
    BARRIER = 27
    EXECUTE = 28  # secondary command buffer
    OPAQUE = 29  # a command that the journal does not describe
    HIDE = 30  # from here on, dispatches may reach memory in other ways
    # Queues. Each of these starts with the queue's id, a submission's serial and a thread.
    SUBMIT = 31  # Semaphores, command buffers...
    SEEN = 32  # whether the program would have waited for however long it took


class Touch(IntEnum):
    """What a command does with a resource that it names."""

    COPY_FROM = 0
    COPY_TO = 1
    CLEAR = 2
    INDIRECT = 3


class Semaphores(IntEnum):
    """The least certain thing about a submission's semaphores."""

    NO_WAIT = 0
    FULL_WAIT = 1
    NARROW_WAIT = 2  # holds back only some stages, which a barrier may extend
    NARROW_SIGNAL = 3  # comes before all its work has ended
