"""Maps a capture's streams as NumPy records. The program may still be writing them."""

import json
from contextlib import suppress
from ctypes import Structure, sizeof
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from vktrace import system
from vktrace.capture import annotations, missed, records
from vktrace.capture.folder import (
    CAPTURE_PREFIX,
    CONTROL_FILE,
    HEADER_FILE,
    PROCESS_PREFIX,
    captures_parent,
    is_running,
)
from vktrace.capture.missed import Missed
from vktrace.errors import VktraceError
from vktrace.text import decode

Records = NDArray[Any]
S = TypeVar("S", bound=Structure)

# For each file of a capture, the number of records that it held at some moment.
Bookmark = dict[Path, int]

RELEASED_FILE = "released"  # a bookmark, before which a Tracer gave the disk space back

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_LENGTH_BYTES = 4
_SMALL_BYTES = 64 << 10  # read, not mapped: a process may have only so many mappings


class DamagedError(VktraceError):
    """A process's records contradict each other."""


def require(condition: Any, what: str) -> None:
    if not np.all(condition):
        raise DamagedError(f"its {what} are corrupt")


@dataclass(eq=False)
class ProcessCapture:
    path: Path
    header: records.Process
    streams: dict[type[Structure], Records]
    since: Bookmark

    def __getitem__(self, kind: type[Structure]) -> Records:
        return self.streams[kind]

    @property
    def is_running(self) -> bool:
        return is_running(self.header, self.path)

    @property
    def truncated(self) -> bool:
        return any(map(self.lost_the_end_of, self.streams))

    def lost_the_end_of(self, kind: type[Structure]) -> bool:
        written_bytes: int = self.header.stream_bytes[records.STREAMS.index(kind)]
        return len(self.streams[kind]) < written_bytes // sizeof(kind)

    @property
    def recently_dropped(self) -> int:
        dropped: int = self.header.dropped_commands
        return dropped - self.since.get(self.path, 0)

    @property
    def grew(self) -> bool:
        return self.recently_dropped > 0 or any(len(self.recent(kind)) for kind in self.streams)

    def path_of(self, kind: type[Structure]) -> Path:
        return _stream_path(self.path, kind)

    def skipped(self, kind: type[Structure]) -> int:
        """The records of a stream that came before the bookmark."""
        return self.since.get(self.path_of(kind), 0)

    def recent(self, kind: type[Structure]) -> Records:
        return self.streams[kind][self.skipped(kind) :]

    def blob(self, offset: int) -> bytes:
        """Empty if the stream was cut short of it."""
        data, start = self.streams[records.Blob].data, int(offset) + _LENGTH_BYTES
        length = int.from_bytes(data[int(offset) : start], "little")
        return bytes(data[start : start + length]) if start + length <= len(data) else b""

    def text(self, offset: int) -> str:
        return decode(self.blob(offset))


@dataclass(eq=False)
class Capture:
    path: Path
    control: records.Control
    since: Bookmark
    processes: list[ProcessCapture] = field(default_factory=list)
    unreadable_processes: int = 0
    annotations: list[ProcessCapture] = field(default_factory=list)  # what Python code wrote
    missed: list[Missed] = field(default_factory=list)
    until_ns: int | None = None  # the end of a Tracer's window

    @property
    def reached_vulkan(self) -> bool:
        return any(len(process[records.Device]) for process in self.processes)

    def bookmark(self) -> Bookmark:
        counts = {}
        for process in (*self.processes, *self.annotations):
            counts[process.path] = process.header.dropped_commands
            counts |= {process.path_of(kind): len(rows) for kind, rows in process.streams.items()}
        return counts


def read_capture(path: Path, since: Bookmark | None = None) -> Capture:
    """With a bookmark, the timeline will hold only what was added after it."""
    try:
        control = _read_header(path / CONTROL_FILE, records.Control)
        if not control:
            raise VktraceError(
                f"{path} is not a vktrace capture: it has no valid {CONTROL_FILE!r} file. "
                f"Name a trace, or a {CAPTURE_PREFIX}* folder that was left in {captures_parent()}."
            )
        capture = Capture(path, control, _released(path) if since is None else since)
        for folder in path.glob(f"{PROCESS_PREFIX}*"):
            if header := _process_header(folder):
                capture.processes.append(_read_process(folder, header, capture.since))
            else:
                capture.unreadable_processes += 1
        for folder in path.glob(f"{annotations.FOLDER_PREFIX}*"):
            if header := _process_header(folder):
                capture.annotations.append(_read_annotations(folder, header, capture.since))
        capture.missed = _read_missed(path)
    except OSError as error:
        raise VktraceError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    for processes in (capture.processes, capture.annotations):
        processes.sort(key=lambda process: process.header.started_ns)
    return capture


def _read_missed(path: Path) -> list[Missed]:
    found = []
    for file in path.glob(f"{missed.FILE_PREFIX}*"):
        with suppress(
            FileNotFoundError, ValueError, msgspec.ValidationError
        ):  # it is being written or withdrawn
            found.append(msgspec.convert(json.loads(file.read_bytes()), Missed))
    return sorted(found, key=lambda each: each.seen_ns)


def _released(path: Path) -> Bookmark:
    if not (path / RELEASED_FILE).is_file():
        return {}
    try:
        counts = msgspec.json.decode((path / RELEASED_FILE).read_bytes(), type=dict[str, _Count])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise VktraceError(f"The capture {path} is corrupt. Record the program again.") from error
    return {path / name: count for name, count in counts.items()}


def _process_header(folder: Path) -> records.Process | None:
    header = _read_header(folder / HEADER_FILE, records.Process)
    return header if header and header.pid < 2**31 else None


def _read_header(path: Path, layout: type[S]) -> S | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        data = file.read(sizeof(layout))
    header = layout.from_buffer_copy(data.ljust(sizeof(layout), b"\0"))
    if header.magic == records.CAPTURE_MAGIC and header.version != records.CAPTURE_VERSION:
        raise VktraceError(
            f"{path.parent} is a capture of version {header.version}, and this vktrace reads "
            f"version {records.CAPTURE_VERSION}. Export it with the vktrace that recorded it."
        )
    return header if header.magic == records.CAPTURE_MAGIC and len(data) == sizeof(layout) else None


def _stream_path(folder: Path, kind: type[Structure]) -> Path:
    return folder / kind.__name__.lower()


def _read_process(folder: Path, header: records.Process, since: Bookmark) -> ProcessCapture:
    streams = {}
    for kind, written_bytes in zip(records.STREAMS, header.stream_bytes, strict=True):
        path = _stream_path(folder, kind)
        stored_bytes = min(written_bytes, path.stat().st_size if path.is_file() else 0)
        streams[kind] = map_records(path, kind, stored_bytes // sizeof(kind))
    streams[records.Blob] = streams[records.Blob].view(np.uint8)
    return ProcessCapture(folder, header, streams, since)


def _read_annotations(folder: Path, header: records.Process, since: Bookmark) -> ProcessCapture:
    streams: dict[type[Structure], Records] = {}
    for kind in annotations.STREAMS:
        path = _stream_path(folder, kind)
        rows = map_records(path, kind, path.stat().st_size // sizeof(kind) if path.is_file() else 0)
        if kind is records.Blob:
            streams[kind] = rows.view(np.uint8)
            continue
        tail = max(len(rows) - 2 * annotations.MAX_WINDOW_BYTES // sizeof(kind), 0)
        written = np.flatnonzero(rows[tail:][kind._fields_[-1][0]])
        streams[kind] = rows[: tail + written.max(initial=-1) + 1]
    return ProcessCapture(folder, header, streams, since)


def map_records(path: Path, layout: type[Structure], count: int) -> Records:
    if not count:
        return np.empty(0, _dtype(layout))
    size = count * sizeof(layout)
    if size > _SMALL_BYTES:
        return np.frombuffer(system.map_file(path, 0, size, writable=False), _dtype(layout))
    with path.open("rb") as file:
        return np.frombuffer(file.read(size), _dtype(layout))


@cache
def _dtype(layout: type[Structure]) -> np.dtype[Any]:
    return np.dtype(layout)
