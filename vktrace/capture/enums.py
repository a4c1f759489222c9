"""The kinds, flags and reasons that the layer and Python both know by number."""

from enum import IntEnum, IntFlag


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
