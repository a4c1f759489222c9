"""What a trace shows, in terms that both formats can write."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from vktrace.columns import ABSENT, F64, I32, I64, U8, Mask
from vktrace.timeline.model import Category

CHUNK_ROWS = 1 << 15  # larger ones take more memory, and smaller ones more calls into NumPy

# The model's categories, and after them those of what is not the program's own work.
CATEGORIES = (
    *(category.text for category in Category),
    "vktrace.arrow",
    "vktrace.info",
    "vktrace.notice",
    "vktrace.unfinished",
    "vktrace.step",
    "vktrace.barrier",
)
ARROW, INFO, NOTICE, UNFINISHED, STEP, BARRIER = range(len(Category), len(CATEGORIES))

Value = bool | int | float | str
Object = dict[str, Value]


class Track(NamedTuple):
    """A process, a thread, a group of rows, or a lane of a row.

    A process has no parent. Nor has the group of its GPU's rows, which is shown ahead of it.
    """

    number: int  # from 1, in the order in which siblings are shown
    name: str
    pid: int | None  # None only in a trace without processes
    parent: "Track | None" = None
    tid: int | None = None
    is_group: bool = False
    unit: str | None = None  # of a counter
    lane: int = 0
    first_lane: "Track | None" = None


class Kind(Enum):
    NUMBER = auto()
    TIME = auto()  # a number on the slices' own clock
    FLAG = auto()  # true, or absent
    TEXT = auto()  # indexes the strings
    OBJECT = auto()  # indexes a string that holds a flat JSON object
    SPREAD = auto()  # an object whose members become arguments


class Arg(NamedTuple):
    """One argument of many slices, ABSENT where a slice lacks it."""

    name: str
    kind: Kind
    values: NDArray[Any]


class Arrows(NamedTuple):
    """Where arrows touch some slices.

    Chrome JSON binds one chain of arrows to a slice, so any others are listed apart.
    """

    chain: I64  # for each slice, or ABSENT
    arrives: Mask
    leaves: Mask
    other_rows: I64  # in order
    other_ids: I64
    other_leaves: Mask


@dataclass
class Slices:
    """Those of a track are in drawing order, and either nest or are clear of each other."""

    track: I32
    start_ns: I64
    end_ns: I64 | None  # None for instants
    category: U8
    name: I32
    args: Sequence[Arg] = ()
    arrows: Arrows | None = None

    def __post_init__(self) -> None:
        self.args = [arg for arg in self.args if arg.values.max() > ABSENT]


class Samples(NamedTuple):
    track: Track
    time_ns: I64
    value: F64


Item = Track | Slices | Samples  # a track comes before what is on it


@dataclass
class Strings:
    """The timeline's strings, and after them those that only the picture needs."""

    texts: list[str]
    _added: dict[str, int] = field(default_factory=dict)

    def add(self, text: str) -> int:
        number = self._added.setdefault(text, len(self.texts))
        if number == len(self.texts):
            self.texts.append(text)
        return number

    def add_object(self, members: Object) -> int:
        return self.add(msgspec.json.encode(members).decode())

    def lookup(self, texts: Sequence[str]) -> I32:
        """Numbers to index by row. An empty text gives ABSENT, and so does the row ABSENT."""
        return np.array([*(self.add(text) if text else ABSENT for text in texts), ABSENT], np.int32)

    def object(self, number: int) -> Object:
        """Members that Perfetto could not hold exactly become their JSON text."""
        text = self.texts[number]
        try:
            members = _OBJECT_DECODER.decode(text)
        except (msgspec.DecodeError, RecursionError):
            return {"args": text}
        for key, value in members.items():
            exact = abs(value) <= 1 << 53 if type(value) is int else isinstance(value, Value)
            if not exact:
                members[key] = msgspec.json.encode(value).decode()
        return members


_OBJECT_DECODER = msgspec.json.Decoder(dict[str, Any])
