"""What the small numbers in a column stand for."""

from enum import IntEnum, IntFlag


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
