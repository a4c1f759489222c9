"""The entries of a timeline's lists, which are too few to need columns."""

from dataclasses import dataclass, field

from vktrace.columns import ABSENT
from vktrace.timeline.peaks import Peaks


@dataclass(frozen=True)
class Process:
    pid: int
    name: str


@dataclass(frozen=True)
class Thread:
    process: int
    tid: int
    name: str


@dataclass(frozen=True)
class Device:
    process: int
    name: str
    driver: str
    api_version: str
    clock: str  # "calibrated", "bounds" or "none"
    clock_error_ns: int
    max_clamp_ns: int = 0
    drift_ppm: float = 0.0
    validated: bool = False  # a validation layer was loaded
    compute_units: int = 0  # multiprocessors, compute units or cores; 0 if not known
    discrete: bool = False  # it has memory of its own, and reaches the host's across a bus
    software: bool = False  # it is the host's processor
    peaks: Peaks | None = None  # `vktrace explain` adds them


@dataclass(frozen=True)
class Queue:
    device: int
    family: int
    index: int
    name: str


@dataclass(frozen=True)
class Kernel:
    """All pipelines of one name, code and constants. Some may never have run."""

    name: str
    named_by: str  # "pipeline", "module", "file", "entry", "source", "span", "turn" or "hash"
    hash: str  # of code, entry point and constants, as in the layer's labels
    code_sha256: str = ""  # of the module as a `.spv` file
    entry: str = ""
    local_size: tuple[int, ...] = ()  # empty if unknown
    constants: dict[str, str] = field(default_factory=dict)
    identifiers: tuple[str, ...] = ()
    statistics: dict[str, float] = field(default_factory=dict)  # from the driver's compiler
    created_in: str = ""  # Python functions, under --python
    recorded_in: str = ""
    recorded_at: str = ""  # the file and line
    fallback: str = ""  # why shader timing left it to timestamps, or --inspect could not count it


@dataclass(frozen=True)
class SpanPath:
    """A `vktrace.span` by name, inside the spans of an earlier path."""

    name: str
    parent: int = ABSENT


@dataclass(frozen=True)
class CounterTrack:
    kind: str  # "allocated", "usage", "budget", "user", or that of a derived track
    name: str
    unit: str  # "bytes", "bytes/s", "%" or ""
    process: int
    device: int = ABSENT
    queue: int = ABSENT


@dataclass(frozen=True)
class Notice:
    """Something that the user should know about the trace. `notices.py` declares the kinds."""

    kind: str
    message: str
    count: int = 0
